"""Writers take turns at a file, across threads and processes, in about the order of asking.

SQLite's own waiting is to sleep for up to 100 ms and try again, which lets a busy process starve
the others. Here the kernel wakes the next one at once.
"""

import fcntl
import os
import threading
import time
import weakref
from concurrent.futures import Future, InvalidStateError, wait
from pathlib import Path


class Turns:
    def __init__(self, path: Path) -> None:
        # Whoever is next holds the porch, so the one that leaves cannot go straight back in.
        self._porch, self._room = (
            os.open(f"{path}-{name}", os.O_RDWR | os.O_CREAT, 0o600) for name in ("next", "turn")
        )
        # Not at the database's `close`, which a thread that holds or awaits a turn may outlive.
        for descriptor in (self._porch, self._room):
            weakref.finalize(self, os.close, descriptor)
        # A file lock is shared by all threads of a process, so they first take this one.
        self._own = threading.Lock()

    def take(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        if not self._own.acquire(timeout=seconds):
            return False
        try:
            self._enter(fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return self._queue(deadline)
        except OSError:
            self._own.release()
            raise
        return True

    def leave(self) -> None:
        fcntl.flock(self._room, fcntl.LOCK_UN)
        self._own.release()

    def _enter(self, how: int) -> None:
        fcntl.flock(self._porch, how)
        try:
            fcntl.flock(self._room, how)
        finally:
            fcntl.flock(self._porch, fcntl.LOCK_UN)

    def _queue(self, deadline: float) -> bool:
        """`flock` has no deadline, so a thread waits in it, and passes on a turn that is late."""
        turn: Future[None] = Future()

        def stand() -> None:
            self._enter(fcntl.LOCK_EX)
            try:
                turn.set_result(None)
            except InvalidStateError:
                self.leave()

        threading.Thread(target=stand, name="turn", daemon=True).start()
        wait([turn], deadline - time.monotonic())
        return not turn.cancel()
