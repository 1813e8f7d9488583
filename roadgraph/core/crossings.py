"""Whether roads that cross can meet there."""

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex

#: A road is taken to be off the ground this far either side of a crossing that has no node.
OVERPASS_M = 25.0
_ON_THE_GROUND = ("", "no", "false", "f", "n", "0", "0.0")
_CLEAR_OF_END_M = 0.05


def is_inside(lines: Lines, index: Array, along: Array) -> Array:
    """Mark the places that lie clear of both ends of their lines."""
    inside: Array = (along > _CLEAR_OF_END_M) & (along < lines.length[index] - _CLEAR_OF_END_M)
    return inside


def tagged_apart(edges: pd.DataFrame, rows: Array) -> Array:
    """Mark which of these rows have tags by which nothing joins them from the side.

    They are bridges, tunnels and motorways.
    """
    apart = np.zeros(len(rows), bool)
    for name in ("bridge", "tunnel", "highway"):
        if name in edges:
            words = edges[name].iloc[rows].astype("str").fillna("").str.lower()
            apart |= np.asarray(words == "motorway" if name == "highway" else ~words.isin(_ON_THE_GROUND))
    return apart


def near_overpass(index: LineIndex, line: Array, along: Array) -> Array:
    """Mark the places on the indexed lines that are near a crossing with no node, since tags may be absent.

    Examples
    --------
    >>> cross = Lines.straight(np.array([[0, 0], [100, -50]]), np.array([[500, 0], [100, 50]]))
    >>> near_overpass(LineIndex(cross), np.array([0, 0]), np.array([110.0, 300.0])).tolist()
    [True, False]
    """
    stretches = index.lines.cut(line, along - OVERPASS_M, along + OVERPASS_M)
    found = index.crossings(stretches)
    own, own_along = line[found.line], np.maximum(along - OVERPASS_M, 0)[found.line] + found.along
    passes = (own != found.other) | (np.abs(own_along - found.other_along) > _CLEAR_OF_END_M)
    passes &= is_inside(index.lines, own, own_along) & is_inside(index.lines, found.other, found.other_along)
    return np.bincount(found.line[passes], minlength=len(line)) > 0
