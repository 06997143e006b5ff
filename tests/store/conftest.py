from contextlib import closing

import pytest

from gateway.store.database import Database
from tests.support.world import World


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def either(request, tmp_path):
    """A world on each kind of database."""
    cluster = request.getfixturevalue("cluster") if request.param == "postgresql" else None
    with closing(World(tmp_path, cluster)) as world:
        yield world


@pytest.fixture
def database(either):
    """It has a table `t` to play with."""
    with closing(either.storage().open()[0]) as database:
        with database.transaction() as connection:
            connection.exec_driver_sql("CREATE TABLE t (n BIGINT, x DOUBLE PRECISION, s TEXT)")
        yield database


@pytest.fixture
def other(either, database):
    """The same database, as another process has it."""
    with closing(Database(either.place)) as other:
        yield other
