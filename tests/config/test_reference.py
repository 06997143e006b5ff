"""The reference pages and the editor's schema agree with the loader."""

import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from gateway.config import loader
from gateway.config.settings import Section
from tests.config.folder import Folder
from tests.support.world import tool

DOCS = Path(__file__).parents[2] / "docs"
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
    for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.S))
]


def sections(base):
    for section in base.__subclasses__():
        yield section
        yield from sections(section)


def test_the_reference_has_a_row_for_every_key_and_no_other():
    keys = {key for section in sections(Section) for key in section.model_fields}
    rows = re.findall(r"^\| `([a-z_.]+)` \|", (DOCS / "policy.md").read_text(), re.M)
    assert {key for row in rows for key in row.split(".")} == keys


@pytest.mark.parametrize("text", EXAMPLES)
def test_each_example_passes_check_and_the_editors_schema(tmp_path, text):
    folder = Folder(tmp_path)
    folder.write(text)
    tools = ["search", "get_page", "add_comment", "fetch", "get_current_time"]
    schema = {"type": "object", "properties": {"query": {}, "filter": {"properties": {"age": {}}}}}
    tools = [tool(name, inputSchema=schema) for name in tools]
    for name, server in loader.load(tmp_path, {}, with_pins=False).policy.servers.items():
        folder.pin(name, tools, server.launch.pinned(), prompts=["triage"])
    assert folder.check() == []
    editor = jsonschema_rs.validator_for(json.loads(folder.run("schema").stdout))
    editor.validate(yaml.safe_load(text))
    assert not editor.is_valid(yaml.safe_load(text.replace("labels:", "lables:")))
