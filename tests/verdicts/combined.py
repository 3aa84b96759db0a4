"""Servers with many defects at once, as first attempts at the protocol have them."""

from tests.verdicts.mutants.ending import STAYS_ALIVE
from tests.verdicts.mutants.events import IDLE_FIRST_ONE_TIME_IN_FIVE
from tests.verdicts.mutants.model import COMPLETES_TRUNCATED, NEVER_ASKS
from tests.verdicts.mutants.transport import WEDGED_BY_A_SURROGATE
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change, drop

NO_RECEIPT = drop("receipt, claim")
NO_SEQ = change("event", lambda f: f.event.pop("seq"))

server(
    "weekend-project",
    "prompt.receipt shutdown.exits event.envelope status.idle-after-turn-end model.failure-is-error",
    NO_RECEIPT,
    NO_SEQ,
    STAYS_ALIVE,
    COMPLETES_TRUNCATED,
    IDLE_FIRST_ONE_TIME_IN_FIVE,
)
server(
    "single-session-port",
    "prompt.runs framing.survives-surrogate",
    drop("event, running", lambda f: not f.is_first_session and not f.parent),
    WEDGED_BY_A_SURROGATE,
)
server("echo-stub", "prompt.receipt model.called event.envelope", NEVER_ASKS, NO_RECEIPT, NO_SEQ)
