"""Records as CSV in which nothing that a caller wrote can run, or leave its cell.

It is for reading. Unlike JSON Lines it may alter a value, and it cannot be verified.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any

from gateway.audit.records import Record
from gateway.protocol import jsontext
from gateway.text import escape_invisible, visible

_NAMES = (
    *("kind", "subject", "issuer", "app", "method", "server", "tool"),
    *("decision", "reason", "approver", "approval", "conversation", "policy"),
)
COLUMNS = ("seq", "time", "id", "call", *_NAMES, "arguments", "detail")
# Excel holds 32,767 UTF-16 units in a cell, and spills the rest into a new row.
LONGEST_CELL = 32_000
_CUT = " [cut: the whole is in the JSON Lines export]"
_LONGEST_REMEMBERED = 200

# Some programs take the full-width signs for these too.
_FORMULA = r"""[ "]*[-=+@\uff0d\uff1d\uff0b\uff20]"""
# A long number, as some providers' subjects are, would be rounded.
_MISREAD = re.compile(rf"{_FORMULA}|[0-9]{{16,}}$")
# Where lists are separated by semicolons, a cell begins after each, quoted or not.
_AFTER_SEMICOLON = re.compile(rf";(?={_FORMULA})")
_names = attrgetter(*_NAMES)


class _Echo:
    write = str


def rows(records: Iterable[Record]) -> Iterator[str]:
    """Lines without their ends. The first is the header, after the mark that tells Excel UTF-8."""
    row = csv.writer(_Echo, quoting=csv.QUOTE_ALL, lineterminator="").writerow
    yield "\ufeff" + row(COLUMNS)
    for record in records:
        own = map(_text, (record.time, record.id, record.call or ""))
        names = [
            name and (_name if len(name) < _LONGEST_REMEMBERED else _text)(name)
            for name in _names(record)
        ]
        yield row((record.seq, *own, *names, _json(record.arguments), _json(record.detail)))


def _text(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = visible(text)
    return _fit(_AFTER_SEMICOLON.sub(";'", text) if ";" in text else text)


_name = lru_cache(maxsize=4096)(_text)


def _json(value: Any) -> str:
    """Stays the same JSON, unless it is cut."""
    if value is None:
        return ""
    text = jsontext.encode(value).decode()
    if not text.isascii() or "\x7f" in text:
        text = escape_invisible(text)
    return _fit(_AFTER_SEMICOLON.sub(r"\\u003b", text) if ";" in text else text)


def _fit(text: str) -> str:
    if len(text) > LONGEST_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * LONGEST_CELL:
        text = units[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT
    return f"'{text}" if _MISREAD.match(text) else text
