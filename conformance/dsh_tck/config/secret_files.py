"""The named values of a file that the settings place in the server's home, for the masker."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from dsh_tck.core.secrets import named_in_value
from dsh_tck.core.wire import Json

_PLACEHOLDER = re.compile(r"\{(llm_url|home|workspace)\}")
_ASSIGNMENT = re.compile(
    r"""^[ \t-]*(?:export )?([\w.-]+)[ \t]*[:=][ \t]*([^\s"'{\[|>].*?)(?: #.*)?\s*$""", re.M
)
_ELEMENT = re.compile(r"<([\w.-]+)>([^<]+)</\1>")
_PASSWORD_OF_FILE = {
    "netrc": re.compile(r"\bpassword\s+(\S+)"),
    "pgpass": re.compile(r"^(?:[^:\n]*:){4}(.+?)\s*$", re.M),
}
_HOLDS_ONLY_SECRETS = re.compile(r"\.?(credentials|secrets)")


def _data_of(text: str) -> Json:
    """A server may give its file any name, so both readers try. YAML takes JSON too."""
    import yaml

    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    with suppress(yaml.YAMLError, RecursionError):
        if not any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.BaseLoader)):
            return yaml.load(text, yaml.BaseLoader)
    return None


def named_in_file(name: str, text: str) -> Iterator[tuple[str, str]]:
    path, data = PurePosixPath(name), _data_of(_PLACEHOLDER.sub(r"<\1>", text))
    yield "", text
    yield from (*_ASSIGNMENT.findall(text), *_ELEMENT.findall(text))
    if pattern := _PASSWORD_OF_FILE.get(path.name.lstrip("._")):
        yield from (("password", value) for value in pattern.findall(text))
    elif isinstance(data, dict | list):
        named = named_in_value(data, "secret" if _HOLDS_ONLY_SECRETS.fullmatch(path.stem) else "")
        yield from ((key, value.strip()) for key, value in named)
    elif not _ASSIGNMENT.search(text):
        yield path.stem, text.strip()
