"""The console's own few threads.

However many pages and exports are asked for, they can use up neither the database's connections,
which every call's audit record needs, nor the loop's threads, on which revocations arrive.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = ThreadPoolExecutor(3, "console")


async def run(work: Callable[P, T], /, *args: P.args, **named: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, partial(work, *args, **named))
