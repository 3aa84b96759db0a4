"""A judge for files of any length: sessions that have nothing open wait on disk."""

import gc
import pickle

from dsh_spec import Spec
from dsh_tck.judge.rules import Rules
from dsh_tck.judge.rules.session import SessionRules
from dsh_tck.recording.disk_store import DiskStore, StoredIds

SESSIONS_IN_MEMORY = 1000
IDS_IN_MEMORY = 5000


class LongRules(Rules):
    def __init__(self, spec: Spec, *, sees_client: bool) -> None:
        super().__init__(spec, sees_client=sees_client)
        self.asked_at: dict[str, int] = {}
        """Where the client last prompted each session."""
        self._store, self._store_at = DiskStore(), SESSIONS_IN_MEMORY
        self._message_ids = self._ids = StoredIds()

    def close(self) -> None:
        self._store.close()
        self._ids.store.close()

    def session(self, session_id: str) -> SessionRules:
        if (session := self.sessions.get(session_id)) is None:
            state = self._store.get(session_id)
            session = super().session(session_id)
            if state is not None:
                self._restore(session, state)
        return session

    def knows(self, session_id: str) -> bool:
        return session_id in self.sessions or self._store.get(session_id) is not None

    def make_room(self) -> None:
        """Call it between entries, now and then."""
        if len(self._ids) > IDS_IN_MEMORY:
            self._ids.move_to_disk()
        if len(self.sessions) > self._store_at:
            self._store_oldest_sessions()
            gc.collect()  # the parts of a session refer to each other

    def _store_oldest_sessions(self) -> None:
        called = {call.session for call in self.calls.pending.values()}
        settled = [s for s in self.sessions.values() if s.id not in called and self._is_settled(s)]
        settled.sort(key=lambda session: session.lifecycle.idle_at)
        self._store.put([(s.id, self._take_out(s)) for s in settled[: SESSIONS_IN_MEMORY // -2]])
        self._store_at = max(SESSIONS_IN_MEMORY, len(self.sessions) * 3 // 2)

    def _is_settled(self, session: SessionRules) -> bool:
        lifecycle, child = session.lifecycle, self.family.children.get(session.id)
        if lifecycle.status != "idle" or lifecycle.turn is not None or session.inbox.waiting:
            return False
        if session.id in self.family.empty_runs:  # judged at the end
            return False
        if child is not None:
            return child.finished_at is not None and 0 < child.turns_at_finish == session.turns_started
        is_introduced = session.id in self.origins or not self._sees_client
        return is_introduced and self.asked_at.get(session.id, -1) < lifecycle.idle_at

    def _take_out(self, session: SessionRules) -> bytes:
        session.finish()
        del self.sessions[session.id]
        self.asked_at.pop(session.id, None)
        turns = session.lifecycle.turn_number
        counts = session.next_seq, session.turns_started, turns.counted, turns.announced
        origin, child = self.origins.pop(session.id, None), self.family.children.pop(session.id, None)
        return pickle.dumps((counts, session.first_frame_at, session.children[-1:], origin, child))

    def _restore(self, session: SessionRules, state: bytes) -> None:
        counts, session.first_frame_at, session.children, origin, child = pickle.loads(state)
        lifecycle, turns = session.lifecycle, session.lifecycle.turn_number
        session.next_seq, session.turns_started, turns.counted, turns.announced = counts
        lifecycle.status, lifecycle.may_continue_old_turns = "idle", not session.turns_started
        if origin is not None:
            self.origins[session.id] = origin
        if child is not None:
            self.family.children[session.id] = child
