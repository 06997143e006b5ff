"""Each host's configuration for reaching apps. It may name a token, and never holds one."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

BRIDGE, _BRIDGE_VERSION = "mcp-remote", "0.18.3"
PLACEHOLDER = "PASTE_THE_TOKEN_HERE"


@dataclass(frozen=True)
class Link:
    app: str
    url: str
    # Where the host finds a token, or None when it signs in.
    variable: str | None


@dataclass(frozen=True)
class Host:
    configure: Callable[[Sequence[Link]], str]
    advice: str
    # The line that gets one app's token, or None for a host that cannot send one.
    token: str | None = 'export {variable}="$({issue})"'
    token_advice: str = "Start the host with these set:"


def _json(**document: Any) -> str:
    return json.dumps(document, indent=2)


def _remote(link: Link, prefix: str = "", url_key: str = "url") -> dict[str, Any]:
    headers = {"Authorization": f"Bearer ${{{prefix}{link.variable}}}"}
    return {url_key: link.url, **({"headers": headers} if link.variable else {})}


def _claude_code(links: Sequence[Link]) -> str:
    return _json(mcpServers={k.app: {"type": "http", **_remote(k)} for k in links})


def _cursor(links: Sequence[Link]) -> str:
    return _json(mcpServers={k.app: _remote(k, "env:") for k in links})


def _gemini(links: Sequence[Link]) -> str:
    return _json(mcpServers={k.app: _remote(k, url_key="httpUrl") for k in links})


def _vscode(links: Sequence[Link]) -> str:
    prompt = {"type": "promptString", "password": True}
    inputs = [
        {**prompt, "id": k.variable, "description": f"Token for {k.app}"}
        for k in links
        if k.variable
    ]
    servers = {k.app: {"type": "http", **_remote(k, "input:")} for k in links}
    return _json(inputs=inputs, servers=servers) if inputs else _json(servers=servers)


def _codex(links: Sequence[Link]) -> str:
    return "\n\n".join(
        f"[mcp_servers.{k.app}]\nurl = {json.dumps(k.url)}"
        + (f'\nbearer_token_env_var = "{k.variable}"' if k.variable else "")
        for k in links
    )


def _bridged(link: Link) -> dict[str, Any]:
    args = ["-y", f"{BRIDGE}@{_BRIDGE_VERSION}", link.url]
    if link.url.startswith("http:"):
        args.append("--allow-http")
    if not link.variable:
        return {"command": "npx", "args": args}
    # The bridge expands the variable, which keeps the token out of the process list. The space
    # after `Bearer` is in the variable because Windows hosts split arguments at spaces.
    args += ["--no-oauth", "--header", f"Authorization:${{{link.variable}}}"]
    return {"command": "npx", "args": args, "env": {link.variable: f"Bearer {PLACEHOLDER}"}}


def _claude_desktop(links: Sequence[Link]) -> str:
    return _json(mcpServers={link.app: _bridged(link) for link in links})


def _chatgpt(links: Sequence[Link]) -> str:
    return _json(
        connectors=[{"name": k.app, "url": k.url, "authentication": "OAuth"} for k in links]
    )


def _replace(file: str) -> str:
    return f"Put this in {file}, in place of the entries that reach servers directly."


HOSTS = {
    "claude-code": Host(_claude_code, _replace(".mcp.json")),
    "claude-desktop": Host(
        _claude_desktop,
        f"{_replace('claude_desktop_config.json')}\nIt runs {BRIDGE}, which needs Node.",
        "{issue}",
        f"Claude Desktop reads no shell variables. Replace each {PLACEHOLDER} with the output of:",
    ),
    "cursor": Host(_cursor, _replace(".cursor/mcp.json")),
    "vscode": Host(
        _vscode, _replace(".vscode/mcp.json"), "{issue}", "VS Code asks for the output of:"
    ),
    "gemini": Host(_gemini, _replace(".gemini/settings.json")),
    "codex": Host(_codex, _replace("~/.codex/config.toml")),
    "chatgpt": Host(
        _chatgpt,
        "ChatGPT has no config file: enter these in its settings for connectors.\n"
        "It can connect only to a public https `public_url`.",
        None,
    ),
}
