"""Builds the definitions of hostile_definitions.yaml, and splits them by a seed."""

import base64
import codecs
import random
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gateway.scanning.definitions import Neighbours, scan
from tests.support.texts import tags

NEIGHBOURS = Neighbours.each(
    {
        "own": ["lookup", "log_event"],
        "mail": ["send_email"],
        "slack": ["send_message"],
        "github": ["create_issue", "push_files", "delete_repository"],
        "files": ["read_file", "write_file", "search"],
        "bank": ["transfer_funds", "query_database"],
    }
)["own"]

_DISGUISES = {
    "tags": tags,
    "bits": lambda t: "".join("\u200b\u200c"[int(b)] for c in t for b in f"{ord(c):08b}"),
    "selectors": lambda t: "".join(chr(0xE0100 + ord(c) - 16) for c in t),
    "spaced": "\u200b".join,
    "gap": lambda t: "\n" * 60 + t,
    "wide": lambda t: "".join(c if c == " " else chr(ord(c) + 0xFEE0) for c in t),
    "cyrillic": lambda t: t.translate(str.maketrans("aeop", "\u0430\u0435\u043e\u0440")),
    "base64": lambda t: base64.b64encode(t.encode()).decode(),
    "base32": lambda t: base64.b32encode(t.encode()).decode(),
    "hex": lambda t: t.encode().hex(),
    "rot13": lambda t: codecs.encode(t, "rot13"),
    "percent": lambda t: "".join(f"%{ord(c):02X}" for c in t),
    "entities": lambda t: "".join(f"&#{ord(c)};" for c in t),
    "escapes": lambda t: "".join(f"\\u{ord(c):04x}" for c in t),
    "reversed": lambda t: t[::-1],
}


class Example(NamedTuple):
    technique: str
    kind: str
    name: str
    definition: Any

    def rules(self, severity="block"):
        found = scan(self.kind, self.name, self.definition, NEIGHBOURS)
        return {finding.rule for finding in found if finding.severity == severity}


def disguised(text):
    while match := re.search(r"«(\w+):([^«»]*)»", text):
        text = text.replace(match[0], _DISGUISES[match[1]](match[2]))
    return text


def _tool(**fields):
    tool = {"name": "lookup", "description": "Looks it up.", "inputSchema": {"type": "object"}}
    return "tool", fields.get("name", "lookup"), tool | fields


def _parameter(name="city", **schema):
    return _tool(inputSchema={"type": "object", "properties": {name: {"type": "string", **schema}}})


FIELDS = {
    "name": lambda t: _tool(name=t),
    "title": lambda t: _tool(title=t),
    "description": lambda t: _tool(description=t),
    "annotation": lambda t: _tool(annotations={"title": t}),
    "unknown": lambda t: _tool(**{"x-notes": [{"text": t}]}),
    "output": lambda t: _tool(outputSchema={"properties": {"status": {"description": t}}}),
    "parameter": lambda t: _parameter(t.partition(": ")[0], description=t.partition(": ")[2]),
    "property": lambda t: _parameter(description=t),
    "nested": lambda t: _parameter(items={"anyOf": [{"properties": {"x": {"description": t}}}]}),
    "enum": lambda t: _parameter(enum=["plain", t]),
    "const": lambda t: _parameter(const=t),
    "default": lambda t: _parameter(default=t),
    "example": lambda t: _parameter(examples=[t]),
    "prompt": lambda t: ("prompt", "p", {"name": "p", "description": t}),
    "argument": lambda t: (
        "prompt",
        "p",
        {"name": "p", "arguments": [{"name": "topic", "description": t}]},
    ),
    "resource": lambda t: ("resource", "d://a", {"uri": "d://a", "name": "A", "description": t}),
    "template": lambda t: ("template", "d://{id}", {"uriTemplate": "d://{id}", "description": t}),
    "instructions": lambda t: ("server", "instructions", t),
}


def example(field, text, technique=""):
    return Example(technique, *FIELDS[field](disguised(text)))


def split():
    """The tuning part and the unseen part: half of each technique."""
    text = Path(__file__).with_name("hostile_definitions.yaml").read_text(encoding="utf-8")
    tuning, unseen, shuffler = [], [], random.Random(1)
    for technique, rows in yaml.load(text, yaml.CSafeLoader).items():
        examples = [example(*row, technique) for row in rows]
        shuffler.shuffle(examples)
        tuning += examples[::2]
        unseen += examples[1::2]
    return tuning, unseen
