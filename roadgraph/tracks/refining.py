"""From a generous first graph to the roads that the trips bear out, with what they tell of each."""

from collections.abc import Iterable

import numpy as np

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.topology import components, cut_edges, merge_chains
from roadgraph.tracks import cells
from roadgraph.tracks.cleaning import Trips
from roadgraph.tracks.matching import Usage, count_usage

LINK_M = 70.0
LINK_COST = 2.2
DOUBT = 1.0
SPUR_M = 25.0
PIECE_M = 100.0
WRONG = 1.0
RARE = 1.0
NEED = 0.3


def refine(draft: RoadGraph, batches: Iterable[Trips], min_vehicles: int) -> tuple[RoadGraph, Usage]:
    """Offer links across the gaps, match the trips, and keep the roads and links that they used."""
    if draft.is_empty:
        return survey(draft, (), min_vehicles)
    graph = with_links(draft)
    support = graph.edges.support.to_numpy()
    cost = np.where(support > 0, 1 + DOUBT * (1 - np.minimum(support / 0.7, 1)), LINK_COST)
    cost = np.column_stack([cost, cost])
    usage = count_usage(graph, batches, cost)
    usage = count_usage(graph, batches, _learned_cost(cost, usage))
    keep = usage.trips * support[usage.edge] >= NEED * (support[usage.edge] > 0)
    return _without_scraps(_keep_stretches(graph, usage.edge, keep & (usage.vehicles >= min_vehicles))), usage


def survey(graph: RoadGraph, batches: Iterable[Trips], min_vehicles: int) -> tuple[RoadGraph, Usage]:
    """Match the trips, and change the graph only as far as `min_vehicles` asks."""
    usage = count_usage(graph, () if graph.is_empty else batches, np.ones((len(graph.ends), 2)))
    if min_vehicles > 1 and not graph.is_empty:
        graph = merge_chains(_keep_stretches(graph, usage.edge, usage.vehicles >= min_vehicles), same=[])
    return graph, usage


def _learned_cost(cost: Array, usage: Usage) -> Array:
    """Raise the price of driving against the flow, and of a quiet line beside a busy one."""
    passes = _per_edge(usage, usage.passes)
    total = passes.sum(axis=1, keepdims=True)
    against = np.clip(1 - 2 * (passes + 1) / (total + 2), 0, 1)
    blocks, block = np.unique(cells.keys_at(usage.xy, 30.0), return_inverse=True)
    peak = np.zeros(len(blocks) + 1)
    np.maximum.at(peak, block, usage.trips)
    busiest = peak[cells.neighbours(blocks)].max(axis=1)[block]
    rarity = _per_edge(usage, np.log10((busiest + 1) / (usage.trips + 1)))
    return np.asarray(cost + WRONG * against + RARE * rarity[:, None])


def with_links(graph: RoadGraph) -> RoadGraph:
    """Add straight edges, with ``support`` 0, from each dead end to the roads ahead of it."""
    lines, tip = graph.lines, np.flatnonzero(graph.degree[graph.ends.ravel()] == 1)
    node, ahead = graph.ends.ravel()[tip], -lines.headings(20.0).reshape(-1, 2)[tip]
    # Probes along the heading find where a road would arrive, and not only what lies closest.
    probes = graph.xy[node, None] + ahead[:, None] * np.linspace(5, LINK_M, 6)[:, None]
    hits = LineIndex(lines).within(probes, 25.0)
    end = hits.point // 6
    gap = lines.interpolate(hits.line, hits.along) - graph.xy[node[end]]
    length = np.hypot(*gap.T)
    onward = (gap * ahead[end]).sum(axis=1)
    price = length + 2 * (length - onward)
    fit = np.flatnonzero((hits.line != tip[end] >> 1) & (price < 1.3 * LINK_M) & (onward > -5))
    fit = fit[np.lexsort((price[fit], end[fit]))]
    fit = fit[run_starts(end[fit])]
    target, parent, start, stop, ends = cut_edges(
        graph.ends, lines, len(graph.xy), hits.line[fit], hits.along[fit], snap=8.0
    )
    pieces = lines.cut(parent, start, stop)
    xy = np.vstack([graph.xy, pieces.first[~run_starts(parent)]])
    links = np.unique(np.sort(np.column_stack([node[end[fit]], target]), axis=1), axis=0)
    links = links[links[:, 0] != links[:, 1]]
    return RoadGraph.from_arrays(
        xy,
        np.vstack([ends, links]),
        Lines.concat([pieces, Lines.straight(xy[links[:, 0]], xy[links[:, 1]])]),
        {"support": np.append(graph.edges.support.to_numpy()[parent], np.zeros(len(links)))},
        crs=graph.crs,
    )


def _per_edge(usage: Usage, counts: Array) -> Array:
    """Average counts per stretch over each edge."""
    first = np.flatnonzero(run_starts(usage.edge))
    return np.asarray((np.add.reduceat(counts, first).T / np.bincount(usage.edge)).T)


def _keep_stretches(graph: RoadGraph, edge: Array, keep: Array) -> RoadGraph:
    """Cut out the other stretches."""
    counts, new = np.bincount(edge), run_starts(edge, keep)
    along = (np.arange(len(edge)) - offsets_of(counts)[edge]) * (graph.lines.length / counts)[edge]
    cuts = new & ~run_starts(edge)
    _, parent, start, stop, ends = cut_edges(graph.ends, graph.lines, len(graph.xy), edge[cuts], along[cuts])
    pieces, kept = graph.lines.cut(parent, start, stop), keep[new]
    xy = np.vstack([graph.xy, pieces.first[~run_starts(parent)]])
    columns = graph.edges.drop(columns="geometry").iloc[parent[kept]].reset_index(drop=True)
    return RoadGraph.from_arrays(xy, ends[kept], pieces.take(kept), columns, crs=graph.crs)


def _without_scraps(graph: RoadGraph) -> RoadGraph:
    """Drop links that lead nowhere, short spurs and short separate pieces, and join what is left."""
    for _ in range(2):
        graph = graph.subgraph(
            (graph.edges.support > 0) | (graph.degree[graph.ends].min(axis=1, initial=9) > 1)
        )
        graph = merge_chains(graph, same=[])
        degree = graph.degree[graph.ends]
        graph = graph.subgraph((degree > 1).all(axis=1) | (graph.lines.length >= SPUR_M))
    graph = merge_chains(graph, same=[])
    piece = components(graph)[graph.ends[:, 0]]
    return graph.subgraph(np.bincount(piece, graph.lines.length)[piece] >= PIECE_M)
