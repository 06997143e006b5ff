"""Keeps on disk what is slow to compute. Whatever goes wrong with the disk is only a miss."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

_SEAL_BYTES = sha256().digest_size


def cached(folder: Path, key: bytes, compute: Callable[[], bytes]) -> bytes:
    path = folder / sha256(key).hexdigest()
    with suppress(OSError):
        stored = path.read_bytes()
        value = stored[_SEAL_BYTES:]
        # The seal also gives away a file that another process is writing, so nothing is locked.
        if stored[:_SEAL_BYTES] == _seal(key, value):
            return value
    value = compute()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(_seal(key, value) + value)
    return value


def _seal(key: bytes, value: bytes) -> bytes:
    return sha256(key + value).digest()
