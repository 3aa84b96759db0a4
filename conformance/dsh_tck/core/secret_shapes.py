"""Where a secret stands in a text.

In every pattern, the last group that matched is the secret. Invariant: a mask in place of an evident secret
leaves a line of JSON valid, so a masked frame can still be read.
"""

import re
from collections.abc import Iterator

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:AUTH|AUTHORIZATION|PAT|PASS|PW|DSN|COOKIE|JWT|BEARER)(?:$|[_-])|KEYS?\d*(?:$|[_-])"
    r"|[_-]PWD$|_HEADERS$|API_TOKENS|TOKEN(?!S|IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|WEBHOOK",
    re.IGNORECASE,
)
_INNOCENT_NAME = re.compile(r"GIT_CONFIG_KEY_\d+|TIKTOKEN_.*|--no-.*")

# A password may hold @ and /, so it runs to the last @, or to a cut. After a web host, digits are a port.
_IN_URL = r"""
    (?:(?<!http)(?<!https)|(?!://[\w.-]+:\d+[/?\#]))
    ://[^\s:/"'\\\[]{0,128}:((?:(?!://)[^\s"\\…]){1,256})[@…]
  | https?://([^/@\s:"\\]{1,256})@(?![^\s/"]{0,256}@)
"""
_UNDER_A_CLEAR_NAME = r"""
    (?i: passw(?:or)?d | passphrase | [;_]pwd | secret | [?&](?:key|sig|signature)
       | (?:api|access|account|private|secret)[_-]?key | (?<!\ )token | token(?==) )
    (?: (?:\\*["'])?[ ]?[:=][ ]?  (?: "(?![\s,:}\]])((?:[^"\\\n]|\\.){1,512})"
                                    | (?:\\+"|')(?![\s,:}\]])([^"'\\\n]{1,512}) )
      | =\{([^{}"\\\n]{1,512})\}(?=;|$)
      | (?: [ ]?=[ ]? | :[ ]?(?=[A-Za-z]*+(?![ ][A-Za-z])) )  (?![{\[(<$=:])([^\s"'\\&;,]{1,512}) )
"""
_AFTER_A_SCHEME = r"(?i:bearer|basic)[ ](?=[A-Za-z]*+[\d=_+-])([\w.~+/=-]{8,})"
_OF_A_KNOWN_ISSUER = r"""
    (?:(?<![\w-])|(?<=\\[nrt]))
    ( sk-[\w-]{20,} | [sr]k_live_\w{16,} | gh[pousr]_\w{30,} | github_pat_\w{20,} | glpat-[\w-]{20,}
    | xox[a-z]-[\w-]{10,} | AKIA[A-Z0-9]{16} | AIza[\w-]{35} | (?:hf|npm)_[A-Za-z0-9]{30,}
    | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+ )
"""
_PRIVATE_KEY = r"PRIVATE[ ]KEY-----(?:\s|\\+[nr])+((?:[\w+/=]|(?:\s|\\+[nr/])++(?=[\w+/=]))+)"

_EVIDENT = (
    (("://",), _IN_URL),
    (("pass", "pwd", "secret", "key", "sig", "token"), _UNDER_A_CLEAR_NAME),
    (("bearer ", "basic "), _AFTER_A_SCHEME),
    (("sk-", "_live_", "_pat_", "pat-", "xox", "akia", "aiza", "hf_", "npm_", "eyj"), _OF_A_KNOWN_ISSUER),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), _OF_A_KNOWN_ISSUER),
    (("private key",), _PRIVATE_KEY),
)
"""Each with words of which a text must hold one, since looking for those is many times quicker."""

# A name and its value inside a longer text: a shell command, a header, a query, a file or JSON.
_NAME = r"""(?<![\w.-])(?: ([\w.-]++)["']?[ \t]*[:=][ \t]* | (--[\w-]++)[ \t]+(?!-) )"""
_VALUE = r"""
    "((?:[^"\\\n]|\\.)*)" | '([^'\n]*)'
  | (?![{\[])(?:Bearer\ |Basic\ )?((?:[^\s"'&;,]|[&;,](?![\w .-]{1,40}[=:]|[\s"'&]|$)){1,4096})
"""
_LOGIN = r"""
    (?:(?<!\S)-[uU][ ]?|--(?:proxy-)?user[ =])["']?(?!\d+:\d+\b)(?P<user>[^\s:"']+:)([^\s"']+)
  | (?P<account>(?<![\w.-])[\w.-]++:)(\S{1,256})@(?:tcp|unix)\(
"""
_TO_THE_END_OF_A_LINE = r"""(?m)^[ \t-]*(?:export[ ])?([\w.-]+)[ \t]*[:=][ \t]*([^\s"'{\[|>].*)"""
_BLOCK = r"(?m)^([ \t]*)([\w.-]+)[ \t]*:[ \t]*[|>][+-]?[ \t\r]*\n((?:\1[ \t]+.*\n?)+)"
_IN_TRIPLE_QUOTES = r"""(?s)(?<![\w.-])([\w.-]++)[ \t]*=[ \t]*("{3}|'{3})(.*?)\2"""
_ELEMENT = r"<([\w.-]+)>([^<]+)</\1>"


def is_secret_name(name: str) -> bool:
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", name)
    return bool(_SECRET_NAME.search(snake_case)) and not _INNOCENT_NAME.fullmatch(name)


def evident(text: str) -> Iterator[tuple[int, int]]:
    """The spans that are secrets whoever wrote the text, a server included."""
    lowered = text.lower()
    for words, pattern in _EVIDENT:
        if any(word in lowered for word in words):
            for match in re.finditer(pattern, text, re.VERBOSE):
                yield match.span(match.lastindex or 0)


def configured(text: str) -> Iterator[tuple[str, str]]:
    """Each secret in a text that configures a server, after the words that lead up to it there."""
    for start, end in evident(text):
        yield "", text[start:end]
        yield "", text[start:end].partition("@")[0]  # the last @ may be one of a path
    for name in re.finditer(_NAME, text, re.VERBOSE):
        value = is_secret_name(name[1] or name[2]) and re.compile(_VALUE, re.VERBOSE).match(text, name.end())
        if value:
            start, end = value.span(value.lastindex or 0)
            yield text[name.start() : start], text[start:end]
    for match in re.finditer(_LOGIN, text, re.VERBOSE):
        yield match["user"] or match["account"], match[match.lastindex or 0]


def named_in_file(text: str) -> Iterator[tuple[str, str]]:
    """The values that only a file has: those with spaces and no quotes, and those of several lines."""
    for name, value in re.findall(_TO_THE_END_OF_A_LINE, text):
        yield name, value.partition(" #")[0].strip()
    yield from ((name, value.strip()) for _, name, value in re.findall(_BLOCK, text))
    yield from ((name, value.strip()) for name, _, value in re.findall(_IN_TRIPLE_QUOTES, text))
    yield from re.findall(_ELEMENT, text)
