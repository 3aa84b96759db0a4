"""Rows as text for a terminal, and as a page."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

from click import style

from dsh_tck.core.text import one_line, visible
from dsh_tck.sessions.rows import Row

HEADINGS = ("session", "turn", "process")
MAX_ROWS_ON_A_PAGE = 10_000
_TONE_OF_LABEL = {
    **dict.fromkeys(("MUST", "error", "tool error", "refused", "no end", "never ran"), "fail"),
    **dict.fromkeys(("SHOULD", "retries", "broken off", "dropped"), "untested"),
    **dict.fromkeys(("user", "queued", "client"), "client"),
    **dict.fromkeys(("assistant", "thinks"), "model"),
    **dict.fromkeys(("calls", "result"), "session"),
}
_COLOUR_OF_TONE = {
    "fail": "red",
    "untested": "yellow",
    "client": "blue",
    "model": "magenta",
    "session": "cyan",
}
_TIME_WIDTH, _LABEL_WIDTH = 9, 11


@cache
def _label(label: str) -> str:
    return style(label.ljust(_LABEL_WIDTH), fg=_COLOUR_OF_TONE.get(_TONE_OF_LABEL.get(label, "")))


def as_lines(rows: Iterable[Row]) -> Iterator[str]:
    for depth, label, text, seconds in rows:
        indent = "    " * (depth // 2 * 2) + "  " * (depth % 2)
        if label in HEADINGS:
            yield indent + style(f"{label} {one_line(text)}".rstrip(), bold=True)
        else:
            time = "" if seconds is None else f"{seconds:.1f} s"
            margin = "\n" + indent + " " * (_TIME_WIDTH + 2 + _LABEL_WIDTH)
            yield f"{indent}{time:>{_TIME_WIDTH}}  {_label(label)}" + visible(text).replace("\n", margin)


def as_page(name: str, summary: str, rows: Iterable[Row]) -> str:
    from dsh_tck.reports.html import environment

    shown = list(islice(rows, MAX_ROWS_ON_A_PAGE + 1))
    context = {"headings": HEADINGS, "tones": _TONE_OF_LABEL, "is_cut": len(shown) > MAX_ROWS_ON_A_PAGE}
    template = environment().get_template("conversation.html")
    return template.render(context, name=name, summary=summary, rows=shown[:MAX_ROWS_ON_A_PAGE])
