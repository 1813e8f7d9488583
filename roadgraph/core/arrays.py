"""Array types, and index arithmetic for ragged data."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


@contextmanager
def in_bulk() -> Iterator[None]:
    """Pause the garbage collector while many lasting objects are made, which halves the time that takes."""
    if not gc.isenabled():  # Whoever paused it, such as another thread, will start it again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def offsets_of(counts: ArrayLike) -> Array:
    """Give the start of each group, followed by the total.

    Examples
    --------
    >>> offsets_of([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    return np.concatenate([[0], np.cumsum(np.asarray(counts, np.int64))])


def expand(counts: ArrayLike) -> tuple[Array, Array]:
    """Give each member of groups of these sizes its group and its rank within the group.

    Examples
    --------
    >>> [part.tolist() for part in expand([2, 0, 3])]
    [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
    """
    counts = np.asarray(counts, np.int64)
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - offsets_of(counts)[group]


def run_starts(*keys: Array) -> Array:
    """Mark the positions at which any of the keys differs from the position before."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def unit(vectors: Array) -> Array:
    """Scale 2D vectors to length 1; a zero vector stays zero."""
    x, y = vectors[..., 0], vectors[..., 1]
    scaled: Array = vectors / np.maximum(np.sqrt(x * x + y * y), 1e-12)[..., None]
    return scaled
