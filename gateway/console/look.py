"""How the console spells times, numbers and text of several lines."""

import json
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import groupby

from markupsafe import Markup

from gateway.approvals.deciding import as_shown
from gateway.audit.records import Record
from gateway.authserver import pages
from gateway.telemetry import timestamp
from gateway.text import counted, visible

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


def _moment(when: float | str) -> str:
    """Of seconds, or of a record's time."""
    return (when if isinstance(when, str) else timestamp(when))[:19].replace("T", " ")


def _relative(when: float | str) -> str:
    try:
        at = datetime.fromisoformat(when).timestamp() if isinstance(when, str) else when
    except ValueError:
        # The page must still open when a record has been tampered with.
        return _moment(when)
    ahead = at - time.time()
    for seconds, unit in _UNITS:
        if abs(ahead) >= seconds:
            span = f"{round(abs(ahead) / seconds)} {unit}"
            return f"in {span}" if ahead > 0 else f"{span} ago"
    return "within a minute" if ahead > 0 else "just now"


def _lines(text: str) -> Markup:
    """Keeps line breaks, which everywhere else are spelled out with the other invisible text."""
    return Markup("\n").join(map(visible, text.split("\n")))


def _brief(value: object, longest: int | None = 160) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if longest is None or len(text) <= longest else f"{text[:longest]}…"


def _pairs(detail: Mapping[str, object]) -> str:
    named = (f"{key}: {_brief(value, 60)}" for key, value in detail.items() if key != "event")
    return " · ".join([*([str(detail["event"])] if "event" in detail else []), *named])


def _by_day(records: Iterable[Record]) -> list[tuple[str, list[Record]]]:
    return [(day, list(each)) for day, each in groupby(records, lambda record: record.time[:10])]


def _prose(sentence: str) -> Markup:
    """The gateway's own sentences put names between backticks."""
    parts = enumerate(visible(sentence).split("`"))
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else part for n, part in parts)


LOOK = pages.Look(
    "gateway.console",
    "console.css",
    "form-action 'self'",
    "connect-src 'self'",
    script="console.js",
)
LOOK.templates.filters.update(
    moment=_moment,
    relative=_relative,
    lines=_lines,
    brief=_brief,
    pairs=_pairs,
    by_day=_by_day,
    shown=as_shown,
    prose=_prose,
    json=lambda value: _lines(as_shown(value)),
    number="{:,}".format,
    counted=counted,
)
