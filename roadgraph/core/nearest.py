"""Find the lines near many points, or across other lines: a tree of boxes over the lines' segments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.workers import shares, spread

_LEAF = 8
#: Points mostly come in runs along a line. So many, this near the first, share one walk down the tree.
_RUN, _RUN_M = 16, 45.0
#: The fewest points that are worth a thread.
_SHARE = 10_000
#: Keys have 60 bits, and equal keys are halved.
_DEPTH = 128

Box = tuple[float, float, float, float]


class Hits(NamedTuple):
    """Closest places on lines: from which point, on which line, how far along it and how far off."""

    point: Array
    line: Array
    along: Array
    distance: Array


class Crossings(NamedTuple):
    """Places where a line touches another: each one's position, and the metres along it."""

    line: Array
    along: Array
    other: Array
    other_along: Array

    def where(self, keep: Array) -> "Crossings":
        """Pick crossings by mask or position."""
        return Crossings(*(part[keep] for part in self))


class _Tree(NamedTuple):
    #: Each node's west, south, east and north.
    boxes: Array
    #: Each node's first segment, the one after its last, and the first of its two children, or 0.
    nodes: Array
    #: Each segment's two ends, and the vertex of the lines at which it starts.
    ends: Array
    vertex: Array


class LineIndex:
    """A spatial index over `Lines`.

    Examples
    --------
    >>> index = LineIndex(Lines.straight(np.array([[0, 0]]), np.array([[100, 0]])))
    >>> hits = index.nearest([(30, 4), (30, 40)], 10)
    >>> hits.line.tolist(), hits.along.tolist(), hits.distance.tolist()
    ([0, -1], [30.0, 0.0], [4.0, inf])
    >>> link = Lines.straight(np.array([[30, -5]]), np.array([[30, 20]]))
    >>> [part.tolist() for part in index.crossings(link)]
    [[0], [5.0], [0], [30.0]]
    """

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self._coords = np.ascontiguousarray(lines.coords, np.float64)
        vertex = lines.segments()
        keys = z_order((self._coords[:-1] + self._coords[1:]).take(vertex, axis=0))
        order = np.argsort(keys)
        vertex = vertex.take(order)
        self._tree = _Tree(*_grow(self._coords, vertex, keys.take(order)), vertex)
        self._owner, self._along = lines.owner, lines.along

    def nearest(
        self,
        points: ArrayLike,
        max_distance: float = np.inf,
        *,
        headings: Array | None = None,
        min_cosine: float = 0.0,
    ) -> Hits:
        """Find each point's nearest line; one with none within reach gets line -1 and distance inf.

        With a unit heading for each point, only the segments count that run along it, either way,
        with at least `min_cosine`.
        """
        xy = np.ascontiguousarray(points, np.float64).reshape(-1, 2)
        ways = xy[:0] if headings is None else np.ascontiguousarray(headings, np.float64)
        # Scattered points are visited along a Z curve, on which neighbours share their work and its memory.
        scattered = len(xy) > 1000 and not np.median(np.abs(xy[1::16] - xy[:-1:16]).sum(axis=1)) < _RUN_M
        order = np.argsort(z_order(np.nan_to_num(xy, posinf=0, neginf=0))) if scattered else slice(None)
        xy, ways = xy[order], ways[order] if len(ways) else ways
        line, along, distance = np.full(len(xy), -1), np.zeros(len(xy)), np.full(len(xy), np.inf)

        def search(part: slice) -> None:
            query = xy[part], ways[part], float(max_distance), float(min_cosine)
            _nearest(self._tree, self._owner, self._along, *query, line[part], along[part], distance[part])

        spread(search, shares(len(xy), _SHARE))
        if scattered:
            line[order], along[order], distance[order] = line.copy(), along.copy(), distance.copy()
        return Hits(np.arange(len(xy)), line, along, distance)

    def within(self, points: ArrayLike, radius: float) -> Hits:
        """Find every line within `radius` of each point, once, ordered by point and then line."""
        xy = np.ascontiguousarray(points, np.float64).reshape(-1, 2)
        found = spread(
            lambda part: _within(
                self._tree, self._owner, self._along, xy[: part.stop], part.start, float(radius)
            ),
            shares(len(xy), _SHARE),
        )
        point, line, along, distance = np.concatenate(found).T
        return Hits(point.astype(np.int64), line.astype(np.int64), along.copy(), distance.copy())

    def crossings(self, lines: Lines) -> Crossings:
        """List where other `lines` touch these, in order along each of them."""
        xy, owner, along = np.ascontiguousarray(lines.coords, np.float64), lines.owner, lines.along
        rows = _crossings(self._tree, self._owner, self._along, xy, owner, along)
        # Complex numbers sort by one part and then the other, and quickly here, since lines come in order.
        line, here, other, there = rows.take(np.argsort(rows.view(complex)[:, 0], kind="stable"), axis=0).T
        return Crossings(line.astype(np.int64), here.copy(), other.astype(np.int64), there.copy())


def z_order(xy: Array) -> Array:
    """Give keys that sort points along a Z curve, so that neighbours in the order lie close."""
    if not len(xy):
        return np.empty(0, np.int64)
    (west, east), (south, north) = ((float(axis.min()), float(axis.max())) for axis in xy.T)
    scale = (2**30 - 1) / max(east - west, north - south, 1e-9)
    return _z_keys(np.ascontiguousarray(xy, np.float64), west, south, scale)


@kernel
def _z_keys(xy: Array, west: float, south: float, scale: float) -> Array:
    keys = np.empty(len(xy), np.int64)
    for i in range(len(xy)):
        keys[i] = _spaced(int((xy[i, 0] - west) * scale)) | _spaced(int((xy[i, 1] - south) * scale)) << 1
    return keys


@kernel
def _spaced(bits: int) -> int:
    """Put a zero before each bit."""
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


@kernel
def _grow(coords: Array, vertex: Array, keys: Array) -> tuple[Array, Array, Array]:
    """Split the segments at the highest bit in which their keys differ, so that boxes seldom overlap."""
    ends, nodes = np.empty((len(vertex), 4)), np.empty((2 * len(vertex) + 1, 3), np.int64)
    for i in range(len(vertex)):
        for axis in range(2):
            ends[i, axis], ends[i, axis + 2] = coords[vertex[i], axis], coords[vertex[i] + 1, axis]
    nodes[0, 0], nodes[0, 1], k, count = 0, len(vertex), 0, 1
    while k < count:
        first, stop, nodes[k, 2] = nodes[k, 0], nodes[k, 1], 0
        if stop - first > _LEAF:
            low, split = first, stop - 1 if keys[first] != keys[stop - 1] else (first + stop) // 2
            while split - low > 1 and keys[first] != keys[stop - 1]:
                middle = (low + split) // 2
                if keys[middle] ^ keys[first] < keys[middle] ^ keys[stop - 1]:
                    low = middle
                else:
                    split = middle
            nodes[count, 0], nodes[count, 1] = first, split
            nodes[count + 1, 0], nodes[count + 1, 1] = split, stop
            nodes[k, 2], count = count, count + 2
        k += 1
    boxes = np.empty((count, 4))
    for k in range(count - 1, -1, -1):
        child = nodes[k, 2]
        parts, first, stop = (boxes, child, child + 2) if child else (ends, nodes[k, 0], nodes[k, 1])
        for axis in range(2):
            least, most = np.inf, -np.inf
            for i in range(first, stop):
                least = min(least, parts[i, axis], parts[i, axis + 2])
                most = max(most, parts[i, axis], parts[i, axis + 2])
            boxes[k, axis], boxes[k, axis + 2] = least, most
    return boxes, nodes[:count], ends


@kernel
def _next_run(xy: Array, first: int) -> tuple[int, Box]:
    """Give the end of the run of points that starts here, and the box round it."""
    x, y, stop = xy[first, 0], xy[first, 1], first + 1
    west, south, east, north = x, y, x, y
    while stop < min(len(xy), first + _RUN) and abs(xy[stop, 0] - x) + abs(xy[stop, 1] - y) <= _RUN_M:
        west, east = min(west, xy[stop, 0]), max(east, xy[stop, 0])
        south, north = min(south, xy[stop, 1]), max(north, xy[stop, 1])
        stop += 1
    return stop, (west, south, east, north)


@kernel
def _box_gap(corners: Array, k: int, box: Box) -> float:
    """Give the squared distance to a box from the one with these two opposite corners."""
    dx = max(min(corners[k, 0], corners[k, 2]) - box[2], box[0] - max(corners[k, 0], corners[k, 2]), 0.0)
    dy = max(min(corners[k, 1], corners[k, 3]) - box[3], box[1] - max(corners[k, 1], corners[k, 3]), 0.0)
    return float(dx * dx + dy * dy)


@kernel
def _project(dx: float, dy: float, x: float, y: float) -> tuple[float, float]:
    """Give the share of a segment from the origin at its closest place to a point, and the squared gap."""
    share = min(max((x * dx + y * dy) / max(dx * dx + dy * dy, 1e-300), 0.0), 1.0)
    return share, (x - share * dx) ** 2 + (y - share * dy) ** 2


@kernel
def _closest(ends: Array, i: int, x: float, y: float) -> tuple[float, float]:
    return _project(ends[i, 2] - ends[i, 0], ends[i, 3] - ends[i, 1], x - ends[i, 0], y - ends[i, 1])


@kernel
def _nearest(
    tree: _Tree,
    owner: Array,
    metres: Array,
    xy: Array,
    headings: Array,
    reach: float,
    cosine: float,
    line: Array,
    along: Array,
    distance: Array,
) -> None:
    """Fill in the last three arrays. Of equally near segments, the first along the Z curve wins."""
    boxes, nodes, ends, vertex = tree
    stack, gaps, stop = np.empty(_DEPTH, np.int64), np.empty(_DEPTH), 0
    # A run is copied out, so that the loop over its points vectorises.
    x, y, east, north = np.empty(_RUN), np.empty(_RUN), np.zeros(_RUN), np.zeros(_RUN)
    best, least = np.empty(_RUN, np.int64), np.empty(_RUN)
    while stop < len(xy):
        first = stop
        stop, box = _next_run(xy, first)
        if not np.isfinite(box[0] + box[1]):
            continue
        count = stop - first
        for p, at in enumerate(range(first, stop)):
            x[p], y[p], best[p], least[p] = xy[at, 0], xy[at, 1], len(ends), reach * reach
            if len(headings):
                east[p], north[p] = headings[at, 0], headings[at, 1]
        stack[0], gaps[0], size, bound = 0, 0.0, 1, reach * reach
        while size:
            size -= 1
            k = stack[size]
            if gaps[size] > bound:
                continue
            child = nodes[k, 2]
            if child:
                left, right = _box_gap(boxes, child, box), _box_gap(boxes, child + 1, box)
                stack[size], gaps[size] = child + (left <= right), max(left, right)
                stack[size + 1], gaps[size + 1] = child + (left > right), min(left, right)
                size += 2
                continue
            for i in range(nodes[k, 0], nodes[k, 1]):
                if _box_gap(ends, i, box) > bound:
                    continue
                x0, y0, dx, dy = ends[i, 0], ends[i, 1], ends[i, 2] - ends[i, 0], ends[i, 3] - ends[i, 1]
                needed = max(cosine * np.sqrt(dx * dx + dy * dy), 1e-12) if len(headings) else 0.0
                for p in range(count):
                    gap = _project(dx, dy, x[p] - x0, y[p] - y0)[1]
                    held, held_gap = best[p], least[p]
                    better = (gap < held_gap) | ((gap == held_gap) & (i < held))
                    better &= abs(east[p] * dx + north[p] * dy) >= needed
                    best[p] = i if better else held
                    least[p] = gap if better else held_gap
            bound = 0.0
            for p in range(count):
                bound = max(bound, least[p] * (1 + 1e-9) + 1e-12)
        for p in range(first, stop):
            i = best[p - first]
            if i < len(ends):
                share, gap = _closest(ends, i, xy[p, 0], xy[p, 1])
                line[p], distance[p] = owner[vertex[i]], np.sqrt(gap)
                along[p] = metres[vertex[i]] * (1 - share) + metres[vertex[i] + 1] * share


@kernel
def _gather(tree: _Tree, box: Box, reach: float, stack: Array, found: Array) -> int:
    """List in `found`, along the Z curve, the segments whose boxes are within reach; give their number."""
    boxes, nodes, ends, _ = tree
    stack[0], size, count = 0, int(np.isfinite(box[0] + box[1])), 0
    bound = reach * reach * (1 + 1e-9) + 1e-12
    while size:
        size -= 1
        k = stack[size]
        child = nodes[k, 2]
        if child:
            for node in (child + 1, child):
                stack[size] = node
                size += _box_gap(boxes, node, box) <= bound
        else:
            for i in range(nodes[k, 0], nodes[k, 1]):
                found[count] = i
                count += _box_gap(ends, i, box) <= bound
    return count


@kernel
def _enlarged(rows: Array) -> Array:
    more = np.empty((2 * len(rows), 4))
    for k in range(len(rows)):
        for column in range(4):
            more[k, column] = rows[k, column]
    return more


@kernel
def _within(tree: _Tree, owner: Array, metres: Array, xy: Array, stop: int, reach: float) -> Array:
    """Give a row of `Hits` for each line near each of the points from `stop` on."""
    ends, vertex = tree.ends, tree.vertex
    stack, found = np.empty(_DEPTH, np.int64), np.empty(len(ends), np.int64)
    rows, size = np.empty((64, 4)), 0
    while stop < len(xy):
        first = stop
        stop, box = _next_run(xy, first)
        count = _gather(tree, box, reach, stack, found)
        _sort_by_line(found, count, vertex, owner)
        while size + count * (stop - first) > len(rows):
            rows = _enlarged(rows)
        for p in range(first, stop):
            last, least = -1, np.inf
            for k in range(count):
                share, gap = _closest(ends, found[k], xy[p, 0], xy[p, 1])
                if gap > reach * reach:
                    continue
                at = vertex[found[k]]
                if owner[at] != last or gap < least:
                    size += owner[at] != last
                    last, least = owner[at], gap
                    rows[size - 1, 0], rows[size - 1, 1], rows[size - 1, 3] = p, last, np.sqrt(gap)
                    rows[size - 1, 2] = metres[at] * (1 - share) + metres[at + 1] * share
    return rows[:size]


@kernel
def _sort_by_line(found: Array, count: int, vertex: Array, owner: Array) -> None:
    """Shell's sort, by line and then segment: most lists are a few long, and `np.sort` compiles slowly."""
    for k in range(count):
        found[k] += owner[vertex[found[k]]] * len(vertex)
    stride = count
    while stride > 1:
        stride = stride // 3 + 1 if stride > 12 else 1
        for k in range(stride, count):
            item, place = found[k], k
            while place >= stride and found[place - stride] > item:
                found[place], place = found[place - stride], place - stride
            found[place] = item
    for k in range(count):
        found[k] %= len(vertex)


@kernel
def _crossings(tree: _Tree, owner: Array, metres: Array, xy: Array, line: Array, along: Array) -> Array:
    """Give a row of `Crossings` for each pair of segments that touch."""
    ends, vertex = tree.ends, tree.vertex
    stack, found = np.empty(_DEPTH, np.int64), np.empty(len(ends), np.int64)
    rows, size, last = np.empty((64, 4)), 0, 0
    while last < len(xy) - 1:
        first = last
        west, south, east, north = xy[first, 0], xy[first, 1], xy[first, 0], xy[first, 1]
        while last < min(len(xy) - 1, first + _LEAF) and line[last + 1] == line[first]:
            last += 1
            west, east = min(west, xy[last, 0]), max(east, xy[last, 0])
            south, north = min(south, xy[last, 1]), max(north, xy[last, 1])
        if last == first:
            last += 1
            continue
        count = _gather(tree, (west, south, east, north), 0.0, stack, found)
        while size + count * (last - first) > len(rows):
            rows = _enlarged(rows)
        for k in range(count):
            j = found[k]
            x, y, ex, ey = ends[j, 0], ends[j, 1], ends[j, 2] - ends[j, 0], ends[j, 3] - ends[j, 1]
            for i in range(first, last):
                dx, dy, px, py = xy[i + 1, 0] - xy[i, 0], xy[i + 1, 1] - xy[i, 1], x - xy[i, 0], y - xy[i, 1]
                turn = dx * ey - dy * ex
                s, t = (px * ey - py * ex) / turn, (px * dy - py * dx) / turn
                if (abs(turn) >= 1e-9) & (min(s, t) >= -1e-9) & (max(s, t) <= 1 + 1e-9):
                    at = vertex[j]
                    rows[size, 0], rows[size, 1] = line[i], along[i] + s * (along[i + 1] - along[i])
                    rows[size, 2], rows[size, 3] = owner[at], metres[at] + t * (metres[at + 1] - metres[at])
                    size += 1
    return rows[:size]
