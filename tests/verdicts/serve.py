"""Runs an altered reference: serve.py MODULE NAME [options of dsh-ref]."""

import importlib
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[2])

importlib.import_module(sys.argv.pop(1))
altered = importlib.import_module("tests.verdicts.servers").SERVERS[sys.argv.pop(1)]
importlib.import_module("tests.verdicts.tampering").apply(altered.tampers)
importlib.import_module("dsh_reference.cli").main()
