"""Which records of a block hold which terms, packed so that a look-up unpacks only its answer.

    size of the terms | number of terms | terms, a line each | where each one's places end | places

A place is a record's distance from the start of its block.
"""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain

_HEADER = struct.Struct("<II")
_SPAN = struct.Struct("<II")


def pack(places: Mapping[str, Sequence[int]]) -> bytes:
    """No term holds a line feed."""
    terms = "\n".join(["", *places, ""]).encode()
    ends = [0, *accumulate(map(len, places.values()))]
    numbers = struct.pack(f"<{len(ends)}I{ends[-1]}H", *ends, *chain(*places.values()))
    return _HEADER.pack(len(terms), len(places)) + terms + numbers


def having(packed: bytes, term: str) -> set[int]:
    return within(packed, f"\n{term}\n") or set()


def within(packed: bytes, part: str, most_terms: int = 1) -> set[int] | None:
    """The places of the terms that hold `part`. None when there are too many terms to unpack."""
    size, count = _HEADER.unpack_from(packed)
    needle, at, ends = part.encode(), _HEADER.size, _HEADER.size + size
    line, lines = -1, list[int]()
    while (hit := packed.find(needle, at, ends)) >= 0:
        if len(lines) == most_terms:
            return None
        line += packed.count(b"\n", at, hit + 1)
        lines.append(line)
        at = packed.index(b"\n", hit + 1)
    found: set[int] = set()
    for line in lines:
        start, end = _SPAN.unpack_from(packed, ends + 4 * line)
        offset = ends + 4 * (count + 1) + 2 * start
        found.update(struct.unpack_from(f"<{end - start}H", packed, offset))
    return found
