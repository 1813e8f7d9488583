"""How much through traffic each road would carry, if everyone took the easiest way."""

from typing import NamedTuple

import numpy as np
import shapely

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.jit import kernel
from roadgraph.core.paths import Arcs, dijkstra, new_search
from roadgraph.descriptors.network import Network
from roadgraph.descriptors.surroundings import bin_points

#: The detour that a driver accepts to avoid a right-angled turn.
TURN_M = 120.0
#: The road beyond the scene that each road across its border stands for.
_BEYOND_M = 800.0
_ORIGINS_PER_RADIUS = 5.0
#: In a network of up to this many segments, every one is an origin.
_EXACT_SEGMENTS = 250


class Traffic(NamedTuple):
    """The outcome of sending one trip from every km of road to a random place within a radius."""

    #: The trips that pass along each segment.
    trips: Array
    #: The trips that take each of the network's turns.
    turning: Array
    #: The farthest that any trip on each segment is from both of its ends, in units of cost.
    reach: Array


def simulate_traffic(
    network: Network, radius: float, *, pace: Array | float = 1.0, demand: Array | None = None
) -> Traffic:
    """Measure betweenness by routes that cost length times `pace`, plus `TURN_M` per 90 degrees.

    Trips start and end on segments in proportion to `demand`, which is by default their length.
    They start from one origin in each cell of a grid, which stands for the road in that cell, so
    the work grows in step with the network. A trip counts for less near its origin, and for more
    near its destination (Geisberger, Sanders and Schultes's linear scaling): the sum over both
    directions is unchanged, but it no longer peaks beside the chosen origins.

    Examples
    --------
    >>> from roadgraph import RoadGraph
    >>> sides = [shapely.LineString([(x, 0), (x, 50)]) for x in (100, 200)]
    >>> network = Network.of(RoadGraph.from_lines([shapely.LineString([(0, 0), (300, 0)]), *sides]))
    >>> int(simulate_traffic(network, 1000).trips.argmax())
    1
    """
    turns, cost = network.turns, network.length * pace
    # The search runs over walks along segments, each named by the end that it leaves by.
    indptr = offsets_of(np.bincount(turns.source, minlength=network.ends.size))
    arcs = Arcs(indptr, turns.target ^ 1, turns.source, np.ones(len(turns.source), bool))
    weight = (cost[turns.source >> 1] + cost[turns.target >> 1]) / 2 + turns.metres
    weight += TURN_M * np.maximum(turns.degrees - 10, 0) / 80
    if demand is None:
        demand = network.length + _BEYOND_M * network.at_border[network.ends].sum(axis=1)
    origins, origin_m = _origins(network, radius, demand / network.length)
    trips, turning, reach = _route(arcs, weight, origins, origin_m / 1000, demand, float(radius))
    # A turn and its reverse are one stream of traffic.
    low, high = np.minimum(turns.source, turns.target), np.maximum(turns.source, turns.target)
    stream = np.unique(low * network.ends.size + high, return_inverse=True)[1]
    return Traffic(trips, np.bincount(stream, turning)[stream], reach)


def leaves_town(network: Network) -> Array:
    """Mark the segments that end at the border, or on the rim of the network, and so may lead elsewhere."""
    hull = shapely.convex_hull(shapely.linestrings(network.lines.coords))
    interior = hull.buffer(-min(1500, 0.06 * np.sqrt(hull.area)))
    on_rim = (network.degree == 1).any(axis=1) & ~shapely.contains_xy(interior, network.middle)
    leaves: Array = on_rim | network.at_border[network.ends].any(axis=1)
    return leaves


def _origins(network: Network, radius: float, boost: Array) -> tuple[Array, Array]:
    """Choose the segment at the middle of each cell's roads, and give the length that it stands for."""
    if len(network) <= _EXACT_SEGMENTS:
        return np.arange(len(network)), network.length * boost
    samples = network.samples
    spread = np.sqrt(np.cov(samples.xy.T, aweights=samples.weight, ddof=0).trace())
    size = max(min(radius, 1.5 * spread) / _ORIGINS_PER_RADIUS, 1.0)
    cell, _, centroid = bin_points(samples.xy, samples.weight, size)
    order = np.lexsort((np.hypot(*(samples.xy - centroid[cell]).T), cell))
    chosen = samples.segment[order[run_starts(cell[order])]]
    metres = np.bincount(chosen, np.bincount(cell, samples.weight * boost[samples.segment]))
    return np.flatnonzero(metres), metres[metres > 0]


@kernel
def _route(
    arcs: Arcs, weight: Array, origins: Array, origin_trips: Array, attraction: Array, radius: float
) -> tuple[Array, Array, Array]:
    search, count = new_search(arcs), len(attraction)
    cost, via, order = search.cost, search.via, search.order
    trips, turning, reach = np.zeros(count), np.zeros(len(weight)), np.zeros(count)
    load, farthest = np.zeros(2 * count), np.zeros(2 * count)
    sources, start = np.zeros(2, np.int64), np.zeros(2)
    for k in range(len(origins)):
        sources[0], sources[1] = 2 * origins[k], 2 * origins[k] + 1
        reached, total = dijkstra(arcs, weight, sources, start, radius, search), 0.0
        for walk in order[:reached]:
            arrives = cost[walk] > 0 and cost[walk] <= cost[walk ^ 1]  # The cheaper way into its segment.
            load[walk] = attraction[walk >> 1] / cost[walk] if arrives else 0.0
            farthest[walk] = cost[walk] if arrives else 0.0
            total += load[walk] * cost[walk]
        for rank in range(reached - 1, -1, -1):
            walk = order[rank]
            if via[walk] < 0 or load[walk] == 0:
                continue
            passing = 2 * cost[walk] * load[walk] * origin_trips[k] / total
            trips[walk >> 1] += passing
            turning[via[walk]] += passing
            reach[walk >> 1] = max(reach[walk >> 1], min(cost[walk], farthest[walk] - cost[walk]))
            before = arcs.edge[via[walk]]
            load[before] += load[walk]
            farthest[before] = max(farthest[before], farthest[walk])
    return trips, turning, reach
