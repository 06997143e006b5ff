"""The two things that can choose a tool: the ranker, and a model."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from gateway.curation.evaluation.endpoint import Endpoint
from gateway.curation.evaluation.scores import DEPTH, Method
from gateway.curation.evaluation.trial import Question, Tick
from gateway.errors import GatewayError
from gateway.policy import own_tools
from gateway.policy.snapshot import App
from gateway.protocol.jsontext import JSONObject
from gateway.search.ranker import Ranker

_ROLE = "Answer the user's request by calling the one tool that fits it best. Ask no questions."


class ByRanker:
    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker
        self.method = Method("ranker", ranker.name)

    def choose(
        self, tools: Sequence[JSONObject], questions: Sequence[Question], tick: Tick
    ) -> list[list[str]]:
        index, choices = self._ranker.index(tools), []
        for question in questions:
            choices.append(index.rank(question.query, DEPTH))
            tick()
        return choices


class ByModel:
    """A model names one tool. Its next choice is the one it names once that tool is taken away."""

    def __init__(self, endpoint: Endpoint, app: App, search: Ranker | None, at_once: int) -> None:
        self._endpoint, self._search, self._at_once = endpoint, search, at_once
        self._system = "\n\n".join(filter(None, (_ROLE, app.instructions)))
        self._own = [own_tools.RUN_APPROVED_TOOL] if app.can_ask else []
        self.method = replace(endpoint.method, search=search.name if search else None)

    def choose(
        self, tools: Sequence[JSONObject], questions: Sequence[Question], tick: Tick
    ) -> list[list[str]]:
        menus = [tools] * len(questions)
        if self._search:
            index, named = self._search.index(tools), {tool["name"]: tool for tool in tools}
            found = (index.rank(each.query, own_tools.USUAL_MATCHES) for each in questions)
            menus = [[named[name] for name in names] for names in found]
        try:
            return asyncio.run(self._ask_all(menus, questions, tick))
        except* (GatewayError, OSError) as failures:
            raise failures.exceptions[0] from None

    async def _ask_all(
        self, menus: Sequence[Sequence[JSONObject]], questions: Sequence[Question], tick: Tick
    ) -> list[list[str]]:
        choices: dict[int, list[str]] = {}
        waiting = iter(range(len(questions)))

        async def work() -> None:
            for number in waiting:
                choices[number] = await self._ask(menus[number], questions[number])
                tick()

        async with self._endpoint, asyncio.TaskGroup() as workers:
            for _ in range(self._at_once):
                workers.create_task(work())
        return [choices[number] for number in range(len(questions))]

    async def _ask(self, menu: Sequence[JSONObject], question: Question) -> list[str]:
        chosen: list[str] = []
        while len(chosen) < DEPTH and question.answer not in chosen:
            left = [tool for tool in (*menu, *self._own) if tool["name"] not in chosen]
            name = await self._endpoint.ask(self._system, left, question.query) if left else None
            if name is None:
                break
            chosen.append(name)
        return chosen
