"""``roadgraph access``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from roadgraph.cli.common import AsJson, progress_bar, show
from roadgraph.core.errors import InputError
from roadgraph.core.files import check_geotiff, check_output


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text)


def access(
    graph: Annotated[Path, typer.Argument(help="The roads: a saved graph, an OSM file or any lines.")],
    population: Annotated[Path, _option("A raster of people per cell, or points or polygons with a count.")],
    facilities: Annotated[Path, _option("A vector file, or a CSV with lon and lat.")],
    output: Annotated[
        Path | None, _option("A .gpkg for every result, or a .csv of the places.", "--output", "-o")
    ] = None,
    measure: Annotated[
        list[str] | None, _option("Add cumulative, gravity, 2sfca or rai; may be repeated.")
    ] = None,
    minutes: Annotated[float, _option("The time limit, and the half-life of gravity.")] = 30.0,
    people: Annotated[str | None, _option("The column that counts people.")] = None,
    capacity: Annotated[str | None, _option("The facilities' column of beds, jobs or the like.")] = None,
    profile: Annotated[str, _option("drive, cycle or walk.")] = "drive",
    max_walk: Annotated[float, _option("The longest walk to a road, in metres.")] = 2000.0,
    interval: Annotated[float | None, _option("Add ranges at this level, such as 0.9.")] = None,
    flood: Annotated[Path | None, _option("Polygons within which roads close; adds what that costs.")] = None,
    critical: Annotated[bool, _option("Add what the loss of each road costs.", "--critical")] = False,
    rural: Annotated[Path | None, _option("For rai: polygons or a raster of where is rural.")] = None,
    all_season: Annotated[list[str] | None, _option("For rai: a grade that counts; may be repeated.")] = None,
    raster: Annotated[Path | None, _option("A GeoTIFF to write: minutes to the nearest facility.")] = None,
    resolution: Annotated[float, _option("The side of that raster's cells, in metres.")] = 100.0,
    as_json: AsJson = False,
) -> None:
    """Measure people's access to facilities by road."""
    import roadgraph as rg
    from roadgraph.core.speeds import as_profile
    from roadgraph.io.exports import write_csv
    from roadgraph.io.formats import OSM_ENDINGS
    from roadgraph.io.saved import write_tables
    from roadgraph.routing.access import summary_text

    ending, measures = output and output.suffix.lower(), measure or []
    if ending not in (None, ".gpkg", ".csv") or (critical and ending != ".gpkg"):
        raise InputError("The output must be a .gpkg file or, without --critical, a .csv file.")
    for check, path in ((check_output, output), (check_geotiff, raster)):
        if path:
            check(path, graph, population, facilities, flood, rural)
    travel: Any = {"profile": as_profile(profile).replace(max_walk_m=max_walk), "interval": interval}
    with progress_bar():
        with_paths = profile != "drive" and graph.name.lower().endswith(OSM_ENDINGS)
        roads = rg.from_osm(graph, roads="paths") if with_paths else rg.read(graph)
        inputs, wanted = (roads, population, facilities), [name for name in measures if name != "rai"]
        study = rg.accessibility(
            *inputs, measures=wanted, minutes=minutes, people=people, capacity=capacity, **travel
        )
        layers, figures = {"places": study.places, "facilities": study.facilities}, {"access": study.summary}
        if "rai" in measures or rural or all_season:
            figures["rural"] = rg.rural_access_index(
                graph if with_paths else roads,
                population,
                roads=all_season or None,
                rural=rural,
                people=people,
                interval=interval,
            ).to_dict()
        if flood:
            loss = rg.closure(*inputs, flood, people=people, **travel)
            layers |= {"flood_places": loss.places, "flooded_roads": loss.closed}
            figures["flood"] = loss.summary
        if critical:
            layers["critical_links"] = rg.critical_links(*inputs, people=people, **travel)
        if raster:
            rg.travel_time_raster(roads, facilities, raster, resolution_m=resolution, **travel)
        if output and ending == ".csv":
            places = study.places if roads.crs is None else study.places.to_crs(4326)
            write_csv(places.to_wkt().reset_index(), output)
        elif output:
            write_tables(output, layers, roads.crs)
    text = "\n\n".join(f"{name.title()}\n{summary_text(part)}" for name, part in figures.items())
    # JSON has no NaN, which is the mean over nobody.
    facts = {
        name: {k: v if abs(v) < float("inf") else None for k, v in part.items()}
        for name, part in figures.items()
    }
    show(text, facts, as_json)
