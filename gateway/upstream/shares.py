"""Room that several parties use, shared so that none can take all of it. Pure.

A party may hold three times what it leaves free. Alone, it gets three quarters; the next gets three
quarters of the rest; and one that holds nothing may have whatever is there.
"""

from collections import Counter

_HELD_FOR_EACH_FREE = 3


def may_take(amount: int, held: int, free: int) -> bool:
    return amount <= free and (not held or held + amount <= _HELD_FOR_EACH_FREE * (free - amount))


class Shares:
    def __init__(self) -> None:
        self.total = 0
        self._held: Counter[str] = Counter()

    def take(self, party: str, most: int, amount: int = 1) -> bool:
        if not may_take(amount, self._held[party], most - self.total):
            return False
        self._held[party] += amount
        self.total += amount
        return True

    def give_back(self, party: str, amount: int = 1) -> None:
        self.total -= amount
        if left := self._held.pop(party) - amount:
            self._held[party] = left
