"""Broken graphs whose true roads are known, cut from OpenStreetMap, and the truth about each edit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from PIL import Image
from scipy import ndimage

from roadgraph.core.arrays import Array
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import Arcs, build_arcs, dijkstra, new_search
from roadgraph.core.topology import components, merge_chains, split_edges
from roadgraph.io.osm import from_osm
from roadgraph.raster.evidence import Evidence, Raster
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
        return np.asarray(true, float)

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
    """Yield `count` traced masks from one place, and graphs that are cut or intact."""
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
        truth = _with_dead_ends(rng, truth)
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
        for _ in range(2):
            yield _cut_scene(rng, _few_streets(rng, bare(truth)))
    roads = bare(ways.subgraph(graded))
    for _ in range(2):
        distance = np.hypot(*(roads.lines.first - rng.choice(roads.xy)).T)
        whole = roads.subgraph(distance <= np.sort(distance)[: 150 * count][-1])
        yield Scene("intact", whole, None, whole)


def segmented_scenes(tiles: Iterable[Path], *, seed: int) -> Iterator[Scene]:
    """Yield what FORCE-Net makes of ``*_sat.jpg`` tiles of 1 m per pixel, beside their ``*_mask.png``.

    Simulation cannot know what really passes for a road. Each tile is spoiled first, since the
    network makes fewer mistakes on the images that it was fitted on than it will elsewhere.
    """
    from roadgraph.nn import segment

    rng = np.random.default_rng(seed)
    for tile in tiles:
        truth = from_mask(tile.with_name(tile.name.replace("_sat.jpg", "_mask.png")), resolution_m=1)
        image = np.asarray(Image.open(tile), np.float32) / 255
        for harshness in (0.4, 0.7, 1.0):
            soft = segment(_spoiled(rng, image, harshness), resolution_m=1).load()
            binary = Raster(soft.values > rng.uniform(0.35, 0.7), soft.transform)
            for style, mask in (("soft", soft), ("binary", binary)):
                if (mask.values > 0.5).sum() > 500:
                    yield Scene(style, from_mask(mask), mask, truth)


def _spoiled(rng: np.random.Generator, image: Array, harshness: float) -> Array:
    """Blur and tint an image, and cover parts of it with shade and with other parts of itself."""

    def blotches(share: float) -> Array:
        field = ndimage.gaussian_filter(
            rng.standard_normal(np.add(image.shape[:2], 3) // 4), rng.uniform(1.5, 4)
        )
        covered = (field > np.quantile(field, 1 - share)).repeat(4, axis=0).repeat(4, axis=1)
        return np.asarray(
            ndimage.uniform_filter(covered[: len(image), : image.shape[1], None] * 1.0, (5, 5, 1))
        )

    image = image + blotches(0.2 * harshness * rng.random()) * (image[::-1, ::-1] - image)
    image = image * (1 - 0.7 * blotches(0.2 * harshness * rng.random()))
    image = ndimage.gaussian_filter(image.clip(0), harshness * rng.uniform(0.3, 1.5), axes=(0, 1))
    image = image ** rng.lognormal(0, 0.4 * harshness) * rng.lognormal(0, 0.07 * harshness, 3)
    return np.asarray(255 * image.clip(0, 1), np.uint8)


def _few_streets(rng: np.random.Generator, graph: RoadGraph) -> RoadGraph:
    """Keep the few edges nearest to one junction."""
    middles = graph.lines.interpolate(np.arange(len(graph.lines)), graph.lines.length / 2)
    nearest = np.argsort(np.hypot(*(middles - rng.choice(graph.xy)).T))[: rng.integers(3, 25)]
    few = graph.subgraph(graph.edges.index[nearest])
    piece = components(few)[few.ends[:, 0]]
    return few.subgraph(piece == np.bincount(piece).argmax()).replace(footprint=None)


def _cut_scene(rng: np.random.Generator, truth: RoadGraph) -> Scene:
    """Cut clean gaps into lines, as slips in digitising do."""
    length = truth.lines.length
    gap = np.minimum(rng.lognormal(2.6, 0.7, len(length)), 0.6 * length)
    gap *= rng.random(len(length)) < max(rng.uniform(0.02, 0.4), 1.5 / len(length))
    return Scene(
        "cut", without_stretches(truth, gap, rng.uniform(-0.25, 1.25, len(length)).clip(0, 1)), None, truth
    )


def _with_dead_ends(rng: np.random.Generator, truth: RoadGraph) -> RoadGraph:
    """Stop some local streets short of the next, as in suburbs, which these cities have few of."""
    length = truth.lines.length
    local = ~truth.edges["road_grade"].isin(["high", "medium"]).to_numpy() & (length > 70)
    local &= (truth.degree[truth.ends] > 2).all(axis=1) & (rng.random(len(length)) < rng.uniform(-0.05, 0.12))
    cut = without_stretches(
        truth, local * rng.uniform(25, np.maximum(0.7 * length, 25)), rng.integers(0, 2, len(length))
    )
    return merge_chains(cut, same=[])


def without_stretches(graph: RoadGraph, gap: Array, place: Array) -> RoadGraph:
    """Take `gap` metres out of each edge, at a `place` from 0 (its start) to 1 (its end)."""
    edge = np.flatnonzero(gap > 1)
    gap, start = gap[edge], ((graph.lines.length - gap) * place)[edge]
    middles = graph.lines.interpolate(edge, start + gap / 2)
    cut, _ = split_edges(graph, np.tile(edge, 2), np.concatenate([start, start + gap]))
    return cut.subgraph(~np.isin(np.arange(len(cut.lines)), LineIndex(cut.lines).nearest(middles).line))


@kernel
def _routes(
    arcs: Arcs, weight: Array, sources: Array, start: Array, targets: Array, rest: Array, limit: Array
) -> Array:
    search, route = new_search(arcs), np.empty(len(sources))
    for k in range(len(sources)):
        dijkstra(arcs, weight, sources[k].copy(), start[k].copy(), limit[k], search)
        route[k] = min(search.cost[targets[k, 0]] + rest[k, 0], search.cost[targets[k, 1]] + rest[k, 1])
    return route
