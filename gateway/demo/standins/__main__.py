"""`python -m gateway.demo.standins NAME` lists the tools that tools.yaml gives that server.

It does nothing that they describe. A call gets its own arguments back, and is told so.
"""

import json
import sys
from pathlib import Path
from typing import Any

import yaml

from gateway.demo.standins.stdio import serve


def _define(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    properties, required = {}, []
    for signature, text in entry.get("takes", {}).items():
        parameter, kind = signature.split()
        described = {"description": text} if text else {}
        properties[parameter.removesuffix("?")] = _schema(kind) | described
        if not parameter.endswith("?"):
            required.append(parameter)
    schema = {"type": "object", "properties": properties, "required": required}
    described = {"description": entry["says"]} if "says" in entry else {}
    return {"name": name, **described, "inputSchema": schema}


def _schema(kind: str) -> dict[str, Any]:
    if kind.endswith("[]"):
        return {"type": "array", "items": _schema(kind.removesuffix("[]"))}
    return {"type": "string", "enum": kind.split("|")} if "|" in kind else {"type": kind}


def main(arguments: list[str]) -> None:
    servers = yaml.load(Path(__file__).with_name("tools.yaml").read_bytes(), yaml.CSafeLoader)
    if len(arguments) != 1 or arguments[0] not in servers:
        sys.exit(f"Name one server: {', '.join(servers)}.")
    (server,) = arguments
    tools = [_define(name, entry) for name, entry in servers[server].items()]

    def run(tool: str, given: dict[str, Any]) -> str:
        return f"This is a stand-in for {server}, and did nothing. {tool} got {json.dumps(given)}."

    serve(server, lambda: tools, run)


if __name__ == "__main__":
    main(sys.argv[1:])
