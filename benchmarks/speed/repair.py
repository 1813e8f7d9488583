"""Repair, fusion and map comparison."""

from functools import cache
from pathlib import Path

import numpy as np
import shapely

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job
from roadgraph.recipes.repair_scenes import bare, without_stretches


@cache
def city(large: bool) -> rg.RoadGraph:
    """The 100,000 ways nearest the middle of Porto, or a tenth of that."""
    graph = rg.from_osm(data_folder() / "osm" / "porto.osm.pbf", roads="all")
    distance = np.hypot(*(graph.lines.first - np.median(graph.xy, axis=0)).T)
    return bare(graph.subgraph(distance.argsort().argsort() < (100_000 if large else 10_000)))


def broken(large: bool) -> rg.RoadGraph:
    """Cut a gap into one edge in twenty."""
    graph, rng = city(large), np.random.default_rng(0)
    count = len(graph.lines)
    gap = np.minimum(graph.lines.length / 2, 25) * (rng.random(count) < 0.05)
    return without_stretches(graph, gap, rng.random(count))


def repairing(method: str):
    def case(large: bool, folder: Path) -> Job:
        graph = broken(large)
        return Job(len(graph.lines), "edges", lambda: rg.repair(graph, method=method))

    return case


def two_views(large: bool) -> tuple[rg.RoadGraph, rg.RoadGraph]:
    """A city a few metres off, and the same city without a tenth of its edges."""
    graph = city(large)
    nodes, edges = (table.set_geometry(table.translate(2, 3)) for table in (graph.nodes, graph.edges))
    keep = np.random.default_rng(0).random(len(edges)) > 0.1
    return graph.replace(nodes=nodes, edges=edges), graph.subgraph(keep)


def buffer_difference(found: rg.RoadGraph, base: rg.RoadGraph) -> object:
    """Cut from each found line the buffers that touch it. This joins nothing to the map."""
    lines, zones = (
        found.edges.geometry.to_numpy(),
        shapely.buffer(base.edges.geometry.to_numpy(), 10, quad_segs=2),
    )
    tree = shapely.STRtree(zones)
    outside = np.setdiff1d(np.arange(len(lines)), tree.query(lines, "within")[0])
    return [line - shapely.union_all(zones[tree.query(line, "intersects")]) for line in lines[outside]]


def comparing(large: bool, folder: Path) -> Job:
    found, base = two_views(large)
    rg.write(found, folder / "found.gpkg")
    rg.write(base, folder / "base.gpkg")
    return Job(
        len(found.lines),
        "edges",
        lambda: rg.compare(found, base),
        {"shapely": lambda: buffer_difference(found, base)},
        ["compare", folder / "found.gpkg", folder / "base.gpkg", "-o", folder / "new.gpkg"],
    )


def fusing(large: bool, folder: Path) -> Job:
    found, base = two_views(large)
    return Job(len(found.lines), "edges", lambda: rg.fuse({"mask": base, "tracks": found}))


CASES = {
    "Learned repair": repairing("learned"),
    "Endpoint matching": repairing("paper"),
    "Compare with a map": comparing,
    "Fuse two sources": fusing,
}
