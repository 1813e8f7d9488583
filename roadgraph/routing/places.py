"""Origins, destinations and facilities: users' points, in the graph's coordinates."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.crs import bare_crs, reproject
from roadgraph.core.errors import InputError, warn
from roadgraph.core.graph import RoadGraph
from roadgraph.io.tables import find_column, numbers
from roadgraph.io.vectors import read_vector, table_with_geometry


class Places(NamedTuple):
    """Users' rows, indexed by their ids, and their shapes in the graph's coordinates."""

    #: Every column but the geometry.
    rows: pd.DataFrame
    shapes: Array
    #: A point for each row, which for a line or polygon lies within it; NaN where a row has none.
    xy: Array

    @property
    def ids(self) -> pd.Index:
        """What the user calls the places."""
        return self.rows.index


def read_places(source: Any, graph: RoadGraph, noun: str, shape: str = "Point") -> Places:
    """Read places from a file or from memory. `shape` chooses among a file's layers."""
    (rows, shapes, crs), target = _parts(source, noun, shape), graph.crs
    xy = shapely.get_coordinates(shapes)
    if crs is None:
        crs = bare_crs(xy, target, graph.xy)
    elif target is None:
        raise InputError(f"The {noun} are in {crs.name}, but the graph has no coordinate system.")
    elif crs is not target and crs.is_geographic and (wrong := (np.abs(xy) > (360, 90)).any(axis=1)).any():
        raise InputError(f"One of the {noun} is at {tuple(xy[wrong][0].tolist())}, which is not lon, lat.")
    if crs is not target and crs != target:
        xy = reproject(xy, crs, target)
        shapes = shapely.set_coordinates(shapely.force_2d(shapes), xy)
    kind = shapely.get_type_id(shapes)
    if len(xy) != len(shapes) or kind.any():
        points, wide = shapes.copy(), kind > shapely.GeometryType.POINT
        points[wide] = shapely.point_on_surface(shapes[wide])
        placed, row = shapely.get_coordinates(points, return_index=True)
        xy = np.full((len(shapes), 2), np.nan)
        xy[row] = placed
    if (lost := np.isnan(xy[:, 0] + xy[:, 1])).any():
        warn(f"{lost.sum():,} of the {noun} have no coordinates, such as {rows.index[lost].tolist()[0]!r}.")
    return Places(rows, shapes, xy)


def with_results(rows: pd.DataFrame, shapes: Array, crs: Any, results: Mapping[str, Any]) -> gpd.GeoDataFrame:
    """Put results beside users' rows. A column of the same name is kept as ``source_<name>``."""
    own = {
        f"source_{name}" if name in {"geometry", *results} else name: cells for name, cells in rows.items()
    }
    return gpd.GeoDataFrame(
        {**own, **results}, rows.index, geometry=gpd.array.GeometryArray(shapes.copy(), crs), copy=False
    )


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


def _parts(source: Any, noun: str, shape: str) -> tuple[pd.DataFrame, Array, Any]:
    """Take any kind of source apart into its other columns, its shapes and its coordinate system."""
    if isinstance(source, str | os.PathLike):
        source = read_vector(source, shape=shape)
        name = find_column(source, "id")
        source = source.set_index(name) if name is not None and source[name].is_unique else source
    if isinstance(source, pd.DataFrame):
        if not isinstance(source, gpd.GeoDataFrame) or source.active_geometry_name is None:
            source = table_with_geometry(source)
        rows, shapes = pd.DataFrame(source, copy=False), source.geometry.array
        del rows[source.active_geometry_name]
        rows.attrs = source.attrs
        return rows, np.asarray(shapes), shapes.crs
    if isinstance(source, gpd.GeoSeries):
        return pd.DataFrame(index=source.index), np.asarray(source.array), source.crs
    if isinstance(source, dict | pd.Series):
        labelled = pd.Series(source, dtype=object)
        return pd.DataFrame(index=labelled.index), *_parts(labelled.tolist(), noun, shape)[1:]
    try:
        items = source if getattr(source, "dtype", None) == np.float64 else np.asarray(source, object)
        items = np.atleast_1d(items)
        if len(items) and (items.dtype != object or not shapely.is_geometry(items).any()):
            x, y = np.atleast_2d(items.astype(np.float64)).T
            items = shapely.points(x, y)
        return pd.DataFrame(index=range(items.size)), np.asarray(gpd.array.from_shapely(items.ravel())), None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The {noun} must be a file, a GeoSeries, shapely points or (x, y) pairs; "
            "for nodes, pass graph.nodes.loc[ids]."
        ) from error
