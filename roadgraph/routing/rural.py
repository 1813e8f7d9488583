"""The Rural Access Index: the share of rural people who live near an all-season road."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.crs import as_area, as_crs, reproject
from roadgraph.core.errors import InputError, require_positive, warn
from roadgraph.core.grades import GRADES
from roadgraph.core.graph import RoadGraph
from roadgraph.core.nearest import LineIndex
from roadgraph.io.formats import as_graph
from roadgraph.routing.access import weighted_mean
from roadgraph.routing.intervals import Interval, as_interval, bounds, draw_roads
from roadgraph.routing.population import is_raster, open_raster, read_people


def rural_access_index(
    graph: Any,
    population: Any,
    *,
    roads: Any = None,
    rural: Any = None,
    distance_m: float = 2000.0,
    people: str | None = None,
    interval: float | Interval | None = None,
) -> pd.Series:
    """Measure the share of rural people within a straight 2 km of an all-season road.

    Parameters
    ----------
    graph, population, people, interval
        As for `accessibility`.
    roads
        The all-season roads: a mask over the edges, edge ids, a function of the edge table that gives
        a mask, or a list of grades. A grade says nothing of the surface, so it is only a proxy. By
        default every road counts.
    rural
        Where is rural: polygons, or a raster that is 1 there and 0 elsewhere. By default everywhere.
    distance_m
        How near is near.

    Returns
    -------
    pandas.Series
        ``rai``, from 0 to 1, and the people in all, which are those ``near_road``, ``far_from_road``,
        ``not_rural`` and ``outside_footprint``. The last two take no part in the index.

    Examples
    --------
    >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (9000, 0)])])
    >>> homes = pd.DataFrame({"x": [500, 500], "y": [1900, 2100], "population": [300, 100]})
    >>> float(rural_access_index(graph, homes)["rai"])
    0.75
    """
    require_positive(distance_m=distance_m)
    graph = as_graph(graph)
    # With no footprint, people far from every road are rural or not like any others, so all are kept.
    reach_m = 1e9 if graph.footprint is None and rural is not None else distance_m
    residents = read_people(population, graph, people, reach_m)
    counted = ~residents.outside & _is_rural(rural, residents.xy, graph)
    xy, count = residents.xy[counted], residents.count[counted]
    if residents.count.any() and not count.any():
        warn("Nobody is both rural and within the roads' footprint; check the inputs' coordinate systems.")
    remote, unseen = (residents.beyond, 0.0) if graph.footprint is None else (0.0, residents.beyond)

    def measure(edges: Array) -> Array:
        near = count[LineIndex(graph.lines.take(edges)).nearest(xy, distance_m).line >= 0].sum()
        split = np.array([near, count.sum() - near + remote])
        return np.array([weighted_mean(np.array([1.0, 0.0]), split, np.ones(2, bool)), *split])

    names, estimate = ["rai", "near_road", "far_from_road"], measure(_chosen(graph, roads))
    result = dict(zip(names, estimate, strict=True))
    if interval is not None:
        interval, own = as_interval(interval), graph.edges.get("road_grade", np.nan)
        draws = (
            measure(
                _chosen(
                    graph.assign(road_grade=np.where(grade < 0, own, np.array(GRADES, object)[grade])), roads
                )
                & exists
            )
            for grade, exists in draw_roads(graph, interval)
        )
        for end, values in zip(("low", "high"), bounds(estimate, draws, interval), strict=True):
            result |= {f"{name}_{end}": value for name, value in zip(names, values, strict=True)}
    result["not_rural"] = residents.count[~residents.outside & ~counted].sum()
    result["outside_footprint"] = residents.count[residents.outside].sum() + unseen
    return pd.Series(result | {"people": residents.count.sum() + residents.beyond}, dtype=float)


def _chosen(graph: RoadGraph, roads: Any) -> Array:
    edges = graph.edges
    if roads is None:
        return np.ones(len(edges), bool)
    roads = roads(edges) if callable(roads) else [roads] if isinstance(roads, str) else roads
    if any(isinstance(item, str) for item in list(roads)[:1]):
        if not set(roads) <= set(GRADES) or "road_grade" not in edges:
            raise InputError(
                f"roads={list(roads)[:4]} needs a graded graph, and the grades high, medium or low."
            )
        roads = edges["road_grade"].isin(roads)
    return graph.select(roads)


def _is_rural(rural: Any, xy: Array, graph: RoadGraph) -> Array:
    if rural is None:
        return np.ones(len(xy), bool)
    if not is_raster(rural):
        return np.asarray(shapely.intersects_xy(as_area(rural, graph.crs, near=graph.xy), xy))
    with open_raster(rural, graph) as raster:
        column, row = np.floor(~raster.transform @ tuple(reproject(xy, graph.crs, as_crs(raster.crs)).T))
        covered = (column >= 0) & (column < raster.width) & (row >= 0) & (row < raster.height)
        if covered.any():
            row, column = row[covered].astype(np.int64), column[covered].astype(np.int64)
            window = ((row.min(), row.max() + 1), (column.min(), column.max() + 1))
            values = np.nan_to_num(raster.read(1, window=window, masked=True).filled(0))
            if len(classes := np.unique(values[values != 0])) > 1:
                raise InputError(
                    f"{rural} has classes such as {classes[:4].tolist()}; make it 1 where rural, else 0."
                )
            covered[covered] = values[row - row.min(), column - column.min()] != 0
    return np.asarray(covered)
