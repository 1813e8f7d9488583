"""Match trips to roads.

A trip's match is its cheapest explanation: metres driven, plus a price for each fix's distance from
the road, plus a higher price for stretches that no road explains. Since the cost of driving adds up
along a route, one A* search per fix carries the Viterbi recursion for all of its candidates.
"""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.paths import Arcs, build_arcs, heap_pop, heap_push, new_search
from roadgraph.tracks.candidates import Candidates, Grid, find_candidates, index_roads
from roadgraph.tracks.roads import Roads

_OFF_ROAD_COST = 3.0
_LEAVING_COST_M = 40.0
#: An explanation that falls this far behind the best is given up. About 2% of trips then miss their optimum.
_BEAM_M = 120.0


class Legs(NamedTuple):
    """Matched travel, in order: after which fix, on which edge, and between which metres along it."""

    fix: Array
    edge: Array
    start: Array
    stop: Array
    #: Per fix, how far it lies to the right of the edge that it was matched to.
    aside: Array


class Map(NamedTuple):
    """Roads made ready for matching."""

    xy: Array
    ends: Array
    length: Array
    cost: Array
    arcs: Arcs
    weight: Array
    grid: Grid


def prepare(roads: Roads) -> Map:
    """Index the roads."""
    arcs, length = build_arcs(roads.ends, len(roads.xy)), roads.lines.length
    weight = length[arcs.edge] * roads.cost[arcs.edge, 1 - arcs.forward]
    xy, ends, cost = (np.array(each, order="C") for each in (roads.xy, roads.ends, roads.cost))
    return Map(xy, ends, length.copy(), cost, arcs, weight, index_roads(roads.lines))


def match(roads: Map, xy: Array, starts: Array) -> Legs:
    """Find the cheapest explanation of each trip, which is rows ``starts[i]`` to ``starts[i + 1]``."""
    step = np.append(abs(np.diff(xy.view(complex).ravel())), 0)
    step[starts[1:] - 1] = step[starts[1:] - 2]
    found = find_candidates(roads.grid, xy, step)
    return _retrace(roads, found, starts, *_viterbi(roads, found, xy, starts, step))


@kernel
def _slide(cost: Array, edge: int, start: float, stop: float) -> float:
    """Price a move along one edge."""
    return float(max((stop - start) * cost[edge, 0], (start - stop) * cost[edge, 1]))


@kernel
def _gap(nodes: Array, node: int, x: float, y: float) -> float:
    return float(np.sqrt((nodes[node, 0] - x) ** 2 + (nodes[node, 1] - y) ** 2))


@kernel
def _without_nodes(
    found: Candidates, cost: Array, fix: int, step: float, total: Array, previous: Array
) -> tuple[float, float]:
    """Price the ways to a fix's candidates that need no search: along one edge, or by no road.

    Give the total above which a way is no longer of use, and the slack: no route from a node costs
    less than the straight line to the fix, plus that.
    """
    offsets, edge, along, aside, price = found
    was, off = offsets[fix - 1], offsets[fix]
    best, leap = was, total[was]
    for a in range(was + 1, off):
        if total[a] + _LEAVING_COST_M < leap:
            best, leap = a, total[a] + _LEAVING_COST_M
    leap += _OFF_ROAD_COST * step
    total[off], previous[off], bound, slack = leap + price[off], ~best, np.inf, np.inf
    for b in range(off + 1, offsets[fix + 1]):
        least, before = leap + _LEAVING_COST_M, ~best
        for a in range(was + 1, off):
            if edge[a] == edge[b] and total[a] + _slide(cost, edge[b], along[a], along[b]) < least:
                least, before = total[a] + _slide(cost, edge[b], along[a], along[b]), a
        total[b], previous[b] = least + price[b], before
        bound, slack = min(bound, total[b] + _BEAM_M), min(slack, price[b] - abs(aside[b]))
    return bound, slack


@kernel
def _viterbi(
    roads: Map, found: Candidates, xy: Array, starts: Array, step: Array
) -> tuple[Array, Array, Array, Array]:
    """Give each candidate's least total cost, the one before it (``~index`` if by no road), and its route.

    A route is a place in the list that is given last, or -1 for a move along one edge. There stand
    the side by which the candidate's edge was entered, the arcs before that, last first, and
    ``~side`` for the side by which the earlier edge was left.
    """
    nodes, ends, length, cost, arcs, weight, _ = roads
    offsets, edge, along, _, price = found
    indptr, target, arc_edge, forward = arcs
    reached, via, _, _, heap_cost, heap_node = new_search(arcs)
    touched = np.empty(len(nodes) + 1, np.int64)
    total, previous, route = price.copy(), np.zeros(len(price), np.int64), np.full(len(price), -1)
    routes, settled, bound = [0][:0], np.full(len(nodes), -1), np.inf
    for trip in range(len(starts) - 1):
        for fix in range(starts[trip] + 1, starts[trip + 1]):
            x, y, was, off, end = xy[fix, 0], xy[fix, 1], offsets[fix - 1], offsets[fix], offsets[fix + 1]
            live = bound if fix > starts[trip] + 1 else np.inf
            bound, slack = _without_nodes(found, cost, fix, step[fix - 1], total, previous)
            size = count = 0
            for a in range(was + 1, off):
                for side in range(2 * (total[a] < live)):
                    node = ends[edge[a], side]
                    there = total[a] + _slide(cost, edge[a], along[a], side * length[edge[a]])
                    if there < reached[node] and there + _gap(nodes, node, x, y) + slack < bound:
                        touched[count], count = node, count + (reached[node] == np.inf)
                        reached[node], via[node] = there, ~(2 * a + side)
            for k in range(count):
                node = touched[k]
                size = heap_push(heap_cost, heap_node, size, reached[node] + _gap(nodes, node, x, y), node)
            while size and heap_cost[0] + slack < bound:
                node = heap_node[0]
                size = heap_pop(heap_cost, heap_node, size)
                if settled[node] == fix:
                    continue
                settled[node], here = fix, reached[node]
                for b in range(off + 1, end):
                    for side in range(2):
                        if ends[edge[b], side] == node:
                            there = here + _slide(cost, edge[b], side * length[edge[b]], along[b]) + price[b]
                            if there < total[b]:
                                total[b], route[b], bound = there, side, min(bound, there + _BEAM_M)
                for arc in range(indptr[node], indptr[node + 1]):
                    there, other = here + weight[arc], target[arc]
                    if there < reached[other] and settled[other] != fix:
                        hope = there + _gap(nodes, other, x, y)
                        if hope + slack < bound:
                            touched[count], count = other, count + (reached[other] == np.inf)
                            reached[other], via[other] = there, arc
                            size = heap_push(heap_cost, heap_node, size, hope, other)

            for b in range(off + 1, end):
                if route[b] >= 0:
                    routes.append(route[b])
                    arc, route[b] = via[ends[edge[b], route[b]]], len(routes) - 1
                    while arc >= 0:
                        routes.append(arc)
                        arc = via[ends[arc_edge[arc], 1 - forward[arc]]]
                    routes.append(~(~arc & 1))
                    previous[b] = ~arc >> 1
            for k in range(count):
                reached[touched[k]] = np.inf
    return total, previous, route, np.array(routes)


@kernel
def _retrace(
    roads: Map, found: Candidates, starts: Array, total: Array, previous: Array, route: Array, routes: Array
) -> Legs:
    """List the legs of the best matches, working back from the end of each trip."""
    offsets, edge, along, aside, _ = found
    length, arcs, size = roads.length, roads.arcs, len(routes) + starts[-1]
    fixes, edges, start, stop = (
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size),
    )
    right = np.zeros(starts[-1])
    for trip in range(len(starts) - 2, -1, -1):
        last = starts[trip + 1] - 1
        b = offsets[last] + total[offsets[last] : offsets[last + 1]].argmin()
        for fix in range(last - 1, starts[trip] - 1, -1):
            a, k, until = previous[b], route[b], along[b]
            if a < 0:
                b = ~a
                continue
            if k >= 0:
                size -= 1
                fixes[size], edges[size], start[size], stop[size] = (
                    fix,
                    edge[b],
                    routes[k] * length[edge[b]],
                    until,
                )
                while routes[k := k + 1] >= 0:
                    link, ahead, size = arcs.edge[routes[k]], arcs.forward[routes[k]], size - 1
                    fixes[size], edges[size] = fix, link
                    start[size], stop[size] = (1 - ahead) * length[link], ahead * length[link]
                until = ~routes[k] * length[edge[a]]
            size -= 1
            fixes[size], edges[size], start[size], stop[size] = fix, edge[a], along[a], until
            right[fix], b = aside[a], a
    return Legs(fixes[size:], edges[size:], start[size:], stop[size:], right)
