import subprocess
import sys
from pathlib import Path

KIT = [sys.executable, "-m", "dsh_tck"]
REFERENCE = [sys.executable, "-m", "dsh_reference"]
EXAMPLES = Path(__file__).parents[2] / "examples"


def kit(*arguments, cwd, **options):
    command = [*KIT, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900, **options)
