"""Any pandas column as a plain one that every file format holds, and back again.

Numbers, flags and text are stored as they are. Every other cell becomes JSON, in which a value that
JSON lacks is written ``{"$": kind, "value": ...}``. Reading builds only the kinds listed here.
"""

import base64
import datetime as dt
import json
import uuid
from collections.abc import Callable, Hashable, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from roadgraph.core.arrays import in_bulk
from roadgraph.core.errors import warn

_STORED_AS = {"b": pa.bool_(), "i": pa.int64(), "u": pa.int64(), "f": pa.float64()}


def _stamp(value: Any) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _in_zone(value: Any, zone: str | None) -> Any:
    return value if zone is None else value.astimezone(ZoneInfo(zone))


def _items(values: Any) -> list[Any]:
    return [to_json(value) for value in values]


def _numpy(value: Any) -> list[Any]:
    cells = value.astype(str) if value.dtype.kind in "mM" or value.dtype.char == "g" else value
    cells = value.astype(np.int64) if value.dtype.kind == "m" else cells
    return [value.dtype.str, list(value.shape), _items(np.ravel(cells).tolist())]


def _array(dtype: str, shape: list[int], cells: list[Any]) -> Any:
    return np.fromiter(cells, np.dtype(dtype), len(cells)).reshape(shape)


#: For each kind of value, most specific first: its type, and how it is written and read.
_KINDS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "NA": (type(pd.NA), lambda _: None, lambda _: pd.NA),
    "NaT": (type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "scalar": (np.generic, _numpy, lambda v: _array(*v)[()]),
    "array": (np.ndarray, _numpy, lambda v: _array(*v)),
    "float": (float, repr, float),
    "tuple": (tuple, _items, tuple),
    "set": (set, _items, set),
    "frozenset": (frozenset, _items, frozenset),
    "dict": (Mapping, lambda v: [_items(pair) for pair in v.items()], dict),
    "bytes": (bytes | bytearray, lambda v: v.hex(), bytes.fromhex),
    "complex": (complex, str, complex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, lambda v: [v.numerator, v.denominator], lambda v: Fraction(*v)),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "path": (Path, str, Path),
    "timestamp": (pd.Timestamp, _stamp, lambda v: _in_zone(pd.Timestamp(v[0]), v[1])),
    "datetime": (dt.datetime, _stamp, lambda v: _in_zone(dt.datetime.fromisoformat(v[0]), v[1])),
    "date": (dt.date, str, dt.date.fromisoformat),
    "time": (dt.time, str, dt.time.fromisoformat),
    "duration": (pd.Timedelta, str, pd.Timedelta),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], lambda v: pd.Period(*v)),
    "interval": (pd.Interval, lambda v: _items([v.left, v.right, v.closed]), lambda v: pd.Interval(*v)),
    "geometry": (shapely.Geometry, lambda v: v.wkb_hex, shapely.from_wkb),
}


def to_json(value: Any) -> Any:
    """Turn a value into one that strict JSON holds; `loads` brings it back.

    Examples
    --------
    >>> loads(json.dumps(to_json({"lanes": [2, (1, 1)], "kerb": float("inf")})))
    {'lanes': [2, (1, 1)], 'kerb': inf}
    """
    if value is None or type(value) in (str, int, bool) or (type(value) is float and np.isfinite(value)):
        return value
    if isinstance(value, list):
        return _items(value)
    if isinstance(value, Mapping) and all(type(key) is str and key != "$" for key in value):
        return {key: to_json(item) for key, item in value.items()}
    for kind, (type_, write, _) in _KINDS.items():
        if isinstance(value, type_):
            return {"$": kind, "value": write(value)}
    warn(f"Values of the type {type(value).__name__} are saved as their text: loading never runs code.")
    return str(value)


def loads(text: str) -> Any:
    """Parse JSON that was written from `to_json`."""
    return _DECODER.decode(text)


_DECODER = json.JSONDecoder(object_hook=lambda v: _KINDS[v["$"]][2](v["value"]) if "$" in v else v)


def pack_table(table: gpd.GeoDataFrame) -> tuple[pa.Table, list[dict[str, Any]]]:
    """Give a table as plain columns, ids first and WKB last, with the notes that restore them."""
    fields = {table.index.name: _pack_column(table.index.to_series())[0]}
    taken, notes = {table.index.name.lower(), "fid", "geom", "geometry"}, []
    for name, column in pd.DataFrame(table, copy=False).items():
        if name == "geometry":
            continue
        field = "".join(filter(str.isprintable, str(name))).strip() or "column"
        while field.lower() in taken:  # SQLite ignores letter case.
            field += "_"
        taken.add(field.lower())
        fields[field], as_json = _pack_column(column)
        notes.append({"field": field, "name": name, "json": as_json, **_describe(column)})
    fields["geometry"] = pa.array(shapely.to_wkb(table.geometry.to_numpy()), pa.binary())
    return pa.table(fields), notes


@in_bulk()
def unpack_table(stored: pa.Table, notes: list[dict[str, Any]], crs: Any) -> gpd.GeoDataFrame:
    """Undo `pack_table`. Columns that another program has since added are read as they are."""
    noted = {note["field"]: note for note in notes}
    ids = next(name for name in stored.column_names if name in ("node_id", "edge_id", "edit_id"))
    columns: dict[Hashable, Any] = {}
    for field in stored.drop_columns([ids, "geometry"]).column_names:
        if note := noted.get(field):
            columns[note["name"]] = _unpack_column(stored[field], note)
        else:
            columns[field] = stored[field].to_pandas()
    shapes = shapely.from_wkb(stored["geometry"].to_numpy())
    table = pd.DataFrame(columns, pd.RangeIndex(len(stored)), copy=False).set_axis(stored[ids].to_numpy())
    return gpd.GeoDataFrame(table, geometry=gpd.array.GeometryArray(shapes, crs), copy=False)


def _pack_column(column: pd.Series) -> tuple[pa.Array, bool]:
    values = (
        column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype) else column
    )
    is_text = isinstance(values.dtype, pd.StringDtype) or (
        values.dtype == object
        and set(map(type, values.dropna().to_numpy())) <= {str}
        and len(set(map(type, values[values.isna()].to_numpy()))) <= 1
    )
    try:
        if is_text:
            text = pa.array(values.array, from_pandas=True).cast(pa.string())
            if not pc.any(pc.match_substring(text, "\0")).as_py():
                return text, False
        if values.dtype.kind in _STORED_AS:
            return pa.array(values, from_pandas=True).cast(_STORED_AS[values.dtype.kind]), False
    except (pa.ArrowException, UnicodeError):
        pass  # Such as an integer past 63 bits, which JSON holds.
    cells = [None if cell is None else json.dumps(to_json(cell)) for cell in values.tolist()]
    return pa.array(cells, pa.string()), True


def _describe(column: pd.Series) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        kinds = pd.Series(dtype.categories)
        return {
            "dtype": "category",
            "values": kinds.tolist(),
            "of": _describe(kinds),
            "ordered": dtype.ordered,
        }
    if isinstance(dtype, pd.ArrowDtype):
        schema = pa.schema([("column", dtype.pyarrow_dtype)]).serialize()
        return {"dtype": "arrow", "schema": base64.b64encode(schema).decode()}
    if isinstance(dtype, pd.SparseDtype):
        return {"dtype": "sparse", "of": str(dtype.subtype), "fill": dtype.fill_value}
    if isinstance(dtype, gpd.array.GeometryDtype):
        return {"dtype": "geometry", "crs": column.array.crs and column.array.crs.to_wkt()}
    if isinstance(dtype, pd.DatetimeTZDtype):
        zone = getattr(dtype.tz, "key", None) or getattr(dtype.tz, "zone", None)
        offset = pd.Timestamp(0, tz=dtype.tz).isoformat()[-6:].replace("+00:00", "UTC")
        return {"dtype": f"datetime64[{dtype.unit}, {zone or offset}]"}
    if dtype == np.dtype(object):
        return {"dtype": "object", "missing": next(iter(column[column.isna()]), None)}
    return {"dtype": str(dtype)}


def _unpack_column(stored: pa.ChunkedArray, note: Mapping[str, Any]) -> Any:
    if note["json"]:
        return _typed([None if cell is None else loads(cell) for cell in stored.to_pylist()], note)
    if note["dtype"] in ("object", "category", "arrow", "sparse"):
        return _typed([note.get("missing") if cell is None else cell for cell in stored.to_pylist()], note)
    dtype = pd.api.types.pandas_dtype(note["dtype"])
    if isinstance(dtype, pd.StringDtype):
        return pd.array(stored.cast(pa.large_string()), dtype)
    if isinstance(dtype, np.dtype) and not stored.null_count:
        return stored.to_numpy().astype(dtype)
    values = stored.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)
    if stored.null_count and isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return values  # Another program has left cells empty.
    return values.astype(dtype)


def _typed(cells: list[Any], note: Mapping[str, Any]) -> pd.Series:
    values = pd.Series(np.fromiter(cells, object, len(cells)), dtype=object)
    match note["dtype"]:
        case "category":
            kinds = pd.Index(_typed(note["values"], note["of"]), tupleize_cols=False)
            added = values[values.notna() & ~values.isin(kinds)].unique()
            kinds = kinds.append(pd.Index(added)) if len(added) else kinds
            return values.astype(pd.CategoricalDtype(kinds, note["ordered"]))
        case "arrow":
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(note["schema"])))
            return pd.Series(cells, dtype=pd.ArrowDtype(schema[0].type))
        case "sparse":
            return values.astype(note["of"]).astype(pd.SparseDtype(note["of"], note["fill"]))
        case "geometry":
            return gpd.GeoSeries(cells, crs=note["crs"])
        case dtype:
            return values.astype(dtype)
