"""`gateway eval` on the ranker: the cases that it reads, and what it reports."""

import json
import os
import pty
import shlex
import subprocess
import sys

import pytest

from tests.support.evals import CHAT, EMAIL, RAIN, TOOLS, WEATHER, Desk
from tests.support.manual import blocks
from tests.support.world import tool


@pytest.fixture
def desk(world):
    return Desk(world)


def test_it_reports_fractions_misses_and_what_chose(desk):
    desk.ask(EMAIL, CHAT, ("Send an email message", "post_message"), ("Email Ana", "send_email"))
    result = desk.run("--json")
    report = json.loads(result.stdout)
    assert (report["top1"], report["top5"], report["original"]) == (0.75, 1, None)
    miss = {"line": 3, "query": "Send an email message", "tool": "post_message"}
    assert report["misses"] == [{**miss, "served": True, "chosen": "send_email", "rank": 2}]
    assert report["confused"] == [{"tool": "post_message", "chosen": "send_email", "count": 1}]
    assert report["method"]["kind"] == "ranker"
    assert "proxy for a model" in report["note"]
    assert not result.stderr
    assert not desk.score.exists()


def test_rewrites_are_shown_beside_the_originals(desk):
    desk.rewrite(wx=WEATHER, post_message={"name": "shout", "description": "Is loud."})
    desk.ask(RAIN, EMAIL, ("Post a message in the chat about the email", "post_message"))
    original = desk.report()["original"]
    assert [case["tool"] for case in original["won"]] == ["get_weather"]
    assert [(case["tool"], case["chosen"]) for case in original["lost"]] == [
        ("shout", "send_email")
    ]
    assert original["top1"] == 2 / 3


def test_a_tool_that_no_model_sees_is_neither_chosen_nor_found(desk):
    button = tool("button", EMAIL[0], _meta={"ui": {"visibility": ["app"]}})
    desk.folder.pin("office", [*TOOLS, button])
    desk.ask(EMAIL, ("button", "button"))
    report = desk.report()
    assert (report["tools"], report["top1"]) == (3, 0.5)
    assert [each["tool"] for each in report["unserved"]] == ["button"]


def test_a_tool_has_three_names(desk):
    desk.rewrite(wx=WEATHER)
    desk.ask(*((RAIN[0], name) for name in ("get_weather", "wx", "office.wx")))
    assert desk.report()["top1"] == 1


def test_a_name_that_two_servers_have_must_be_qualified(desk):
    desk.folder.pin("home", [tool("send_email", "Sends an email to the family.")])
    servers = {
        name: {"command": name, "labels": [], "prefix": f"{name}_"} for name in ("office", "home")
    }
    desk.serve(servers, {"tools": {name: ["*"] for name in servers}})
    refusal = desk.run(status=2).stderr
    assert "desk.jsonl:2" in refusal
    assert "`home.send_email` or `office.send_email`" in refusal
    desk.ask(("Email the family", "home.send_email"), ("Email a person", "office.send_email"))
    report = desk.report()
    assert report["top1"] == report["original"]["top1"] == 1


def test_a_tool_that_is_not_served_is_a_miss(desk):
    desk.rewrite(app={"tools": {"office": ["send_email"]}})
    desk.ask(EMAIL, CHAT, (EMAIL[0], "send_emial"), CHAT)
    report = desk.report()
    assert report["top1"] == report["top5"] == 0.25
    assert [miss["served"] for miss in report["misses"]] == [False] * 3
    assert report["unserved"] == [
        {"tool": "post_message", "lines": [2, 4], "hint": None},
        {"tool": "send_emial", "lines": [3], "hint": "Did you mean `send_email`?"},
    ]
    assert "Not served" in desk.run().stdout


def test_the_tools_behind_a_search_are_measured(desk):
    desk.rewrite(app={"search": True}, wx=WEATHER)
    assert desk.report()["top1"] == 1


def test_a_file_as_people_save_it_reads_like_a_clean_one(desk):
    desk.cases.write_bytes(
        '\ufeff# Mail\r\n\r\n {"query": "Send an\u2028email", "tool": "send_email", "by": 1} '
        '\r\n// Chat\r\n{"tool": "post_message", "query": "Email Ana"}'.encode()
    )
    report = desk.report()
    assert (report["cases"], [miss["line"] for miss in report["misses"]]) == (2, [5])


def test_every_bad_line_is_named(desk):
    lines = ['{"query": "a", "tool": "wx"}', '{"query": "a"', "", '{"query": 1}', "[]"]
    desk.cases.write_text("\n".join([*lines, '{"query": "a", "tool": " "}']))
    said = desk.run(status=2).stderr.splitlines()
    assert [line.split(":")[1] for line in said] == ["2", "4", "5", "6"]
    assert "`tool`" in said[-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "`desk` has no cases yet. Write "),
        (b"\n", "no cases"),
        (b"[\n{}\n]", "JSON array"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_an_unusable_file_names_its_cause(desk, content, cause):
    desk.cases.write_bytes(content) if content else desk.cases.unlink()
    assert cause in desk.run(status=2).stderr


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        (["dessk"], "Did you mean `desk`?"),
        (["desk", "--allow-worse"], "goes with --accept"),
        (["desk", "--model", "m"], "both --model and --endpoint"),
        (["desk", "--api", "anthropic"], "both --model and --endpoint"),
        (["desk", "--parameter", "tools=[]"], "NAME=VALUE"),
    ],
)
def test_a_wrong_call_names_its_cure(desk, args, cure):
    assert cure in desk.world.run("eval", *args, status=2).stderr


def test_a_query_cannot_steer_the_terminal_or_hide_in_the_score(desk):
    desk.ask(("\x1b[2J\u202e", "wx"))
    assert "<U+001B>[2J<U+202E>" in desk.run("--accept").stdout
    assert desk.score.read_text().isascii()


def test_a_terminal_is_shown_progress(desk):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "gateway", "eval", "desk", "--json"]
    process = desk.world.spawn(command, stdout=subprocess.PIPE, stderr=terminal)
    assert json.loads(process.communicate()[0])["cases"] == 3
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"3/3" in shown.read(4096)


def test_the_manual_prints_what_is_shown(desk):
    desk.folder.write(blocks("eval", "yaml")[0])
    desk.cases.write_text(blocks("eval", "jsonl")[0])
    command, shown = blocks("eval", "console")[0].split("\n", 1)
    printed = desk.world.run(*shlex.split(command)[2:]).stdout
    assert printed.replace(f"{desk.world.folder}/", "") == shown
