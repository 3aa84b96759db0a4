"""What a word without quotes means in the kit's YAML."""

import json
import re

from dsh_tck.core.wire import Json

_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?(e[-+][0-9]+)?")
_LOOKS_TYPED = re.compile(r"(?i)yes|no|on|off|[-+]?(\.?[0-9][0-9_.:]*(e[-+]?[0-9]+)?|0[xob]\w+|\.inf|\.nan)")


def bare_value(word: str) -> Json:
    if word.lower() in _CONSTANTS:
        return _CONSTANTS[word.lower()]
    if _JSON_NUMBER.fullmatch(word) and json.dumps(number := json.loads(word)) == word:
        return number
    return word


def is_doubtful(word: str) -> bool:
    """Whether it is text here, but a boolean or a number to other YAML readers."""
    return isinstance(bare_value(word), str) and _LOOKS_TYPED.fullmatch(word) is not None
