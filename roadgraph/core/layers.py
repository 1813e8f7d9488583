"""The one layer of a vector file that the user means."""

import json
import warnings
from pathlib import Path
from typing import Any

import geopandas as gpd
import pyogrio
import shapely

from roadgraph.core.errors import InputError

PARQUET_ENDINGS = (".parquet", ".geoparquet", ".pq")
_GEOJSON, _GEOJSON_LINES = (".geojson", ".json"), (".geojsonl", ".geojsons", ".ndjson", ".jsonl")
#: GeoJSON cannot say that it has no coordinate system, so this name of the collection says it.
PLAIN_LAYER = "edges_in_plain_metres"


def read_layer(path: Path, layer: str | None = None, shape: str = "") -> Any:
    """Read a GDAL or Parquet file as a GeoDataFrame, or as a DataFrame if it has no geometry.

    Without `layer`, just one layer may have the `shape` wanted, such as ``"Point"``. A table that is known
    to be in plain metres has no ``crs``, and ``"local"`` in ``attrs["crs"]``.
    """
    try:
        if path.suffix.lower() in PARQUET_ENDINGS:
            return _read_parquet(path)
        layer = layer or _only_layer(path, shape)
        with warnings.catch_warnings():  # About GDAL's own row numbers, which are not used.
            warnings.filterwarnings("ignore", "Several features with id")
            table = pyogrio.read_dataframe(path, layer=layer)
        _refuse_skipped_features(path, len(table))
    except InputError:
        raise
    except (RuntimeError, ValueError, OSError, shapely.errors.ShapelyError) as error:
        raise InputError(f"Cannot read {path} as a vector file: {str(error).split(';')[0]}") from error
    if layer == PLAIN_LAYER:
        table = table.set_crs(None, allow_override=True)
        table.attrs["crs"] = "local"
    elif isinstance(table, gpd.GeoDataFrame) and table.crs and table.crs.name.startswith("Undefined "):
        table = table.set_crs(None, allow_override=True)  # GDAL's stand-ins for a GeoPackage's ids 0 and -1.
    return table


def _refuse_skipped_features(path: Path, count: int) -> None:
    """Notice the GeoJSON features whose ``type`` is wrong, which GDAL leaves out without a word."""
    if (ending := path.suffix.lower()) not in _GEOJSON + _GEOJSON_LINES or not path.is_file():
        return
    data = path.read_bytes()
    if max(data.count(b'"geometry"'), data.count(b'"coordinates"')) <= count:  # Spares most files a parse.
        return
    try:
        if ending in _GEOJSON:
            features = json.loads(data)["features"]
        else:
            records = data.split(b"\x1e" if b"\x1e" in data else b"\n")
            features = [json.loads(record) for record in records if record.strip()]
    except (ValueError, LookupError, TypeError):  # GDAL also reads other kinds of JSON.
        return
    wrong = (n for n, f in enumerate(features, 1) if not isinstance(f, dict) or f.get("type") != "Feature")
    if sum(map(bool, features)) > count and (number := next(wrong, None)):
        raise InputError(f'{path.name}: feature {number} lacks "type": "Feature", and cannot be read.')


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
