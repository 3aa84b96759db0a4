"""The queue of a session as a client has it that applies each splice."""

from dsh_tck.core.wire import Frame, contrast, objects, string, whole
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.lifecycle import Report

MAX_LENGTH = 1000  # keeps a flood of receipts linear


class Mirror:
    def __init__(self, ledger: Ledger, report: Report) -> None:
        self._ledger, self._report = ledger, report
        self._queues: dict[str, list[str | None]] = {}
        self.is_whole = False
        """It has seen every splice since the session began."""

    def splice(self, data: Frame) -> None:
        target, start = string(data.get("target")), whole(data.get("start"))
        removed = whole(data.get("removedCount", 0))
        if not self.is_whole or target is None or start is None or removed is None:
            self.is_whole = False  # the schema reports what is missing
            return
        queue = self._queues.setdefault(target, [])
        if start + removed > len(queue):
            expected = f"a splice within the {len(queue)} messages of {target}"
            self._fault(expected, f"start {start}, removedCount {removed}")
        queue[start : start + removed] = [string(each.get("id")) for each in objects(data.get("inserted"))]
        self.is_whole &= len(queue) + len(self._queues) < MAX_LENGTH

    def holds(self, message_id: str | None) -> bool:
        return any(message_id in queue for queue in self._queues.values())

    def compare(self, waiting: list[str | None]) -> None:
        """Takes the ids of the prompts that have a receipt and no turn yet."""
        self._ledger.exercised.add("prompt.inbox-mirror")
        if waiting:
            ranks = {name: rank for rank, name in enumerate(waiting)}
            queues = [[name for name in queue if name in ranks] for queue in self._queues.values()]
            mirrored = [name for queue in queues for name in queue]
            is_in_order = all(queue == sorted(queue, key=ranks.__getitem__) for queue in queues)
            if not is_in_order or len(mirrored) < len(waiting):
                expected, actual = contrast(waiting, mirrored)
                self._fault(f"splices that leave these prompts waiting: {expected}", actual)

    def _fault(self, expected: str, actual: str) -> None:
        self._report("prompt.inbox-mirror", expected, actual)
        self.is_whole = False
