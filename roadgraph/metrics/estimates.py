"""Ratios that are never NaN, seeded samples, and their intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array

REPLICATES = 1000


class Estimate(NamedTuple):
    """A figure, and its bootstrap replicates if it rests on a sample."""

    value: float
    replicates: Array | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The central 95% of the replicates; None for an exact figure."""
        if self.replicates is None:
            return None
        low, high = np.quantile(self.replicates, [0.025, 0.975])
        return float(low), float(high)


def ratio(part: ArrayLike, whole: ArrayLike) -> Array:
    """Divide, giving 0 where there is nothing to divide by.

    Examples
    --------
    >>> ratio([1, 0], [4, 0]).tolist()
    [0.25, 0.0]
    """
    part, whole = np.broadcast_arrays(np.asarray(part, float), np.asarray(whole, float))
    quotient: Array = np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)
    return quotient


def harmonic_mean(a: ArrayLike, b: ArrayLike) -> Array:
    """Combine a precision and a recall into F1."""
    return ratio(2 * np.multiply(a, b), np.add(a, b))


def draw(count: int, exact_up_to: int, sample: int, seed: int) -> Array:
    """Pick all of `count` items, or a sorted sample if they are more than `exact_up_to`."""
    if count <= max(exact_up_to, sample):
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, sample, replace=False))


def resampled_sums(table: Array, seed: int) -> Array:
    """Give the column sums of `REPLICATES` bootstrap samples of a table's rows, one row a column."""
    rng, rows = np.random.default_rng(seed), len(table)
    sums = []
    for count in np.diff(np.linspace(0, REPLICATES, 2 + rows * REPLICATES // 50_000).astype(int)):
        drawn = rng.integers(rows, size=(count, rows)) + rows * np.arange(count)[:, None]
        sums.append(np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape) @ table)
    return np.vstack(sums).T
