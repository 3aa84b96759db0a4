"""A scripted model endpoint on loopback that speaks chat completions and the Messages API."""

from dsh_fake_llm import pairing
from dsh_fake_llm.binding import FILLER_TEXT
from dsh_fake_llm.data import reply_from_data, script_schema
from dsh_fake_llm.exchange import Exchange
from dsh_fake_llm.matching import markers_in, new_marker
from dsh_fake_llm.messages_api import SIGNATURE
from dsh_fake_llm.request import Message, Request, Tool
from dsh_fake_llm.script import Fault, Gate, Reply, Script, Status, ToolCall, Usage
from dsh_fake_llm.server import FakeLLM, serve
from dsh_fake_llm.shape import Shape, Shapes
from dsh_fake_llm.spellings import SPELLINGS
from dsh_fake_llm.wire import FAILURE_TEXT

__all__ = [
    "FAILURE_TEXT",
    "FILLER_TEXT",
    "SIGNATURE",
    "SPELLINGS",
    "Exchange",
    "FakeLLM",
    "Fault",
    "Gate",
    "Message",
    "Reply",
    "Request",
    "Script",
    "Shape",
    "Shapes",
    "Status",
    "Tool",
    "ToolCall",
    "Usage",
    "markers_in",
    "new_marker",
    "pairing",
    "reply_from_data",
    "script_schema",
    "serve",
]
