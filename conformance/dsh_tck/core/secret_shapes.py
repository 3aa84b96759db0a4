"""Where a secret stands in a text.

In every pattern, the last group that matched is the secret. An evident secret never takes in the
punctuation of JSON, so a frame that is masked can still be read.
"""

import re
from collections.abc import Iterator

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:AUTH|AUTHORIZATION|PAT|PASS|PW|DSN|COOKIE|JWT|BEARER)(?:$|[_-])|KEYS?\d*(?:$|[_-])"
    r"|[_-]PWD$|_HEADERS$|API_TOKENS|TOKEN(?!S|IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|WEBHOOK",
    re.IGNORECASE,
)
_INNOCENT_NAME = re.compile(r"GIT_CONFIG_KEY_\d+|TIKTOKEN_.*|--no-.*")
_ABOUT_A_SECRET = re.compile(
    r"(?:--(?:skip|disable|enable|require)-|(?:.*[_-])?max[_-]).*|.*[_-](?:FILE|DIR|PATH|SOCK|HOME|ENV|VAR|NAME"
    r"|MODE|TYPE|METHOD|PROVIDER|SERVICE|HOST|PORT|LIMIT|BUDGET|COUNT|SIZE|LENGTH|TTL|TIMEOUT|ENABLED)",
    re.IGNORECASE,
)

# A password may hold @ and /, so it runs to the last @, or to a cut. After a web host, digits are a port.
_IN_URL = r"""
    (?:(?<!http)(?<!https)(?<!ws)(?<!wss)(?<!ssh)|(?!://[\w.@-]{1,256}:\d+[/?\#]))
    ://[^\s:/"'\\\[]{0,128}:((?:(?!://)[^\s"\\…]){1,256})[@…]
  | https?://(?![A-Za-z.-]{1,15}@)([^/@\s:"\\]{1,256})@(?![^\s/"]{0,256}@)
"""
# Without quotes, a word of a sentence, the name of a variable and an expression are no secrets.
_UNDER_A_CLEAR_NAME = r"""
    (?: (?i: passw(?:or)?d | passphrase | [;_]pwd | secret | [?&](?:key|sig|signature)
           | (?:api|access|account|private|secret)[_-]?key | (?<!max_)(?:(?<![a-z]\ )token|token(?==)) )
      | _KEY(?==) )
    (?: (?:\\*["'])?[ ]{0,16}[:=][ ]{0,16} (?: "(?![\s,:}\]])((?:[^"\\\n]|\\.){1,512})"
                                             | (?:\\+"|')(?![\s,:}\]])([^"'\\\n]{1,512}) )
      | =\{([^{}"\\\n]{1,512})\}(?=;|$)
      | (?: [ ]{0,16}=[ ]{0,16} | :[ ]{0,16}+(?=[A-Za-z]*+(?![ ][A-Za-z])) )
        (?! [{\[(<$=:] | [A-Z]+_[A-Z_]++\b | [A-Za-z_.]++[(\[] ) ([^\s"'\\&;,]{1,512}) )
"""
_IN_A_CONNECTION_STRING = r"""
    (?i: ;[ ]?(?:password|pwd)=(?!\{)([^;"'\\\n]{1,512}) | \bpassword=(?!\{)([^;"'\\\n]{1,512});[\w ]{1,40}= )
"""
_AFTER_A_SCHEME = r"""
    (?i: (?:bearer|basic)[ ](?=[A-Za-z_.-]*+[\d=+]) | authorization(?:\\*["'])?:[ ]?(?:\\*["'])?[A-Za-z]+[ ] )
    ([\w.~+/=-]{8,})
"""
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
    (("password=", "pwd="), _IN_A_CONNECTION_STRING),
    (("bearer ", "basic ", "authorization"), _AFTER_A_SCHEME),
    (("sk-", "_live_", "_pat_", "pat-", "xox", "akia", "aiza", "hf_", "npm_", "eyj"), _OF_A_KNOWN_ISSUER),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), _OF_A_KNOWN_ISSUER),
    (("private key",), _PRIVATE_KEY),
)
"""Each with words of which a text must hold one, since looking for those is many times quicker."""

# A name and its value inside a longer text: a shell command, a header, a query, a file or JSON.
_NAME = r"""(?<![\w.-])(?: ([\w.-]++)["']?[ \t]*[:=][ \t]* | (--[\w-]++)[ \t]+(?!-) )"""
_VALUE = r"""
    "((?:[^"\\\n]|\\.)*)" | '([^'\n]*)'
  | (?![{\[])(?:(?:Bearer|Basic|Token)\ )?((?:[^\s"'&;,]|[&;,](?![\w .-]{1,40}[=:]|[\s"'&]|$)){1,4096})
"""
_LOGIN = r"""
    (?:(?<!\S)-[uU][ ]?|--(?:proxy-)?user[ =])(?!["']?\d+:\d+\b)
    (?: (?P<quote>["'])(?P<quoted>[^\s:"']+:)(.+?)(?P=quote) | (?P<user>[^\s:"']+:)([^\s"']+) )
  | (?P<account>(?<![\w.-])[\w.-]++:)(\S{1,256})@(?:tcp|unix)\(
"""
_HEADER = r"""(?i)(\b(?:authorization|cookie):[ \t]*(?:[a-z]+[ ])?)([^\n"']+)"""


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", name)


def is_name_of_a_credential(name: str) -> bool:
    """Its value is a secret, or may lead to one."""
    return bool(_SECRET_NAME.search(_snake_case(name))) and not _INNOCENT_NAME.fullmatch(name)


def is_secret_name(name: str) -> bool:
    return is_name_of_a_credential(name) and not _ABOUT_A_SECRET.fullmatch(_snake_case(name))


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
        yield match["quoted"] or match["user"] or match["account"], match[match.lastindex or 0]
    for lead, value in re.findall(_HEADER, text):
        yield lead, value
        yield from (("", part) for part in re.findall(r"=([^;\s]{8,})", value))  # each cookie
