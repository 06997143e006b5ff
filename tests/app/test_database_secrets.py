"""The database's password and key rotate under a running gateway. Its address does not."""

import secrets

import pytest

from tests.support.hosts import reason
from tests.support.world import eventually


@pytest.mark.slow
def test_a_new_password_and_key_are_taken_up_and_another_database_is_not(postgres_world):
    world, cluster = postgres_world, postgres_world.cluster
    url, key = world.folder / "url", world.folder / "key"
    url.write_text(first := world.env["DATABASE_URL"])
    key.write_text(world.env["DATABASE_KEY"])
    references = f"database: ${{file:{url}}}\ndatabase_key: ${{file:{key}}}\n"
    (world.policies / "database.yaml").write_text(references)
    world.start({"one": world.scripted().entry()})
    host = world.host()

    url.write_text(first.replace(cluster.password, "not-the-password"))
    eventually(lambda: "reload_failed" in world.log())
    url.write_text(cluster.create())
    eventually(lambda: world.log().count('"reload_failed"') == 2)
    assert reason(host.call("read")) is None

    url.write_text(first)
    world.run("keys", "add-secret", input=(new_key := secrets.token_hex(32)))
    reloads, password = eventually(lambda: world.log().count('"reloaded"')), secrets.token_hex()
    try:
        cluster.execute(f"ALTER ROLE gateway PASSWORD '{password}'")
        url.write_text(first.replace(cluster.password, password))
        key.write_text(new_key)
        eventually(lambda: world.log().count('"reloaded"') > reloads)
        world.run("keys", "drop-secrets")
        world.run("keys", "rotate", "--now")
        cluster.stop()
        cluster.start()
        assert reason(world.host().call("read")) is None
        assert host.post(host.message("tools/list")).status_code == 401
    finally:
        cluster.execute(f"ALTER ROLE gateway PASSWORD '{cluster.password}'")
    assert password not in world.log()
