"""Runs an altered reference: serve.py MODULE NAME [--and MODULE NAME]... [options of dsh-ref]."""

import gc
import importlib
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[2])


def take_tampers():
    module, name = sys.argv.pop(1), sys.argv.pop(1)
    importlib.import_module(module)
    return importlib.import_module("tests.verdicts.servers").SERVERS[name].tampers


gc.disable()  # as in dsh-ref: collecting during the imports only slows start-up
tampers = [take_tampers()]
while sys.argv[1:2] == ["--and"]:
    del sys.argv[1]
    tampers.append(take_tampers())
importlib.import_module("tests.verdicts.tampering.overrides").apply(tampers)
cli = importlib.import_module("dsh_reference.cli")
gc.enable()
cli.main()
