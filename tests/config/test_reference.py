"""The reference pages and the editor's schema agree with the loader."""

import json
import re
from typing import Literal, get_args, get_origin

import jsonschema_rs
import pytest
import yaml

from gateway.config import loader, settings
from gateway.syntax import references
from gateway.syntax.section import Section
from gateway.upstream.launch.oauth import OAuth
from tests.config.folder import Folder
from tests.support.manual import DOCS, blocks
from tests.support.world import tool

EXAMPLES = [
    pytest.param(text, id=f"{page}-{number}")
    for page in (
        "policy.md",
        "pins.md",
        "sandbox.md",
        "descriptions.md",
        "search.md",
        "database.md",
    )
    for number, text in enumerate(blocks(page.removesuffix(".md"), "yaml"))
]


REFERENCE = (DOCS / "policy.md").read_text()
TABLES = {
    "Top level": settings.Settings,
    "Issuers": settings.IssuerSettings,
    "Sign-in": settings.LoginSettings,
    "Clients": settings.ClientSettings,
    "Servers": settings.ServerSettings,
    "Tools and prompts": settings.ToolSettings,
    "OAuth for a server": OAuth,
    "Apps": settings.AppSettings,
    "Forbidden sets": settings.ForbidSettings,
    "Rules": settings.RuleSettings,
    "Notifications": settings.NotifySettings,
    "Streams": settings.StreamSettings,
    "Tests": settings.TestSettings,
}
ROW = re.compile(r"^\| `([a-z_.]+)` \|([^|]*)\|(.*)\|$", re.M)


def within(kind, origin):
    """What stands in an annotation: its sections, or its literal values."""
    if origin is Literal and get_origin(kind) is Literal:
        return list(get_args(kind))
    if isinstance(kind, type) and origin is Section and issubclass(kind, Section):
        return [kind]
    return [each for part in get_args(kind) for each in within(part, origin)]


def keys_of(section, prefix=""):
    """Each key, its field, and whether it only groups others. Other tables' keys are left out."""
    for name, field in section.model_fields.items():
        inner = within(field.annotation, Section)
        inner = [each for each in inner if not any(issubclass(t, each) for t in TABLES.values())]
        yield prefix + name, field, bool(inner)
        for each in inner:
            yield from keys_of(each, f"{prefix}{name}.")


def spelled(field):
    """How a default is written. None where it is empty, and so is told in words."""
    default = field.default
    if field.is_required():
        return "required"
    if isinstance(default, list) and default:
        return f"`[{', '.join(default)}]`"
    if default in (None, "", [], {}):
        return None
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


@pytest.mark.parametrize("heading", TABLES)
def test_each_table_has_the_keys_defaults_and_choices_of_its_section(heading):
    text = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", REFERENCE, re.M | re.S)[1]
    rows = {key: (default.strip(), meaning) for key, default, meaning in ROW.findall(text)}
    keys = {k: field for k, field, groups in keys_of(TABLES[heading]) if k in rows or not groups}
    assert rows.keys() == keys.keys()
    for key, (default, meaning) in rows.items():
        is_literal = re.fullmatch("`[^`]*`|required", default)
        assert (default if is_literal else None) == spelled(keys[key]), key
        for choice in within(keys[key].annotation, Literal):
            assert re.search(rf"[`\[ ]{choice}[`,\]]", default + meaning), (key, choice)


def test_no_row_stands_outside_those_tables():
    parts = re.split(r"^#+ (.*)\n", REFERENCE, flags=re.M)
    headed = zip(parts[1::2], parts[2::2], strict=True)
    assert {heading for heading, text in headed if ROW.search(text)} == TABLES.keys()


def test_the_names_that_are_no_secret_are_those_listed():
    listed = re.findall(r"`([A-Z][A-Z_]+)`", REFERENCE.partition("Every reference counts")[2])
    assert set(listed) == set(re.findall(r"[A-Z][A-Z_]+", references._NOT_SECRET.pattern))


@pytest.mark.parametrize("text", EXAMPLES)
def test_each_example_passes_check_and_the_editors_schema(tmp_path, text):
    folder = Folder(tmp_path)
    folder.write(text)
    tools = ["search", "get_page", "add_comment", "fetch", "get_current_time"]
    schema = {"type": "object", "properties": {"query": {}, "filter": {"properties": {"age": {}}}}}
    tools = [tool(name, inputSchema=schema) for name in tools]
    for name, server in loader.load(tmp_path, {}, with_pins=False).policy.servers.items():
        folder.pin(name, tools, server.launch, prompts=["triage"])
    assert folder.check() == []
    editor = jsonschema_rs.validator_for(json.loads(folder.run("schema").stdout))
    editor.validate(yaml.safe_load(text))
    assert not editor.is_valid(yaml.safe_load(text.replace("labels:", "lables:")))
