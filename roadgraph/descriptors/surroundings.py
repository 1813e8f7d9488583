"""What lies round a road: density, local means, a parallel carriageway, flyovers."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, unit
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.descriptors.network import Network, greatest_in

#: The farthest that a parallel carriageway can lie.
PARALLEL_M = 42.0
_CELLS_PER_RADIUS = 3


def bin_samples(network: Network, size: float) -> tuple[Array, Array, Array]:
    """Group the samples in square cells; give each one's cell, and each cell's sorted key and centroid.

    The grid is centred on the roads, so that it moves and flips with them. A key is the cell's
    column times 2**32 plus its row.
    """
    (x, y), samples = np.rint(network.centred / size).astype(np.int64), network.samples
    cell, keys = pd.factorize((x << 32) + y, sort=True)
    centroid = np.column_stack([np.bincount(cell, axis * samples.weight) for axis in samples.xy.T])
    return cell, keys, centroid / np.bincount(cell, samples.weight)[:, None]


class Neighbourhood:
    """The road within a radius of each segment, weighted by 1 - (distance / radius)²."""

    def __init__(self, network: Network, radius_m: float) -> None:
        self._network, self._radius = network, radius_m
        self._cell, self._keys, self._xy = bin_samples(network, radius_m / _CELLS_PER_RADIUS)

    def _sums(self, values: Array) -> Array:
        samples = self._network.samples
        held = [np.bincount(self._cell, column[samples.segment] * samples.weight) for column in values.T]
        return _sum_within(self._keys, self._xy, np.column_stack(held), self._radius)

    def mean(self, values: Array) -> Array:
        """Average (n, k) `values` by length over the roads nearby."""
        sums = self._sums(np.column_stack([values, np.ones(len(values))]))
        means = sums[:, :-1] / sums[:, -1:]
        return np.column_stack([self._network.segment_mean(column[self._cell]) for column in means.T])

    def density(self) -> Array:
        """Give the km of road per km² of the land nearby that lies inside the footprint."""
        metres = self._sums(np.ones((len(self._network), 1)))[:, 0]
        land = np.pi * self._radius**2 / 2 * np.maximum(self._share_inside(), 0.02)
        return self._network.segment_mean((1000 * metres / land)[self._cell])

    def in_view(self) -> Array:
        """Give the share of the land nearby that lies inside the footprint."""
        return self._network.segment_mean(self._share_inside()[self._cell])

    def _share_inside(self) -> Array:
        share, footprint = np.ones(len(self._xy)), self._network.footprint
        if footprint is not None:
            near = ~shapely.contains_xy(footprint.buffer(-self._radius), self._xy)
            steps = np.linspace(-7 / 8, 7 / 8, 8)
            x, y = (axis.ravel() for axis in np.meshgrid(steps, steps))
            weight = np.maximum(1 - x**2 - y**2, 0)
            probes = self._xy[near, :1] + x * self._radius, self._xy[near, 1:] + y * self._radius
            share[near] = np.average(shapely.contains_xy(footprint, *probes), axis=1, weights=weight)
        return share


class Beside(NamedTuple):
    """What runs beside each segment, or across it without a junction."""

    #: The share of its length that has a parallel road.
    parallel_share: Array
    #: The mean distance to that road; NaN if there is none.
    parallel_gap: Array
    #: The parallel segment at each of the network's samples, or -1.
    twin: Array
    #: The number of roads that pass over or under.
    flyovers: Array

    def twin_mean(self, network: Network, values: Array) -> Array:
        """Average the parallel road's value along each segment, as 0 where there is none."""
        return network.segment_mean(np.where(self.twin >= 0, values[self.twin], 0))


def look_beside(network: Network) -> Beside:
    """Look round every sample for roads within 20 degrees of parallel, and for roads that cross."""
    lines, samples = network.lines, network.samples
    hits = LineIndex(lines).within(samples.xy, PARALLEL_M)
    other = hits.line != samples.segment[hits.point]
    other &= (hits.along > 0) & (hits.along < lines.length[hits.line] - 1e-6)
    point, line, along, distance = (part[other] for part in hits)
    ahead, theirs = _heading(lines, samples.segment, samples.along)[point], _heading(lines, line, along)
    offset = lines.interpolate(line, along) - samples.xy[point]
    sine = _cross(ahead, theirs)

    abreast = np.abs(_cross(ahead, offset)) > 0.9 * distance
    parallel = np.flatnonzero((np.abs(sine) < 0.34) & abreast & (distance > 1))
    nearest = greatest_in(point[parallel], len(samples.xy), -distance[parallel], -line[parallel] * 1.0)
    nearest = parallel[nearest[nearest >= 0]]
    twin, gap = np.full(len(samples.xy), -1), np.zeros(len(samples.xy))
    twin[point[nearest]], gap[point[nearest]] = line[nearest], distance[nearest]
    share = network.segment_mean(twin >= 0)

    steep = np.abs(sine) >= 0.34
    point, line, along = point[steep], line[steep], along[steep]
    step, their_step = (_cross(offset, way)[steep] / sine[steep] for way in (theirs, ahead))
    crosses = np.abs(step) <= samples.weight[point] / 2
    for index, metres in ((samples.segment[point], samples.along[point] + step), (line, along + their_step)):
        crosses &= np.minimum(metres, lines.length[index] - metres) > 5
    flyovers = np.bincount(samples.segment[point[crosses]], minlength=len(network))
    return Beside(share, network.segment_mean(gap) / np.where(share > 0, share, np.nan), twin, flyovers)


def _heading(lines: Lines, index: Array, along: Array) -> Array:
    """Give a tangent that at a corner is the same whichever way the line was drawn."""
    return unit(lines.interpolate(index, along + 0.01) - lines.interpolate(index, along - 0.01))


def _cross(a: Array, b: Array) -> Array:
    product: Array = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
    return product


@kernel
def _sum_within(keys: Array, xy: Array, values: Array, radius: float) -> Array:
    sums, reach = np.zeros_like(values), _CELLS_PER_RADIUS
    for column in range(-reach, reach + 1):
        first = 0
        for cell in range(len(keys)):
            middle = keys[cell] + (column << 32)
            while first < len(keys) and keys[first] < middle - reach:
                first += 1
            other = first
            while other < len(keys) and keys[other] <= middle + reach:
                weight = (
                    1 - ((xy[other, 0] - xy[cell, 0]) ** 2 + (xy[other, 1] - xy[cell, 1]) ** 2) / radius**2
                )
                if weight > 0:
                    for k in range(values.shape[1]):
                        sums[cell, k] += weight * values[other, k]
                other += 1
    return sums
