"""Which columns of a table hold the place, time, trip and vehicle of each fix."""

import json
from collections.abc import Hashable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from roadgraph.core.arrays import Array, expand
from roadgraph.core.crs import WGS84, as_crs
from roadgraph.core.errors import InputError
from roadgraph.io.tables import X_NAMES, Y_NAMES, find_column, numbers, timestamps
from roadgraph.io.tracks_checks import numbers_rows, refuse_mixed, refuse_swapped, rough_metres
from roadgraph.io.vectors import table_with_geometry

#: A fix as it was read. Ids are hashes, so that tables agree on them without meeting.
RECORD = np.dtype([("xy", "f8", 2), ("seconds", "f8"), ("track", "u8"), ("vehicle", "u8")])
#: The column that the user names for a role, or None for "there is none".
Columns: TypeAlias = Mapping[str, Hashable | None]

_MOVERS = (
    *("vehicle", "veh", "taxi", "device", "user", "driver", "car", "bus", "truck", "cab", "unit", "van"),
    *("bike", "scooter", "asset", "tracker", "rider", "courier", "person", "participant", "obj"),
)
#: These come last, since many vehicles may share one: a ``device_name`` is a model, a ``bus_no`` a route.
_LABELS = ("number", "no", "num", "nr", "ref", "code", "name", "label")
_NAMES = {
    "x": (*X_NAMES, "location-long", "gps_lon", "gps_lng", "gps_longitude"),
    "y": (*Y_NAMES, "location-lat", "gps_lat", "gps_latitude"),
    "time": (
        *("timestamp", "datetime", "time", "t", "ts", "epoch", "unix_time", "gps_time", "utc", "time_utc"),
        *("timestamp_utc", "timestamp_ms", "recorded_at", "seconds", "date"),
    ),
    "trip": (
        *("trip_id", "trajectory_id", "traj_id", "track_id", "trace_id", "journey_id", "order_id"),
        *("ride_id", "activity_id", "trip", "trajectory", "track", "track_fid"),
        *("trip_no", "trip_number", "trip_uuid", "session_id"),
    ),
    "vehicle": (
        *(f"{mover}_{label}" for label in ("id", "uuid") for mover in _MOVERS),
        *("vehicle", "taxi", "device", "user", "driver", "plate", "license_plate", "licence_plate"),
        *("plate_number", "number_plate", "registration", "vin", "imei", "individual-local-identifier"),
        *(f"{mover}_{label}" for label in _LABELS for mover in _MOVERS),
    ),
    "heading": ("heading", "bearing", "course", "azimuth", "cog", "direction"),
    "speed": ("speed", "velocity", "speed_kph", "speed_kmh", "speed_mph", "speed_ms", "gps_speed", "sog"),
}
#: These are ids in some files, and number the rows in others. 0 is a first column with no name.
_VAGUE = (("trip", "tid"), *(("vehicle", name) for name in ("uid", "id", "object_id", "0")))
_POLYLINE_INTERVAL_S = 15.0  # The Porto taxi data's, which the file does not state.
_DAY_S = 86_400
_LAST_LATITUDE = 84.0  # No road is nearer to a pole.


def to_records(
    table: pd.DataFrame, origin: str, columns: Columns, crs: Any
) -> tuple[Array, CRS | None, bool]:
    """Read a table's fixes as `RECORD` rows; tell their coordinate system, and whether vehicles are named."""
    found = _find_roles(table, origin, columns)
    if "x" not in found and type(table) is pd.DataFrame and find_column(table, "geometry", "wkt", "geom"):
        table = table_with_geometry(table)
    declared = table.attrs.get("crs") if crs is None else crs
    if isinstance(table, gpd.GeoDataFrame) and "x" not in found and table.crs is not None and crs is None:
        declared = table.crs
    xy, row, part, rank = _places(table, origin, found)
    system = as_crs(declared or WGS84)
    if in_degrees := system is not None and system.is_geographic:
        if "x" not in columns and isinstance(found.get("x"), int):
            xy = _longitude_first(xy, origin, found)
        _check_degrees(xy, origin, declared=declared is not None)

    records = np.empty(len(xy), RECORD)
    records["xy"] = xy
    records["seconds"] = seconds = (
        _seconds(table, found)[row] if "time" in found else np.full(len(xy), np.nan)
    )
    for role, name in _VAGUE:
        column = None if role in found or role in columns else find_column(table, name)
        if column not in (None, *found.values()) and (
            part is not None
            or not numbers_rows(table[column].iloc[row], rough_metres(xy, in_degrees), seconds)
        ):
            found[role] = column
    _label(records, table, origin, found, row, part)
    if part is not None:
        records["seconds"] += rank * _POLYLINE_INTERVAL_S if "polyline" in found else np.nan
        return records, system, "vehicle" in found

    unused = [name for name in table if name not in found.values() and table[name].dtype != "geometry"]
    if unused and not ({"vehicle", "trip"} <= set(found) or {"vehicle", "trip"} & set(columns)):
        place = rough_metres(xy, in_degrees)
        refuse_mixed(table[unused].iloc[row], origin, place, seconds, records["track"].copy())
    if in_degrees and (roles := [role for role in ("heading", "speed") if role in found]):
        reported = {role: pd.to_numeric(table[found[role]], errors="coerce").astype(float) for role in roles}
        refuse_swapped(records, {role: values.to_numpy()[row] for role, values in reported.items()}, origin)
    return records, system, "vehicle" in found


def _label(
    records: Array, table: pd.DataFrame, origin: str, found: Mapping[str, Hashable], row: Any, part: Any
) -> None:
    """Give each fix its track and its vehicle. Rows with no id belong to their origin."""
    trip, vehicle = (_hashes(table[found[role]]) if role in found else None for role in ("trip", "vehicle"))
    if trip is None:
        trip = _hashes(pd.Series([origin])).repeat(len(table)) if vehicle is None else vehicle
    records["track"] = trip[row] if vehicle is None else _mix(vehicle, trip)[row]
    if part is not None:  # Each line is a track of its own, whatever else its row says.
        lines = _mix(_hashes(pd.Series([f"{origin} {table.index[:1].tolist()}"])), part.astype(np.uint64))
        records["track"] = _mix(records["track"], lines)
        if "trip" not in found and vehicle is None:
            vehicle = _mix(trip, np.arange(len(table), dtype=np.uint64))
    records["vehicle"] = (trip if vehicle is None else vehicle)[row]


def _find_roles(table: pd.DataFrame, origin: str, columns: Columns) -> dict[str, Hashable]:
    if unknown := set(columns) - set(_NAMES):
        raise InputError(f"columns takes the keys {', '.join(_NAMES)}, not {unknown.pop()!r}.")
    if table.columns.has_duplicates:
        raise InputError(f"{origin} has two columns named {table.columns[table.columns.duplicated()][0]!r}.")
    if all(isinstance(name, int) for name in table.columns):
        found = _guess_roles(table)
    else:
        named = _named_roles(tuple(table.columns))
        filled = {
            role: [name for name in names if table[name].notna().any()] for role, names in named.items()
        }
        found = {
            role: (filled[role] or names)[0]
            for role, names in named.items()
            if filled[role] or role in ("x", "y", "polyline")
        }
        if isinstance(table, gpd.GeoDataFrame):
            found.pop("x", None), found.pop("y", None)
        if "trip" in found and found["trip"] == find_column(table, "track") and _may_be_heading(table, found):
            found.setdefault("heading", found.pop("trip"))
        if "time" not in found and "polyline" not in found and (clock := _running_clock(table)) is not None:
            found["time"] = clock
    for role, name in columns.items():
        if name is None or name == "":
            found.pop(role, None)
        elif (column := name if name in table else find_column(table, str(name))) is not None:
            found[role] = column
        else:
            raise InputError(f"{origin} has no column {name!r}; it has {_listed(table)}.")
    return found


@lru_cache(maxsize=8)
def _named_roles(header: tuple[Hashable, ...]) -> dict[str, list[Hashable]]:
    """List the columns whose names fit each role, the best first. A folder's files share their header."""
    table, roles = pd.DataFrame(columns=list(header)), _NAMES | {"date": ("date",), "polyline": ("polyline",)}
    named: dict[str, list[Hashable]] = {}
    for role, names in roles.items():
        while (name := find_column(table.drop(columns=named.get(role, [])), *names)) is not None:
            named.setdefault(role, []).append(name)
    return named


def _may_be_heading(table: pd.DataFrame, found: Mapping[str, Hashable]) -> bool:
    """Receivers call the heading "track". Numbers like it are no trip id if fractional, or not needed."""
    values = pd.to_numeric(table[found["trip"]], errors="coerce").dropna()
    needless = {"vehicle", "time"} <= set(found)
    return bool(len(values) and values.between(-1, 360).all() and (needless or (values % 1 != 0).any()))


def _running_clock(table: pd.DataFrame) -> Hashable | None:
    """Find a column of any name that holds a date and a time which changes from fix to fix."""
    if isinstance(table, gpd.GeoDataFrame) and shapely.get_dimensions(table.geometry.to_numpy()[:1]).any():
        return None
    head = pd.DataFrame(table.head(200)).select_dtypes(exclude="number")
    name: Hashable
    for name, values in head.map(str).astype("string").items():
        if values[values.str.match(r"\d+[-./]\d+[-./]\d+[ T]\d+:\d\d", na=False)].nunique() > len(head) / 2:
            return name
    return None


def _guess_roles(table: pd.DataFrame) -> dict[str, Hashable]:
    """Tell the columns of a file with no header by what they hold."""
    head = table.head(200)
    values = {name: _numbers_if_any(head, name) for name in head}
    fractional = {name for name, column in values.items() if (column % 1 != 0).any()}
    epochs = [
        name
        for name, column in values.items()
        if len(column) and (column.min() > 1e8 or _are_days(column.to_numpy()))
    ]
    pairs = [pair for pair in pairwise(head) if set(pair) <= fractional - set(epochs)]
    if not pairs:
        return {}
    found: dict[str, Hashable] = {"x": pairs[0][0], "y": pairs[0][1]}
    text = {name: head[name].astype("string").dropna() for name in head if values[name].empty}
    clocks = [name for name, column in text.items() if column.str.contains(r"\d:\d\d").any()]
    dates = [name for name, column in text.items() if column.str.fullmatch(r"\d+[-./]\d+[-./]\d+").any()]
    changing = sorted(epochs, key=lambda name: -values[name].nunique())
    third = [2] if head.shape[1] == 3 and found["x"] == 0 and values[2].is_monotonic_increasing else []
    if times := clocks or changing or third:
        found["time"] = times[0]
    if dates:
        found["date"] = dates[0]
    return found


def _numbers_if_any(table: pd.DataFrame, name: Hashable) -> pd.Series:
    try:
        return pd.Series(numbers(table, name)).dropna()
    except InputError:  # Text, or numbers with a slip that is reported once the column is needed.
        return pd.to_numeric(table[name], errors="coerce").dropna()


def _listed(table: pd.DataFrame) -> str:
    return ", ".join(str(name)[:30] for name in table.columns[:20]) or "none"


def _places(table: pd.DataFrame, origin: str, found: Mapping[str, Hashable]) -> tuple[Array, Any, Any, Any]:
    """Give the fixes, the row of each and, where rows hold whole lines, its line and its rank in it."""
    if "x" in found and "y" in found:
        return np.column_stack([numbers(table, found[axis]) for axis in "xy"]), slice(None), None, None
    if "polyline" in found:
        try:
            lines = [_pairs(cell) for cell in table[found["polyline"]].fillna("[]")]
        except (ValueError, TypeError) as error:
            raise InputError(f"{origin}: each polyline must be a list like [[lon, lat], ...].") from error
        row, rank = expand([len(line) for line in lines])
        return np.concatenate([np.empty((0, 2)), *lines]), row, row, rank
    if not isinstance(table, gpd.GeoDataFrame):
        raise InputError(
            f"{origin} has no longitude and latitude among its columns ({_listed(table)}); "
            'name them, as in columns={"x": "east", "y": "north"} or --column x=east --column y=north.'
        )
    parts, row = shapely.get_parts(table.geometry.to_numpy(), return_index=True)
    kinds = shapely.get_dimensions(parts)
    if (kinds > 1).any() or len(set(kinds)) > 1:
        raise InputError(f"{origin} must hold only points, or only lines, to be read as tracks.")
    xy, part = shapely.get_coordinates(parts, return_index=True)
    if kinds.any():
        return xy, row[part], part, None
    blank = np.flatnonzero(np.bincount(row[part], minlength=len(table)) == 0)  # These are counted as dropped.
    return np.vstack([xy, np.full((len(blank), 2), np.nan)]), np.append(row[part], blank), None, None


def _pairs(cell: Any) -> Array:
    pairs = json.loads(cell) if isinstance(cell, str) else list(cell)
    return np.array(pairs, np.float64).reshape(len(pairs), 2)


def _typical(xy: Array) -> tuple[float, float]:
    sample = abs(xy[:: len(xy) // 1000 + 1])
    sample = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]
    x, y = np.median(sample, axis=0) if len(sample) else (0.0, 0.0)
    return x, y


def _longitude_first(xy: Array, origin: str, found: Mapping[str, Any]) -> Array:
    """Order two unnamed columns of degrees, which is possible only if one cannot be a latitude."""
    x, y = _typical(xy)
    if max(x, y) <= _LAST_LATITUDE:
        raise InputError(
            f"{origin} has no header, and either of columns {found['x']} and {found['y']} (from 0) could be "
            f'the latitude; say which, as in columns={{"x": {found["y"]}, "y": {found["x"]}}}.'
        )
    return xy[:, ::-1] if x < y <= 180 else xy


def _check_degrees(xy: Array, origin: str, *, declared: bool) -> None:
    x, y = _typical(xy)
    if x > 360 or y > 180 or min(x, y) > 90:
        raise InputError(
            f"{origin} has coordinates such as ({x:.0f}, {y:.0f}), which are not degrees. Give their "
            'coordinate system, as in crs="EPSG:32616", or crs="local" for plain metres.'
        )
    if y > (90 if declared else _LAST_LATITUDE):
        raise InputError(f"{origin} has latitudes of about {y:.0f}: longitude and latitude seem swapped.")


def _seconds(table: pd.DataFrame, found: Mapping[str, Hashable]) -> Array:
    """Read times as seconds; only their order and differences matter."""
    name, date = found["time"], found.get("date")
    values = table[name]
    if pd.api.types.is_timedelta64_dtype(values):
        return np.asarray(values.dt.total_seconds())
    if not pd.api.types.is_datetime64_any_dtype(values):
        head = values.dropna().head(50).astype("string").str.normalize("NFKC")
        if head.str.fullmatch(r"[-+\d., ]+(e[-+]?\d+)?", case=False).all() and not _are_dates(head):
            seconds = _epoch_seconds(numbers(table, name))
            if date in (None, name) or (seconds >= _DAY_S).any():
                return seconds
            return np.asarray(seconds + _since_1970(timestamps(table, date)) // _DAY_S * _DAY_S)
        if date not in (None, name) and head.str.match(r"\d\d?:\d\d").all():
            table = table.copy()
            table[name] = table[date].astype("string") + " " + values.astype("string")
    return _since_1970(timestamps(table, name))


def _are_dates(text: pd.Series) -> bool:
    return bool(text.str.match(r"\d+[-.]\d\d?[-.]\d+").any())


def _since_1970(times: pd.Series) -> Array:
    return np.asarray((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1))


def _are_days(values: Array) -> bool:
    """Tell a spreadsheet's days since 1900 by their size and their tiny steps."""
    if not len(values) or not 25_000 < np.median(values) < 75_000:
        return False
    return len(steps := np.diff(np.unique(values))) > 0 and bool(np.median(steps) < 0.005)


def _epoch_seconds(values: Array) -> Array:
    """Find the unit of numeric times from their size."""
    known = values[np.isfinite(values)]
    size = np.median(abs(known)) if len(known) else 0
    if 1.97e13 < size < 2.1e13:
        digits = pd.Series(values).astype("Int64").astype("string")
        return _since_1970(pd.to_datetime(digits, format="%Y%m%d%H%M%S", utc=True, errors="coerce"))
    if _are_days(known):
        return np.round(values * _DAY_S, 3)
    # Seconds and minutes that vary but never reach 60 are a clock's digits, as NMEA writes them.
    if size < 240_000 and (known % 100 < 60).all() and (known % 10_000 < 6000).all():
        clock = np.unique(known.astype(np.int64))
        if len(clock) >= 30 and len(np.unique(clock % 100)) > 2:
            return np.asarray(values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100)
    return values / next((unit for unit in (1e9, 1e6, 1e3) if size > 1e8 * unit), 1)


def _hashes(ids: pd.Series) -> Array:
    """Hash ids by their text, so that 7, 7.0 and "7" are one id in every file. Blanks are one id too."""
    codes, unique = pd.factorize(ids)
    text = unique.astype(str).str.strip().str.removesuffix(".0").to_numpy(object)
    hashes: Array = pd.util.hash_array(np.append(text, ""), categorize=False)[codes]
    return hashes


def _mix(first: Array, second: Array) -> Array:
    mixed: Array = pd.util.hash_array(first) + second
    return mixed
