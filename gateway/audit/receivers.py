"""Where a stream's records go: a webhook, or standard output."""

import asyncio
import os
import select
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

from gateway import egress, webhooks
from gateway.policy.resolved import Stream
from gateway.webhooks import Answer

_FULL_PIPE_SECONDS = 0.01


class Receiver(Protocol):
    async def __call__(self, lines: Sequence[str], id_: str, *, may_repeat: bool) -> Answer:
        """With `may_repeat`, an attempt at the same lines may have broken off before."""


@asynccontextmanager
async def opened(stream: Stream) -> AsyncIterator[Receiver]:
    if stream.url is None:
        yield _print
    else:
        async with egress.new_connector() as connector:
            yield partial(_post, stream, egress.Target(connector, stream.url))


def _joined(lines: Sequence[str]) -> bytes:
    return "\n".join([*lines, ""]).encode()


async def _post(
    stream: Stream, target: egress.Target, lines: Sequence[str], id_: str, *, may_repeat: bool
) -> Answer:
    has_type = "content-type" in map(str.lower, stream.headers)
    headers = {**({} if has_type else {"Content-Type": "application/x-ndjson"}), **stream.headers}
    return await webhooks.post(target, headers, _joined(lines), stream.key, id_)


async def _print(lines: Sequence[str], id_: str, *, may_repeat: bool) -> Answer:
    """Writes only what a pipe takes at once, so a reader that stalls holds up no call or stop."""
    if sys.stdout is None:
        return Answer(None, "stdout: closed")
    descriptor, pieces = sys.stdout.fileno(), list(_pieces(_joined(lines)))
    # Half of a long line may stand there, and would spoil the line that follows it.
    if may_repeat and not all(piece.endswith(b"\n") for piece in pieces):
        pieces.insert(0, b"\n")
    try:
        async with asyncio.timeout(webhooks.ATTEMPT_SECONDS):
            for piece in pieces:
                while piece:
                    if select.select([], [descriptor], [], 0)[1]:
                        piece = piece[os.write(descriptor, piece) :]
                    else:
                        await asyncio.sleep(_FULL_PIPE_SECONDS)
    except OSError as error:
        return Answer(None, f"stdout: {error.strerror or 'nobody reads it'}")
    return Answer(None, None)


def _pieces(text: bytes) -> Iterator[bytes]:
    """Whole lines where they fit, since a pipe lets no other writer into such a piece."""
    start = 0
    while start < len(text):
        end = text.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or start + select.PIPE_BUF
        yield text[start:end]
        start = end
