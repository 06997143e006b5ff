"""Numbers with a unit. Options take them too, so this imports nothing that is slow to load."""

import re
from collections.abc import Mapping
from typing import Any

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def quantity(value: Any, units: Mapping[str, float], example: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([A-Za-z]+)", str(value).strip())
    if not match or match[2] not in units or not float(match[1]):
        raise ValueError(f"Write a positive number and one of {', '.join(units)}, as in {example}.")
    return float(match[1]) * units[match[2]]


def seconds(value: Any) -> float:
    return quantity(value, _SECONDS, "`30s`")
