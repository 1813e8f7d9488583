"""Clean trips that can be gone through more than once, however many there are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.errors import warn
from roadgraph.core.progress import track
from roadgraph.core.workers import spread
from roadgraph.io.tracks import TrackFormat, Tracks, open_tracks
from roadgraph.tracks.cleaning import Trips, clean

#: Dropping these loses nothing.
_REDUNDANT = ("duplicate", "parked", "crowded", "outside the area")
#: Every real source has a few fixes that are wild or alone; more than this share has a cause.
_USUAL_FAULTS = 0.2
_MARGIN_M = 50.0


class Fleet(Sequence[Trips]):
    """All the trips of a source, as batches of `Trips`.

    Attributes
    ----------
    crs
        The trips' system, in true metres.
    names_vehicles
        Whether the source said which vehicle made each trip.
    footprint
        Their convex hull with a margin, or None if there are no trips.
    facts
        Counts of the fixes read, of those dropped by cause, and of trips.
    """

    def __init__(self, tracks: Tracks, spacing_m: float) -> None:
        self.crs, self.names_vehicles = tracks.crs, tracks.names_vehicles
        self._batches: list[Trips | Path] = []
        hulls, count = [], 0
        for parts in track(tracks.batches(), "Cleaning tracks"):
            cleaned = spread(partial(_clean_part, tracks, spacing_m), parts)
            tracks.dropped += sum((dropped for _, dropped, _ in cleaned), Counter[str]())
            hulls += [hull for trips, _, hull in cleaned if len(trips)]
            if not len(trips := Trips.concat([trips for trips, _, _ in cleaned])):
                continue
            count += len(trips)
            if tracks.folder is None:
                self._batches.append(trips)
            else:
                self._batches.append(file := tracks.folder / f"trips{len(self)}.npz")
                np.savez(file, **vars(trips))
        self.footprint = around(hulls)
        self.facts: dict[str, Any] = {"fixes": tracks.count, "trips": count, "dropped": dict(+tracks.dropped)}
        if count:
            self._warn_of_losses()

    def _warn_of_losses(self) -> None:
        lost = {cause: n for cause, n in self.facts["dropped"].items() if cause not in _REDUNDANT}
        if sum(lost.values()) > _USUAL_FAULTS * self.facts["fixes"]:
            warn(
                f"Many fixes could not be used: {self.summary()}. A trip needs fixes at most 3 minutes and "
                "1.5 km apart. If vehicles are mixed, name the column that tells them apart with columns=."
            )
        elif lost := {cause: n for cause, n in lost.items() if cause not in ("wild", "isolated")}:
            warn("Left out fixes: " + ", ".join(f"{n:,} {cause}" for cause, n in lost.items()) + ".")

    def summary(self) -> str:
        """Say what became of the fixes."""
        causes = "".join(f", {count:,} {cause}" for cause, count in self.facts["dropped"].items())
        return f"{self.facts['fixes']:,} fixes read{causes}; {self.facts['trips']:,} trips left"

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, number: int) -> Trips:  # type: ignore[override]
        if isinstance(batch := self._batches[number], Trips):
            return batch
        with np.load(batch) as stored:
            return Trips(**stored)


def _clean_part(tracks: Tracks, spacing_m: float, buckets: Array) -> tuple[Trips, Counter[str], Any]:
    fixes, far = tracks.load(buckets)
    trips, dropped = clean(fixes, spacing_m=spacing_m)
    return trips, far + dropped, shapely.convex_hull(shapely.linestrings(trips.xy)) if len(trips) else None


def around(shapes: Any) -> Any:
    """Give the convex hull of some shapes with a margin, or None if there are none."""
    if not len(shapes):
        return None
    return shapely.geometrycollections(shapes).convex_hull.buffer(_MARGIN_M, quad_segs=2)


@contextmanager
def open_fleet(source: Any, form: TrackFormat, spacing_m: float) -> Iterator[Fleet]:
    """Read and clean tracks, for use within the block."""
    with open_tracks(source, form) as tracks:
        yield Fleet(tracks, spacing_m)
