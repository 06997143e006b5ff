"""Ways to keep a running gateway from writing, and waiting for /readyz to notice."""

import resource
import sqlite3
from contextlib import closing, contextmanager

import httpx2

from tests.support.world import eventually


@contextmanager
def database(world):
    with closing(sqlite3.connect(world.state / "gateway.db", isolation_level=None)) as connection:
        yield connection


@contextmanager
def locked(world):
    with database(world) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def unwritable(world):
    with database(world) as connection:
        connection.execute(
            "CREATE TRIGGER full BEFORE INSERT ON audit_records "
            "BEGIN SELECT RAISE(FAIL, 'the disk is full'); END"
        )
        try:
            yield
        finally:
            connection.execute("DROP TRIGGER full")


@contextmanager
def no_file_grows(world):
    """Its log is a file too."""
    usual = resource.prlimit(world.gateway.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(world.gateway.pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    yield
    resource.prlimit(world.gateway.pid, resource.RLIMIT_FSIZE, usual)


def becomes(world, status):
    eventually(lambda: httpx2.get(f"{world.url}/readyz", trust_env=False).status_code == status)
