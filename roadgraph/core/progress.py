"""Progress on long work: silent, unless a caller such as the command line listens."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
Listener: TypeAlias = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("roadgraph_progress", default=None)


@contextmanager
def on_progress(listener: Listener) -> Iterator[None]:
    """Call ``listener(stage, done, total)`` as work inside the block advances.

    Examples
    --------
    >>> with on_progress(print):
    ...     _ = list(track("ab", "Letters"))
    Letters 0 2
    Letters 1 2
    Letters 2 2
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(stage: str, done: int = 0, total: int | None = None) -> None:
    """Tell the listener, if any, where the work stands."""
    if listener := _listener.get():
        listener(stage, done, total)


def track(items: Iterable[Item], stage: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, reporting each as it is finished."""
    if isinstance(items, Sized):
        total = len(items)
    report(stage, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report(stage, done, total)
