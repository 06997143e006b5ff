"""What models have answered, kept in the state folder so that no request is paid for twice."""

import hashlib
import re
from contextlib import suppress

from gateway.state import State

# The full stop tells a whole line from one that a crash cut short.
_LINE = re.compile(r"^([0-9a-f]{64}) (.*)\.$", re.MULTILINE)


def key_of(url: str, request: bytes) -> str:
    """The request holds the model, its parameters, the tools and the query, and no credential."""
    return hashlib.sha256(f"{url}\n".encode() + request).hexdigest()


class Answers:
    def __init__(self, state: State) -> None:
        state.cache.mkdir(exist_ok=True)
        self._path = state.cache / "answers.txt"
        self._known: dict[str, str] = {}
        with suppress(FileNotFoundError):
            self._known = dict(_LINE.findall(self._path.read_text("utf-8", "replace")))

    def get(self, key: str) -> str | None:
        """A tool's name, an empty text if the model called none, or None if it was not asked."""
        return self._known.get(key)

    def keep(self, key: str, name: str) -> str:
        """Of two answers to one request the first stands, so that the next run agrees with this."""
        if key not in self._known:
            self._known[key] = name
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"\n{key} {name}.")
        return self._known[key]
