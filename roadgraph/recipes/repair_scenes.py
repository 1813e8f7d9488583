"""Broken graphs whose true roads are known, cut from OpenStreetMap, and the truth about each edit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import Arcs, build_arcs, dijkstra, new_search
from roadgraph.core.topology import merge_chains, split_edges
from roadgraph.io.osm import from_osm
from roadgraph.raster.evidence import Evidence
from roadgraph.raster.masks import from_mask
from roadgraph.reconnect.learned import Scorer
from roadgraph.reconnect.links import Links
from roadgraph.reconnect.roads import Roads
from roadgraph.simulate.masks import simulate_mask

#: A line is on a true road where it lies this near one.
ON_ROAD_M = 6.5
SCENE_M = 1000.0


@dataclass(frozen=True)
class Scene:
    """A graph to repair, the evidence that it was traced from, if any, and the true roads."""

    #: "soft" or "binary" for a traced mask, "cut" for lines with gaps, "intact" for whole ones.
    style: str
    graph: RoadGraph
    evidence: Evidence | None
    truth: RoadGraph

    @cached_property
    def index(self) -> LineIndex:
        """Finds the true roads."""
        return LineIndex(self.truth.lines)

    def share_on_road(self, lines: Lines, metres: float = ON_ROAD_M) -> Array:
        """Give the share of each line that lies near a true road."""
        along = lines.length[:, None] * np.linspace(0.04, 0.96, 12)
        hits = self.index.nearest(lines.interpolate(np.arange(len(lines))[:, None], along), metres)
        share: Array = (hits.line >= 0).reshape(along.shape).mean(axis=1)
        return share

    def true_links(self, _roads: Roads, links: Links, table: pd.DataFrame) -> Array:
        """Mark the links that follow a true road, which the graph lacks, from one end to the other."""
        lines = links.lines
        true = (table["detour_m"] > 1.3 * lines.length + 8).to_numpy() & (self.style != "intact")
        true[true] = self.share_on_road(lines.take(true)) >= 0.8
        start, end = (self.index.nearest(xy[true]) for xy in (lines.first, lines.last))
        truth, length = self.truth, self.truth.lines.length
        arcs, limit = build_arcs(truth.ends, len(truth.xy)), 1.25 * lines.length[true] + 15
        places = [
            (truth.ends[hit.line], np.column_stack([hit.along, length[hit.line] - hit.along]))
            for hit in (start, end)
        ]
        route = _routes(arcs, length[arcs.edge], *places[0], *places[1], limit)
        direct = np.where(start.line == end.line, np.abs(start.along - end.along), np.inf)
        true[true] = (np.minimum(route, direct) <= limit) & (
            np.maximum(start.distance, end.distance) < 1.6 * ON_ROAD_M
        )
        return true.astype(float)

    def false_roads(self, roads: Roads, road: Array, _table: pd.DataFrame) -> Array:
        """Mark the roads whose outer end, and much of the rest, is off the true roads."""
        lines = roads.lines.take(road)
        astray = (
            np.maximum(*(self.index.nearest(xy).distance for xy in (lines.first, lines.last))) > ON_ROAD_M
        )
        return np.asarray(astray & (self.share_on_road(lines) < 0.6), float)

    @property
    def oracle(self) -> Scorer:
        """A scorer that knows the truth, and prefers the closest and shortest of the true links."""

        def links(roads: Roads, links: Links, table: pd.DataFrame) -> Array:
            merit = 0.85 + 0.1 * self.share_on_road(links.lines, 2.5) + 0.05 / (1 + links.lines.length / 50)
            return np.asarray(self.true_links(roads, links, table) * merit)

        return Scorer(links, self.false_roads)


def bare(graph: RoadGraph) -> RoadGraph:
    """Keep a graph's shape and footprint, and nothing that tells where it came from."""
    return graph.replace(edges=graph.edges[["u", "v", "geometry"]], meta={})


def planar(graph: RoadGraph) -> RoadGraph:
    """Join roads wherever they cross, as they do in a mask."""
    lines = graph.edges.geometry.to_numpy()
    return RoadGraph.from_lines(
        lines, graph.crs, join="crossings", keep_duplicates=True, footprint=graph.footprint
    )


def make_scenes(osm_file: FilePath, count: int, *, seed: int) -> Iterator[Scene]:
    """Yield `count` traced masks from one place, and half as many graphs that are cut or intact."""
    rng = np.random.default_rng(seed)
    ways = from_osm(osm_file, roads="paths")
    edges = ways.edges[["u", "v", "road_grade", "highway", "osmid", "tunnel", "geometry"]]
    ways = ways.replace(edges=edges[edges["tunnel"].isna()].drop(columns="tunnel"), footprint=None)
    graded = ways.edges["road_grade"].notna().to_numpy()
    cells, cell = np.unique(np.floor(ways.lines.first / SCENE_M), axis=0, return_inverse=True)
    metres = np.bincount(cell, ways.lines.length * graded)
    tree = shapely.STRtree(ways.edges.geometry.to_numpy())
    for number, corner in enumerate(rng.choice(cells[metres > 4000], count)):
        west, south = (corner + rng.uniform(-0.3, 0.3, 2)) * SCENE_M
        box = shapely.box(west, south, west + SCENE_M, south + SCENE_M)
        here = ways.subgraph(ways.edges.index[tree.query(box)]).clip(box)
        # Maps differ in how many service roads they hold. Those left out still show in the image.
        edges, mapped = here.edges, rng.choice([0, 0.3, 0.7])
        service = (edges["highway"] == "service") & (edges["osmid"] * 0.618034 % 1 < mapped)
        is_road = edges["road_grade"].notna() | service
        truth = merge_chains(here.subgraph(is_road), same=[])
        if truth.length_km < 2:
            continue
        style = ("soft", "binary")[number % 2]
        mask = simulate_mask(
            truth,
            seed=int(rng.integers(2**31)),
            resolution_m=rng.choice([0.6, 1.0, 1.0, 1.0, 1.5, 2.0]),
            damage=float(np.clip(rng.lognormal(-0.1, 0.45), 0.2, 2)),
            binary=style == "binary",
            decoys=edges.geometry[~is_road & (rng.random(len(edges)) < 0.6)].to_numpy(),
        )
        traced = from_mask(mask)
        unseen = rng.random()  # The scorer must also work with no raster, and with no widths either.
        yield Scene(
            style, bare(traced) if unseen < 0.1 else traced, None if unseen < 0.2 else mask, planar(truth)
        )
        if number % 4 == 0:
            yield _cut_scene(rng, bare(truth))
    roads = bare(ways.subgraph(graded))
    for _ in range(2):
        distance = np.hypot(*(roads.lines.first - rng.choice(roads.xy)).T)
        whole = roads.subgraph(distance <= np.sort(distance)[: 150 * count][-1])
        yield Scene("intact", whole, None, whole)


def _cut_scene(rng: np.random.Generator, truth: RoadGraph) -> Scene:
    """Cut clean gaps into lines, as slips in digitising do. Some scenes are only a few streets."""
    if rng.random() < 0.5:
        centre, half = rng.choice(truth.xy), rng.uniform(80, 250)
        truth = truth.clip((*(centre - half), *(centre + half))).replace(footprint=None)
    length = truth.lines.length
    gap = np.minimum(rng.lognormal(2.6, 0.7, len(length)), 0.6 * length)
    edge = np.flatnonzero((rng.random(len(length)) < rng.uniform(0.1, 0.4)) & (gap > 1))
    start = (length - gap)[edge] * rng.uniform(-0.25, 1.25, len(edge)).clip(0, 1)
    middles = truth.lines.interpolate(edge, start + gap[edge] / 2)
    cut, _ = split_edges(truth, np.tile(edge, 2), np.concatenate([start, start + gap[edge]]))
    keep = ~np.isin(np.arange(len(cut.lines)), LineIndex(cut.lines).nearest(middles).line)
    return Scene("cut", cut.subgraph(keep), None, truth)


@kernel
def _routes(
    arcs: Arcs, weight: Array, sources: Array, start: Array, targets: Array, rest: Array, limit: Array
) -> Array:
    search, route = new_search(arcs), np.empty(len(sources))
    for k in range(len(sources)):
        dijkstra(arcs, weight, sources[k].copy(), start[k].copy(), limit[k], search)
        route[k] = min(search.cost[targets[k, 0]] + rest[k, 0], search.cost[targets[k, 1]] + rest[k, 1])
    return route
