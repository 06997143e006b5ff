"""`evals/<app>.score.json`: the accepted score, written to be read in a pull request."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from gateway.curation.evaluation import cases
from gateway.protocol import jsontext
from gateway.text import escape_invisible

FORMAT = 1
SUFFIX = ".score.json"
# How many choices are looked at.
DEPTH = 5


class Method(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What chose the tools. Scores are comparable only where all of this is equal."""

    kind: Literal["ranker", "model"]
    name: str
    api: str | None = None
    endpoint: str | None = None
    parameters: dict[str, Any] | None = None
    # For a model in an app with `search`: the ranker that found what it chose from.
    search: str | None = None

    def __str__(self) -> str:
        if self.kind == "ranker":
            return f"the ranker `{self.name}`"
        after = f", after a search by `{self.search}`" if self.search else ""
        how = f"{self.api} API, {json.dumps(self.parameters, sort_keys=True)}"
        return f"the model `{self.name}` at {self.endpoint} ({how}){after}"


class Result(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # Which choice the right tool was, from 1. None when it was not among the first DEPTH.
    rank: int | None
    # As SERVER.TOOL, which outlasts a rename. For a tool that is not served, as it was written.
    tool: str
    query: str

    def is_within(self, depth: int) -> bool:
        return self.rank is not None and self.rank <= depth


class Score(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: int
    method: Method
    top1: float
    top5: float
    served_sha256: str
    cases_sha256: str
    # What `--allow-worse` overrode, for the reviewer to see.
    accepted_despite: list[str]
    results: list[Result]


def hits(results: Sequence[Result], depth: int) -> int:
    return sum(result.is_within(depth) for result in results)


def share(results: Sequence[Result], depth: int) -> float:
    return hits(results, depth) / len(results)


def path_of(policies: Path, app: str) -> Path:
    return cases.folder_of(policies) / f"{app}{SUFFIX}"


def read(policies: Path, app: str) -> Score | None:
    """None when no score is recorded. Raises PolicyError on a file that `write` did not leave."""
    path = path_of(policies, app)
    try:
        return _parse(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        cure = f"Restore it from git, or run `gateway eval {app} --accept --allow-worse`."
        raise cases.unusable(path, f"The recorded score cannot be used: {error}. {cure}") from None


def _parse(text: str) -> Score:
    value = jsontext.parse(text.encode())
    if isinstance(value, dict) and value.get("format") != FORMAT:
        raise ValueError(f"this version reads scores of format {FORMAT} only")
    try:
        score = msgspec.convert(value, Score)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    results = score.results
    if not results or (score.top1, score.top5) != (share(results, 1), share(results, DEPTH)):
        raise ValueError("its figures do not match its results")
    return score


def write(policies: Path, app: str, score: Score) -> Path:
    """One sorted line for each case, so that a diff shows just the cases that moved."""
    head = msgspec.to_builtins(score)
    results = sorted(head.pop("results"), key=lambda result: (result["tool"], result["query"]))
    lines = ",\n".join(f"    {json.dumps(result, ensure_ascii=False)}" for result in results)
    opening = json.dumps(head, indent=2, ensure_ascii=False).removesuffix("\n}")
    text = escape_invisible(f'{opening},\n  "results": [\n{lines}\n  ]\n}}\n')
    path = path_of(policies, app)
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text, encoding="utf-8")
    return draft.replace(path)
