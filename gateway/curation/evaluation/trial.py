"""Puts an app's cases to a chooser, over the tools as served and as their servers wrote them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from gateway.curation.evaluation import cases, gate
from gateway.curation.evaluation.cases import Case
from gateway.curation.evaluation.scores import DEPTH, FORMAT, Method, Result, Score, share
from gateway.policy import own_tools
from gateway.policy.snapshot import App, Offer
from gateway.protocol.catalog import Kind
from gateway.protocol.jsontext import JSONObject, without
from gateway.syntax.problems import PolicyError, Problem

# The policy sets these on every tool, and no chooser goes by them.
_HINTS = frozenset({"annotations"})
_NAME_THAT_APIS_TAKE = re.compile(r"[\w-]{1,64}", re.ASCII)

Tick = Callable[[], None]


class Question(NamedTuple):
    query: str
    # A chooser may stop once it has named this tool, and uses it for nothing else.
    answer: str


class Chooser(Protocol):
    method: Method

    def choose(
        self, tools: Sequence[JSONObject], questions: Sequence[Question], tick: Tick
    ) -> list[list[str]]:
        """For each question, up to DEPTH names, best first."""


class Outcome(NamedTuple):
    case: Case
    # This and the choices go by served names. None when the app does not serve the tool.
    expected: str | None
    chosen: list[str]
    result: Result


class Trial:
    def __init__(self, app: App, written: Sequence[Case]) -> None:
        self._app, self._cases = app, written
        tools = app.offers[Kind.TOOL].items()
        self.offers = {name: tool for name, tool in tools if own_tools.is_for_models(tool)}
        self._expected = _resolve(self.offers, written)
        self.questions = sum(name is not None for name in self._expected)
        self.is_rewritten = any(
            without(offer.definition, _HINTS) != without(offer.original, _HINTS)
            for offer in self.offers.values()
        )

    def as_served(self, chooser: Chooser, tick: Tick) -> list[Outcome]:
        tools = {name: offer.definition for name, offer in self.offers.items()}
        return self._run(tools, chooser, tick)

    def as_pinned(self, chooser: Chooser, tick: Tick) -> list[Outcome]:
        """A name that no host could have been given, being taken or malformed, stays as served."""
        uses = Counter(offer.name for offer in self.offers.values())
        taken = {*self.offers, own_tools.RUN_APPROVED}

        def pinned(served: str, offer: Offer) -> JSONObject:
            is_free = uses[offer.name] == 1 and offer.name not in taken
            is_usable = is_free and _NAME_THAT_APIS_TAKE.fullmatch(offer.name)
            return offer.original if is_usable else {**offer.original, "name": served}

        tools = {name: pinned(name, offer) for name, offer in self.offers.items()}
        return self._run(tools, chooser, tick)

    def _run(self, tools: dict[str, JSONObject], chooser: Chooser, tick: Tick) -> list[Outcome]:
        pairs = list(zip(self._cases, self._expected, strict=True))
        questions = [Question(case.query, tools[name]["name"]) for case, name in pairs if name]
        answers = iter(chooser.choose(list(tools.values()), questions, tick))
        served = {tool["name"]: name for name, tool in tools.items()}
        outcomes = []
        for case, expected in pairs:
            chosen = [served.get(name, name) for name in next(answers)] if expected else []
            rank = chosen.index(expected) + 1 if expected in chosen else None
            title = self.offers[expected].title if expected else case.tool
            outcomes.append(Outcome(case, expected, chosen, Result(rank, title, case.query)))
        return outcomes

    def score(self, method: Method, outcomes: Iterable[Outcome]) -> Score:
        results = [outcome.result for outcome in outcomes]
        return Score(
            format=FORMAT,
            method=method,
            top1=share(results, 1),
            top5=share(results, DEPTH),
            served_sha256=gate.served_digest(self._app),
            cases_sha256=cases.digest(self._cases),
            accepted_despite=[],
            results=results,
        )


def _resolve(offers: Mapping[str, Offer], written: Sequence[Case]) -> list[str | None]:
    """The served name of each case's tool. A served name wins, then SERVER.TOOL, then TOOL."""
    meanings: dict[str, list[str]] = defaultdict(list)
    for name, offer in offers.items():
        meanings[offer.name].append(name)
    meanings |= {offer.title: [name] for name, offer in offers.items()}
    meanings |= {name: [name] for name in offers}
    problems = []
    for case in written:
        if len(names := meanings[case.tool]) > 1:
            choices = " or ".join(f"`{offers[name].title}`" for name in names)
            problems.append(Problem(case.place, f"`{case.tool}` is ambiguous. Write {choices}."))
    if problems:
        raise PolicyError(problems)
    return [next(iter(meanings[case.tool]), None) for case in written]
