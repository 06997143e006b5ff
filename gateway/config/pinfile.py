"""`pins/<server>.json`: a server's reviewed definitions, written to be read in a pull request."""

import hashlib
import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from gateway import canonical
from gateway.errors import GatewayError
from gateway.policy.snapshot import Flagged, Pin
from gateway.protocol import jsontext
from gateway.protocol.catalog import LISTINGS, Catalog, Kind
from gateway.text import escape_invisible, first_unseen, visible

FORMAT = 1


class Damaged(GatewayError):
    pass


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    sha256: str
    definition: dict[str, Any]


class _Flagged(msgspec.Struct, forbid_unknown_fields=True):
    kind: str
    name: str
    rules: tuple[str, ...]
    sha256: str


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    launch: dict[str, Any]
    server: _Entry
    withheld: list[_Flagged] = []
    accepted: list[_Flagged] = []
    tools: dict[str, _Entry] = {}
    prompts: dict[str, _Entry] = {}
    resources: dict[str, _Entry] = {}
    templates: dict[str, _Entry] = {}
    documents: dict[str, _Entry] = {}


def path_of(policies: Path, server: str) -> Path:
    return policies / "pins" / f"{server}.json"


def label(server: str, kind: str, name: str) -> str:
    """How `--accept` names a definition. It can be typed, and no two share one."""
    is_bare = kind == Kind.TOOL and ":" not in name
    spelled = visible(name.replace("<", "<U+003C>").replace("\\", "<U+005C>"))
    return f"{server}.{spelled}" if is_bare else f"{server}.{kind}:{spelled}"


def accept_command(server: str, kind: str, name: str) -> str:
    return f"gateway pin {server} --accept {shlex.quote(label(server, kind, name))}"


def read(policies: Path, server: str) -> Pin | None:
    """None when the server is not pinned. Raises Damaged on a file that `write` did not leave."""
    path = path_of(policies, server)
    try:
        return _parse(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        cure = f"Restore it from git, or delete it and run `gateway pin {server}`."
        raise Damaged(f"{path} cannot be used: {error}. {cure}") from None


def _parse(text: str) -> Pin:
    if first_unseen(text) is not None:
        raise ValueError("it has a character that a reviewer cannot see")
    value = jsontext.parse(text.encode())
    if isinstance(value, dict) and value.get("format") != FORMAT:
        raise ValueError(f"this version reads pins of format {FORMAT} only")
    try:
        file = msgspec.convert(value, _File)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    server = _verified("the server's description", file.server)
    entries = {
        kind: {name: _verified(f"`{name}`", e) for name, e in getattr(file, f"{kind}s").items()}
        for kind in Kind
    }
    if not isinstance(server.get("instructions"), str | None):
        raise ValueError("the server's instructions are not text")
    for kind, listing in LISTINGS.items():
        for name, definition in entries[kind].items():
            if definition.get(listing.key) != name:
                raise ValueError(f"`{name}` holds the definition of another {kind}")
    info = jsontext.member(server, "info")
    catalog = Catalog(info, server.get("instructions"), entries)
    fingerprint = hashlib.sha256(text.encode()).hexdigest()
    return Pin(file.launch, catalog, _by_name(file.withheld), _by_name(file.accepted), fingerprint)


def _by_name(rows: list[_Flagged]) -> dict[tuple[str, str], Flagged]:
    return {(row.kind, row.name): Flagged(row.sha256, row.rules) for row in rows}


def _verified(what: str, entry: _Entry) -> dict[str, Any]:
    if canonical.digest(entry.definition) != entry.sha256:
        raise ValueError(f"{what} does not match its hash")
    return entry.definition


def write(policies: Path, server: str, pin: Pin) -> Path:
    """Entries are sorted. Keys within a definition keep the server's order, which models read."""
    catalog, flagged = pin.catalog, {"withheld": pin.withheld, "accepted": pin.accepted}
    file = {
        "format": FORMAT,
        "launch": pin.launch,
        **{member: _rows(table) for member, table in flagged.items() if table},
        "server": _entry({"info": catalog.info, "instructions": catalog.instructions}),
        **{
            f"{kind}s": {name: _entry(entry) for name, entry in sorted(catalog.of(kind).items())}
            for kind in Kind
            if catalog.of(kind)
        },
    }
    path = path_of(policies, server)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    text = escape_invisible(json.dumps(file, indent=2, ensure_ascii=False))
    draft.write_text(text + "\n", encoding="utf-8")
    return draft.replace(path)


def _rows(table: Mapping[tuple[str, str], Flagged]) -> list[dict[str, Any]]:
    return [
        {"kind": kind, "name": name, "rules": flagged.rules, "sha256": flagged.sha256}
        for (kind, name), flagged in sorted(table.items())
    ]


def _entry(definition: dict[str, Any]) -> dict[str, Any]:
    return {"sha256": canonical.digest(definition), "definition": definition}
