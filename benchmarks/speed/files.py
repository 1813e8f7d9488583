"""Reading, writing and converting, beside osmnx, momepy, GDAL and geopandas with its defaults."""

from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import osmium
import pandas as pd
import shapely

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job
from roadgraph.io.osm import TAGS


def osm_file(large: bool) -> Path:
    return data_folder() / f"osm/{'malta' if large else 'baltimore'}.osm.pbf"


def osm_job(path: Path, folder: Path) -> Job:
    """Read every highway way. osmnx reads only XML, and only ways that have all their nodes."""
    xml = folder / "city.osm"
    with osmium.SimpleWriter(xml, overwrite=True) as writer:
        for item in osmium.FileProcessor(path).with_locations():
            if not item.is_way() or (len(item.nodes) > 1 and all(n.location.valid() for n in item.nodes)):
                writer.add(item)

    def by_osmnx() -> Any:
        import osmnx

        return osmnx.graph_from_xml(xml, retain_all=True)

    ours = partial(rg.from_osm, xml, roads="all")
    return Job(len(ours().ends), "edges", ours, {"osmnx": by_osmnx})


def from_osm(large: bool, folder: Path) -> Job:
    return osm_job(osm_file(large), folder)


def from_pbf(large: bool, folder: Path) -> Job:
    ours = partial(rg.from_osm, osm_file(large), roads="all")
    crs = ours().crs

    def by_pyosmium() -> Any:
        ways = osmium.FileProcessor(osm_file(large)).with_locations()
        ways.with_filter(osmium.filter.EntityFilter(osmium.osm.WAY)).with_filter(
            osmium.filter.KeyFilter("highway")
        )
        tags, mentions = [], []
        for row, way in enumerate(ways):
            tags.append({key: value for key, value in way.tags if key in TAGS})
            mentions += [(row, n.ref, n.x, n.y) for n in way.nodes if n.location.valid()]
        row, node, x, y = np.array(mentions).T
        _, code, uses = np.unique(node, return_inverse=True, return_counts=True)
        step = np.flatnonzero(np.diff(row) == 0)  # Ways are cut at the nodes that they share.
        first = np.flatnonzero((uses[code[step]] > 1) | (np.diff(step, prepend=-2) > 1))
        stop = np.append(first[1:], len(step))
        vertex = np.insert(step, stop, step[stop - 1] + 1)
        edge = np.repeat(np.arange(len(first)), stop - first + 1)
        lines = shapely.linestrings(x[vertex] / 1e7, y[vertex] / 1e7, indices=edge)
        table = (
            pd.DataFrame(tags).take(row[step[first]]).assign(u=node[step[first]], v=node[step[stop - 1] + 1])
        )
        return gpd.GeoDataFrame(table, geometry=lines, crs=4326).to_crs(crs)

    return Job(len(ours().ends), "edges", ours, {"pyosmium": by_pyosmium})


def from_lines(large: bool, folder: Path) -> Job:
    lines = rg.from_osm(osm_file(large)).edges.drop(columns=["u", "v"])

    def by_momepy() -> Any:
        import momepy

        return momepy.gdf_to_nx(lines)

    return Job(len(lines), "edges", lambda: rg.from_lines(lines, keep_duplicates=True), {"momepy": by_momepy})


def geopackage(large: bool, folder: Path) -> Job:
    graph = rg.from_osm(osm_file(large))

    def ours() -> Any:
        (folder / "ours.gpkg").unlink(missing_ok=True)
        rg.write(graph, folder / "ours.gpkg")
        return rg.read(folder / "ours.gpkg")

    def by_geopandas() -> Any:
        (folder / "plain.gpkg").unlink(missing_ok=True)
        graph.nodes.to_file(folder / "plain.gpkg", layer="nodes")
        graph.edges.to_file(folder / "plain.gpkg", layer="edges")
        return [gpd.read_file(folder / "plain.gpkg", layer=layer) for layer in ("nodes", "edges")]

    return Job(len(graph.ends), "edges", ours, {"geopandas": by_geopandas})


def to_networkx(large: bool, folder: Path) -> Job:
    import osmnx

    graph = rg.from_osm(osm_file(large))
    tables = osmnx.graph_to_gdfs(rg.to_networkx(graph))
    return Job(
        len(graph.ends),
        "edges",
        lambda: rg.to_networkx(graph),
        {"osmnx": lambda: osmnx.graph_from_gdfs(*tables)},
    )


def geoparquet(large: bool, folder: Path) -> Job:
    graph = rg.from_osm(osm_file(large))

    def ours() -> Any:
        rg.write(graph, folder / "ours.parquet")
        return rg.read(folder / "ours.parquet")

    def by_geopandas() -> Any:
        graph.nodes.to_parquet(folder / "nodes.parquet")
        graph.edges.to_parquet(folder / "edges.parquet")
        return [gpd.read_parquet(folder / f"{layer}.parquet") for layer in ("nodes", "edges")]

    return Job(len(graph.ends), "edges", ours, {"geopandas": by_geopandas})


def export(ending: str, large: bool, folder: Path) -> Job:
    import osmnx

    graph, theirs = rg.from_osm(osm_file(large)), folder / f"plain.{ending}"
    network = rg.to_networkx(graph) if ending == "graphml" else None
    peers = {
        "geojson": {"geopandas": lambda: graph.edges.to_crs(4326).to_file(theirs, RFC7946="YES")},
        "graphml": {"osmnx": lambda: osmnx.save_graphml(network, theirs)},
        "csv": {"geopandas": lambda: graph.edges.to_wkt(rounding_precision=3).to_csv(theirs)},
    }
    return Job(
        len(graph.ends), "edges", partial(rg.write, graph, folder / f"ours.{ending}"), peers.get(ending, {})
    )


def read_graphml(large: bool, folder: Path) -> Job:
    import osmnx

    graph, path = rg.from_osm(osm_file(large)), folder / "roads.graphml"
    rg.write(graph, path)
    return Job(len(graph.ends), "edges", partial(rg.read, path), {"osmnx": partial(osmnx.load_graphml, path)})


def from_networkx(large: bool, folder: Path) -> Job:
    import osmnx

    graph = rg.from_osm(osm_file(large))
    network = rg.to_networkx(graph)

    def by_osmnx() -> Any:
        return osmnx.graph_to_gdfs(osmnx.convert.to_undirected(network))

    return Job(len(graph.ends), "edges", partial(rg.from_networkx, network), {"osmnx": by_osmnx})


def from_sknw(large: bool, folder: Path) -> Job:
    import cv2
    import sknw
    from skimage.morphology import skeletonize

    rng, side = np.random.default_rng(0), 3200 if large else 1000
    mask = np.zeros((side, side), np.uint8)
    starts = rng.integers(0, side, (side**2 // 1500, 2))
    cv2.polylines(mask, np.int32(np.stack([starts, rng.normal(starts, 60)], axis=1)), False, 1, 3)
    network = sknw.build_sknw(skeletonize(mask).astype(np.uint16), multi=True)
    return Job(len(network.edges), "edges", partial(rg.from_sknw, network, resolution_m=1))


def benchmark_files(large: bool, folder: Path) -> Job:
    """Write and read a graph pickle and a SpaceNet submission."""
    graph = rg.from_osm(osm_file(large))
    graph = rg.from_lines(graph.edges.translate(*-graph.xy.min(axis=0)).tolist(), keep_duplicates=True)

    def ours() -> Any:
        rg.io.write_graph_pickle(graph, folder / "tile.p")
        rg.io.write_submission({"tile": graph}, folder / "tiles.csv")
        return rg.io.read_graph_pickle(folder / "tile.p"), rg.io.read_submission(folder / "tiles.csv")

    return Job(len(graph.ends), "edges", ours)


CASES = {
    "from_osm, XML": from_osm,
    "from_osm, PBF": from_pbf,
    "from_lines": from_lines,
    "write and read a GeoPackage": geopackage,
    "write and read GeoParquet": geoparquet,
    "write GeoJSON": partial(export, "geojson"),
    "write GraphML": partial(export, "graphml"),
    "read GraphML": read_graphml,
    "write a pgRouting table": partial(export, "csv"),
    "write OSM PBF": partial(export, "osm.pbf"),
    "write and read the benchmarks' files": benchmark_files,
    "to_networkx": to_networkx,
    "from_networkx": from_networkx,
    "from_sknw": from_sknw,
}
