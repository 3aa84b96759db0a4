"""Follows the prompts of one session: response, receipt, claim and turn.

The response may come at any point, so a receipt is paired with it by id whichever is first.
"""

from dsh_tck.core.wire import (
    Frame,
    Json,
    contrast,
    has_surrogate,
    is_subsequence,
    member,
    objects,
    show,
    string,
    texts_of,
    whole,
)
from dsh_tck.judge.rules.ledger import Ledger
from dsh_tck.judge.rules.lifecycle import Report
from dsh_tck.judge.rules.mirror import Mirror
from dsh_tck.judge.rules.records import Turn, UserMessage

# The receipts of a child, or of a capture that holds no requests, are never paired.
MAX_UNPAIRED = 1000
MAX_OPENING_TEXTS = 10


def from_user(message: Json) -> bool:
    return (string(member(message, "source", "kind")) or "user") == "user"


def _read(message: Frame, at: int) -> UserMessage:
    content = message.get("content")
    images = [block for block in objects(content) if block.get("type") == "image"]
    return UserMessage(at, string(message.get("id")), texts_of(content), images)


def _find(messages: list[UserMessage], wanted: UserMessage) -> UserMessage | None:
    by_id = (message for message in messages if message.id is not None and message.id == wanted.id)
    return next(by_id, None) or next((message for message in messages if message.texts == wanted.texts), None)


class Inbox:
    def __init__(self, ledger: Ledger, report: Report) -> None:
        self._ledger, self._report = ledger, report
        self.waiting: list[UserMessage] = []
        """Prompts that have a receipt and no turn yet."""
        self.mirror = Mirror(ledger, report)
        self.receipts = 0
        self.has_notices = False
        self.opening_texts: list[str] = []
        """Of its first messages from any source: a child's prompt is among them."""
        self.had_more_to_do = False
        self._accepted = self._prompted_turns = self._turns_closed = 0
        self._unpaired_receipts: dict[str | None, UserMessage] = {}
        self._unpaired_responses: dict[str, tuple[int, int, list[str] | None]] = {}
        self._ran_without_receipt: list[UserMessage] = []
        self._before_turn: list[UserMessage] = []
        self._last_taken_id: str | None = None
        self._claimed = self._took_from_queue = False

    def accepted(self, message_id: str, sent: list[str] | None) -> None:
        """`sent` is None for a malformed prompt, whose texts cannot be compared."""
        self._accepted += 1
        if receipt := self._unpaired_receipts.pop(message_id, None):
            self._compare(sent, receipt)
        else:
            self._unpaired_responses[message_id] = (self._accepted, self._ledger.at, sent)

    def _compare(self, sent: list[str] | None, receipt: UserMessage) -> None:
        self._ledger.exercised.update(("prompt.receipt", "prompt.verbatim-receipt"))
        if sent is not None and not is_subsequence(filter(None, sent), receipt.texts):
            requirement = "framing.carries-surrogate" if has_surrogate(sent) else "prompt.verbatim-receipt"
            self._report(requirement, *contrast(sent, receipt.texts), receipt.at)

    def spliced(self, data: Frame) -> None:
        self.mirror.splice(data)
        if whole(data.get("removedCount")):
            self._claimed = True
        for message in objects(data.get("inserted")):
            self._note_opening(message)
            if from_user(message):
                self._receipt(_read(message, self._ledger.at))
            else:
                self.has_notices = True

    def _note_opening(self, message: Frame) -> None:
        if not self._turns_closed and len(self.opening_texts) < MAX_OPENING_TEXTS:
            self.opening_texts += texts_of(message.get("content"))

    def _receipt(self, receipt: UserMessage) -> None:
        self.receipts += 1
        if receipt.id in self._unpaired_responses:
            self._compare(self._unpaired_responses.pop(receipt.id)[2], receipt)
        elif len(self._unpaired_receipts) < MAX_UNPAIRED:
            self._unpaired_receipts[receipt.id] = receipt
        if running := _find(self._ran_without_receipt, receipt):
            self._ran_without_receipt.remove(running)
            self._report("prompt.receipt-before-turn", "the receipt first", "the receipt after user/message")
        elif receipt.id is None or all(receipt.id != other.id for other in self.waiting[-1:]):
            self.waiting.append(receipt)

    def user_message(self, data: Frame, turn: Turn | None) -> None:
        self._note_opening(data)
        if not from_user(data):
            return
        message = _read(data, self._ledger.at)
        if turn is None:
            self._before_turn.append(message)
        else:
            self._take(message, turn)

    def turn_opened(self, turn: Turn) -> None:
        early, self._before_turn = self._before_turn, []
        for message in early:
            self._take(message, turn)

    def _take(self, message: UserMessage, turn: Turn) -> None:
        receipt = _find(self.waiting, message)
        repeated = receipt is None and message.id is not None and message.id == self._last_taken_id
        if turn.prompts or repeated:
            actual = "the same prompt again" if repeated else f"a second prompt, {show(message.texts)}"
            self._report("prompt.turn-each", "one user/message from the user in each turn", actual)
        elif self.waiting:
            receipt = receipt or self.waiting[0]
            self._judge_order(receipt, turn)
        if receipt is not None:
            self.waiting.remove(receipt)
            self._took_from_queue = True
        elif not repeated:
            self._ran_without_receipt = [*self._ran_without_receipt[-9:], message]
        self._last_taken_id = message.id
        turn.prompts.append(message)

    def _judge_order(self, receipt: UserMessage, turn: Turn) -> None:
        self._ledger.exercised.update(("prompt.receipt-before-turn", "prompt.turn-each", "prompt.runs"))
        if len(self.waiting) > 1:
            self._ledger.exercised.add("prompt.fifo")
        if receipt is not self.waiting[0]:
            self._report("prompt.fifo", *contrast(self.waiting[0].texts, receipt.texts))
        if receipt.at > turn.at:
            self._report("prompt.receipt-before-turn", "the receipt first", "turn/start first", receipt.at)

    def turn_closed(self, turn: Turn) -> None:
        self._turns_closed += 1
        if turn.prompted:
            self._prompted_turns += 1
            if not turn.prompts and self.waiting:
                del self.waiting[0]  # a turn may fail before it has a step to show its prompt in
        if self._took_from_queue:
            self._ledger.exercised.add("prompt.claim")
            if not self._claimed:
                self._report("prompt.claim", "a splice with removedCount in this turn", "none", turn.at)
                self.mirror.is_whole = False
            if self.mirror.is_whole:
                self.mirror.compare([prompt.id for prompt in self.waiting])
        self._claimed = self._took_from_queue = False
        self.had_more_to_do = bool(self.waiting) or self._accepted > self._prompted_turns
        if self.waiting:
            self._ledger.exercised.add(self._queue_requirement(turn))

    @staticmethod
    def _queue_requirement(last_turn: Turn | None) -> str:
        failed = last_turn is not None and last_turn.outcome == "error"
        return "prompt.queue-after-error" if failed else "prompt.no-idle-between"

    def idle(self, last_turn: Turn | None) -> None:
        if self.waiting and not self._ledger.closing:
            expected = f"a turn for the queued prompt {show(self.waiting[0].texts, 80)}"
            self._report(self._queue_requirement(last_turn), expected, "status idle")

    def finish(self, waited: int) -> None:
        for message_id, (ordinal, at, _) in self._unpaired_responses.items():
            if at <= waited or ordinal <= self._prompted_turns:
                other_ids = [other for other in self._unpaired_receipts if other is not None]
                actual = f"a receipt with id {show(other_ids[0])}" if other_ids else "no receipt"
                expected = f"agent/inbox/spliced with inserted[].id {show(message_id)}"
                self._report("prompt.receipt", expected, actual, at)
