"""What the environment and the handshake decide."""

import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from dsh_reference.revisions import Revision
from dsh_reference.values import Refusal

PROVIDER = "deepseek-official"
DEFAULT_MODEL = "deepseek-v4-flash"
DEFAULT_BASE_URL = "https://api.deepseek.com"
DIALECTS = ("deepseek", "openai")
PERMISSION_MODES = ("read-only", "workspace-write", "danger-full-access")
# A shorter key is a placeholder such as "none", and masking it would mangle ordinary text.
SHORTEST_SECRET = 8


class Route(NamedTuple):
    """Where a session works and which model it talks to. Children inherit it."""

    workspace: str
    model: str = DEFAULT_MODEL
    max_tokens: int | None = None
    reasoning_effort: str | None = None


class Settings(NamedTuple):
    revision: Revision
    offers_subagents: bool
    base_url: str
    dialect: str
    api_key: str
    session_root: str
    permission_mode: str
    shell_variables: list[str]
    shell_network: bool
    max_tokens_as_success: bool
    stream_timeout: float
    tool_timeout: float

    def redact(self, text: str) -> str:
        url = urlsplit(self.base_url)
        for secret in (self.api_key, url.query, url.password or ""):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, "[redacted]")
        return text


def read_settings(env: Mapping[str, str], revision: Revision, offers_subagents: bool = True) -> Settings:
    """An empty variable counts as unset."""
    if env.get("DSH_CORDIS_CONFIG"):
        raise Refusal("DSH_CORDIS_CONFIG is set, but dsh-ref has no plugins to configure; unset it")
    home = env.get("DSH_HOME") or os.path.expanduser("~/.dsh")
    return Settings(
        revision=revision,
        offers_subagents=offers_subagents,
        base_url=_base_url(env),
        dialect=_choice(env, "DSH_REF_DIALECT", DIALECTS, "deepseek"),
        api_key=_api_key(env),
        session_root=os.path.abspath(env.get("DSH_SESSION_ROOT") or os.path.join(home, "ref-sessions")),
        permission_mode=_choice(env, "DSH_PERMISSION_MODE", PERMISSION_MODES, "workspace-write"),
        shell_variables=env.get("DSH_REF_SHELL_ENV", "").replace(",", " ").split(),
        shell_network=_flag(env, "DSH_REF_SHELL_NETWORK"),
        max_tokens_as_success=_flag(env, "DSH_MAX_TOKENS_AS_SUCCESS"),
        stream_timeout=_seconds(env, "DSH_REF_STREAM_TIMEOUT", 300),
        tool_timeout=_seconds(env, "DSH_REF_TOOL_TIMEOUT", 120),
    )


def _base_url(env: Mapping[str, str]) -> str:
    try:
        url = urlsplit(env.get("DEEPSEEK_BASE_URL") or DEFAULT_BASE_URL)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url._replace(path=url.path.rstrip("/")).geturl()
    except ValueError:
        pass
    raise Refusal("DEEPSEEK_BASE_URL must be an http:// or https:// URL")


def _api_key(env: Mapping[str, str]) -> str:
    key = env.get("DEEPSEEK_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise Refusal("DEEPSEEK_API_KEY holds a character that an HTTP header cannot carry")
    return key


def _choice(env: Mapping[str, str], name: str, choices: tuple[str, ...], default: str) -> str:
    if (value := env.get(name) or default) not in choices:
        raise Refusal(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _flag(env: Mapping[str, str], name: str) -> bool:
    return _choice(env, name, ("true", "1", "false", "0"), "false") in ("true", "1")


def _seconds(env: Mapping[str, str], name: str, default: float) -> float:
    try:
        if 0 < (seconds := float(env.get(name) or default)) < float("inf"):
            return seconds
    except ValueError:
        pass
    raise Refusal(f"{name} must be a positive number of seconds, not {env[name]!r}")
