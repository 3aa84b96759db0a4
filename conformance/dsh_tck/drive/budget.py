"""How much of the kit's memory one process's transcript may take. It grows with the work asked for."""

from dsh_fake_llm import Request, Script

BASE = 20 << 20
BASE_AFTER_A_FLOOD = 1 << 20
PER_SCRIPT = 256 << 10
PER_DELTA = 2 << 10
PER_CHARACTER = 12

ENTRY_COST = 200
SESSION_COST = 4 << 10
REQUEST_COST = 8 << 10
BASE_FOR_HISTORIES = 24 << 20


class Budget:
    def __init__(self, *, has_flooded: bool) -> None:
        """A server that has flooded once need not be read for as long again."""
        self._left = BASE_AFTER_A_FLOOD if has_flooded else BASE
        self._left_for_histories = BASE_FOR_HISTORIES
        self._sessions = 0
        self._counted: set[int] = set()

    @property
    def is_spent(self) -> bool:
        return self._left < 0 or self._left_for_histories < 0

    def allow_input(self, size: int) -> None:
        self._allow(size * PER_CHARACTER)

    def allow_script(self, script: Script) -> None:
        self._allow(PER_SCRIPT)
        for reply in script.replies:
            deltas = (
                len(reply.text_deltas) + len(reply.reasoning_deltas) + sum(c.fragments for c in reply.calls)
            )
            texts = (reply.full_text, reply.full_reasoning, *(call.raw_arguments for call in reply.calls))
            self._allow(4 * REQUEST_COST + deltas * PER_DELTA + sum(map(len, texts)) * PER_CHARACTER)

    def _allow(self, size: int) -> None:
        self._left += size
        self._left_for_histories += size

    def count_line(self, size: int) -> None:
        self._left -= size + ENTRY_COST

    def count_sessions(self, count: int) -> None:
        self._left -= SESSION_COST * (count - self._sessions)
        self._sessions = count

    def count_request(self, request: Request) -> None:
        """Requests share their equal messages and tools, which the transcript keeps alive."""
        self._left -= REQUEST_COST
        self._left_for_histories -= 8 * len(request.messages)
        for part in (*request.messages, request.tools):
            if id(part) not in self._counted:
                self._counted.add(id(part))
                self._left_for_histories -= len(repr(part)) + ENTRY_COST
