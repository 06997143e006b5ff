"""What one policy hands on to the next. A part lives for as long as any policy uses it."""

from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from typing import Any, TypeVar, cast

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class _Part:
    terms: object
    value: Any
    life: AbstractAsyncContextManager[Any]
    users: int = 0


class Parts:
    def __init__(self) -> None:
        self._living: dict[Hashable, list[_Part]] = {}

    async def take(
        self,
        user: AsyncExitStack,
        name: Hashable,
        terms: object,
        make: Callable[[], AbstractAsyncContextManager[T]],
        fits: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """The part that was made on equal terms, or a new one. The terms are all that it needs."""
        alike = (each for each in self._living.get(name, ()) if each.terms == terms)
        part = next((each for each in alike if fits(each.value)), None)
        if part is None:
            life = make()
            part = _Part(terms, await life.__aenter__(), life)
            self._living.setdefault(name, []).append(part)
        part.users += 1
        user.push_async_callback(self._release, name, part)
        return cast(T, part.value)

    async def _release(self, name: Hashable, part: _Part) -> None:
        part.users -= 1
        if not part.users:
            self._living[name].remove(part)
            if not self._living[name]:
                del self._living[name]
            await part.life.__aexit__(None, None, None)
