"""Reads a file once more, for the lines around its findings."""

from collections.abc import Collection
from dataclasses import replace

from dsh_tck.core.secrets import Masker
from dsh_tck.recording.source import Source
from dsh_tck.verdict import timeline
from dsh_tck.verdict.timeline import Row

REACH = 200
"""How many lines either way to look for rows, since runs of chunks are left out."""


def excerpts(source: Source, numbers: Collection[int], masker: Masker) -> dict[int, list[Row]]:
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
    return {number: _rows(source, number, found, masker) for number, found in near.items()}


def _rows(source: Source, number: int, lines: list[tuple[int, bytes]], masker: Masker) -> list[Row]:
    before = ((at, source.entry(at, line)) for at, line in reversed(lines) if at <= number)
    after = ((at, source.entry(at, line)) for at, line in lines if at > number)
    picked = [*timeline.nearest(before, timeline.ROWS_BEFORE), *timeline.nearest(after, timeline.ROWS_AFTER)]
    rows = (timeline.row(entry, at, 0, 1, masker) for at, entry in sorted(picked))
    return [replace(row, summary=f"line {row.at}: {row.summary}") for row in rows]
