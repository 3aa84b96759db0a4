import subprocess

from dsh_tck import Gate, Reply


def test_a_turn_is_saved_before_it_ends(dsh_server):
    session = dsh_server.session()
    run = session.run("Say hello.", "Hello.")
    assert run.answers == ["Hello."]
    assert session.event_types("turn/*", "store/*") == ["turn/start", "store/saved", "turn/end"]


def test_a_prompt_waits_for_the_running_turn(dsh_server):
    session, gate = dsh_server.session(), Gate()
    session.send("First.", Reply("One.", hold=gate))
    session.reached(gate)
    session.send("Second.", "Two.")
    assert session.event_types("turn/*") == ["turn/start"]
    gate.open()
    assert session.settled().answers == ["One.", "Two."]


def test_a_child_is_saved_too(dsh_server):
    session = dsh_server.session()
    session.run("Ask a colleague.", Reply(calls=[dsh_server.delegate("It is 42.")]), "They say 42.")
    assert [child.event_types("store/*") for child in session.children] == [["store/saved"]]


def test_a_command_against_the_fake_llm(dsh_llm, tmp_path):
    dsh_llm.script("Name a colour.", "Teal.")
    command = ["dsh-ref", "--profile", "headless", "Name a colour."]
    assert subprocess.check_output(command, env=dsh_llm.env | {"DSH_HOME": str(tmp_path)}) == b"Teal.\n"
    assert len(dsh_llm.requests) == 1
