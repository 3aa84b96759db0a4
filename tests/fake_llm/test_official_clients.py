"""The providers' own packages read what the fake sends."""

import anthropic
import openai
import pytest

from dsh_fake_llm import SPELLINGS, Reply, Script, Status, ToolCall, Usage
from tests.fake_llm.support import ASK, PROMPT

pytestmark = pytest.mark.anyio

REQUEST = {"model": "m", "max_tokens": 9, "messages": ASK["messages"]}
CONTENT = {
    "text": ["Hé", "\u2028😀", "\ud83d"],
    "reasoning": ["Let me ", "see."],
    "calls": [ToolCall("bash", {"command": "écho"}, fragments=3), ToolCall("read", {"n": 1}, "mine", 2)],
    "usage": Usage(3, 5),
}
IMAGE = ("点.png", b"\x89PNG\r\n\r\n--\xff\r\n", "image/png")
DELIVERIES = [
    {},
    {"split": 1},
    {"crlf": True, "comments": True, "chunk_per_event": True},
    {"interleave": True},
]


@pytest.fixture
async def chat(fake):
    direct = openai.DefaultAsyncHttpxClient(trust_env=False, verify=False)
    async with openai.AsyncOpenAI(
        base_url=fake.url, api_key="k", max_retries=0, http_client=direct
    ) as client:
        yield client


@pytest.fixture
async def anthropic_client(fake):
    direct = anthropic.DefaultAsyncHttpxClient(trust_env=False, verify=False)
    options = {"base_url": fake.url, "api_key": "k", "max_retries": 0, "http_client": direct}
    async with anthropic.AsyncAnthropic(**options) as client:
        yield client


@pytest.fixture
def messages(anthropic_client):
    return anthropic_client.messages


@pytest.mark.parametrize("delivery", [*DELIVERIES, None], ids=str)
async def test_openai_reads_a_full_reply(fake, chat, delivery):
    fake.add(Script(PROMPT, [Reply(**CONTENT, **delivery or {})]))
    if delivery is None:
        completion = await chat.chat.completions.create(**REQUEST)
    else:
        async with chat.chat.completions.stream(**REQUEST) as stream:
            completion = await stream.get_final_completion()
    (choice,) = completion.choices
    assert choice.finish_reason == "tool_calls"
    assert (choice.message.content, choice.message.reasoning_content) == ("Hé\u2028😀\ud83d", "Let me see.")
    assert [(call.id, call.function.name, call.function.arguments) for call in choice.message.tool_calls] == [
        (fake.exchanges[0].calls[0].id, "bash", '{"command": "écho"}'),
        ("mine", "read", '{"n": 1}'),
    ]
    assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == (3, 5)


@pytest.mark.parametrize("delivery", [*DELIVERIES, None], ids=str)
async def test_anthropic_reads_a_full_reply(fake, messages, delivery):
    fake.add(Script(PROMPT, [Reply(**CONTENT, **delivery or {})]))
    if delivery is None:
        message = await messages.create(**REQUEST)
    else:
        async with messages.stream(**REQUEST) as stream:
            message = await stream.get_final_message()
    thinking, text, *calls = message.content
    assert message.stop_reason == "tool_use"
    assert (text.text, thinking.thinking) == ("Hé\u2028😀\ud83d", "Let me see.")
    assert [(call.id, call.name, call.input) for call in calls] == [
        (fake.exchanges[0].calls[0].id, "bash", {"command": "écho"}),
        ("mine", "read", {"n": 1}),
    ]
    assert (message.usage.input_tokens, message.usage.output_tokens) == (3, 5)


@pytest.mark.parametrize(
    ("reply", "finish_reason", "stop_reason", "blocks"),
    [
        (Reply("a"), "stop", "end_turn", 1),
        (Reply("a", length=True), "length", "max_tokens", 1),
        (Reply(), "stop", "end_turn", 0),
        (Reply(""), "stop", "end_turn", 0),
    ],
)
async def test_both_read_how_a_reply_stops(fake, chat, messages, reply, finish_reason, stop_reason, blocks):
    fake.add(Script(PROMPT, [reply]))
    chunks = [chunk async for chunk in await chat.chat.completions.create(**REQUEST, stream=True)]
    async with messages.stream(**REQUEST) as stream:
        message = await stream.get_final_message()
    assert chunks[-1].choices[0].finish_reason == finish_reason
    assert (message.stop_reason, len(message.content)) == (stop_reason, blocks)


@pytest.mark.parametrize(
    ("fault", "text"),
    [(Status(401, "No", echo_key=True), r"No \(API key: k; header: Bearer k\)"), ("error-event", "scripted")],
)
async def test_both_raise_errors(fake, chat, messages, fault, text):
    fake.add(Script(PROMPT, [Reply("a", fault=fault)]))
    with pytest.raises(openai.APIError, match=text):
        [chunk async for chunk in await chat.chat.completions.create(**REQUEST, stream=True)]
    with pytest.raises(anthropic.APIError, match=text):
        [event async for event in await messages.create(**REQUEST, stream=True)]


def checked(answer):
    """The clients build their objects without validating them."""
    return type(answer).model_validate(answer.to_dict())


async def test_both_list_models_and_find_any(fake, chat, anthropic_client):
    for client in (chat, anthropic_client):
        assert [checked(model).id async for model in client.models.list()] == ["fake"]
        assert checked(await client.models.retrieve("org/a model")).id == "org/a model"
    assert {(exchange.kind, exchange.problem) for exchange in fake.exchanges} == {("side", "")}


async def test_counting_tokens_uses_up_no_reply(fake, anthropic_client):
    script = fake.add(Script(PROMPT, [Reply("a")]))
    short = await anthropic_client.messages.count_tokens(model="m", messages=ASK["messages"])
    long = await anthropic_client.beta.messages.count_tokens(
        model="m", messages=ASK["messages"], system=PROMPT
    )
    assert 0 < checked(short).input_tokens < long.input_tokens
    assert script.unused == script.replies


async def test_openai_keeps_a_file_until_it_is_deleted(chat):
    lifetime = {"anchor": "created_at", "seconds": 3600}
    file = checked(await chat.files.create(file=IMAGE, purpose="vision", expires_after=lifetime))
    assert (file.filename, file.bytes, file.purpose) == (IMAGE[0], len(IMAGE[1]), "vision")
    assert file.expires_at == file.created_at + 3600
    assert checked(await chat.files.wait_for_processing(file.id)) == file
    assert [each.id async for each in chat.files.list()] == [file.id]
    assert checked(await chat.files.delete(file.id)).deleted
    with pytest.raises(openai.NotFoundError, match=file.id):
        await chat.files.retrieve(file.id)


async def test_anthropic_keeps_a_file_until_it_is_deleted(fake, anthropic_client):
    files = anthropic_client.files
    file = checked(await files.upload(file=IMAGE))
    assert (file.filename, file.size_bytes, file.mime_type) == (IMAGE[0], len(IMAGE[1]), IMAGE[2])
    assert checked(await files.retrieve_metadata(file.id)) == file
    assert [each.id async for each in anthropic_client.beta.files.list()] == [file.id]
    assert checked(await files.delete(file.id)).type == "file_deleted"
    with pytest.raises(anthropic.NotFoundError, match=file.id):
        await files.delete(file.id)
    assert {(exchange.kind, exchange.problem) for exchange in fake.exchanges} == {("side", "")}


# These packages do not read what only other endpoints send.
UNREAD = {"bom", "empty-data", "content-parts", "no-call-index", "calls-at-zero", "calls-from-one"}
UNREAD |= {"finish-twice", "not-streamed", "arguments-twice", "object-arguments", "braces-first"}
CACHED = CONTENT | {"text": ["He", "llo"], "usage": Usage(3, 5, cached_tokens=40)}


def spellings_of(api):
    return [name for name, apis in SPELLINGS.items() if api in apis and name not in UNREAD]


@pytest.mark.parametrize("spelling", spellings_of("chat"))
async def test_openai_reads_the_same_reply_in_each_spelling(fake, chat, spelling):
    fake.add(Script(PROMPT, [Reply(**CACHED, spelling=[spelling])]))
    chunks = [chunk async for chunk in await chat.chat.completions.create(**REQUEST, stream=True)]
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices if choice.delta]
    calls = [call for delta in deltas for call in delta.tool_calls or ()]
    assert "".join(delta.content or "" for delta in deltas) == "Hello"
    assert "".join(call.function.arguments or "" for call in calls) == '{"command": "écho"}{"n": 1}'
    assert (chunks[-1].usage.prompt_tokens, chunks[-1].usage.completion_tokens) == (43, 5)


@pytest.mark.parametrize("spelling", spellings_of("messages"))
async def test_anthropic_reads_the_same_reply_in_each_spelling(fake, messages, spelling):
    fake.add(Script(PROMPT, [Reply(**CACHED, spelling=[spelling])]))
    async with messages.stream(**REQUEST) as stream:
        message = await stream.get_final_message()
    usage = message.usage
    assert "".join(block.text for block in message.content if block.type == "text") == "Hello"
    assert [b.input for b in message.content if b.type == "tool_use"] == [{"command": "écho"}, {"n": 1}]
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (3, 40, 5)
