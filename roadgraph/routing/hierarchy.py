"""Many-to-many shortest paths on a contraction hierarchy that is built only as far as it pays.

Nodes are taken out one by one, least connected first, and shortcuts keep the distances between the
rest. What is left is the core. A search climbs from its source into the core, crosses it as
Dijkstra's would, and then sweeps once down through the removed nodes that lead to a target. With
nothing removed this is Dijkstra's search, so one piece of code serves one source or thousands.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, expand, offsets_of
from roadgraph.core.jit import kernel
from roadgraph.core.nearest import z_order
from roadgraph.core.paths import Arcs, build_arcs, dijkstra, heap_pop, heap_push, new_search
from roadgraph.core.workers import shares, spread

#: Below this many searches, contracting costs more than it saves.
_FEWEST_SEARCHES = 20
#: How many nodes a search for a way round may settle. Giving up early only adds a needless shortcut.
_WITNESS_NODES = 30
#: Districts of at least this many nodes are contracted side by side, before their borders.
_DISTRICT_NODES, _MOST_DISTRICTS = 6000, 32
#: How many sources share one sweep.
_LANES = 8
#: A few milliseconds of searching, which repay a thread.
_LEAST_STEPS = 3_000_000


class Stops(NamedTuple):
    """Places: the node of each, its cost to or from that node, and a number that equal places share."""

    node: Array
    walk: Array
    spot: Array


class _Lists(NamedTuple):
    """Arcs that can be added and removed. List ``2 * n`` leaves node ``n`` and ``2 * n + 1`` enters it."""

    #: For each list: its start in `other` and `weight`, its size, and its room.
    span: Array
    other: Array
    weight: Array


class _Descent(NamedTuple):
    """The nodes from which a target lies downhill, and the arcs between them, top first."""

    #: Each node's position among them, or -1.
    place: Array
    size: int
    upper: Array
    lower: Array
    weight: Array


class Hierarchy:
    """Prepared shortest paths over weighted edges between nodes at `xy`, for about `searches` sources.

    Examples
    --------
    >>> ends, oneway = np.array([[0, 1], [1, 2]]), np.array([False, True])
    >>> stops = Stops(np.arange(3), np.zeros(3), np.arange(3) + 0j)
    >>> Hierarchy(np.zeros((3, 2)), ends, oneway, np.array([5.0, 7.0]), 100).costs(stops, stops).tolist()
    [[0.0, 5.0, 12.0], [5.0, 0.0, 7.0], [inf, inf, 0.0]]
    """

    def __init__(self, xy: Array, ends: Array, oneway: Array, weight: Array, searches: int) -> None:
        self._number, self._removed = np.arange(len(xy)), np.empty(0, np.int64)
        if searches < _FEWEST_SEARCHES:
            self._lists = _Lists(np.zeros((0, 3), np.int64), np.empty(0, np.int32), np.empty(0))
            self._up = build_arcs(ends, len(xy), oneway)
            self._up_weight = weight[self._up.edge]
            return
        districts = min(2 ** (len(xy) // _DISTRICT_NODES).bit_length() // 2, _MOST_DISTRICTS)  # Even shares.
        if districts > 1:  # Numbered by place, each district is a range of nodes.
            self._number[np.argsort(z_order(xy))] = np.arange(len(xy))
        self._lists = _as_lists(self._number[ends].ravel(), oneway, weight, len(xy))
        self._removed = _remove_nodes(self._lists, districts, int(4 * np.sqrt(searches)))
        start, size, _ = self._lists.span[::2].T
        node, rank = expand(size)
        slot = start[node] + rank
        self._up = Arcs(offsets_of(size), self._lists.other[slot].astype(np.int64), slot, np.ones(0, bool))
        self._up_weight = self._lists.weight[slot]

    def costs(self, sources: Stops, targets: Stops, limit: float = np.inf) -> Array:
        """Give the least cost from each source to each target: 0 to the same spot, inf if there is no way.

        A cost above `limit` may be given as any greater one.
        """
        costs = np.empty((len(sources.node), len(targets.node)))
        if not len(self._number):
            return np.full_like(costs, np.inf)
        sources, targets = (stops._replace(node=self._number[stops.node]) for stops in (sources, targets))
        descent = _descent(self._lists, self._removed, targets.node, len(self._number))
        targets = targets._replace(node=descent.place[targets.node])

        def fill(rows: slice) -> None:
            some = Stops(*(part[rows] for part in sources))
            _fill_costs(self._up, self._up_weight, descent, some, targets, float(limit), costs[rows])

        steps = len(descent.upper) + len(targets.node) + 50 * (len(self._number) - len(self._removed) + 100)
        spread(fill, shares(len(costs), 1 + _LEAST_STEPS // steps))
        return costs


def _remove_nodes(lists: _Lists, districts: int, most_pairs: int) -> Array:
    """Contract the inside of each district, and then the whole; list the nodes in the order of removal."""
    nodes, used = len(lists.span) // 2, int(lists.span[:, 2].sum())
    depth, is_removed = np.zeros(nodes), np.zeros(nodes, bool)
    borders = np.linspace(0, nodes, districts + 1 if districts > 1 else 0).astype(np.int64)
    parts = [
        (low, high, used + 4 * lists.span[2 * low, 0], 4 * int(lists.span[2 * low : 2 * high, 2].sum()))
        for low, high in pairwise(borders.tolist())
    ]

    def contract(part: tuple[int, int, int, int], pairs: int = most_pairs // 2) -> Array:
        low, high, start, room = part
        return _contract(lists, np.array([start, start + room]), low, high, depth, is_removed, pairs)

    # Shortcuts pile up on the borders, so the last pass must accept more pairs to remove them.
    start, pairs = (5 * used, 2 * most_pairs) if parts else (used, most_pairs)
    inner = spread(contract, parts)
    return np.concatenate([*inner, contract((0, nodes, start, len(lists.other) - start), pairs)])


@kernel
def _as_lists(ends: Array, oneway: Array, seconds: Array, nodes: int) -> _Lists:
    """List the open arcs, the cheapest of any that are parallel. `ends` holds two nodes for each edge."""
    span = np.zeros((2 * nodes, 3), np.int64)
    for end in range(len(ends)):
        if not (end & 1 and oneway[end >> 1]):
            span[2 * ends[end], 2] += 1
            span[2 * ends[end ^ 1] + 1, 2] += 1
    span[1:, 0] = np.cumsum(span[:, 2])[:-1]
    room = 7 * span[:, 2].sum() + 4096  # Memory that is never written costs nothing.
    other, weight = np.empty(room, np.int32), np.empty(room)
    for end in range(len(ends)):
        source, target, cost = ends[end], ends[end ^ 1], seconds[end >> 1]
        if not (end & 1 and oneway[end >> 1]) and source != target and cost < np.inf:
            _put(span, other, weight, 2 * source, target, cost)
            _put(span, other, weight, 2 * target + 1, source, cost)
    return _Lists(span, other, weight)


@kernel
def _put(span: Array, other: Array, weight: Array, which: int, node: int, cost: float) -> None:
    """Add a neighbour to a list that has room for it, or lower its cost if it is there."""
    k, stop = span[which, 0], span[which, 0] + span[which, 1]
    other[stop], weight[stop] = node, cost
    while other[k] != node:
        k += 1
    weight[k] = min(weight[k], cost)
    span[which, 1] += k == stop


@kernel
def _grow(span: Array, other: Array, weight: Array, free: Array, which: int) -> None:
    """Move a full list to the unused room, which starts at ``free[0]``."""
    start, size = span[which, 0], span[which, 1]
    for k in range(size):
        other[free[0] + k], weight[free[0] + k] = other[start + k], weight[start + k]
    span[which, 0], span[which, 2] = free[0], 2 * size + 2
    free[0] += 2 * size + 2


@kernel
def _contract(
    lists: _Lists, free: Array, low: int, high: int, depth: Array, is_removed: Array, most_pairs: int
) -> Array:
    """Remove the nodes that have at most `most_pairs` ways through them; list them in that order.

    Only the nodes ``low:high`` and the room ``free[0]:free[1]`` are read or written. A removed node
    keeps its own lists, which then name only nodes that outlast it.
    """
    span, other, weight = lists
    nodes = high - low
    removed, count = np.empty(nodes, np.int64), 0
    queue_key, queue_node, queued = np.empty(nodes + 1), np.empty(nodes + 1, np.int64), 0
    cost, wanted = np.full(nodes, np.inf), np.full(nodes, -1.0)
    room = (cost, wanted, np.empty(4096), np.empty(4096, np.int64), np.empty(4096, np.int64))
    for node in range(low, high):
        if not is_removed[node] and _is_inside(span, other, node, low, high):
            queued = heap_push(queue_key, queue_node, queued, _priority(span, depth, node), node)
    while queued:
        key, node = queue_key[0], queue_node[0]
        queued = heap_pop(queue_key, queue_node, queued)
        if _priority(span, depth, node) > key:
            queued = heap_push(queue_key, queue_node, queued, _priority(span, depth, node), node)
            continue
        pairs = span[2 * node, 1] * span[2 * node + 1, 1]
        if pairs > most_pairs or free[0] + _most_growth(span, other, node) > free[1]:
            continue
        for side in range(2):
            start, size = span[2 * node + side, 0], span[2 * node + side, 1]
            for k in range(start, start + size):
                _drop(span, other, weight, 2 * other[k] + 1 - side, node)
                depth[other[k]] = max(depth[other[k]], depth[node] + 1)
        _add_shortcuts(lists, free, node, low, room)
        removed[count], is_removed[node] = node, True
        count += 1
    return removed[:count]


@kernel
def _is_inside(span: Array, other: Array, node: int, low: int, high: int) -> bool:
    inside = True
    for which in range(2 * node, 2 * node + 2):
        for k in range(span[which, 0], span[which, 0] + span[which, 1]):
            inside &= low <= other[k] < high
    return inside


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
def _add_shortcuts(lists: _Lists, free: Array, node: int, low: int, room: tuple[Array, ...]) -> None:
    """Join each pair of a removed node's neighbours unless a short search finds as good a way.

    The arrays in `room` count nodes from `low`.
    """
    span, other, weight = lists
    cost, wanted, heap_cost, heap_node, touched = room
    first, last = span[2 * node, 0], span[2 * node, 0] + span[2 * node, 1]
    for entry in range(span[2 * node + 1, 0], span[2 * node + 1, 0] + span[2 * node + 1, 1]):
        source, limit, missing = other[entry] - low, 0.0, 0
        for k in range(first, last):
            if other[k] != other[entry]:
                wanted[other[k] - low] = weight[entry] + weight[k]
                limit, missing = max(limit, weight[entry] + weight[k]), missing + 1
        cost[source], touched[0], heap_cost[0], heap_node[0] = 0.0, source, 0.0, source
        size = seen = 1
        for _ in range(_WITNESS_NODES):
            if not size or not missing:
                break
            here, at = heap_cost[0], heap_node[0]
            size = heap_pop(heap_cost, heap_node, size)
            start, leaving = span[2 * (at + low), 0], span[2 * (at + low), 1]
            if here > cost[at] or seen + leaving >= len(touched):
                continue
            for k in range(start, start + leaving):
                there, to = here + weight[k], other[k] - low
                if there <= limit and 0 <= to < len(cost) and there < cost[to]:
                    if there <= wanted[to]:
                        wanted[to], missing = -1.0, missing - 1
                    cost[to], touched[seen], seen = there, to, seen + 1
                    size = heap_push(heap_cost, heap_node, size, there, to)
        for k in range(seen):
            cost[touched[k]] = np.inf
        for k in range(first, last):
            through = wanted[other[k] - low]
            if through >= 0:
                for which, to in ((2 * other[entry], other[k]), (2 * other[k] + 1, other[entry])):
                    if span[which, 1] == span[which, 2]:
                        _grow(span, other, weight, free, which)
                    _put(span, other, weight, which, to, through)
                wanted[other[k] - low] = -1.0


@kernel
def _descent(lists: _Lists, removed: Array, targets: Array, nodes: int) -> _Descent:
    span, other, weight = lists
    place, arcs = np.full(nodes, -1), 0
    place[targets] = 0
    for node in removed:
        if place[node] == 0:
            arcs += span[2 * node + 1, 1]
            for k in range(span[2 * node + 1, 0], span[2 * node + 1, 0] + span[2 * node + 1, 1]):
                place[other[k]] = 0
    above = np.flatnonzero(place == 0)
    place[above] = np.arange(len(above))
    upper, lower, drop = np.empty(arcs, np.uint32), np.empty(arcs, np.uint32), np.empty(arcs)
    for node in removed:
        if place[node] >= 0:
            for k in range(span[2 * node + 1, 0], span[2 * node + 1, 0] + span[2 * node + 1, 1]):
                arcs -= 1
                upper[arcs], lower[arcs], drop[arcs] = place[other[k]], place[node], weight[k]
    return _Descent(place, len(above), upper, lower, drop)


@kernel
def _fill_costs(
    up: Arcs, weight: Array, descent: _Descent, sources: Stops, targets: Stops, limit: float, costs: Array
) -> None:
    """Climb from a few sources at a time, and sweep down for them together. Targets are named by place."""
    place, size, upper, lower, drop = descent
    node, walk, spot = targets
    cost, search, zero = np.empty((size, _LANES)), new_search(up), np.zeros(1)
    climbed, order = search.cost, search.order
    for top in range(0, len(costs), _LANES):
        rows = range(top, min(top + _LANES, len(costs)))
        cost[:] = np.inf
        for row in rows:
            for k in range(dijkstra(up, weight, sources.node[row : row + 1], zero, limit, search)):
                if place[order[k]] >= 0:
                    cost[place[order[k]], row - top] = climbed[order[k]]
        for k in range(len(drop)):
            above, below, step = upper[k], lower[k], drop[k]
            for lane in range(_LANES):
                cost[below, lane] = min(cost[below, lane], cost[above, lane] + step)
        for row in rows:
            own_walk, own_spot = sources.walk[row], sources.spot[row]
            for k in range(len(node)):
                between = cost[node[k], row - top]
                costs[row, k] = 0.0 if between == 0 and spot[k] == own_spot else between + own_walk + walk[k]
