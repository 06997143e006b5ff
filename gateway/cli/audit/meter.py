"""A progress bar for a pass over the whole trail."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from gateway.cli.progress import progress

T = TypeVar("T")


@contextmanager
def metered(label: str, items: Iterable[tuple[int, T]], total: int) -> Iterator[Iterator[T]]:
    """Each item comes after how much of `total` is done with it."""
    with progress(label, 100) as advance:

        def passing() -> Iterator[T]:
            shown = 0
            for done, item in items:
                while shown < 100 and 100 * done >= total * (shown + 1) > 0:
                    shown += 1
                    advance()
                yield item
            for _ in range(shown, 100):
                advance()

        yield passing()
