"""Where the audit trail is streamed. URLs and headers are secrets: only `serve` resolves them."""

import re
from collections.abc import Iterator, Mapping

from gateway.config import notify
from gateway.config.document import Document
from gateway.config.settings import StreamSettings
from gateway.policy.resolved import Stream
from gateway.syntax import references
from gateway.syntax.problems import Report
from gateway.syntax.section import deferred_texts
from gateway.urls import split_url

# With a length of its own, a receiver would confirm a batch of which it has read a part.
_OWN_HEADER = re.compile(
    r"content-length|transfer-encoding|webhook-(id|timestamp|signature)", re.IGNORECASE
)


def check(document: Document) -> None:
    has_stdout = False
    for name, entry in document.settings.audit.streams.items():
        path = ("audit", "streams", name)
        if entry.stdout == bool(entry.webhook):
            document.report.add(path, "Give either `webhook` or `stdout: true`.")
        elif entry.stdout and (entry.secret or entry.headers):
            document.report.add(path, "`secret` and `headers` go with `webhook`. Remove them.")
        elif entry.stdout and has_stdout:
            document.report.add(path, "Another stream already has `stdout`. Keep one.")
        has_stdout |= entry.stdout
        for header in filter(_OWN_HEADER.fullmatch, entry.headers):
            document.report.add((*path, "headers", header), "The gateway sets this. Remove it.")


def resolve(
    entries: Mapping[str, StreamSettings], variables: Mapping[str, str], report: Report
) -> Iterator[Stream]:
    for name, entry in entries.items():
        try:
            yield Stream(name) if entry.stdout else _webhook(name, entry, variables)
        except (references.BadReference, ValueError) as error:
            report.add(("audit", "streams", name), str(error))


def _webhook(name: str, entry: StreamSettings, variables: Mapping[str, str]) -> Stream:
    url = references.expand(entry.webhook or "", variables)
    has_user = "@" in split_url(url).netloc
    secret = references.expand(entry.secret or "", variables)
    headers = {key: references.expand(text, variables) for key, text in entry.headers.items()}
    if has_user and "authorization" in map(str.lower, headers):
        raise ValueError("Give a user in the URL or the header Authorization, not both.")
    for header, value in headers.items():
        if not re.fullmatch(r"[\t -~]*", value):
            raise ValueError(f"The header {header} needs one line of printable ASCII.")
    texts = deferred_texts(entry).values()
    parts = (part for text in texts for part in references.secret_values(text, variables))
    secrets = tuple(filter(None, (url, secret, *parts)))
    key = None if entry.secret is None else notify.signing_key(secret)
    return Stream(name, url, headers, key, secrets)
