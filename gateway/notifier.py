"""Announces tickets and drift to Slack and to signed webhooks. No call ever waits for it."""

import asyncio
import html
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, islice

from gateway import egress, telemetry, webhooks
from gateway.policy.resolved import Sink
from gateway.protocol import jsontext
from gateway.protocol.jsontext import JSONObject
from gateway.text import visible

_MOST_QUEUED = 1000
_HEADERS = {"Content-Type": "application/json"}
_PAUSES = (0.5, 2, 10, 30, 60)
_LONGEST_RETRY_AFTER = 900
# Slack takes one message a second, and does not promise to show those of a burst.
_SLACK_SECONDS = 1
# So what waits shares a message. That has at most 50 blocks, two for each event.
_MOST_IN_A_MESSAGE = 25
_MESSAGE_CHARACTERS = 4000
# A version bump changes a hundred tools at once, and nobody reads a hundred messages.
_DRIFTS_PER_MINUTE = 20
_FAREWELL_SECONDS = _SLACK_SECONDS + 0.5


@dataclass(frozen=True)
class Event:
    """It holds names, and never arguments or a server's definitions."""

    type: str
    id: str
    summary: str
    data: JSONObject
    link: str | None = None
    time: float = field(default_factory=time.time)


class Notifier:
    """Outlasts each policy, so that a reload loses nothing that waits."""

    def __init__(self, http: egress.Connector) -> None:
        self._http = http
        self._outboxes: dict[Sink, _Outbox] = {}
        self._drifts = telemetry.Budget(_DRIFTS_PER_MINUTE)

    def adopt(self, sinks: Sequence[Sink]) -> None:
        """An entry that is gone gets nothing more. What waited for it goes to the new ones."""
        gone = [self._outboxes.pop(sink) for sink in list(self._outboxes) if sink not in sinks]
        added = {sink: _Outbox(sink, self._http) for sink in set(sinks) - self._outboxes.keys()}
        self._outboxes |= added
        for event in {event.id: event for outbox in gone for event in outbox.close()}.values():
            if not _hand_out(event, added.values()):
                telemetry.warning("notification_lost", id=event.id)

    def announce(self, event: Event) -> None:
        if event.type != "drift" or self._drifts.allows():
            _hand_out(event, self._outboxes.values())

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await asyncio.gather(*(outbox.emptied() for outbox in self._outboxes.values()))
        self.adopt(())


class _Outbox:
    """One entry's events, delivered in order. Each stays until its last attempt is over."""

    def __init__(self, sink: Sink, http: egress.Connector) -> None:
        self.sink = sink
        self._http = http
        self._events: deque[Event] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._quiet_until = 0.0

    def put(self, event: Event) -> None:
        if len(self._events) >= _MOST_QUEUED:
            telemetry.warning("notification_lost", sink=self.sink.kind, id=event.id)
            return
        self._events.append(event)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def emptied(self) -> None:
        if self._sending is not None:
            await asyncio.wait([self._sending])

    def close(self) -> Iterable[Event]:
        """Returns what has not been delivered."""
        if self._sending is not None:
            self._sending.cancel()
        return self._events

    async def _send_all(self) -> None:
        while self._events:
            await asyncio.sleep(self._quiet_until - time.monotonic())
            events = _sharing(self._events) if self.sink.kind == "slack" else [self._events[0]]
            failure = await self._send(events)
            for event in events:
                self._events.popleft()
                if failure is not None:
                    kind = self.sink.kind
                    telemetry.warning("notification_lost", sink=kind, id=event.id, cause=failure)

    async def _send(self, events: Sequence[Event]) -> str | None:
        """Why the last attempt failed, if it did."""
        sink, target = self.sink, egress.Target(self._http, self.sink.url)
        is_slack, pauses = sink.kind == "slack", list(_PAUSES)
        body = jsontext.encode(_for_slack(events) if is_slack else _for_webhook(events[0]))
        while True:
            answer = await webhooks.post(target, _HEADERS, body, sink.key, events[0].id)
            status = answer.status
            is_final = status is not None and status < 500 and status not in (408, 429)
            asked = 0 if is_final else min(answer.retry_after, _LONGEST_RETRY_AFTER)
            wait = max(asked, _SLACK_SECONDS if is_slack else 0)
            if is_final or not pauses:
                # What the receiver asks for holds for the next event too.
                self._quiet_until = time.monotonic() + wait
                return answer.failure
            await asyncio.sleep(max(wait, pauses.pop(0)))


def _hand_out(event: Event, outboxes: Iterable[_Outbox]) -> bool:
    """Whether any wants it."""
    wanting = [outbox for outbox in outboxes if event.type in outbox.sink.events]
    for outbox in wanting:
        outbox.put(event)
    return bool(wanting)


def _sharing(waiting: Iterable[Event]) -> list[Event]:
    """The first few, which fit in one message to Slack."""
    events = list(islice(waiting, _MOST_IN_A_MESSAGE))
    sizes = accumulate(len(_sentence(event)) + len(event.link or "") for event in events)
    return events[: max(1, sum(size <= _MESSAGE_CHARACTERS for size in sizes))]


def _sentence(event: Event) -> str:
    return html.escape(visible(event.summary)[:500], quote=False)


def _for_slack(events: Sequence[Event]) -> JSONObject:
    """Plain text, in which a name can neither mention a channel nor pass for a link."""
    texts: list[JSONObject] = []
    for event in events:
        texts.append({"type": "plain_text", "text": _sentence(event), "emoji": False})
        if event.link is not None:
            link = f"<{html.escape(event.link, quote=False)}|Review it>"
            texts.append({"type": "mrkdwn", "text": link})
    blocks = [{"type": "section", "text": text} for text in texts]
    inert = dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False)
    # Without `parse`, Slack makes links of the URLs in `text`.
    return {"text": "\n".join(map(_sentence, events)), "blocks": blocks, "parse": "none", **inert}


def _for_webhook(event: Event) -> JSONObject:
    data = {**event.data, **({"link": event.link} if event.link else {})}
    return {"type": event.type, "timestamp": telemetry.timestamp(event.time), "data": data}
