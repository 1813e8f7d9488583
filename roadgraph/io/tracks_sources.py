"""Every container that GPS tracks come in, opened as a stream of tables."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import existing
from roadgraph.io.tables import read_table
from roadgraph.io.vectors import read_vector

_TEXT = {".csv", ".tsv", ".txt", ".dat", ".gz"}
_PARQUET = {".parquet", ".pq", ".geoparquet"}
_VECTOR = {".geojson", ".json", ".gpkg", ".shp", ".fgb"}
_SUFFIXES = {*_TEXT, *_PARQUET, *_VECTOR, ".gpx", ".plt"}
_NOTES = {"readme", "license", "licence", "labels"}
CHUNK_ROWS = 1_000_000


def open_tables(source: Any) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield tables, each with the name of its origin. Rows with no id belong to their origin."""
    if isinstance(source, list | tuple):
        for number, item in enumerate(source):
            for origin, table in open_tables(item):
                yield (origin if isinstance(item, str | os.PathLike) else f"{origin} {number}"), table
    elif isinstance(source, str | os.PathLike):
        for file in _files(existing(source)):
            for table in _read(file):
                if isinstance(table, gpd.GeoDataFrame) and {"u", "v"} <= set(table):
                    raise InputError(f"{file} holds a road graph, not tracks; keep it apart from them.")
                yield str(file), table
    else:
        table = _in_memory(source)
        for start in range(0, max(len(table), 1), CHUNK_ROWS):
            yield "The table", table.iloc[start : start + CHUNK_ROWS]


def _in_memory(source: Any) -> pd.DataFrame:
    if isinstance(source, gpd.GeoSeries):
        return gpd.GeoDataFrame(geometry=source)
    if isinstance(source, pd.DataFrame):
        return _with_index(source)
    if type(source).__module__.startswith("movingpandas"):
        parts = [
            gpd.GeoDataFrame(
                {"time": one.df.index, "trip_id": str(one.id), "vehicle_id": one.obj_id},
                geometry=one.df.geometry.array,
            )
            for one in getattr(source, "trajectories", [source])
        ]
        return pd.concat(parts) if parts else pd.DataFrame(columns=["lon", "lat"])
    raise InputError(
        f"Tracks must be a path, a DataFrame or a movingpandas collection, not {type(source).__name__}."
    )


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    """Make columns of an index that holds times or has names."""
    if isinstance(table.index, pd.DatetimeIndex) and table.index.name is None:
        table = table.rename_axis("time")
    named = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(named) if named else table


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and file.stem.lower() not in _NOTES
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    if empty := {file for file in files if not file.stat().st_size}:
        warn(f"Skipped {len(empty)} empty file(s), such as {min(empty)}.")
    if len(files) == len(empty):
        raise InputError(f"{path} holds no track files ({', '.join(sorted(_SUFFIXES))}).")
    return [file for file in files if file not in empty]


def _read(file: Path) -> Iterator[pd.DataFrame]:
    suffix = file.suffix.lower()
    try:
        if suffix in _PARQUET:
            yield from _read_parquet(file)
        elif suffix == ".gpx":
            yield _read_gpx(file)
        elif suffix == ".plt":
            yield _read_geolife(file)
        elif suffix in _VECTOR:
            yield read_vector(file)
        else:
            yield read_table(file)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read tracks from {file}: {error}") from error


def _read_parquet(file: Path) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet

    partition = dict(part.split("=", 1) for part in file.parent.parts if "=" in part)
    with pyarrow.parquet.ParquetFile(file) as parquet:
        if b"geo" in (parquet.schema_arrow.metadata or {}):
            tables = iter([gpd.read_parquet(file, partitioning=None)])
        else:
            tables = (batch.to_pandas() for batch in parquet.iter_batches(CHUNK_ROWS))
        for table in tables:
            yield _with_index(table).assign(**{k: v for k, v in partition.items() if k not in table})


def _read_gpx(file: Path) -> pd.DataFrame:
    """Read the track points. Each segment is a trip, and the file is one vehicle."""
    columns = ["track_fid", "track_seg_id", "time"]
    points = gpd.read_file(file, layer="track_points", columns=columns, datetime_as_string=True)
    if points.empty:
        warn(f"{file} holds no recorded track; waypoints and planned routes are not used.")
    trip = points.pop("track_fid") * 1_000_000 + points.pop("track_seg_id")
    return points.assign(trip_id=trip, vehicle_id=str(file))


def _read_geolife(file: Path) -> pd.DataFrame:
    """Read one trip of GeoLife, which keeps each person's in ``<person>/Trajectory``."""
    names = ["lat", "lon", "zero", "feet", "days", "date", "time"]
    person = file.parent if file.parent.name == "Trajectory" else file
    table = pd.read_csv(file, skiprows=6, names=names)
    if table.empty:
        warn(f"{file} holds no fixes.")
    return table.assign(trip_id=str(file), vehicle_id=str(person))
