"""Road graphs from OpenStreetMap."""

from collections.abc import Collection, Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, in_bulk, offsets_of, run_starts
from roadgraph.core.crs import (
    PART_TOLERANCE,
    WGS84,
    as_area,
    as_crs,
    in_degree_box,
    is_true_metres,
    metric_crs,
    part_near,
    reproject,
    reproject_area,
)
from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import FilePath, existing
from roadgraph.core.grades import OSM_GRADES, grades_from_highway
from roadgraph.core.graph import STRUCTURE, RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.speeds import first_text, implied_one_way
from roadgraph.core.topology import merge_chains
from roadgraph.io.osm_ways import Ways, read_bounds, read_ways

#: The tags that become edge columns unless others are asked for.
TAGS = (
    *("highway", "name", "ref", "maxspeed", "lanes", "width", "surface", "tracktype", "service", "junction"),
    *("bridge", "tunnel", "layer", "ford"),
    *("access", "vehicle", "motor_vehicle", "motorcar", "bicycle", "foot", "oneway:bicycle"),
)
CREDIT = "© OpenStreetMap contributors, ODbL 1.0"

_SERVICE = ("service", "track", "road", "busway")
_PATHS = ("footway", "path", "cycleway", "pedestrian", "steps", "bridleway", "corridor")
_RESERVED = (*STRUCTURE, "origin", "road_grade")


def from_osm(
    path: FilePath,
    *,
    roads: str | Collection[str] = "graded",
    within: Any = None,
    tags: str | Collection[str] = (),
    grades: Mapping[str, str] = OSM_GRADES,
    crs: Any = None,
) -> RoadGraph:
    """Read the roads of an OpenStreetMap file.

    Ways are cut where they share a node, so each edge is part of one way and has its ``osmid`` and
    tags. Nodes keep their OSM ids. One-way edges run the way of the traffic.

    Parameters
    ----------
    path
        A ``.pbf`` file, or XML as ``.osm``, ``.osm.gz`` or ``.osm.bz2``.
    roads
        ``"graded"`` for the classes that have a grade; ``"service"`` to add service roads and
        tracks; ``"paths"`` to add footways, cycleways and steps as well; ``"all"`` for every way
        with a ``highway`` tag; or a list of ``highway`` values.
    within
        An area to clip to: ``(west, south, east, north)`` or a polygon in degrees, or a GeoSeries,
        GeoDataFrame or vector file in any coordinate system.
    tags
        Tags to keep besides the usual ones, or ``"all"``.
    grades
        The grade of each ``highway`` value. Links go with their road.
    crs
        The graph's coordinate system, in true metres. By default the local UTM zone.
    """
    path = existing(path)
    area = None if within is None else as_area(within, WGS84)
    ways = read_ways(path, highways=_highways(roads, grades), keys=_keys(tags))
    graph = _graph_of(ways, area, grades, crs, roads)
    graph = _bounded(graph, read_bounds(path))
    if graph.is_empty:
        where = "" if within is None else " in that area, given as (west, south, east, north) in degrees"
        warn(f"{path.name} has no roads of the kind {roads!r}{where}.")
    return graph


def fetch_osm(
    area: Any,
    *,
    roads: str | Collection[str] = "graded",
    tags: Collection[str] = (),
    grades: Mapping[str, str] = OSM_GRADES,
    crs: Any = None,
) -> RoadGraph:
    """Download the roads of an area through osmnx, which sends its outline to an Overpass server.

    Parameters
    ----------
    area
        As `within` of `from_osm`. For a place name, pass ``osmnx.geocode_to_gdf(name)``.
    roads, tags, grades, crs
        As for `from_osm`, except that tags must be listed.
    """
    import osmnx

    outline, highways, keys = as_area(area, WGS84), _highways(roads, grades), _keys(tags)
    if keys is None:
        raise InputError("List the tags to download; osmnx cannot keep them all.")
    if odd := [value for value in highways or () if not value.replace("_", "").isalnum()]:
        raise InputError(f"{odd[0]!r} is not a highway value; those hold letters, digits and _ only.")
    query = '["highway"]' if highways is None else f'["highway"~"^({"|".join(highways)})$"]'
    before = osmnx.settings.useful_tags_way, osmnx.settings.all_oneway
    # With all_oneway, osmnx gives one arc for each step of a way, and leaves its oneway tag as mapped.
    osmnx.settings.useful_tags_way, osmnx.settings.all_oneway = list(keys), True
    try:
        found = osmnx.graph_from_polygon(
            outline, custom_filter=query, simplify=False, retain_all=True, truncate_by_edge=True
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download the roads of that area: {error}") from error
    finally:
        osmnx.settings.useful_tags_way, osmnx.settings.all_oneway = before
    steps = list(found.edges(data=True))
    node = np.array([step[:2] for step in steps], np.int64).ravel()
    lonlat = np.array([(found.nodes[n]["x"], found.nodes[n]["y"]) for n in node.tolist()])
    table = pd.DataFrame([step[2] for step in steps]).drop(columns=["length", "reversed"], errors="ignore")
    table = table.replace({"oneway": {"-1": "yes", "reverse": "yes"}})  # osmnx has turned these round.
    ways = Ways(table, np.arange(len(node)) // 2, node, lonlat)
    return merge_chains(_graph_of(ways, outline, grades, crs, roads))


def _highways(roads: str | Collection[str], grades: Mapping[str, str]) -> list[str] | None:
    graded = [*grades, *(f"{name}_link" for name in grades)]
    kinds = {"graded": graded, "service": [*graded, *_SERVICE], "paths": [*graded, *_SERVICE, *_PATHS]}
    if not isinstance(roads, str) and len(roads):
        return list(roads)
    if roads == "all":
        return None
    if not isinstance(roads, str) or roads not in kinds:
        raise InputError(
            f"roads must be 'graded', 'service', 'paths', 'all' or a list of highway values, not {roads!r}."
        )
    return kinds[roads]


def _keys(tags: str | Collection[str]) -> list[str] | None:
    return None if tags == "all" else [*TAGS, "oneway", "area", *([tags] if isinstance(tags, str) else tags)]


def _bounded(graph: RoadGraph, bounds: Any) -> RoadGraph:
    """Narrow the footprint to a file's stated bounds, where they can be drawn in the graph's projection."""
    if bounds is None or graph.is_empty or bounds.bounds[2] - bounds.bounds[0] >= 60:
        return graph
    covered = reproject_area(bounds, WGS84, graph.crs)
    if graph.footprint is not None:
        covered = graph.footprint if covered.covers(graph.footprint) else covered & graph.footprint
    return graph.replace(footprint=covered) if covered.area else graph


@in_bulk()
def _graph_of(
    ways: Ways, area: Any, grades: Mapping[str, str], crs: Any, roads: str | Collection[str]
) -> RoadGraph:
    known = np.isfinite(ways.lonlat[:, 0])
    if roads != "all" and "area" in ways.tags:
        known &= (ways.tags["area"] != "yes").to_numpy()[ways.way]
    around = ways.lonlat[known]
    if area is not None:  # Either may be far larger than the other, so the projection suits what they share.
        inside = in_degree_box(around, area.bounds)
        around = around[inside] if inside.any() else shapely.get_coordinates(area)
        area = part_near(area, around)
    if (crs := as_crs(crs)) is None:
        crs = metric_crs(WGS84, around)
    elif not is_true_metres(crs, reproject(around, WGS84, crs)):
        raise InputError(f"{crs.name} is not in true metres here; leave crs= out.")
    xy = reproject(ways.lonlat, WGS84, crs)
    known &= np.isfinite(xy[:, 0])

    # A step joins two mentions that follow each other. A way is never drawn across a missing node.
    step = np.flatnonzero(known[:-1] & known[1:] & (np.diff(ways.way) == 0) & (np.diff(ways.node) != 0))
    if area is not None:
        area = reproject_area(area, WGS84, crs)
        low, high = np.reshape(area.bounds, (2, 2))
        near = (np.maximum(xy[step], xy[step + 1]) >= low) & (np.minimum(xy[step], xy[step + 1]) <= high)
        step = step[near.all(axis=1)]
    first, last = _edge_steps(ways, step)
    mention = np.insert(step, last + 1, step[last] + 1)
    lines = Lines(xy[mention], offsets_of(last - first + 2))
    tips = np.column_stack([step[first], step[last] + 1])

    way = ways.way[step[first]]
    direction = _directions(ways.tags)[way]
    lines = lines.take(np.arange(len(lines)), direction < 0)
    tips[direction < 0] = tips[direction < 0, ::-1]
    ids, at = np.unique(ways.node[tips], return_index=True)
    nodes = gpd.GeoDataFrame(geometry=gpd.array.GeometryArray(shapely.points(xy[tips.ravel()[at]]), crs))
    u, v = ways.node[tips].T
    columns = _columns(ways.tags, grades).take(way).reset_index(drop=True)
    edges = gpd.GeoDataFrame(
        columns.assign(u=u, v=v, oneway=direction != 0, origin="osm"),
        geometry=gpd.array.GeometryArray(lines.to_shapely(), crs),
    )
    meta = {"source": "osm", "credit": CREDIT, "roads": roads if isinstance(roads, str) else list(roads)}
    graph = RoadGraph(nodes.set_axis(ids), edges, meta=meta, scale_tolerance=PART_TOLERANCE)
    return graph if area is None else graph.clip(area)


def _edge_steps(ways: Ways, step: Array) -> tuple[Array, Array]:
    """Group steps into edges, which end wherever a node has other than two steps of one way."""
    code = pd.factorize(np.concatenate([ways.node[step], ways.node[step + 1]]))[0]
    start, end = code[: len(step)], code[len(step) :]
    opens = run_starts(ways.way[step]) | (np.bincount(code)[start] != 2) | (start != np.roll(end, 1))
    return np.flatnonzero(opens), np.flatnonzero(np.roll(opens, -1))


def _directions(tags: pd.DataFrame) -> Array:
    """Give each way 1 if traffic follows it only, -1 if against it only, and otherwise 0."""
    oneway = first_text(tags, "oneway")
    forward = oneway.isin(["yes", "true", "1"]) | (implied_one_way(tags) & oneway.isna())
    return np.asarray(forward, np.int64) - np.asarray(oneway.isin(["-1", "reverse"]), np.int64)


def _columns(tags: pd.DataFrame, grades: Mapping[str, str]) -> pd.DataFrame:
    others = sorted(set(tags) - {"osmid", "oneway", "area", *TAGS})
    text = tags.reindex(columns=[*TAGS, *others]).astype("str")
    text = text.rename(columns={name: f"{name}_tag" for name in _RESERVED})
    return pd.concat([tags["osmid"], grades_from_highway(text["highway"], grades), text], axis=1)
