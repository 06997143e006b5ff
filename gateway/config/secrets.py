"""Every part of a policy that can hold secrets. A new one is added here, and so is redacted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gateway.config import auth, notify, streams
from gateway.config.settings import Settings
from gateway.policy.resolved import AuthSecrets, Sink, Stream
from gateway.syntax import references
from gateway.syntax.problems import KeyPath, Problem, Report
from gateway.syntax.section import deferred_texts
from gateway.upstream.launch.credentials import Credentials


@dataclass(frozen=True, repr=False)
class Secrets:
    """Resolved. The database's are found apart, since commands need them without a policy."""

    servers: Mapping[str, Credentials]
    auth: AuthSecrets
    sinks: Sequence[Sink]
    streams: Sequence[Stream]
    metrics: str | None
    # With any of these, some of the above is missing, and nothing may be served.
    problems: Collection[Problem]

    def by_section(self) -> dict[KeyPath, Collection[str]]:
        """All that must be redacted."""
        return {
            **{("servers", name): each.secrets for name, each in self.servers.items()},
            ("auth",): [v for path, v in self.auth.values.items() if path[-1] != "public_key"],
            ("notify",): [text for sink in self.sinks for text in (sink.url, sink.secret) if text],
            ("audit",): [text for stream in self.streams for text in stream.secrets],
            ("metrics",): [self.metrics] if self.metrics else [],
        }

    def values(self) -> list[str]:
        return [value for values in self.by_section().values() for value in values]


def resolve(
    settings: Settings,
    servers: Mapping[str, Credentials],
    variables: Mapping[str, str],
    report: Report,
) -> Secrets:
    metrics = None
    try:
        metrics = references.expand(settings.metrics.secret or "", variables) or None
    except references.BadReference as error:
        report.add(("metrics", "secret"), str(error))
    return Secrets(
        servers,
        auth.resolve(settings.auth, variables, report),
        list(notify.resolve(settings.notify, variables, report)),
        list(streams.resolve(settings.audit.streams, variables, report)),
        metrics,
        report.problems,
    )


def gateways_own(settings: Settings) -> set[str]:
    """The references that no server may be given. Resolves none."""
    texts = deferred_texts(settings.model_copy(update={"servers": {}}))
    own = (text for path, text in texts.items() if path[-1] != "public_key")
    return {reference for text in own for reference in references.secret_references(text)}
