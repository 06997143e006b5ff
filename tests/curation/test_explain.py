import json

import pytest

from tests.config.folder import Folder
from tests.support.world import tool

POLICY = """\
servers:
  wiki: {command: wiki, labels: [private], read_only: [read]}
  web: {command: web, labels: [untrusted, egress], read_only: [read]}
apps:
  docs: {callers: ["group:staff"], tools: {wiki: [read]}}
  research:
    callers: ["client:bot"]
    tools: {web: ["*"]}
auth: {clients: {bot: {secret: "${BOT}", groups: [staff]}}}
rules:
  nights: {tools: {web: ["*"]}, when: now.getHours() < 6, then: deny, reason: Sleep.}
  trial: {tools: {web: ["*"]}, when: "args[tool] > 1", then: deny, shadow: true}
tests:
  - {name: wrong, app: docs, call: wiki.read, expect: allow}
"""


@pytest.fixture
def explain(tmp_path):
    folder = Folder(tmp_path)
    folder.pin("wiki"), folder.pin("web")
    folder.write(POLICY)

    def run(*args):
        result = folder.run("explain", *args)
        return result.exit_code, result.output.replace(f"{tmp_path}/", "")

    return run


def test_each_part_is_shown_with_its_line_even_while_a_test_fails(explain):
    options = ["--client=bot", "--after=wiki.read", '--args={"write": 2}', "--at=2027-01-01T12:00Z"]
    status, said = explain("research", "web.write", *options)
    assert status == 0
    assert said.splitlines() == [
        "ask (set:lethal-trifecta, write)",
        "  policy.yaml:7: callers: admits client:gateway/bot",
        "  policy.yaml:8: tools: serves it as write",
        "  policy.yaml:3: write: it is a write, which needs approval",
        "  policy.yaml:11: rule:nights: does not apply: its condition is false",
        "  policy.yaml:12: rule:trial: deny (shadow, so only recorded)",
        "  built in: set:lethal-trifecta: ask, after wiki.read: "
        "Text from outsiders could be making the model send private data out.",
    ]


@pytest.mark.parametrize(
    ("after", "missing"),
    [([], "label:egress and label:untrusted"), (["--after=web.read"], "label:egress")],
)
def test_a_set_names_only_the_members_that_are_still_missing(explain, after, missing):
    _, said = explain("docs", "wiki.read", "--group=staff", *after)
    assert said.endswith(f"does not apply: it also takes {missing}\n")


@pytest.mark.parametrize(
    ("args", "reason", "line"),
    [
        ("research web.read --client=bot --at=2027-01-01T03:00Z", "rule_denied", "deny: Sleep."),
        ("research web.read --user=bot", "unknown_tool", "does not admit user:gateway/bot"),
        ("docs wiki.write --client=bot", "unknown_tool", "does not list it"),
    ],
)
def test_a_denial_exits_1_and_says_why(explain, args, reason, line):
    status, said = explain(*args.split(), "--json")
    found = json.loads(said)
    assert (status, found["verdict"], found["reason"]) == (1, "deny", reason)
    assert line in [step["says"] for step in found["steps"]]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("dcos wiki.read", "Did you mean `docs`?"),
        ("docs wiki.raed", "Did you mean `wiki.read`?"),
        ("docs wiki.read --after=read", "no pinned tool"),
        ("docs wiki.read --args={", "not JSON"),
        ("docs wiki.read --args=\udcff", "not JSON"),
        ("docs wiki.read --args=[]", "Write an object"),
        ("docs wiki.read --at=noon", "or a time such as"),
        ("docs wiki.read --user=a --client=b", "either"),
    ],
)
def test_a_wrong_call_exits_2(explain, args, message):
    status, said = explain(*args.split())
    assert status == 2 and message in said


def test_a_tool_that_needs_arguments_points_to_the_option(explain, tmp_path):
    Folder(tmp_path).pin("wiki", [tool("read", inputSchema={"type": "object", "required": ["id"]})])
    call = "docs", "wiki.read", "--group=staff"
    assert "--args" in explain(*call)[1]
    assert "--args" not in explain(*call, '--args={"id": 1}')[1]
