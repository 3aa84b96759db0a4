"""Builds one session's turns from its events, which may have any shape."""

from collections.abc import Iterable

from dsh_spec import unpack_stream
from dsh_tck.core.wire import Frame, Json, joined, member, objects, show, string, texts_of, whole
from dsh_tck.judge.rules.content import tool_result_block
from dsh_tck.judge.rules.inbox import from_user
from dsh_tck.sessions.conversation import Call, Failure, Item, Prompt, Remark, Reply, Result, Session, Turn


def _text(value: Json) -> str:
    return value if type(value) is str else "" if value is None else show(value, 10_000)


def _prompt(time: int, message: Json) -> Prompt:
    blocks = objects(member(message, "content"))
    others = [_text(block.get("type")) for block in blocks if block.get("type") != "text"]
    return Prompt(time, member(message, "id"), texts_of(blocks), others)


def describe_failure(code: str, status: int | None, message: str) -> str:
    return f"{code}{f' {status}' if status else ''}: {message}"


class SessionBuilder:
    def __init__(self, session: Session) -> None:
        self.session, self.time = session, 0
        self._open_calls: dict[str, Call] = {}

    @property
    def _open_turn(self) -> Turn | None:
        turns = self.session.turns
        return turns[-1] if turns and turns[-1].outcome is None else None

    def _turn(self, data: Json) -> Turn:
        """A capture may start inside a turn."""
        number, last = whole(member(data, "turn")), self.session.turns[-1:]
        if not last or (last[0].outcome is not None and number != last[0].number):
            self.session.turns.append(Turn(number, self.time))
        return self.session.turns[-1]

    def remark(self, label: str, text: str) -> None:
        remark = Remark(self.time, label, text)
        (self.session.turns[-1].items if self.session.turns else self.session.remarks).append(remark)

    def add(self, event: Frame) -> None:
        data, self.time = event.get("data"), whole(event.get("time")) or self.time
        if type(event.get("surfaceOp")) is dict:
            return self.remark("compacted", "A part of the history is replaced.")
        match event.get("type"):
            case "agent/inbox/spliced":
                self._spliced(data)
            case "turn/start":
                self.session.turns.append(Turn(whole(member(data, "turn")), self.time))
            case "user/message":
                self._user_message(data)
            case "assistant/message":
                self._reply(data)
            case "assistant/attempt":
                self.failed_attempt(data, unpack_stream(member(data, "stream")))
            case "llm/retry":
                self._failure(data, member(data, "failure")).is_retried = True
            case "tool/result":
                self._result(data)
            case "working-directory/change":
                self.remark("directory", _text(member(data, "cwd")))
            case "turn/end":
                self._end(data)
        return None

    def _spliced(self, data: Json) -> None:
        waiting, turn = self.session.waiting, self._open_turn
        if member(data, "outcome") is not None and member(data, "target") == "next-turn":
            for prompt in waiting:
                self.remark("dropped", "\n".join(prompt.texts))
            waiting.clear()
        for message in filter(from_user, objects(member(data, "inserted"))):
            prompt = _prompt(self.time, message)
            prompt.behind = (turn and turn.prompt) or next(iter(waiting), None)
            if turn is not None and turn.prompt is not None:
                prompt.after_replies = len(turn.attempts)
                self.remark("queued", "\n".join(prompt.texts))
            waiting.append(prompt)

    def _user_message(self, data: Json) -> None:
        turn, shown, waiting = self._turn(data), _prompt(self.time, data), self.session.waiting
        if not from_user(data):
            summary = string(member(data, "source", "summary"))
            if summary or member(data, "source", "form") == "notice":  # the rest is context for the model
                self.remark("notice", summary or "\n".join(shown.texts))
            return
        same = (p for p in waiting if (p.id == shown.id if shown.id else p.texts == shown.texts))
        if prompt := next(same, None):
            waiting.remove(prompt)
            prompt.time = self.time
        self._add(turn, prompt or shown)

    def _add(self, turn: Turn, item: Item) -> None:
        turn.items.append(item)
        if isinstance(item, Reply | Failure):
            turn.attempts.append(item)
        elif isinstance(item, Prompt):
            turn.prompt = turn.prompt or item

    def _reply(self, data: Json) -> None:
        blocks, calls = objects(member(data, "message", "content")), []
        for block in (block for block in blocks if block.get("type") == "tool-call"):
            calls.append(Call(_text(block.get("name")), _text(block.get("arguments"))))
            self._open_calls[_text(block.get("id"))] = calls[-1]
        reasoning, text = joined(texts_of(blocks, "reasoning")), joined(texts_of(blocks))
        self._add(self._turn(data), Reply(self.time, reasoning, text, calls, member(data, "usage")))

    def _result(self, data: Json) -> None:
        block = tool_result_block(member(data, "message"))
        call = self._open_calls.pop(_text(member(block, "toolCallId")), Call("", ""))
        text = "\n".join(texts_of(member(block, "content")))
        call.result = Result(self.time, call.name, text, member(block, "isError") is True)
        self._add(self._turn(data), call.result)

    def failed_attempt(self, data: Json, chunks: Iterable[Frame]) -> None:
        chunks = list(chunks)
        if failure := next(filter(None, (member(chunk, "reason", "failure") for chunk in chunks)), None):
            deltas = (_text(chunk.get("text")) for chunk in chunks if chunk.get("type") == "text-delta")
            self._failure(data, failure).text = joined(deltas)

    def _failure(self, data: Json, details: Json) -> Failure:
        """Its last chunk, `llm/retry` and `turn/end` may each tell of the same one."""
        turn = self._turn(data)
        if turn.attempts and isinstance(last := turn.attempts[-1], Failure) and not last.is_retried:
            return last
        code, message = _text(member(details, "code")), _text(member(details, "message"))
        self._add(turn, failure := Failure(self.time, code, message, whole(member(details, "status"))))
        return failure

    def _end(self, data: Json) -> None:
        turn, reason, waiting = self._turn(data), member(data, "reason"), self.session.waiting
        if not turn.items and waiting:  # it failed before it showed its prompt
            self._add(turn, waiting.pop(0))
        if member(reason, "kind") == "error":
            self._failure(data, member(reason, "error"))
        turn.outcome = _text(member(reason, "kind")) or "with no reason"
        self.remark("ended", turn.outcome)
        self._open_calls.clear()
