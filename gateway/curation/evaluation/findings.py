"""What a run shows beside its score, as the JSON that `eval` prints."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gateway.config.spelling import Names
from gateway.curation.evaluation.scores import DEPTH, share
from gateway.curation.evaluation.trial import Outcome
from gateway.protocol.jsontext import JSONObject


def misses(outcomes: Sequence[Outcome]) -> list[JSONObject]:
    return [
        {**_case(each), "served": each.expected is not None, **_choice(each)}
        for each in outcomes
        if each.result.rank != 1
    ]


def confusions(outcomes: Sequence[Outcome]) -> list[JSONObject]:
    """The most frequent first."""
    pairs = Counter(
        (each.expected, each.chosen[0])
        for each in outcomes
        if each.chosen and each.result.rank != 1
    )
    return [
        {"tool": tool, "chosen": chosen, "count": count}
        for (tool, chosen), count in pairs.most_common()
    ]


def unserved(outcomes: Sequence[Outcome], served: Iterable[str]) -> list[JSONObject]:
    lines: dict[str, list[int]] = {}
    for each in outcomes:
        if each.expected is None:
            lines.setdefault(each.case.tool, []).append(each.case.place.line)
    names = Names(served)
    return [
        {"tool": tool, "lines": numbers, "hint": names.hint(tool).strip() or None}
        for tool, numbers in lines.items()
    ]


def beside(original: Sequence[Outcome], rewritten: Sequence[Outcome]) -> JSONObject:
    """The originals' score, and the first choices that the rewrites won and lost."""
    won, lost = [], []
    for before, after in zip(original, rewritten, strict=True):
        if after.result.rank == 1 != before.result.rank:
            won.append({**_case(before), **_choice(before)})
        elif before.result.rank == 1 != after.result.rank:
            lost.append({**_case(after), **_choice(after)})
    results = [each.result for each in original]
    return {"top1": share(results, 1), "top5": share(results, DEPTH), "won": won, "lost": lost}


def _case(outcome: Outcome) -> JSONObject:
    case = outcome.case
    return {"line": case.place.line, "query": case.query, "tool": outcome.expected or case.tool}


def _choice(outcome: Outcome) -> JSONObject:
    return {"chosen": next(iter(outcome.chosen), None), "rank": outcome.result.rank}
