"""What a check finds, and how checks run: all at once, under one time limit."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from gateway.errors import GatewayError

T = TypeVar("T")


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    UNKNOWN = "unknown"


Findings = AsyncIterator[tuple[Status, str]]


@dataclass(frozen=True)
class Check:
    kind: str
    name: str
    findings: Findings


@dataclass(frozen=True)
class Result:
    kind: str
    name: str
    status: Status
    message: str


def exit_code(results: Iterable[Result]) -> int:
    statuses = {result.status for result in results}
    return 1 if Status.FAILED in statuses else 2 if Status.UNKNOWN in statuses else 0


async def run(checks: Iterable[Check], seconds: float) -> list[Result]:
    """In the order of the checks. What one had found before its time ran out is kept."""
    each = await asyncio.gather(*(_run(check, seconds) for check in checks))
    return [result for results in each for result in results]


async def _run(check: Check, seconds: float) -> list[Result]:
    found = []
    try:
        async with asyncio.timeout(seconds):
            async for finding in check.findings:
                found.append(finding)
    except TimeoutError:
        late = f"There was no answer within {seconds:g}s. If it is only slow, raise --timeout."
        found.append((Status.UNKNOWN, late))
    except GatewayError as error:
        found += [(Status.FAILED, line) for line in str(error).split("\n")]
    except OSError as error:
        found.append((Status.FAILED, f"{error.filename or 'Error'}: {error.strerror or error}."))
    return [Result(check.kind, check.name, *finding) for finding in found]


async def in_background(work: Callable[[], T]) -> T:
    """Like `to_thread`, but work that hangs past the time limit does not hold up the exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return await asyncio.wrap_future(outcome)
