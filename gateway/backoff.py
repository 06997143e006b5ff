"""How long to wait before trying again something that nobody is waiting for."""

import random
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

_FIRST_SECONDS = 0.5
_LONGEST_SECONDS = 30


class Backoff:
    def __init__(self) -> None:
        self._pause = _FIRST_SECONDS
        self._last = time.monotonic()

    def next(self) -> float:
        """Doubles, with jitter. An attempt that lasted a good while starts it afresh."""
        now = time.monotonic()
        if now - self._last > self._pause + _LONGEST_SECONDS:
            self._pause = _FIRST_SECONDS
        pause, self._last = self._pause, now
        self._pause = min(2 * pause, _LONGEST_SECONDS)
        return pause * random.uniform(0.5, 1)


def retry_after(header: str) -> float:
    """The seconds that it asks for, as a number or a date (RFC 9110, section 10.2.3). Else 0."""
    if header.isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(header):
            return max(0, mktime_tz(date) - time.time())
    return 0
