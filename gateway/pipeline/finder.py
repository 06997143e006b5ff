"""Ranks the tools of each app that has `search`, in one thread beside the calls."""

import asyncio
import threading
from collections.abc import Container
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from gateway.policy.snapshot import App, Policy
from gateway.protocol.catalog import Kind
from gateway.search.ranker import Index, open_ranker


class Finder:
    def __init__(self, policy: Policy, cache: Path) -> None:
        """A model that cannot be loaded stops the start. Indexing goes on beside the calls."""
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="search")
        self._indexes: dict[str, Future[Index]] = {}
        self._closed = threading.Event()
        if apps := [app for app in policy.apps.values() if app.search]:
            ranker = open_ranker(policy.search_model, cache, self._closed.is_set)
            for app in apps:
                tools = [offer.definition for offer in app.offers[Kind.TOOL].values()]
                self._indexes[app.name] = self._thread.submit(ranker.index, tools)

    async def rank(self, app: App, query: str, limit: int, among: Container[str]) -> list[str]:
        index = self._indexes[app.name]
        work = self._thread.submit(lambda: index.result().rank(query, limit, among))
        return await asyncio.wrap_future(work)

    def close(self) -> None:
        """A process cannot end before its threads, and a first index can take minutes."""
        self._closed.set()
        self._thread.shutdown(wait=False, cancel_futures=True)
