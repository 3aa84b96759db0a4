"""Reports built from made-up outcomes, and real runs of the command."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema

import dsh_spec
from dsh_tck.config.settings import Settings
from dsh_tck.config.setup import Options, Setup
from dsh_tck.config.target import Target
from dsh_tck.core.findings import Finding
from dsh_tck.judge.causes import weigh
from dsh_tck.judge.detection import detect
from dsh_tck.judge.outcome import DESELECTED, Outcome
from dsh_tck.judge.timeline import Row
from dsh_tck.running.verdict import Results, report_of, requirements_of

ROOT = Path(__file__).parents[2]
FROZEN = Path(__file__).parent / "version-1"
FAULTY = [sys.executable, str(Path(__file__).parent / "faulty_server.py")]
SPEC = dsh_spec.load("0.1.0")
REQUIREMENTS = requirements_of(SPEC, "server", [])
MUST, OTHER_MUST, SHOULD = "turn.max-tokens", "status.alternates", "model.retries"
LENGTH, REFUSAL = "message.length-stop", "model.status-400"
HEAD = 'version = 1\nrevision = "0.1.0"\n'
KNOWN = f'{HEAD}\n[[known]]\nrequirement = "{MUST}"\nreason = "Ours"\nscenarios = ["{LENGTH}"]\n'
BASELINE = ("--baseline", "known.toml")
SCHEMA = json.loads(files("dsh_tck.reports").joinpath("report.schema.json").read_text())
HOSTILE = "</pre><img src=x><script>document.title='ran'</script>]]>```` [a](b) \x1b[2J\x00\r\u202e\ud800"


def failing(scenario, *requirements, text="text", rows=3, **finding):
    lanes = ("client", f"session {text[:40]}", "model")
    findings = [
        Finding(name, f"{name} {text}", text, 100 * n + rows - 2, **finding)
        for n, name in enumerate(requirements)
    ]
    timeline = [
        Row(1, 100 * n + at, at / 10, lanes[at % 3], text[:140], text)
        for n in range(len(requirements))
        for at in range(rows)
    ]
    return Outcome(
        scenario,
        "Does something.",
        findings=findings,
        timeline=timeline,
        stderr=text,
        repeat=f"repeat {text}",
    )


def passing(scenario):
    return Outcome(scenario, "Does something.")


def skipped(scenario, reason="the server offers no shell tool"):
    return Outcome(scenario, "Does something.", status="skip", reason=reason)


def deselected(scenario):
    return skipped(scenario, DESELECTED)


def report_from(*outcomes, untested=(), strict=False):
    preflight = Outcome("preflight", "The first.", exercised=frozenset(REQUIREMENTS) - set(untested))
    weighed, target = weigh([preflight, *outcomes], REQUIREMENTS), Target(("./server",))
    setup = Setup(Options(), Settings(target), target, SPEC, strict, baseline=None)
    return report_of(
        setup, Results("./server", SPEC, detect((), "0.1.0"), REQUIREMENTS, weighed, "server", 1)
    )


def kit(*arguments, cwd):
    command = [sys.executable, "-m", "dsh_tck", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)


def valid_report(text):
    report = json.loads(text)
    jsonschema.Draft202012Validator(SCHEMA).validate(report)
    return report
