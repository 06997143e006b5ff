"""Judges the secrets as `serve` resolves them, and keeps every one of them out of the report."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from gateway.config.secrets import Secrets
from gateway.doctor.results import Findings, Status
from gateway.errors import GatewayError
from gateway.redaction import MARKER, SHORTEST_SECRET, Redactor
from gateway.state import State
from gateway.storage import Storage
from gateway.syntax.problems import KeyPath, PolicyError


async def findings(secrets: Secrets, section: KeyPath) -> Findings:
    if problems := [each for each in secrets.problems if each.path[: len(section)] == section]:
        raise PolicyError(problems)
    values = secrets.by_section()[section]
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


def hider(secrets: Secrets | None, find_storage: Callable[[], Storage]) -> Callable[[str], str]:
    """Unlike a log, a report is pasted into tickets, so short values go too, as whole words."""
    known = secrets.values() if secrets else []
    # What does not resolve is reported by its check, and is sent nowhere.
    with suppress(GatewayError, OSError):
        known += find_storage().secrets
    values = {value.strip() for value in known}
    short = "|".join(re.escape(value) for value in values if 0 < len(value) < SHORTEST_SECRET)
    words, redactor = re.compile(rf"(?<!\w)(?:{short or '(?!)'})(?!\w)"), Redactor(values)
    return lambda text: words.sub(MARKER, redactor.text(text))
