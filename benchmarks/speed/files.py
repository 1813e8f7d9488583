"""Reading and writing, beside osmnx, momepy and plain geopandas."""

from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import osmium

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job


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


CASES = {
    "from_osm, XML": from_osm,
    "from_lines": from_lines,
    "write and read a GeoPackage": geopackage,
    "to_networkx": to_networkx,
}
