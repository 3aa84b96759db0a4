"""A method that a spec folder adds is exercised, and never passes unseen."""

import json
import subprocess
import sys

import pytest

import dsh_spec
from tests.kit import run_kit

SERVER = """
from dsh_reference import cli, params, server
from dsh_reference.values import Refusal

def refuse(given):
    raise Refusal("not now")

def in_a_session(self, given):
    if params.session_id(given) not in self.runtime.sessions:
        raise Refusal("no such session")
    return {"ok": True}

class Server(server.Server):
    def __init__(self, settings):
        super().__init__(settings)
        good = lambda given: {"ok": bool(params.string(given, "sessionId"))}
        self.methods |= dict.fromkeys(["good", "no-examples", "no-result-schema", "by-a-file"], good) | {
            "needs-a-session": lambda given: in_a_session(self, given),
            "lenient": lambda given: {"ok": True},
            "wrong-result": lambda given: {"ok": params.session_id(given)},
            "refuses": refuse,
        }

server.Server, server.METHOD_NOT_FOUND = Server, -32603  # as official releases have it
cli.main()
"""
PARAMS = {"type": "object", "required": ["sessionId"], "properties": {"sessionId": {"type": "string"}}}
EXAMPLES = {"examples": [{"sessionId": "s1"}]}
RESULT = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
EXPECTED = {
    "good": ("pass", ""),
    "needs-a-session": ("pass", ""),
    "by-a-file": ("pass", ""),
    "missing": ("fail", ""),
    "missing-with-no-examples": ("fail", ""),
    "lenient": ("fail", ""),
    "wrong-result": ("fail", ""),
    "refuses": ("untested", "add a scenario file with `call: refuses`"),
    "no-examples": ("untested", "valid `examples` to schemas/params/no-examples.json"),
    "no-result-schema": ("untested", "add schemas/result/no-result-schema.json"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("declared") / "spec"
    dsh_spec.export(dsh_spec.load("0.1.0"), folder)
    for method in EXPECTED:
        examples = {} if method.endswith(("no-examples", "by-a-file")) else EXAMPLES
        (folder / f"schemas/params/{method}.json").write_text(json.dumps(PARAMS | examples))
        if method != "no-result-schema":
            (folder / f"schemas/result/{method}.json").write_text(json.dumps(RESULT))
    (folder / "scenarios").mkdir()
    (folder / "scenarios/a.yaml").write_text("version: 1\nsteps: [{call: by-a-file, params: {sessionId: s}}]")
    return folder


@pytest.fixture(scope="module")
def verdict(folder):
    chosen = [f"-kmethod.{method}" for method in EXPECTED]
    return run_kit("--spec", folder, *chosen, "-kfile.a", command=[sys.executable, "-c", SERVER])


@pytest.mark.parametrize("method", EXPECTED)
def test_each_method_gets_its_status(verdict, method):
    result = next(each for each in verdict.report["requirements"] if each["id"] == f"method.{method}")
    status, advice = EXPECTED[method]
    assert (result["status"], advice in result["reason"]) == (status, True), verdict.output


def test_a_file_that_did_not_run_makes_up_for_nothing(folder):
    alone = run_kit("--spec", folder, "-kmethod.by-a-file", command=[sys.executable, "-c", SERVER])
    assert "method.by-a-file" in alone.with_status("skip")


def test_an_added_requirement_is_untested_until_a_file_names_it(tmp_path):
    dsh_spec.export(dsh_spec.load("0.1.0"), tmp_path)
    mine = {"id": "my.rule", "level": "MUST", "statement": "It holds."}
    (tmp_path / "requirements.json").write_text(json.dumps({"requirements": [mine]}))
    verdict = run_kit("--spec", tmp_path, "-kpreflight", command=[sys.executable, "-c", SERVER])
    assert verdict.with_status("untested") == {"my.rule"}
    assert "a scenario file can, with `tests: [ID]`" in verdict.output


def test_events_that_never_came_are_listed(verdict):
    assert verdict.report["unseen_events"] == ["tool/call", "tool/result"]
    assert "In the spec, but never seen: tool/call, tool/result" in verdict.output


def test_pytest_has_the_folders_scenarios_too(folder):
    (folder.parent / "dsh-tck.toml").write_text('spec = "spec"\ncommand = ["dsh-ref"]')
    words = [sys.executable, "-m", "pytest", "--dsh-suite", "--collect-only", "-q"]
    listed = subprocess.run(words, cwd=folder.parent, capture_output=True, text=True).stdout
    assert "test_conformance[method.good]" in listed and "test_conformance[file.a]" in listed
