from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    edit,
    insert,
)


def headless(name, expected, *tampers, revision="0.1.0"):
    server(name, expected, *tampers, revision=revision, headless=True)


ANSWER = 'self.answer = text_of(event["data"]["message"]["content"]) or self.answer'
EXIT = "self.exit.request(0 if completed else 1)"

headless(
    "joins-words-with-commas",
    "headless.task",
    edit("headless", '" ".join(words)', '",".join(words).strip(",")'),
)
headless(
    "asks-about-nothing", "headless.blank-task", edit("headless", "if not task.strip():", "if not task:")
)
headless("stays-after-a-tool", "headless.exits", insert("headless", EXIT, "if session.step > 1: return"))
headless(
    "prints-reasoning",
    "headless.stdout",
    edit(
        "headless",
        'text_of(event["data"]["message"]["content"]) or',
        'text_of(event["data"]["message"]["content"], "reasoning") + text_of(event["data"]["message"]["content"]) or',
    ),
)
headless(
    "prints-the-last-message-even-if-empty",
    "headless.stdout",
    edit("headless", '["content"]) or self.answer', '["content"])'),
)
headless(
    "prints-a-childs-answer",
    "headless.stdout",
    insert(
        "headless",
        "if session_id != self.session_id:",
        'if session_id != self.session_id and event["type"] == "assistant/message": self.stdout.write_line("child")',
    ),
)
headless(
    "exits-with-two-on-success",
    "headless.exit-completed",
    edit("headless", EXIT, "self.exit.request(2 if completed else 1)"),
)
headless(
    "takes-a-length-stop-for-success",
    "headless.exit-failed",
    edit("headless", '== "completed"\n', '!= "error"\n'),
)
headless(
    "prints-nothing-on-failure",
    "headless.text-so-far",
    edit(
        "headless",
        "self.stdout.write_line(final)",
        'session.outcome["kind"] == "completed" and self.stdout.write_line(final)',
    ),
)
headless(
    "works-in-dsh-cwd", "headless.cwd", edit("cli", "Route(os.getcwd(),", 'Route(os.environ["DSH_CWD"],')
)
headless("fails-in-silence", "headless.error-line", edit("headless", "if not completed:", "if False:"))
headless(
    "stores-nothing", "headless.stores-log", edit("store", 'self._unwritten += f"{line}\\n".encode()', "pass")
)
headless("succeeds-on-sigint", "headless.on-sigint", edit("headless", "number: 128 + number", "number: 0"))
headless(
    "needs-the-dash",
    "headless.stdin-task",
    edit("headless", " or not (words or sys.stdin.isatty())", ""),
    revision="0.2.1",
)
headless(
    "ignores-the-session-id",
    "headless.session-id",
    edit("headless", "if stored_id is None:", "if True:"),
    revision="0.2.1",
)
