"""Adjacency arrays and Dijkstra's search, callable from Python and from other kernels."""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel


class Arcs(NamedTuple):
    """Directed arcs grouped by source: those that leave node ``n`` are ``indptr[n]:indptr[n + 1]``."""

    indptr: Array
    target: Array
    #: The position of the edge that each arc runs along.
    edge: Array
    #: Whether the arc runs from its edge's ``u`` to its ``v``.
    forward: Array


def build_arcs(ends: Array, node_count: int, oneway: Array | None = None) -> Arcs:
    """Give each edge of the (n, 2) `ends` an arc both ways, or only forwards where `oneway`."""
    bound = np.zeros(len(ends), bool) if oneway is None else np.array(oneway, bool)
    return _grouped_arcs(np.array(ends, np.int64, order="C"), node_count, bound)


@kernel
def _grouped_arcs(ends: Array, node_count: int, oneway: Array) -> Arcs:
    indptr = np.zeros(node_count + 2, np.int64)
    for k in range(len(ends)):
        indptr[ends[k, 0] + 2] += 1
        indptr[ends[k, 1] + 2] += not oneway[k]
    indptr = np.cumsum(indptr)  # Shifted by one, so that filling the groups moves it into place.
    target, edge = np.empty(indptr[-1], np.int64), np.empty(indptr[-1], np.int64)
    forward = np.empty(indptr[-1], np.bool_)
    for side in range(2):
        for k in range(len(ends)):
            if not (side and oneway[k]):
                arc = indptr[ends[k, side] + 1]
                indptr[ends[k, side] + 1] += 1
                target[arc], edge[arc], forward[arc] = ends[k, 1 - side], k, not side
    return Arcs(indptr[:-1], target, edge, forward)


class Search(NamedTuple):
    """Room for one search at a time, reused so that a short search costs only what it reaches."""

    #: The cost of reaching each node; inf where the last search did not.
    cost: Array
    #: The arc by which each reached node was entered; -1 for a source.
    via: Array
    #: The reached nodes, nearest first.
    order: Array
    #: One element: how many nodes the last search reached.
    reached: Array
    heap_cost: Array
    heap_node: Array


@kernel
def new_search(arcs: Arcs) -> Search:
    """Make room for searches over these arcs."""
    nodes = len(arcs.indptr) - 1
    room = len(arcs.target) + nodes + 1
    return Search(
        np.full(nodes, np.inf),
        np.full(nodes, -1),
        np.empty(nodes, np.int64),
        np.zeros(1, np.int64),
        np.empty(room),
        np.empty(room, np.int64),
    )


@kernel
def heap_push(costs: Array, items: Array, size: int, cost: float, item: int) -> int:
    """Add to a binary min-heap of `size` entries; return the new size."""
    i = size
    while i > 0 and costs[(i - 1) >> 1] > cost:
        parent = (i - 1) >> 1
        costs[i], items[i] = costs[parent], items[parent]
        i = parent
    costs[i], items[i] = cost, item
    return size + 1


@kernel
def heap_pop(costs: Array, items: Array, size: int) -> int:
    """Remove the least entry, which the caller has read at position 0; return the new size."""
    size -= 1
    cost, item, i, child = costs[size], items[size], 0, 1
    while child < size:
        child += costs[child + 1] < costs[child]  # At worst this reads the entry being moved.
        if costs[child] >= cost:
            break
        costs[i], items[i] = costs[child], items[child]
        i, child = child, 2 * child + 1
    costs[i], items[i] = cost, item
    return size


@kernel
def dijkstra(arcs: Arcs, weight: Array, sources: Array, start: Array, limit: float, search: Search) -> int:
    """Reach every node within `limit` of the sources; return how many there are.

    `weight` is per arc (``edge_weight[arcs.edge]``), and inf closes an arc. Each source begins at
    its `start` cost. The answer is left in `search`.

    Examples
    --------
    >>> arcs = build_arcs(np.array([[0, 1], [1, 2]]), 3)
    >>> search = new_search(arcs)
    >>> dijkstra(arcs, np.array([5.0, 7.0])[arcs.edge], np.array([0]), np.zeros(1), 10.0, search)
    2
    >>> search.cost.tolist()
    [0.0, 5.0, inf]
    """
    cost, via, order, reached, heap_cost, heap_node = search
    indptr, target = arcs.indptr, arcs.target
    for k in range(reached[0]):
        cost[order[k]] = np.inf
    size = count = 0
    for k in range(len(sources)):
        if start[k] <= limit and start[k] < cost[sources[k]]:
            cost[sources[k]], via[sources[k]] = start[k], -1
    for k in range(len(sources)):
        if via[sources[k]] == -1 and cost[sources[k]] < np.inf:
            via[sources[k]] = -2  # Queued: a source that is listed twice enters once.
            size = heap_push(heap_cost, heap_node, size, cost[sources[k]], sources[k])
    for k in range(size):
        via[heap_node[k]] = -1
    while size:
        here, node = heap_cost[0], heap_node[0]
        size = heap_pop(heap_cost, heap_node, size)
        if here > cost[node]:
            continue
        order[count] = node
        count += 1
        for arc in range(indptr[node], indptr[node + 1]):
            there, other = here + weight[arc], target[arc]
            if there < cost[other] and there <= limit:
                cost[other], via[other] = there, arc
                size = heap_push(heap_cost, heap_node, size, there, other)
    reached[0] = count
    return count


@kernel
def label_components(ends: Array, node_count: int) -> Array:
    """Number the connected pieces of a graph, ignoring direction; give each node its piece."""
    parent = np.arange(node_count)
    for k in range(len(ends)):
        a, b = ends[k, 0], ends[k, 1]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
    pieces = 0
    for node in range(node_count):  # A parent precedes its child, so it already holds its label.
        if parent[node] == node:
            parent[node] = pieces
            pieces += 1
        else:
            parent[node] = parent[parent[node]]
    return parent


@kernel
def follow_chains(partner: Array) -> tuple[Array, Array, Array]:
    """String edges together, given which edge end continues into which.

    End ``2 * e`` is the start of edge ``e`` and ``2 * e + 1`` its end; `partner` holds the end
    that each one meets, or -1. Returns the edges in walking order, whether each is walked
    backwards, and the offsets of the chains in that order. A ring starts at its lowest edge.
    """
    count = len(partner) // 2
    order, backwards = np.empty(count, np.int64), np.empty(count, np.bool_)
    offsets, seen = np.zeros(count + 1, np.int64), np.zeros(count, np.bool_)
    placed = chains = 0
    for rings in range(2):
        for first in range(2 * count):
            if seen[first >> 1] or (partner[first] >= 0 and not rings):
                continue
            end = first
            while end >= 0 and not seen[end >> 1]:
                seen[end >> 1], order[placed], backwards[placed] = True, end >> 1, end & 1
                placed += 1
                end = partner[end ^ 1]
            chains += 1
            offsets[chains] = placed
    return order, backwards, offsets[: chains + 1]


def pair_ends(ends: Array, through: Array) -> Array:
    """Give `follow_chains` its partners: the two edge ends at each `through` node of degree 2."""
    node = ends.ravel()
    at = np.flatnonzero((through & (np.bincount(node, minlength=len(through)) == 2))[node])
    at = at[np.argsort(node[at], kind="stable")]
    partner = np.full(len(node), -1)
    partner[at[::2]], partner[at[1::2]] = at[1::2], at[::2]
    return partner
