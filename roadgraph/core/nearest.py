"""Find the lines near many points: a packed tree of boxes over the lines' segments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines

_LEAF = 4


class Hits(NamedTuple):
    """Closest places on lines: from which point, on which line, how far along it and how far off."""

    point: Array
    line: Array
    along: Array
    distance: Array


class LineIndex:
    """A spatial index over `Lines`.

    Examples
    --------
    >>> road = Lines.straight(np.array([[0, 0]]), np.array([[100, 0]]))
    >>> hits = LineIndex(road).nearest([(30, 4), (30, 40)], 10)
    >>> hits.line.tolist(), hits.along.tolist(), hits.distance.tolist()
    ([0, -1], [30.0, 0.0], [4.0, inf])
    """

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        vertex = lines.segments()
        ends = np.hstack([lines.coords.take(vertex, axis=0), lines.coords.take(vertex + 1, axis=0)])
        order = np.argsort(z_order(ends[:, :2] + ends[:, 2:]))
        self._vertex, self._ends = vertex[order], ends.take(order, axis=0)
        self._boxes = _boxes(self._ends)

    def nearest(self, points: ArrayLike, max_distance: float = np.inf) -> Hits:
        """Find each point's nearest line; one with none within reach gets line -1 and distance inf."""
        xy = np.ascontiguousarray(points, np.float64).reshape(-1, 2)
        point, segment, share, distance = _search(self._boxes, self._ends, xy, float(max_distance), True)
        line, along = self._place(segment, share)
        hits = Hits(np.arange(len(xy)), np.full(len(xy), -1), np.zeros(len(xy)), np.full(len(xy), np.inf))
        hits.line[point], hits.along[point], hits.distance[point] = line, along, distance
        return hits

    def within(self, points: ArrayLike, radius: float) -> Hits:
        """Find every line within `radius` of each point, once, ordered by point and then line."""
        xy = np.ascontiguousarray(points, np.float64).reshape(-1, 2)
        point, segment, share, distance = _search(self._boxes, self._ends, xy, float(radius), False)
        line, along = self._place(segment, share)
        pair = point * len(self.lines) + line
        order = np.argsort(pair, kind="stable")  # Quick, since the points are in order already.
        starts, gap = run_starts(pair[order]), distance[order]
        closest = order[gap == np.minimum.reduceat(gap, np.flatnonzero(starts))[np.cumsum(starts) - 1]]
        keep = closest[run_starts(pair[closest])]
        return Hits(point[keep], line[keep], along[keep], distance[keep])

    def _place(self, segment: Array, share: Array) -> tuple[Array, Array]:
        vertex, along = self._vertex[segment], self.lines.along
        return self.lines.owner[vertex], along[vertex] * (1 - share) + along[vertex + 1] * share


def z_order(xy: Array) -> Array:
    """Give keys that sort points along a Z curve, so that neighbours in the order lie close."""
    if not len(xy):
        return np.empty(0, np.int64)
    low = np.array([xy[:, 0].min(), xy[:, 1].min()])
    cells = ((xy - low) * ((2**30 - 1) / max((xy - low).max(), 1e-9))).astype(np.int64)
    for shift, mask in (
        (16, 0x0000FFFF0000FFFF),
        (8, 0x00FF00FF00FF00FF),
        (4, 0x0F0F0F0F0F0F0F0F),
        (2, 0x3333333333333333),
        (1, 0x5555555555555555),
    ):
        cells = (cells | cells << shift) & mask
    keys: Array = cells[:, 0] | cells[:, 1] << 1
    return keys


@kernel
def _boxes(ends: Array) -> Array:
    """Bound the segments in a complete binary tree: node k has children 2k and 2k + 1."""
    leaves = 1
    while leaves * _LEAF < len(ends):
        leaves *= 2
    boxes = np.empty((2 * leaves, 4))
    boxes[:, :2], boxes[:, 2:] = np.inf, -np.inf
    for i in range(len(ends)):
        k = leaves + i // _LEAF
        for axis in range(2):
            boxes[k, axis] = min(boxes[k, axis], ends[i, axis], ends[i, axis + 2])
            boxes[k, axis + 2] = max(boxes[k, axis + 2], ends[i, axis], ends[i, axis + 2])
    for k in range(leaves - 1, 0, -1):
        for axis in range(2):
            boxes[k, axis] = min(boxes[2 * k, axis], boxes[2 * k + 1, axis])
            boxes[k, axis + 2] = max(boxes[2 * k, axis + 2], boxes[2 * k + 1, axis + 2])
    return boxes


@kernel
def _box_gap(boxes: Array, k: int, x: float, y: float) -> float:
    dx = max(boxes[k, 0] - x, x - boxes[k, 2], 0.0)
    dy = max(boxes[k, 1] - y, y - boxes[k, 3], 0.0)
    return float(dx * dx + dy * dy)


@kernel
def _project(ends: Array, i: int, x: float, y: float) -> tuple[float, float]:
    """Give the share of segment i at its closest place to a point, and the squared distance."""
    dx, dy, px, py = ends[i, 2] - ends[i, 0], ends[i, 3] - ends[i, 1], x - ends[i, 0], y - ends[i, 1]
    span = dx * dx + dy * dy
    share = min(max((px * dx + py * dy) / span, 0.0), 1.0) if span > 0 else 0.0
    return share, (px - share * dx) ** 2 + (py - share * dy) ** 2


@kernel
def _search(
    boxes: Array, ends: Array, xy: Array, reach: float, only_nearest: bool
) -> tuple[Array, Array, Array, Array]:
    leaves = len(boxes) // 2
    stack, gaps = np.empty(64, np.int64), np.empty(64)
    points, segments = [0][:0], [0][:0]
    for p in range(len(xy)):
        x, y = xy[p, 0], xy[p, 1]
        if not np.isfinite(x + y):
            continue
        bound, best = reach * reach, -1
        if only_nearest and len(segments):  # Points come in runs, so the last answer bounds this one.
            gap = _project(ends, segments[-1], x, y)[1]
            bound = min(bound, gap * (1 + 1e-9) + 1e-9)
        stack[0], gaps[0], size = 1, 0.0, 1
        while size:
            size -= 1
            k = stack[size]
            if gaps[size] > bound:
                continue
            if k < leaves:
                left, right = _box_gap(boxes, 2 * k, x, y), _box_gap(boxes, 2 * k + 1, x, y)
                stack[size], gaps[size] = 2 * k + (left <= right), max(left, right)
                stack[size + 1], gaps[size + 1] = 2 * k + (left > right), min(left, right)
                size += 2
                continue
            for i in range((k - leaves) * _LEAF, min((k - leaves + 1) * _LEAF, len(ends))):
                gap = _project(ends, i, x, y)[1]
                if gap > bound:
                    continue
                if not only_nearest:
                    points.append(p)
                    segments.append(i)
                elif gap < bound or best < 0 or i < best:
                    bound, best = gap, i
        if best >= 0:
            points.append(p)
            segments.append(best)
    share, distance = np.empty(len(points)), np.empty(len(points))
    for k in range(len(points)):
        share[k], gap = _project(ends, segments[k], xy[points[k], 0], xy[points[k], 1])
        distance[k] = np.sqrt(gap)
    return np.array(points), np.array(segments), share, distance
