"""Keeps credentials from the server under test, and out of reports."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from dsh_tck.core.wire import Json

DUMMY_KEY = "sk-dummy0key0of0the0conformance0kit"
MASK = "***"
_WORD_LENGTH = 8
_SHORTEST_SECRET = 4  # masking every "1" would wreck a report and hide nothing

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:AUTH|AUTHORIZATION|PAT|PASS|DSN|COOKIE|JWT|BEARER)(?:$|[_-])|KEYS?\d*(?:$|[_-])"
    r"|_PWD$|_HEADERS$|API_TOKENS|TOKEN(?!S|IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL",
    re.IGNORECASE,
)
_INNOCENT_NAME = re.compile(r"GIT_CONFIG_KEY_\d+|TIKTOKEN_.*|--no-.*")
_SECRET_IN_URL = re.compile(r"://[^/@\s:]*:([^/@\s]+)@|https?://([^/@\s:]+)@")
# A name and its value inside a longer word: a shell command, a header, a query or JSON.
_INLINE = re.compile(
    r"""(?<![\w.-])(?=(?:([\w.-]+)["']?[ \t]*[:=][ \t]*|(--[\w-]+)[ \t]+)"""
    r"""["']?(?:Bearer |Basic )?([^\s&"',;]+))"""
)
_ASSIGNMENT = re.compile(r"""([\w.-]+)["']?[ \t]*[:=][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,"'{\[][^\n]*))""")
_PLACEHOLDER = re.compile(r"\{(?:llm_url|home|workspace)\}")
_SWITCHES = ("true", "false", "none", "null")
_CUT = "…"


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(_snake_case(name))) and not _INNOCENT_NAME.fullmatch(name)


def is_credential(name: str, value: str) -> bool:
    return _is_secret_name(name) or bool(_SECRET_IN_URL.search(value))


def named_in_value(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in a value, under the names that lead to it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_in_value(item, f"{name}_{key}")


def named_in_file(text: str) -> Iterator[tuple[str, str]]:
    """Each assignment in a file of any common format."""
    return ((name, "".join(values).strip()) for name, *values in _ASSIGNMENT.findall(text))


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", name)


class Masker:
    """Replaces the secret values of an environment and a command line, wherever they turn up."""

    def __init__(
        self, env: Mapping[str, str], command: Iterable[str] = (), others: Iterable[tuple[str, str]] = ()
    ) -> None:
        words = list(command)
        named = [*env.items(), *others, *(word.partition("=")[::2] for word in words)]
        named += [(flag, value) for flag, value in pairwise(words) if flag[:1] == "-" and "=" not in flag]
        texts = (*words, *(value for _, value in named))
        named += [(name or flag, value) for text in texts for name, flag, value in _INLINE.findall(text)]
        # What stands before the first = of a whole shell command is no name.
        values = {value for name, value in named if " " not in name and _is_secret_name(name)}
        values |= {"".join(found) for text in texts for found in _SECRET_IN_URL.findall(text)}
        values |= {value.split()[-1] for value in values if value.lower().startswith(("bearer ", "basic "))}
        spellings = {
            spelling
            for value in values
            if not _PLACEHOLDER.search(value) and value.lower() not in _SWITCHES
            for spelling in (value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1])
        }
        self._secrets = sorted((s for s in spellings if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def except_for(self, public: str) -> "Masker":
        """Leaves alone a secret that is part of this text, where a mask would give it away."""
        masker = Masker({})
        masker._secrets = [secret for secret in self._secrets if secret not in public]
        return masker

    def text(self, text: str) -> str:
        for secret in self._secrets:
            # A short one, such as the dummy "test", is also a part of ordinary words.
            edges = (r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])") if len(secret) < _WORD_LENGTH else ("", "")
            text = re.sub(re.escape(secret).join(edges), MASK, text) if secret in text else text
        for secret in self._secrets if _CUT in text else ():
            for length in range(len(secret) - 1, _SHORTEST_SECRET - 1, -1):  # what a cut has left of it
                text = text.replace(secret[:length] + _CUT, MASK + _CUT)
                text = text.replace(_CUT + secret[-length:], _CUT + MASK)
        return text
