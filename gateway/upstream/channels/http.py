"""What both HTTP transports need: sending once, and knowing whether the server can have acted."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

import aiohttp

from gateway import egress
from gateway.protocol.framing import Event, EventSplitter, EventTooLarge
from gateway.upstream.failures import (
    AnswerTooLarge,
    BadStatus,
    NoAnswer,
    NotSent,
    Rejected,
    UpstreamError,
)

EVENT_STREAM = "text/event-stream"
_TRUST = "`tls.ca`"
# These come from in front of a tool. A 400, a 302 or a 5xx may come from a tool that has acted.
_TURNED_AWAY = (301, 307, 308, 401, 403, 404, 405, 406, 407, 413, 415, 421, 429)


@contextmanager
def classified(limit: int) -> Iterator[None]:
    """Turns the client's errors into ours. Their own text may hold a URL, and so a secret."""
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        cause = getattr(error, "certificate_error", None) or error.os_error
        raise NotSent(f"It cannot be reached: {cause}{egress.tls_advice(error, _TRUST)}") from None
    except aiohttp.ConnectionTimeoutError:
        raise NotSent("It does not accept a connection in time.") from None
    except aiohttp.ClientHttpProxyError as error:
        raise NotSent(f"The proxy answered with HTTP status {error.status}.") from None
    except (egress.TooLarge, EventTooLarge):
        raise AnswerTooLarge(limit) from None
    except (aiohttp.ClientError, OSError) as error:
        advice = egress.tls_advice(error, _TRUST)
        raise NoAnswer(f"The connection failed: {type(error).__name__}.{advice}") from None


def failure_of(status: int) -> UpstreamError:
    return Rejected(status) if status in _TURNED_AWAY else BadStatus(status)


async def events(
    response: aiohttp.ClientResponse, splitter: EventSplitter
) -> AsyncGenerator[Event, None]:
    while chunk := await response.content.readany():
        for event in splitter.feed(chunk):
            yield event
