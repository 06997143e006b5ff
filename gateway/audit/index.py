"""An index of the trail, in blocks of consecutive records. A call's commit does no work for it.

It only says where to look. What no block covers is read in full, and every candidate is judged by
the query itself, so an index that lags costs time and never an answer.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sql

from gateway.audit import postings
from gateway.audit.query import FACETS, Query, searchable, words_of
from gateway.audit.records import records
from gateway.store.database import metadata

blocks = sql.Table(
    "audit_blocks",
    metadata,
    sql.Column("first", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("last", sql.BigInteger, nullable=False),
    *(sql.Column(name, sql.Text, nullable=False) for name in ("earliest", "latest")),
    *(sql.Column(name, sql.LargeBinary, nullable=False) for name in ("fields", "words")),
)
minutes = sql.Table(
    "audit_minutes",
    metadata,
    *(sql.Column(name, sql.BigInteger, primary_key=True) for name in ("minute", "block")),
    *(sql.Column(name, sql.Integer, nullable=False) for name in ("allowed", "asked", "refused")),
)

# Terms among the fields, for records whose words are not indexed, or nothing at all.
LONG, DAMAGED = "long", "damaged"
_CANDIDATES_AT_ONCE = 200


class Extent(NamedTuple):
    """The trail's first and last position, and the part between them that blocks cover."""

    first: int
    last: int
    covered: range

    def uncovered(self) -> tuple[sql.ColumnElement[bool], sql.ColumnElement[bool]]:
        return records.c.position < self.covered.start, records.c.position >= self.covered.stop


def extent(connection: sql.Connection) -> Extent:
    ends = (sql.select(end(records.c.position)) for end in (sql.func.min, sql.func.max))
    first, last = (connection.scalar(end) or 0 for end in ends)
    start = connection.scalar(sql.select(sql.func.min(blocks.c.first)))
    if start is None:
        return Extent(first, last, range(first, first))
    end = connection.scalar(sql.select(blocks.c.last).order_by(blocks.c.first.desc()).limit(1))
    return Extent(first, last, range(start, (end or 0) + 1))


def field_term(name: str, value: str) -> str:
    return f"{name}={value[:200]!a}"


def stretches(
    connection: sql.Connection, query: Query, before: int | None
) -> Generator[sql.ColumnElement[bool], None, None]:
    """Conditions on position, newest first, which together take in every match."""
    if query.id is not None:
        yield sql.true()
        return
    whole = extent(connection)
    older, newer = whole.uncovered()
    yield newer
    terms = [field_term(n, value) for n in FACETS if (value := getattr(query, n)) is not None]
    needles = " ".join([*query.needles, searchable([query.call])])
    # The longest is likely the rarest. A lone comma also stands between fields, in no word.
    words = sorted(set(words_of(needles)) - {","}, key=len, reverse=True)
    wanted = sql.select(
        blocks.c.first, blocks.c.last, blocks.c.fields, blocks.c.words if words else sql.null()
    ).where(
        blocks.c.first >= whole.covered.start,
        blocks.c.first < (whole.covered.stop if before is None else before),
        blocks.c.latest >= (query.since or ""),
        sql.true() if query.until is None else blocks.c.earliest < query.until,
    )
    newest_first = wanted.order_by(blocks.c.first.desc()).execution_options(yield_per=1)
    with connection.execute(newest_first) as rows:
        for first, last, fields, packed in rows:
            if (places := _candidates(fields, terms, packed or b"", words)) is None:
                yield records.c.position.between(first, last)
                continue
            positions = [first + place for place in sorted(places, reverse=True)]
            for at in range(0, len(positions), _CANDIDATES_AT_ONCE):
                yield records.c.position.in_(positions[at : at + _CANDIDATES_AT_ONCE])
    yield older


def _candidates(
    fields: bytes, terms: list[str], packed: bytes, words: list[str]
) -> set[int] | None:
    """None when nothing narrows the block down."""
    if not postings.is_whole(fields) or (words and not postings.is_whole(packed)):
        return None

    def each() -> Iterator[Sequence[int]]:
        for term in terms:
            yield postings.having(fields, term)
        for word in words:
            yield (*postings.within(packed, word), *postings.having(fields, LONG))

    found = None
    for places in each():
        if not (found := set(places) if found is None else found.intersection(places)):
            break
    return None if found is None else found.union(postings.having(fields, DAMAGED))
