"""GPS tracks of any size and layout, as parts of whole vehicles in metres."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.crs import WGS84, as_area, metric_crs, reproject
from roadgraph.core.errors import InputError
from roadgraph.core.progress import track
from roadgraph.core.workers import shares, spread
from roadgraph.io.tracks_checks import has_place
from roadgraph.io.tracks_columns import RECORD, Columns, to_records
from roadgraph.io.tracks_datum import from_gcj02
from roadgraph.io.tracks_sources import open_tables

#: More fixes than this are sorted through files, and then handled about this many at a time.
BATCH_FIXES = 2_000_000
#: A batch is loaded in parts of about this size, which cores can share.
PART_FIXES = 125_000
#: One projection is true to half a percent this far from the middle of the tracks.
REACH_KM = 1000
_BUCKETS = 256  # The last byte of a vehicle's hash.
_ROWS_A_TABLE = 1000  # What even the smallest table weighs in memory.
_SAMPLE = 200_000


class Fixes(NamedTuple):
    """Fixes in metres. `seconds` is NaN where unknown; a part has all the fixes of its vehicles."""

    xy: Array
    seconds: Array
    track: Array
    vehicle: Array


@dataclass(frozen=True)
class TrackFormat:
    """What a file of tracks does not say about itself; `from_tracks` describes the fields."""

    crs: Any = None
    datum: Literal["wgs84", "gcj02"] = "wgs84"
    columns: Columns = field(default_factory=dict)
    within: Any = None


@contextmanager
def open_tracks(source: Any, form: TrackFormat) -> Iterator["Tracks"]:
    """Read tracks. Those too large for memory wait in a private temporary folder until the block ends."""
    if form.datum not in ("wgs84", "gcj02"):
        raise InputError(f"datum must be 'wgs84' or 'gcj02', not {form.datum!r}.")
    with tempfile.TemporaryDirectory(prefix="roadgraph-") as folder:
        yield Tracks(source, form, Path(folder))


class Tracks:
    """Fixes sorted into buckets by vehicle.

    Attributes
    ----------
    crs
        The system of the loaded fixes, in true metres.
    count
        The number of fixes read.
    dropped
        Fixes left out so far, by cause.
    names_vehicles
        Whether every table said which vehicle made its fixes.
    folder
        Where the fixes wait, or None if they are in memory.
    """

    def __init__(self, source: Any, form: TrackFormat, folder: Path) -> None:
        self.count, self.dropped, self.names_vehicles = 0, Counter[str](), True
        self.folder: Path | None = None
        self._source: CRS | None = None
        self._area: Any = None
        #: Runs of fixes in the order of reading, each cut into its buckets.
        self._held: list[list[Array]] = []
        self._sizes = np.zeros(_BUCKETS, np.int64)
        samples = [np.empty((0, 2))]
        for number, tables in enumerate(_waves(source)):
            records = self._read(tables, form, first=not number)
            samples.append(records["xy"][:: self.count // _SAMPLE + 1].copy())
            runs = spread(_in_buckets, [records[rows] for rows in shares(len(records), PART_FIXES)])
            self._sizes += np.sum([[len(bucket) for bucket in run] for run in runs], axis=0)
            self._held += runs
            if self._sizes.sum() > BATCH_FIXES:
                self.folder = folder
                spread(self._spill, range(_BUCKETS))
                self._held = []
        self._choose_frame(np.concatenate(samples))

    def _read(self, tables: list[tuple[str, pd.DataFrame]], form: TrackFormat, first: bool) -> Array:
        """Give the fixes that have a place in the wanted area, in the first table's system."""
        read = spread(lambda item: to_records(item[1], item[0], form.columns, form.crs), tables)
        if first:
            self._source = system = read[0][1]
            if form.within is not None:
                self._area = as_area(form.within, system, assume=system and WGS84)
                shapely.prepare(self._area)
        kept = []
        for (origin, _), (records, system, named) in zip(tables, read, strict=True):
            self.count += len(records)
            self.names_vehicles &= named
            in_degrees = system is not None and system.is_geographic
            if form.datum == "gcj02" and not in_degrees:
                raise InputError(f"datum='gcj02' applies to degrees, and {origin} is not in degrees.")
            placed = has_place(records["xy"], in_degrees)
            kept.append(placed_records := self._keep(records, placed, "without a possible place"))
            if form.datum == "gcj02":
                placed_records["xy"] = from_gcj02(placed_records["xy"])
            if system is not self._source:
                placed_records["xy"] = reproject(placed_records["xy"], system, self._source)
        records = kept[0] if len(kept) == 1 else _joined(kept)
        if self._area is None:
            return records
        inside = shapely.intersects_xy(self._area, records["xy"])
        if self._source is not None and self._source.is_geographic:  # Longitudes come in either turn.
            inside |= shapely.intersects_xy(self._area, records["xy"] - np.sign(records["xy"]) * (360, 0))
        return self._keep(records, inside, "outside the area")

    def _keep(self, records: Array, rows: Array, cause: str) -> Array:
        self.dropped[cause] += len(rows) - int(rows.sum())
        return records if rows.all() else records[rows]

    def _spill(self, bucket: int) -> None:
        with (cast(Path, self.folder) / f"{bucket}.fixes").open("ab") as file:
            file.writelines(run[bucket].view(np.uint8).data for run in self._held)

    def _choose_frame(self, sample: Array) -> None:
        """Pick the projection from the bulk of the fixes, so that wild ones have no say."""
        self._centre = np.zeros(2)
        if not len(sample):
            self.crs = metric_crs(self._source, sample)
            return
        sample = sample[:: len(sample) // 5000 + 1]
        middle = sample[[abs(sample - np.median(sample, axis=0)).sum(axis=1).argmin()]]
        rough = metric_crs(self._source, middle)
        offset = reproject(sample, self._source, rough)
        reach = np.hypot(*(offset - reproject(middle, self._source, rough)).T)
        near = reach < REACH_KM * 1000
        if (~near).sum() > max(0.01 * len(near), 3):
            raise InputError(
                f"{1 - near.mean():.0%} of the fixes are over {REACH_KM:,} km from the rest, too far for one "
                "map. Choose a region with within=, or check for swapped longitudes and latitudes."
            )
        bulk = sample[reach <= np.quantile(reach[near], 0.95)]
        self.crs = metric_crs(self._source, np.vstack([middle, bulk]))
        self._centre = reproject(middle, self._source, self.crs)[0]

    def batches(self) -> list[list[Array]]:
        """List each batch's parts, as the buckets to `load`. They depend on the fixes alone."""
        buckets = np.flatnonzero(self._sizes)
        before = offsets_of(self._sizes)[buckets]
        batch = before // BATCH_FIXES
        return [
            np.split(
                buckets[batch == number], np.flatnonzero(np.diff(before[batch == number] // PART_FIXES)) + 1
            )
            for number in np.unique(batch)
        ]

    def load(self, buckets: Array) -> tuple[Fixes, Counter[str]]:
        """Give the fixes of some buckets in metres, and count those left out. Each bucket loads once."""
        if self.folder is None:
            records = _joined([run[bucket] for bucket in buckets for run in self._held])
        else:
            files = [self.folder / f"{bucket}.fixes" for bucket in buckets]
            records = _joined([np.fromfile(file, RECORD) for file in files])
            for file in files:
                file.unlink()
        xy = reproject(np.ascontiguousarray(records["xy"]), self._source, self.crs)
        near = np.hypot(*(xy - self._centre).T) < REACH_KM * 1000
        fixes = Fixes(xy.compress(near, axis=0), *(records[name][near] for name in Fixes._fields[1:]))
        return fixes, Counter({f"over {REACH_KM:,} km from the rest": len(xy) - len(fixes.xy)})


def _waves(source: Any) -> Iterator[list[tuple[str, pd.DataFrame]]]:
    """Yield a source's tables, as many at a time as make up a batch."""
    tables, rows = [], 0
    for origin, table in track(open_tables(source), "Reading tracks"):
        tables.append((origin, table))
        if (rows := rows + len(table) + _ROWS_A_TABLE) >= BATCH_FIXES:
            yield tables
            tables, rows = [], 0
    if tables:
        yield tables


def _in_buckets(records: Array) -> list[Array]:
    bucket = records["vehicle"].astype(np.uint8)
    starts = offsets_of(np.bincount(bucket, minlength=_BUCKETS))
    return np.split(records.take(np.argsort(bucket, kind="stable")), starts[1:-1])


def _joined(parts: list[Array]) -> Array:
    """Concatenate records as bytes, which is several times as fast as field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(RECORD)
