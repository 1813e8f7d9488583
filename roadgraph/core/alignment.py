"""Find the move that lays one map's roads on another's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import Hits, LineIndex

#: A point this near a road, and running its way, is taken to be on it.
ON_ROAD_M, _ON_ROAD_COSINE = 10.0, np.cos(np.radians(20))
#: How far around a map its true place is sought. A wrong datum moves a map by under 1 km.
SEARCH_M = 1500.0
_CELLS = 800


class Move(NamedTuple):
    """Takes the point ``z = x + iy`` to ``turn * z + shift``, so `turn` both rotates and scales."""

    shift: complex = 0j
    turn: complex = 1 + 0j

    def __call__(self, xy: Array) -> Array:
        """Move (n, 2) points."""
        return _as_pairs(_as_complex(xy) * self.turn + self.shift)

    def inverse(self) -> "Move":
        """Give the move back."""
        return Move(-self.shift / self.turn, 1 / self.turn)


class Fit(NamedTuple):
    """A move, and the share of a map that then lies on the other's roads."""

    share: float
    move: Move
    #: The same share with the nearest points counting most, which tells a true fit from a chance one better.
    closeness: float


class Probe(NamedTuple):
    """Points along a map's roads, and their unit headings.

    Examples
    --------
    >>> cross = Lines.straight(np.array([[0, 200], [200, 0]]), np.array([[400, 200], [200, 400]]))
    >>> moved = Probe(*Lines(cross.coords + (12, -5), cross.offsets).spread(100))
    >>> fit = moved.settle(LineIndex(cross), Move())
    >>> fit.share, np.round(fit.move.shift, 3).item()
    (1.0, (-12+5j))
    """

    xy: Array
    heading: Array

    def take(self, index: Array | slice) -> "Probe":
        """Pick points."""
        return Probe(self.xy[index], self.heading[index])

    @property
    def has_corners(self) -> bool:
        """Whether the roads run in several directions. Parallel ones would fit somewhere on any map."""
        return bool(abs(np.mean(_as_complex(self.heading) ** 2)) < 0.9)

    def _on(self, roads: LineIndex, move: Move, reach: float) -> Hits:
        heading = Move(0, move.turn / abs(move.turn))(self.heading)
        return roads.nearest(move(self.xy), reach, headings=heading, min_cosine=_ON_ROAD_COSINE)

    def fit(self, roads: LineIndex, move: Move) -> Fit:
        """Measure how well a move fits."""
        off = self._on(roads, move, ON_ROAD_M).distance / ON_ROAD_M
        return Fit(float(np.isfinite(off).mean()), move, float(np.maximum(1 - off**2, 0).mean()))

    def settle(self, roads: LineIndex, move: Move, reach: float = 20.0, turning: bool = False) -> Fit:
        """Improve a move by least squares across the nearest roads: its shift, and its turn if `turning`."""
        for radius in (max(reach, 2 * ON_ROAD_M), 1.5 * ON_ROAD_M, ON_ROAD_M):
            hits = self._on(roads, move, radius)
            if (on := hits.line >= 0).sum() < 2:
                break
            place, point = (hits.line[on], hits.along[on]), _as_complex(move(self.xy[on]))
            normal = 1j * _as_complex(roads.lines.tangent(*place))
            across = ((_as_complex(roads.lines.interpolate(*place)) - point) / normal).real
            centre = point.mean()
            size = max(point.std(), 1.0)
            lever = (point - centre) / size * turning
            effects = np.column_stack([(step / normal).real for step in (1, 1j, lever, 1j * lever)])
            # Parallel roads fix only one axis, and the other stays.
            shift, turn = _as_complex(np.linalg.lstsq(effects, across, rcond=0.2)[0].reshape(2, 2))
            turn = 1 + turn / size
            move = Move(turn * (move.shift - centre) + centre + shift, turn * move.turn)
        return self.fit(roads, move)


class Correlator:
    """Finds the shifts at which the roads of a map best overlay a fixed one's, among those near it.

    `box` has the corners of the map to be moved.
    """

    def __init__(self, fixed: LineIndex, box: Array) -> None:
        near = fixed.within(box.mean(axis=0), np.hypot(*(box[1] - box[0])) / 2 + SEARCH_M).line
        real = dense_probe(fixed.lines.take(near) if len(near) else fixed.lines)
        if (inside := ((real.xy > box[0] - SEARCH_M) & (real.xy < box[1] + SEARCH_M)).all(axis=1)).any():
            real = real.take(inside)
        self._corner, far = corners(real.xy)
        extent = np.ptp(box, axis=0).max() + (far - self._corner).max()
        #: The side of a cell, which is how exact the shifts are.
        self.cell_m = max(extent / _CELLS, 4.0)
        self._size = 64 * int(extent / self.cell_m / 64 + 1.1)
        self._last, self._spectrum = (far - self._corner) / self.cell_m + 1, self._transformed(real)

    def _transformed(self, probe: Probe) -> Array:
        """Grid the doubled heading, which rewards roads that run alike and not mere density."""
        cells = ((probe.xy - corners(probe.xy)[0]) / self.cell_m).astype(int)
        grid = np.zeros((self._size, self._size), np.complex64)
        grid[tuple(cells.T % self._size)] = _as_complex(probe.heading) ** 2
        return np.fft.fft2(grid)

    def peaks(self, probe: Probe) -> Iterator[Move]:
        """Yield distinct shifts without end, the best first."""
        match = np.fft.ifft2(self._spectrum * self._transformed(probe).conj()).real
        corner, reach = corners(probe.xy)[0], int(3 * ON_ROAD_M / self.cell_m) + 1
        while True:
            peak = np.array(np.unravel_index(match.argmax(), match.shape))
            match[np.ix_(*(peak[:, None] + np.arange(-reach, reach + 1)) % self._size)] = -np.inf
            cells = np.where(peak > self._last, peak - self._size, peak)
            yield Move(complex(*(self._corner - corner + cells * self.cell_m)))


def dense_probe(lines: Lines) -> Probe:
    """Give a point every few metres, as a `Correlator` needs."""
    return Probe(*lines.spread(int(np.clip(lines.length.sum() / 4, 400, 300_000))))


def corners(xy: Array) -> Array:
    """Give the south-west and north-east corners of the box round some points."""
    return np.array([[xy[:, 0].min(), xy[:, 1].min()], [xy[:, 0].max(), xy[:, 1].max()]])


def _as_complex(xy: Array) -> Array:
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[:, 0]


def _as_pairs(points: Array) -> Array:
    return points.view(np.float64).reshape(-1, 2)
