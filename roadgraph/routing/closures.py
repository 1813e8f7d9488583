"""What the loss of roads costs: one by one, or all those in a flood."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.crs import as_area
from roadgraph.core.errors import warn
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import Arcs, Search, heap_pop, heap_push
from roadgraph.core.speeds import Profile
from roadgraph.core.topology import split_edges
from roadgraph.core.workers import shares, spread
from roadgraph.io.formats import as_graph
from roadgraph.routing.access import Study, nearest_minutes, summary_text
from roadgraph.routing.intervals import Interval, with_ranges
from roadgraph.routing.network import Network

#: Closing fewer edges than this does not repay a thread.
_LEAST_EDGES = 3000


@dataclass(frozen=True, eq=False)
class Closure:
    """The result of `closure`.

    Attributes
    ----------
    places
        A point for each place or cell: its ``people``, ``minutes_before`` and ``minutes_after`` to the
        nearest facility, and whether it is ``cut_off``.
    closed
        The stretches of road that were closed.
    summary
        ``people_cut_off``; ``people_delayed`` and their ``person_minutes`` for one trip each; and
        everyone's status before the closure, as in `Accessibility`.
    """

    places: gpd.GeoDataFrame
    closed: gpd.GeoDataFrame
    summary: dict[str, float]

    def __repr__(self) -> str:
        return summary_text(self.summary)


def closure(
    graph: Any,
    population: Any,
    facilities: Any,
    closed: Any,
    *,
    people: str | None = None,
    profile: str | Profile = "drive",
    interval: float | Interval | None = None,
) -> Closure:
    """Work out who is cut off from every facility, and who is delayed, when some roads are closed.

    People and facilities keep the road that they use today. If that very stretch closes, they are cut off.

    Parameters
    ----------
    graph, population, facilities, people, profile, interval
        As for `accessibility`.
    closed
        Edge ids or a mask over the edges; or a flood as a polygon, a GeoSeries, a GeoDataFrame or a
        vector file, which closes just the stretches within it.

    Examples
    --------
    >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (9000, 0)])])
    >>> flood = shapely.box(4000, -50, 4100, 50)
    >>> closure(graph, [(1000, 0), (8000, 0)], [(0, 0)], flood).places.cut_off.tolist()
    [False, True]
    """
    graph, shut = _closed_edges(as_graph(graph), closed)
    study = Study.of(graph, population, facilities, people, profile)
    count = study.people.count

    def measure(network: Network) -> dict[str, Array]:
        before, after = (
            nearest_minutes(n, study.homes, study.sites)[0] for n in (network, network.without(shut))
        )
        delay = np.subtract(after, before, out=np.zeros(len(after)), where=after < np.inf)
        return {
            "minutes_before": before,
            "minutes_after": after,
            "people_cut_off": count[(before < np.inf) & (after == np.inf)].sum(),
            "people_delayed": count[delay > 1e-9].sum(),
            "person_minutes": count @ delay,
            **study.totals(study.status(network, before)),
        }

    results = with_ranges(measure, study.network, interval)
    cut_off = (results["minutes_before"] < np.inf) & (results["minutes_after"] == np.inf)
    places, summary = study.tables(results, cut_off=cut_off)
    return Closure(
        places, graph.edges[shut], {"closed_km": float(graph.lines.length[shut].sum() / 1000)} | summary
    )


def _closed_edges(graph: RoadGraph, closed: Any) -> tuple[RoadGraph, Array]:
    """Mark the closed edges, first cutting the graph where it enters a flood."""
    if isinstance(closed, gpd.GeoDataFrame) and closed.index.name == "edge_id":
        closed = closed.index
    if not isinstance(closed, str | os.PathLike | shapely.Geometry | gpd.GeoSeries | gpd.GeoDataFrame):
        return graph, graph.select(closed)
    flood = as_area(closed, graph.crs, near=graph.xy)
    xy = graph.lines.coords
    if not (
        graph.is_empty or flood.intersects(shapely.multipoints([xy.min(axis=0), xy.max(axis=0)]).envelope)
    ):
        warn("The flood lies wholly outside the roads' bounds; check its coordinate system and axis order.")
    flooded = graph.clip(flood)
    shore = LineIndex(graph.lines).within(flooded.xy[~flooded.nodes.index.isin(graph.nodes.index)], 1e-6)
    graph, _ = split_edges(graph, shore.line, shore.along)
    middle = graph.lines.interpolate(np.arange(len(graph.lines)), graph.lines.length / 2)
    return graph, shapely.intersects_xy(flood, middle)


def critical_links(
    graph: Any,
    population: Any,
    facilities: Any,
    *,
    people: str | None = None,
    profile: str | Profile = "drive",
    interval: float | Interval | None = None,
) -> gpd.GeoDataFrame:
    """Work out what the loss of each edge alone would cost, exactly as `closure` would for it.

    The arguments are those of `accessibility`.

    Returns
    -------
    geopandas.GeoDataFrame
        The edges, with ``people_using`` each on the way to their nearest facility, ``people_cut_off``
        from every facility without it, and the ``person_minutes`` that the others lose on one trip each.

    Examples
    --------
    >>> roads = [shapely.LineString([(0, 0), (1000, 0)]), shapely.LineString([(1000, 0), (1000, 500)])]
    >>> links = critical_links(RoadGraph.from_lines(roads), [(1000, 0), (1000, 500)], [(0, 0)])
    >>> links.people_cut_off.tolist()
    [2.0, 1.0]
    """
    study = Study.of(graph, population, facilities, people, profile)

    def measure(network: Network) -> dict[str, Array]:
        pieces, inbound = network.pieces, network.arcs(inbound=True)
        homes, sites = pieces.node[study.homes], pieces.node[study.sites]
        travels = homes >= 0
        travels[network.same_spots(study.homes, study.sites)[0]] = False
        load = np.bincount(homes[travels], study.people.count[travels], pieces.node_count).astype(np.float64)
        door = np.full(pieces.node_count + 1, np.inf)
        np.minimum.at(door, sites, network.walk_seconds[study.sites])
        offsets = offsets_of(np.bincount(pieces.edge, minlength=len(network.kph)))
        search, outbound = network.search(study.sites, inbound), network.arcs()
        tree, losses = _tree(inbound[0], search, pieces.ends, load), np.zeros((3, len(network.kph)))

        def close(part: slice) -> None:
            edges = np.arange(part.start, part.stop)
            _losses(*inbound, *outbound, tree, pieces.ends, offsets, load, door, edges, losses)

        spread(close, shares(len(network.kph), _LEAST_EDGES))
        using, cut_off, seconds = losses
        return {"people_using": using, "people_cut_off": cut_off, "person_minutes": seconds / 60}

    return study.network.graph.edges.assign(**with_ranges(measure, study.network, interval))


class _Tree(NamedTuple):
    """Everyone's way to the nearest facility, by node."""

    cost: Array
    #: The piece by which the way leaves, and the people who take it.
    via_piece: Array
    below: Array
    first_child: Array
    sibling: Array


@kernel
def _tree(inbound: Arcs, search: Search, ends: Array, load: Array) -> _Tree:
    cost, via = search.cost, search.via
    below, first_child, sibling = load.copy(), np.full(len(cost), -1), np.full(len(cost), -1)
    via_piece = np.full(len(cost), -1)
    for node in search.order[: search.reached[0]][::-1]:
        if via[node] >= 0:
            piece = via_piece[node] = inbound.edge[via[node]]
            parent = ends[piece, 0] + ends[piece, 1] - node
            below[parent] += below[node]
            first_child[parent], sibling[node] = node, first_child[parent]
    return _Tree(cost, via_piece, below, first_child, sibling)


@kernel
def _losses(
    inbound: Arcs,
    inbound_seconds: Array,
    outbound: Arcs,
    outbound_seconds: Array,
    tree: _Tree,
    ends: Array,
    offsets: Array,
    load: Array,
    door: Array,
    edges: Array,
    losses: Array,
) -> None:
    """Close each of the edges in turn, and search again among only the nodes whose way led along it.

    Edge ``e`` is the pieces ``offsets[e]:offsets[e + 1]``. `load` is the people at each node, and `door`
    the walk from it to a facility that joins there. The rows of `losses` get the people who use each edge,
    those cut off without it, and the seconds that the others lose.
    """
    cost, via_piece, below, first_child, sibling = tree
    using, cut_off, delay = losses[0], losses[1], losses[2]
    mark, hit, detour = np.full(len(cost), -1), np.empty(len(cost), np.int64), np.empty(len(cost))
    room = len(inbound.target) + len(cost) + 1
    heap_cost, heap_node = np.empty(room), np.empty(room, np.int64)
    for edge in edges:
        low, high, count, done, size, anyone = offsets[edge], offsets[edge + 1], 0, 0, 0, False
        for piece in range(low, high):
            for node in (ends[piece, 0], ends[piece, 1]):
                if via_piece[node] == piece:
                    mark[node], hit[count], count = edge, node, count + 1
                    anyone |= below[node] > 0
        if not anyone:
            continue
        while done < count:
            child, done = first_child[hit[done]], done + 1
            while child >= 0:
                if mark[child] != edge:
                    mark[child], hit[count], count = edge, child, count + 1
                child = sibling[child]
        for node in hit[:count]:
            detour[node] = door[node]
            for arc in range(outbound.indptr[node], outbound.indptr[node + 1]):
                if mark[outbound.target[arc]] != edge and not low <= outbound.edge[arc] < high:
                    detour[node] = min(detour[node], outbound_seconds[arc] + cost[outbound.target[arc]])
            if detour[node] < np.inf:
                size = heap_push(heap_cost, heap_node, size, detour[node], node)
        while size:
            here, node = heap_cost[0], heap_node[0]
            size = heap_pop(heap_cost, heap_node, size)
            if here > detour[node]:
                continue
            for arc in range(inbound.indptr[node], inbound.indptr[node + 1]):
                there, other = here + inbound_seconds[arc], inbound.target[arc]
                if mark[other] == edge and there < detour[other] and not low <= inbound.edge[arc] < high:
                    detour[other] = there
                    size = heap_push(heap_cost, heap_node, size, there, other)
        for node in hit[:count]:
            using[edge] += load[node]
            if detour[node] == np.inf:
                cut_off[edge] += load[node]
            else:
                delay[edge] += load[node] * (detour[node] - cost[node])
