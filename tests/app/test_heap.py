import gc
import sys
import weakref

import pytest

from gateway.app.heap import Heap


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def heap():
    threshold = gc.get_threshold()
    yield Heap()
    gc.unfreeze()
    gc.set_threshold(*threshold)


def test_what_lived_through_the_reload_of_a_small_policy_is_freed_by_the_next(heap):
    cycle = Cycle()
    with heap.growing():
        watch = weakref.ref(cycle)
    del cycle
    with heap.growing():
        assert watch() is None


def test_a_large_policy_is_kept_from_the_collector(heap):
    with heap.growing():
        policy = [[] for _ in range(50_000)]
    assert len(gc.get_objects()) < len(policy) / 10


def test_frozen_cycles_are_freed_once_the_heap_has_doubled(heap):
    with heap.growing():
        cycle = Cycle()
        cycle.load = [[] for _ in range(50_000)]
    watch = weakref.ref(cycle)
    del cycle
    with heap.growing():
        assert watch() is not None
        growth = [object() for _ in range(sys.getallocatedblocks())]
    with heap.growing():
        assert watch() is None
    del growth
