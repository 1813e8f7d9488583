"""Users' vector files and tables, as GeoDataFrames and as graphs."""

import os
import warnings
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from roadgraph.core.crs import WGS84, as_crs, fits_degrees
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, existing
from roadgraph.core.graph import RoadGraph
from roadgraph.io.tables import X_NAMES, Y_NAMES, find_column, numbers, read_table

PARQUET_ENDINGS = (".parquet", ".geoparquet", ".pq")
#: GeoJSON cannot say that it has no coordinate system, so this name of the collection says it.
PLAIN_LAYER = "edges_in_plain_metres"
_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")


def from_lines(lines: Any, crs: Any = None, *, layer: str | None = None, **options: Any) -> RoadGraph:
    """Build a graph from lines, splitting them at junctions and keeping their columns.

    Parameters
    ----------
    lines
        A vector file, a CSV with a WKT column, a GeoDataFrame, a GeoSeries or shapely lines.
    crs
        Their coordinate system, if they declare none. Degrees, feet and Web Mercator are moved to a
        local projection in true metres.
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
    if "edge_id" in table and table["edge_id"].dtype.kind == "i" and table["edge_id"].is_unique:
        table = table.set_index("edge_id")
    return RoadGraph.from_lines(table, **options)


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
    path, crs = existing(path), as_crs(crs)
    try:
        if path.name.lower().endswith(_TEXT_ENDINGS):
            return table_with_geometry(read_table(path), crs)
        if path.suffix.lower() in PARQUET_ENDINGS:
            table = _read_parquet(path)
        else:
            layer = layer or _only_layer(path, shape)
            with warnings.catch_warnings():  # About GDAL's own row numbers, which are not used.
                warnings.filterwarnings("ignore", "Several features with id")
                table = pyogrio.read_dataframe(path, layer=layer)
    except InputError:
        raise
    except (RuntimeError, ValueError, OSError, shapely.errors.ShapelyError) as error:
        raise InputError(f"Cannot read {path} as a vector file: {str(error).split(';')[0]}") from error
    if not isinstance(table, gpd.GeoDataFrame):
        return table_with_geometry(table, crs)
    # GDAL takes GeoJSON without a crs member for degrees, whatever its numbers.
    mislabelled = (
        crs is not None and table.crs == WGS84 and not fits_degrees(table.total_bounds.reshape(2, 2))
    )
    if layer == PLAIN_LAYER or mislabelled:
        table = table.set_crs(None, allow_override=True)
    if crs is not None and table.crs is not None and not crs.equals(table.crs, ignore_axis_order=True):
        raise InputError(f"{path.name} declares {table.crs.name}, not {crs.name}; leave crs= out.")
    return table if crs is None else table.set_crs(crs, allow_override=True)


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
        written = table[text].astype("str").to_numpy(object, na_value=None)
        shapes = shapely.from_wkt(written, on_invalid="ignore")
        wrong = shapely.is_missing(shapes) & table[text].notna().to_numpy()
        if not wrong.any():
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


def with_shapes(table: Any, shapes: Any, crs: Any) -> gpd.GeoDataFrame:
    """Give a table a geometry, and keep the note of its file's decimal mark, which `numbers` needs."""
    placed = gpd.GeoDataFrame(pd.DataFrame(table), geometry=gpd.array.GeometryArray(shapes, crs))
    placed.attrs = table.attrs
    return placed


def _read_parquet(path: Path) -> Any:
    import pyarrow.dataset

    data = pyarrow.dataset.dataset(path)
    return gpd.read_parquet(path) if b"geo" in (data.schema.metadata or {}) else data.to_table().to_pandas()


def _only_layer(path: Path, shape: str) -> str:
    layers = pyogrio.list_layers(path).tolist()
    fitting = [name for name, kind in layers if kind and (shape in kind or kind == "Unknown")]
    names: list[str] = fitting or [name for name, _ in layers]
    if len(names) > 1:  # A GPX file, for one, lists layers that it does not use.
        names = [
            name for name in names if len(pyogrio.read_dataframe(path, layer=name, max_features=1))
        ] or names
    if len(names) != 1:
        raise InputError(f"{path.name} has the layers {names}; choose one with layer=, or save it alone.")
    return names[0]
