"""Problems in a policy, each tied to its file and line."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gateway.errors import Finding

# The way to a value in the merged policy, such as ("apps", "docs", "callers", 0).
KeyPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True, order=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    place: Place
    message: str
    severity: str = "error"
    path: KeyPath = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {self.message}"


class PolicyError(Finding):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(problems)
        super().__init__("\n".join(map(str, self.problems)))


@dataclass
class Report:
    """Collects problems, so that one run shows them all."""

    places: dict[KeyPath, Place]
    problems: set[Problem] = field(default_factory=set)
    dropped: set[KeyPath] = field(default_factory=set)
    _above_dropped: set[KeyPath] = field(default_factory=set)

    def place_of(self, path: KeyPath) -> Place:
        while path not in self.places:
            path = path[:-1]
        return self.places[path]

    def problem(self, path: KeyPath, message: str, severity: str = "error") -> Problem:
        dotted = ".".join(step for step in path if isinstance(step, str))
        return Problem(self.place_of(path), f"{dotted}: {message}", severity, path)

    def add(self, path: KeyPath, message: str, severity: str = "error") -> None:
        self.problems.add(self.problem(path, message, severity))

    def drop(self, path: KeyPath) -> None:
        """Notes that a value was reported and left out, so that its absence is no second error."""
        self.dropped.add(path)
        self._above_dropped.update(path[:length] for length in range(len(path)))

    def close_gap(self, key: str, index: int) -> None:
        """An item has left a top-level list. Those after it move up, and keep their lines."""

        def moved(paths: Iterable[KeyPath]) -> Iterator[tuple[KeyPath, KeyPath]]:
            for path in paths:
                if (
                    path[:1] != (key,)
                    or not path[1:]
                    or type(path[1]) is str
                    or int(path[1]) < index
                ):
                    yield path, path
                elif path[1] != index:
                    yield path, (key, int(path[1]) - 1, *path[2:])

        self.places = {new: self.places[old] for old, new in moved(self.places)}
        self.dropped = {new for _, new in moved(self.dropped)}
        self._above_dropped = {new for _, new in moved(self._above_dropped)}

    def is_dropped(self, path: KeyPath) -> bool:
        return any(path[:length] in self.dropped for length in range(len(path) + 1))

    def is_whole(self, path: KeyPath, *keys: str) -> bool:
        """Whether these keys of an entry hold all that was written under them."""
        paths = ((*path, key) for key in keys)
        return not any(each in self._above_dropped or self.is_dropped(each) for each in paths)

    @property
    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)
