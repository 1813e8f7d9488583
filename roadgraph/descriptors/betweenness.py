"""How much through traffic each road would carry, if everyone took the easiest way."""

from typing import NamedTuple

import numpy as np
import shapely

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.descriptors.network import LINK_M, Network, greatest_in
from roadgraph.descriptors.surroundings import bin_samples
from roadgraph.descriptors.trips import count_trips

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
    #: The trips that take each of the network's turns, in its own direction.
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
    weight = (cost[turns.source >> 1] + cost[turns.target >> 1]) / 2 + turns.metres
    weight += TURN_M * np.maximum(turns.degrees - 10, 0) / 80
    if demand is None:
        demand = network.length + _BEYOND_M * network.at_border[network.ends].sum(axis=1)
    origins, origin_m = _origins(network, radius, demand / network.length)
    # The search runs over walks along segments, each named by the end that it leaves by.
    turning, reach = count_trips(
        offsets_of(np.bincount(turns.source, minlength=network.ends.size)),
        turns.target ^ 1,
        weight,
        floor=LINK_M * float(np.min(pace)),
        radius=radius,
        origins=origins,
        sent=origin_m / 1000,
        attraction=demand,
    )
    trips = np.bincount(turns.target >> 1, turning, len(network))
    return Traffic(trips, turning, reach)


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
    spread = np.sqrt(np.average(np.square(network.centred).sum(axis=0), weights=samples.weight))
    cell, keys, centroid = bin_samples(network, max(min(radius, 1.5 * spread) / _ORIGINS_PER_RADIUS, 1.0))
    x, y = (samples.xy - centroid.take(cell, axis=0)).T
    chosen = samples.segment[greatest_in(cell, len(keys), -(x * x + y * y), x)]
    metres = np.bincount(chosen, np.bincount(cell, samples.weight * boost[samples.segment]))
    return np.flatnonzero(metres), metres[metres > 0]
