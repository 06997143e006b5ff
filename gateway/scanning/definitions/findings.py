"""What the scanner reports."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["block", "warn"]


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    # A JSON pointer into the definition. It is empty for a server's instructions.
    pointer: str
    message: str
    # One short line of the server's text, with invisible characters spelled out.
    excerpt: str
