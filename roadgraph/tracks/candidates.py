"""The places on the roads where each fix may have been.

Every fix asks for the same short reach, millions of times over. So each cell of a grid lists the
segments that can be in reach from it, which answers ten times as fast as a tree of boxes.
"""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.tracks import cells

REACH_M = 35.0
_CELL_M = 40.0
_NOISE_M = 6.0
_FIX_COST_M = 20.0
#: Fixes closer than this share their error, and so count for less each.
_INDEPENDENT_M = 60.0


class Grid(NamedTuple):
    """Cell ``keys[k]`` is near the segments ``segment[offsets[k]:offsets[k + 1]]``, in order of edge."""

    keys: Array
    offsets: Array
    segment: Array
    #: Per segment: the x and y of its start and of its direction, its length, and its start along the edge.
    shape: Array
    edge: Array


class Candidates(NamedTuple):
    """Fix ``i`` has rows ``offsets[i]`` to ``offsets[i + 1]``. The first, on edge -1, is "on no road"."""

    offsets: Array
    edge: Array
    along: Array
    #: How far the fix lies from the place; negative to the left of the edge.
    aside: Array
    price: Array


def index_roads(lines: Lines) -> Grid:
    """Index the roads for `find_candidates`."""
    vertex = lines.segments()
    vertex = vertex[lines.along[vertex + 1] > lines.along[vertex]]
    start, length = lines.coords[vertex], lines.along[vertex + 1] - lines.along[vertex]
    direction = (lines.coords[vertex + 1] - start) / length[:, None]
    shape = np.column_stack([start, direction, length, lines.along[vertex]])
    keys, segment = _cells_in_reach(shape)
    order = np.argsort(keys, kind="stable")
    first = np.flatnonzero(run_starts(keys[order]))
    return Grid(keys[order[first]], np.append(first, len(keys)), segment[order], shape, lines.owner[vertex])


def find_candidates(grid: Grid, xy: Array, step: Array) -> Candidates:
    """Give the closest place on each edge in reach of each fix, priced by its distance."""
    offsets, edge, along, aside = _closest(grid, xy)
    weight = _FIX_COST_M * np.minimum(step / _INDEPENDENT_M, 1)
    price = weight.repeat(np.diff(offsets)) * np.log1p((aside / _NOISE_M) ** 2)
    return Candidates(offsets, edge, along, aside, price)


@kernel
def _foot(shape: Array, segment: int, x: float, y: float) -> tuple[float, float, float]:
    """Give how far along a segment a point's closest place is, its squared distance, and its side."""
    x, y = x - shape[segment, 0], y - shape[segment, 1]
    ahead, right = (
        x * shape[segment, 2] + y * shape[segment, 3],
        x * shape[segment, 3] - y * shape[segment, 2],
    )
    along = min(max(ahead, 0.0), shape[segment, 4])
    return along, (ahead - along) ** 2 + right * right, right


@kernel
def _cells_in_reach(shape: Array) -> tuple[Array, Array]:
    keys, segments, radius = [0][:0], [0][:0], REACH_M + _CELL_M * 0.7072
    for segment in range(len(shape)):
        x, y, east, north, length, _ = shape[segment]
        top = int(np.floor((min(y, y + north * length) - REACH_M) / _CELL_M))
        for row in range(top, int(np.floor((max(y, y + north * length) + REACH_M) / _CELL_M)) + 1):
            middle, a, b = (row + 0.5) * _CELL_M, 0.0, length
            if abs(north) * length > _CELL_M:  # Only a part of a long segment is near this row.
                a, b = (middle - radius - y) / north, (middle + radius - y) / north
            a, b = x + east * min(max(a, 0.0), length), x + east * min(max(b, 0.0), length)
            left = int(np.floor((min(a, b) - REACH_M) / _CELL_M))
            for column in range(left, int(np.floor((max(a, b) + REACH_M) / _CELL_M)) + 1):
                if _foot(shape, segment, (column + 0.5) * _CELL_M, middle)[1] <= radius**2:
                    keys.append(cells.key_of(row, column))
                    segments.append(segment)
    return np.array(keys), np.array(segments)


@kernel
def _closest(grid: Grid, xy: Array) -> tuple[Array, Array, Array, Array]:
    keys, first, listed, shape, owner = grid
    low, high = np.zeros(len(xy), np.int64), np.zeros(len(xy), np.int64)
    for fix in range(len(xy) if len(keys) else 0):
        key = cells.key_of(int(np.floor(xy[fix, 1] / _CELL_M)), int(np.floor(xy[fix, 0] / _CELL_M)))
        cell, span = 0, len(keys)
        while span > 1:  # A binary search with no branch to mispredict.
            cell += (span >> 1) * (keys[cell + (span >> 1)] <= key)
            span -= span >> 1
        if keys[cell] == key:
            low[fix], high[fix] = first[cell], first[cell + 1]
    room = len(xy) + (high - low).sum()
    offsets, edge = np.zeros(len(xy) + 1, np.int64), np.empty(room, np.int64)
    along, aside, size = np.empty(room), np.empty(room), 0
    for fix in range(len(xy)):
        edge[size], along[size], aside[size], least = -1, 0.0, REACH_M**2, 0.0
        for k in range(low[fix], high[fix]):
            segment = listed[k]
            metres, gap, right = _foot(shape, segment, xy[fix, 0], xy[fix, 1])
            if gap < (least if owner[segment] == edge[size] else REACH_M**2):
                size += owner[segment] != edge[size]
                edge[size], along[size], least = owner[segment], shape[segment, 5] + metres, gap
                aside[size] = np.copysign(gap, right)
        offsets[fix + 1] = size = size + 1
    return offsets, edge[:size], along[:size], np.copysign(np.sqrt(np.abs(aside[:size])), aside[:size])
