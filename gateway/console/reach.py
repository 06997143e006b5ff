"""Lays out the picture of which apps reach which servers and labels: three columns, and curves."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from gateway.policy.snapshot import App
from gateway.protocol.catalog import Kind

_NODE_WIDTH, _STRIDE, _ROW, _TOP = 200, 380, 38, 30


class Node(NamedTuple):
    name: str
    x: int
    # Of its middle.
    y: int


class Reach(NamedTuple):
    node: Node
    servers: list[str]
    labels: list[str]
    # An SVG path: to its servers, and on to the labels of what this app takes from each.
    curves: str


class Picture(NamedTuple):
    apps: list[Reach]
    servers: list[Node]
    labels: list[Node]
    height: int
    width: int = 2 * _STRIDE + _NODE_WIDTH
    node_width: int = _NODE_WIDTH
    stride: int = _STRIDE


def _labels_by_server(app: App) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {server: set() for server in app.servers}
    for kind in Kind:
        for offer in app.offers[kind].values() if kind is not Kind.DOCUMENT else ():
            found[offer.server] |= offer.labels
    for route in app.routes:
        found[route.server] |= route.labels
    return found


def picture(apps: Sequence[App]) -> Picture:
    taken = {app.name: _labels_by_server(app) for app in apps}
    to_servers = [(app, server) for app, servers in taken.items() for server in servers]
    to_labels = [(server, label) for app, server in to_servers for label in taken[app][server]]
    columns = [list(taken)]
    for edges in (to_servers, to_labels):
        columns.append(_facing(columns[-1], edges))
    rows = max(map(len, columns))
    left, middle, right = (_placed(names, n, rows) for n, names in enumerate(columns))

    def reach(app: str, servers: Mapping[str, set[str]]) -> Reach:
        curves = [_curve(left[app], middle[server]) for server in sorted(servers)]
        curves += sorted(_curve(middle[s], right[label]) for s in servers for label in servers[s])
        labels = sorted(set().union(*servers.values()))
        return Reach(left[app], sorted(servers), labels, "".join(curves))

    reaches = [reach(app, servers) for app, servers in taken.items()]
    return Picture(reaches, [*middle.values()], [*right.values()], _TOP + rows * _ROW)


def _facing(column: Sequence[str], edges: Sequence[tuple[str, str]]) -> list[str]:
    """The next column, with each name opposite those that lead to it, so that few curves cross."""
    row_of = {name: row for row, name in enumerate(column)}
    sources: dict[str, list[int]] = {}
    for source, target in edges:
        sources.setdefault(target, []).append(row_of[source])
    return sorted(sources, key=lambda name: (fmean(sources[name]), name))


def _placed(names: Sequence[str], column: int, rows: int) -> dict[str, Node]:
    return {
        name: Node(name, column * _STRIDE, _TOP + round((row + 0.5) * rows * _ROW / len(names)))
        for row, name in enumerate(names)
    }


def _curve(start: Node, end: Node) -> str:
    x = start.x + _NODE_WIDTH
    bend = (x + end.x) // 2
    return f"M{x} {start.y}C{bend} {start.y} {bend} {end.y} {end.x} {end.y}"
