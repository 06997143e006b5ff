"""The letters that one replica has written and that have not been read yet. Pure."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping

# The gateway's own letters are charged to this name.
NOBODY = ""
_MOST_BYTES, _MOST_OF_A_CALLER = 64 * 2**20, 8 * 2**20
# What a row costs besides its content.
_OVERHEAD = 500


class Backlog:
    def __init__(self) -> None:
        # By recipient: each letter's number, caller and size, oldest first.
        self._letters: defaultdict[str, deque[tuple[int, str, int]]] = defaultdict(deque)
        self._of_caller: Counter[str] = Counter()
        self._total = 0

    def has_room(self, caller: str) -> bool:
        is_within_share = caller == NOBODY or self._of_caller[caller] < _MOST_OF_A_CALLER
        return is_within_share and self._total < _MOST_BYTES

    def add(self, recipient: str, number: int, caller: str, size: int) -> None:
        self._letters[recipient].append((number, caller, size := size + _OVERHEAD))
        self._of_caller[caller] += size
        self._total += size

    def settle(self, last_sent: int, first_unread: Mapping[str, int]) -> None:
        """Forgets those that were sent and are stored no longer."""
        for recipient, letters in list(self._letters.items()):
            while letters and letters[0][0] < first_unread.get(recipient, last_sent + 1):
                _, caller, size = letters.popleft()
                self._total -= size
                if left := self._of_caller.pop(caller) - size:
                    self._of_caller[caller] = left
            if not letters:
                del self._letters[recipient]
