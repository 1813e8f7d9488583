"""Users' vector files and tables, as GeoDataFrames and as graphs."""

import os
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.crs import WGS84, as_crs, check_declared, fits_degrees
from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import FilePath, existing
from roadgraph.core.graph import RoadGraph
from roadgraph.core.layers import read_layer
from roadgraph.core.noding import spelled
from roadgraph.io.tables import X_NAMES, Y_NAMES, find_column, numbers, read_table

#: The columns that later steps need as numbers, and the units that people type beside them.
_UNITS = {"width_m": "m", "speed_kph": "km/h|kmh|kph"}
_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")


def from_lines(lines: Any, crs: Any = None, *, layer: str | None = None, **options: Any) -> RoadGraph:
    """Build a graph from lines, splitting them at junctions and keeping their columns.

    Parameters
    ----------
    lines
        A vector file, a CSV with a WKT column, a GeoDataFrame, a GeoSeries or shapely lines.
    crs
        Their coordinate system, if they declare none, or ``"local"`` for plain metres. A file needs one
        or the other. Degrees, feet and Web Mercator are moved to a local projection in true metres.
    layer
        The layer to read, if the file has several with lines.
    **options
        ``join``, ``snap_m``, ``keep_duplicates`` and ``footprint``, as for
        `roadgraph.core.noding.node_lines`.

    Examples
    --------
    >>> from_lines([shapely.LineString([(8.50, 47.4), (8.51, 47.4)])], crs=4326)
    <RoadGraph: 2 nodes, 1 edges, 0.8 km, WGS 84 / UTM zone 32N>
    """
    if not isinstance(lines, str | os.PathLike):
        return RoadGraph.from_lines(lines, crs, **options)
    table = read_vector(lines, layer=layer, shape="LineString", crs=crs)
    crs = table.attrs.get("crs") if crs is None else crs
    if crs is None and table.crs is None and table.length.any():
        raise unknown_units(lines, "`from_lines`")
    if table.empty:
        warn(f"{Path(lines).name} has no rows, so the graph is empty.")
    for standard, unit in _UNITS.items():
        if (name := spelled(table, standard)) is not None and table[name].dtype.kind not in "iuf":
            table[name] = (
                table[name].astype("str").str.replace(rf"(?i)(\d)\s*({unit})\s*$", r"\1", regex=True)
            )
            table[name] = numbers(table, name)
    if "edge_id" in table and table["edge_id"].dtype.kind == "i" and table["edge_id"].is_unique:
        table = table.set_index("edge_id")
    return RoadGraph.from_lines(table, crs, **options)


def read_vector(
    path: FilePath, *, layer: str | None = None, shape: str = "", crs: Any = None
) -> gpd.GeoDataFrame:
    """Read any vector file, or delimited text with coordinates or WKT.

    Parameters
    ----------
    path, layer
        The file, and the layer if more than one could be meant.
    shape
        The kind of geometry wanted, such as ``"Point"``, to choose among layers.
    crs
        The coordinate system, if the file declares none. Longitudes and latitudes default to WGS 84.
    """
    path, system = existing(path), as_crs(crs)
    is_text = path.name.lower().endswith(_TEXT_ENDINGS)
    table = read_table(path) if is_text else read_layer(path, layer, shape)
    if not isinstance(table, gpd.GeoDataFrame):
        return table_with_geometry(table, system)
    if crs is None:
        return table
    # GDAL takes GeoJSON without a crs member for degrees, whatever its numbers.
    is_assumed = table.crs == WGS84 and (
        not fits_degrees(table.total_bounds.reshape(2, 2))
        or (system is None and "json" in path.suffix.lower())
    )
    check_declared(path.name, None if is_assumed else table.crs, crs)
    return table.set_crs(system, allow_override=True)


def unknown_units(path: FilePath, opener: str) -> InputError:
    """Word the refusal of a file of roads with no coordinate system."""
    return InputError(
        f"{Path(path).name} has no coordinate system, so its numbers could be metres, feet or degrees. "
        f"Save it with one (a shapefile needs its .prj), or give it to {opener}: "
        'crs=4326 for degrees, another EPSG code, or crs="local" for plain metres.'
    )


def table_with_geometry(table: Any, crs: Any = None) -> gpd.GeoDataFrame:
    """Give a plain table the geometry that its coordinate or WKT columns describe.

    Examples
    --------
    >>> table_with_geometry(pd.DataFrame({"Lat": [41.1], "Lon": [-8.6]})).geometry[0].wkt
    'POINT (-8.6 41.1)'
    """
    name = table.attrs.get("file", "The table")
    x, y = find_column(table, *X_NAMES), find_column(table, *Y_NAMES)
    if (text := find_column(table, "geometry", "wkt", "geom", "the_geom")) is not None:
        shapes = _parse_shapes(table[text])
        wrong = shapely.is_missing(shapes) & table[text].notna().to_numpy()
        if not wrong.any():
            if crs is None and len(srids := np.setdiff1d(shapely.get_srid(shapes), [-1, 0])) == 1:
                crs = as_crs(int(srids[0]))
            return with_shapes(table.drop(columns=text), shapes, crs)
        if x is None or y is None:
            raise InputError(f"{name}, data row {wrong.argmax() + 1}: column {text!r} does not hold WKT.")
        table = table.rename(columns={"geometry": "source_geometry"})
    if x is None or y is None:
        raise InputError(
            f"{name} needs a header with lon and lat, x and y, or wkt; its columns are {list(table)[:12]}."
        )
    xy = np.column_stack([numbers(table, x), numbers(table, y)])
    if crs is None and str(y).strip().lower().startswith("lat"):
        crs = WGS84
    shapes = np.where(np.isfinite(xy).all(axis=1), shapely.points(xy), None)
    return with_shapes(table.drop(columns=[x, y]), shapes, crs)


def _parse_shapes(column: pd.Series) -> Any:
    """Read WKT, or the hexadecimal WKB that PostGIS exports; None where a cell is neither."""
    text = column.astype("str")
    parse = shapely.from_wkb if text.str.match("0[01]").any() else shapely.from_wkt
    return parse(text.to_numpy(object, na_value=None), on_invalid="ignore")


def with_shapes(table: Any, shapes: Any, crs: Any) -> gpd.GeoDataFrame:
    """Give a table a geometry, and keep the notes on its file, which `numbers` needs."""
    placed = gpd.GeoDataFrame(pd.DataFrame(table), geometry=gpd.array.GeometryArray(shapes, crs))
    placed.attrs = table.attrs
    return placed
