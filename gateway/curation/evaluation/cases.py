"""`evals/<app>.jsonl`: requests, each with the tool that answers it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gateway import canonical
from gateway.protocol import jsontext
from gateway.syntax.problems import Place, PolicyError, Problem

SUFFIX = ".jsonl"
_CURE = 'Write one {"query": "...", "tool": "..."} on each line.'


class Case(NamedTuple):
    query: str
    tool: str
    place: Place


def folder_of(policies: Path) -> Path:
    return policies / "evals"


def path_of(policies: Path, app: str) -> Path:
    return folder_of(policies) / f"{app}{SUFFIX}"


def read(path: Path) -> list[Case]:
    """Raises PolicyError with every bad line. Other keys on a line are the author's own."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise unusable(path, f"It cannot be read: {error.strerror}. {_CURE}") from None
    except UnicodeError:
        raise unusable(path, "It is not UTF-8 text. Save it as UTF-8.") from None
    if text.lstrip().startswith("["):
        raise unusable(path, f"It is a JSON array. {_CURE}")
    cases, problems = [], []
    # Not `splitlines`, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith(("#", "//")):
            place = Place(str(path), number)
            try:
                cases.append(_parse(line, place))
            except ValueError as error:
                problems.append(Problem(place, f"{error}. {_CURE}"))
    if problems:
        raise PolicyError(problems)
    if not cases:
        raise unusable(path, f"It has no cases. {_CURE}")
    return cases


def _parse(line: str, place: Place) -> Case:
    try:
        value = jsontext.parse(line.encode())
    except ValueError as error:
        raise ValueError(f"It is not JSON: {str(error).replace('line 1 ', '')}") from None
    for key in ("query", "tool"):
        text = value.get(key) if isinstance(value, dict) else None
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"It has no text under `{key}`")
    return Case(value["query"].strip(), value["tool"].strip(), place)


def digest(cases: Iterable[Case]) -> str:
    """Neither the order of the lines nor the way the file was saved changes it."""
    return canonical.digest(sorted((case.query, case.tool) for case in cases))


def unusable(path: Path, message: str) -> PolicyError:
    return PolicyError([Problem(Place(str(path), 1), message)])
