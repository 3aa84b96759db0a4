import compileall
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the packages again."""
    if sys.dont_write_bytecode and not hasattr(config, "workerinput"):
        for package in Path(__file__).parents[1].glob("*/dsh_*/"):
            compileall.compile_dir(package, quiet=2)


def pytest_addoption(parser):
    parser.addoption("--whole-suite", action="store_true", help="Run every scenario against every mutant.")
