"""GPS tracks of any size and layout, as batches of whole tracks in metres."""

import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.crs import WGS84, as_area, metric_crs, reproject
from roadgraph.core.errors import InputError
from roadgraph.core.progress import track
from roadgraph.io.tracks_columns import RECORD, to_records
from roadgraph.io.tracks_datum import from_gcj02
from roadgraph.io.tracks_sources import open_tables

#: More fixes than this are sorted through files, and then handled about this many at a time.
BATCH_FIXES = 2_000_000
#: One projection is true to half a percent this far from the middle of the tracks.
REACH_KM = 1000
_BUCKETS = 256
_SAMPLE = 200_000


class Fixes(NamedTuple):
    """Fixes in metres. `seconds` is NaN where unknown; a batch has all the fixes of its vehicles."""

    xy: Array
    seconds: Array
    track: Array
    vehicle: Array


@dataclass(frozen=True)
class TrackFormat:
    """What a file of tracks does not say about itself; `from_tracks` describes the fields."""

    crs: Any = None
    datum: Literal["wgs84", "gcj02"] = "wgs84"
    columns: Mapping[str, Hashable] = field(default_factory=dict)
    within: Any = None


@contextmanager
def open_tracks(source: Any, form: TrackFormat) -> Iterator["Tracks"]:
    """Read tracks. Those too large for memory wait in a private temporary folder until the block ends."""
    if form.datum not in ("wgs84", "gcj02"):
        raise InputError(f"datum must be 'wgs84' or 'gcj02', not {form.datum!r}.")
    with tempfile.TemporaryDirectory(prefix="roadgraph-") as folder:
        yield Tracks(source, form, Path(folder))


class Tracks:
    """Fixes grouped by vehicle, in batches.

    Attributes
    ----------
    crs
        The system of the batches, in true metres.
    count
        The number of fixes read.
    dropped
        Fixes left out so far, by cause.
    folder
        Where the fixes wait, or None if they are in memory.
    """

    def __init__(self, source: Any, form: TrackFormat, folder: Path) -> None:
        self.count, self.dropped = 0, Counter[str]()
        self.folder: Path | None = None
        self._source: CRS | None = None
        self._held: list[Array] = [np.empty(0, RECORD)]
        self._sizes = np.zeros(_BUCKETS, np.int64)
        samples, waiting = [np.empty((0, 2))], 0
        for records in self._read(source, form):
            self._held.append(records)
            waiting += len(records)
            samples.append(records["xy"][:: self.count // _SAMPLE + 1].copy())
            if waiting > BATCH_FIXES:
                self.folder, waiting = folder, 0
                self._spill(folder)
        if self.folder:
            self._spill(folder)
        self._choose_frame(np.concatenate(samples))

    def _read(self, source: Any, form: TrackFormat) -> Iterator[Array]:
        area = None
        for number, (origin, table) in enumerate(track(open_tables(source), "Reading tracks")):
            records, system, named = to_records(table, origin, form.columns, form.crs)
            self.count += len(records)
            x, y = records["xy"].T
            placed = np.isfinite(x + y)
            if system is not None and system.is_geographic:
                placed &= (abs(x) <= 360) & (abs(y) <= 90) & ((x != 0) | (y != 0))
            elif form.datum == "gcj02":
                raise InputError(f"datum='gcj02' applies to degrees, and {origin} is not in degrees.")
            self.dropped["without a possible place"] += len(records) - int(placed.sum())
            records = records if placed.all() else records[placed]
            if form.datum == "gcj02":
                records["xy"] = from_gcj02(records["xy"])
            if not number:
                self._source = system
                if form.within is not None:
                    area = as_area(form.within, system, assume=system and WGS84)
                    shapely.prepare(area)
            records["xy"] = reproject(records["xy"], system, self._source)
            if area is not None:
                inside = shapely.intersects_xy(area, records["xy"])
                if self._source is not None and self._source.is_geographic and area.bounds[2] > 180:
                    inside |= shapely.intersects_xy(area, records["xy"] + (360, 0))
                self.dropped["outside the area"] += len(records) - int(inside.sum())
                records = records[inside]
            yield records

    def _spill(self, folder: Path) -> None:
        """Append the held fixes to the files of their vehicles, keeping their order."""
        records, self._held = np.concatenate(self._held), [np.empty(0, RECORD)]
        bucket = (records["vehicle"] % _BUCKETS).astype(np.uint8)
        sizes = np.bincount(bucket, minlength=_BUCKETS)
        parts = np.split(records.take(np.argsort(bucket, kind="stable")), offsets_of(sizes)[1:-1])
        for number in np.flatnonzero(sizes):
            with (folder / f"{number}.fixes").open("ab") as file:
                file.write(parts[number].tobytes())
        self._sizes += sizes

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

    def batches(self) -> Iterator[Fixes]:
        """Yield every fix once. This can be done only once."""
        for records in self._groups():
            xy = reproject(np.ascontiguousarray(records["xy"]), self._source, self.crs)
            near = np.hypot(*(xy - self._centre).T) < REACH_KM * 1000
            self.dropped[f"over {REACH_KM:,} km from the rest"] += len(xy) - int(near.sum())
            yield Fixes(xy[near], *(records[name][near] for name in ("seconds", "track", "vehicle")))

    def _groups(self) -> Iterator[Array]:
        if self.folder is None:
            records, self._held = np.concatenate(self._held), []
            yield records
            return
        group = offsets_of(self._sizes)[:-1] // BATCH_FIXES
        for number in np.unique(group[self._sizes > 0]):
            files = [
                self.folder / f"{i}.fixes" for i in np.flatnonzero((group == number) & (self._sizes > 0))
            ]
            yield np.concatenate([np.fromfile(file, RECORD) for file in files])
            for file in files:
                file.unlink()
