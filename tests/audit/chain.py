"""A small trail of two writers, and ways to tamper with it in the database and in an export."""

import json
from contextlib import closing

from gateway.audit import entries, reading
from gateway.audit.records import INDEXED, Record, link, records
from gateway.cli.books import open_books
from gateway.store.database import Database

COLUMNS = (*INDEXED, "body", "hash")


def scanned(database, query, spell=reading.as_json):
    with database.snapshot() as connection:
        return list(spell(reading.scan(connection, query)))


def call(number, **more):
    time = f"2020-01-{number:02}T00:00:00.000Z"
    fields = {"id": f"r{number}", "time": time, "kind": "call", "arguments": {"file": "payröll"}}
    return Record(**fields | more)


def write(world, *records):
    """As a writer of its own."""
    with open_books(world.storage(), create=True) as books:
        books.trail.write(list(records))


def write_eight(world):
    """The fourth is a second writer's only record, and the fifth a checkpoint."""
    with open_books(world.storage(), create=True) as books:
        books.trail.write([call(1), call(2), call(3)])
        write(world, call(4))
        books.trail.write([call(5, kind="checkpoint", arguments=None), *map(call, (6, 7, 8))])


def execute(world, script):
    for statement in filter(str.strip, script.split(";")):
        world.sql(statement.replace(":", r"\:"))


def exported(world):
    return [
        line(*row) for row in world.sql("SELECT body, hash FROM audit_records ORDER BY position")
    ]


def line(body, hash_):
    return f'{body[:-1]},"hash":"{hash_}"}}'


def store(world, lines):
    """Makes these the database's records, with columns and positions to match."""
    rows = [
        (*map(json.loads(body).get, INDEXED), body, hash_)
        for body, hash_ in entries.exported(lines)
    ]
    with closing(Database(world.place)) as database, database.transaction() as connection:
        connection.execute(records.delete())
        for row in rows:
            connection.execute(records.insert(), dict(zip(COLUMNS, row, strict=True)))


def rechained(lines):
    """Numbered and hashed again, as anyone can do."""
    done, hash_ = [], ""
    for seq, (body, _) in enumerate(entries.exported(lines), 1):
        body = body.rpartition('"seq":')[0] + f'"seq":{seq}}}'
        hash_ = link(hash_, body.encode())
        done.append(line(body, hash_))
    return done


def edited(lines, seq, old="payröll", new="recipes"):
    assert old in lines[seq - 1]
    return [each.replace(old, new) if n == seq else each for n, each in enumerate(lines, 1)]


def picked(lines, order):
    return [lines[int(seq) - 1] for seq in order]


def verdict(world, *options, status=1):
    return json.loads(world.run("audit", "verify", "--json", *options, status=status).stdout)


def second(assignment):
    return f"UPDATE audit_records SET {assignment} WHERE position = 2"


DAMAGE = {
    "edited column": (second("subject = 'bo'"), "Record 2 (r2) was edited"),
    "column that is not UTF-8": (second("id = CAST(x'ff1b' AS TEXT)"), "was edited"),
    "hash as a blob": (second("hash = CAST(hash AS BLOB)"), "was edited"),
    "body as a blob": (second("body = CAST(body AS BLOB)"), "not a record"),
    "body of another shape": (second("body = '{\"a\":1}'"), "not a record"),
    "body that is not UTF-8": (second("body = CAST(x'7bff7d' AS TEXT)"), "not a record"),
    "removed seal": ("DELETE FROM audit_head", "seal"),
    "seal as a blob": ("UPDATE audit_head SET seal = x'00'", "seal"),
    "number as text": ("UPDATE audit_head SET seq = 'five'", "seal"),
    "checkpoint in place of the seal": (
        "UPDATE audit_head SET (seq, time, hash, seal) = (SELECT 4, body ->> '$.detail.time', "
        "body ->> '$.detail.hash', body ->> '$.detail.signature' FROM audit_records "
        "WHERE position = 5); DELETE FROM audit_records WHERE position > 4",
        "seal",
    ),
}
