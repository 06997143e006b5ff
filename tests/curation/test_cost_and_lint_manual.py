"""The examples of cost and lint in docs/descriptions.md run as printed."""

import shlex

import pytest
import yaml

from gateway.config import loader
from gateway.curation import budget
from tests.config.folder import Folder
from tests.support.linting import lint, set_up, taking
from tests.support.manual import blocks

SEARCH = """Search pages.

    Args:
        query: Words to look for. See list_spaces for a space's key.
    """
GET_PAGE = (
    "Reads one wiki page. Returns its text as Markdown. Use it when you have a page's id. "
    "It does not find pages: search does."
)
TOOLS = [
    taking("search", SEARCH, query={"type": "string"}, limit={"type": "integer"}),
    taking("get_page", GET_PAGE, id={"type": "string", "description": "The page's id."}),
    taking("list_spaces", "Lists every space of the wiki, with its key, owner and size. " * 10),
]
APPS = {"docs": {"tools": {"wiki": ["search", "get_page"]}, "instructions": ["wiki"]}}


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    set_up(folder, {"wiki": TOOLS}, APPS)
    return folder


@pytest.mark.parametrize("block", blocks("descriptions", "console"), ids=["lint", "cost"])
def test_the_command_prints_what_is_shown(folder, block):
    command, shown = block.split("\n", 1)
    assert folder.run(*shlex.split(command)[2:]).stdout == shown


def test_the_budget_gives_the_error_that_is_shown(folder):
    lean = '{callers: [authenticated], tools: {wiki: ["*"]}, token_budget: 100}'
    folder.write(f"apps:\n  lean: {lean}\n", "lean.yaml")
    (problem,) = budget.problems(loader.load(folder.path, {}))
    shown = " ".join(blocks("descriptions", "text")[0].split())
    assert str(problem).replace(str(folder.path), "policies") == shown


def test_the_rewrite_passes(folder):
    (block,) = blocks("descriptions", "yaml")
    rewrites = {"tools": yaml.safe_load(block)["servers"]["wiki"]["tools"]}
    age = {"type": "object", "description": "Narrows it.", "properties": {"age": {}}}
    search = taking("search", SEARCH, query={"type": "string"}, filter=age)
    page = TOOLS[1] | {"description": GET_PAGE.replace("search", "find_pages")}
    set_up(folder, {"wiki": [search, page]}, APPS, wiki=rewrites)
    assert lint(folder, "--strict") == []
