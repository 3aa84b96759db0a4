import json
import shlex

import pytest

from tests.snapshots.support import REFERENCE, proxy

pytest_plugins = ["pytester"]

LENGTH_STOP = """
from dsh_tck import Reply

def test_it(dsh_server):
    dsh_server.session().run("Go on.", Reply("Cut o", length=True))
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the others only cost time

    def run_pytest(command, *arguments, settings=""):
        pytester.makefile(".toml", **{"dsh-tck": f"command = {json.dumps(command)}\n{settings}"})
        return pytester.runpytest_subprocess("-p", "dsh_tck", "-ra", *arguments)

    return run_pytest


def suite(*names):
    return "--dsh-suite", "-k", " or ".join(f"test_conformance[{name}]" for name in names)


def baseline(pytester, scenario_of_requirement):
    entries = (
        f'[[known]]\nrequirement = "{requirement}"\nscenarios = ["{scenario}"]\nreason = "ours"\n'
        for requirement, scenario in scenario_of_requirement.items()
    )
    path = pytester.makefile(".toml", known='version = 1\nrevision = "0.1.0"\n' + "".join(entries))
    return f"--dsh-baseline={path}"


def test_it_costs_nothing_where_it_is_not_used(pytester, run):
    pytester.makepyfile("""
        import sys

        def test_it():
            loaded = sorted(name for name in sys.modules if name.startswith(("dsh_", "anyio", "click")))
            assert loaded == ["dsh_tck", "dsh_tck.pytest_plugin", "dsh_tck.pytest_plugin.selection"]
    """)
    run([], settings="not even TOML").assert_outcomes(passed=1)


def test_items_pass_and_skip_under_xdist_with_one_preflight_for_each_worker(pytester, run):
    starts = pytester.path / "starts"
    command = ["sh", "-c", f"echo >> {starts}; exec {shlex.join(REFERENCE)} --profile sdk-minimal"]
    names = "preflight", "queue.in-order", "queue.long", "queue.refilled", "subagent.one-child"
    run(command, "-p", "xdist", "-n2", *suite(*names)).assert_outcomes(passed=4, skipped=1)
    assert len(starts.read_text()) == 2 * 2 + 3  # each worker's preflight and probe


def test_the_suite_can_be_imported_and_a_required_capability_is_not_skipped(pytester, run):
    pytester.makepyfile("from dsh_tck.pytest_plugin.suite import test_conformance")
    command, settings = [*REFERENCE, "--profile", "sdk-minimal"], 'capabilities = ["subagent"]'
    result = run(command, *suite("queue.long", "subagent.one-child")[1:], settings=settings)
    result.assert_outcomes(passed=1, failed=1)


def test_a_failure_teaches(run):
    result = run(proxy("bad-seq"), *suite("preflight"))
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["1. MUST event.seq-step *", "*Expected*", "*>> *turn/end*", "*Repeat*pytest *"]
    )


def test_untested_is_not_passed(run):
    result = run(["false"], *suite("preflight", "queue.long"))
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["untested: *the test `preflight` shows why"])


@pytest.mark.parametrize(("options", "outcome"), [((), "xfailed"), (("--dsh-strict",), "failed")])
def test_a_should_fails_only_when_strict(run, options, outcome):
    run(proxy("old-code"), *suite("rpc.unknown-method"), *options).assert_outcomes(**{outcome: 1})


def test_a_known_failure_is_xfailed_and_a_stale_entry_fails(pytester, run):
    option = baseline(pytester, {"event.seq-step": "preflight", "prompt.fifo": "queue.long"})
    result = run(proxy("bad-seq"), *suite("preflight", "queue.in-order"), option)
    result.assert_outcomes(xfailed=1, failed=1)
    result = run(REFERENCE, *suite("queue.long", "queue.in-order"), option)
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["*prompt.fifo*now passes*"])


def test_the_rules_are_applied_on_teardown(pytester, run):
    pytester.makepyfile(LENGTH_STOP)
    result = run(proxy("bad-seq"))
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["1. MUST event.seq-step *"])


@pytest.mark.parametrize("scenario", ["preflight", "*::test_it"])
def test_the_baseline_is_applied_on_teardown(pytester, run, scenario):
    pytester.makepyfile(LENGTH_STOP)
    run(proxy("bad-seq"), baseline(pytester, {"event.seq-step": scenario})).assert_outcomes(passed=1)


def test_bad_settings_are_one_clear_error(pytester, run):
    pytester.makepyfile(LENGTH_STOP)
    result = run(REFERENCE, settings="timeot = 3")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*did you mean timeout?"])
    result.stdout.no_fnmatch_line("*UsageError*")


@pytest.mark.parametrize("options", [(), ("-p", "xdist", "-n1")], ids=["alone", "xdist"])
def test_a_run_that_skips_all_that_was_selected_is_not_green(run, options):
    result = run([*REFERENCE, "--profile", "sdk-minimal"], *options, *suite("subagent.one-child"))
    assert result.ret == pytest.ExitCode.NO_TESTS_COLLECTED
    result.stdout.fnmatch_lines(["dsh-tck: nothing was checked*"])


def test_no_baseline_excuses_a_server_that_cannot_start(pytester, run):
    option = baseline(pytester, {"rpc.stays-alive": "preflight"})
    with (pytester.path / "known.toml").open("a") as file:
        file.write('\n[[known]]\nrequirement = "prompt.fifo"\nstatus = "untested"\n')
    run(["false"], *suite("preflight", "queue.long"), option).assert_outcomes(failed=2)


def test_a_missing_capability_is_an_error_whatever_is_selected(run):
    command, settings = [*REFERENCE, "--profile", "sdk-minimal"], 'capabilities = ["subagent"]'
    run(command, *suite("queue.in-order"), settings=settings).assert_outcomes(passed=1, errors=1)


def test_no_traceback_shows_a_secret(pytester, run, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hush-hush")
    pytester.makepyfile("""
        import os, dsh_tck

        def test_suite():
            dsh_tck.run_suite(["./absent", "--token", os.environ["MY_TOKEN"]])

        def test_server():
            with dsh_tck.start_server("./absent", env={"API_KEY": os.environ["MY_TOKEN"]}):
                pass
    """)
    result = run([], "--showlocals", "--tb=long")
    result.assert_outcomes(failed=2)
    result.stdout.no_fnmatch_line("*hush*")
