"""A bar chart as SVG. It has no background, and its colours read on white and on near black."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

_TITLE = "Small calls per second, on one core"
_GREY, _BLUE = "#767d86", "#2f7de1"
_WIDTH, _LABELS, _LONGEST_BAR, _ROW = 640, 200, 380, 26


class Bar(NamedTuple):
    label: str
    value: float
    is_ours: bool = False


def svg(groups: Mapping[str, Sequence[Bar]]) -> str:
    scale = _LONGEST_BAR / max(bar.value for bars in groups.values() for bar in bars)
    y = 18
    parts = [f'<text y="{y}" font-size="16" font-weight="600">{_TITLE}</text>']
    for heading, bars in groups.items():
        y += _ROW + 8
        parts.append(f'<text y="{y}" font-weight="600">{escape(heading)}</text>')
        for bar in bars:
            y += _ROW
            parts.append(_bar(bar, y, max(bar.value * scale, 1)))
    height = y + 12
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" role="img" fill="{_GREY}" '
        'font-family="system-ui, sans-serif" font-size="14">'
    )
    return "\n".join([opening, f"<title>{_TITLE}</title>", *parts, "</svg>\n"])


def _bar(bar: Bar, y: int, length: float) -> str:
    return (
        f'<g fill="{_BLUE if bar.is_ours else _GREY}">'
        f'<text y="{y}">{escape(bar.label)}</text>'
        f'<rect x="{_LABELS}" y="{y - 14}" width="{length:.1f}" height="18" rx="2"/>'
        f'<text x="{_LABELS + length + 8:.1f}" y="{y}">{bar.value:,.0f}</text></g>'
    )
