"""Structured logs: one JSON object on each line of standard error, with secrets redacted.

Every command imports this, so metrics and traces are modules that it does not import.
"""

import logging
import sys
import time
import traceback
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from gateway.protocol import jsontext
from gateway.redaction import Redactor
from gateway.telemetry.outlet import Outlet
from gateway.text import escape_invisible

_logger = logging.getLogger("gateway")
_logger.addHandler(logging.NullHandler())


def timestamp(seconds: float) -> str:
    """RFC 3339 in UTC. It has one width, so that text order is time order."""
    whole, milliseconds = divmod(int(seconds * 1000), 1000)
    return f"{_to_the_second(whole)}.{milliseconds:03d}Z"


@lru_cache(maxsize=1)
def _to_the_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]


def info(event: str, **fields: Any) -> None:
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: Any) -> None:
    _logger.warning(event, extra={"fields": fields})


def error(event: str, cause: BaseException, **fields: Any) -> None:
    _logger.error(event, exc_info=cause, extra={"fields": fields})


class Budget:
    """Caps how often something that others can provoke is written down."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._left = 0
        self._renews = 0.0

    def allows(self) -> bool:
        if (now := time.monotonic()) >= self._renews:
            self._left, self._renews = self._per_minute, now + 60
        self._left -= 1
        return self._left >= 0


class _JsonLines(logging.Formatter):
    def __init__(self, redactor: Redactor) -> None:
        super().__init__()
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {"logger": record.name}),
        }
        if record.exc_info and record.exc_info[1]:
            line["error"] = "".join(traceback.format_exception(record.exc_info[1]))
        return escape_invisible(jsontext.encode(self._redactor.value(line)).decode())


def start_logging(redactor: Redactor) -> None:
    handler = Outlet(sys.stderr.fileno())
    handler.setFormatter(_JsonLines(redactor))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)
