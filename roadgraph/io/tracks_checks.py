"""What the fixes themselves say about their columns: mixed vehicles, row numbers and swapped axes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel

#: A track is cut where no fix came for this long, so nothing is read into such a step.
LONGEST_GAP_S = 180.0
_LEAP_M = 50.0
_DEGREE_M = 111_200.0
_SAMPLE = 100_000
_LEAST_STEPS = 30


def has_place(xy: Array, in_degrees: bool) -> Array:
    """Mark the fixes that lie somewhere. A receiver with no fix writes 0, 0 or an impossible angle."""
    x, y = xy.T
    if not in_degrees:
        return np.asarray(np.isfinite(x) & np.isfinite(y))
    return np.asarray((abs(x) <= 360) & (abs(y) <= 90) & ((x != 0) | (y != 0)))


def rough_metres(xy: Array, in_degrees: bool) -> Array:
    """Give points as x + y * 1j in metres, true enough to compare steps; NaN for those with no place."""
    if not (placed := has_place(xy, in_degrees)).all():
        place = np.full(len(xy), np.nan, complex)
        place[placed] = rough_metres(xy[placed], in_degrees)
        return place
    x, y = xy.T
    if not in_degrees:
        return np.asarray(x + y * 1j)
    lon, lat = np.quantile(xy[:: len(xy) // 1000 + 1], 0.5, axis=0, method="lower") if len(xy) else (0, 0)
    return np.asarray((((x - lon + 180) % 360 - 180) * np.cos(np.radians(lat)) + y * 1j) * _DEGREE_M)


def numbers_rows(ids: pd.Series, place: Array, seconds: Array) -> bool:
    """Tell whether a column called ``id`` or the like numbers the fixes, and not what made them."""
    codes, unique = pd.factorize(ids)
    changes, steps = np.diff(codes) != 0, np.nan_to_num(abs(np.diff(place)))
    if 2 * changes.sum() <= len(changes):
        return False
    apart = np.median(steps[changes])
    if 2 * len(unique) > len(ids):
        # One poll of a fleet lists each vehicle once too, but far apart and all at about the same time.
        return not (apart > 4 * _LEAP_M and np.ptp(seconds) < min(len(changes), LONGEST_GAP_S) / 2)
    order = np.lexsort((seconds, codes))
    own = abs(np.diff(place[order]))[np.diff(codes[order]) == 0]
    return not (own > 0).any() or bool(apart < np.median(own[own > 0]))


def refuse_mixed(unused: pd.DataFrame, origin: str, place: Array, seconds: Array, track: Array) -> None:
    """Refuse a table if one of its `unused` columns parts fixes that would be joined into one track.

    That is so if the track leaps wherever the column's value changes, while the fixes of each value
    follow on smoothly. No column that describes one vehicle's state does that, unless it marks fixes
    that have no place or stand still, as at a cell tower; so those are no evidence.
    """
    order, verdicts = None, {}
    for name, column in unused.items():
        head = column.head(200).dropna()
        if column.dtype.kind in "mM" or (column.dtype.kind == "f" and (head % 1 != 0).any()):
            continue
        try:
            codes, unique = pd.factorize(column, use_na_sentinel=False)
        except (TypeError, NotImplementedError):  # Lists and dictionaries are no ids.
            continue
        if not 1 < len(unique) <= len(codes) / 2:
            continue
        if order is None:
            order = np.lexsort((seconds, track))
            order = order[~np.isnan(place)[order]]
        changes, leaps = _leaps(order, codes, len(unique), place, seconds, track)
        if leaps > changes / 2 and (leaps >= 3 or np.isnan(seconds).all()):
            verdicts[name] = leaps
    if verdicts:
        name = max(verdicts, key=verdicts.__getitem__)
        raise InputError(
            f"{origin} seems to mix several vehicles or trips: the fixes leap wherever column {name!r} "
            f'changes. Pass columns={{"vehicle": {name!r}}} or --column vehicle={name}, or the same with '
            '"trip". If it is neither, pass columns={"vehicle": None} or --column vehicle=.'
        )


@kernel
def _leaps(
    order: Array, codes: Array, count: int, place: Array, seconds: Array, track: Array
) -> tuple[int, int]:
    """Count the steps at which the code changes, and those far faster than either code's own steps."""
    pace, last = np.full(len(codes), -1.0), np.full(count, -1)
    for row in order:
        before, last[codes[row]] = last[codes[row]], row
        if before >= 0 and track[before] == track[row] and not seconds[row] - seconds[before] > LONGEST_GAP_S:
            own = abs(place[row] - place[before]) / np.fmax(seconds[row] - seconds[before], 1.0)
            pace[row], pace[before] = np.fmax(pace[row], own), np.fmax(pace[before], own)
    changes = leaps = 0
    for k in range(1, len(order)):
        a, b = order[k - 1], order[k]
        joined = track[a] == track[b] and not seconds[b] - seconds[a] > LONGEST_GAP_S
        if joined and codes[a] != codes[b] and pace[a] != 0 and pace[b] != 0:
            reach = _LEAP_M + 3 * max(pace[a], pace[b]) * np.fmax(seconds[b] - seconds[a], 1.0)
            changes += 1
            leaps += min(pace[a], pace[b]) > 0 and abs(place[b] - place[a]) > reach
    return changes, leaps


def refuse_swapped(records: Array, reported: Mapping[str, Array], origin: str) -> None:
    """Refuse degrees whose steps fit the `reported` ``heading`` or ``speed`` only with x and y exchanged.

    Exchanging them mirrors every heading. It also stretches steps east against steps north, which
    shows against a speed in any unit. Either may clear the table: some headings count from the east.
    """
    track, parts = records["track"], np.uint64(len(records) // _SAMPLE + 1)
    rows = np.flatnonzero(track % parts == track[:1] % parts)[: 2 * _SAMPLE]
    rows = rows[has_place(records["xy"][rows], True)]
    rows = rows[np.lexsort((records["seconds"][rows], track[rows]))]
    xy, elapsed = records["xy"][rows], np.diff(records["seconds"][rows])
    if not len(rows) or np.median(abs(xy[:, 0])) > 90:
        return
    steps = np.diff([rough_metres(xy, True), rough_metres(xy[:, ::-1], True)])
    usable = (np.diff(track[rows]) == 0) & ~(elapsed > 60) & (abs(steps) > 3).all(axis=0)
    against = []
    for role, values in reported.items():
        misfit = _heading_misfit if role == "heading" else _speed_misfit
        given, swapped = misfit(steps[:, usable], elapsed[usable], values[rows][1:][usable])
        if swapped - given > 1 + given:
            return
        if given - swapped > 1 + swapped:
            against.append(role)
    if against:
        role = against[0]
        raise InputError(
            f"In {origin}, longitude and latitude seem swapped: only then do the steps between fixes fit "
            f'their {role}. Exchange them, as in columns={{"x": "lat", "y": "lon"}}. If it is the {role} '
            f'that is wrong, pass columns={{"{role}": None}} or --column {role}=.'
        )


def _heading_misfit(steps: Array, _: Array, heading: Array) -> Array:
    """Give the usual angle between each row of steps and the compass, in units of 15 degrees."""
    known = (heading > 0) & (heading <= 360)  # Receivers write 0 or -1 for none.
    if known.sum() < _LEAST_STEPS or np.ptp(heading[known]) < 90:  # Or these are codes, or radians.
        return np.zeros(2)
    angle = np.angle(steps[:, known] * np.exp(1j * np.radians(heading[known] - 90)), deg=True)
    return np.asarray(np.median(abs(angle), axis=1) / 15)


def _speed_misfit(steps: Array, elapsed: Array, speed: Array) -> Array:
    """Give how far steps north and steps east differ beside their reported speed, in units of 10%."""
    known = (elapsed > 0) & (speed > 0) & np.isfinite(speed)
    gaps = np.zeros(2)
    for reading, step in enumerate(steps[:, known]):
        ratio, north = np.log(abs(step) / (speed * elapsed)[known]), abs(step.imag) / abs(step)
        if min((north > 0.87).sum(), (north < 0.5).sum()) < _LEAST_STEPS:
            return np.zeros(2)
        gaps[reading] = abs(np.median(ratio[north > 0.87]) - np.median(ratio[north < 0.5])) / 0.1
    return gaps
