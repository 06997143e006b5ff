"""Where the log's lines go. One that is full or unread loses lines, and stops nothing."""

import logging
import os
import select
import stat
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

_MOST_WAITING_BYTES = 4 * 2**20
_FLUSH_SECONDS = 0.5


class Outlet(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        # A file has no reader to wait for, and what is in it survives a crash.
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self._pid: int | None = None
        self._is_mid_line = False
        # Each is counted by one thread alone.
        self._queued = self._taken = self._dropped = self._failed = self._reported = 0

    def emit(self, record: logging.LogRecord) -> None:
        if lost := self._dropped + self._failed - self._reported:
            notice = {"name": record.name, "levelname": "WARNING", "msg": "log_lines_lost"}
            if self._send(logging.makeLogRecord({**notice, "fields": {"count": lost}})):
                self._reported += lost
        if not self._send(record):
            self._dropped += 1

    def _send(self, record: logging.LogRecord) -> bool:
        try:
            line = self.format(record).encode() + b"\n"
        except (ValueError, TypeError, RecursionError):
            return False
        if self._is_file:
            return self._write(line)
        # A fork takes no thread along.
        if self._pid != os.getpid():
            self._pid, self._queued = os.getpid(), self._taken
            self._lines: SimpleQueue[bytes] = SimpleQueue()
            threading.Thread(target=self._keep_writing, name="log", daemon=True).start()
        if self._queued - self._taken > _MOST_WAITING_BYTES:
            return False
        self._queued += len(line)
        self._lines.put(line)
        return True

    def _keep_writing(self) -> None:
        poll = select.poll()
        poll.register(self._descriptor, select.POLLOUT)
        while line := self._lines.get():
            # Whoever shares the descriptor may have made it non-blocking.
            poll.poll()
            self._failed += not self._write(line)
            self._taken += len(line)

    def _write(self, line: bytes) -> bool:
        rest = b"\n" + line if self._is_mid_line else line
        with suppress(OSError):
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
                self._is_mid_line = bool(rest)
        return not rest

    def flush(self) -> None:
        deadline = time.monotonic() + _FLUSH_SECONDS
        while self._pid == os.getpid() and self._taken < self._queued:
            if time.monotonic() > deadline:
                return
            time.sleep(0.005)
