"""Derived keys and seals are stored formats: these vectors never change within a format."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies

from gateway.errors import GatewayError
from gateway.keys import BrokenSeal, Keys
from gateway.state import State

KEYS = Keys(bytes(range(32)))
AUDIT_SEED = "42e1a1cff27137948d131f6c4c9048430c715cef9abe9ee815abf42096f7315d"
TOKEN_SCALAR = 0x1D0CB2675B2626B7176EB3649ACF7D5C44CBC88A54EC94A5BD6B2D6D5FFF689B
SEAL = "AQAAAAAAAAAAAAAAALl_w18Jbp2RscjgXnmP6t0vappjO-nNSgryU5MSTA"


def test_keys_derive_as_they_always_have():
    assert KEYS.audit.private_bytes_raw().hex() == AUDIT_SEED
    assert KEYS.tokens.private_numbers().private_value == TOKEN_SCALAR


def test_a_stored_seal_still_opens():
    assert KEYS.unseal(SEAL, "ticket", "42") == {"a": [1, "é"]}


def test_one_value_never_seals_alike_twice():
    seals = {KEYS.seal("value", "here") for _ in range(3)}
    assert [KEYS.unseal(seal, "here") for seal in seals] == ["value"] * 3


@pytest.mark.parametrize("context", [(), ("ticket", "43"), ("ticket42",), ("ticket", "42", "")])
def test_a_seal_opens_in_no_other_context(context):
    with pytest.raises(BrokenSeal):
        KEYS.unseal(SEAL, *context)


def test_a_seal_opens_with_no_other_key():
    with pytest.raises(BrokenSeal):
        Keys(bytes(32)).unseal(SEAL, "ticket", "42")


@given(strategies.integers(0, len(SEAL)), strategies.integers(0, 60), strategies.text(max_size=3))
def test_no_edit_of_a_seal_opens(start, length, text):
    if (edited := SEAL[:start] + text + SEAL[start + length :]) != SEAL:
        with pytest.raises(BrokenSeal):
            KEYS.unseal(edited, "ticket", "42")


def test_racing_first_uses_agree_on_one_secret(tmp_path):
    state = State(tmp_path / "new" / "state")
    with ThreadPoolExecutor(8) as pool:
        seeds = set(pool.map(lambda _: Keys.of(state).audit.private_bytes_raw(), range(8)))
    assert len(seeds) == 1
    assert sorted(path.name for path in state.folder.iterdir()) == [".gitignore", "keys.json"]


@pytest.mark.sqlite
def test_only_its_owner_can_read_the_state(world):
    world.state.mkdir(mode=0o755)
    world.start({"one": world.scripted().entry()})
    world.host().tools()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in world.state.iterdir()}
    assert stat.S_IMODE(world.state.stat().st_mode) == 0o700
    assert {"keys.json", "gateway.db", "gateway.db-wal"} <= modes.keys()
    assert set(modes.values()) == {0o600}


@pytest.mark.parametrize(
    "damage",
    [
        *(b"", b"\xff\x00", b"[]", b"{}", b'{"format": 1, "secret": 7}'),
        b'{"format": 1, "secret": "00ff"}',
        json.dumps({"format": 2, "secret": "00" * 32}).encode(),
    ],
)
def test_a_damaged_key_file_is_reported_and_never_replaced(tmp_path, damage):
    state = State(tmp_path)
    state.keys_file.write_bytes(damage)
    with pytest.raises(GatewayError, match="Restore it from a backup"):
        Keys.of(state)
    assert state.keys_file.read_bytes() == damage
