import pytest

from gateway.search.cache import cached


def test_a_value_is_computed_once_for_each_key(tmp_path):
    folder = tmp_path / "not/yet"
    assert cached(folder, b"a", lambda: b"first") == b"first"
    assert cached(folder, b"b", lambda: b"second") == b"second"
    assert cached(folder, b"a", lambda: b"third") == b"first"


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[:-1], lambda old: old.replace(b"first", b"worst")]
)
def test_a_damaged_entry_is_a_miss_and_is_mended(tmp_path, damage):
    cached(tmp_path, b"a", lambda: b"first")
    [entry] = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached(tmp_path, b"a", lambda: b"second") == b"second"
    assert cached(tmp_path, b"a", lambda: b"third") == b"second"


def test_an_entry_under_another_keys_name_is_a_miss(tmp_path):
    for key in (b"a", b"b"):
        cached(tmp_path / key.decode(), key, lambda: b"first")
    [a], [b] = (tmp_path / "a").iterdir(), (tmp_path / "b").iterdir()
    a.replace(b)
    assert cached(tmp_path / "b", b"b", lambda: b"second") == b"second"


def test_a_folder_that_cannot_be_made_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert cached(tmp_path / "file", b"a", lambda: b"value") == b"value"
