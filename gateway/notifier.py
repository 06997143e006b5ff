"""Announces tickets and drift to Slack and to signed webhooks. No call ever waits for it."""

import asyncio
import html
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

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
# A version bump changes a hundred tools at once, and nobody reads a hundred messages.
_DRIFTS_PER_MINUTE = 20
_FAREWELL_SECONDS = 0.5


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
    """One entry's events, delivered in order. The first stays until its last attempt is over."""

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
            await self._send(self._events[0])
            self._events.popleft()

    async def _send(self, event: Event) -> None:
        sink, target = self.sink, egress.Target(self._http, self.sink.url)
        body = jsontext.encode((_for_slack if sink.kind == "slack" else _for_webhook)(event))
        spacing = _SLACK_SECONDS if sink.kind == "slack" else 0
        for pause in (*_PAUSES, 0):
            await asyncio.sleep(self._quiet_until - time.monotonic())
            answer = await webhooks.post(target, _HEADERS, body, sink.key, event.id)
            status = answer.status
            is_final = status is not None and status < 500 and status not in (408, 429)
            # What the receiver asks for holds for the next event too.
            asked = 0 if is_final else max(pause, min(answer.retry_after, _LONGEST_RETRY_AFTER))
            self._quiet_until = time.monotonic() + max(spacing, asked)
            if is_final:
                break
        if answer.failure is not None:
            telemetry.warning(
                "notification_lost", sink=sink.kind, id=event.id, cause=answer.failure
            )


def _hand_out(event: Event, outboxes: Iterable[_Outbox]) -> bool:
    """Whether any wants it."""
    wanting = [outbox for outbox in outboxes if event.type in outbox.sink.events]
    for outbox in wanting:
        outbox.put(event)
    return bool(wanting)


def _for_slack(event: Event) -> JSONObject:
    """Plain text, in which a name can neither mention a channel nor pass for a link."""
    summary = html.escape(visible(event.summary)[:500], quote=False)
    blocks = [{"type": "section", "text": {"type": "plain_text", "text": summary, "emoji": False}}]
    if event.link is not None:
        link = f"<{html.escape(event.link, quote=False)}|Review it>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    inert = dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False)
    # Without `parse`, Slack makes links of the URLs in `text`.
    return {"text": summary, "blocks": blocks, "parse": "none", **inert}


def _for_webhook(event: Event) -> JSONObject:
    data = {**event.data, **({"link": event.link} if event.link else {})}
    return {"type": event.type, "timestamp": telemetry.timestamp(event.time), "data": data}
