"""Match trips to a graph, and count who used each stretch of road.

A trip's match is its cheapest explanation: metres driven, plus a price for each fix's distance from
the road, plus a higher price for stretches that no road explains. Since the cost of driving adds up
along a route, one Dijkstra search per fix carries the Viterbi recursion for all of its candidates.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import Arcs, Search, build_arcs, dijkstra, new_search
from roadgraph.core.progress import track
from roadgraph.tracks.cleaning import Trips

#: Use is counted at the middles of stretches of at most this length.
STRETCH_M = 15.0
REACH_M = 35.0
_NOISE_M = 6.0
_FIX_COST_M = 20.0
#: Fixes closer than this share their error, and so count for less each.
_INDEPENDENT_M = 60.0
_OFF_ROAD_COST = 3.0
_LEAVING_COST_M = 40.0
_RUNNING_KPH = 14.0
#: The borders of the speed histogram's bins in km/h, 5% apart.
_SPEEDS = np.geomspace(0.5, 260, 129)


class Legs(NamedTuple):
    """Matched travel, in order: after which fix, on which edge, and between which metres along it."""

    fix: Array
    edge: Array
    start: Array
    stop: Array


class Usage(NamedTuple):
    """Counts per stretch (``graph.lines.sample(STRETCH_M)``), and a speed per edge."""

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

    @property
    def on_foot(self) -> bool:
        """Whether nearly every road was travelled no faster than people run."""
        return bool(
            (self.speed_kph < _RUNNING_KPH) @ (trips := np.bincount(self.edge, self.trips))
            > 0.85 * trips.sum()
        )


def count_usage(graph: RoadGraph, batches: Iterable[Trips], cost: Array) -> Usage:
    """Match trips, where `cost` is the (n, 2) price per metre of each edge, forwards and backwards."""
    edge, along, _ = graph.lines.sample(STRETCH_M)
    first = offsets_of(np.bincount(edge))
    counts, speeds = np.zeros((len(edge), 4), np.int64), np.zeros((len(cost), len(_SPEEDS) + 1), np.float32)
    index, lanes = LineIndex(graph.lines), np.zeros((2, len(edge), 2))
    for trips in track(batches, "Matching trips"):
        legs = match(graph, index, trips, cost)
        trip, metres = trips.trip[legs.fix], abs(legs.stop - legs.start)
        _count(legs, trip, trips.vehicle[trip], first, graph.lines.length, counts)
        lanes += _lanes(graph.lines, first, legs, trips.xy)
        # The matched route falls short of the chord only where it was cut at the end of a road.
        driven = np.bincount(legs.fix, metres)[legs.fix]
        driven = np.maximum(driven, np.hypot(*(trips.xy[legs.fix + 1] - trips.xy[legs.fix]).T))
        seconds = trips.seconds[legs.fix + 1] - trips.seconds[legs.fix]
        timed = seconds > 0
        speed = np.searchsorted(_SPEEDS, 3.6 * driven[timed] / seconds[timed])
        np.add.at(
            speeds.ravel(), legs.edge[timed] * speeds.shape[1] + speed, metres[timed].astype(np.float32)
        )
    xy, heading = graph.lines.interpolate(edge, along), graph.lines.tangent(edge, along)
    return Usage(
        edge,
        xy,
        heading,
        counts[:, 0],
        counts[:, 1],
        counts[:, 2:],
        lanes[0],
        lanes[1],
        _median_speeds(speeds),
    )


def _lanes(lines: Lines, first: Array, legs: Legs, xy: Array) -> Array:
    """Count the fixes of each stretch and direction, and sum how far to its right they lie."""
    fix, edge, start, stop = (part[run_starts(legs.fix) & (legs.start != legs.stop)] for part in legs)
    away, heading = xy[fix] - lines.interpolate(edge, start), lines.tangent(edge, start)
    right = np.clip(away[:, 0] * heading[:, 1] - away[:, 1] * heading[:, 0], -15, 15)
    count = np.diff(first)[edge]
    stretch = first[edge] + np.minimum(start / lines.length[edge] * count, count - 1).astype(np.int64)
    slot = 2 * stretch + (stop < start)
    return np.reshape([np.bincount(slot, each, 2 * first[-1]) for each in (None, right)], (2, -1, 2))


def _median_speeds(histogram: Array) -> Array:
    below = histogram.cumsum(axis=1)
    middle = (below < below[:, -1:] / 2).sum(axis=1)
    return np.where(below[:, -1] > 0, _SPEEDS[0] * (_SPEEDS[1] / _SPEEDS[0]) ** (middle - 0.5), np.nan)


def match(graph: RoadGraph, index: LineIndex, trips: Trips, cost: Array) -> Legs:
    """Find the cheapest explanation of each trip."""
    hits = index.within(trips.xy, REACH_M)
    step = np.append(np.hypot(*np.diff(trips.xy, axis=0).T), 0)
    step[trips.starts[1:] - 1] = step[trips.starts[1:] - 2]
    weight = _FIX_COST_M * np.minimum(step / _INDEPENDENT_M, 1)
    # Each fix has one more candidate, on edge -1: that it was on no known road.
    at = np.searchsorted(hits.point, np.arange(len(step)))
    offsets = np.append(at + np.arange(len(step)), len(hits.point) + len(step))
    away = np.insert(hits.distance, at, REACH_M)
    price = np.repeat(weight, np.diff(offsets)) * np.log1p((away / _NOISE_M) ** 2)
    candidates = _Candidates(offsets, np.insert(hits.line, at, -1), np.insert(hits.along, at, 0), price)
    arcs, length = build_arcs(graph.ends, len(graph.xy)), graph.lines.length
    roads = _Roads(graph.ends, length, cost, arcs, length[arcs.edge] * cost[arcs.edge, 1 - arcs.forward])
    search = new_search(arcs)
    previous, total = _viterbi(roads, candidates, trips.starts, step, search)
    legs = _retrace(roads, candidates, trips.starts, previous, total, search)[::-1]
    return Legs(
        legs[:, 0].astype(np.int64), legs[:, 1].astype(np.int64), legs[:, 2].copy(), legs[:, 3].copy()
    )


class _Roads(NamedTuple):
    ends: Array
    length: Array
    cost: Array
    arcs: Arcs
    weight: Array


class _Candidates(NamedTuple):
    offsets: Array
    edge: Array
    along: Array
    price: Array


@kernel
def _slide(cost: Array, edge: int, start: float, stop: float) -> float:
    """Price a move along one edge."""
    return float((stop - start) * cost[edge, 0] if stop >= start else (start - stop) * cost[edge, 1])


@kernel
def _viterbi(
    roads: _Roads, found: _Candidates, starts: Array, step: Array, search: Search
) -> tuple[Array, Array]:
    """Give each candidate's least total cost, and the one before it: ``~index`` if left off the road."""
    ends, length, cost, arcs, weight = roads
    offsets, edge, along, price = found
    total, previous = price.copy(), np.zeros(len(price), np.int64)
    room = 2 * np.diff(offsets).max()
    sources, entry, owner = np.empty(room, np.int64), np.empty(room), np.empty(room, np.int64)
    for trip in range(len(starts) - 1):
        for fix in range(starts[trip] + 1, starts[trip + 1]):
            off, best, size = offsets[fix - 1], offsets[fix - 1], 0
            for a in range(off + 1, offsets[fix]):
                if total[a] + _LEAVING_COST_M < total[best] + _LEAVING_COST_M * (best != off):
                    best = a
                for side in range(2):
                    sources[size], owner[size] = ends[edge[a], side], a
                    entry[size] = total[a] + _slide(cost, edge[a], along[a], side * length[edge[a]])
                    size += 1
            leap = total[best] + _LEAVING_COST_M * (best != off) + _OFF_ROAD_COST * step[fix - 1]
            total[offsets[fix]] += leap
            previous[offsets[fix]] = ~best
            leap += _LEAVING_COST_M
            dijkstra(arcs, weight, sources[:size], entry[:size], leap, search)
            for b in range(offsets[fix] + 1, offsets[fix + 1]):
                least, before, gate = leap, ~best, -1
                for a in range(off + 1, offsets[fix]):
                    if edge[a] == edge[b] and total[a] + _slide(cost, edge[b], along[a], along[b]) < least:
                        least, before = total[a] + _slide(cost, edge[b], along[a], along[b]), a
                for side in range(2):
                    node = ends[edge[b], side]
                    through = search.cost[node] + _slide(cost, edge[b], side * length[edge[b]], along[b])
                    if through < least:
                        least, gate = through, node
                if gate >= 0:
                    while search.via[gate] >= 0:
                        arc = search.via[gate]
                        gate = ends[arcs.edge[arc], 1 - arcs.forward[arc]]
                    for k in range(size):
                        if sources[k] == gate and entry[k] == search.cost[gate]:
                            before = owner[k]
                total[b] += least
                previous[b] = before
    return previous, total


@kernel
def _retrace(
    roads: _Roads, found: _Candidates, starts: Array, previous: Array, total: Array, search: Search
) -> Array:
    """List the legs of the best matches, last first, searching again for the route of each step."""
    ends, length, cost, arcs, weight = roads
    offsets, edge, along, price = found
    legs, entry = [(0, 0, 0.0, 0.0)][:0], np.empty(2)
    for trip in range(len(starts) - 2, -1, -1):
        last = starts[trip + 1] - 1
        b = offsets[last] + total[offsets[last] : offsets[last + 1]].argmin()
        for fix in range(last - 1, starts[trip] - 1, -1):
            a = previous[b]
            if a < 0:
                b = ~a
                continue
            e, f, limit = edge[a], edge[b], total[b] - price[b] - total[a] + 1e-3
            if e == f and _slide(cost, e, along[a], along[b]) <= limit:
                legs.append((fix, e, along[a], along[b]))
            else:
                entry[0], entry[1] = _slide(cost, e, along[a], 0.0), _slide(cost, e, along[a], length[e])
                dijkstra(arcs, weight, ends[e], entry, limit, search)
                side = int(search.cost[ends[f, 0]] + _slide(cost, f, 0.0, along[b]) > limit)
                legs.append((fix, f, side * length[f], along[b]))
                node = ends[f, side]
                while search.via[node] >= 0:
                    link, back = arcs.edge[search.via[node]], 1 - arcs.forward[search.via[node]]
                    legs.append((fix, link, back * length[link], (1 - back) * length[link]))
                    node = ends[link, back]
                side = int(node != ends[e, 0] or search.cost[node] < entry[0])
                legs.append((fix, e, along[a], side * length[e]))
            b = a
    table = np.empty((len(legs), 4))
    for k, leg in enumerate(legs):
        table[k, 0], table[k, 1], table[k, 2], table[k, 3] = leg
    return table


@kernel
def _count(legs: Legs, trip: Array, vehicle: Array, first: Array, length: Array, counts: Array) -> None:
    """Add distinct trips, distinct vehicles and passes each way. Legs come grouped by vehicle."""
    last = np.full(len(counts), -1)
    for k in range(len(trip)):
        edge, start, stop = legs.edge[k], legs.start[k], legs.stop[k]
        scale = (first[edge + 1] - first[edge]) / max(length[edge], 1e-9)
        low, high = int(min(start, stop) * scale + 0.5), int(max(start, stop) * scale + 0.5)
        for stretch in range(first[edge] + low, first[edge] + high):
            seen, last[stretch] = last[stretch], k
            counts[stretch, 0] += seen < 0 or trip[seen] != trip[k]
            counts[stretch, 1] += seen < 0 or vehicle[seen] != vehicle[k]
            counts[stretch, 2 + (stop < start)] += 1
