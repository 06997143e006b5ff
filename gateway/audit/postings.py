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


def is_whole(packed: object) -> bool:
    """Whether it is as long as it says."""
    if not isinstance(packed, bytes) or len(packed) < _HEADER.size:
        return False
    size, count = _HEADER.unpack_from(packed)
    places: int = _HEADER.size + size + 4 * (count + 1)
    return len(packed) == places + 2 * int.from_bytes(packed[places - 4 : places], "little")


def having(packed: bytes, term: str) -> Sequence[int]:
    return within(packed, f"\n{term}\n")


def within(packed: bytes, part: str) -> Sequence[int]:
    """The places of the terms that hold `part`, in no order and with repeats."""
    size, count = _HEADER.unpack_from(packed)
    needle, at, ends = part.encode(), _HEADER.size, _HEADER.size + size
    places, line, runs = ends + 4 * (count + 1), -1, []
    while (hit := packed.find(needle, at, ends)) >= 0:
        line += packed.count(b"\n", at, hit + 1)
        start, end = _SPAN.unpack_from(packed, ends + 4 * line)
        runs.append(packed[places + 2 * start : places + 2 * end])
        at = packed.index(b"\n", hit + 1)
    found = b"".join(runs)
    return struct.unpack(f"<{len(found) // 2}H", found)
