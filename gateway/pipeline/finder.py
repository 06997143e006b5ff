"""Ranks the tools of each app that has `search`, in one thread beside the calls."""

import asyncio
import threading
from collections.abc import AsyncIterator, Container, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gateway.policy.snapshot import App, Policy
from gateway.protocol.catalog import Kind
from gateway.protocol.jsontext import JSONObject
from gateway.search.ranker import Index, Ranker, open_ranker


@dataclass(frozen=True)
class Finder:
    """For one policy."""

    _thread: ThreadPoolExecutor
    _indexes: Mapping[str, Future[Index]]

    async def rank(self, app: App, query: str, limit: int, among: Container[str]) -> list[str]:
        index = self._indexes[app.name]
        work = self._thread.submit(lambda: index.result().rank(query, limit, among))
        return await asyncio.wrap_future(work)


class Indexer:
    """For one `search_model`. A reload indexes only the apps whose tools it changes."""

    def __init__(self, model: str | None, cache: Path) -> None:
        self._model, self._cache = model, cache
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="search")
        self._closed = threading.Event()
        self._latest: dict[str, tuple[list[JSONObject], Future[Index]]] = {}

    @cached_property
    def _ranker(self) -> Ranker:
        return open_ranker(self._model, self._cache, self._closed.is_set)

    def finder(self, policy: Policy) -> Finder:
        """A model that cannot be loaded stops the policy. Indexing goes on beside the calls."""
        latest = {}
        for app in (app for app in policy.apps.values() if app.search):
            tools = [offer.definition for offer in app.offers[Kind.TOOL].values()]
            known, index = self._latest.get(app.name, (None, None))
            if index is None or known != tools or (index.done() and index.exception()):
                index = self._thread.submit(self._ranker.index, tools)
            latest[app.name] = tools, index
        self._latest = latest
        return Finder(self._thread, {name: index for name, (_, index) in latest.items()})

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Indexer"]:
        try:
            yield self
        finally:
            self._closed.set()
            self._thread.shutdown(wait=False, cancel_futures=True)
