"""`dsh-tck list`, `explain` and `export`: the suite and the spec, with no server."""

import difflib
import textwrap
from pathlib import Path

import click

import dsh_spec
from dsh_spec import Requirement
from dsh_tck.cli.options import revision_option
from dsh_tck.core.errors import UsageError
from dsh_tck.core.text import one_line
from dsh_tck.scenarios import Scenario, built_in


def _all_scenarios() -> list[Scenario]:
    return [*built_in(), *built_in("headless")]


@click.command("list")
@revision_option
@click.option("--scenarios", "only", flag_value="scenarios", help="List only the scenarios.")
@click.option("--requirements", "only", flag_value="requirements", help="List only the requirements.")
@click.option("-k", "keyword", default="", metavar="TEXT", help="Only those whose id has TEXT.")
def list_command(revision: str | None, only: str | None, keyword: str) -> None:
    """List the requirements and the scenarios."""
    known = dsh_spec.load(revision).requirements if revision else dsh_spec.catalogue()
    requirements = [r for r in known.values() if keyword in r.id and only != "scenarios"]
    scenarios = [
        s
        for s in _all_scenarios()
        if s.requirements[0] in known and keyword in s.id and only != "requirements"
    ]
    if not requirements and not scenarios:
        raise UsageError(f"-k {keyword} matches nothing")
    if requirements:
        click.secho(f"Requirements ({len(requirements)})", bold=True)
    for requirement in requirements:
        click.echo(f"  {requirement.id:<34} {requirement.level:<6} {requirement.statement}")
    if scenarios:
        click.secho(f"Scenarios ({len(scenarios)})", bold=True)
    for scenario in scenarios:
        click.echo(f"  {scenario.id:<41} {scenario.summary}")


def _section(title: str, text: str) -> None:
    if not text:
        return
    click.secho(f"\n{title}", bold=True)
    click.echo(
        "\n".join(
            textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="  ")
            for line in text.splitlines()
        )
    )


def _explain_requirement(requirement: Requirement) -> None:
    click.secho(
        f"{requirement.id}: {requirement.level}, revisions {', '.join(requirement.revisions)}",
        bold=True,
    )
    _section("Party", requirement.party)
    _section("Rule", requirement.statement)
    _section("Why", requirement.why)
    _section("Right (-> to the server, <- from it)", requirement.right)
    _section("Wrong", requirement.wrong)
    _section("Scenarios", ", ".join(s.id for s in _all_scenarios() if requirement.id in s.requirements))


@click.command("explain")
@click.argument("name", metavar="ID")
def explain_command(name: str) -> None:
    """Explain a requirement or a scenario."""
    from dsh_tck.running import pool, preflight
    from dsh_tck.scenario_file import REQUIREMENTS

    requirements = {**dsh_spec.catalogue(), **REQUIREMENTS}
    scenarios = {scenario.id: scenario for scenario in (preflight.FIRST_TURN, pool.HOST, *_all_scenarios())}
    if name in requirements:
        _explain_requirement(requirements[name])
    elif name in scenarios:
        click.secho(f"{name}: a scenario, in a process that is {scenarios[name].process}", bold=True)
        _section("Does", scenarios[name].summary)
        _section("Tests", ", ".join(scenarios[name].requirements))
    else:
        alike = difflib.get_close_matches(name, {*requirements, *scenarios}, 1)
        hint = f"did you mean {alike[0]}?" if alike else "`dsh-tck list` shows them"
        raise UsageError(f"no requirement or scenario is called {name}; {hint}")


@click.command("export")
@click.argument("revision", type=click.Choice(dsh_spec.revisions()), metavar="REVISION")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def export_command(revision: str, folder: Path) -> None:
    """Write a revision as a folder of self-contained schemas."""
    spec = dsh_spec.load(revision)
    dsh_spec.export(spec, folder)
    click.echo(one_line(f"Wrote revision {revision} to {click.format_filename(folder)}"))
