"""The throwaway folders and the environment that a server process gets."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dsh_tck.config.target import Target
from dsh_tck.core.secrets import DUMMY_KEY, is_credential
from dsh_tck.core.wire import parse_or_none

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


@dataclass(frozen=True)
class Launch:
    """What a scenario changes in the way that its server is started."""

    arguments: tuple[str, ...] = ()
    permission_mode: str | None = None
    max_tokens_as_success: bool = False
    has_a_home: bool = True
    """False leaves it to the server to make its folder of sessions, and its home if no setting uses that."""
    base_path: str = ""
    """Follows the fake's address. A slash at its end stands only in `DEEPSEEK_BASE_URL`."""


class Sandbox:
    """One deployment's state. A restarted server gets the same one."""

    def __init__(self, root: Path, target: Target, *, unconfined: bool) -> None:
        self.root, self._target, self._unconfined = root, target, unconfined
        self.launch = Launch()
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
        base_url = llm_url + self.launch.base_path
        llm_url = base_url.rstrip("/")
        usual_mode = "danger-full-access" if self._unconfined else "workspace-write"
        if not self.launch.has_a_home:
            shutil.rmtree(self.sessions if self._target.mentions("{home}") else self.home)
        for name, text in self._target.files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(self._fill(text, llm_url), encoding="utf-8")
        env = model_environment(base_url, str(self.home)) | {
            "DSH_HOME": str(self.home),
            "DSH_SESSION_ROOT": str(self.sessions),
            "DSH_CWD": str(self.workspace),
            "DSH_PERMISSION_MODE": usual_mode,
        }
        env |= {name: self._fill(value, llm_url) for name, value in self._target.env.items()}
        if self.launch.permission_mode:
            env["DSH_PERMISSION_MODE"] = self.launch.permission_mode
        if self.launch.max_tokens_as_success:
            env["DSH_MAX_TOKENS_AS_SUCCESS"] = "true"
        return [*(self._fill(word, llm_url) for word in self._target.command), *self.launch.arguments], env

    def files_with(self, text: str, pattern: str = "*sessions/**/*") -> list[Path]:
        """The files in the home, by default in its folder of sessions, that hold this text uncompressed."""
        return [path for path in self.home.glob(pattern) if text.encode() in _content_of(path)]

    def logs_with(self, text: str) -> list[Path]:
        """The files of JSON lines, anywhere in the home, that hold this text."""
        return [path for path in self.files_with(text, "**/*") if _is_json_lines(_content_of(path))]


def _is_json_lines(content: bytes) -> bool:
    lines = content.splitlines(keepends=True)
    return len(lines) >= 3 and all(line.endswith(b"}\n") and parse_or_none(line) for line in lines)


def _content_of(path: Path) -> bytes:
    with suppress(OSError):  # a running server may remove it, and a container may own it
        return path.read_bytes() if path.is_file() else b""
    return b""
