"""Uses of the official tools. Each runs in a session of its own, and asserts that it did its job."""

import base64
import json
import re

from dsh_fake_llm import Gate, Reply, Status
from tests.official.recorded import calling

LEAVE_THE_MACHINE = {"web_search", "web_fetch"}
EXERCISES = []

REFUSAL = Reply(fault=Status(400, "No."))
TOO_LONG = Reply(fault=Status(400, "This model's maximum context length is 1000 tokens."))
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
SKILL = "---\nname: greet\ndescription: How to greet.\n---\nSay ahoy.\n"


def exercise(*needs):
    """`needs` are tools, or `tool.argument`, or a feature that test_wide.py names."""

    def register(function):
        EXERCISES.append((function, set(needs)))
        return function

    return register


def prepare(workspace):
    """Skills are looked for at the start."""
    (folder := workspace / ".agents" / "skills" / "greet").mkdir(parents=True)
    (folder / "SKILL.md").write_text(SKILL)


def shell(session, command, **options):
    if "description" in session.runtime.offered()["bash"]:
        options["description"] = "A command"
    return session.call("bash", command=command, **options)


def delegate(session, *replies, tool="subagent", **options):
    """Returns the child, which gets these replies."""
    known = len(session.children())
    session.call(tool, description="A task", prompt=session.runtime.script(*replies), **options)
    return session.child(known + 1)


def address(session):
    """The arguments by which send_message names a session."""
    offered = session.runtime.offered()["send_message"]
    return {"agent_id" if "agent_id" in offered else "subagent_id": session.id}


def send(session, child, *replies):
    text = session.runtime.script(*replies)
    session.call("send_message", **address(child), message=text)
    return text


def held_child(session):
    """A background child whose model has started to answer, and the gate that holds the rest."""
    gate = Gate()
    child = delegate(session, Reply(["Half", " done."], hold=gate, hold_after=1))
    session.runtime.reach(gate)
    return child, gate


def workflow(session, script, **options):
    return session.call("workflow", script=script, meta={"name": "flow", "description": "A flow"}, **options)


def job_id(text):
    return re.search(r"\b[a-z]+-[0-9a-f]+\b", text)[0]


def last_text(finished):
    return "".join(block.get("text", "") for block in finished.get("lastAssistantMessage", ()))


# Commands and files


@exercise("bash")
def commands(session):
    assert "42" in shell(session, "echo $((6 * 7))")
    assert len(shell(session, "seq 30000")) in range(1000, 100_000)  # cut, from 169 KB


@exercise("bash.run_in_background")
def background_command_is_read(session):
    job = job_id(shell(session, "echo $((6 * 7))", run_in_background=True))
    assert "42" in session.call("job_output", job_id=job, wait=True)


@exercise("bash.run_in_background")
def background_command_is_killed(session):
    job = job_id(shell(session, "tail -f /dev/null", run_in_background=True))
    assert job in session.call("job_list")
    session.call("job_kill", job_id=job)
    assert "killed" in session.call("job_output", job_id=job, wait=True)


@exercise("bash.run_in_background")
def background_command_wakes_its_session(session):
    shell(session, "mkfifo pipe")
    shell(session, "cat pipe", run_in_background=True)
    session.runtime.settle()
    (session.runtime.workspace / "pipe").write_text("go")
    session.runtime.until(lambda: len(session.outcomes()) == 3)


@exercise("write", "read", "edit")
def files(session):
    session.call("write", file_path="note.txt", content="one\n")
    assert "one" in session.call("read", file_path="note.txt")
    session.call("edit", file_path="note.txt", old_string="one", new_string="two")
    assert (session.runtime.workspace / "note.txt").read_text() == "two\n"
    session.call("read", file_path="absent.txt", fails=True)


@exercise("glob", "grep")
def searches(session):
    (session.runtime.workspace / "stack.hay").write_text("a needle\n")
    assert "stack.hay" in session.call("glob", pattern="*.hay")
    assert "a needle" in session.call("grep", pattern="need+le", include="*.hay")


@exercise("str_replace_editor")
def editor(session):
    path = str(session.runtime.workspace / "draft.txt")
    session.call("str_replace_editor", command="create", path=path, file_text="one\n")
    session.call("str_replace_editor", command="str_replace", path=path, old_str="one", new_str="two")
    assert "two" in session.call("str_replace_editor", command="view", path=path)


@exercise("read_image")
def image(session):
    (path := session.runtime.workspace / "pixel.png").write_bytes(base64.b64decode(PIXEL))
    assert "<image>" in session.call("read_image", file_path=str(path))


@exercise("working_directory")
def directory(session):
    (session.runtime.workspace / "inner").mkdir()
    assert "inner" in session.call("working_directory", cd="inner")
    assert session.events("working-directory/change")


@exercise("skill")
def skill(session):
    assert "Say ahoy." in session.call("skill", name="greet")


# Todo lists, plans and goals


@exercise("todo_write")
def todo(session):
    session.call("todo_write", todos=[{"content": "Count", "status": "in_progress"}])
    assert session.events("todo/write")


@exercise("todo_write")
def repeated_call_gets_a_reminder(session):
    call = calling("todo_write", todos=[{"content": "Count", "status": "pending"}])
    turn = session.run(call, call, call, call, Reply("Done."))
    types = [event["type"] for event in turn]
    assert "user/message" in types[types.index("tool/result") :]


@exercise("exit_plan_mode")
def plan(session):
    # The protocol has no way into plan mode, so a refusal is all that a client can see.
    assert "plan mode" in session.call("exit_plan_mode", plan="# A plan", fails=True)


@exercise("create_goal", "get_goal", "update_goal")
def goal(session):
    session.call("create_goal", objective="Count to three", max_goal_rounds=2)
    session.runtime.until(lambda: len(session.outcomes()) == 3)  # two rounds with no prompt
    session.runtime.until(lambda: len(session.events("goal/change")) == 2)  # the rounds have run out
    goal = json.loads(session.call("get_goal"))["goal"]
    text = session.call("update_goal", goal_id=goal["id"], revision=goal["revision"], action="complete")
    assert json.loads(text)["goal"]["phase"] == "complete"


@exercise("create_goal")
def prompts_come_between_the_rounds_of_a_goal(session):
    session.call("create_goal", objective="Count to four", max_goal_rounds=4)
    for message_id in [session.prompt(Reply("Yes.")) for _ in range(3)]:
        session.turn_of(message_id)
    session.runtime.until(lambda: len(session.events("goal/change")) == 2)


# Children


@exercise("subagent")
def child_answers(session):
    assert last_text(delegate(session, Reply("Forty-two.")).finished()) == "Forty-two."


@exercise("subagent.run_in_background")
def foreground_child(session):
    delegate(session, Reply("Forty-two."), run_in_background=False)
    assert "Forty-two." in session.results()[0][1]


@exercise("send_message")
def finished_child_runs_again(session):
    child = delegate(session, Reply("First."))
    child.finished()
    for run, answer in (2, "Second."), (3, "Third."):
        send(session, child, Reply(answer))
        assert last_text(child.finished(run)) == answer
        assert child.runs() == run


@exercise("send_message")
def one_reply_reopens_a_child_and_starts_another(session):
    child = delegate(session, Reply("First."))
    child.finished()
    script = session.runtime.script
    new = calling("subagent", description="A task", prompt=script(Reply("New.")))
    old = calling("send_message", **address(child), message=script(Reply("Second.")))
    session.run(Reply(calls=[*old.calls, *new.calls]), Reply("Done."))
    assert [last_text(child.finished(2)), last_text(session.child(2).finished())] == ["Second.", "New."]


@exercise("send_message")
def second_run_fails(session):
    child = delegate(session, Reply("First."))
    child.finished()
    send(session, child, REFUSAL)
    assert child.finished(2)["status"] == "error"


@exercise("send_message")
def failed_child_runs_again(session):
    child = delegate(session, REFUSAL)
    assert child.finished()["status"] == "error"
    send(session, child, Reply("Second."))
    assert last_text(child.finished(2)) == "Second."


@exercise("send_message")
def child_fails_with_a_message_queued(session):
    gate = Gate()
    child = delegate(session, Reply(fault=REFUSAL.fault, hold=gate))
    session.runtime.reach(gate)
    queued = send(session, child, Reply("Heard."))
    session.runtime.open(gate)
    session.runtime.until(lambda: child.outcomes()[:1] == ["error"])
    latest = send(session, child, Reply("Heard again."))
    session.runtime.until(lambda: child.has_read(latest))
    assert child.has_read(queued)


@exercise("send_message")
def child_completes_a_turn_after_a_length_stop(session):
    gate = Gate()
    child = delegate(session, Reply("Cut", length=True, hold=gate))
    session.runtime.reach(gate)
    send(session, child, Reply("Heard."))
    session.runtime.open(gate)
    assert last_text(child.finished()) == "Heard."


@exercise("send_message", "list_agents")
def running_child_gets_a_message(session):
    child, gate = held_child(session)
    assert child.id in session.call("list_agents")
    send(session, child, Reply("Heard."))
    session.runtime.open(gate)
    assert last_text(child.finished()) == "Heard."
    assert child.runs() == 1


@exercise("send_message", "message to parent")
def child_writes_to_its_parent(session):
    delegate(session, Reply("Hello.")).finished()  # shows which tools a child has
    offered = session.runtime.offered()
    if "report" in offered:
        call = calling("report", output="Ahoy.")
    else:
        call = calling("send_message", **address(session), message="Ahoy.")
    child = delegate(session, call, Reply("Sent."))
    child.finished()
    assert [is_error for is_error, _ in child.results()] == [False]
    session.runtime.until(lambda: session.has_read("Ahoy."))


@exercise("interrupt_agent")
def child_is_interrupted_in_a_reply(session):
    child, _ = held_child(session)
    session.call("interrupt_agent", agent_id=child.id)
    assert child.finished()["stopReason"] == "aborted"
    send(session, child, Reply("Second."))
    assert last_text(child.finished(2)) == "Second."


@exercise("interrupt_agent")
def child_is_interrupted_in_its_second_reply(session):
    gate = Gate()
    first = Reply("First.", calls=calling("bash", command="true", description="Nothing").calls)
    child = delegate(session, first, Reply(["Half", " done."], hold=gate, hold_after=1))
    session.runtime.reach(gate)
    session.call("interrupt_agent", agent_id=child.id)
    assert child.finished()["stopReason"] == "aborted"


@exercise("interrupt_agent")
def child_is_interrupted_in_a_command(session):
    command = calling("bash", command="tail -f /dev/null", description="Wait")
    child = delegate(session, Reply("Waiting.", calls=[*command.calls, *command.calls]))
    session.runtime.until(lambda: child.events("tool/call"))
    session.call("interrupt_agent", agent_id=child.id)
    assert child.finished()["stopReason"] == "aborted"


@exercise("interrupt_agent")
def child_is_interrupted_with_a_message_queued(session):
    child, _ = held_child(session)
    queued = send(session, child, Reply("Heard."))
    session.call("interrupt_agent", agent_id=child.id)
    session.runtime.until(lambda: child.outcomes() == ["aborted"])
    latest = send(session, child, Reply("Heard again."))
    session.runtime.until(lambda: child.has_read(latest))
    assert child.has_read(queued)


@exercise("send_message")
def child_delegates(session):
    gate = Gate()
    prompt = session.runtime.script(Reply("From below.", hold=gate))
    child = delegate(session, calling("subagent", description="A task", prompt=prompt), Reply("Asked."))
    session.runtime.until(child.outcomes)
    session.runtime.open(gate)
    child.finished()
    [(is_error, text)] = child.results()
    if is_error:
        assert "depth" in text  # a deployment's choice
    else:
        assert last_text(child.child().finished()) == "From below."


@exercise("subagent_fork")
def fork(session):
    session.run(Reply("Something to inherit."))
    child = delegate(session, Reply("Forked."), tool="subagent_fork")
    assert last_text(child.finished()) == "Forked."
    assert child.events("turn/start")[0]["data"]["turn"] > 1


@exercise("subagent_fork.run_in_background")
def background_fork_is_killed(session):
    gate = Gate()
    reply = Reply(["Half", " done."], hold=gate, hold_after=1)
    child = delegate(session, reply, tool="subagent_fork", run_in_background=True)
    session.runtime.reach(gate)
    session.call("job_kill", job_id=job_id(session.results()[0][1]))
    assert child.finished()["stopReason"] == "aborted"


# Workflows


@exercise("workflow")
def workflow_fans_out(session):
    prompts = [session.runtime.script(reply) for reply in (Reply("Left."), Reply("Right."), REFUSAL)]
    text = workflow(session, f"return await parallel({json.dumps(prompts)}.map(p => () => agent(p)))")
    assert re.search(r'"Left\.",\s*"Right\.",\s*null', text), text


def ask_for_a_number(session, *replies):
    schema = {"type": "object", "properties": {"number": {"type": "number"}}, "required": ["number"]}
    arguments = json.dumps([session.runtime.script(*replies), {"schema": schema}])
    return workflow(session, f"return [await agent(...{arguments})]")


@exercise("workflow")
def child_gives_structured_output(session):
    assert "4242" in ask_for_a_number(session, calling("structured_output", number=4242))


@exercise("workflow")
def child_withholds_structured_output(session):
    assert "null" in ask_for_a_number(session, Reply("No number."))
    assert session.child().outcomes() == ["completed"]
    assert session.child().finished()["status"] == "error"


@exercise("workflow")
def workflow_ends_as_its_child_starts(session):
    prompt = session.runtime.script(Reply("Late.", hold=Gate()))
    assert "4242" in workflow(session, f"agent({json.dumps(prompt)}); await null; return 4242")


@exercise("workflow.run_in_background")
def background_workflow(session):
    script = f"return await agent({json.dumps(session.runtime.script(Reply('Behind.')))})"
    job = job_id(workflow(session, script, run_in_background=True))
    assert "Behind." in session.call("job_output", job_id=job, wait=True)


@exercise("ralph")
def ralph(session):
    report = {"status": "complete", "summary": "Counted.", "evidence": ["3"], "nextSteps": [], "blocker": ""}
    objective = session.runtime.script(calling("structured_output", **report))
    assert "Counted." in session.call("ralph", objective=objective, maxRounds=2)


# Compaction


def replacements(session, event_type):
    return [event for event in session.events(event_type) if event["surfaceOp"] != "append"]


@exercise("compaction")
def history_is_summarised(session):
    for _ in range(2):
        session.run(Reply("A long answer. " * 500))
    session.run(TOO_LONG, Reply("It fits now."))
    assert session.events("compaction/summary") and replacements(session, "user/message")
    session.run(Reply("And it goes on."))


@exercise("compaction")
def old_tool_result_is_pruned(session):
    shell(session, "seq 5000")
    session.run(TOO_LONG, Reply("It fits now."))
    assert replacements(session, "tool/result")


@exercise("compaction", "subagent")
def child_is_compacted_in_mid_turn(session):
    command = calling("bash", command="seq 5000", description="Count")
    child = delegate(session, command, command, TOO_LONG, Reply("It fits now."))
    assert last_text(child.finished()) == "It fits now."
    assert replacements(child, "tool/result")


def leave_work_open(session):
    """For the shutdown to cut off: a child in mid-reply, and a turn with a prompt queued behind it."""
    if "send_message" in session.runtime.offered():
        held_child(session)
    gate = Gate()
    session.prompt(Reply(["Half", " done."], hold=gate, hold_after=1))
    session.runtime.reach(gate)
    session.prompt(Reply("Never."))
