"""The report as JSON, in the shape of report.schema.json."""

import json
from dataclasses import asdict

from dsh_tck.report import Report

FORMAT, VERSION = "dsh-tck-report", 1


def render(report: Report) -> str:
    head = {"format": FORMAT, "version": VERSION, "conformant": report.conformant, "verdict": report.verdict}
    return json.dumps(head | asdict(report), indent=1) + "\n"
