"""Where a proposal goes wrong: matched, missed and false roads, and the breaks that cost the most APLS."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.draft import cut_edges
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.paths import Arcs, Search, build_arcs, dijkstra, label_components, new_search
from roadgraph.metrics.apls import Router, Stops
from roadgraph.metrics.buffer import within_buffer
from roadgraph.metrics.controls import control_points
from roadgraph.metrics.estimates import draw
from roadgraph.metrics.overlay import Overlay
from roadgraph.metrics.settings import AplsSettings

#: Neighbouring control points are still joined if the proposal's path is under this much longer.
_DETOUR_SHARE, _DETOUR_M = 0.5, 20.0


def error_map(maps: Overlay, buffer_m: float) -> gpd.GeoDataFrame:
    """List the proposal's matched and false stretches, and the truth's missed ones."""
    found, wanted = maps.proposal.lines, maps.wanted.lines
    matched = within_buffer(maps.proposal, maps.truth, buffer_m)
    parts = {
        "matched": found.cut(*matched),
        "missed": wanted.cut(*within_buffer(maps.wanted, maps.proposal, buffer_m).rest(wanted)),
        "false": found.cut(*matched.rest(found)),
    }
    lines = Lines.concat(list(parts.values()))
    status = np.repeat(list(parts), [len(part) for part in parts.values()])
    table = gpd.GeoDataFrame(
        {"status": status, "length_m": lines.length}, geometry=lines.to_shapely(), crs=maps.crs
    )
    table.attrs["credit"] = maps.truth.graph.meta.get("credit") or maps.proposal.graph.meta.get("credit", "")
    return table


def find_breaks(maps: Overlay, settings: AplsSettings, seed: int) -> gpd.GeoDataFrame:
    """Share the loss of APLS, from truth to proposal, among the places where the proposal is broken.

    The truth is cut at its control points. A link between two of them is broken if either has no
    match, or the proposal joins their matches only by a detour. Each pair's loss is divided equally
    among the broken links on its true path. Links that meet at an unmatched point make one break.
    """
    truth, router = maps.wanted, Router(maps.proposal)
    points, landed = control_points(truth, maps.proposal, replace(settings, rules="spacenet"))
    node, road, start, stop, ends = cut_edges(truth.ends, truth.lines, len(truth.degree), *points)
    count, matched = int(node.max(initial=-1)) + 1, landed.road >= 0
    stops = router.stops(landed.take(matched))
    stop_of = np.full(count, -1)
    stop_of[node[matched]] = np.arange(matched.sum())

    length, link_stops = stop - start, stop_of[ends]
    allowed = length * (1 + _DETOUR_SHARE) + _DETOUR_M
    broken = ~_joined(
        maps.proposal.arcs, router.weight, new_search(maps.proposal.arcs), stops, link_stops, allowed
    )
    arcs = build_arcs(ends, count)
    search, weight, loss, pairs = new_search(arcs), length[arcs.edge], np.zeros(len(ends)), 0
    sources = draw(count, settings.exact_up_to, settings.sample, seed)
    if len(sources) == count:
        router.tabulate()
    for source in sources:
        there = np.full(len(stops.road) + 1, np.inf)  # The last stands for every unmatched point.
        if stop_of[source] >= 0:
            there[:-1] = router.costs(stops, stop_of[source : source + 1])[0]
        pairs += _blame(arcs, weight, search, ends, broken, source, there[stop_of], loss)

    # A link's matched ends get nodes of their own, so that only unmatched points join links.
    links = np.flatnonzero(broken)
    own = count + np.arange(2 * len(links)).reshape(-1, 2)
    joints = np.where(link_stops[links] < 0, ends[links], own)
    group = np.unique(label_components(joints, count + own.size)[joints[:, 0]], return_inverse=True)[1]
    order = np.argsort(group, kind="stable")
    shapes = truth.lines.cut(road[links], start[links], stop[links]).to_shapely()[order]
    absent = np.bincount(group, (link_stops[links] < 0).any(axis=1)) > 0
    table = gpd.GeoDataFrame(
        {
            "kind": np.where(absent, "unmatched", "gap"),
            "apls_loss": np.bincount(group, loss[links]) / max(pairs, 1),
            "length_m": np.bincount(group, length[links]),
        },
        geometry=shapely.line_merge(shapely.multilinestrings(shapes, indices=group[order]))
        if len(links)
        else [],
        crs=maps.crs,
    )
    return table.sort_values("apls_loss", ascending=False, kind="stable", ignore_index=True)


@kernel
def _joined(arcs: Arcs, weight: Array, search: Search, stops: Stops, pairs: Array, allowed: Array) -> Array:
    """Say whether each pair of stops, where -1 is none, is joined within its allowed cost."""
    road, u, v, to_u, to_v = stops
    joined = np.zeros(len(pairs), np.bool_)
    for k in range(len(pairs)):
        p, q = pairs[k, 0], pairs[k, 1]
        if p >= 0 and q >= 0:
            dijkstra(arcs, weight, np.array([u[p], v[p]]), np.array([to_u[p], to_v[p]]), allowed[k], search)
            direct = abs(to_u[p] - to_u[q]) if road[p] == road[q] else np.inf
            joined[k] = min(direct, search.cost[u[q]] + to_u[q], search.cost[v[q]] + to_v[q]) <= allowed[k]
    return joined


@kernel
def _blame(
    arcs: Arcs,
    weight: Array,
    search: Search,
    ends: Array,
    broken: Array,
    source: int,
    there: Array,
    loss: Array,
) -> int:
    """Add to `loss` what the paths from one source lose on each link; return how many paths there are.

    A link is blamed in proportion to how far along a path it lies. The path back makes up the rest,
    so the sum is unchanged, and a sample of sources does not overrate the links beside them.
    """
    reached = dijkstra(arcs, weight, np.array([source]), np.zeros(1), np.inf, search)
    crossed, owed = np.zeros(len(there)), np.zeros(len(there))
    for k in range(1, reached):
        node = search.order[k]
        link, here = arcs.edge[search.via[node]], search.cost[node]
        crossed[node] = crossed[ends[link, 0] + ends[link, 1] - node] + broken[link]
        if crossed[node] and here > 0:
            owed[node] = min(1.0, abs(here - there[node]) / here) / crossed[node] / here
    for k in range(reached - 1, 0, -1):
        node = search.order[k]
        link = arcs.edge[search.via[node]]
        before = ends[link, 0] + ends[link, 1] - node
        loss[link] += owed[node] * (search.cost[before] + search.cost[node])
        owed[before] += owed[node]
    return reached - 1
