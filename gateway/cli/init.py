import shlex
from contextlib import suppress
from pathlib import Path

import click

from gateway.cli.common import FOLDERS, folder_options, no_sandbox_option, say
from gateway.cli.workspace import Workspace
from gateway.config.settings import editor_schema
from gateway.config.yamlfile import policy_files
from gateway.curation.hosts import HOSTS
from gateway.errors import GatewayError
from gateway.onboarding import entries, hostfile, proposing
from gateway.onboarding.draft import Draft
from gateway.onboarding.rendering import POLICY_FILE, SCHEMA_FILE, render
from gateway.onboarding.secrets_file import SecretsFile
from gateway.protocol.catalog import Kind
from gateway.text import counted
from gateway.upstream.launch.protection import Protected


@click.command()
@folder_options
@no_sandbox_option
@click.argument("host_config", required=False, type=click.Path(dir_okay=False, path_type=Path))
def init(host_config: Path | None) -> None:
    """Write a starter policy from a host's config file. This starts the servers that it names."""
    workspace = Workspace.current()
    if existing := policy_files(workspace.policies):
        raise GatewayError(
            f"{existing[0]} exists, and init never changes a policy. "
            "Pass --policies with another folder, then copy what you need."
        )
    secrets = SecretsFile(workspace.state)
    drafts = entries.drafts(hostfile.read(host_config), secrets) if host_config else []
    if host_config and drafts:
        servers = counted(len(drafts), "server")
        say(
            f"Asking {servers} for tools. Fetching packages and images can take minutes...",
            err=True,
        )
        # The host's file holds every server's secrets.
        protected = Protected.of(workspace.policies, workspace.state.folder, [str(host_config)])
        proposing.complete(drafts, secrets.variables, protected, workspace.no_sandbox)

    # Secrets go first, so that no policy ever refers to a value that was lost.
    secrets.save()
    workspace.policies.mkdir(parents=True, exist_ok=True)
    policy = workspace.policies / POLICY_FILE
    _create(policy, render(drafts))
    with suppress(FileExistsError):
        _create(workspace.policies / SCHEMA_FILE, editor_schema())

    for draft in drafts:
        _show(draft)
    for holders in secrets.shared():
        say(
            f"Warning: {' and '.join(holders)} hold the same secret "
            f"({', '.join(holders.values())}), so one could act as another. Give each its own.",
            fg="yellow",
        )
    if secrets.added:
        say(f"Copied {counted(len(secrets.added), 'secret')} to {workspace.state.secrets_file}.")
        say(f"{host_config} is unchanged. Take its secrets out once the host uses the gateway.")
    say(f"Wrote {policy}.")
    _show_next(workspace, any(not draft.obstacle for draft in drafts))


def _create(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(text)


def _show(draft: Draft) -> None:
    if draft.obstacle:
        say(f"{draft.name}: commented out. {draft.obstacle}", fg="yellow")
    else:
        tools = counted(len(draft.catalog.of(Kind.TOOL)), "tool")
        say(f"{draft.name}: {tools}, {len(draft.settings['read_only'])} proposed as read-only.")
    for package in draft.held_to:
        say(f"  It is held to {package}.")
    for note in draft.notes:
        say(f"  {note}")


def _show_next(workspace: Workspace, has_server: bool) -> None:
    folders = {"policies": str(workspace.policies), "state": str(workspace.state.folder)}
    options = "".join(
        f" --{name} {shlex.quote(path)}"
        for name, path in folders.items()
        if path != FOLDERS[name][0]
    )
    say("Review its `labels` and `read_only`, then:" if has_server else "Add a server to it, then:")
    for command in ("pin", "check", "connect --for HOST", "serve"):
        say(f"  gateway{options} {command}")
    say(f"HOST is one of {', '.join(HOSTS)}.")
