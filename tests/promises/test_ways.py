"""Each promise, on every way in and with each kind of server."""

import json
import signal

import pytest

from tests.approvals.desk import listed
from tests.promises import ways
from tests.promises.ways import CALLS, EVERY, KEPT, PROMPTS, RETRIES, TASKS
from tests.support.eras import SERVERS
from tests.support.outages import unwritable
from tests.support.world import eventually, tool

# Only a modern server hands out tasks, and at a URL it holds nothing that would need a relay.
# On one stream, a legacy server's second open question could not be told from its first.
LEFT_OUT = {
    "modern_stdio": (),
    "modern_http": ("relayed round",),
    "legacy_stdio": (*TASKS, "round"),
    "legacy_http": (*TASKS,),
    "oldest_sse": (*TASKS, "relayed round"),
}
# A test that changes the server or the policy has names of its own, and need not undo that.
NAMES = ("plain", "drifting", "leaving", "ruled")
OPTIONAL = {"execution": {"taskSupport": "optional"}}
TOOLS = [tool(name + end, **OPTIONAL) for name in NAMES for end in ("", "_write")]
# What the gateway says to a server on its own behalf.
UPKEEP = ("/list", "server/discover", "initialize", "notifications/", "setLevel", "unsubscribe")


def listing(server, names):
    app = {
        "tools": {server: [f"{name}*" for name in names]},
        "prompts": {server: list(names)},
        "resources": {server: [f"note://{name}/*" for name in names]},
    }
    return {server: app, f"{server}-search": {**app, "search": True}}


class Stage:
    def __init__(self, world):
        self.world, self.replica = world, world.replica()
        script = {"tools": TOOLS, "prompts": [{"name": name} for name in NAMES], "announces": True}
        script["answers"] = ["tasks/get", "tasks/update", "tasks/cancel"]
        self.servers = {
            name: world.scripted(name, transport, era=era, **script)
            for name, (transport, era) in SERVERS.items()
        }
        entries = {name: each.entry(read_only=list(NAMES)) for name, each in self.servers.items()}
        self.policy = {
            "servers": {**entries, "rival": world.scripted("rival", "http").entry()},
            "apps": {"rival": {"tools": {"rival": ["read"]}}},
            "forbid": {name: {"servers": [name, "rival"]} for name in SERVERS},
            "rules": {},
            "search_model": "none",
        }
        for name in SERVERS:
            self.policy["apps"] |= listing(name, NAMES)
        world.start(**self.policy)
        self.replica.serve()

    def reload(self):
        def loads():
            return self.world.policy_events("loaded")

        before = len(loads())
        self.world.write_policy(**self.policy)
        for place in (self.world, self.replica):
            place.gateway.send_signal(signal.SIGHUP)
        eventually(lambda: len(loads()) >= before + 2)


class Trial:
    """One caller's attempts at one server."""

    def __init__(self, stage, app, subject):
        self.stage, self.world, self.app, self.subject = stage, stage.world, app, subject
        self.server = stage.servers[app]

    def prepare(self, chosen, name="plain"):
        self.visitor = ways.Visitor(self.world, self.stage.replica, self.app, self.subject, name)
        left_out = LEFT_OUT[self.app]
        self.steps = {n: way(self.visitor) for n, way in chosen.items() if n not in left_out}

    def heard(self):
        """All that the server has been sent on a host's behalf."""
        sent = [entry["message"] for entry in self.server.heard() if "message" in entry]
        return [
            message
            for message in sent
            if not any(word in message.get("method", "") for word in UPKEEP)
            or {"taskIds", "resourceSubscriptions"}
            & set(message.get("params", {}).get("notifications", ()))
        ]

    def reasons(self):
        return {name: step() for name, step in self.steps.items()}

    def refused(self, why):
        """Each last step is refused for this reason, and the server hears nothing of it."""
        before, listening = self.heard(), why if why == ways.UNAUTHORIZED else ways.LEFT_OUT
        assert self.reasons() == {n: listening if "listen" in n else why for n in self.steps}
        assert self.heard() == before


@pytest.fixture(scope="module")
def stage(module_world):
    return Stage(module_world)


@pytest.fixture(
    params=[
        pytest.param(name, marks=[] if name == "modern_stdio" else [pytest.mark.slow])
        for name in SERVERS
    ]
)
def trial(request, stage):
    return Trial(stage, request.param, request.node.name)


def test_with_no_obstacle_each_way_arrives_whole_recorded_and_without_the_token(trial):
    def recorded():
        return len(trial.world.audit(kind="call", subject=trial.subject, decision="allow"))

    trial.prepare(EVERY)
    prepared = recorded()
    for name, step in trial.steps.items():
        before = len(trial.heard())
        assert step() is None, name
        # The gateway holds the one's result, and asks for the other's updates once a stream opens.
        if name not in ("tasks/result", "resources/subscribe"):
            (message,) = trial.heard()[before:]
            if "params" in message and "listen" not in name:
                # An approver has seen the arguments alone, so nothing else goes with them.
                is_whole = ways.INVENTED.items() <= message["params"].items()
                assert is_whole == ("run_approved" not in name), name
    # A legacy task's step both begins it and reads its result.
    assert recorded() == prepared + len(trial.steps) + 1
    everything = json.dumps(trial.server.heard())
    assert not any(token in everything for token in trial.visitor.tokens.values())


def test_another_apps_token_opens_no_way(trial):
    trial.prepare(EVERY)
    token = trial.world.token("rival", trial.subject)
    for host in trial.visitor.hosts:
        host.token = token
    trial.refused(ways.UNAUTHORIZED)


def test_a_changed_definition_closes_each_way(trial):
    def changed(definitions):
        return [d | {"title": "New."} if "drifting" in d["name"] else d for d in definitions]

    trial.prepare(CALLS | RETRIES | TASKS | KEPT | PROMPTS, "drifting")
    script, host = trial.server.script, trial.visitor.host()
    trial.server.change(tools=changed(script["tools"]), prompts=changed(script["prompts"]))
    for kind in ("tools", "prompts"):
        host.call("plain", do="announce", method=f"notifications/{kind}/list_changed")
        eventually(lambda kind=kind: "drifting" not in str(host.result(f"{kind}/list")))
    trial.refused("definition_changed")


def test_what_an_app_no_longer_lists_is_reached_by_no_way(trial):
    trial.prepare(EVERY, "leaving")
    trial.stage.policy["apps"] |= listing(trial.app, [n for n in NAMES if n != "leaving"])
    trial.stage.reload()
    trial.refused("unknown_tool")


def test_on_each_way_a_write_waits_and_runs_once(trial):
    trial.prepare(CALLS, "plain_write")
    trial.refused("approval_pending")
    before = len(trial.heard())
    for ticket in listed(trial.world):
        if ticket["subject"] == trial.subject:
            trial.visitor.approve(ticket["id"])
    assert trial.reasons() == dict.fromkeys(CALLS)
    assert len(trial.heard()) == before + len(CALLS)
    trial.refused("approval_pending")


def test_a_forbidden_set_closes_each_way(trial):
    trial.prepare(EVERY)
    trial.world.run("exposure", "clear", trial.subject)
    assert "isError" not in trial.world.host("rival", trial.subject).call("read")
    trial.refused("forbidden_combination")


@pytest.mark.sqlite
def test_a_trail_that_cannot_be_written_closes_each_way(trial):
    trial.prepare(EVERY)
    with unwritable(trial.world):
        trial.refused("audit_unavailable")
    eventually(lambda: "isError" not in trial.visitor.host().call("plain"))


def test_a_rule_that_fails_closes_each_way(trial):
    trial.prepare(CALLS | RETRIES, "ruled")
    rule = {"tools": {trial.app: ["ruled*"]}, "when": "args.absent == 1", "then": "deny"}
    trial.stage.policy["rules"][trial.app] = rule
    trial.stage.reload()
    trial.refused("check_failed")
