"""The report as JSON, in the shape of report.schema.json."""

import json
import re
from dataclasses import asdict
from typing import Any

from dsh_tck.verdict.report import Report

FORMAT, VERSION = "dsh-tck-report", 1
_SURROGATE = re.compile("[\ud800-\udfff]")


def render(report: Report) -> str:
    head = {"format": FORMAT, "version": VERSION, "holds": report.holds, "conformant": report.conformant}
    body: dict[str, Any] = asdict(report) | {"fix_first": report.fix_first}
    del body["has_own_spec"]
    for scenario in body["scenarios"]:
        for name in (
            "exercised",
            "not_judged",
            "undeclared",
            "events",
            "is_shared",
            "is_rerun",
            "is_in_doubt",
        ):
            del scenario[name]
        for finding in (*scenario["findings"], *scenario["consequences"]):
            del finding["symptom"], finding["stimulus"]
    text = json.dumps(head | {"verdict": report.verdict, "gate": report.gate} | body, ensure_ascii=False)
    # Strict parsers refuse a lone surrogate, so it is spelt out as text, as in the other reports.
    spelt = _SURROGATE.sub(lambda match: f"\\\\u{ord(match[0]):04x}", text)
    return json.dumps(json.loads(spelt), indent=1) + "\n"
