"""`python -m benchmarks [PART...]` measures each target beside its peer, and prints a Markdown table."""

import sys
from functools import partial

from benchmarks import fake_llm, kit, recordings, reference

PARTS = {
    "kit": kit.measure,
    "official": kit.measure_on_official,
    "recordings": recordings.measure,
    "fake-llm": fake_llm.measure,
    "reference": reference.measure,
    "reference-x10": partial(reference.measure, 10),
}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"unknown part {unknown.pop()}; choose from {', '.join(PARTS)}")
for part in sys.argv[1:] or PARTS:
    print(f"\n{part}\n\n| Work | Ours | Peer | Times better | Target | Met |\n|---|---|---|---|---|---|")
    for row in PARTS[part]():
        is_rate = row["unit"].endswith("/s")
        ratio = row["ours"] / row["peer"] if is_rate else row["peer"] / row["ours"]
        ours, peer = (f"{figure(row[name])} {row['unit']}" for name in ("ours", "peer"))
        met = "yes" if ratio >= row["target"] else "**no**"
        print(
            f"| {row['work']} | {ours} | {peer} | {figure(ratio)} | {row['target']:.2g} | {met} |", flush=True
        )
