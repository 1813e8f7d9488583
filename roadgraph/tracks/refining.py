"""From a generous first graph to the roads that the trips bear out.

The trips are matched twice. The first match shows which lines are used, which way, and where a line
is really two carriageways. The second, on the graph so corrected, gives the final counts.
"""

from collections.abc import Iterable

import numpy as np

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import Arcs, build_arcs, dijkstra, new_search
from roadgraph.core.topology import components, merge_chains, split_edges
from roadgraph.tracks import cells
from roadgraph.tracks.attributes import annotate
from roadgraph.tracks.carriageways import divide, lane_offsets
from roadgraph.tracks.cleaning import Trips
from roadgraph.tracks.matching import Usage, count_usage

#: The longest link that is offered across a gap.
LINK_M = 90.0
#: A stretch stays if its trips times its probability reach this.
LEAST_EVIDENCE = 0.3
SPUR_M = 25.0
PIECE_M = 100.0
_LINK_COST = 2.2
_SURE = 0.7  # The probability that the network gives a plain, busy road.
_PROBES = 6
_SLIVER_M = 120.0


def refine(draft: RoadGraph, batches: Iterable[Trips], min_vehicles: int) -> RoadGraph:
    """Offer links across the gaps, match the trips, and describe the roads and links that they used."""
    if draft.is_empty:
        return survey(draft, batches, min_vehicles)
    graph = with_links(draft)
    support = graph.edges.support.to_numpy()
    cost = np.where(support > 0, 2 - np.minimum(support / _SURE, 1), _LINK_COST)[:, None].repeat(2, axis=1)
    usage = count_usage(graph, batches, cost)
    if not usage.trips.any():
        return survey(RoadGraph.empty(draft.crs), batches, min_vehicles)
    forward, backward = (cost + _surcharge(usage)).T
    offsets = lane_offsets(usage)
    # A divided road is cut often, so that its carriageways can drift apart and together.
    parts = offsets.any(axis=1) * (1 + np.arange(len(offsets)) // 8)
    graph, piece = _cut(graph.assign(forward=forward, backward=backward), usage.edge, parts)
    used = _means(piece, usage.trips) > 0
    graph = divide(graph.subgraph(used), _means(piece, offsets)[used])

    usage = count_usage(graph, batches, graph.edges[["forward", "backward"]].to_numpy())
    support = graph.edges.support.to_numpy()[usage.edge]
    keep = ((support == 0) | (usage.trips * support >= LEAST_EVIDENCE)) & (usage.vehicles >= min_vehicles)
    graph = _keep_stretches(graph, usage.edge, keep)
    graph = graph.subgraph((graph.edges.support > 0) | (graph.degree[graph.ends] > 1).all(axis=1))
    graph = _without_slivers(annotate(_without_scraps(graph), usage))
    return annotate(_without_scraps(graph), usage)


def survey(graph: RoadGraph, batches: Iterable[Trips], min_vehicles: int) -> RoadGraph:
    """Match the trips and describe the roads, changing them only as far as `min_vehicles` asks."""
    usage = count_usage(graph, () if graph.is_empty else batches, np.ones((len(graph.ends), 2)))
    if min_vehicles > 1 and not graph.is_empty:
        graph = merge_chains(_keep_stretches(graph, usage.edge, usage.vehicles >= min_vehicles), same=[])
    return annotate(graph, usage)


def with_links(graph: RoadGraph) -> RoadGraph:
    """Add a straight edge, with ``support`` 0, from each dead end to the likeliest road ahead of it."""
    lines, tip = graph.lines, np.flatnonzero(graph.degree[graph.ends.ravel()] == 1)
    node, ahead = graph.ends.ravel()[tip], -lines.headings(20.0).reshape(-1, 2)[tip]
    # Probes along the heading find where a road would arrive, and not only what lies closest.
    probes = graph.xy[node, None] + ahead[:, None] * np.linspace(5, LINK_M, _PROBES)[:, None]
    hits = LineIndex(lines).within(probes, 25.0)
    end = hits.point // _PROBES
    gap = lines.interpolate(hits.line, hits.along) - graph.xy[node[end]]
    length, onward = np.hypot(*gap.T), (gap * ahead[end]).sum(axis=1)
    price = length + 2 * (length - onward)
    fit = np.flatnonzero((hits.line != tip[end] >> 1) & (price < 1.3 * LINK_M) & (onward > -5))
    fit = fit[np.lexsort((price[fit], end[fit]))]
    fit = fit[run_starts(end[fit])]
    graph, target = split_edges(graph, hits.line[fit], hits.along[fit], snap_m=8.0)
    links = np.column_stack([node[end[fit]], graph.nodes.index.get_indexer(target)])
    links = np.unique(np.sort(links[links[:, 0] != links[:, 1]], axis=1), axis=0)
    return RoadGraph.from_arrays(
        graph.xy,
        np.vstack([graph.ends, links]),
        Lines.concat([graph.lines, Lines.straight(graph.xy[links[:, 0]], graph.xy[links[:, 1]])]),
        {"support": np.append(graph.edges.support, np.zeros(len(links)))},
        crs=graph.crs,
    )


def _surcharge(usage: Usage) -> Array:
    """Raise the price of driving against the flow, and of a quiet line beside a busy one."""
    passes = _means(usage.edge, usage.passes)
    against = np.maximum(1 - 2 * (passes + 1) / (passes.sum(axis=1, keepdims=True) + 2), 0)
    blocks, block = np.unique(cells.keys_at(usage.xy, 30.0), return_inverse=True)
    peak = np.zeros(len(blocks) + 1)
    np.maximum.at(peak, block, usage.trips)
    busiest = peak[cells.neighbours(blocks)].max(axis=1)[block]
    rarity = _means(usage.edge, np.log10((busiest + 1) / (usage.trips + 1)))
    return np.asarray(against + rarity[:, None] / 2)


def _means(edge: Array, values: Array) -> Array:
    """Average values per stretch over each edge."""
    return np.asarray((np.add.reduceat(values, np.flatnonzero(run_starts(edge))).T / np.bincount(edge)).T)


def _cut(graph: RoadGraph, edge: Array, label: Array) -> tuple[RoadGraph, Array]:
    """Cut edges where their stretches' label changes; give too each stretch's new edge."""
    counts, new = np.bincount(edge), run_starts(edge, label)
    along = (np.arange(len(edge)) - offsets_of(counts)[edge]) * (graph.lines.length / counts)[edge]
    cuts = new & ~run_starts(edge)
    return split_edges(graph, edge[cuts], along[cuts])[0], np.cumsum(new) - 1


def _keep_stretches(graph: RoadGraph, edge: Array, keep: Array) -> RoadGraph:
    graph, piece = _cut(graph, edge, keep)
    return graph.subgraph(_means(piece, keep) > 0)


def _without_scraps(graph: RoadGraph) -> RoadGraph:
    """Drop short spurs and short separate pieces, and join what is left."""
    graph = merge_chains(graph, same=[])
    graph = graph.subgraph((graph.degree[graph.ends] > 1).all(axis=1) | (graph.lines.length >= SPUR_M))
    piece = components(graph)[graph.ends[:, 0]]
    return merge_chains(graph.subgraph(np.bincount(piece, graph.lines.length)[piece] >= PIECE_M), same=[])


def _without_slivers(graph: RoadGraph) -> RoadGraph:
    """Drop short, quiet edges for which there is a way round that is hardly longer, the quietest first."""
    oneway, length = graph.edges.oneway.to_numpy(), graph.lines.length
    trips, busiest = graph.edges.trips.to_numpy(), np.zeros(len(graph.xy))
    np.maximum.at(busiest, graph.ends.ravel(), trips.repeat(2))
    suspects = np.flatnonzero((length < _SLIVER_M) & (2 * trips[:, None] <= busiest[graph.ends]).all(axis=1))
    suspects = suspects[np.argsort(trips[suspects], kind="stable")]
    arcs = build_arcs(graph.ends, len(graph.xy), oneway)
    return graph.subgraph(_needed(arcs, graph.ends, length, oneway, suspects))


@kernel
def _needed(arcs: Arcs, ends: Array, length: Array, oneway: Array, suspects: Array) -> Array:
    needed, weight, search = np.ones(len(ends), np.bool_), length[arcs.edge], new_search(arcs)
    for edge in suspects:
        own = [
            a for n in ends[edge] for a in range(arcs.indptr[n], arcs.indptr[n + 1]) if arcs.edge[a] == edge
        ]
        weight[np.array(own)], needed[edge] = np.inf, False
        for side in range(1 if oneway[edge] else 2):
            dijkstra(arcs, weight, ends[edge, side : side + 1], np.zeros(1), 1.1 * length[edge] + 12, search)
            needed[edge] |= search.cost[ends[edge, 1 - side]] == np.inf
        if needed[edge]:
            weight[np.array(own)] = length[edge]
    return needed
