"""Trace a skeleton, held as a sorted list of pixels, into nodes and lines."""

from typing import Any, NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.workers import shares, spread
from roadgraph.raster.thinning import SHIFT_STEPS

_SMOOTHING_PX = 2
_TOLERANCE_PX = 0.5
_PIXELS_PER_THREAD, _EDGES_PER_THREAD = 50_000, 500


class Skeleton(NamedTuple):
    """Pixels sorted by ``key``, which is row * `columns` + column, with what `Thin` measured there."""

    key: Array
    level: Array
    width: Array
    shift: Array
    columns: int

    @classmethod
    def from_bands(cls, bands: list[list[dict[str, Array]]], columns: int) -> "Skeleton":
        """Merge `Thin`'s results for each row of tiles, listed from the top. The lists are emptied."""
        starts = offsets_of([sum(len(tile["key"]) for tile in band) for band in bands])
        key, level, width = (np.empty(starts[-1], kind) for kind in (np.int64, np.uint8, np.float32))
        skeleton = cls(key, level, width, np.empty((len(key), 2), np.int8), columns)

        def merge(part: slice) -> None:
            for band, start in zip(bands[part], starts[part], strict=True):
                order = np.argsort(np.concatenate([tile["key"] for tile in band]), kind="stable")
                for name in ("key", "level", "width", "shift"):
                    merged = getattr(skeleton, name)[start : start + len(order)]
                    np.concatenate([tile[name] for tile in band]).take(order, 0, merged, "clip")
                band.clear()

        spread(merge, shares(len(bands), 1 + len(bands) * _PIXELS_PER_THREAD // max(len(key), 1)))
        return skeleton


class Network(NamedTuple):
    """Roads in arrays, on their way to a graph."""

    xy: Array
    ends: Array
    lines: Lines
    #: Per edge, the median width in metres.
    width: Array
    #: Per edge, the mean probability of road.
    support: Array
    #: Per edge, the share of its pixels that pass the strong threshold.
    strong: Array

    def keep(self, edges: Array) -> "Network":
        """Keep the edges of a mask."""
        lines = self.lines.take(edges)
        return Network(
            self.xy, self.ends[edges], lines, self.width[edges], self.support[edges], self.strong[edges]
        )

    @property
    def degree(self) -> Array:
        """The number of edge ends at each node."""
        return np.bincount(self.ends.ravel(), minlength=len(self.xy))


def trace(skeleton: Skeleton, *, strong: int = 1, smooth: bool = True) -> Network:
    """Follow a skeleton between its junctions and ends, in (column, row) coordinates.

    Touching junction pixels make one node, and a ring with no junction becomes a loop. Lines are
    centred, smoothed and simplified; without `smooth` they pass through every pixel's centre.
    """
    key, level, width, shift, columns = skeleton
    links, (above, below) = np.empty(len(key), np.uint16), np.empty((2, len(key)), np.int32)
    pixels = shares(len(key), _PIXELS_PER_THREAD)
    spread(lambda part: _link(key, columns, part.start, part.stop, links, above, below), pixels)
    path, offsets, ends, node = _walk(links, above, below)
    at = np.flatnonzero(node >= 0)
    row, column = np.divmod(key[at], columns)
    size = np.bincount(node[at])
    xy = np.column_stack([np.bincount(node[at], axis) / size + 0.5 for axis in (column, row)])

    def draw(edges: slice) -> tuple[Any, ...]:
        starts = offsets[edges.start : edges.stop + 1]
        lines = Lines(*_shapes(key, shift, columns, path, starts, xy[ends[edges]], smooth))
        return lines, *_summarise(width, level, strong, path, starts)

    lines, *measures = zip(*spread(draw, shares(len(ends), _EDGES_PER_THREAD)), strict=True)
    return Network(xy, ends, Lines.concat(lines), *map(np.concatenate, measures))


@kernel
def _link(key: Array, columns: int, first: int, stop: int, links: Array, above: Array, below: Array) -> None:
    """Give each pixel its links as bits, anticlockwise from the east, and where its neighbours lie.

    A diagonal is no link if a side neighbour already joins the two. Bit 8 marks a solid 2 x 2 block.
    `above` and `below` hold the position that the pixel straight up or down has or would have.
    """
    count = len(key)
    up = down = np.searchsorted(key, key[first] - columns) if count else 0
    for i in range(first, stop):
        column = key[i] % columns
        while key[up] < key[i] - columns:
            up += 1
        while down < count and key[down] < key[i] + columns:
            down += 1
        above[i], below[i] = up, down
        n, s = key[up] == key[i] - columns, down < count and key[down] == key[i] + columns
        e = ne = se = w = nw = sw = False
        if column + 1 < columns:
            e = i + 1 < count and key[i + 1] == key[i] + 1
            ne = key[up + n] == key[i] - columns + 1
            se = down + s < count and key[down + s] == key[i] + columns + 1
        if column > 0:
            w = i > 0 and key[i - 1] == key[i] - 1
            nw = up > 0 and key[up - 1] == key[i] - columns - 1
            sw = key[down - 1] == key[i] + columns - 1
        block = (n and e and ne) or (n and w and nw) or (s and w and sw) or (s and e and se)
        links[i] = e | n << 2 | w << 4 | s << 6 | block << 8
        links[i] |= (ne and not (n or e)) << 1 | (nw and not (n or w)) << 3
        links[i] |= (sw and not (s or w)) << 5 | (se and not (s or e)) << 7


@kernel
def _neighbour(i: int, direction: int, up: int, down: int) -> int:
    if direction in (0, 4):
        return i + 1 if direction == 0 else i - 1
    return (up if direction < 4 else down) - (direction in (3, 5))


_LINK_COUNT = np.array([bin(bits).count("1") for bits in range(256)], np.uint8)
_LOWEST_LINK = np.array([(bits & -bits).bit_length() - 1 for bits in range(256)], np.int8)


@kernel
def _label_nodes(links: Array, above: Array, below: Array) -> tuple[Array, int]:
    node, count, stack = np.full(len(links), -1, np.int32), 0, [0][:0]
    for first in range(len(links)):
        degree = _LINK_COUNT[links[first] & 255]
        if node[first] >= 0 or degree == 0 or (degree == 2 and links[first] < 256):
            continue
        node[first] = count
        if degree > 1:
            stack.append(first)
        while stack:
            i = stack.pop()
            for direction in range(8):
                j = _neighbour(i, direction, above[i], below[i])
                if (
                    links[i] >> direction & 1
                    and node[j] < 0
                    and (links[j] > 255 or _LINK_COUNT[links[j]] > 2)
                ):
                    node[j] = count
                    stack.append(j)
        count += 1
    return node, count


@kernel
def _walk(links: Array, above: Array, below: Array) -> tuple[Array, Array, Array, Array]:
    """List the pixels of every edge, its offsets in that list, its nodes, and each pixel's node."""
    node, count = _label_nodes(links, above, below)
    room = len(links)
    for i in range(len(links)):
        room += _LINK_COUNT[links[i] & 255] if node[i] >= 0 else 0
    path, size = np.empty(room + len(links) // 4, np.int32), 0
    offsets, ends = [0], [0][:0]
    for rings in range(2):
        for first in range(len(links)):
            if rings and links[first] & 255:
                node[first] = count
                count += 1
            while node[first] >= 0 and links[first] & 255:
                i, start = first, size
                path[size] = i
                size += 1
                while size == start + 1 or node[i] < 0:
                    direction = _LOWEST_LINK[links[i] & 255]
                    links[i] ^= 1 << direction
                    i = _neighbour(i, direction, above[i], below[i])
                    links[i] ^= 1 << (direction ^ 4)
                    path[size] = i
                    size += 1
                if node[i] == node[first] and size - start <= 3:  # A step within a junction.
                    size = start
                else:
                    offsets.append(size)
                    ends.append(node[first])
                    ends.append(node[i])
    return path[:size], np.array(offsets), np.array(ends).reshape(-1, 2), node


@kernel
def _summarise(
    width: Array, level: Array, strong: int, path: Array, offsets: Array
) -> tuple[Array, Array, Array]:
    count = len(offsets) - 1
    median, support, share = np.empty(count), np.empty(count), np.empty(count)
    for edge in range(count):
        pixels = path[offsets[edge] : offsets[edge + 1]]
        widths, total, passing = np.empty(len(pixels)), 0.0, 0
        for k in range(len(pixels)):
            widths[k] = width[pixels[k]]
            total += level[pixels[k]]
            passing += level[pixels[k]] >= strong
        median[edge], support[edge], share[edge] = (
            np.median(widths),
            total / len(pixels) / 255,
            passing / len(pixels),
        )
    return median, support, share


@kernel
def _shapes(
    key: Array, shift: Array, columns: int, path: Array, offsets: Array, tips: Array, smooth: bool
) -> tuple[Array, Array]:
    longest = 0
    for edge in range(len(tips)):
        longest = max(longest, offsets[edge + 1] - offsets[edge])
    raw, points = np.empty((longest, 2)), np.empty((longest, 2))
    keep, stack = np.empty(longest, np.bool_), np.empty(longest, np.int64)
    flat, starts = [0.0][:0], np.zeros(len(offsets), np.int64)
    for edge in range(len(tips)):
        count = offsets[edge + 1] - offsets[edge]
        for k in range(count):
            i = path[offsets[edge] + k]
            row, column = divmod(key[i], columns)
            raw[k, 0] = column + 0.5 + smooth * shift[i, 0] / SHIFT_STEPS
            raw[k, 1] = row + 0.5 + smooth * shift[i, 1] / SHIFT_STEPS
        for axis in range(2):
            raw[0, axis], raw[count - 1, axis] = tips[edge, 0, axis], tips[edge, 1, axis]
            for k in range(count):
                reach, total = min(_SMOOTHING_PX * smooth, k, count - 1 - k), 0.0
                for j in range(k - reach, k + reach + 1):
                    total += raw[j, axis]
                points[k, axis] = total / (2 * reach + 1)
        keep[:count] = not smooth
        if smooth:
            _mark_corners(points[:count], _TOLERANCE_PX, keep, stack)
        for k in range(count):
            if keep[k]:
                flat.append(points[k, 0])
                flat.append(points[k, 1])
        starts[edge + 1] = len(flat) // 2
    return np.array(flat).reshape(-1, 2), starts


def simplify(lines: Lines, tolerance: float) -> Lines:
    """Drop the vertices that lie within `tolerance` of the line that is left.

    Examples
    --------
    >>> simplify(Lines(np.array([[0, 0], [5, 0.1], [9, 0], [9, 9]]), np.array([0, 4])), 0.5).coords.tolist()
    [[0.0, 0.0], [9.0, 0.0], [9.0, 9.0]]
    """
    keep = _corners(np.ascontiguousarray(lines.coords), lines.offsets, float(tolerance))
    return Lines(lines.coords[keep], offsets_of(keep)[lines.offsets])


@kernel
def _corners(coords: Array, offsets: Array, tolerance: float) -> Array:
    keep, stack = np.zeros(len(coords), np.bool_), np.empty(len(coords), np.int64)
    for line in range(len(offsets) - 1):
        first, stop = offsets[line], offsets[line + 1]
        _mark_corners(coords[first:stop], tolerance, keep[first:stop], stack)
    return keep


@kernel
def _mark_corners(points: Array, tolerance: float, keep: Array, stack: Array) -> None:
    """Mark the vertices that Douglas and Peucker keep; done here so that no pixel becomes a GEOS vertex."""
    first, size = 0, 1
    stack[0], keep[0] = len(points) - 1, True
    while size:
        last = stack[size - 1]
        dx, dy = points[last, 0] - points[first, 0], points[last, 1] - points[first, 1]
        span, worst, gap = max(dx * dx + dy * dy, 1e-12), -1, tolerance * tolerance
        for k in range(first + 1, last):
            x, y = points[k, 0] - points[first, 0], points[k, 1] - points[first, 1]
            share = min(max((x * dx + y * dy) / span, 0.0), 1.0)
            off = (x - share * dx) ** 2 + (y - share * dy) ** 2
            if off > gap:
                worst, gap = k, off
        if worst >= 0:
            stack[size] = worst
            size += 1
        else:
            first, keep[last] = last, True
            size -= 1
