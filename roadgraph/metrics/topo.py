"""TOPO: whether, from each of many seeds, the same places can be reached along both maps."""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.paths import Arcs, Search, dijkstra, new_search
from roadgraph.metrics.batches import in_steps
from roadgraph.metrics.estimates import Estimate, draw, harmonic_mean, ratio, resampled_sums
from roadgraph.metrics.network import SLACK, Network, Places
from roadgraph.metrics.settings import TopoSettings

_BATCH = 200
#: Under Sat2Graph's rules, a seed near a better one is dropped unless it is at least this precise.
_SAFE_PRECISION = 0.9


class _Map(NamedTuple):
    """What a kernel needs to walk a network."""

    arcs: Arcs
    weight: Array
    search: Search
    ends: Array
    length: Array
    coords: Array
    along: Array
    offsets: Array


def topo(
    proposal: Network, truth: Network, settings: TopoSettings, seed: int
) -> tuple[float, float, Estimate]:
    """Give TOPO's precision, recall and F1."""
    seeds = _seeds(truth, settings)
    if not len(proposal) or not len(seeds.road):
        return 0.0, 0.0, Estimate(0.0)
    chosen = draw(len(seeds.road), settings.exact_up_to, settings.sample, seed)
    sampled, seeds = len(chosen) < len(seeds.road), seeds.take(chosen)
    xy, heading = truth.lines.interpolate(*seeds), truth.lines.tangent(*seeds)
    starts = proposal.place(*proposal.aligned(xy, heading, settings.match_m, settings.seed_degrees))

    found, real, sat2graph = _map(proposal), _map(truth), settings.rules == "sat2graph"
    walk = float(settings.radius_m), float(settings.spacing_m)
    match = settings.match_m + SLACK, np.cos(np.radians(settings.match_degrees)) - SLACK
    batches = np.split(np.arange(len(chosen)), range(_BATCH, len(chosen), _BATCH))

    def compare(batch: Array) -> Array:
        ours, theirs = (net._replace(search=new_search(net.arcs)) for net in (found, real))
        return _compare_walks(ours, starts.take(batch), theirs, seeds.take(batch), *walk, *match, sat2graph)

    table = np.concatenate(in_steps(compare, batches, "TOPO"))
    if sat2graph:
        precision, recall = ratio(table[:, 0], table[:, 1]), ratio(table[:, 2], table[:, 3])
        kept = _uncrowded(found, starts, precision, 2 * settings.match_m)
        table = np.column_stack([precision * kept, kept, recall * kept, np.ones(len(kept))])

    def shares(right: Array, marbles: Array, filled: Array, holes: Array) -> tuple[Array, Array]:
        return ratio(right, marbles), ratio(filled, holes)

    precision, recall = shares(*table.sum(axis=0))
    replicates = harmonic_mean(*shares(*resampled_sums(table, seed))) if sampled else None
    return float(precision), float(recall), Estimate(float(harmonic_mean(precision, recall)), replicates)


def _seeds(truth: Network, settings: TopoSettings) -> Places:
    share = truth.lines.length / settings.seed_spacing_m + SLACK
    seeded = share >= 0.5
    if settings.rules == "sat2graph":
        seeded &= truth.degree[truth.ends[:, 0]] != 2
    elif not seeded.any():
        seeded[:] = True
    seeds = truth.divide(np.where(seeded, np.maximum(1, np.floor(share)) + 1, 1).astype(np.int64))
    # Sat2Graph's program seeds a road of one straight segment from both its ends, and so twice.
    twice = (truth.lines.counts[seeds.road] == 2) & (settings.rules == "sat2graph")
    return seeds.take(np.repeat(np.arange(len(twice)), 1 + twice))


def _map(network: Network) -> _Map:
    arcs, lines = network.arcs, network.lines
    weight = lines.length[arcs.edge]
    return _Map(
        arcs, weight, new_search(arcs), network.ends, lines.length, lines.coords, lines.along, lines.offsets
    )


def _uncrowded(found: _Map, starts: Places, precision: Array, apart_m: float) -> Array:
    """Keep seeds, most precise first, but not a poor one within `apart_m` of a kept one on the proposal."""
    landed = np.flatnonzero(starts.road >= 0)
    road, along = starts.take(landed)
    (u, v), rest, cost = found.ends[road].T, found.length[road] - along, found.search.cost
    kept, crowded = np.zeros(len(precision), bool), np.zeros(len(landed), bool)
    for k in np.argsort(-precision[landed], kind="stable"):
        if not crowded[k] or precision[landed[k]] >= _SAFE_PRECISION:
            kept[landed[k]] = True
            _spread(found, road[k], along[k], apart_m)
            crowded |= np.minimum(cost[u] + along, cost[v] + rest) < apart_m
            crowded |= (road == road[k]) & (np.abs(along - along[k]) < apart_m)
    return kept


@kernel
def _compare_walks(
    found: _Map,
    starts: Places,
    real: _Map,
    seeds: Places,
    radius: float,
    step: float,
    reach: float,
    cosine: float,
    sat2graph: bool,
) -> Array:
    """Count, for each seed: matched marbles, marbles, matched holes and holes."""
    table = np.zeros((len(seeds.road), 4))
    for k in range(len(table)):
        holes = _walk(real, seeds.road[k], seeds.along[k], radius, step, sat2graph)
        table[k, 3] = len(holes)
        if starts.road[k] >= 0:
            marbles = _walk(found, starts.road[k], starts.along[k], radius, step, sat2graph)
            indptr, partners = _partners(marbles, holes, reach, cosine)
            table[k, 0] = table[k, 2] = _most_matches(indptr, partners, len(holes))
            table[k, 1] = len(marbles)
            if sat2graph:  # Each hole can take two marbles.
                doubled = np.empty(2 * len(partners), np.int64)
                for i in range(len(partners)):
                    doubled[2 * i], doubled[2 * i + 1] = partners[i], partners[i] + len(holes)
                table[k, 0] = _most_matches(2 * indptr, doubled, 2 * len(holes))
    return table


@kernel
def _spread(net: _Map, road: int, along: float, radius: float) -> int:
    start = np.array([along, net.length[road] - along])
    return dijkstra(net.arcs, net.weight, net.ends[road], start, radius, net.search)


@kernel
def _walk(net: _Map, road: int, along: float, radius: float, step: float, whole_segment: bool) -> Array:
    """Give x, y and unit heading at a place, and at each multiple of `step` of path distance from it.

    With `whole_segment`, the straight segment under the place is sampled even beyond the radius.
    """
    cost, arcs = net.search.cost, net.arcs
    # A leg is a road, where it is entered, the way along it, the distance there, its span, and the
    # distance at its far end. The seed divides its own road into two, each entered from both ends.
    u, v, rest = net.ends[road, 0], net.ends[road, 1], net.length[road] - along
    reached = _spread(net, road, along, radius)
    legs = [
        (road, along, -1.0, 0.0, along, cost[u]),
        (road, along, 1.0, 0.0, rest, cost[v]),
        (road, 0.0, 1.0, cost[u], along, 0.0),
        (road, net.length[road], -1.0, cost[v], rest, 0.0),
    ]
    for node in net.search.order[:reached]:
        for arc in range(arcs.indptr[node], arcs.indptr[node + 1]):
            if arcs.edge[arc] != road:
                span = net.weight[arc]
                entry, way = (0.0, 1.0) if arcs.forward[arc] else (span, -1.0)
                legs.append((arcs.edge[arc], entry, way, cost[node], span, cost[arcs.target[arc]]))
    places = [(road, along)]
    for line, entry, way, here, span, there in legs:
        if here <= radius:
            last = min(here + span, (here + span + there) / 2, radius)  # Walks meet halfway.
            for multiple in range(int((here + SLACK) / step) + 1, int((last + SLACK) / step) + 1):
                places.append((line, entry + way * (multiple * step - here)))
    if whole_segment:
        vertex = _segment_at(net, road, along)
        for way, span in ((-1.0, along - net.along[vertex]), (1.0, net.along[vertex + 1] - along)):
            for multiple in range(int((radius + SLACK) / step) + 1, int((span + SLACK) / step) + 1):
                places.append((road, along + way * multiple * step))
    return _located(net, places)


@kernel
def _segment_at(net: _Map, road: int, along: float) -> int:
    first = net.offsets[road]
    return int(first + np.searchsorted(net.along[first + 1 : net.offsets[road + 1] - 1], along))


@kernel
def _located(net: _Map, places: list[tuple[int, float]]) -> Array:
    samples, vertex = np.empty((len(places), 4)), 0
    for k, (line, metres) in enumerate(places):
        same = net.offsets[line] <= vertex < net.offsets[line + 1] - 1
        if not (same and net.along[vertex] <= metres <= net.along[vertex + 1]):
            vertex = _segment_at(net, line, metres)
        span = max(net.along[vertex + 1] - net.along[vertex], SLACK)
        for axis in range(2):
            heading = (net.coords[vertex + 1, axis] - net.coords[vertex, axis]) / span
            samples[k, axis] = net.coords[vertex, axis] + heading * (metres - net.along[vertex])
            samples[k, axis + 2] = heading
    return samples


@kernel
def _partners(marbles: Array, holes: Array, reach: float, cosine: float) -> tuple[Array, Array]:
    """List the holes that each marble could fill, by way of a grid of cells `reach` wide."""
    west, south = holes[:, 0].min(), holes[:, 1].min()
    cell = max(reach, (holes[:, 0].max() - west) / 64, (holes[:, 1].max() - south) / 64)
    columns, rows = int((holes[:, 0].max() - west) / cell) + 1, int((holes[:, 1].max() - south) / cell) + 1
    head, following = np.full((rows, columns), -1), np.empty(len(holes), np.int64)
    for j in range(len(holes)):
        row, column = int((holes[j, 1] - south) / cell), int((holes[j, 0] - west) / cell)
        following[j], head[row, column] = head[row, column], j

    indptr, partners = np.zeros(len(marbles) + 1, np.int64), [0][:0]
    for i in range(len(marbles)):
        x, y, east, north = marbles[i, 0], marbles[i, 1], marbles[i, 2], marbles[i, 3]
        own_row, own_column = int(np.floor((y - south) / cell)), int(np.floor((x - west) / cell))
        nearest = np.inf
        for row in range(max(own_row - 1, 0), min(own_row + 2, rows)):
            for column in range(max(own_column - 1, 0), min(own_column + 2, columns)):
                j = head[row, column]
                while j >= 0:
                    gap = (holes[j, 0] - x) ** 2 + (holes[j, 1] - y) ** 2
                    if gap <= reach * reach and abs(holes[j, 2] * east + holes[j, 3] * north) >= cosine:
                        partners.append(j)
                        if gap < nearest:  # The nearest goes first, which leaves little to rearrange.
                            nearest, partners[-1], partners[indptr[i]] = gap, partners[indptr[i]], j
                    j = following[j]
        indptr[i + 1] = len(partners)
    return indptr, np.array(partners)


@kernel
def _most_matches(indptr: Array, partners: Array, hole_count: int) -> int:
    """Give the size of a maximum bipartite matching, found by breadth-first augmenting paths."""
    count = len(indptr) - 1
    hole_of, marble_of = np.full(count, -1), np.full(hole_count, -1)
    seen, came_from, queue = (
        np.full(hole_count, -1),
        np.empty(hole_count, np.int64),
        np.empty(count, np.int64),
    )
    matched = 0
    for first in range(count):
        queue[0], size, taken, free = first, 1, 0, -1
        while taken < size and free < 0:
            marble = queue[taken]
            taken += 1
            for k in range(indptr[marble], indptr[marble + 1]):
                hole = partners[k]
                if seen[hole] != matched:  # Holes that a failed search saw stay useless until a success.
                    seen[hole], came_from[hole] = matched, marble
                    if marble_of[hole] < 0:
                        free = hole
                        break
                    queue[size] = marble_of[hole]
                    size += 1
        matched += free >= 0
        while free >= 0:
            marble = came_from[free]
            marble_of[free] = marble
            hole_of[marble], free = free, hole_of[marble]
    return matched
