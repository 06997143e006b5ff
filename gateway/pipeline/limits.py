"""Rate limits and each server's cap on concurrent calls. They count within this process."""

import math
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager

from gateway.policy.callers import Caller
from gateway.policy.snapshot import App, Offer, Policy, Rate, Server
from gateway.protocol.questions import ROUND_SECONDS
from gateway.reasons import Reason, Refusal

_SWEEP_SECONDS = 60
_MOST_SEARCHES = 16


def limited(what: str, seconds: float) -> Refusal:
    wait = max(math.ceil(seconds), 1)
    message = f"{what}, so nothing ran. Try again in {wait} s."
    return Refusal(Reason.RATE_LIMITED, message, retry_after=wait)


class Limits:
    def __init__(self, policy: Policy) -> None:
        self.adopt(policy)
        # For each count, the moments at which its recent calls stop counting.
        self._recent: dict[Hashable, deque[float]] = {}
        self._running: Counter[tuple[str, str]] = Counter()
        # Retries that the gateway has asked for, and until when.
        self._invited: dict[str, float] = {}
        self._next_sweep = 0.0

    def adopt(self, policy: Policy) -> None:
        """What has been counted stays, so a reload lifts no limit that the policy keeps."""
        self._per_caller = policy.limits.rate
        self._most_waiting = policy.limits.pending_approvals

    def charge(self, app: App, caller: Caller, offer: Offer | None) -> None:
        """Counts the call against every limit, or against none if one of them refuses it."""
        rates: dict[Hashable, Rate | None] = {
            ("you", caller.key): self._per_caller,
            ("you at this app", caller.key, app.name): app.rate_limit,
            ("this app", app.name): app.total_rate_limit,
        }
        if offer is not None:
            rates["you at this tool", caller.key, offer.server, offer.name] = offer.rate_limit
        limits = {key: rate for key, rate in rates.items() if rate is not None}
        if not limits:
            return
        now = time.monotonic()
        self._sweep(now)
        full = []
        for key, rate in limits.items():
            recent = self._recent.setdefault(key, deque())
            while recent and recent[0] <= now:
                recent.popleft()
            if len(recent) >= rate.calls:
                full.append(recent[0] - now)
        if full:
            raise limited("Too many calls have been made", max(full))
        for key, rate in limits.items():
            self._recent[key].append(now + rate.seconds)

    def invite(self, retry: str) -> None:
        now = time.monotonic()
        self._sweep(now)
        self._invited[retry] = now + ROUND_SECONDS

    def redeem(self, retry: str) -> bool:
        """An answer to a question is part of its call, once. A replay is a call of its own."""
        return self._invited.pop(retry, 0) > time.monotonic()

    def _sweep(self, now: float) -> None:
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            self._recent = {key: r for key, r in self._recent.items() if r and r[-1] > now}
            self._invited = {key: end for key, end in self._invited.items() if end > now}

    def slot(self, server: Server) -> AbstractContextManager[None]:
        busy = "The server is busy with other calls"
        return self._one_of(("server", server.name), server.max_concurrent, busy)

    def running_at(self, server: str) -> int:
        return self._running["server", server]

    def waiting(self, caller: Caller) -> AbstractContextManager[None]:
        """A call that waits on a ticket polls the database that every other call needs."""
        busy = "Too many of your calls are waiting for approval"
        return self._one_of(("caller", caller.key), self._most_waiting, busy)

    def searching(self, caller: Caller) -> AbstractContextManager[None]:
        """All callers' searches wait in one queue."""
        busy = "Too many of your searches are running"
        return self._one_of(("searcher", caller.key), _MOST_SEARCHES, busy)

    @contextmanager
    def _one_of(self, key: tuple[str, str], most: int, busy: str) -> Iterator[None]:
        if self._running[key] >= most:
            raise limited(busy, 1)
        self._running[key] += 1
        try:
            yield
        finally:
            self._running[key] -= 1
            if not self._running[key]:
                del self._running[key]
