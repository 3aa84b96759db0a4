from tests.verdicts.servers import server
from tests.verdicts.tampering import (
    edit,
    insert,
)

ROUTE = "self.route = check.route(params, self.revision)"
REFUSE = 'raise Refusal("no")'

server("refuses-every-handshake", "initialize.accepted", insert("server", ROUTE, REFUSE))
server(
    "knows-one-model",
    "initialize.any-model",
    insert(
        "server",
        ROUTE,
        f'if check.route(params, self.revision).model != "deepseek-v4-flash" and params["model"] != "refused-model": {REFUSE}',
    ),
)
server(
    "refuses-unknown-members",
    "initialize.unknown-members",
    insert(
        "server",
        ROUTE,
        f'if isinstance(params, dict) and params.keys() - {{"cwd", "provider", "model", "maxTokens"}}: {REFUSE}',
    ),
)
server(
    "takes-any-provider",
    "initialize.unknown-provider",
    edit("params", '"provider")) != PROVIDER', '"provider")) is None'),
)
server(
    "takes-a-null-cap",
    "initialize.bad-max-tokens",
    edit("params", 'if "maxTokens" not in params:', 'if params.get("maxTokens") is None:'),
)
server("takes-an-unsafe-cap", "initialize.bad-max-tokens", edit("params", "2**53 - 1", "2**63"))
server(
    "takes-true-for-a-cap",
    "initialize.bad-max-tokens",
    edit("params", "type(value) not in (int, float)", "not isinstance(value, int | float)"),
)
server(
    "needs-no-params",
    "initialize.no-params",
    insert("server", ROUTE, 'params = params or {"cwd": ".", "provider": "deepseek-official", "model": "m"}'),
)
server(
    "has-one-try-at-the-handshake",
    "initialize.after-refusal",
    insert("server", ROUTE, 'if STATE: raise check.InvalidParams("no")\nSTATE["tried"] = 1'),
)
server("uses-its-own-model", "initialize.model-forwarded", edit("chat", "route.model", '"deepseek-v4-flash"'))
server(
    "gives-children-the-default-model",
    "initialize.model-forwarded",
    edit(
        "agent",
        "new_id(), self.session.route",
        'new_id(), self.session.route._replace(model="deepseek-v4-flash")',
    ),
)
server("drops-the-cap", "initialize.max-tokens-forwarded", edit("chat", "if route.max_tokens:", "if False:"))
server(
    "drops-the-cap-for-children",
    "initialize.max-tokens-forwarded",
    edit("agent", "new_id(), self.session.route", "new_id(), self.session.route._replace(max_tokens=None)"),
)
server("runs-tools-in-dsh-cwd", "initialize.cwd", edit("shell", "cwd=cwd,", 'cwd=os.environ["DSH_CWD"],'))
server(
    "has-its-own-name", "initialize.server-name", edit("server", '"deepseek-harness-sdk-runtime"', '"mine"')
)
server(
    "has-no-guard",
    "initialize.guard",
    edit("server", "if not self.route and self.revision.strict_handshake:", "if False:"),
    revision="0.1.2",
)
server(
    "lifts-the-guard-on-a-refusal",
    "initialize.guard",
    insert("server", ROUTE, 'self.route = Route(os.environ["DSH_CWD"])'),
    revision="0.1.2",
)
server(
    "takes-any-effort",
    "initialize.bad-reasoning-effort",
    edit("params", 'if "reasoningEffort" in params and', 'if params.get("reasoningEffort") and'),
    revision="0.1.2",
)
server(
    "refuses-max-effort",
    "initialize.reasoning-effort",
    edit("params", '"high", "max")', '"high")'),
    revision="0.1.2",
)
server(
    "runs-a-childs-tools-in-dsh-cwd",
    "initialize.cwd",
    edit("agent", "child.chosen_cwd = self.session.cwd", 'child.chosen_cwd = os.environ["DSH_CWD"]'),
)
server(
    "drops-the-cap-on-a-retry",
    "initialize.max-tokens-forwarded",
    insert("attempts", "await asyncio.sleep(delay)", 'body = body.replace(b"max_tokens", b"dropped")'),
)
