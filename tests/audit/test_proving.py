"""docs/verifying.md at work, on the trail of one real gateway that has come to a clean stop."""

import hashlib
import json
import re
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from gateway.audit import hashing
from gateway.audit.floods import IN_FULL
from gateway.cli.books import operator
from gateway.keys import Keys
from tests.approvals.desk import held
from tests.audit import chain
from tests.identity.provider import knock
from tests.support.hosts import reason
from tests.support.manual import DOCS, blocks
from tests.support.texts import HOSTILE
from tests.support.world import eventually, tool

PAGE = (DOCS / "verifying.md").read_text()
VALUE = "confidential"
URI = f"doc://a/{VALUE}"
SUM = tool("sum", inputSchema={"type": "object", "properties": {"n": {"type": "integer"}}})


@pytest.fixture(scope="module")
def served(module_world):
    world, policy = module_world, yaml.safe_load(*blocks("verifying", "yaml"))
    chain.write(world, chain.call(1), chain.call(2))
    wiki = world.scripted(
        "wiki",
        tools=[tool("read"), tool("write"), SUM],
        prompts=[{"name": "triage"}],
        resources=[{"uri": "doc://a/1", "name": "A page"}],
    )
    payroll = policy["apps"].pop("payroll")
    payroll |= {"prompts": {"wiki": ["*"]}, "resources": {"wiki": ["doc://a/*"]}}
    apps = {
        "payroll": payroll,
        "finder": payroll | {"search": True},
        "main": {"tools": {"wiki": ["*"]}, "callers": ["user:ana"]},
    }
    rules = {"odd": {"tools": {"wiki": ["read"]}, "when": "int(args.code) > 0", "then": "deny"}}
    servers = {"wiki": wiki.entry(read_only=["read", "sum"], shared=True)}
    world.start(servers, apps, audit=policy["audit"], rules=rules)

    host, finder = world.host("payroll"), world.host("finder")
    assert reason(host.call("read", code=0, text=VALUE, more={VALUE: [VALUE]})) is None
    assert reason(host.call("read", code=VALUE)) == "check_failed"
    assert reason(host.call("sum", n=4200)) is None
    assert reason(host.call("sum", n=VALUE)) == "invalid_arguments"
    host.request("tools/call", {"name": "nothing", "arguments": {"text": VALUE}})
    host.result("prompts/get", {"name": "triage", "arguments": {"text": VALUE}})
    for uri in (URI, f"other://{VALUE}", VALUE):
        host.request("resources/read", {"uri": uri})
        asked = {"name": "text", "value": VALUE}
        host.request(
            "completion/complete", {"ref": {"type": "ref/resource", "uri": uri}, "argument": asked}
        )
    id_ = held(host, text=VALUE)
    world.run("approvals", "list")
    world.run("approvals", "approve", id_, "--comment", f"{VALUE} is fine", input="y\n")
    assert reason(host.call("run_approved", id=id_)) is None
    finder.call("search_tools", query=VALUE)
    finder.call("call_tool", name="sum", arguments={"text": VALUE})
    world.host().call("sum", text="readable", odd=HOSTILE)

    for _ in range(IN_FULL + 5):
        knock(world, "made up")
    assert knock(world, world.token("main", "bo")).status_code == 403
    eventually(lambda: world.audit(kind="retention"))
    world.stop()
    world.lines = chain.exported(world)
    world.records = [json.loads(line) for line in world.lines]
    return world


def having(world, **equal):
    return [record for record in world.records if equal.items() <= record.items()]


def test_the_commands_run_as_printed(served):
    with chdir(served.folder):
        for line in "".join(blocks("verifying", "sh")).splitlines():
            command, sign, file = re.match(r"gateway ([^>#]*)(>*) ?([^\s#]*)", line).groups()
            printed = served.run(*shlex.split(command)).stdout
            if sign:
                with Path(file).open("a" if sign == ">>" else "w") as target:
                    target.write(printed)


def test_a_verifier_can_be_written_from_the_page_alone(served):
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(served.run("audit", "key").stdout))
    form = re.sub(r"(?m)^ +", "", re.search(r" +mcp-portcullis checkpoint 1\n(.+\n)+", PAGE)[0])

    def signed(detail, purpose):
        text = re.sub(r"<(\w+)>", lambda m: str(detail[m[1]]), form.replace("checkpoint", purpose))
        key.verify(bytes.fromhex(detail["signature"]), text.encode())
        return detail["seq"], detail["hash"]

    lines = served.run("audit", "export").stdout.splitlines()
    records = [json.loads(line) for line in lines]
    pruned = dict(signed(r["detail"], "pruning") for r in records if r["kind"] == "retention")
    seq, covered = records[0]["seq"] - 1, 0
    previous = pruned[seq]
    for line, record in zip(lines, records, strict=True):
        if record["kind"] == "checkpoint":
            assert signed(record["detail"], "checkpoint") == (seq, previous)
            covered = seq
        body = re.sub(r',"hash":"\w+"}$', "}", line)
        seq, previous = seq + 1, hashlib.sha256((previous + body).encode()).hexdigest()
        assert (record["seq"], record["hash"]) == (seq, previous)
    assert covered >= served.records[-2]["seq"]


def test_after_a_clean_stop_an_export_verifies_with_the_public_key_alone(served, world):
    (export := world.folder / "trail.jsonl").write_text("\n".join(served.lines))
    key = served.run("audit", "key").stdout
    found = chain.verdict(world, f"--export={export}", f"--key={key}", status=0)
    assert (found["first"], found["through"]) == (3, served.records[-2]["seq"])
    assert served.records[-2]["detail"] == {"event": "stopped"}


def test_no_value_of_an_app_that_hashes_reaches_the_trail_or_the_log(served):
    assert having(served, app="main", kind="call")[0]["arguments"]["text"] == "readable"
    assert not [line for line in served.lines if VALUE in line]
    assert VALUE not in served.log()


def test_an_operator_finds_a_known_value(served):
    def hashed(*args):
        return served.run("audit", "hash", *args).stdout.strip()

    text = hashed("payroll", VALUE)
    assert {r["tool"] for r in having(served, arguments={"text": text})} == {
        "nothing",
        "triage",
        "write",
    }
    assert having(served, arguments={"n": hashed("payroll", "--parse", "4.2e3")})
    assert having(served, kind="outcome", tool=hashed("payroll", URI))
    assert having(served, kind="list", arguments={"query": hashed("finder", VALUE)})
    assert len({text, hashed("finder", VALUE), hashing.digest(Keys(b"x"), "payroll", VALUE)}) == 3
    assert "not JSON" in served.run("audit", "hash", "payroll", "--parse", "a", status=2).stderr


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "outcome", "detail": {"cause": f"It cannot read {VALUE}."}},
        {"kind": "approval", "server": "wiki", "tool": URI},
        {"kind": "call", "server": "wiki", "tool": VALUE, "method": "resources/subscribe"},
    ],
)
def test_what_can_quote_a_call_is_hashed_too(fields):
    record = chain.call(1, app="payroll", **fields)
    hashing.conceal(record, Keys(b"x"))
    assert VALUE not in repr(record)


def test_a_record_that_is_written_again_is_not_hashed_twice():
    record = chain.call(1, app="payroll")
    for _ in "ab":
        hashing.conceal(record, Keys(b"x"))
    assert record.arguments == {"file": hashing.digest(Keys(b"x"), "payroll", "payröll")}


def test_replay_says_what_it_cannot_judge_and_judges_the_rest(served):
    found = json.loads(served.run("replay", "--json").stdout)
    assert not found["changes"]
    assert {(group["tool"].split()[-1], group["why"]) for group in found["unjudged"]} >= {
        ("wiki.read", "rule:odd reads a hashed argument"),
        ("wiki", "the URI is hashed"),
    }
    assert not {"wiki.sum", "wiki.write"} & {group["tool"] for group in found["unjudged"]}


def test_what_an_operator_is_shown_is_a_record(served):
    for command in ("token list", "exposure list", "approvals grants", "audit hash payroll x"):
        served.run(*command.split())
    shown = {(r["detail"]["event"], r["detail"]["by"]) for r in served.audit(kind="disclosure")}
    assert shown >= {(what, operator()) for what in ("tickets", "ticket", "tokens", "hash")}
    assert ("grants", operator()) not in shown


def test_a_flood_of_bad_tokens_is_counted_and_hides_nobody(served):
    unknown = having(served, kind="auth", subject=None)
    assert [record["detail"].get("count") for record in unknown] == [None] * IN_FULL + [5]
    assert having(served, kind="auth", subject="bo", decision="deny")
