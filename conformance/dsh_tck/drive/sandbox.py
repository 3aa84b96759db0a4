"""The throwaway folders and the environment that a server process gets."""

import os
from pathlib import Path

from dsh_tck.config.target import Target
from dsh_tck.core.secrets import DUMMY_KEY, is_credential

LOOPBACK = "127.0.0.1,localhost,::1"


def model_environment(llm_url: str, home: str) -> dict[str, str]:
    """The user's environment less its credentials, pointed at the fake.

    `home` stands in for `~/.dsh`, which would gain a test's sessions, and may name a real endpoint and key.
    """
    env = {name: value for name, value in os.environ.items() if not is_credential(name, value)}
    exempt = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), LOOPBACK)))
    return env | {
        "DEEPSEEK_BASE_URL": llm_url,
        "DEEPSEEK_API_KEY": DUMMY_KEY,
        "DSH_HOME": env.get("DSH_HOME") or home,
        "DSH_TELEMETRY_DISABLED": "1",
        "NO_PROXY": exempt,
        "no_proxy": exempt,
    }


class Sandbox:
    """One deployment's state. A restarted server gets the same one."""

    def __init__(self, root: Path, target: Target, *, unconfined: bool) -> None:
        self.root, self._target, self._unconfined = root, target, unconfined
        self.home, self.sessions, self.workspace = root / "home", root / "home/sessions", root / "workspace"
        self.sessions.mkdir(parents=True)
        self.workspace.mkdir()

    def _fill(self, text: str, llm_url: str) -> str:
        # Not str.format: braces are common in scripts and in JSON.
        for name, value in (("llm_url", llm_url), ("home", self.home), ("workspace", self.workspace)):
            text = text.replace(f"{{{name}}}", str(value))
        return text

    def prepare(self, llm_url: str) -> tuple[list[str], dict[str, str]]:
        """Writes the target's files, and returns its command and environment."""
        for name, text in self._target.files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(self._fill(text, llm_url), encoding="utf-8")
        env = model_environment(llm_url, str(self.home)) | {
            "DSH_HOME": str(self.home),
            "DSH_SESSION_ROOT": str(self.sessions),
            "DSH_CWD": str(self.workspace),
            "DSH_PERMISSION_MODE": "danger-full-access" if self._unconfined else "workspace-write",
        }
        env |= {name: self._fill(value, llm_url) for name, value in self._target.env.items()}
        return [self._fill(word, llm_url) for word in self._target.command], env
