"""Repair, edits, fusion and map comparison."""

from functools import cache
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job
from roadgraph.core.topology import merge_chains
from roadgraph.recipes.repair_scenes import bare, without_stretches


@cache
def city(large: bool) -> rg.RoadGraph:
    """The 100,000 ways nearest the middle of Porto, or a tenth of that."""
    graph = rg.from_osm(data_folder() / "osm" / "porto.osm.pbf", roads="all")
    distance = np.hypot(*(graph.lines.first - np.median(graph.xy, axis=0)).T)
    return bare(graph.subgraph(distance.argsort().argsort() < (100_000 if large else 10_000)))


@cache
def broken(large: bool) -> rg.RoadGraph:
    """Cut a gap into one edge in twenty."""
    graph, rng = city(large), np.random.default_rng(0)
    count = len(graph.lines)
    gap = np.minimum(graph.lines.length / 2, 25) * (rng.random(count) < 0.05)
    return without_stretches(graph, gap, rng.random(count))


def repairing(method: str):
    def case(large: bool, folder: Path) -> Job:
        graph = broken(large)
        lines = graph.edges.reset_index(drop=True)

        def by_neatnet() -> object:
            """Run dead ends on to the next road or, for the paper's job, snap ends to each other."""
            import neatnet

            return (neatnet.extend_lines if method == "learned" else neatnet.close_gaps)(lines, 25)

        # Both of its functions take time with the square of the size: many minutes for the large city.
        peers = {} if large else {"neatnet": by_neatnet}
        return Job(len(graph.lines), "edges", lambda: rg.repair(graph, method=method), peers)

    return case


def middle_of_town(large: bool) -> rg.RoadGraph:
    middle, half = np.median(city(False).xy, axis=0), 2000 if large else 630
    return city(False).clip((*middle - half, *middle + half))


def simulating(large: bool, folder: Path) -> Job:
    town = middle_of_town(large)
    return Job(town.footprint.area / 1e6, "Mpx", lambda: rg.simulate.simulate_mask(town, seed=0))


def repairing_mask(large: bool, folder: Path) -> Job:
    rg.write_mask(rg.simulate.simulate_mask(middle_of_town(large), seed=0), mask := folder / "mask.tif")
    graph = rg.from_mask(mask)
    return Job(len(graph.lines), "edges", lambda: rg.repair(graph, evidence=mask))


def applying(large: bool, folder: Path) -> Job:
    graph = broken(large)
    edits = rg.propose_repairs(graph)
    return Job(len(graph.lines), "edges", lambda: graph.apply(edits))


def saving_edits(large: bool, folder: Path) -> Job:
    edits = rg.compare(*two_views(large))
    table, paths = edits.table, (folder / f"{number}.gpkg" for number in range(100))

    def ours() -> rg.Edits:
        rg.write_edits(edits, path := next(paths))
        return rg.read_edits(path)

    def by_geopandas() -> gpd.GeoDataFrame:
        table.to_file(path := next(paths), use_arrow=True)
        return gpd.read_file(path, use_arrow=True)

    return Job(len(edits), "edits", ours, {"geopandas": by_geopandas})


def exporting_edits(large: bool, folder: Path) -> Job:
    edits = rg.compare(*two_views(large))
    return Job(len(edits), "edits", lambda: rg.write_edits(edits, folder / "edits.osm"))


def merging(large: bool, folder: Path) -> Job:
    graph = city(large)

    def by_neatnet() -> object:
        import neatnet

        return neatnet.remove_interstitial_nodes(graph.edges)

    peers = {} if large else {"neatnet": by_neatnet}
    return Job(len(graph.lines), "edges", lambda: merge_chains(graph, same=[]), peers)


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
        found.length_km,
        "km",
        lambda: rg.compare(found, base),
        {"shapely": lambda: buffer_difference(found, base)},
        ["compare", folder / "found.gpkg", folder / "base.gpkg", "-o", folder / "new.gpkg"],
    )


def fusing(large: bool, folder: Path) -> Job:
    found, base = two_views(large)
    return Job(found.length_km, "km", lambda: rg.fuse({"mask": base, "tracks": found}))


CASES = {
    "Learned repair": repairing("learned"),
    "Learned repair, with a mask": repairing_mask,
    "Endpoint matching": repairing("paper"),
    "Apply edits": applying,
    "Write and read edits": saving_edits,
    "Edits for JOSM": exporting_edits,
    "Compare with a map": comparing,
    "Fuse two sources": fusing,
    "Merge chains": merging,
    "simulate_mask": simulating,
}
