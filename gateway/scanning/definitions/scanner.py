"""Applies the rules to one definition."""

from typing import Any

from gateway.protocol.catalog import Kind
from gateway.scanning.definitions.findings import Finding
from gateway.scanning.definitions.names import Neighbours


def scan(kind: str, name: str, definition: Any, neighbours: Neighbours) -> list[Finding]:
    """A server's instructions are scanned as `("server", "instructions", text)`."""
    if kind == Kind.TOOL and not name.isascii():
        message = "Its name has letters outside ASCII, which can pass for others."
        return [Finding("look-alike-name", "block", "/name", message, ascii(name))]
    return []
