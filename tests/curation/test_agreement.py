"""`explain`, policy tests and `replay` agree with the live gateway, on random policies."""

import json
import random
from collections import Counter

import pytest
import yaml

from tests.support.hosts import reason, ticket
from tests.support.world import tool

SERVERS, TOOLS = ["a", "b", "c"], ["read", "write", "list"]
LABELS = ["private", "untrusted", "egress"]
CONDITIONS = [
    "args.n > 1",
    "args.deep.path == '/srv'",
    "has(args.deep) && inside(args.deep.path, '/srv')",
    "'sre' in caller.groups",
    "app == 'app1' || tool == 'list'",
    "now > timestamp('2020-01-01T00:00:00Z') && args.n == 0",
]


def random_policy(rng, servers):
    def some(values, least=0):
        return rng.sample(values, rng.randint(least, len(values)))

    def rule():
        return {
            "tools": {rng.choice(SERVERS): some(TOOLS, 1)},
            "when": rng.choice(CONDITIONS),
            "then": rng.choice(["deny", "ask", "skip_approval", "skip_approval"]),
            "shadow": rng.random() < 0.2,
        }

    first, second, third = rng.sample(SERVERS, 3)
    return {
        "servers": {
            name: server.entry(
                labels=some(LABELS), read_only=some(TOOLS, 1), prefix=f"{name}_", shared=True
            )
            for name, server in servers.items()
        },
        "apps": {
            f"app{n}": {"tools": {own: some(TOOLS, 2), third: some(TOOLS, 2)}}
            for n, own in enumerate([first, second])
        },
        "forbid": {
            "pair": {"servers": [first, second], "then": rng.choice(["deny", "ask"])},
            "labels": {"labels": rng.sample(LABELS, 2), "then": "ask"},
        },
        "rules": {f"r{n}": rule() for n in range(5)},
    }


def draw_calls(rng, policy):
    for number in range(30):
        app = rng.choice(list(policy["apps"]))
        arguments = {"n": rng.randint(0, 3), "number": number}
        if rng.random() < 0.7:
            arguments["deep"] = {"path": rng.choice(["/srv", "/srv/../etc", "srv"])}
        server = rng.choice(list(policy["apps"][app]["tools"]))
        yield rng.choice(["ana", "bo", "cy"]), app, server, rng.choice(TOOLS), arguments


def groups_of(user):
    return ["sre"] if user == "ana" else []


def run_live(world, calls, suffix=""):
    """Makes each call and approves what is held. Yields each as a policy test."""
    hosts, went_out = {}, {}
    for user, app, server, name, arguments in calls:
        subject, groups = user + suffix, groups_of(user)
        if (user, app) not in hosts:
            token = world.token(app, subject, *(f"--group={group}" for group in groups))
            hosts[user, app] = world.host(app, token=token)
        host, after = hosts[user, app], went_out.setdefault(user, [])
        reply = host.request("tools/call", {"name": f"{server}_{name}", "arguments": arguments})
        why = reason(reply["result"]) if "result" in reply else "unknown_tool"
        verdict = {None: "allow", "approval_pending": "ask"}.get(why, "deny")
        if verdict == "ask":
            world.run("approvals", "approve", ticket(reply["result"]), "--yes")
            assert reason(host.call(f"{server}_{name}", **arguments)) is None
        yield {
            "name": str(arguments["number"]),
            "app": app,
            "as": {"user": subject, "groups": groups},
            "after": [*after],
            "call": f"{server}.{name}",
            "args": arguments,
            "expect": verdict,
            "reason": why if verdict == "deny" else None,
        }
        if verdict != "deny":
            after.append(f"{server}.{name}")


def explained(world, test):
    options = [f"--user={test['as']['user']}", f"--args={json.dumps(test['args'])}", "--json"]
    options += [f"--group={group}" for group in test["as"]["groups"]]
    options += [f"--after={title}" for title in test["after"]]
    status = int(test["expect"] == "deny")
    found = json.loads(
        world.run("explain", test["app"], test["call"], *options, status=status).stdout
    )
    return found["verdict"], found["reason"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_every_rehearsal_agrees_with_the_live_gateway(world, seed):
    rng = random.Random(seed)
    servers = {name: world.scripted(name, tools=[*map(tool, TOOLS)]) for name in SERVERS}
    old, new = random_policy(rng, servers), random_policy(rng, servers)
    new["apps"] = old["apps"]
    new["forbid"]["pair"]["servers"] = old["forbid"]["pair"]["servers"]
    calls = list(draw_calls(rng, old))

    world.start(**old)
    before = list(run_live(world, calls))
    world.stop()
    assert len({test["expect"] for test in before}) > 1
    for test in before:
        assert explained(world, test) == (test["expect"], test["reason"]), test
    (world.policies / "tests.yaml").write_text(yaml.safe_dump({"tests": before}))
    same = json.loads(world.run("replay", "--json").stdout)
    assert same == {"calls": len(calls), "passed_over": 0, "changes": [], "unjudged": []}

    (world.policies / "tests.yaml").unlink()
    world.write_policy(**new)
    foreseen = Counter()
    for change in json.loads(world.run("replay", "--json", status=1).stdout)["changes"]:
        foreseen[change["app"], change["tool"], change["was"], change["now"]] += change["count"]
    world.serve()
    pairs = zip(before, run_live(world, calls, suffix="2"), strict=True)
    assert foreseen == Counter(
        (was["app"], was["call"], was["expect"], now["expect"])
        for was, now in pairs
        if was["expect"] != now["expect"]
    )
