"""Step 9 of the paper: Kalman smoothing of the traced centrelines."""

import numpy as np

from roadgraph.core.arrays import Array, expand, offsets_of
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.raster.tracing import simplify

#: The variance of the change in heading per step, over that of a cell centre about the true line.
AGILITY = 0.05


def smooth(lines: Lines, step_m: float) -> Lines:
    """Take the staircase out of lines traced on cells of `step_m`. Their ends stay where they are."""
    if not len(lines):
        return lines
    parts = np.ceil(lines.length / step_m).clip(min=1).astype(np.int64)
    line, rank = expand(parts + 1)
    offsets = offsets_of(parts + 1)
    observed = lines.interpolate(line, lines.length[line] * rank / parts[line])
    smoothed = Lines(kalman(observed, offsets, AGILITY), offsets).with_ends(lines.first, lines.last)
    return simplify(smoothed, step_m / 8)


@kernel
def kalman(observed: Array, offsets: Array, agility: float) -> Array:
    """Filter each line forwards with a constant-velocity model, then smooth it backwards.

    The backward pass (Rauch, Tung and Striebel) removes the filter's lag, so that the result does
    not depend on which way a line was traced. A line's two ends count as exact observations.
    """
    place, pace = observed.copy(), np.zeros_like(observed)
    spread = np.empty((len(observed), 3))  # Variance of place, covariance, variance of pace.
    for line in range(len(offsets) - 1):
        first, last = offsets[line], offsets[line + 1] - 1
        spread[first, 0], spread[first, 1], spread[first, 2] = 0.0, 0.0, 1e6
        for i in range(first + 1, last + 1):
            a, b, c = _ahead(spread, i - 1, agility)
            total = a + (i < last)
            for axis in range(2):
                expected = place[i - 1, axis] + pace[i - 1, axis]
                surprise = observed[i, axis] - expected
                place[i, axis] = expected + a / total * surprise
                pace[i, axis] = pace[i - 1, axis] + b / total * surprise
            spread[i, 0], spread[i, 1], spread[i, 2] = a - a * a / total, b - a * b / total, c - b * b / total
        for i in range(last - 1, first, -1):
            a, b, c = _ahead(spread, i, agility)
            p, q, r = spread[i, 0], spread[i, 1], spread[i, 2]
            for axis in range(2):
                off_place = place[i + 1, axis] - place[i, axis] - pace[i, axis]
                off_pace = pace[i + 1, axis] - pace[i, axis]
                u = (c * off_place - b * off_pace) / (a * c - b * b)
                v = (a * off_pace - b * off_place) / (a * c - b * b)
                place[i, axis] += (p + q) * u + q * v
                pace[i, axis] += (q + r) * u + r * v
    return place


@kernel
def _ahead(spread: Array, i: int, agility: float) -> tuple[float, float, float]:
    """Carry a state's covariance one step on."""
    p, q, r = spread[i, 0], spread[i, 1], spread[i, 2]
    return p + 2 * q + r + agility / 3, q + r + agility / 2, r + agility
