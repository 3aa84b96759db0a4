"""Keeps credentials from the server under test, and out of reports."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

from dsh_tck.wire import Json

DUMMY_KEY = "sk-dummy0key0of0the0conformance0kit"
MASK = "***"
_SHORTEST_SECRET = 4  # masking every "1" would wreck a report and hide nothing

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:KEYS?|AUTH|AUTHORIZATION|PAT|PASS|DSN|COOKIE|JWT|BEARER)(?:$|[_-])"
    r"|APIKEY|ACCESSKEY|TOKEN(?!S|IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")


def is_credential(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _PASSWORD_IN_URL.search(value))


class Masker:
    """Replaces the secret values of an environment and a command line, wherever they turn up."""

    def __init__(self, env: Mapping[str, str], command: Iterable[str] = ()) -> None:
        words = list(command)
        named = [*env.items(), *(word.partition("=")[::2] for word in words)]
        named += [(flag, value) for flag, value in pairwise(words) if flag[:1] == "-" and "=" not in flag]
        values = {value for name, value in named if _SECRET_NAME.search(name)}
        values |= {found for text in (*env.values(), *words) for found in _PASSWORD_IN_URL.findall(text)}
        spellings = {s for value in values for s in (value, json.dumps(value)[1:-1])}
        self._secrets = sorted((s for s in spellings if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def deep(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.deep(item) for item in value]
        return {key: self.deep(item) for key, item in value.items()} if isinstance(value, dict) else value
