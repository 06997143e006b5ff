import click

from gateway.cli.audit import export, listing, skip, streams, verify
from gateway.cli.common import folder_options


@click.group(commands=[listing.list_, export.export, streams.streams, skip.skip, *verify.COMMANDS])
@folder_options
def audit() -> None:
    """List, export and verify the audit trail."""
