"""A progress bar on stderr, for a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click


@contextmanager
def progress(label: str, steps: int) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each step."""
    hidden = not sys.stderr.isatty()
    with click.progressbar(
        length=steps, label=label, show_pos=True, file=sys.stderr, hidden=hidden
    ) as bar:
        yield lambda: bar.update(1)
