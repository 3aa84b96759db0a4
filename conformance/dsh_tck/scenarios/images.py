"""Inline images, which a server may refuse."""

from dsh_fake_llm import Reply
from dsh_tck.core.wire import member, show
from dsh_tck.drive.driver import Untested, exercised, expect, expect_that
from dsh_tck.drive.server import Server, Session
from dsh_tck.judge.state import PromptState
from dsh_tck.scenarios.registry import scenario
from dsh_tck.scenarios.resuming import can_resume, reopen
from dsh_tck.scenarios.storage import prompt_stored_id
from dsh_tck.scenarios.verifiers import DONE, IMAGES, has_completed, start_again, was_told

VISION_MODELS = ("deepseek-flash", "deepseek-v4-flash-vision-exp")
SIZES = [(3, 2), (1, 4)]


async def send_images(session: Session) -> PromptState:
    session.server.stimulus("prompt.image")
    prompt = await session.send(Reply("Red dots."), more_blocks=IMAGES)
    await session.settled(leeway="failure")  # the model may not take images
    exercised("prompt.image-values")
    for message in prompt.turn.prompts[:1] if prompt.turn else ():
        attachments = [image.get("attachment") for image in message.images]
        is_stored = len(attachments) == len(IMAGES) and all(attachments)
        expected = "two images, each with an attachment"
        if expect_that("prompt.image", is_stored, expected, show(message.images), message.at):
            sizes = [(member(each, "width"), member(each, "height")) for each in attachments]
            expect("prompt.image-values", sizes, SIZES)
            first, second = (member(each, "attachmentId") for each in attachments)
            expect_that("prompt.image-values", first != second, "an id for each", f"{show(first)} twice")
    return prompt


@scenario("prompt.image", "prompt.image", "prompt.image-values", process="exclusive")
async def inline_images(session: Session) -> None:
    """Sends a text, a PNG and a JPEG."""
    await send_images(session)
    await session.server.prove_alive()


async def turn_after_a_restart(session: Session, first: PromptState, model: str) -> list[PromptState]:
    """Empty if the new process does not go on with the session."""
    server = session.server
    await server.clean_up()
    await start_again(server, model=model)
    if can_resume(server):
        await reopen(server, session.id, "resume.continues", "stored")
    prompt = await prompt_stored_id(session)
    return [prompt] if was_told(prompt, first.prompt.key) else []


async def images_sent_to(server: Server, model: str) -> list[int]:
    """How many each request held, in their turn and later ones. Empty if the server would not take them."""
    if (await server.call("initialize", server.initialize_params(model=model))).refused:
        raise Untested("initialize was refused")
    session = server.session()
    first = await send_images(session)
    if not has_completed(first):
        return []
    prompts = [first, await session.run(DONE), *await turn_after_a_restart(session, first, model)]
    return [sum(m.images for m in e.request.messages) for prompt in prompts for e in prompt.exchanges]


@scenario("prompt.image-to-model", process="uninitialized", seconds=3)
async def images_reach_the_model(server: Server) -> None:
    """Sends two images, and runs a turn before and after a restart. One of two models has to get them."""
    counts = await images_sent_to(server, VISION_MODELS[0])
    if counts and not any(counts):
        await server.restart()
        counts = await images_sent_to(server, VISION_MODELS[1])
    expected = f"both images in each request for {' or '.join(VISION_MODELS)}"
    expect_that("prompt.image-to-model", all(n == len(IMAGES) for n in counts), expected, show(counts))
