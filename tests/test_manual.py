"""What holds for the manual and the layout. Each page's examples run with its feature's tests."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
CODE = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def prose(page):
    return CODE.sub("", page.read_text())


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    for path, _, anchor in (link.partition("#") for link in found if "://" not in link):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def commands(page):
    lines = "\n".join(CODE.findall(page.read_text())).splitlines()
    bare = (line.removeprefix("$ ").partition("#")[0].strip() for line in lines)
    return {line for line in bare if line.startswith(("gateway ", "pip "))}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {target for target, _ in links(README)} == {README}


def test_the_readmes_commands_are_among_those_that_getting_started_runs():
    assert set() < commands(README) <= commands(ROOT / "docs/getting-started.md")


def test_the_architecture_names_every_package():
    names = {path.stem for path in ROOT.glob("gateway/[a-z]*") if path.stem != "py"}
    assert names <= set(re.findall(r"`(\w+)`", (ROOT / "docs/architecture.md").read_text()))


def test_no_module_imports_a_test_module():
    """What tests share belongs in tests/support, or in a plain module of their folder."""
    statement = re.compile(r"^ *(?:from \S+ import \([^)]*|(?:from \S+ )?import .*)", re.MULTILINE)
    modules = [*ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    ours = (path for path in modules if "node_modules" not in path.parts)
    found = ((path, each) for path in ours for each in statement.findall(path.read_text()))
    assert [(path, each) for path, each in found if re.search(r"\btest_", each)] == []
