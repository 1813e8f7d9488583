"""Where lines cross, and whether roads that cross there can meet."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines

#: A road is taken to be off the ground this far either side of a crossing that has no node.
OVERPASS_M = 25.0
_ON_THE_GROUND = ("", "no", "false", "f", "n", "0", "0.0")
_CLEAR_OF_END_M = 0.05


class Crossings(NamedTuple):
    """Places where a line touches another: each one's position, and the metres along it."""

    line: Array
    along: Array
    other: Array
    other_along: Array

    def where(self, keep: Array) -> "Crossings":
        """Pick crossings by mask or position."""
        return Crossings(*(part[keep] for part in self))


def find_crossings(lines: Lines, others: Lines, tree: shapely.STRtree | None = None) -> Crossings:
    """List where `lines` touch `others`, in order along each line. `tree` indexes `others`.

    Examples
    --------
    >>> road = Lines.straight(np.array([[0, 0]]), np.array([[100, 0]]))
    >>> link = Lines.straight(np.array([[30, -5]]), np.array([[30, 20]]))
    >>> [part.tolist() for part in find_crossings(link, road)]
    [[0], [5.0], [0], [30.0]]
    """
    tree = shapely.STRtree(others.to_shapely()) if tree is None else tree
    pairs = np.ascontiguousarray(tree.query(lines.to_shapely()), np.int64)
    pair, along, other_along = _intersect(
        lines.coords, lines.offsets, lines.along, others.coords, others.offsets, others.along, pairs
    )
    found = Crossings(pairs[0, pair], along, pairs[1, pair], other_along)
    return found.where(np.lexsort((found.along, found.line)))


def is_inside(lines: Lines, index: Array, along: Array) -> Array:
    """Mark the places that lie clear of both ends of their lines."""
    inside: Array = (along > _CLEAR_OF_END_M) & (along < lines.length[index] - _CLEAR_OF_END_M)
    return inside


def tagged_apart(edges: pd.DataFrame) -> Array:
    """Mark the edges whose tags say that nothing joins them from the side: bridges, tunnels, motorways."""
    apart = np.zeros(len(edges), bool)
    for name in ("bridge", "tunnel", "highway"):
        if name in edges:
            words = edges[name].astype("str").fillna("").str.lower()
            apart |= np.asarray(words == "motorway" if name == "highway" else ~words.isin(_ON_THE_GROUND))
    return apart


def grade_separated(graph: RoadGraph, edge: Array, along: Array) -> Array:
    """Mark the places on edges, given by position, at which a new road would pass over or under.

    These are on bridges, tunnels and motorways, and, since tags may be absent, near any spot where
    the edge already crosses another without a node.
    """
    asked, which = np.unique(edge, return_inverse=True)
    edges, lines = graph.edges, graph.lines.take(asked)
    if not len(asked):
        return np.zeros(0, bool)
    found = find_crossings(lines, graph.lines, shapely.STRtree(edges.geometry.to_numpy()))
    found = found.where(
        (asked[found.line] != found.other)
        & is_inside(lines, found.line, found.along)
        & is_inside(graph.lines, found.other, found.other_along)
    )
    stride = lines.length.max() + 2 * OVERPASS_M  # Lays the edges end to end, out of each other's reach.
    overpass, place = found.line * stride + found.along, which * stride + along
    near = np.searchsorted(overpass, place + OVERPASS_M) > np.searchsorted(overpass, place - OVERPASS_M)
    separated: Array = near | tagged_apart(edges.iloc[asked])[which]
    return separated


@kernel
def _intersect(
    xy: Array, offsets: Array, along: Array, xy2: Array, offsets2: Array, along2: Array, pairs: Array
) -> tuple[Array, Array, Array]:
    found, here, there = [0][:0], [0.0][:0], [0.0][:0]
    for k in range(pairs.shape[1]):
        first, last = offsets[pairs[0, k]], offsets[pairs[0, k] + 1] - 1
        west, east, south, north = np.inf, -np.inf, np.inf, -np.inf
        for i in range(first, last + 1):
            west, east = min(west, xy[i, 0]), max(east, xy[i, 0])
            south, north = min(south, xy[i, 1]), max(north, xy[i, 1])
        for j in range(offsets2[pairs[1, k]], offsets2[pairs[1, k] + 1] - 1):
            x, y, x2, y2 = xy2[j, 0], xy2[j, 1], xy2[j + 1, 0], xy2[j + 1, 1]
            if max(x, x2) < west or min(x, x2) > east or max(y, y2) < south or min(y, y2) > north:
                continue
            for i in range(first, last):
                dx, dy, px, py = xy[i + 1, 0] - xy[i, 0], xy[i + 1, 1] - xy[i, 1], x - xy[i, 0], y - xy[i, 1]
                turn = dx * (y2 - y) - dy * (x2 - x)
                if abs(turn) < 1e-9:
                    continue
                s, t = (px * (y2 - y) - py * (x2 - x)) / turn, (px * dy - py * dx) / turn
                if -1e-9 <= s <= 1 + 1e-9 and -1e-9 <= t <= 1 + 1e-9:
                    found.append(k)
                    here.append(along[i] + s * (along[i + 1] - along[i]))
                    there.append(along2[j] + t * (along2[j + 1] - along2[j]))
    return np.array(found), np.array(here), np.array(there)
