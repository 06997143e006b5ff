"""Keeps the interpreter's own pauses short, though a policy can be a million objects.

A collection cannot be interrupted, and one that walks such a policy takes some tenths of a second.
So a large policy is frozen out of the collector's sight, and is taken apart when it has served.
"""

import gc
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from gateway.policy.snapshot import Policy

# A call takes the interpreter's lock dozens of times, and by default would wait 5 ms for each.
_SWITCH_SECONDS = 0.0002
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()
# A collection of so many objects takes a few hundredths of a second.
_FEW_OBJECTS = 40_000
_KEPT_BYTES = 32 * 2**20


class Heap:
    def __init__(self) -> None:
        # What exists by now lasts. A call's own objects are freed by counting, so collect rarely.
        gc.freeze()
        gc.set_threshold(20_000)
        # Blocks stand in for frozen objects, since `gc.get_freeze_count` walks every one.
        self._needed = sys.getallocatedblocks()
        # glibc gives freed memory back, and each large result would then fault its pages in anew.
        # Once it has freed a block, it keeps up to twice as much. See mallopt(3).
        bytes(_KEPT_BYTES // 2)

    @contextmanager
    def growing(self) -> Iterator[None]:
        """For a policy that is built in a thread, beside the calls."""
        self._tidy()
        gc.disable()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            yield
            if not _are_few():
                gc.freeze()
        finally:
            sys.setswitchinterval(_USUAL_SWITCH_SECONDS)
            gc.enable()

    def _tidy(self) -> None:
        """Each freeze catches a few cycles that die later. They never outnumber the rest."""
        gc.collect(1)
        if _are_few():
            gc.collect()
        if sys.getallocatedblocks() > 2 * self._needed:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._needed = sys.getallocatedblocks()


def _are_few() -> bool:
    """Of those that are not frozen."""
    return len(gc.get_objects()) < _FEW_OBJECTS


def take_apart(policy: Policy) -> None:
    """For one that nothing uses. A frozen cycle that still refers to it then keeps only a shell."""
    tables: list[Mapping[Any, Any]] = [policy.apps, policy.servers]
    tables[:0] = (table for app in policy.apps.values() for table in app.offers.values())
    for table in tables:
        # One at a time, so that other threads get their turns.
        while table:
            cast(dict[Any, Any], table).popitem()
