"""What clients ask a provider around a conversation: models, files, token counts and the balance.

None of it uses up a reply. Each answer is in the words of the API that the request speaks.
"""

import re
from typing import Any
from urllib.parse import unquote

from dsh_fake_llm.files import Files
from dsh_fake_llm.request import Api, Request

_RESOURCE = re.compile(r"/(?:(models)(?:/(.+))?|(files)(?:/([^/]+))?|(user/balance))$")
_CHARS_PER_TOKEN = 4
_BALANCE = {
    "is_available": True,
    "balance_infos": [
        {
            "currency": "USD",
            "total_balance": "100.00",
            "granted_balance": "100.00",
            "topped_up_balance": "0.00",
        }
    ],
}

Json = dict[str, Any]


class NotFound(Exception):
    """The request is sound, but what it names does not exist."""


class Services:
    def __init__(self) -> None:
        self._files = Files()

    def answer(self, method: str, request: Request, content: bytes | bytearray) -> Json | None:
        """None if the request is for no service."""
        api, found = request.api, _RESOURCE.search(request.path)
        match method, *filter(None, found.groups() if found else ()):
            case "GET", "models":
                return _page(api, [_model(api, "fake")])
            case "GET", "models", name:  # a conversation may name any model, so each one exists
                return _model(api, unquote(name))
            case "GET", "user/balance":
                return _BALANCE
            case "POST", "files":
                return self._files.upload(request.headers.get("content-type", ""), content).described(api)
            case "GET", "files":
                return _page(api, [file.described(api) for file in reversed(self._files.by_id.values())])
            case "GET" | "DELETE", "files", name if name not in self._files.by_id:
                raise NotFound(f"no file has the id {name:.200}")
            case "GET", "files", name:
                return self._files.by_id[name].described(api)
            case "DELETE", "files", name:
                del self._files.by_id[name]
                if api == "chat":
                    return {"id": name, "object": "file", "deleted": True}
                return {"id": name, "type": "file_deleted"}
        return None


def count_tokens(request: Request) -> Json:
    """An estimate that grows with the history. The fake has no tokenizer."""
    chars = sum(len(tool.name) + len(str(tool.parameters)) for tool in request.tools)
    for message in request.messages:
        chars += len(message.text) + len(message.reasoning)
        chars += sum(len(call.raw_arguments) for call in message.calls)
    return {"input_tokens": len(request.messages) + chars // _CHARS_PER_TOKEN}


def _model(api: Api, name: str) -> Json:
    if api == "chat":
        return {"id": name, "object": "model", "created": 1, "owned_by": "fake"}
    facts = {"display_name": name, "created_at": "1970-01-01T00:00:01Z", "lifecycle": "active"}
    return {"id": name, "type": "model", **facts}


def _page(api: Api, items: list[Json]) -> Json:
    """Everything, on one page."""
    page: Json = {"object": "list"} if api == "chat" else {}
    if items:
        page |= {"first_id": items[0]["id"], "last_id": items[-1]["id"]}
    return page | {"data": items, "has_more": False}
