"""`audit list` and `audit export`, on what a real gateway recorded."""

import csv
import io
import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from contextlib import closing, suppress
from functools import reduce

import pytest

from gateway.audit.records import KINDS, Record
from tests.approvals.desk import held
from tests.audit import chain
from tests.audit.chain import DAMAGE
from tests.support.manual import DOCS, blocks
from tests.support.world import eventually

AUDIT = [sys.executable, "-m", "gateway", "audit"]
DEEP = reduce(lambda inner, _: [inner], range(150), 10**400)
ODD = {"text": '=1+1\x1b[2J\n\u2028\u202e"Größe"', "deep": DEEP}


@pytest.fixture(scope="module")
def served(module_world):
    """Each call has a `tag` among its arguments."""
    world = module_world
    chain.write(world, *(chain.call(day, arguments={"tag": f"day{day}"}) for day in (1, 2, 3)))
    servers = {name: world.scripted(name).entry(shared=True) for name in ("wiki", "files")}
    apps = {"docs": {"tools": {"wiki": ["*"]}}, "code": {"tools": {"files": ["*"]}}}
    rules = {"no": {"tools": {"wiki": ["read"]}, "when": 'args.tag == "denied"', "then": "deny"}}
    world.start(servers, apps, rules=rules)
    ana, bo = world.host("docs"), world.host("code", "bo")
    ana.call("read", tag="plain", query="Quarterly PAYROLL report")
    ana.call("read", tag="denied", query="payroll")
    held(ana, tag="held")
    bo.call("read", tag="odd", **ODD)
    world.stop()
    return world


def listed(world, *options):
    return json.loads(world.run("audit", "list", "--json", "--limit=999", *options).stdout)


def exported(world, *options):
    return [json.loads(n) for n in world.run("audit", "export", *options).stdout.splitlines()]


def tags(records):
    return " ".join(r["arguments"]["tag"] for r in records if r["kind"] == "call")


@pytest.mark.parametrize("command", [listed, exported])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), "day1 day2 day3 plain denied held odd"),
        (("--since", "2h"), "plain denied held odd"),
        (("--until", "2h"), "day1 day2 day3"),
        (("--since", "2020-01-02", "--until", "2020-01-03"), "day2"),
        (("--since", "2020-01-02T01:00+02:00", "--until", "2021-01-01"), "day2 day3"),
        (("--since", "999999999d", "--until", "2020-01-02"), "day1"),
        (("--subject", "bo"), "odd"),
        (("--caller", "ana"), "plain denied held"),
        (("--subject", "an"), ""),
        (("--app", "code"), "odd"),
        (("--server", "wiki"), "plain denied held"),
        (("--tool", "write"), "held"),
        (("--tool", "wiki.write"), "held"),
        (("--tool", "wiki.write", "--server", "wiki"), ""),
        (("--decision", "allow"), "plain odd"),
        (("--decision", "ask"), "held"),
        (("--reason", "rule_denied"), "denied"),
        (("--kind", "outcome"), ""),
        (("--id", "r2"), "day2"),
        (("--text", "payroll"), "plain denied"),
        (("--text", "roll quarter"), "plain"),
        (("--text", '"GRÖSSE"'), "odd"),
        (("--text", "%"), ""),
        (("--text", "payroll", "--decision", "deny", "--app", "docs"), "denied"),
        (("--subject", "' OR 1=1 --"), ""),
    ],
    ids=str,
)
def test_each_filter_keeps_what_matches(served, command, options, expected):
    assert tags(command(served, *options)) == expected


def test_an_empty_list_says_how_a_dotted_name_was_read(served):
    assert "taken to be `pages`" in served.run("audit", "list", "--tool", "pages.write").stderr


def test_the_commands_of_the_manual_succeed(served):
    for line in "".join(blocks("audit", "sh")).splitlines():
        assert served.run(*shlex.split(line.partition(">")[0], comments=True)[1:]).stdout


def test_the_manual_names_every_kind_and_field():
    page = (DOCS / "audit.md").read_text()
    assert [name for name in (*KINDS, *Record.__struct_fields__) if f"`{name}`" not in page] == []


def test_a_call_leads_to_its_outcome(served):
    (call,) = listed(served, "--text", "quarterly")
    assert [record["kind"] for record in listed(served, "--call", call["id"])] == ["outcome"]


def test_the_limit_keeps_the_newest_and_says_that_there_are_more(served):
    shown = served.run("audit", "list", "--json", "--kind", "call", "--limit", "2")
    assert tags(json.loads(shown.stdout)) == "held odd"
    assert "Older records match too" in shown.stderr
    assert not served.run("audit", "list", "--kind", "call", "--limit", "7").stderr


def test_an_export_is_the_stored_lines_and_its_record_holds_no_searched_text(served):
    served.run("audit", "export", "--text", "a sought value", "--app", "docs")
    printed = served.run("audit", "export").stdout
    assert printed.split("\n") == [*chain.exported(served), ""]
    assert "sought" not in printed
    search = json.loads(printed.splitlines()[-2])
    assert search["detail"]["filters"] == {"app": "docs", "text": True}


def test_odd_arguments_come_back_the_same_in_each_format(served):
    options = ("--kind", "call", "--subject", "bo")
    text = served.run("audit", "export", "--format", "csv", *options).stdout
    (row,) = csv.DictReader(io.StringIO(text))
    records = [*listed(served, *options), *exported(served, *options)]
    found = [json.loads(row["arguments"]), *(record["arguments"] for record in records)]
    assert found == [{"tag": "odd", **ODD}] * 3


@pytest.mark.parametrize("command", ["list", "list --json", "export", "export --format csv"])
def test_no_name_steers_a_terminal(world, command):
    chain.write(world, chain.call(1, subject="a\x1b[2J\u202e\nb", tool="\x9b\r", arguments=ODD))
    printed = world.run("audit", *command.split(), "--id", "r1").stdout.lstrip("\ufeff")
    assert "[2J" in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.sqlite
@pytest.mark.parametrize("kind", [kind for kind in DAMAGE if kind.startswith("body")])
@pytest.mark.parametrize("command", ["list", "export"])
def test_a_damaged_record_keeps_no_other_back(world, kind, command):
    chain.write(world, *map(chain.call, (1, 2, 3)))
    chain.execute(world, DAMAGE[kind][0])
    shown = world.run("audit", command, status=1)
    assert "1 damaged record" in shown.stderr
    assert [n for n in (1, 2, 3) if f"r{n}" in shown.stdout] == [1, 3]


@pytest.mark.parametrize("since", ["", "2", "yesterday", "2020-13-01", "9999-12-31T23:59-12:00"])
def test_a_bad_time_is_told_what_to_write(world, since):
    for command in ("list", "export"):
        refused = world.run("audit", command, "--since", since, status=2)
        assert "'--since': Write an age such as 2h" in refused.stderr


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("list --tool \udcff", "UTF-8"),
        ("list --reason rule-denied", "rule_denied"),
        ("list --since 1h --until 2h", "must be earlier"),
        ("list --follow --until 2h", "takes no --until"),
        ("export --checkpoint end.json --app docs", "no filter"),
        pytest.param("list", "There is no database", marks=pytest.mark.sqlite),
    ],
)
def test_a_wrong_call_is_not_an_empty_answer(world, command, words):
    assert words in world.run("audit", *command.split(), status=2).stderr


def test_follow_shows_each_match_once_in_order_until_interrupted(world):
    def calls(*numbers):
        return (Record(kind="call", id=str(n), app="ab"[n % 2]) for n in numbers)

    def shown():
        return [int(json.loads(line)["id"]) for line in output.read_text().split("\n")[:-1]]

    chain.write(world, *calls(*range(10)))
    with (output := world.folder / "output").open("w") as file:
        options = ["--follow", "--json", "--app=a", "--limit=2"]
        process = world.spawn([*AUDIT, "list", *options], stdout=file)
    assert eventually(lambda: shown()[1:] and shown()) == [6, 8]
    chain.write(world, *calls(*range(10, 1200)))
    chain.write(world, *calls(1200))
    eventually(lambda: 1200 in shown())
    process.send_signal(signal.SIGINT)
    assert (process.wait(15), shown()) == (0, [*range(6, 1201, 2)])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["verify", "export"])
def test_a_terminal_gets_a_progress_bar(world, command):
    chain.write(world, *(chain.call(1) for _ in range(200)))
    ours, theirs = pty.openpty()
    process = world.spawn([*AUDIT, command], stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    drawn = b""
    with closing(os.fdopen(ours, "rb", 0)) as terminal, suppress(OSError):
        while piece := terminal.read(4096):
            drawn += piece
    assert (process.wait(), b" 50/100" in drawn, b"100/100" in drawn) == (0, True, True)


@pytest.mark.slow
def test_an_export_ends_quietly_when_its_reader_leaves(world):
    chain.write(world, *(chain.call(1) for _ in range(2000)))
    process = world.spawn([*AUDIT, "export"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with process:
        assert json.loads(process.stdout.readline())["seq"] == 1
        process.stdout.close()
        assert process.stderr.read() == b""
