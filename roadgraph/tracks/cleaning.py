"""Step 1 of the paper: raw fixes become trips with no duplicates, jumps or parked jitter."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel
from roadgraph.io.tracks_checks import LONGEST_GAP_S

if TYPE_CHECKING:
    from roadgraph.io.tracks import Fixes

FASTEST_M_S = 70.0
LONGEST_STEP_M = 1500.0
SHORTEST_TRIP_M = 50.0
STAY_RADIUS_M = 35.0
STAY_S = 120.0


@dataclass(frozen=True)
class Trips:
    """Clean fixes in order of travel. Trip ``i`` is rows ``starts[i]`` to ``starts[i + 1]``."""

    xy: Array
    seconds: Array
    starts: Array
    vehicle: Array
    """One per trip. The trips of a vehicle are adjacent."""

    @classmethod
    def concat(cls, parts: list[Trips]) -> Trips:
        """List the trips of all parts, in order."""
        xy, seconds, counts, vehicle = (
            np.concatenate(each)
            for each in zip(*((p.xy, p.seconds, np.diff(p.starts), p.vehicle) for p in parts), strict=True)
        )
        return cls(xy, seconds, offsets_of(counts), vehicle)

    def __len__(self) -> int:
        return len(self.vehicle)

    @property
    def trip(self) -> Array:
        """The trip of each fix."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def part(self, first: int, end: int) -> Trips:
        """Give a run of the trips, without copying their fixes."""
        starts = self.starts[first : end + 1]
        rows = slice(starts[0], starts[-1])
        return Trips(self.xy[rows], self.seconds[rows], starts - starts[0], self.vehicle[first:end])


def group_order(group: Array) -> Array:
    """Sort by group numbers from 0, keeping the order within each. Small integers sort in linear time."""
    return np.argsort(group.astype(np.min_scalar_type(group.max(initial=0))), kind="stable")


def _in_order(fixes: Fixes) -> Array:
    """Sort by vehicle, track and time."""
    code, tracks = pd.factorize(fixes.track)
    vehicle, rank = np.empty_like(tracks), np.empty(len(tracks), np.int64)
    vehicle[code] = fixes.vehicle
    rank[np.lexsort((tracks, vehicle))] = np.arange(len(tracks))
    order = group_order(code := rank[code])
    _by_time(order, offsets_of(np.bincount(code)), fixes.seconds)
    return order


@kernel
def _by_time(order: Array, starts: Array, seconds: Array) -> None:
    for k in range(len(starts) - 1):
        rows = order[starts[k] : starts[k + 1]]
        times = np.nan_to_num(seconds[rows], nan=np.inf)
        if (times[1:] < times[:-1]).any():
            rows[:] = rows[np.argsort(times, kind="mergesort")]


def clean(fixes: Fixes, *, spacing_m: float) -> tuple[Trips, Counter[str]]:
    """Sort fixes into trips, and count by cause those that were dropped.

    Parameters
    ----------
    fixes
        Whole tracks in metres, in any row order if they have times.
    spacing_m
        A fix this close to the last one kept adds nothing but noise to the heading.
    """
    order = _in_order(fixes)
    xy, seconds, track = fixes.xy.take(order, axis=0), fixes.seconds[order], fixes.track[order]
    track = np.cumsum(run_starts(track)) - 1
    dropped: Counter[str] = Counter()

    def keep(rows: Array, cause: str) -> None:
        nonlocal xy, seconds, track, order
        dropped[cause] += len(rows) - int(rows.sum())
        if not rows.all():
            xy, seconds, track, order = xy.compress(rows, axis=0), seconds[rows], track[rows], order[rows]

    fresh = np.ones(len(xy), bool)
    fresh[1:] = (np.diff(track) != 0) | (np.diff(seconds) > 0) | np.diff(xy, axis=0).any(axis=1)
    keep(fresh, "duplicate")
    timed = ~np.isnan(seconds)
    keep(timed | (np.bincount(track, timed) == 0)[track], "without a time")
    seconds = _usable_times(seconds, track)
    keep(_tame(xy, seconds, track), "wild")
    keep(_moving(xy, seconds, track), "parked")
    _refuse_zigzags(xy, track)
    track = _split(xy, seconds, track)
    keep(_spaced(xy, track, spacing_m), "crowded")
    starts = np.flatnonzero(np.diff(track, prepend=-1))
    span = np.maximum.reduceat(xy, starts) - np.minimum.reduceat(xy, starts)
    keep(np.repeat(np.hypot(*span.T) >= SHORTEST_TRIP_M, np.diff(starts, append=len(xy))), "isolated")
    starts = np.flatnonzero(np.diff(track, prepend=-1))
    return Trips(xy, seconds, np.r_[starts, len(xy)], fixes.vehicle[order[starts]]), +dropped


def _refuse_zigzags(xy: Array, track: Array) -> None:
    """Refuse tracks that mostly leap to and fro, which would draw roads where nobody went."""
    step, within = np.diff(xy, axis=0), track[2:] == track[:-2]
    leap = np.einsum("ij,ij->i", step, step) > STAY_RADIUS_M**2
    leaps = within & leap[1:] & leap[:-1]
    back = leaps & (np.einsum("ij,ij->i", step[1:], step[:-1]) < 0)
    # Points in random order turn back three times in four.
    if back.sum() > max(20, 0.67 * leaps.sum(), 0.5 * within.sum()):
        raise InputError(
            "Consecutive fixes leap to and fro. Either several vehicles are mixed, or the rows are out of "
            'order and have no times. Name the missing column, as in columns={"vehicle": "imei"}.'
        )


def _usable_times(seconds: Array, track: Array) -> Array:
    """Forget times that were cut to the minute or the day, since they give false speeds."""
    ties = (np.diff(seconds) == 0) & (np.diff(track) == 0)
    coarse = ties.sum() > 0.3 * len(ties) and not (seconds % 60 > 0).any()
    return np.full_like(seconds, np.nan) if coarse else seconds


@kernel
def distance(xy: Array, i: int, j: int) -> float:
    """Return the distance between two rows."""
    return float(np.sqrt((xy[i, 0] - xy[j, 0]) ** 2 + (xy[i, 1] - xy[j, 1]) ** 2))


@kernel
def _impossible(xy: Array, seconds: Array, i: int, j: int) -> bool:
    """Tell whether no vehicle could make a step. Clocks may be rounded to the second."""
    step = distance(xy, i, j)
    return bool(step > LONGEST_STEP_M or step > FASTEST_M_S * max(seconds[j] - seconds[i], 1.0))


@kernel
def _tame(xy: Array, seconds: Array, track: Array) -> Array:
    """Flag all but the spikes: fixes far from both neighbours, which agree with each other."""
    keep = np.ones(len(xy), np.bool_)
    before = last = 0
    for i in range(1, len(xy) - 1):
        if track[last] == track[i + 1] and not _impossible(xy, seconds, last, i + 1):
            out, back = distance(xy, last, i), distance(xy, i, i + 1)
            usual = max(distance(xy, last, i + 1), 10.0)
            if track[before] == track[i]:
                usual = max(usual, distance(xy, before, last))
            if i + 2 < len(xy) and track[i + 2] == track[i]:
                usual = max(usual, distance(xy, i + 1, i + 2))
            jumps = _impossible(xy, seconds, last, i) and _impossible(xy, seconds, i, i + 1)
            keep[i] = not (jumps or min(out, back) > 2.5 * usual)
        if keep[i]:
            before, last = last, i
    return keep


@kernel
def _moving(xy: Array, seconds: Array, track: Array) -> Array:
    """Flag all but the stays. Each stay keeps its first and last row, moved to its middle.

    A stay is a run of fixes that keep coming back to their own mean. Without times, it is known
    by the length of its scribble.
    """
    keep = np.ones(len(xy), np.bool_)
    i = 0
    while i < len(xy):
        x, y, count, last, scribble = xy[i, 0], xy[i, 1], 1, i, 0.0
        for j in range(i + 1, len(xy)):
            if track[j] != track[i] or j - last > 3 + min(count // 4, 60):
                break
            if (xy[j, 0] - x) ** 2 + (xy[j, 1] - y) ** 2 < STAY_RADIUS_M**2:
                count += 1
                x, y = x + (xy[j, 0] - x) / count, y + (xy[j, 1] - y) / count
                scribble, last = scribble + distance(xy, last, j), j
        lasted = seconds[last] - seconds[i]
        if count > 3 and (lasted >= STAY_S or (np.isnan(lasted) and scribble > 8 * STAY_RADIUS_M)):
            keep[i + 1 : last] = False
            xy[i, 0], xy[i, 1], xy[last, 0], xy[last, 1] = x, y, x, y
            i = last + 1
        else:
            i += 1 + (last - i) // 8
    return keep


@kernel
def _split(xy: Array, seconds: Array, track: Array) -> Array:
    """Number the trips: a new one starts after a long gap, a long stay or an impossible step."""
    trip = np.zeros(len(xy), np.int64)
    for i in range(1, len(xy)):
        gap = seconds[i] - seconds[i - 1] > LONGEST_GAP_S
        trip[i] = trip[i - 1] + (track[i] != track[i - 1] or gap or _impossible(xy, seconds, i - 1, i))
    return trip


@kernel
def _spaced(xy: Array, trip: Array, spacing_m: float) -> Array:
    keep = np.ones(len(xy), np.bool_)
    last = 0
    for i in range(1, len(xy)):
        keep[i] = trip[i] != trip[last] or distance(xy, last, i) > spacing_m
        if keep[i]:
            last = i
    return keep
