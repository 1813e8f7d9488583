"""Long runs of large results, worked out side by side and used one at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from roadgraph.core.workers import Item, Result, cores, spread


def in_batches(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Do as `spread`, holding only two items and results for each core at a time.

    Examples
    --------
    >>> sum(in_batches(abs, range(-9, 0)))
    45
    """
    waiting = iter(items)
    while batch := list(islice(waiting, 2 * cores())):
        yield from spread(function, batch)
