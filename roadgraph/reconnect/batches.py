"""Work on a graph's tips in batches of neighbours, on every core."""

from collections.abc import Callable

import numpy as np

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.nearest import z_order
from roadgraph.core.workers import Result, shares, spread
from roadgraph.raster.evidence import Evidence, Patch, Window
from roadgraph.reconnect.roads import Roads
from roadgraph.reconnect.weak_paths import tile_m, window_around

#: The fewest tips that are worth a thread, and the most that are worked on at once.
_LEAST_TIPS, _MOST_TIPS = 500, 4000
#: Evidence is read a region at a time, of this many tiles square.
_REGION_TILES = 3


def in_batches(
    job: Callable[[Array, Evidence | None], Result],
    roads: Roads,
    tips: Array,
    evidence: Evidence | None,
    reach_m: float,
) -> list[Result]:
    """Do a job on each batch, with the evidence within reach of it in memory."""
    tips = tips[np.argsort(z_order(roads.tip_xy[tips]), kind="stable")]
    if evidence is None or not len(tips):
        count = max(len(shares(len(tips), _LEAST_TIPS)), -(-len(tips) // _MOST_TIPS))
        return spread(lambda batch: job(batch, evidence), np.array_split(tips, count))

    def with_pixels(batch: Array) -> Result:
        xy = roads.tip_xy[batch]
        (west, south), (east, north) = xy.min(axis=0) - reach_m, xy.max(axis=0) + reach_m
        corners = np.array([(west, south), (west, north), (east, south), (east, north)])
        return job(batch, _Held(evidence, window_around(evidence, evidence.to_pixels(corners, roads.crs))))

    tile = np.floor(roads.tip_xy[tips] / tile_m(evidence))
    region = (tile - tile.min(axis=0)) // _REGION_TILES @ [1, 1j]
    order = np.argsort(region, kind="stable")
    batches = np.split(tips[order], np.flatnonzero(run_starts(region[order]))[1:])
    return spread(with_pixels, sorted(batches, key=len, reverse=True))  # The cores then finish together.


class _Held(Evidence):
    """Evidence of which one window is in memory."""

    def __init__(self, evidence: Evidence, window: Window) -> None:
        self.shape, self.transform, self.crs = evidence.shape, evidence.transform, evidence.crs
        self.pixel_size = evidence.pixel_size
        self._evidence, self._window, self._patch = evidence, window, evidence.read(window)

    def read(self, window: Window) -> Patch:
        part, (levels, valid) = window.inside(self._window), self._patch
        if min(part) < 0 or part.bottom > levels.shape[0] or part.right > levels.shape[1]:
            return self._evidence.read(window)
        return Patch(levels[part.slices], None if valid is None else valid[part.slices])

    def identity(self) -> str:
        return self._evidence.identity()
