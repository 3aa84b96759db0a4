"""Installs the official releases from PyPI, one environment each, and says how to launch them."""

import functools
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

REVISION_OF = {
    "0.1.0rc6": "0.1.0",
    "0.1.0rc7": "0.1.0",
    "0.1.1rc1": "0.1.0",
    "0.1.2a3": "0.1.2",
    "0.1.2rc1": "0.1.2",
    "0.1.5rc1": "0.1.5",
    "0.2.1rc2": "0.2.1",
}
SAMPLE = ("0.1.1rc1", "0.2.1rc2")
CORDIS_CONFIG = Path(__file__).with_name("official-0.1.0.cordis.yml")
INSTALL_ROOT = Path(os.environ.get("DSH_OFFICIAL_DIR", Path(__file__).parents[2] / ".official"))


def param(release, *others):
    """Test parameters that start with a release. `-m sample` selects those of the two in SAMPLE."""
    return pytest.param(release, *others, marks=[pytest.mark.sample] if release in SAMPLE else [])


@functools.cache
def python(release):
    """The interpreter of an environment that holds this release's runtime and client."""
    interpreter = INSTALL_ROOT / release / "bin" / "python"
    installed = INSTALL_ROOT / release / "installed"
    if not installed.exists():
        venv.create(INSTALL_ROOT / release, clear=True, symlinks=True)
        packages = [f"deepseek-harness-runtime-bin=={release}", f"deepseek-harness-sdk=={release}"]
        pip = [sys.executable, "-m", "pip", "--python", interpreter]
        subprocess.run([*pip, "install", "--quiet", *packages], check=True)
        installed.touch()
    return interpreter


@functools.cache
def executable(release):
    locate = "import deepseek_harness_runtime as runtime; print(runtime.bundled_runtime_path())"
    return subprocess.check_output([python(release), "-c", locate], text=True).strip()


def command(release, profile="sdk"):
    """Revision 0.1.0 has no profiles: it takes a configuration file."""
    if REVISION_OF[release] == "0.1.0":
        return [executable(release), str(CORDIS_CONFIG)]
    return [executable(release), "--profile", profile]
