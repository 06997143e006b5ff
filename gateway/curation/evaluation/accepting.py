"""Whether a new score may replace the recorded one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gateway.curation.evaluation import scores
from gateway.curation.evaluation.scores import DEPTH, Result, Score, hits, share
from gateway.syntax.problems import PolicyError
from gateway.text import counted


def compare(policies: Path, app: str, new: Score) -> tuple[Score | None, list[str]]:
    """The recorded score, and each reason why the new one may be worse."""
    try:
        old = scores.read(policies, app)
    except PolicyError:
        return None, ["The recorded score is damaged, so nothing can be compared with it."]
    return old, list(_objections(old, new)) if old else []


def _objections(old: Score, new: Score) -> Iterator[str]:
    if old.method != new.method:
        yield f"The recorded score is by {old.method}, so the two cannot be compared."
        return
    # Deleting or relabelling the cases that a change loses would otherwise hide the loss.
    if gone := Counter(map(_case, old.results)) - Counter(map(_case, new.results)):
        tool, query = min(gone)
        yield (
            f"{counted(gone.total(), 'recorded case')} went or changed, "
            f'such as "{query}" for `{tool}`.'
        )
    now = {_case(result): result for result in new.results}
    before = [result for result in old.results if _case(result) in now]
    after = [now[_case(result)] for result in before]
    for depth in (1, DEPTH):
        if share(new.results, depth) < share(old.results, depth):
            was, is_now = _fraction(old.results, depth), _fraction(new.results, depth)
            yield f"Top-{depth} fell from {was} to {is_now}."
        elif hits(after, depth) < hits(before, depth):
            # Easy new cases would otherwise make up for it.
            was, is_now = _fraction(before, depth), _fraction(after, depth)
            yield f"On the recorded cases, top-{depth} fell from {was} to {is_now}."


def _case(result: Result) -> tuple[str, str]:
    return result.tool, result.query


def _fraction(results: Sequence[Result], depth: int) -> str:
    return f"{hits(results, depth):,} of {len(results):,}"


def record(policies: Path, app: str, new: Score, old: Score | None, despite: list[str]) -> Path:
    # Accepting twice must not wipe the note that the first time left for the reviewer.
    if old and not despite and _subject(old) == _subject(new):
        despite = old.accepted_despite
    return scores.write(policies, app, replace(new, accepted_despite=despite))


def _subject(score: Score) -> tuple[object, ...]:
    return score.served_sha256, score.cases_sha256, score.top1, score.top5
