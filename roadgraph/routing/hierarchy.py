"""Many-to-many shortest paths on a contraction hierarchy that is built only as far as it pays.

Nodes are taken out one by one, least connected first, and shortcuts keep the distances between the
rest. What is left is the core. A search climbs from its source into the core, crosses it as
Dijkstra's would, and then sweeps once down through the removed nodes that lead to a target. With
nothing removed this is Dijkstra's search, so one piece of code serves one source or thousands.
"""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, expand, offsets_of
from roadgraph.core.jit import kernel
from roadgraph.core.paths import Arcs, dijkstra, heap_pop, heap_push, new_search

#: Below this many searches, contracting costs more than it saves.
_FEWEST_SEARCHES = 8
#: How many nodes a search for a way round may settle. Giving up early only adds a needless shortcut.
_WITNESS_NODES = 30


class _Lists(NamedTuple):
    """Arcs that can be added and removed. List ``2 * n`` leaves node ``n`` and ``2 * n + 1`` enters it."""

    #: For each list: its start in `other` and `weight`, its size, and its room.
    span: Array
    other: Array
    weight: Array
    #: One element: where the unused room starts.
    free: Array


class Hierarchy:
    """Prepared shortest paths over arcs with these weights, for about `searches` sources.

    Examples
    --------
    >>> from roadgraph.core.paths import build_arcs
    >>> arcs = build_arcs(np.array([[0, 1], [1, 2]]), 3, np.array([False, True]))
    >>> Hierarchy(arcs, np.array([5.0, 7.0])[arcs.edge], 100).costs(np.array([0, 2]), np.arange(3)).tolist()
    [[0.0, 5.0, 12.0], [inf, inf, 0.0]]
    """

    def __init__(self, arcs: Arcs, weight: Array, searches: int) -> None:
        lists = _as_lists(arcs, weight)
        most_pairs = -1 if searches < _FEWEST_SEARCHES else int(4 * np.sqrt(searches))
        self._lists, self._removed = lists, _contract(lists, most_pairs, _WITNESS_NODES)
        start, size, _ = lists.span[::2].T
        node, rank = expand(size)
        slot = start[node] + rank
        self._up = Arcs(offsets_of(size), lists.other[slot].astype(np.int64), slot, np.ones(len(slot), bool))
        self._up_weight = lists.weight[slot]

    def costs(self, sources: Array, targets: Array) -> Array:
        """Give the least cost from each source node to each target node; inf where there is no way."""
        return _costs(self._up, self._up_weight, _descent(self._lists, self._removed, targets), sources)


@kernel
def _as_lists(arcs: Arcs, weight: Array) -> _Lists:
    nodes = len(arcs.indptr) - 1
    span = np.zeros((2 * nodes, 3), np.int64)
    for node in range(nodes):
        span[2 * node, 2] = arcs.indptr[node + 1] - arcs.indptr[node]
    for other in arcs.target:
        span[2 * other + 1, 2] += 1
    span[1:, 0] = np.cumsum(span[:, 2])[:-1]
    room = 12 * len(weight) + 4096  # Memory that is never written costs nothing.
    lists = _Lists(span, np.empty(room, np.int32), np.empty(room), np.full(1, 2 * len(weight)))
    for node in range(nodes):
        for arc in range(arcs.indptr[node], arcs.indptr[node + 1]):
            if arcs.target[arc] != node and weight[arc] < np.inf:
                _put(span, lists.other, lists.weight, lists.free, 2 * node, arcs.target[arc], weight[arc])
                _put(span, lists.other, lists.weight, lists.free, 2 * arcs.target[arc] + 1, node, weight[arc])
    return lists


@kernel
def _put(span: Array, other: Array, weight: Array, free: Array, which: int, node: int, cost: float) -> None:
    """Add a neighbour to a list, or lower its cost if it is there."""
    start, size = span[which, 0], span[which, 1]
    for k in range(start, start + size):
        if other[k] == node:
            weight[k] = min(weight[k], cost)
            return
    if size == span[which, 2]:
        for k in range(size):
            other[free[0] + k], weight[free[0] + k] = other[start + k], weight[start + k]
        start = span[which, 0] = free[0]
        span[which, 2] = 2 * size + 2
        free[0] += 2 * size + 2
    other[start + size], weight[start + size] = node, cost
    span[which, 1] += 1


@kernel
def _contract(lists: _Lists, most_pairs: int, witness_nodes: int) -> Array:
    """Remove the nodes that have at most `most_pairs` ways through them; list them in that order.

    A removed node keeps its own lists, which then name only nodes that outlast it.
    """
    span, other, weight, free = lists
    nodes = len(span) // 2
    removed, count = np.empty(nodes, np.int64), 0
    depth, cost, wanted = np.zeros(nodes), np.full(nodes, np.inf), np.full(nodes, -1.0)
    queue_key, queue_node, queued = np.empty(nodes + 1), np.empty(nodes + 1, np.int64), 0
    room = (np.empty(4096), np.empty(4096, np.int64), np.empty(4096, np.int64))
    for node in range(nodes if most_pairs >= 0 else 0):
        queued = heap_push(queue_key, queue_node, queued, _priority(span, depth, node), node)
    while queued:
        key, node = queue_key[0], queue_node[0]
        queued = heap_pop(queue_key, queue_node, queued)
        if _priority(span, depth, node) > key:
            queued = heap_push(queue_key, queue_node, queued, _priority(span, depth, node), node)
            continue
        pairs = span[2 * node, 1] * span[2 * node + 1, 1]
        if pairs > most_pairs or free[0] + _most_growth(span, other, node) > len(other):
            continue
        for side in range(2):
            start, size = span[2 * node + side, 0], span[2 * node + side, 1]
            for k in range(start, start + size):
                _drop(span, other, weight, 2 * other[k] + 1 - side, node)
                depth[other[k]] = max(depth[other[k]], depth[node] + 1)
        _add_shortcuts(lists, node, cost, wanted, room, witness_nodes)
        removed[count] = node
        count += 1
    return removed[:count]


@kernel
def _priority(span: Array, depth: Array, node: int) -> float:
    leaving, entering = span[2 * node, 1], span[2 * node + 1, 1]
    return float(leaving * entering / max(leaving + entering, 1) * 2 + depth[node] * 0.3)


@kernel
def _most_growth(span: Array, other: Array, node: int) -> int:
    """Bound the room that this node's shortcuts can take."""
    growth = 0
    for side in range(2):
        start, size = span[2 * node + side, 0], span[2 * node + side, 1]
        for k in range(start, start + size):
            growth += 4 * (span[2 * other[k] + 1 - side, 1] + span[2 * node + 1 - side, 1] + 2)
    return growth


@kernel
def _drop(span: Array, other: Array, weight: Array, which: int, node: int) -> None:
    k, last = span[which, 0], span[which, 0] + span[which, 1] - 1
    while other[k] != node:
        k += 1
    other[k], weight[k] = other[last], weight[last]
    span[which, 1] -= 1


@kernel
def _add_shortcuts(
    lists: _Lists, node: int, cost: Array, wanted: Array, room: tuple[Array, Array, Array], witness_nodes: int
) -> None:
    """Join each pair of a removed node's neighbours unless a short search finds as good a way."""
    span, other, weight, free = lists
    heap_cost, heap_node, touched = room
    first, last = span[2 * node, 0], span[2 * node, 0] + span[2 * node, 1]
    for entry in range(span[2 * node + 1, 0], span[2 * node + 1, 0] + span[2 * node + 1, 1]):
        source, limit, missing = other[entry], 0.0, 0
        for k in range(first, last):
            if other[k] != source:
                wanted[other[k]] = weight[entry] + weight[k]
                limit, missing = max(limit, wanted[other[k]]), missing + 1
        cost[source], touched[0], heap_cost[0], heap_node[0] = 0.0, source, 0.0, source
        size = seen = 1
        for _ in range(witness_nodes):
            if not size or not missing:
                break
            here, at = heap_cost[0], heap_node[0]
            size = heap_pop(heap_cost, heap_node, size)
            if here > cost[at] or seen + span[2 * at, 1] >= len(touched):
                continue
            for k in range(span[2 * at, 0], span[2 * at, 0] + span[2 * at, 1]):
                there, to = here + weight[k], other[k]
                if there <= limit and there < cost[to]:
                    if there <= wanted[to]:
                        wanted[to], missing = -1.0, missing - 1
                    cost[to], touched[seen], seen = there, to, seen + 1
                    size = heap_push(heap_cost, heap_node, size, there, to)
        for k in range(seen):
            cost[touched[k]] = np.inf
        for k in range(first, last):
            if wanted[other[k]] >= 0:
                _put(span, other, weight, free, 2 * source, other[k], wanted[other[k]])
                _put(span, other, weight, free, 2 * other[k] + 1, source, wanted[other[k]])
                wanted[other[k]] = -1.0


@kernel
def _descent(lists: _Lists, removed: Array, targets: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Gather the nodes from which a target lies downhill, and the arcs between them, top first.

    Returns those nodes; each arc's two positions among them, and its weight; each target's position.
    """
    span, other, weight, _ = lists
    place, arcs = np.full(len(span) // 2, -1), 0
    place[targets] = 0
    for node in removed:
        if place[node] == 0:
            arcs += span[2 * node + 1, 1]
            for k in range(span[2 * node + 1, 0], span[2 * node + 1, 0] + span[2 * node + 1, 1]):
                place[other[k]] = 0
    nodes = np.flatnonzero(place == 0)
    place[nodes] = np.arange(len(nodes))
    upper, lower, drop = np.empty(arcs, np.uint32), np.empty(arcs, np.uint32), np.empty(arcs)
    for node in removed:
        if place[node] >= 0:
            for k in range(span[2 * node + 1, 0], span[2 * node + 1, 0] + span[2 * node + 1, 1]):
                arcs -= 1
                upper[arcs], lower[arcs], drop[arcs] = place[other[k]], place[node], weight[k]
    return nodes, upper, lower, drop, place[targets]


@kernel
def _costs(
    up: Arcs, weight: Array, descent: tuple[Array, Array, Array, Array, Array], sources: Array
) -> Array:
    nodes, upper, lower, drop, targets = descent
    costs, cost = np.empty((len(sources), len(targets))), np.empty(len(nodes))
    search, zero = new_search(up), np.zeros(1)
    for row in range(len(sources)):
        dijkstra(up, weight, sources[row : row + 1], zero, np.inf, search)
        for k in range(len(nodes)):
            cost[k] = search.cost[nodes[k]]
        for k in range(len(drop)):
            cost[lower[k]] = min(cost[lower[k]], cost[upper[k]] + drop[k])
        for k in range(len(targets)):
            costs[row, k] = cost[targets[k]]
    return costs
