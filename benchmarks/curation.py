"""Times `check`, `cost` and `lint` through the real command, on real definitions.

python -m benchmarks.curation FOLDER_OF_CATALOGUES
"""

import itertools
import json
import resource
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from gateway.config import pinfile
from gateway.policy.snapshot import Pin
from gateway.protocol.catalog import Catalog, Kind
from gateway.protocol.jsontext import JSONObject

Servers = Mapping[str, list[JSONObject]]


def read_catalogs(folder: Path) -> Servers:
    return {p.stem: json.loads(p.read_bytes())["tools"] for p in sorted(folder.glob("*.json"))}


def repeated(catalogs: Servers, size: int) -> Servers:
    """The catalogues again and again, as further servers, up to this many tools."""
    servers: dict[str, list[JSONObject]] = {}
    for number, (name, tools) in enumerate(itertools.cycle(catalogs.items())):
        if size <= 0:
            break
        text = json.dumps(tools[:size])
        if copy := number // len(catalogs):
            # Each copy reads differently, so that no cache of texts can answer for it.
            text = text.replace('"description": "', f'"description": "Copy {copy}. ')
        servers[f"{name}-{number}"] = json.loads(text)
        size -= len(tools)
    return servers


def write_policy(folder: Path, servers: Servers, apps: JSONObject, prefixed: bool = False) -> None:
    entries: JSONObject = {}
    for number, (name, tools) in enumerate(servers.items()):
        catalog = Catalog(entries={Kind.TOOL: {tool["name"]: tool for tool in tools}})
        pinfile.write(folder, name, Pin({"command": name, "args": []}, catalog))
        entries[name] = {"command": name, "labels": [], "read_only": ["*"]}
        if prefixed:
            entries[name]["prefix"] = f"s{number}_"
    apps = {name: {"callers": ["authenticated"], **app} for name, app in apps.items()}
    (folder / "policy.yaml").write_text(json.dumps({"servers": entries, "apps": apps}, indent=1))


def _seconds(command: str, folder: Path) -> tuple[float, float]:
    """Wall and CPU time. `lint` may have findings, but no command may fail."""
    options = ["--policies", str(folder), "--state", str(folder / "state")]
    used, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    run = subprocess.run([sys.executable, "-m", "gateway", command, *options], capture_output=True)
    wall, now = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if run.stderr or run.returncode > (command == "lint"):
        raise click.ClickException(f"`{command}` failed: {(run.stderr or run.stdout)[-2000:]!r}")
    return wall, now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime


@click.command()
@click.argument("catalogs", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--tools", "sizes", type=click.IntRange(1), multiple=True, default=(500, 5000))
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def main(catalogs: Path, sizes: tuple[int, ...], rounds: int) -> None:
    """CATALOGS holds JSON files, each with a server's `tools`. One app serves them all."""
    real = read_catalogs(catalogs)
    if not any(real.values()):
        raise click.ClickException(f"{catalogs} has no JSON file with tools.")
    click.echo("| Tools | Command | Wall s | CPU s |\n|---:|---|---:|---:|")
    for size in sizes:
        with TemporaryDirectory() as name:
            folder, servers = Path(name), repeated(real, size)
            app = {"tools": {server: ["*"] for server in servers}, "token_budget": 10**9}
            write_policy(folder, servers, {"a": app}, prefixed=True)
            for command in ("check", "cost", "lint"):
                times = [_seconds(command, folder) for _ in range(rounds)]
                wall, cpu = map(median, zip(*times, strict=True))
                click.echo(f"| {size:,} | `{command}` | {wall:.2f} | {cpu:.2f} |")


if __name__ == "__main__":
    main()
