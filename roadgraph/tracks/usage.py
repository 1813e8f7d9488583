"""Count who used each stretch of road, which way and how fast.

Every sum is of whole numbers, so it is the same however the trips are shared among workers.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.jit import kernel
from roadgraph.core.workers import cores, spread
from roadgraph.raster.tiles import Arrays, Tiling, map_parts
from roadgraph.tracks.cleaning import Trips, distance
from roadgraph.tracks.flyovers import SIGHT_M, STRAIGHT_COSINE
from roadgraph.tracks.matching import Legs, Map, match, prepare
from roadgraph.tracks.roads import Roads

#: Use is counted at the middles of stretches of at most this length.
STRETCH_M = 15.0
_RUNNING_KPH = 14.0
#: The speed histogram's bins are 5% apart, from 0.5 to 260 km/h.
_SLOWEST_KPH, _BINS = 0.5, 130
_BIN_RATIO = 520 ** (1 / 128)
_WIDEST_LANE_M = 15.0
_TICKS = 256  # Lengths are summed in this many parts to the metre.
_CHUNK_FIXES = 8000


class Usage(NamedTuple):
    """Counts per stretch (``lines.sample(STRETCH_M)``), a speed per edge, and the turns made at each node."""

    edge: Array
    xy: Array
    heading: Array
    trips: Array
    vehicles: Array
    #: Passes from ``u`` to ``v``, and back, as two columns.
    passes: Array
    #: The fixes of each direction, and the sum of their distances to the right of the stretch.
    fixes: Array
    offsets: Array
    speed_kph: Array
    turns: Array

    @property
    def on_foot(self) -> bool:
        """Whether nearly every road was travelled no faster than people run."""
        trips = np.bincount(self.edge, self.trips)
        return bool(trips[self.speed_kph < _RUNNING_KPH].sum() > 0.85 * trips.sum())


def count_usage(roads: Roads, batches: Collection[Trips], tiling: Tiling) -> Usage:
    """Match the trips to the roads, and add up what they did."""
    edge, along, _ = roads.lines.sample(STRETCH_M)
    first, ready, heading = offsets_of(np.bincount(edge)), prepare(roads), roads.outward(SIGHT_M)
    parts = ((ready, first, heading, trips) for trips in (batches if len(edge) else ()))
    counts, speeds, turns = _no_counts(ready, first).values()
    for part in map_parts(_count_batch, parts, len(batches), tiling, "Matching trips"):
        counts += part["counts"]
        speeds += part["speeds"]
        turns += part["turns"]
    below = speeds.cumsum(axis=1, out=speeds)
    middle = (2 * below < below[:, -1:]).sum(axis=1)
    return Usage(
        edge,
        roads.lines.interpolate(edge, along),
        roads.lines.tangent(edge, along),
        trips=counts[:, 0],
        vehicles=counts[:, 1],
        passes=counts[:, 2:4],
        fixes=counts[:, 4:6],
        offsets=counts[:, 6:] / _TICKS,
        speed_kph=np.where(below[:, -1] > 0, _SLOWEST_KPH * _BIN_RATIO ** (middle - 0.5), np.nan),
        turns=turns,
    )


def _no_counts(roads: Map, first: Array) -> Arrays:
    shapes = {"counts": (first[-1], 8), "speeds": (len(roads.ends), _BINS), "turns": (len(roads.xy),)}
    return {name: np.zeros(shape, np.int64) for name, shape in shapes.items()}


def _count_batch(roads: Map, first: Array, heading: Array, trips: Trips) -> Arrays:
    """Count one batch. Each core takes whole vehicles; if there is one only, they share its trips."""
    chunk, fixes = max(_CHUNK_FIXES, len(roads.xy) // 4), len(trips.xy)

    def count(group: tuple[int, int]) -> Arrays:
        sums, last = _no_counts(roads, first), np.full(first[-1], -1)
        chunks = _cuts(trips.starts, np.arange(*group), group[1], chunk)
        for wave in range(0, len(chunks), cores()):
            some = [trips.part(*pair) for pair in chunks[wave : wave + cores()]]
            matches = spread(lambda part: match(roads, part.xy, part.starts), some)
            for part, legs, (trip, _) in zip(some, matches, chunks[wave:], strict=False):
                _count(legs, part.trip + trip, trips.vehicle, first, roads.length, last, sums["counts"])
                _time(legs, part.xy, part.seconds, sums["speeds"])
                _turn(legs, roads.ends, heading, sums["turns"])
        return sums

    vehicles = np.flatnonzero(run_starts(trips.vehicle))
    size = max(fixes // cores() + 1, chunk // 2, first[-1] // 4)
    total, *others = spread(count, _cuts(trips.starts, vehicles, len(trips), size))
    for other in others:
        for name, sums in other.items():
            total[name] += sums
    return total


def _cuts(starts: Array, allowed: Array, end: int, size: int) -> list[tuple[int, int]]:
    """Cut the trips up to `end` into runs of about `size` fixes, each beginning at an `allowed` trip."""
    return list(pairwise([*allowed[run_starts((starts[allowed] - starts[allowed[0]]) // size)], end]))


@kernel
def _count(
    legs: Legs, trip: Array, vehicle: Array, first: Array, length: Array, last: Array, counts: Array
) -> None:
    """Add to the columns that `count_usage` names. `last` is the latest trip on each stretch."""
    for k in range(len(legs.fix)):
        fix, edge, start, stop = legs.fix[k], legs.edge[k], legs.start[k], legs.stop[k]
        scale, back = (first[edge + 1] - first[edge]) / max(length[edge], 1e-9), stop < start
        low, high = int(min(start, stop) * scale + 0.5), int(max(start, stop) * scale + 0.5)
        for stretch in range(first[edge] + low, first[edge] + high):
            seen, last[stretch] = last[stretch], trip[fix]
            counts[stretch, 0] += seen != trip[fix]
            counts[stretch, 1] += (seen < 0) | (vehicle[seen] != vehicle[trip[fix]])
            counts[stretch, 2 + back] += 1
        if start != stop and (k == 0 or legs.fix[k - 1] != fix):
            stretch = min(first[edge] + int(start * scale), first[edge + 1] - 1)
            counts[stretch, 4 + back] += 1
            counts[stretch, 6 + back] += int(
                min(max(legs.aside[fix], -_WIDEST_LANE_M), _WIDEST_LANE_M) * _TICKS
            )


@kernel
def _time(legs: Legs, xy: Array, seconds: Array, speeds: Array) -> None:
    """Add the length of each leg to its edge's bin for the speed of the step."""
    k = 0
    while k < len(legs.fix):
        fix, start, driven = legs.fix[k], k, 0.0
        while k < len(legs.fix) and legs.fix[k] == fix:
            driven, k = driven + abs(legs.stop[k] - legs.start[k]), k + 1
        if seconds[fix + 1] > seconds[fix]:
            # The matched route falls short of the chord only where it was cut at the end of a road.
            kph = 3.6 * max(driven, distance(xy, fix, fix + 1)) / (seconds[fix + 1] - seconds[fix])
            slot = int(min(max(np.log(kph / _SLOWEST_KPH) / np.log(_BIN_RATIO) + 1, 0), _BINS - 1))
            for leg in range(start, k):
                speeds[legs.edge[leg], slot] += int(abs(legs.stop[leg] - legs.start[leg]) * _TICKS)


@kernel
def _turn(legs: Legs, ends: Array, heading: Array, turns: Array) -> None:
    """Count the times that a trip left a node other than straight on or straight back."""
    for k in range(1, len(legs.fix)):
        if legs.fix[k - 1] == legs.fix[k]:
            came, went = 2 * legs.edge[k - 1] + (legs.stop[k - 1] > 0), 2 * legs.edge[k] + (legs.start[k] > 0)
            bent = (heading[came] * heading[went].conjugate()).real >= STRAIGHT_COSINE
            turns[ends[went >> 1, went & 1]] += bent and came != went
