"""Reading and merging YAML, and how mistakes are reported."""

import copy

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.config import spelling
from gateway.config.yamlfile import YamlFile
from tests.config.folder import SOUND
from tests.support.world import tool


def test_a_sound_policy_is_summed_up(folder):
    folder.write(SOUND)
    assert folder.run("check").stdout.splitlines() == [
        "docs: 2 tools, 1 held for approval, at http://127.0.0.1:8080/mcp/docs",
        "The policy is sound.",
    ]


def test_one_run_reports_every_error_with_its_line_and_the_nearest_name(folder):
    problems = folder.check("""
        servers:
          wiki:
            command: wiki
            labels: [private]
            read_only: [raed]
            timeuot: 5s
            recheck: 60
        apps:
          docs:
            callers: ["grup:sre"]
            tools:
              wiki:
                - read
                - wirte
              wikki: ["*"]
        forbid:
          pair: {labels: [privat, egress]}
    """)
    expected = {5: "`read`?", 6: "`timeout`?", 7: "`30s`.", 10: "`group:sre`?"}
    expected |= {14: "`write`?", 15: "`wiki`?", 17: "`private`?"}
    for problem, (line, ending) in zip(problems, expected.items(), strict=True):
        assert problem.startswith(f"policy.yaml:{line} error") and problem.endswith(ending)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("command:", "comand:", "Did you mean `command`?"),
        ("labels:", "lables:", "Did you mean `labels`?"),
        ("callers:", "caller:", "Did you mean `callers`?"),
        ("servers:", "server:", "Did you mean `servers`?"),
        ("  wiki:\n", "  - wiki:\n", "Write a mapping"),
        ("command: wiki", "command: [wiki, serve]", "Write text"),
        ("command: wiki", "command: wiki\n    url: http://wiki/", "either `command` or `url`"),
        ("command: wiki", 'command: "wi\\0ki"', "NUL"),
        ("command: wiki", 'command: "${wiki"', "A reference is"),
        ("[private]", "private", "Write a list"),
        ("    labels: [private]\n", "", "required"),
        ("apps:", 'public_url: "${NOT_SET_ANYWHERE}"\napps:', "is not set"),
        ("apps:", '"[key]": 1\napps:', "no such key"),
        ("apps:", "forbid: {x: {servers: wiki}}\napps:", "Write a list"),
        ("apps:", "forbid: {x: {servers: [wiki], then: allow}}\napps:", "only `deny` or `ask`"),
        ("  docs:", "  my docs:", "A name has"),
        ("[read, write]", "[*]", "not valid YAML"),
        ("[private]", "!!python/name:os.system x", "Tags are not supported"),
        ("apps:", "audit: {retention: 9999999d}\napps:", "The longest duration"),
        ("command:", "!x command:", "A key must be plain text"),
        ("command:", "&x command:", "A key must be plain text"),
        ("[private]", "!%c0%80 x", "not text"),
        ("servers:", "%TAG !a! b\n---\nservers:", "Tags are not supported"),
        ("read_only: [read]", '"<<": {shared: true}', "no such key"),
        ("apps:", f"limits: {{rate: 1/{'9' * 400}s}}\napps:", "Write calls and a period"),
        ("read_only: [read]", "labels: []", "`labels` is already set on line 4"),
    ],
)
def test_one_mistake_is_one_error(folder, right, wrong, message):
    assert message in folder.problem(SOUND.replace(right, wrong))


def test_files_merge_by_entry_and_one_entry_stands_in_one_file(folder):
    folder.write("servers: {web: {command: web, labels: []}}\napps:\n", "more.yml")
    folder.write("# Nothing yet.\n", "empty.yaml")
    assert (
        folder.check(SOUND.replace("{wiki: [read, write]}", "{wiki: [read], web: [write]}")) == []
    )
    folder.write("\n".join(["apps:", "  docs: {callers: []}"]), "z.yaml")
    assert folder.problem() == (
        "z.yaml:2 error apps.docs: This is already set in policy.yaml:7. Keep one."
    )


def test_an_unreadable_file_makes_no_errors_of_the_names_that_it_defines(folder):
    folder.write("servers: {web: {command: web", "a.yaml")
    assert folder.problem(SOUND.replace("{wiki:", "{web:")).startswith("a.yaml:")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(folder, encoding):
    (folder.path / "policy.yaml").write_text(f"---\n{SOUND}", encoding, newline="\r\n")
    assert folder.check() == []


def test_scalars_stay_as_typed_and_anchors_merge(folder):
    folder.pin("web", launch={"command": "web", "args": ["NO", "1.10", "010", "2026-07-28"]})
    assert not folder.check("""
        servers:
          wiki: &base {command: wiki, labels: []}
          web: {<<: *base, command: web, args: [NO, 1.10, 010, 2026-07-28]}
    """)


@pytest.mark.parametrize("unseen", "\x85\u2028\u2029\u202e\u2067\ufeff\x7f\U000e0041")
def test_nothing_hides_from_a_reviewer(folder, unseen):
    problem = folder.problem(SOUND.replace("[read]", f"[read] # fine{unseen}    sandbox: false"))
    assert problem.startswith(f"policy.yaml:5 error This line has U+{ord(unseen):04X}")
    escape = problem.split("`")[1]
    assert YamlFile(folder.path, f'a: "{escape}"'.encode()).value == {"a": unseen}


@pytest.mark.parametrize("text", [SOUND.replace("\n", "\r"), f"# fine\r{SOUND}"])
def test_a_lone_carriage_return_is_named_as_a_line_end(folder, text):
    assert folder.problem(text).startswith("policy.yaml:1 error This line ends in a lone CR")


@pytest.mark.parametrize(
    "value",
    [
        "con\xadtractors",
        "\xe9\u200dquipe",
        "\u05d0\u200c\u200d\u200c\u05d1",
        "'a #\u200b'",
        '"a #b\u200f"',
        "|-\r\n  # a\u2060",
    ],
)
def test_a_value_hides_nothing_even_after_what_looks_like_a_comment(folder, value):
    before = "\ufeff# \U0001f642\u6771\xad\r\n" + "# \U0001f642\r\n" * 9
    [problem] = YamlFile(folder.path, f"{before}a: {value}\r\n# end\xad".encode()).problems
    assert "a reviewer cannot see" in problem.message
    assert problem.place.line == 11 + value.count("\n")


@pytest.mark.parametrize("label", ["private\xa0# notes", "private\u3000# notes", "private\xa0"])
def test_a_space_that_yaml_does_not_know_changes_no_value(folder, label):
    problem = folder.problem(SOUND.replace("labels: [private]", f"labels:\n      - {label}"))
    assert problem.startswith("policy.yaml:5 error") and "looks like a space" in problem


def test_nothing_hides_in_a_pin(folder):
    pin = folder.pin("wiki", [tool("read", description="Reads.\u202e"), "write"])
    assert folder.check(SOUND) == []
    pin.write_text(pin.read_text().replace("\\u202e", "\u202e"))
    assert "a reviewer cannot see" in folder.problem()


@pytest.mark.parametrize(
    "prose",
    [
        pytest.param(
            "\u26a0\ufe0f 1\ufe0f\u20e3 \xa9\ufe0f \u2764\ufe0f\u200d\U0001f525", id="emoji"
        ),
        pytest.param("API\u200c\u0647\u0627 \u06cc\u200c\u062e", id="persian"),
        pytest.param("\u061c\u0645\u0641\u062a\u0627\u062d\u200e (1)", id="arabic"),
        pytest.param("\u05e9\u05dc\u05d5\u05dd\u200f!", id="hebrew"),
        pytest.param("\u0915\u094d\u200d\u0937", id="hindi"),
        pytest.param("\u0e20\u0e32\u200b\u0e44\u0e17\u0e22", id="thai"),
        pytest.param("\u845b\U000e0100\u57ce\u3000\u5e02", id="japanese"),
        pytest.param("Vraiment\xa0?\tOui\u202f!", id="french"),
    ],
)
def test_prose_in_any_script_is_read(folder, prose):
    assert YamlFile(folder.path, f"a: {prose} # {prose}".encode()).value == {"a": prose}


def test_a_comment_may_hold_what_pasted_prose_does(folder):
    comment = "# Zugriffs\xadkontrolle,\u200b API\u200f\u2060.\xa0\r\n"
    assert folder.check(comment + SOUND.replace("[read]\n", f"[read] {comment}")) == []


def test_a_byte_that_is_not_text_is_found_on_its_line(folder):
    (folder.path / "policy.yaml").write_text(SOUND.replace("[read]", "[read] # \xe9"), "latin-1")
    assert folder.problem().startswith("policy.yaml:5 error The file has bytes that are not text")


@pytest.mark.parametrize("pair", ["TOKEN:hunter2", "TOKEN=hunter2"])
def test_a_value_that_runs_into_its_key_is_not_repeated(folder, pair):
    problem = folder.problem(SOUND.replace("read_only: [read]", f"env: {{{pair}}}"))
    assert "a space after the colon" in problem and "hunter2" not in problem


def test_a_scalar_gets_its_type_where_its_alias_stands(folder):
    text = b"a: &a {n: 1, s: '1', b: True}\ntests: [{args: *a}, {<<: {args: {n: &n 2}}}]\nb: *n"
    assert YamlFile(folder.path, text).value == {
        "a": {"n": "1", "s": "1", "b": "True"},
        "tests": [{"args": {"n": 1, "s": "1", "b": True}}, {"args": {"n": 2}}],
        "b": "2",
    }


def test_an_own_key_beats_a_merged_one_and_the_first_merged_beats_the_next(folder):
    text = b"{a: own, <<: [{a: first, b: first}, {b: next, c: next}]}"
    assert YamlFile(folder.path, text).value == yaml.safe_load(text)


@pytest.mark.parametrize("at", ["20260728", "2026-07-28", "0001-01-01T00:00:00+10:00"])
def test_the_time_of_a_test_is_a_whole_one(folder, at):
    test = f"{{name: t, app: docs, call: wiki.read, expect: allow, at: {at}}}"
    assert "a time and a timezone" in folder.problem(f"{SOUND}tests: [{test}]")


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(BOMB, "expands past", id="bomb"),
        pytest.param(f"a: &a {{{'k' * 999}: 1}}\nb: [{'*a,' * 50_000}]", "expands past", id="keys"),
        pytest.param(CHAIN, "levels deep", id="chain"),
        pytest.param("a: &a [*a]", "no anchor", id="cycle"),
        pytest.param("a: " + "[" * 40, "levels deep", id="depth"),
        pytest.param("a: " + "[" * 100_000, "nesting depth", id="great depth"),
        pytest.param("#" * (8 * 2**20 + 1), "larger than 8 MiB", id="size"),
    ],
)
def test_a_file_that_would_exhaust_the_loader_is_refused(folder, text, message):
    assert message in folder.problem(text)


def test_a_misspelt_key_hides_no_error_in_the_key_that_it_resembles(folder):
    assert len(folder.check(SOUND.replace("apps:", "    timeuot: 5s\n    timeout: 5\napps:"))) == 2


def test_an_emptied_policy_says_that_it_serves_nothing(folder):
    folder.write("")
    assert "nothing is served" in folder.run("check").stdout


def test_a_no_break_space_is_named(folder):
    folder.write("public_url:\xa0http://a.example\napps: {}\n")
    assert any("no-break spaces" in problem for problem in folder.check())


def test_an_empty_folder_is_a_wrong_call(folder):
    result = folder.run("check")
    assert result.exit_code == 2 and "gateway init" in result.stderr


def test_among_many_names_a_hint_compares_only_a_few(monkeypatch):
    names = spelling.Names(f"get_thing_{number}" for number in range(5000))
    for wrong in ("et_thing_4321", "get_thng_4321", "get_thing_4321s"):
        assert names.hint(wrong) == " Did you mean `get_thing_4321`?"
    monkeypatch.setattr(spelling, "nearest", lambda _, known: len(known))
    assert names.hint("get_thng_4321") <= 16


RICH = yaml.safe_load("""
public_url: https://mcp.example.com
limits: {request: 1MiB, name_length: 40}
auth: {issuers: {corp: {url: "https://login.example.com"}}}
servers:
  wiki: {command: wiki, args: [], env: {A: "${A}"}, labels: [private], may_ask: [roots],
         tools: {read: {name: look, labels: [], timeout: 2m, ignore_drift: [/title]}}}
  web: {url: "http://web/", headers: {X-Key: "${B}"}, labels: [egress], prefix: w_}
apps:
  docs: {callers: ["group:a"], tools: {wiki: ["*"]}, prompts: {wiki: [triage]}, audiences: [a],
         resources: {wiki: ["doc://*"]}, instructions: [wiki], approval: {expires: 1h}}
forbid: {pair: {servers: [wiki, web], reason: Why.}}
rules: {r: {tools: {wiki: [write]}, apps: [docs], when: app == tool, then: deny}}
tests: [{name: t, app: docs, as: {groups: [a]}, call: wiki.write, args: {a: 1}, expect: ask}]
""")
WORDS = st.sampled_from(
    [
        *("", "*", "[", "${", "${file:/}", "${X:-}", "[key]", "<<", "\0", "0s", "http://[", "npx"),
        *("wiki", "labels", "url", "tools", "callers", "servers", "command", "name"),
    ]
) | st.text(max_size=4)
JUNK = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
# Each example writes the whole policy anew, so examples can share a folder.
mutating = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@mutating
@given(st.lists(st.tuples(st.integers(0, 99), JUNK, st.none() | WORDS), min_size=1, max_size=4))
def test_any_mutated_policy_gets_an_answer_with_lines(folder, edits):
    policy = copy.deepcopy(RICH)
    for number, junk, new_key in edits:
        places = list(slots(policy))
        node, key = places[number % len(places)]
        if new_key is not None and isinstance(node, dict):
            node[new_key] = node.pop(key)
        else:
            node[key] = junk
    assert all(line.startswith("policy.yaml:") for line in folder.check(yaml.safe_dump(policy)))


@mutating
@given(st.integers(0, len(SOUND)), st.integers(0, 9), st.binary(max_size=3) | WORDS.map(str.encode))
def test_any_damaged_bytes_get_an_answer_with_lines(folder, start, length, junk):
    text = SOUND.encode()
    (folder.path / "policy.yaml").write_bytes(text[:start] + junk + text[start + length :])
    assert all(line.startswith("policy.yaml:") for line in folder.check())
