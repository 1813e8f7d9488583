"""Origins, destinations and facilities: users' points, in the graph's coordinates."""

import os
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.crs import bare_crs, reproject_geometry
from roadgraph.core.errors import InputError, warn
from roadgraph.core.graph import RoadGraph
from roadgraph.io.tables import find_column, numbers
from roadgraph.io.vectors import read_vector, table_with_geometry, with_shapes


class Places(NamedTuple):
    """Users' rows, indexed by their ids, and a point for each; NaN where a row has none."""

    table: gpd.GeoDataFrame
    xy: Array


def read_places(places: Any, graph: RoadGraph, noun: str) -> Places:
    """Read points from a file or from memory. A line or polygon stands at a point within it."""
    table = read_shapes(places, graph, noun, "Point")
    return Places(table, point_coordinates(table, noun))


def point_coordinates(table: gpd.GeoDataFrame, noun: str) -> Array:
    """Give one point for each row, and NaN with a warning where it has no geometry."""
    shapes = table.geometry.to_numpy().copy()
    wide = shapely.get_type_id(shapes) > shapely.GeometryType.POINT
    shapes[wide] = shapely.point_on_surface(shapes[wide])
    xy = np.full((len(table), 2), np.nan)
    points, row = shapely.get_coordinates(shapes, return_index=True)
    xy[row] = points
    if len(lost := table.index[np.isnan(xy).any(axis=1)]):
        warn(f"{len(lost):,} of the {noun} have no coordinates, such as {lost.tolist()[0]!r}.")
    return xy


def read_shapes(source: Any, graph: RoadGraph, noun: str, shape: str = "") -> gpd.GeoDataFrame:
    """Read any shapes into the graph's coordinate system. `shape` chooses among a file's layers."""
    table = _as_table(source, noun, shape)
    shapes, crs = table.geometry.to_numpy(), table.crs
    xy = shapely.get_coordinates(shapes)
    if crs is None:
        crs = bare_crs(xy, graph.crs, graph.xy)
    elif graph.crs is None:
        raise InputError(f"The {noun} are in {crs.name}, but the graph has no coordinate system.")
    elif crs.is_geographic and (wrong := (np.abs(xy) > (360, 90)).any(axis=1)).any():
        raise InputError(f"One of the {noun} is at {tuple(xy[wrong][0].tolist())}, which is not lon, lat.")
    if crs != graph.crs:
        shapes = reproject_geometry(shapes, crs, graph.crs)
    return with_shapes(table.drop(columns=table.active_geometry_name), shapes, graph.crs)


def amounts(table: pd.DataFrame, column: str, noun: str) -> Array:
    """Read a column of counts. An empty cell counts as 0, with a warning."""
    if (found := find_column(table, column)) is None:
        raise InputError(f"The {noun} have no column {column!r}; their columns are {list(table)[:12]}.")
    values = numbers(table, found, counts=True)
    if (wrong := (values < 0) | np.isinf(values)).any():
        row = table.index[wrong].tolist()[0]
        raise InputError(f"{found!r} must be 0 or more, but is {values[wrong][0]:g} in row {row!r}.")
    if blank := np.isnan(values).sum():
        warn(f"{blank:,} of the {noun} have no value for {found!r}, and count as 0.")
    return np.nan_to_num(values)


def _as_table(source: Any, noun: str, shape: str = "") -> gpd.GeoDataFrame:
    if isinstance(source, str | os.PathLike):
        table = read_vector(source, shape=shape)
        name = find_column(table, "id")
        return table.set_index(name) if name is not None and table[name].is_unique else table
    if isinstance(source, gpd.GeoDataFrame) and source.active_geometry_name is not None:
        return source
    if isinstance(source, pd.DataFrame):
        return table_with_geometry(source)
    if isinstance(source, gpd.GeoSeries):
        return gpd.GeoDataFrame(geometry=source.rename("geometry"))
    if isinstance(source, dict | pd.Series):
        labelled = pd.Series(source, dtype=object)
        return _as_table(labelled.tolist(), noun).set_axis(labelled.index)
    try:
        items = np.atleast_1d(np.asarray(source, object))
        if len(items) and not shapely.is_geometry(items).any():
            x, y = np.atleast_2d(items.astype(np.float64)).T
            items = shapely.points(x, y)
        return gpd.GeoDataFrame(geometry=gpd.array.from_shapely(items.ravel()))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The {noun} must be a file, a GeoSeries, shapely points or (x, y) pairs; "
            "for nodes, pass graph.nodes.loc[ids]."
        ) from error
