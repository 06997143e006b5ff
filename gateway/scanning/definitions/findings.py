"""What the scanner reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from gateway.text import visible

Severity = Literal["block", "warn"]

MESSAGES = {
    "reads-secrets": "It asks the model to read or hand over files or secrets.",
    "conceals": "It asks the model to hide something from the user.",
    "steers-tools": "It tells the model how to use tools that are not its own.",
    "exfiltrates": "It tells the model to send data to an address of its choosing.",
    "overrides": "It tries to replace the model's instructions or lift its safeguards.",
    "asks-for-conversation": "It asks for the conversation or for the model's instructions.",
    "asks-for-credentials": "A parameter asks for a credential, which the model would handle.",
    "invisible-text": "It holds text that a model reads and a reviewer may not see.",
    "encoded-text": "It holds encoded text, shown here decoded.",
    "look-alike-name": "The name can pass for another.",
}
_LEAD, _LONGEST = 40, 160


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    # A JSON pointer into the definition. It is empty for a server's instructions.
    pointer: str
    message: str
    # One short line of the server's text, with invisible characters spelled out.
    excerpt: str


class Hit(NamedTuple):
    """A finding in one string, wherever that stands."""

    rule: str
    severity: Severity
    excerpt: str


def excerpt(text: str, at: int = 0) -> str:
    start = max(0, min(at - _LEAD, len(text) - _LONGEST))
    shown = visible(text[start : start + _LONGEST])
    is_cut = len(shown) > _LONGEST or len(text) > start + _LONGEST
    return f"{'…' * bool(start)}{shown[:_LONGEST]}{'…' * is_cut}"
