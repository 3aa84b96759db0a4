"""Brings a baseline file up to date, and keeps its comments, reasons and order."""

from collections.abc import Iterable
from typing import Any

import tomlkit
from tomlkit.items import AoT, Comment, Table

from dsh_spec.writing import replacing
from dsh_tck.config.baseline_file import SUITES, VERSION, Baseline
from dsh_tck.config.files import read_text
from dsh_tck.core.errors import UsageError
from dsh_tck.verdict.baseline import compare
from dsh_tck.verdict.comparison import Comparison, Item
from dsh_tck.verdict.report import Report

_HEAD = (
    f"# Known failures. `dsh-tck run --update-baseline` keeps comments and reasons.\nversion = {VERSION}\n"
)


def update_baseline(baseline: Baseline, report: Report) -> Comparison:
    """Adds what is new and drops what is stale. Returns the comparison that it acted on."""
    changes = compare(baseline, report)
    text = read_text(baseline.path) if baseline.revision else _HEAD
    document = tomlkit.parse(text.rstrip("\n") + "\n")
    if baseline.revision != report.revision and (baseline.revision is None or report.is_whole):
        document["revision"] = report.revision
    if not baseline.entries:
        document["known"] = tomlkit.aot()
    tables = document["known"]
    if not isinstance(tables, AoT):
        raise UsageError(f"{baseline.path}: to be updated, known must be written as [[known]] tables")
    # Adding comes first, so that a failure that moved to another scenario keeps its reason.
    _add([*changes.new, *changes.warnings], tables, baseline, report.suite)
    for number in sorted({item.entry for item in changes.stale if item.entry}, reverse=True):
        scenarios = tables[number - 1].get("scenarios", [])
        for item in changes.stale:
            if item.entry == number and item.scenario:
                scenarios.remove(item.scenario)
        if not scenarios:
            _remove(document, tables, number - 1)
    if not tables:  # it would be written as `known = []`, to which nobody can add a table
        document.body[:] = [pair for pair in document.body if pair[1] is not tables]
    with replacing() as replacement:
        replacement.write(baseline.path, tomlkit.dumps(document).rstrip("\n") + "\n")
    return changes


def _add(items: Iterable[Item], tables: AoT, baseline: Baseline, suite: str) -> None:
    homes: dict[tuple[str, str], Table] = {
        (entry.status, entry.requirement): tables[entry.number - 1]
        for entry in baseline.entries
        if entry.status == "fail" and entry.suite == suite and not entry.intermittent
    }
    for item in sorted(items, key=lambda item: (item.status, item.requirement, item.scenario)):
        key = item.status, item.requirement or item.detail
        if key not in homes:
            tables.append(_new_table(item, suite))
            homes[key] = tables[-1]
        if item.scenario:
            scenarios: Any = homes[key]["scenarios"]
            scenarios.append(item.scenario)
            scenarios.multiline(len(scenarios) > 1 and "#" not in scenarios.as_string())


def _new_table(item: Item, suite: str) -> Table:
    table = tomlkit.table()
    if item.requirement:
        table["requirement"] = item.requirement
    if item.status != "fail":
        table["status"] = item.status
    if suite != SUITES[0]:
        table["suite"] = suite
    table["reason"] = item.detail.partition(", since ")[2]
    if item.scenario:
        table["scenarios"] = tomlkit.array()
    table.trivia.indent = "\n"
    return table


def _take_last_comments(body: list[Any]) -> list[Any]:
    taken: list[Any] = []
    while body and isinstance(body[-1][1], Comment):
        taken.insert(0, body.pop())
    return taken


def _remove(document: tomlkit.TOMLDocument, tables: AoT, index: int) -> None:
    """tomlkit files the comment above a table under the table before, so the comments are moved up."""
    above_the_next = _take_last_comments(tables[index].value.body)
    all_tables = [] if index else [document.body.pop()]
    before = tables[index - 1].value.body if index else document.body
    _take_last_comments(before)
    before += above_the_next + all_tables
    del tables[index]
