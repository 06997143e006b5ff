"""Two replicas before the same servers, and a question that passes between them."""

from tests.support.calls import CAN_ANSWER, FORM
from tests.support.hosts import LEGACY, MODERN
from tests.support.world import tool

ACCEPT = {"action": "accept", "content": {"word": "only-in-the-answer"}}
ASK = {"name": "read", "arguments": {"do": "ask", "question": FORM}}
TOOLS = [tool(name, execution={"taskSupport": "optional"}) for name in ("read", "write")]


class Pair:
    def __init__(self, world):
        self.old = world.scripted("old", era=LEGACY, tools=TOOLS)
        self.new = world.scripted("new", tools=TOOLS)
        self.web = world.scripted("web", "http", tools=TOOLS)
        servers = {name: getattr(self, name).entry() for name in ("old", "new", "web")}
        world.start(
            servers, {n: {"tools": {n: ["*"]}, "resources": {n: ["n://*"]}} for n in servers}
        )
        self.first, self.second = world, world.replica()
        self.second.serve()

    def hosts(self, app="old", subject="ana", revision=MODERN, **options):
        """One host, as each replica sees it."""
        options = {"capabilities": CAN_ANSWER, **options}
        here = self.first.host(app, subject, revision, **options)
        there = self.second.host(app, subject, MODERN, here.token, **options)
        there.revision, there.session = revision, here.session
        return here, there


def retry_of(parked, params=ASK):
    answers = dict.fromkeys(parked["inputRequests"], ACCEPT)
    return {**params, "inputResponses": answers, "requestState": parked["requestState"]}
