"""Resolves each secret as `serve` does, and keeps every one of them out of the report."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from gateway.config.loader import Loaded
from gateway.doctor.results import Findings, Status
from gateway.errors import GatewayError
from gateway.redaction import MARKER, SHORTEST_SECRET, Redactor
from gateway.state import State

Resolve = Callable[[], Collection[str]]


def holders(loaded: Loaded) -> Iterator[tuple[str, Resolve]]:
    """Each part of the policy that can hold secrets. They resolve apart, so that all are tried."""

    def of_server(name: str) -> Collection[str]:
        return loaded.credentials([name])[name].secrets

    yield from ((f"servers.{name}", partial(of_server, name)) for name in loaded.policy.servers)
    keyed = [name for name, server in loaded.policy.servers.items() if "key" in server.launch.tls]
    if len(keyed) > 1:
        # Only together do they show that two hold the same key.
        yield "tls", lambda: [s for one in loaded.credentials(keyed).values() for s in one.secrets]
    yield "auth", lambda: list(loaded.auth_secrets().values.values())
    yield "notify", lambda: [t for sink in loaded.sinks() for t in (sink.url, sink.secret) if t]
    yield "audit", lambda: [text for stream in loaded.audit_streams() for text in stream.secrets]
    yield "metrics", lambda: list(filter(None, [loaded.metrics_secret()]))


async def findings(resolve: Resolve) -> Findings:
    values = resolve()
    if any(len(value) < SHORTEST_SECRET for value in values):
        yield (
            Status.WARNING,
            f"A value has fewer than {SHORTEST_SECRET} characters, too few to redact. Make it "
            "longer, or if it is no secret, write it in the policy.",
        )
    if any(value != value.strip() for value in values):
        yield Status.WARNING, "A value begins or ends with white space, which is sent with it."
    if values:
        yield Status.OK, "Every reference resolves."


async def file_findings(state: State) -> Findings:
    for name, value in state.secrets().items():
        if (os.environ.get(name) or value) != value:
            yield (
                Status.WARNING,
                f"The environment gives `{name}` another value, which wins. Remove one of them.",
            )


def hider(resolvers: Collection[Resolve]) -> Callable[[str], str]:
    """Unlike a log, a report is pasted into tickets, so short values go too, as whole words."""
    values: set[str] = set()
    for resolve in resolvers:
        # What does not resolve is reported by its check, and is sent nowhere.
        with suppress(GatewayError, OSError):
            values.update(value.strip() for value in resolve())
    short = "|".join(re.escape(value) for value in values if 0 < len(value) < SHORTEST_SECRET)
    words, redactor = re.compile(rf"(?<!\w)(?:{short or '(?!)'})(?!\w)"), Redactor(values)
    return lambda text: words.sub(MARKER, redactor.text(text))
