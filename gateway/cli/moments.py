"""Times as options take them."""

import time
from contextlib import suppress
from datetime import UTC, datetime

import click

from gateway.syntax.quantities import seconds
from gateway.telemetry import timestamp


def moment(text: str) -> str:
    with suppress(ValueError):
        return timestamp(max(time.time() - seconds(text), 0))
    with suppress(ValueError, OverflowError):
        given = datetime.fromisoformat(text)
        return timestamp(given.replace(tzinfo=given.tzinfo or UTC).timestamp())
    raise click.BadParameter("Write an age such as 2h, or a time such as 2027-01-31T09:00Z.")


since_option = click.option(
    "--since", type=moment, metavar="WHEN", help="An age, as in 2h, or a time."
)
until_option = click.option("--until", type=moment, metavar="WHEN", help="Only before this.")
