import itertools
import os

from dsh_reference.settings import Route
from dsh_reference.values import Refusal
from tests.verdicts.servers import server
from tests.verdicts.tampering.frames import change
from tests.verdicts.tampering.hooks import RECORDS_REPLIES, on_child, replies_of_this_step
from tests.verdicts.tampering.incoming import INVALID_PARAMS, Line, always, on_request
from tests.verdicts.tampering.model import model_request
from tests.verdicts.tampering.overrides import after, assign, before
from tests.verdicts.tampering.process import commands


def on_initialize(action, when=always):
    return on_request("initialize", action, when)


def reroute_children(**changes):
    return on_child(lambda child, parent: setattr(child, "route", child.route._replace(**changes)))


server("refuses-every-handshake", "initialize.accepted", on_initialize(Line.refuse))


def refuse_other_models(route, *_):
    if route.model not in ("deepseek-v4-flash", "refused-model"):
        raise Refusal("no")


server("knows-one-model", "initialize.any-model", after("params.route", refuse_other_models))
server(
    "refuses-unknown-members",
    "initialize.unknown-members",
    on_initialize(Line.refuse, lambda line: line.params.keys() - {"cwd", "provider", "model", "maxTokens"}),
)


def correct_the_provider(line):
    if isinstance(provider := line.params.get("provider"), str) and provider:
        line.params["provider"] = "deepseek-official"


server("takes-any-provider", "initialize.unknown-provider", on_initialize(correct_the_provider))
server(
    "takes-a-null-cap",
    "initialize.bad-max-tokens",
    on_initialize(
        lambda line: line.params.pop("maxTokens"), lambda line: line.params.get("maxTokens", 1) is None
    ),
)
server("takes-a-cap-of-32-bits", "initialize.any-max-tokens", assign("params.MAX_SAFE_INTEGER", 2**31 - 1))
server("takes-an-unsafe-cap", "initialize.bad-max-tokens", assign("params.MAX_SAFE_INTEGER", 2**63))
server(
    "takes-true-for-a-cap",
    "initialize.bad-max-tokens",
    on_initialize(
        lambda line: line.params.update(maxTokens=1), lambda line: line.params.get("maxTokens") is True
    ),
)


def default_the_params(line):
    if not line.raw.get("params"):
        line.raw["params"] = {"cwd": ".", "provider": "deepseek-official", "model": "m"}


server("needs-no-params", "initialize.no-params", on_initialize(default_the_params))


def refuse_all_but_the_first():
    earlier_tries = itertools.count()
    return on_initialize(lambda line: line.refuse(INVALID_PARAMS), lambda _: next(earlier_tries))


server("has-one-try-at-the-handshake", "initialize.after-refusal", refuse_all_but_the_first())
server(
    "uses-its-own-model",
    "initialize.model-forwarded",
    model_request(lambda body: body.update(model="deepseek-v4-flash")),
)
server(
    "gives-children-the-default-model",
    "initialize.model-forwarded",
    reroute_children(model="deepseek-v4-flash"),
)
server(
    "drops-the-cap",
    "initialize.max-tokens-forwarded",
    model_request(lambda body: body.pop("max_tokens", None)),
)
server("drops-the-cap-for-children", "initialize.max-tokens-forwarded", reroute_children(max_tokens=None))
server("runs-tools-in-dsh-cwd", "initialize.cwd", commands(lambda: {"cwd": os.environ["DSH_CWD"]}))
server(
    "has-its-own-name",
    "initialize.server-name",
    change("result initialize", lambda f: f.raw["result"]["serverInfo"].update(name="mine")),
)


def take_the_default_route(server, *_):
    server.route = Route(os.environ["DSH_CWD"])


server(
    "has-no-guard",
    "initialize.guard",
    before("server.Server.serve", take_the_default_route),
    revision="0.1.2",
)
server(
    "lifts-the-guard-on-a-refusal",
    "initialize.guard",
    before("server.Server.initialize", take_the_default_route),
    revision="0.1.2",
)
server(
    "takes-any-effort",
    "initialize.bad-reasoning-effort",
    on_initialize(
        lambda line: line.params.pop("reasoningEffort", None),
        lambda line: not line.params.get("reasoningEffort"),
    ),
    revision="0.1.2",
)
server(
    "refuses-max-effort",
    "initialize.reasoning-effort",
    on_initialize(
        lambda line: line.refuse(INVALID_PARAMS), lambda line: line.params.get("reasoningEffort") == "max"
    ),
    revision="0.1.2",
)
server(
    "runs-a-childs-tools-in-dsh-cwd",
    "initialize.cwd",
    on_child(lambda child, parent: setattr(child, "chosen_cwd", os.environ["DSH_CWD"])),
)


def drop_the_cap_on_a_retry(body):
    if len(replies_of_this_step()) > 1:
        body.pop("max_tokens", None)


server(
    "drops-the-cap-on-a-retry",
    "initialize.max-tokens-forwarded",
    RECORDS_REPLIES,
    model_request(drop_the_cap_on_a_retry),
)
