import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.config import loader
from gateway.curation.lint import Scope, draft
from gateway.text import is_invisible
from tests.config.folder import Folder
from tests.support.linting import GOOD, lint, set_up, taking
from tests.support.world import tool

STRICT = {"require_rewrite": True}
ESCAPES = "a\nservers: {}\rapps: {}\x85b: 1\u2028c: 2\u2029---\n\x1b[2J\ufeff\uffff ${HOME}"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def drafted(folder, *args):
    result = folder.run("lint", "--draft", *args)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_draft_cures_require_rewrite_and_is_a_finding_until_it_is_filled(folder):
    where = {"description": "A place.", "properties": {"city": {"description": "Its ${NAME}."}}}
    servers = {"one": [taking("forecast", "Costs ${5}.", where=where, no={})]}
    set_up(folder, servers, one=STRICT)
    assert "needs a `description`" in folder.problem()
    text = drafted(folder)
    assert "# > Costs $${5}.\n" in text
    assert "# > Its $${NAME}.\n" in text
    entry = yaml.safe_load(text)["servers"]["one"]
    forecast = entry["tools"]["forecast"]
    assert set(forecast["parameters"]) == {"where", "where.city", "no"}

    set_up(folder, servers, one=STRICT | entry)
    assert folder.check() == []
    (found,) = lint(folder, rule="placeholder")
    assert "`description`" in found["message"]
    assert "`where.city`" in found["message"]

    forecast |= {"description": GOOD, "parameters": dict.fromkeys(forecast["parameters"], "Text.")}
    set_up(folder, servers, one=STRICT | entry)
    assert folder.check() == lint(folder, "--strict") == []
    assert yaml.safe_load(drafted(folder)) is None


def test_a_draft_holds_only_what_is_still_to_write(folder):
    tools = [tool("fine", GOOD), "thin", "ours", taking("bare", a={}, b={"description": "B."})]
    set_up(folder, {"one": tools, "two": ["other"]}, one={"tools": {"ours": {"description": "X."}}})
    servers = yaml.safe_load(drafted(folder, "--server", "one"))["servers"]
    assert list(servers) == ["one"]
    entries = servers["one"]["tools"]
    assert {name: list(entry) for name, entry in entries.items()} == {
        "bare": ["parameters"],
        "thin": ["description"],
    }
    assert list(entries["bare"]["parameters"]) == ["a"]


@settings(max_examples=25)
@given(text=st.text(), name=st.text(min_size=1, max_size=20))
@example(text=ESCAPES, name=ESCAPES)
@example(text="", name="null")
@example(text="", name="<<")
def test_a_servers_text_stays_in_comments_and_its_names_in_keys(tmp_path_factory, text, name):
    folder = Folder(tmp_path_factory.mktemp("draft"))
    schema = {"type": "object", "properties": {name: {}, "x" * 2000: {}}}
    set_up(folder, {"one": [tool("read", text, inputSchema=schema)]})
    lines = draft(Scope(loader.load(folder.path, {}).policy))
    assert not any(is_invisible(each) for line in lines for each in line.replace(" ", ""))
    policy = "\n".join(lines).replace("\n  one:\n", "\n  one:\n    command: one\n    labels: []\n")
    (folder.path / "policy.yaml").write_text(policy)
    rewrites = loader.load(folder.path, {}).policy.servers["one"].rewrites
    assert list(rewrites) == ["read"]
    assert list(rewrites["read"].parameters) == [name]
    assert rewrites["read"].description.startswith("TODO(what it does)")
