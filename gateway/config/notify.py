"""Where events are announced. A webhook's URL is a secret, so only `serve` resolves it."""

import base64
from collections.abc import Iterator, Mapping, Sequence

from gateway.config.document import Document
from gateway.config.settings import NotifySettings
from gateway.policy.resolved import Sink
from gateway.syntax import references
from gateway.syntax.problems import Report
from gateway.urls import split_url

# As Standard Webhooks has it. One signed post lets its reader test guesses at the key.
_SHORTEST_KEY = 24


def check(document: Document) -> None:
    for index, entry in enumerate(document.settings.notify):
        path = ("notify", index)
        if bool(entry.slack) == bool(entry.webhook) or bool(entry.webhook) != bool(entry.secret):
            document.report.add(
                path, "Give either `slack`, or `webhook` with a `secret` to sign by."
            )


def resolve(
    entries: Sequence[NotifySettings], variables: Mapping[str, str], report: Report
) -> Iterator[Sink]:
    for index, entry in enumerate(entries):
        try:
            url = references.expand(entry.slack or entry.webhook or "", variables)
            split_url(url)
            secret = entry.secret and references.expand(entry.secret, variables)
            key = signing_key(secret or "") if entry.webhook else None
        except (references.BadReference, ValueError) as error:
            report.add(("notify", index), str(error))
        else:
            kind = "slack" if entry.slack else "webhook"
            yield Sink(kind, url, secret, key, frozenset(entry.events))


def signing_key(secret: str) -> bytes:
    """Standard Webhooks writes a key as `whsec_` and base64. Any other text is the key itself."""
    key = secret.encode()
    if secret.startswith("whsec_"):
        text = secret.removeprefix("whsec_").rstrip("=")
        try:
            key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            raise ValueError("After `whsec_`, a secret has its key in base64.") from None
    if len(key) < _SHORTEST_KEY:
        raise ValueError(
            f"`secret` could be guessed. Give it a key of at least {_SHORTEST_KEY} random bytes: "
            "`whsec_`, and what `openssl rand -base64 32` prints."
        )
    return key
