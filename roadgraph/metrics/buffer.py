"""The stretches of one map that lie within a distance of another, measured exactly."""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, run_starts, unit
from roadgraph.core.lines import Lines
from roadgraph.metrics.network import SLACK, Network

_SHORTEST_PART_M = 5.0


class Stretches(NamedTuple):
    """Separate stretches of roads, in order: each one's road, and the metres at which it starts and stops."""

    road: Array
    start: Array
    stop: Array

    @property
    def length_m(self) -> float:
        """The total length."""
        return float((self.stop - self.start).sum())

    def rest(self, lines: Lines) -> "Stretches":
        """Give the other stretches of these roads."""
        every = np.arange(len(lines))
        road = np.concatenate([every, self.road])
        starts = np.argsort(road, kind="stable")
        stops = np.argsort(np.concatenate([self.road, every]), kind="stable")
        start = np.concatenate([np.zeros(len(lines)), self.stop])[starts]
        stop = np.concatenate([self.start, lines.length])[stops]
        real = stop - start > 10 * SLACK
        return Stretches(road[starts][real], start[real], stop[real])


def within_buffer(network: Network, other: Network, buffer_m: float) -> Stretches:
    """Find the stretches of `network` within `buffer_m` of `other`.

    Segments are cut into short parts. The distance from its middle settles most parts; each of the
    rest is intersected with the buffers of the segments near it.
    """
    reach, longest = buffer_m + SLACK, max(buffer_m, _SHORTEST_PART_M)
    segment, middle, length = network.segments.sample(longest)
    xy, half = network.segments.interpolate(segment, middle), length / 2
    gap = other.index.nearest(xy, reach + longest / 2).distance
    whole = np.flatnonzero(gap + half <= reach)
    unsure = np.flatnonzero((gap + half > reach) & (gap - half <= reach))

    hits = other.index.within(xy[unsure], reach + longest / 2)
    part = unsure[hits.point]
    heading = unit(network.segments.last[segment[part]] - network.segments.first[segment[part]])
    a, b = other.segments.first[hits.line] - xy[part], other.segments.last[hits.line] - xy[part]
    enter, leave = _cross_buffer(heading, a, b, reach)

    part = np.concatenate([whole, part])
    low = np.maximum(np.concatenate([-half[whole], enter]), -half[part])
    high = np.minimum(np.concatenate([half[whole], leave]), half[part])
    real = high > low
    road, along = network.place(segment[part[real]], middle[part[real]])
    return _union(network.lines, road, along + low[real], along + high[real])


def _cross_buffer(heading: Array, a: Array, b: Array, radius: float) -> tuple[Array, Array]:
    """Give where lines through the origin enter and leave the buffers of the segments a-b.

    A buffer is convex: a disc at each end, and a rectangle between. Its border is crossed on a
    disc or on one of the rectangle's long sides.
    """

    def frame(point: Array) -> tuple[Array, Array]:
        return (point * heading).sum(axis=1), heading[:, 0] * point[:, 1] - heading[:, 1] * point[:, 0]

    side = radius * unit(b - a)[:, ::-1] * (-1, 1)
    crossings = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for ahead, aside in (frame(a), frame(b)):
            chord = np.sqrt(radius**2 - aside**2)
            crossings += [ahead - chord, ahead + chord]
        for shift in (side, -side):
            (ahead, aside), (far_ahead, far_aside) = frame(a + shift), frame(b + shift)
            share = aside / (aside - far_aside)
            crossings.append(
                np.where((share >= 0) & (share <= 1), ahead + share * (far_ahead - ahead), np.nan)
            )
    return np.fmin.reduce(crossings, initial=np.inf), np.fmax.reduce(crossings, initial=-np.inf)


def _union(lines: Lines, road: Array, start: Array, stop: Array) -> Stretches:
    """Merge stretches that overlap or touch."""
    before = (np.cumsum(lines.length + 1) - lines.length)[road]  # All roads on one axis, a metre apart.
    order = np.argsort(before + start, kind="stable")
    road, start, stop, before = road[order], start[order], stop[order], before[order]
    reached = np.maximum.accumulate(before + stop)
    opens = run_starts(road)
    opens[1:] |= (before + start)[1:] > reached[:-1] + 10 * SLACK
    first = np.flatnonzero(opens)
    stop = np.minimum(np.maximum.reduceat(stop, first), lines.length[road[first]])
    return Stretches(road[first], np.maximum(start[first], 0), stop)
