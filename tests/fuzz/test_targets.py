"""Keeps the fuzz targets in step with the parsers, and needs no fuzzer."""

import random

import pytest

from tests.fuzz.mutating import mutated
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_its_seeds_and_a_few_mutations(name):
    (function, seeds), dice = TARGETS[name], random.Random(1)
    for seed in seeds[:5]:
        function(seed)
        for _ in range(5):
            function(mutated(seed, dice, lambda text: text[::-1]) or seed[: len(seed) // 2])
