"""From a generous first graph to the roads that the trips bear out.

The trips are matched twice. The first match shows which lines are used, which way, and where a line
is really two carriageways. The second, on the graph so corrected, gives the final counts.
"""

from collections.abc import Collection

import numpy as np

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import Arcs, build_arcs, dijkstra, label_components, new_search
from roadgraph.raster.tiles import Arrays, Tiling
from roadgraph.tracks import cells
from roadgraph.tracks.attributes import annotate
from roadgraph.tracks.carriageways import divide, lane_offsets
from roadgraph.tracks.cleaning import Trips
from roadgraph.tracks.flyovers import without_flyovers
from roadgraph.tracks.roads import Roads
from roadgraph.tracks.usage import Usage, count_usage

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


def refine(
    draft: Roads, batches: Collection[Trips], min_vehicles: int, tiling: Tiling
) -> tuple[Roads, Arrays]:
    """Offer links across the gaps, match the trips, and describe the roads and links that they used."""
    if not len(draft.ends):
        return survey(draft, (), min_vehicles, tiling)
    roads = with_links(draft)
    usage = count_usage(roads, batches, tiling)
    if not usage.trips.any():
        return survey(roads.keep(np.zeros(len(roads.ends), bool)), (), min_vehicles, tiling)
    offsets = lane_offsets(usage)
    # A divided road is cut often, so that its carriageways can drift apart and together.
    parts = offsets.any(axis=1) * (1 + np.arange(len(offsets)) // 8)
    roads, piece = _cut(roads._replace(cost=roads.cost + _surcharge(usage)), usage.edge, parts)
    used = _means(piece, usage.trips) > 0
    roads = divide(roads.keep(used), _means(piece, offsets)[used])

    usage = count_usage(roads, batches, tiling)
    support = roads.support[usage.edge]
    keep = ((support == 0) | (usage.trips * support >= LEAST_EVIDENCE)) & (usage.vehicles >= min_vehicles)
    roads = _keep_stretches(roads, usage.edge, keep)
    roads = roads.keep((roads.support > 0) | (roads.end_degree > 1).all(axis=1))
    roads = _without_slivers(*annotate(_without_scraps(roads), usage))
    return annotate(without_flyovers(*annotate(_without_scraps(roads), usage), usage.turns), usage)


def survey(
    roads: Roads, batches: Collection[Trips], min_vehicles: int, tiling: Tiling
) -> tuple[Roads, Arrays]:
    """Match the trips and describe the roads, changing them only as far as `min_vehicles` asks."""
    usage = count_usage(roads, batches, tiling)
    if min_vehicles > 1 and len(roads.ends):
        roads = _keep_stretches(roads, usage.edge, usage.vehicles >= min_vehicles).fused()
    return annotate(roads, usage)


def with_links(roads: Roads) -> Roads:
    """Add a straight edge from each dead end to the likeliest road ahead, and price the edges."""
    lines, tip = roads.lines, np.flatnonzero(roads.end_degree.ravel() == 1)
    node, ahead = roads.ends.ravel()[tip], -lines.headings(20.0).reshape(-1, 2)[tip]
    # Probes along the heading find where a road would arrive, and not only what lies closest.
    probes = roads.xy[node, None] + ahead[:, None] * np.linspace(5, LINK_M, _PROBES)[:, None]
    hits = LineIndex(lines).within(probes, 25.0)
    end = hits.point // _PROBES
    gap = lines.interpolate(hits.line, hits.along) - roads.xy[node[end]]
    length, onward = np.hypot(*gap.T), (gap * ahead[end]).sum(axis=1)
    price = length + 2 * (length - onward)
    fit = np.flatnonzero((hits.line != tip[end] >> 1) & (price < 1.3 * LINK_M) & (onward > -5))
    fit = fit[np.lexsort((price[fit], end[fit]))]
    fit = fit[run_starts(end[fit])]
    roads, target = roads.split(hits.line[fit], hits.along[fit], snap_m=8.0)
    links = np.column_stack([node[end[fit]], target])
    links = np.unique(np.sort(links[links[:, 0] != links[:, 1]], axis=1), axis=0)
    cost = np.append(2 - np.minimum(roads.support / _SURE, 1), np.full(len(links), _LINK_COST))
    return Roads(
        roads.xy,
        np.vstack([roads.ends, links]),
        Lines.concat([roads.lines, Lines.straight(roads.xy[links[:, 0]], roads.xy[links[:, 1]])]),
        np.append(roads.support, np.zeros(len(links))),
        cost[:, None].repeat(2, axis=1),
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


def _cut(roads: Roads, edge: Array, label: Array) -> tuple[Roads, Array]:
    """Cut edges where their stretches' label changes; give too each stretch's new edge."""
    counts, new = np.bincount(edge), run_starts(edge, label)
    along = (np.arange(len(edge)) - offsets_of(counts)[edge]) * (roads.lines.length / counts)[edge]
    cuts = new & ~run_starts(edge)
    return roads.split(edge[cuts], along[cuts])[0], np.cumsum(new) - 1


def _keep_stretches(roads: Roads, edge: Array, keep: Array) -> Roads:
    roads, piece = _cut(roads, edge, keep)
    return roads.keep(_means(piece, keep) > 0)


def _without_scraps(roads: Roads) -> Roads:
    """Drop short spurs and short separate pieces, and join what is left."""
    roads = roads.fused()
    roads = roads.keep((roads.end_degree > 1).all(axis=1) | (roads.lines.length >= SPUR_M))
    piece = label_components(roads.ends, len(roads.xy))[roads.ends[:, 0]]
    return roads.keep(np.bincount(piece, roads.lines.length)[piece] >= PIECE_M).fused()


def _without_slivers(roads: Roads, table: Arrays) -> Roads:
    """Drop short, quiet edges for which there is a way round that is hardly longer, the quietest first."""
    oneway, length = table["oneway"], roads.lines.length
    trips, busiest = table["trips"], np.zeros(len(roads.xy))
    np.maximum.at(busiest, roads.ends.ravel(), trips.repeat(2))
    suspects = np.flatnonzero((length < _SLIVER_M) & (2 * trips[:, None] <= busiest[roads.ends]).all(axis=1))
    suspects = suspects[np.argsort(trips[suspects], kind="stable")]
    arcs = build_arcs(roads.ends, len(roads.xy), oneway)
    return roads.keep(_needed(arcs, roads.ends, length, oneway, suspects))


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
