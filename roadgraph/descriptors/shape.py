"""The shape of single lines."""

import numpy as np

from roadgraph.core.arrays import Array, expand
from roadgraph.core.lines import Lines
from roadgraph.descriptors.network import angle_between

#: Bends are measured between chords of at most this length, which hides the stairs of a traced line.
CHORD_M = 25.0


def straightness(lines: Lines) -> Array:
    """Give chord length over path length: 1 for a straight line and 0 for a loop."""
    ratio: Array = np.hypot(*(lines.last - lines.first).T) / np.maximum(lines.length, 1e-9)
    return np.minimum(ratio, 1)


def bends(lines: Lines) -> tuple[Array, Array, Array]:
    """Give each line's total turning and sharpest bend in degrees, and the spread of its directions.

    The spread is the circular variance of the chords' axes: 0 if all are parallel, 1 if none prevails.

    Examples
    --------
    >>> import shapely
    >>> corner = Lines.from_shapely([shapely.LineString([(0, 0), (50, 0), (50, 50)])])
    >>> [float(value[0].round(2)) for value in bends(corner)]
    [90.0, 90.0, 1.0]
    """
    parts = np.maximum(2, np.ceil(lines.length / CHORD_M - 1e-9)).astype(np.int64)
    line, rank = expand(parts + 1)
    steps = np.diff(lines.interpolate(line, rank * (lines.length / parts)[line]), axis=0)
    chord, line = steps[rank[1:] > 0], line[rank > 0]
    turn = angle_between(chord[:-1], chord[1:]) * (line[:-1] == line[1:])
    sharpest = np.zeros(len(lines))
    np.maximum.at(sharpest, line[1:], turn)
    axis = 2 * np.arctan2(chord[:, 1], chord[:, 0])
    agreement = np.hypot(np.bincount(line, np.cos(axis)), np.bincount(line, np.sin(axis))) / parts
    return np.bincount(line[1:], turn), sharpest, np.maximum(1 - agreement, 0)
