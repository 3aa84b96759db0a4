"""Filters the lines that the client sends, before the server reads them."""

import json

from tests.verdicts.tampering.overrides import wrap

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
BLANK, NOT_UTF8, NOT_JSON = object(), object(), object()
FILTERS = []
# The method and the session of each request, by its id as JSON.
REQUESTS = {}


def _no_constant(name):
    raise ValueError(name)


def _parse(data):
    if not data.strip():
        return BLANK
    try:
        return json.loads(data.decode(), parse_constant=_no_constant)
    except UnicodeError:
        return NOT_UTF8
    except (ValueError, RecursionError):
        return NOT_JSON


class Line:
    """An incoming line. A filter may change `raw` or `params`, or keep the line from the server."""

    def __init__(self, data, send):
        self.data, self.raw, self._send = data, _parse(data), send
        self.members = self.raw if isinstance(self.raw, dict) else {}
        self.is_taken = False

    @property
    def id(self):
        return self.members.get("id")

    @property
    def method(self):
        method = self.members.get("method")
        return method if isinstance(method, str) else None

    @property
    def params(self):
        params = self.members.get("params")
        return params if isinstance(params, dict) else {}

    @property
    def is_request(self):
        return self.method is not None and type(self.id) in (str, int, float)

    @property
    def is_notification(self):
        return self.method is not None and "id" not in self.members

    @property
    def is_response(self):
        return self.method is None and ("result" in self.members or "error" in self.members)

    def ignore(self):
        self.is_taken = True

    def answer(self, result):
        self.ignore()
        self._send({"id": self.id, "result": result})

    def refuse(self, code=INTERNAL_ERROR, message="no"):
        self.ignore()
        self._send({"id": self.id, "error": {"code": code, "message": message}})


def _filter_line(handle_line, server, data):
    line = Line(data, server.send)
    if line.is_request:
        session = line.params.get("sessionId")
        REQUESTS[json.dumps(line.id)] = line.method, session if isinstance(session, str) else None
    unchanged = json.dumps(line.members) if FILTERS else None
    for apply in FILTERS:
        apply(line)
        if line.is_taken:
            return None
    if FILTERS and json.dumps(line.members) != unchanged:
        data = json.dumps(line.members).encode()
    return handle_line(server, data)


READS_LINES = wrap("server.Server.handle_line", _filter_line)


def always(subject):
    return True


def on_line(action, when=always):
    return READS_LINES, lambda: FILTERS.append(lambda line: when(line) and action(line))


def on_request(method, action, when=always):
    """`method` may be `*`."""
    return on_line(action, lambda line: line.is_request and method in ("*", line.method) and when(line))


def has_asked(method):
    """Whether the client has sent such a request. Needs READS_LINES."""
    return any(asked == method for asked, _ in REQUESTS.values())
