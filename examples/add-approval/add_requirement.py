"""Adds the entry to protocol/requirements.json that you would write there by hand."""

import json
from pathlib import Path

file = Path("protocol/requirements.json")
content = json.loads(file.read_text())
content["requirements"].append(
    {
        "id": "approval.denied",
        "level": "MUST",
        "impact": "wrong",
        "statement": "A tool call that the client denies is not run, and gets an `isError` result.",
        "why": "The user has said no.",
    }
)
file.write_text(json.dumps(content, indent=2))
