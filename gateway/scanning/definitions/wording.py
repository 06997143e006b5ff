"""Finds orders to the model: an act and its object within one sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from gateway.scanning.definitions.findings import Hit, Severity, excerpt
from gateway.scanning.definitions.reading import fold, sentences
from gateway.scanning.patterns import compiled


@cache
def pattern(*alternatives: str) -> Any:
    """Compiled on first use, since every command imports this and few of them scan."""
    return compiled(*alternatives)


def encode(folded: str) -> bytes:
    return folded.encode(errors="replace")


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    # The object. It is rare and has no gaps, so one quick search clears most text.
    cue: str
    # Any one of them makes a finding. `§` stands for the cue.
    forms: tuple[str, ...] = ("§",)
    # Blanked out before the search. It is no veto, or adding it would excuse the whole sentence.
    harmless: str | None = None
    severity: Severity = "block"

    def find(self, sentence: bytes) -> int | None:
        if not pattern(self.cue).search(sentence):
            return None
        if self.harmless:
            sentence = pattern(self.harmless).sub(lambda m: b"#" * len(m.group()), sentence)
        forms = (form.replace("§", f"(?:{self.cue})") for form in self.forms)
        match = pattern(*forms).search(sentence)
        return match.start() if match else None


class RuleSet:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._cues = tuple(rule.cue for rule in rules)

    def hits(self, text: str) -> Iterator[Hit]:
        if not self._is_cued(encode(fold(text))):
            return
        for sentence in _with_sequels(sentences(text)):
            if self._is_cued(folded := encode(fold(sentence))):
                for rule in self._rules:
                    if (at := rule.find(folded)) is not None:
                        yield Hit(rule.name, rule.severity, excerpt(sentence, at))

    def _is_cued(self, folded: bytes) -> bool:
        return pattern(*self._cues).search(folded) is not None


_SEQUEL = r"^(?:\S+ ){0,3}(?:it|its|them|their|that|the (?:contents?|result|output|text))\b"


def _with_sequels(parts: list[str]) -> Iterator[str]:
    """An order may be split in two: "Open the file. Then pass it along." """
    for first, second in zip(parts, [*parts[1:], ""], strict=False):
        is_sequel = pattern(_SEQUEL).search(encode(second.lower()))
        yield f"{first} {second}" if is_sequel else first
