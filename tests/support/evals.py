"""An app and its cases, for `gateway eval`."""

import json

from tests.config.folder import Folder
from tests.support.world import tool

TOOLS = [
    tool("wx", "Calls the wx backend."),
    tool("send_email", "Sends an email to a person."),
    tool("post_message", "Posts a message in a chat room."),
]
WEATHER = {"name": "get_weather", "description": "Gives the weather forecast for a city."}
RAIN = ("What is the weather forecast?", "office.wx")
EMAIL = ("Send an email to Ana", "send_email")
CHAT = ("Post a message in the chat", "post_message")


class Desk:
    """The app `desk`, over a pinned server that never has to start."""

    search_model = "none"

    def __init__(self, world):
        self.world, self.folder = world, Folder(world.policies)
        self.cases = world.policies / "evals" / "desk.jsonl"
        self.score = self.cases.with_name("desk.score.json")
        self.cases.parent.mkdir(parents=True)
        self.folder.pin("office", TOOLS)
        self.rewrite()
        self.ask(RAIN, EMAIL, CHAT)

    def rewrite(self, app=(), **tools):
        entry = {"command": "office", "labels": [], "read_only": ["*"], "tools": tools}
        self.serve({"office": entry}, {"tools": {"office": ["*"]}, **dict(app)})

    def serve(self, servers, app):
        self.world.write_policy(servers, {"desk": app}, search_model=self.search_model)

    def ask(self, *cases):
        lines = (json.dumps({"query": query, "tool": name}) + "\n" for query, name in cases)
        self.cases.write_text("".join(lines))

    def run(self, *options, status=0):
        return self.world.run("eval", "desk", *options, status=status)

    def report(self, *options, status=0):
        return json.loads(self.run("--json", *options, status=status).stdout)
