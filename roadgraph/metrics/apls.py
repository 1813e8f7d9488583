"""Average path length similarity: whether shortest paths on one map cost the same on the other."""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.paths import Arcs, dijkstra, new_search
from roadgraph.core.speeds import PROFILES, edge_speeds
from roadgraph.core.workers import spread
from roadgraph.metrics.batches import in_steps
from roadgraph.metrics.controls import control_points
from roadgraph.metrics.estimates import Estimate, draw, harmonic_mean, ratio, resampled_sums
from roadgraph.metrics.network import Network, Places
from roadgraph.metrics.settings import AplsSettings

#: Up to this many nodes, the costs between all nodes are worked out once and kept (at most 100 MB).
_TABLE_NODES = 3500
#: How many paths are costed at a time.
_BATCH = 250_000


class Stops(NamedTuple):
    """Places on a network in terms of cost: the road, its two nodes, and the cost to each."""

    road: Array
    u: Array
    v: Array
    to_u: Array
    to_v: Array


class Router:
    """Least costs between places on a network: metres, or seconds of driving."""

    def __init__(self, network: Network, by_time: bool = False) -> None:
        self.network, lines = network, network.lines
        #: The cost from the start of its road to each vertex.
        self._spent = lines.along
        if by_time:
            # APLS heeds neither closures nor one-way roads.
            speed_kph = edge_speeds(network.graph).replace(0, PROFILES["drive"].default_kph).to_numpy(float)
            seconds = np.zeros(len(lines.coords))
            seconds[network.vertex + 1] = network.segments.length * 3.6 / speed_kph[network.edge]
            total = np.cumsum(seconds)
            self._spent = total - total[lines.offsets[:-1]][lines.owner]
        self._cost = self._spent[lines.offsets[1:] - 1]
        #: The cost of each of the network's arcs.
        self.weight = self._cost[network.arcs.edge]
        self._table = np.empty((0, 0))

    def stops(self, places: Places) -> Stops:
        """Prepare places, all of which are on the network."""
        vertex, share = self.network.lines.locate(*places)
        to_u = self._spent[vertex] * (1 - share) + self._spent[vertex + 1] * share
        u, v = self.network.ends[places.road].T.copy()
        return Stops(places.road, u, v, to_u, np.maximum(self._cost[places.road] - to_u, 0))

    def tabulate(self) -> None:
        """Work out the costs between all nodes, if they are few. It pays when most will be sources."""
        if not len(self._table) and len(self.network.degree) <= _TABLE_NODES:
            self._table = _all_costs(self.network.arcs, self.weight)

    def costs(self, stops: Stops, sources: Array) -> Array:
        """Give the least cost from each of the stops listed in `sources` to every stop."""
        return _stop_costs(self.network.arcs, self.weight, self._table, stops, sources)


def apls(
    proposal: Network, truth: Network, settings: AplsSettings, seed: int, by_time: bool = False
) -> tuple[Estimate, Estimate, Estimate]:
    """Score the truth's paths on the proposal, the proposal's on the truth, and both together."""
    found, real = (Router(_without_specks(net, settings.min_piece_m), by_time) for net in (proposal, truth))
    nodes_only = len(real.network.degree) >= (settings.nodes_only_from or np.inf)
    forth = _one_way(real, found, settings, seed, nodes_only)
    back = _one_way(found, real, settings, seed + 1, nodes_only)

    def mean(a: Array | float, b: Array | float) -> Array:
        return np.asarray(np.add(a, b) / 2) if settings.rules == "sat2graph" else harmonic_mean(a, b)

    replicates = mean(*(way.value if way.replicates is None else way.replicates for way in (forth, back)))
    return (
        forth,
        back,
        Estimate(float(mean(forth.value, back.value)), replicates if replicates.ndim else None),
    )


def _one_way(source: Router, target: Router, settings: AplsSettings, seed: int, nodes_only: bool) -> Estimate:
    """Score the paths of `source` on `target`.

    Which pairs have a path on each map follows from the connected pieces, so that part is counted
    exactly. A sample, where one is drawn, only has to estimate the detours among the pairs that do.
    """
    if not len(source.network) or not len(target.network):
        return Estimate(0.0)
    points, landed = control_points(source.network, target.network, settings, nodes_only)
    matched = landed.road >= 0
    piece = source.network.piece[points.road]
    landed_piece = target.network.piece[landed.road[matched]]
    routable = _others_alike(piece[matched] * len(target.network) + landed_piece)
    if settings.rules == "sat2graph":  # A pair with an unmatched end counts, even if it has no path.
        pairs = len(piece) * (len(piece) - 1) - matched.sum() * (matched.sum() - 1)
        pairs += _others_alike(piece[matched]).sum()
        here = source.stops(points.take(matched))
    else:
        pairs = _others_alike(piece).sum()
        here = source.stops(points.take(np.argsort(~matched, kind="stable")))
    there = target.stops(landed.take(matched))

    chosen = draw(len(routable), settings.exact_up_to, settings.sample, seed)
    if not len(chosen):
        return Estimate(0.0)
    if 2 * len(chosen) > max(len(source.network.degree), len(target.network.degree)):
        spread(Router.tabulate, (source, target))
    tallies = in_steps(
        lambda batch: _tally(source.costs(here, batch), target.costs(there, batch), settings.min_path_m),
        np.array_split(chosen, min(1 + len(chosen) * len(here.road) // _BATCH, len(chosen))),
        "APLS",
    )
    table = np.column_stack([np.concatenate(tallies), routable[chosen]])

    def estimate(credit: Array, short: Array, reached: Array) -> Array:
        counted = pairs - (short - len(chosen)) * len(routable) / len(chosen)  # Each is short of itself.
        return np.minimum(ratio(ratio(credit, reached) * routable.sum(), counted), 1)

    sampled = len(chosen) < len(routable)
    replicates = estimate(*resampled_sums(table, seed)) if sampled else None
    return Estimate(round(float(estimate(*table.sum(axis=0))), 9), replicates)


def _without_specks(network: Network, min_piece_m: float) -> Network:
    keep = np.bincount(network.piece, network.lines.length)[network.piece] >= min_piece_m
    return network if keep.all() else network.keep(keep)


def _others_alike(labels: Array) -> Array:
    """Count, for each item, the others that share its label."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts[inverse] - 1


@kernel
def _all_costs(arcs: Arcs, weight: Array) -> Array:
    """Tabulate the least cost between every two nodes.

    Every path from a node leaves by one of its neighbours. So searches start only from the nodes
    outside an independent set, about half of them, and the other rows follow from those.
    """
    count, search = len(arcs.indptr) - 1, new_search(arcs)
    table, derived = np.full((count, count), np.inf), np.zeros(count, np.bool_)
    for node in np.argsort(arcs.indptr[1:] - arcs.indptr[:-1], kind="mergesort"):
        free = True
        for arc in range(arcs.indptr[node], arcs.indptr[node + 1]):
            free = free and not derived[arcs.target[arc]]
        derived[node] = free
    source, zero = np.zeros(1, np.int64), np.zeros(1)
    for node in range(count):
        if not derived[node]:
            source[0] = node
            dijkstra(arcs, weight, source, zero, np.inf, search)
            for other in range(count):
                table[node, other] = search.cost[other]
    for node in range(count):
        if derived[node]:
            for arc in range(arcs.indptr[node], arcs.indptr[node + 1]):
                for other in range(count):
                    table[node, other] = min(table[node, other], weight[arc] + table[arcs.target[arc], other])
            table[node, node] = 0.0
    return table


@kernel
def _stop_costs(arcs: Arcs, weight: Array, table: Array, stops: Stops, sources: Array) -> Array:
    road, u, v, to_u, to_v = stops
    costs, search = np.empty((len(sources), len(road))), new_search(arcs)
    reach = np.empty(len(search.cost)) if len(table) else search.cost
    for row, p in enumerate(sources):
        if len(table):
            from_u, from_v = table[u[p]], table[v[p]]
            for node in range(len(reach)):
                reach[node] = min(from_u[node] + to_u[p], from_v[node] + to_v[p])
        else:
            dijkstra(arcs, weight, np.array([u[p], v[p]]), np.array([to_u[p], to_v[p]]), np.inf, search)
        for q in range(len(road)):
            cost = min(reach[u[q]] + to_u[q], reach[v[q]] + to_v[q])
            costs[row, q] = min(cost, abs(to_u[q] - to_u[p])) if road[q] == road[p] else cost
    return costs


@kernel
def _tally(here: Array, there: Array, shortest: float) -> Array:
    """Sum each source's similarities, and count its paths that are too short to be scored.

    The matched stops are the first columns of `here`, and all the columns of `there`.
    """
    tally = np.zeros((len(here), 2))
    for row in range(len(here)):
        credit, short = 0.0, 0
        for q in range(here.shape[1]):
            short += here[row, q] < shortest
        for q in range(there.shape[1]):
            a = here[row, q]
            if shortest <= a < np.inf:
                credit += max(0.0, 1 - abs(a - there[row, q]) / a)
        tally[row, 0], tally[row, 1] = credit, short
    return tally
