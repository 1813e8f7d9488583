"""Pictures and pages, beside GeoPandas and folium."""

from pathlib import Path

import numpy as np

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job


def picture(large: bool, folder: Path) -> Job:
    graph = rg.from_osm(data_folder() / f"osm/{'porto' if large else 'baltimore'}.osm.pbf")
    rg.write(graph, folder / "roads.gpkg")

    def by_geopandas() -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 9))
        graph.edges.plot("road_grade", legend=True, ax=figure.subplots())
        figure.savefig(folder / "plain.png", dpi=170)

    return Job(
        size=len(graph.ends),
        unit="edges",
        ours=lambda: rg.plot(graph, folder / "roads.png"),
        peers={"GeoPandas": by_geopandas},
        command=["map", folder / "roads.gpkg", "-o", folder / "roads.png"],
    )


def page(large: bool, folder: Path) -> Job:
    city = rg.from_osm(data_folder() / "osm/porto.osm.pbf")
    gap = np.hypot(*(city.lines.first - np.median(city.xy, axis=0)).T)
    graph = city.subgraph(city.edges.index[np.argsort(gap)[: 10_000 if large else 1000]])
    rg.write(graph, folder / "roads.gpkg")

    def by_folium() -> str:
        import folium

        layer = folium.GeoJson(graph.edges.to_crs(4326), tooltip=folium.GeoJsonTooltip(["road_grade"]))
        return folium.Map(tiles=None).add_child(layer).get_root().render()

    return Job(
        size=len(graph.ends),
        unit="edges",
        ours=lambda: rg.explore(graph),
        peers={"folium": by_folium},
        command=["map", folder / "roads.gpkg", "-o", folder / "roads.html"],
    )


CASES = {"plot": picture, "explore": page}
