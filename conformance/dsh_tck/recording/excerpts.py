"""Reads a file once more, for the lines around its findings."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from dsh_tck.core.secrets import Masker
from dsh_tck.judge import timeline
from dsh_tck.judge.timeline import Row
from dsh_tck.recording.source import Source

REACH = 200
"""How many lines either way to look for rows, since runs of chunks are left out."""


def excerpts(source: Source, numbers: Collection[int], masker: Masker) -> list[Row]:
    near: dict[int, list[tuple[int, bytes]]] = {number: [] for number in numbers}
    for first, lines, unended in source.batches() if numbers else ():
        if unended.strip() and not source.is_recording:
            lines.append(unended)
        for number, found in near.items():
            for at in range(max(first, number - REACH), min(first + len(lines), number + REACH)):
                if at == number or lines[at - first].strip():
                    found.append((at, lines[at - first]))
        if first + len(lines) > max(numbers) + REACH:
            break
    rows = {row.at: row for number, found in near.items() for row in _rows(source, number, found, masker)}
    return [rows[at] for at in sorted(rows)]


def _rows(source: Source, number: int, lines: list[tuple[int, bytes]], masker: Masker) -> Iterator[Row]:
    entries = {at: source.entry(at, line) for at, line in lines}
    before = ((at, line) for at, (_, line) in reversed(entries.items()) if at <= number)
    after = ((at, line) for at, (_, line) in entries.items() if at > number)
    for at in (
        *timeline.nearest(before, timeline.ROWS_BEFORE),
        *timeline.nearest(after, timeline.ROWS_AFTER),
    ):
        seconds, line = entries[at]
        row = timeline.line_row(line, at, seconds, 1, masker)
        yield replace(row, summary=f"line {at}: {row.summary}")
