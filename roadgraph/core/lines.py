"""Many polylines in two flat arrays, for work that shapely does one line at a time or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array, expand, in_bulk, offsets_of, unit
from roadgraph.core.jit import kernel


@dataclass(frozen=True, eq=False)
class Lines:
    """Polylines of two or more vertices. Line ``i`` is ``coords[offsets[i]:offsets[i + 1]]``.

    Methods take positions of lines (``index``) and metres from their starts, which broadcast
    against each other. Distances beyond either end are clamped.

    Examples
    --------
    >>> bend = Lines.from_shapely([shapely.LineString([(0, 0), (30, 0), (30, 40)])])
    >>> bend.interpolate([0, 0], [10, 50]).tolist()
    [[10.0, 0.0], [30.0, 20.0]]
    >>> bend.cut([0], [50], [10]).to_shapely()[0].wkt
    'LINESTRING (30 20, 30 0, 10 0)'
    """

    coords: Array
    offsets: Array

    @classmethod
    def from_shapely(cls, lines: Any) -> Self:
        """Pack LineStrings, dropping any z."""
        lines = np.asarray(lines, dtype=object)
        return cls(shapely.get_coordinates(lines), offsets_of(shapely.get_num_coordinates(lines)))

    @classmethod
    def straight(cls, starts: Array, ends: Array) -> Self:
        """Join each start to its end."""
        coords = np.stack([starts, ends], axis=1).reshape(-1, 2).astype(np.float64)
        return cls(coords, np.arange(0, len(coords) + 1, 2))

    @classmethod
    def concat(cls, parts: Sequence["Lines"]) -> Self:
        """List the lines of all parts, in order."""
        counts = np.concatenate([part.counts for part in parts])
        return cls(np.concatenate([part.coords for part in parts]), offsets_of(counts))

    def to_shapely(self) -> Array:
        """Unpack as an array of LineStrings."""
        if not len(self):
            return np.empty(0, dtype=object)
        kind = shapely.GeometryType.LINESTRING
        with in_bulk():
            lines: Array = shapely.from_ragged_array(kind, np.ascontiguousarray(self.coords), (self.offsets,))
        return lines

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Array:
        """The number of vertices of each line."""
        return np.diff(self.offsets)

    @cached_property
    def owner(self) -> Array:
        """The line of each vertex."""
        return np.repeat(np.arange(len(self)), self.counts)

    @cached_property
    def along(self) -> Array:
        """Each vertex's distance from the start of its line."""
        return _along(self.coords, self.offsets)

    @cached_property
    def length(self) -> Array:
        """The length of each line."""
        return self.along.take(self.offsets[1:] - 1)

    @cached_property
    def first(self) -> Array:
        """The first vertex of each line."""
        return self.coords.take(self.offsets[:-1], axis=0)

    @cached_property
    def last(self) -> Array:
        """The last vertex of each line."""
        return self.coords.take(self.offsets[1:] - 1, axis=0)

    def segments(self) -> Array:
        """List the vertices that start a segment: all but each line's last."""
        starts = np.ones(len(self.coords), bool)
        starts[self.offsets[1:] - 1] = False
        return np.flatnonzero(starts)

    def take(self, index: ArrayLike, reverse: ArrayLike = False) -> "Lines":
        """Pick lines by position or mask, turning round those for which `reverse` is true."""
        index = np.asarray(index)
        index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.int64)
        first, last = self.offsets[:-1][index], self.offsets[1:][index] - 1
        return self._runs(first, last, np.broadcast_to(reverse, index.shape).astype(bool))

    def _runs(self, first: Array, last: Array, reverse: Array) -> "Lines":
        offsets = offsets_of(last - first + 1)
        return Lines(_copy_runs(self.coords, first, offsets, reverse), offsets)

    def join(self, groups: Array) -> "Lines":
        """Fuse lines ``groups[k]:groups[k + 1]``, each starting where the one before ends, into one."""
        continues = np.ones(len(self), bool)
        continues[groups[:-1]] = False
        parts = self._runs(self.offsets[:-1] + continues, self.offsets[1:] - 1, np.zeros(len(self), bool))
        return Lines(parts.coords, parts.offsets[groups])

    def with_ends(self, first: Array, last: Array) -> "Lines":
        """Move the first and last vertex of every line."""
        coords = self.coords.copy()
        coords[self.offsets[:-1]], coords[self.offsets[1:] - 1] = first, last
        return Lines(coords, self.offsets)

    def extended(self, tips: Array) -> "Lines":
        """Carry each line on to the (n, 2, 2) tips, adding a vertex at each end that is not there yet."""
        moved = (tips != np.stack([self.first, self.last], axis=1)).any(axis=2)
        at = np.column_stack([self.offsets[:-1], self.offsets[1:]])[moved]
        coords = np.insert(self.coords, at, tips[moved], axis=0)
        return Lines(coords, offsets_of(self.counts + moved.sum(axis=1)))

    def locate(self, index: ArrayLike, distance: ArrayLike) -> tuple[Array, Array]:
        """Find the vertex that starts the segment at each distance, and the share of it covered."""
        lines, metres = np.broadcast_arrays(np.asarray(index, np.int64), np.asarray(distance, np.float64))
        return _locate(self.along, self.offsets, lines.flatten(), metres.flatten())

    def interpolate(self, index: ArrayLike, distance: ArrayLike) -> Array:
        """Give the (n, 2) points at these distances."""
        return _points(self.coords, *self.locate(index, distance))

    def tangent(self, index: ArrayLike, distance: ArrayLike) -> Array:
        """Give the unit direction, from start towards end, at these distances."""
        vertex, _ = self.locate(index, distance)
        return unit(self.coords.take(vertex + 1, axis=0) - self.coords.take(vertex, axis=0))

    def headings(self, distance: ArrayLike) -> Array:
        """Give the (n, 2, 2) unit chords from each line's start and end to `distance` into the line."""
        index, metres = np.arange(len(self)), np.asarray(distance)
        from_start = self.interpolate(index, metres) - self.first
        from_end = self.interpolate(index, self.length - metres) - self.last
        return unit(np.stack([from_start, from_end], axis=1))

    def sample(self, step: float) -> tuple[Array, Array, Array]:
        """Cut lines into equal parts of at most `step`; give each part's line, middle and length."""
        parts = np.maximum(1, np.ceil(self.length / step)).astype(np.int64)
        index, rank = expand(parts)
        weight = (self.length / parts)[index]
        return index, (rank + 0.5) * weight, weight

    def spread(self, count: int) -> tuple[Array, Array]:
        """Give so many points at equal distances along all the lines, and their unit headings."""
        ends = np.cumsum(self.length)
        metres = (np.arange(count) + 0.5) * ends[-1] / count
        line = np.searchsorted(ends, metres)
        along = metres - ends[line] + self.length[line]
        return self.interpolate(line, along), self.tangent(line, along)

    def cut(self, index: ArrayLike, start: ArrayLike, stop: ArrayLike) -> "Lines":
        """Give the stretch of each line from `start` to `stop`, backwards if `stop` comes first."""
        index, start, stop = np.broadcast_arrays(np.asarray(index), np.asarray(start), np.asarray(stop))
        low, low_share = self.locate(index, np.minimum(start, stop))
        high, high_share = self.locate(index, np.maximum(start, stop))
        backwards = (stop < start).ravel()
        pieces = self._runs(low, high + 1 - ((high_share == 0) & (high > low)), backwards)
        first, last = pieces.offsets[:-1], pieces.offsets[1:] - 1
        pieces.coords[np.where(backwards, last, first)] = _points(self.coords, low, low_share)
        pieces.coords[np.where(backwards, first, last)] = _points(self.coords, high, high_share)
        return pieces


@kernel
def _copy_runs(coords: Array, first: Array, offsets: Array, reverse: Array) -> Array:
    copied = np.empty((offsets[-1], 2), coords.dtype)
    for run in range(len(first)):
        count = offsets[run + 1] - offsets[run]
        for k in range(count):
            vertex = first[run] + (count - 1 - k if reverse[run] else k)
            copied[offsets[run] + k, 0], copied[offsets[run] + k, 1] = coords[vertex, 0], coords[vertex, 1]
    return copied


@kernel
def _along(coords: Array, offsets: Array) -> Array:
    along = np.zeros(len(coords))
    for line in range(len(offsets) - 1):
        for i in range(offsets[line] + 1, offsets[line + 1]):
            dx, dy = coords[i, 0] - coords[i - 1, 0], coords[i, 1] - coords[i - 1, 1]
            along[i] = along[i - 1] + np.sqrt(dx * dx + dy * dy)
    return along


@kernel
def _locate(along: Array, offsets: Array, index: Array, distance: Array) -> tuple[Array, Array]:
    vertex, share = np.empty(len(index), np.int64), np.empty(len(index))
    for k in range(len(index)):
        if not 0 <= index[k] < len(offsets) - 1:
            raise IndexError("no such line")
        low, high = offsets[index[k]], offsets[index[k] + 1] - 1
        # A repeated vertex makes a segment with no direction, which is passed over at either end too.
        metres, length = max(distance[k], 0.0), along[high]
        while high - low > 1:
            middle = (low + high) // 2
            if along[middle] <= metres and along[middle] < length:
                low = middle
            else:
                high = middle
        span = along[high] - along[low]
        vertex[k] = low
        share[k] = min(max((distance[k] - along[low]) / span, 0.0), 1.0) if span > 0 else 0.0
    return vertex, share


@kernel
def _points(coords: Array, vertex: Array, share: Array) -> Array:
    points = np.empty((len(vertex), 2))
    for k in range(len(vertex)):
        for axis in range(2):
            a, b = coords[vertex[k], axis], coords[vertex[k] + 1, axis]
            points[k, axis] = b if share[k] == 1 else a + (b - a) * share[k]
    return points
