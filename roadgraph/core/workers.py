"""Share work among this machine's cores, with threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import Any, TypeVar

from roadgraph.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("roadgraph_workers", default=None)


def cores() -> int:
    """Count the cores that the work at hand may use."""
    if limit := _limit.get():
        return limit
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def workers(count: int | None) -> Iterator[None]:
    """Use this many threads inside the block, in place of one per core. No result depends on it.

    Examples
    --------
    >>> with workers(1):
    ...     cores()
    1
    """
    if count is not None and count < 1:
        raise InputError(f"The number of workers must be 1 or more, not {count}.")
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Call a function on each item, side by side, and give the results in order.

    Only calls that release the GIL gain: kernels, and most of NumPy, SciPy, shapely and OpenCV.

    Examples
    --------
    >>> spread(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    items = list(items)
    count = min(cores(), len(items))
    if count < 2:
        return [function(item) for item in items]
    with workers(cores() // count):  # Calls that spread their own work share what is left.
        contexts = [copy_context() for _ in items]
    threads = ThreadPoolExecutor(count)
    try:
        return list(threads.map(lambda context, item: context.run(function, item), contexts, items))
    finally:
        threads.shutdown(cancel_futures=True)


def together(*calls: Callable[[], Any]) -> list[Any]:
    """Make independent calls side by side, and give their results in order."""
    return spread(lambda call: call(), calls)


def shares(count: int, least: int) -> list[slice]:
    """Cut a range into a few slices for each core, none shorter than `least` unless it is the only one.

    Examples
    --------
    >>> with workers(2):
    ...     shares(10, 4), shares(0, 4)
    ([slice(0, 5, None), slice(5, 10, None)], [slice(0, 0, None)])
    """
    parts = max(1, min(4 * cores() if cores() > 1 else 1, count // least))
    return [slice(*pair) for pair in pairwise(count * part // parts for part in range(parts + 1))]
