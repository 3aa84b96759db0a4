"""Keeps credentials from the server under test, and out of all that the kit prints or writes."""

import base64
import bisect
import copy
import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

from dsh_tck.core.secret_shapes import configured, evident, is_name_of_a_credential, is_secret_name
from dsh_tck.core.wire import Json, parse_or_none

DUMMY_KEY = "sk-dummy0key0of0the0conformance0kit"
MASK, CUT = "***", "…"
MAX_LEARNT = 200
"""Each secret that is looked for costs a search of every text."""
_SHORTEST = 4  # masking every "pw" would wreck a report, so a shorter secret is masked only after its name
_WORD_LENGTH = 8
_NO_SECRET = re.compile(
    r"|[01]|true|false|none|null|yes|no|on|off|\*+|.*[{<](?:llm_url|home|workspace)[}>].*", re.IGNORECASE
)
# Any environment has these under names like USE_AUTH, and any report has them too.
_EVERYDAY_VALUE = re.compile(r".{0,5}|[A-Za-z]{6,8}|[\d.]+|localhost")
_JSON_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')

Span = tuple[int, int]


def is_credential(name: str, value: str) -> bool:
    return is_name_of_a_credential(name) or any(evident(value))


def named_in_value(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in a value, under the names that lead to it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_in_value(item, f"{name}_{key}")


class _Known(NamedTuple):
    lead: str
    """What has to stand before it, if anything."""
    secret: str


def _under_names(named: Iterable[tuple[str, str]], joint: str = "=") -> Iterator[_Known]:
    for name, value in named:
        yield from map(_Known._make, configured(value))
        if is_secret_name(name):
            yield _Known(name + joint, value)
            lines = value.splitlines()
            yield from (_Known("", line.strip()) for line in lines if len(lines) > 1 and "-----" not in line)
            yield from map(_Known._make, configured(f"{name}={value}"))


def _is_secret_flag(word: str) -> bool:
    return re.fullmatch(r"-[\w.-]+", word) is not None and is_secret_name(word)


def _in_command(words: Sequence[str]) -> Iterator[_Known]:
    yield from _under_names(("", word) for word in words)
    for before, word in pairwise(["", *words]):
        name, _, value = word.partition("=")
        is_script = re.fullmatch(r"-\w*c", before)  # of a shell: only its first word is an assignment
        if re.fullmatch(r"[\w.-]+", name) and not is_script:
            yield from _under_names([(name, value)])
    for flag, value in pairwise(words):
        if flag.startswith("-") and not re.fullmatch(r"--.*|-\w", value, re.DOTALL):
            yield from map(_Known._make, configured(f"{flag} {shlex.quote(value)}"))
            yield from _under_names([(flag, value)] if _is_secret_flag(flag) else [], " ")


def _spellings(secret: str) -> set[str]:
    """As a server may pass it on: in JSON, a URL, a page, a shell, a traceback or a header."""
    data, as_json = secret.encode(errors="replace"), json.dumps(secret)[1:-1]
    spellings = {secret, as_json, json.dumps(secret, ensure_ascii=False)[1:-1], json.dumps(as_json)[1:-1]}
    spellings |= {as_json.replace("/", "\\/"), repr(secret)[1:-1], secret.replace("'", "'\"'\"'")}
    spellings |= {quote(data), quote(data, safe=""), quote_plus(data), unquote(secret), html.escape(secret)}
    for offset in range(3) if len(data) >= _WORD_LENGTH else ():  # wherever it stands in what was encoded
        whole_groups = data[offset : len(data) - (len(data) - offset) % 3]
        spellings |= {
            encode(whole_groups).decode() for encode in (base64.b64encode, base64.urlsafe_b64encode)
        }
    return spellings


def _to_look_for(found: Iterable[_Known], *, is_inherited: bool = False) -> set[_Known]:
    known = set()
    for lead, secret in set(found):
        if _NO_SECRET.fullmatch(secret):
            continue
        if len(secret) >= _SHORTEST and not (is_inherited and _EVERYDAY_VALUE.fullmatch(secret)):
            known |= {_Known("", spelling) for spelling in _spellings(secret) if len(spelling) >= _SHORTEST}
        elif lead:
            known |= {_Known(lead, secret), _Known(json.dumps(lead)[1:-1], json.dumps(secret)[1:-1])}
    return known


def _occurrences(text: str, known: _Known) -> Iterator[Span]:
    lead, secret = known
    if lead + secret in text:
        pattern = f"{re.escape(lead)}({re.escape(secret)})"
        if len(secret) < _WORD_LENGTH:  # a short one, such as the dummy "test", is also in words and paths
            near = "A-Za-z0-9/_-" if secret.isalpha() and not lead else "A-Za-z0-9"
            pattern = rf"(?:(?<![{near}])|(?<=\\[nrt])){pattern}(?![{near}])"
        yield from (match.span(1) for match in re.finditer(pattern, text))
    if not lead and CUT in text:
        yield from _left_by_a_cut(text, secret)
        yield from ((len(text) - b, len(text) - a) for a, b in _left_by_a_cut(text[::-1], secret[::-1]))


def _left_by_a_cut(text: str, secret: str) -> Iterator[Span]:
    start = -1
    while (start := text.find(secret[:_SHORTEST], start + 1)) >= 0:
        cut = text.find(CUT, start, start + len(secret))
        if cut > start and secret.startswith(text[start:cut]):
            yield start, cut


def _lies_in(span: Span, sorted_spans: Sequence[Span]) -> bool:
    index = bisect.bisect(sorted_spans, span[0], key=itemgetter(0))
    return index > 0 and span[1] <= sorted_spans[index - 1][1]


def _masked(text: str, spans: Iterable[Span]) -> str:
    pieces, done = list[str](), 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


class Masker:
    """Masks what is evidently a secret, and the secrets that a server was given, wherever they turn up."""

    def __init__(
        self,
        env: Mapping[str, str],
        command: Sequence[str] = (),
        others: Iterable[tuple[str, str]] = (),
        *,
        inherited: Mapping[str, str] = {},
    ) -> None:
        self._given = _to_look_for([*_under_names([*env.items(), *others]), *_in_command(command)])
        self._inherited = _to_look_for(_under_names(inherited.items()), is_inherited=True)
        self._scripted = ""

    def except_for(self, public: str) -> "Masker":
        """Leaves alone a secret that is part of this text, where a mask would give it away."""
        masker = self.sparing(public)
        masker._given = {known for known in self._given if "".join(known) not in public}
        return masker

    def knowing(self, texts: Iterable[str], commands: Iterable[str]) -> "Masker":
        """Also masks, wherever it is repeated, a secret that these texts or shell commands give away."""
        found = {_Known("", text[start:end]) for text in texts for start, end in evident(text)}
        found.update(_Known(*pair) for command in commands for pair in configured(command))
        private = sorted(known for known in found if not self._is_public(known.secret))[:MAX_LEARNT]
        masker = copy.copy(self)
        masker._inherited = self._inherited | _to_look_for(private, is_inherited=True)
        return masker

    def sparing(self, scripted: str) -> "Masker":
        """In what a scenario has scripted, masks only the given secrets, so all machines store the same."""
        masker = copy.copy(self)
        masker._inherited = {known for known in self._inherited if "".join(known) not in scripted}
        masker._scripted += "".join(f"{scripted[start:end]}\n" for start, end in evident(scripted))
        return masker

    def text(self, text: str) -> str:
        return _masked(text, self._spans(text))

    def line(self, text: str) -> str:
        """A frame stays a frame: a number in it may equal a secret by chance."""
        if (spans := self._spans(text)) and parse_or_none(text.encode(errors="replace")) is not None:
            strings = [match.span(1) for match in _JSON_STRING.finditer(text)]
            spans = [span for span in spans if _lies_in(span, strings)]
        return _masked(text, spans)

    def _spans(self, text: str) -> list[Span]:
        spans = [(start, end) for start, end in evident(text) if not self._is_public(text[start:end])]
        for known in (*self._given, *self._inherited):
            spans += _occurrences(text, known)
        return spans

    def _is_public(self, evident_secret: str) -> bool:
        """The dummy key stays, since a server that shows it has a fault to be shown."""
        is_spared = evident_secret in self._scripted or DUMMY_KEY in evident_secret
        return is_spared or _NO_SECRET.fullmatch(evident_secret) is not None

    def words(self, words: Sequence[str]) -> list[str]:
        """Of a command line, where the word before may be what makes a short one a secret."""
        return [
            MASK if _Known(f"{before} ", word) in self._given else self.text(word)
            for before, word in pairwise(["", *words])
        ]
