import shlex
from contextlib import suppress
from pathlib import Path

import click

from gateway.cli.common import FOLDERS, folder_options, no_sandbox_option, say
from gateway.cli.workspace import Workspace
from gateway.config.protection import Protected
from gateway.config.settings import editor_schema
from gateway.config.yamlfile import policy_files
from gateway.errors import GatewayError
from gateway.onboarding import entries, hostfile, proposing
from gateway.onboarding.draft import Draft
from gateway.onboarding.rendering import POLICY_FILE, SCHEMA_FILE, render
from gateway.onboarding.vault import Vault
from gateway.protocol.catalog import Kind
from gateway.text import counted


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
    vault = Vault(workspace.state)
    drafts = entries.drafts(hostfile.read(host_config), vault) if host_config else []
    if host_config and drafts:
        say(f"Asking {counted(len(drafts), 'server')} for tools...", err=True)
        # The host's file holds every server's secrets.
        protected = Protected.of(workspace.policies, workspace.state.folder, [str(host_config)])
        proposing.complete(drafts, vault.variables, protected, workspace.no_sandbox)

    # Secrets go first, so that no policy ever refers to a value that was lost.
    vault.save()
    workspace.policies.mkdir(parents=True, exist_ok=True)
    policy = workspace.policies / POLICY_FILE
    _create(policy, render(drafts))
    with suppress(FileExistsError):
        _create(workspace.policies / SCHEMA_FILE, editor_schema())

    for draft in drafts:
        _show(draft)
    for holders in vault.shared():
        say(
            f"Warning: {' and '.join(holders)} hold the same secret "
            f"({', '.join(holders.values())}), so one could act as another. Give each its own.",
            fg="yellow",
        )
    if vault.added:
        say(f"Put {counted(len(vault.added), 'secret')} in {workspace.state.secrets_file}.")
    say(f"Wrote {policy}.")
    _show_next(workspace, [draft.name for draft in drafts if not draft.obstacle])


def _create(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(text)


def _show(draft: Draft) -> None:
    if draft.obstacle:
        say(f"{draft.name}: commented out. {draft.obstacle}", fg="yellow")
    else:
        tools = counted(len(draft.catalog.of(Kind.TOOL)), "tool")
        say(f"{draft.name}: {tools}, {len(draft.settings['read_only'])} proposed as read-only.")
    for note in draft.notes:
        say(f"  {note}")


def _show_next(workspace: Workspace, apps: list[str]) -> None:
    folders = {"policies": str(workspace.policies), "state": str(workspace.state.folder)}
    options = "".join(
        f" --{name} {shlex.quote(path)}"
        for name, path in folders.items()
        if path != FOLDERS[name][0]
    )
    say("Review its `labels` and `read_only`, then:" if apps else "Add a server to it, then:")
    issue = f'token issue {apps[0] if apps else "APP"} --subject "$USER"'
    for command in ("pin", "check", "serve", issue, "connect --for HOST"):
        say(f"  gateway{options} {command}")
