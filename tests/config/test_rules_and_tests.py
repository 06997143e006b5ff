"""What `check` makes of `rules`, `tests` and the sets that are within reach."""

import json

import pytest

from tests.support.world import tool

BASE = """\
servers:
  wiki: {command: wiki, labels: [private], read_only: [read]}
  web: {command: web, labels: [untrusted, egress], read_only: [read], prefix: web_}
apps:
  docs: {callers: ["group:staff"], tools: {wiki: ["*"]}}
  research: {callers: ["group:staff"], tools: {web: [read]}}
"""
TEST = "- {name: t, app: docs, as: {groups: [staff]}, call: wiki.read, expect: allow}\n"


def rule(**keys):
    keys = {"tools": {"wiki": ["*"]}, "then": "deny", **keys}
    return f"{BASE}rules:\n  r:\n" + "".join(f"    {k}: {json.dumps(v)}\n" for k, v in keys.items())


def report(folder, text):
    folder.write(text)
    return json.loads(folder.run("check", "--json").stdout)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("when", "app == 1", "no matching overload"),
        ("when", "caller.subjct == 'a'", "undeclared reference to 'caller.subjct'"),
        ("when", "host(1) == 'a'", "no matching overload"),
        ("when", "app", "neither true nor false"),
        ("when", "app ==", "Syntax error"),
        ("when", "app.matches('(')", "invalid regular expression"),
        ("when", "now.getHours('Europe/Berlim') > 9", "Invalid timezone"),
        ("when", "now > timestamp('2027-01-01')", "timestamp('2027-01-01') fails"),
        ("when", None, "This is empty"),
        ("when", ["a"], "Write text"),
        ("apps", [], "This is empty"),
        ("apps", ["dcos"], "Did you mean `docs`?"),
        ("shadow", "maybe", "`true` or `false`"),
    ],
)
def test_a_mistake_in_a_rule_is_one_error_at_its_line(folder, key, value, message):
    problem = folder.problem(rule(**{key: value}))
    assert problem.startswith(f"policy.yaml:11 error rules.r.{key}") and message in problem


@pytest.mark.parametrize("tools", [{}, {"wiki": []}, {"wiki": ["raed"]}, {"wikki": ["*"]}])
def test_a_rule_that_matches_no_tool_is_an_error(folder, tools):
    assert " error rules.r" in folder.problem(rule(tools=tools))


def test_each_tool_that_lacks_an_argument_is_named(folder):
    def taking(name, parameter):
        return tool(name, inputSchema={"type": "object", "properties": {parameter: {}}})

    folder.pin("wiki", [taking("read", "path"), taking("many", "paths"), taking("move", "to")])
    problem = folder.problem(rule(when="!inside(args.path, '/srv')"))
    assert problem.startswith("policy.yaml:11 warning")
    assert "no parameter of wiki.many, wiki.move." in problem and "`paths`?" in problem


def test_a_rule_holds_only_in_its_apps(folder):
    denied = TEST.replace("allow", "deny, reason: rule_denied")
    assert folder.check(f"{rule(apps=['research'])}tests:\n{TEST}") == []
    assert folder.check(f"{rule(apps=['docs'])}tests:\n{denied}") == []


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("wiki.read", "wiki.write", "expects allow, and gets ask (write)."),
        ("[staff]", "[]", "gets deny (unknown_tool)"),
        ("allow", "allow, reason: rule_denied", "expects allow rule_denied"),
        ("wiki.read", "wiki.raed", "Did you mean `wiki.read`?"),
        ("call:", "after: [web], call:", "no pinned tool"),
        ("docs", "dcos", "Did you mean `docs`?"),
        ("{groups", "{user: a, client: b, groups", "either `user` or `client`"),
        ("call:", "at: 2027-01-01T09:00, call:", "timezone"),
        (", expect: allow", "", "required"),
    ],
)
def test_a_wrong_test_is_one_error_at_its_line_in_any_file(folder, right, wrong, message):
    folder.write(f"tests:\n{TEST}{TEST}", "a.yaml")
    folder.write("tests:\n", "b.yaml")
    problem = folder.problem(f"{BASE}tests:\n{TEST}{TEST.replace(right, wrong)}{TEST}")
    assert problem.startswith("policy.yaml:9 error") and message in problem


def test_a_test_that_is_left_out_moves_no_later_error(folder):
    tests = [TEST.replace(*edit) for edit in [("name: t, ", ""), ("allow", "x"), ("docs", "dcos")]]
    problems = folder.check(f"{BASE}tests:\n{''.join(tests)}")
    assert [each.split()[0] for each in problems] == [f"policy.yaml:{n}" for n in (8, 9, 10)]


def test_a_tests_arguments_are_json_and_its_time_is_the_rules(folder):
    when = "args == {'n': 60, 'b': true, 's': '60', 'r': '$' + '{X}'} && now.getHours() == 8"
    call = 'args: {n: 60, b: true, s: "60", r: "${X}"}, at: 2027-01-01T09:00+01:00, expect: deny'
    assert folder.check(f"{rule(when=when)}tests:\n{TEST.replace('expect: allow', call)}") == []


def test_a_denial_that_comes_only_from_a_broken_rule_is_pointed_out(folder):
    test = TEST.replace("allow", "deny")
    assert "passes only by" in folder.problem(f"{rule(when='args[tool] > 1')}tests:\n{test}")


@pytest.mark.parametrize(
    ("keys", "held", "sometimes"),
    [
        ({"then": "skip_approval"}, 0, 0),
        ({"then": "skip_approval", "shadow": True}, 1, 0),
        ({"then": "skip_approval", "when": "app == 'a'"}, 0, 1),
        ({"then": "ask"}, 2, 0),
        ({"then": "ask", "when": "app == 'a'"}, 1, 1),
        ({"then": "deny"}, 0, 0),
    ],
)
def test_only_tools_that_are_held_count_as_held(folder, keys, held, sometimes):
    docs = report(folder, rule(**keys))["apps"]["docs"]
    assert (docs["writes"], docs["held"], docs["sometimes_held"]) == (1, held, sometimes)


@pytest.mark.parametrize(("window", "sometimes"), [("8h", 0), ("1h", 1)])
def test_a_set_that_asks_holds_nothing_that_another_would_refuse(folder, window, sometimes):
    forbid = f"forbid: {{pair: {{labels: [private, egress], window: {window}}}}}"
    assert report(folder, BASE + forbid)["apps"]["research"]["sometimes_held"] == sometimes


def test_a_set_within_reach_of_one_app_is_shown_with_it(folder):
    found = report(folder, BASE.replace('{wiki: ["*"]}', '{wiki: ["*"], web: [read]}'))
    assert found["apps"]["docs"]["sets"] == [{"name": "lethal-trifecta", "then": "ask"}]
    assert found["apps"]["research"]["sets"] == found["across_apps"] == []
    assert folder.run("check").stdout.splitlines()[:2] == [
        "docs: 3 tools, 1 held for approval and 1 more at times, at http://127.0.0.1:8080/mcp/docs",
        "  A caller can reach the forbidden set `lethal-trifecta`. "
        "A call that completes it needs approval.",
    ]


@pytest.mark.parametrize(
    ("docs", "research", "who"),
    [
        ("group:staff", "group:staff", "group:staff"),
        ("user:ana", "authenticated", "user:ana"),
        ("authenticated", "authenticated", "authenticated"),
        ("group:a", "group:b", "a caller in several groups"),
        ("user:ana", "group:b", "a caller in several groups"),
        ("user:ana", "user:bo", None),
    ],
)
def test_a_set_within_reach_over_several_apps_names_who_can(folder, docs, research, who):
    text = BASE.replace("group:staff", "FIRST", 1).replace("group:staff", research)
    found = report(folder, text.replace("FIRST", docs))["across_apps"]
    assert [each["apps"] for each in found] == [["docs", "research"]] * bool(who)
    line = f"Across docs, research: {who} can reach the forbidden set `lethal-trifecta`."
    assert (line in folder.run("check").stdout) == bool(who)
