import subprocess
import sys
from pathlib import Path

REFERENCE = [sys.executable, "-m", "dsh_reference"]
CHILDREN = Path(__file__).with_name("children.yaml")


def proxy(mode):
    return [sys.executable, str(Path(__file__).with_name("proxy.py")), mode]


def snapshot(folder, *options, command=REFERENCE):
    words = [sys.executable, "-m", "dsh_tck", "snapshot", folder, *options, "--", *command]
    return subprocess.run(words, capture_output=True, text=True)
