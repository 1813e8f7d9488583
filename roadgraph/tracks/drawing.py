"""Draw trips on the grid: the evidence from which the default method finds centrelines.

Between sparse fixes the path is unknown, so each step is drawn in several ways: as a chord, as a
chord weighted by how straight the trip ran there, and round the corner that its neighbours imply.
The grid is drawn a page at a time, which keeps the work in the processor's cache and lets cores
share it without changing any sum. Places are ``column + row * 1j``, counted in samples.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel
from roadgraph.core.workers import shares, spread
from roadgraph.raster.tiles import Arrays
from roadgraph.tracks import cells
from roadgraph.tracks.cleaning import Trips, group_order

CELL_M = 7.5
"""The side of a stored cell. Each holds 2 x 2 samples of every channel."""

SPACING_M = 12.0
"""The least distance between the fixes that the channels expect."""

MOST_CELLS = 1 << 25
"""Some 50,000 km of road, at about 450 bytes a cell."""

CHANNELS = (
    *("fixes", "fixes_cos2", "fixes_sin2"),
    *("chords", "chords_cos2", "chords_sin2"),
    *("trusted", "trusted_cos2", "trusted_sin2", "trusted_cos", "trusted_sin"),
    "corners",
)
_WIDTH = len(CHANNELS)
_PAGE = 64  # Cells a side, so that a row of a page fits the bits of one integer.
_SIDE = 2 * _PAGE
_LONGEST_CORNER_M = 500.0
_STEPS_PER_THREAD = 2000


class _Steps(NamedTuple):
    """For each fix: its place, the step that leaves it, and the corner of that step, or else the place."""

    place: Array
    onward: Array
    corner: Array
    axis: Array
    trust: Array


def check_cells(count: int) -> None:
    """Refuse more cells than one run can hold."""
    if count > MOST_CELLS:
        raise InputError(
            f"The tracks cover over {MOST_CELLS * CELL_M**2 / 1e6:,.0f} km2 of ground, too much for one run. "
            "Take a region at a time with within=."
        )


def draw(trips: Trips) -> Arrays:
    """Give the ``keys`` of the visited cells, in no order, and their (n, 4, 12) ``sums`` of the channels."""
    place = (trips.xy * [2 / CELL_M, -2 / CELL_M] - 0.5).view(complex).ravel()
    steps = _describe(place, trips.starts)
    fix, page_keys = _pages_touched(steps)
    page, pages = pd.factorize(page_keys)
    check_cells(len(pages) * _PAGE // 4)  # Even the emptiest pages hold more than this, on average.
    fix, starts = fix[group_order(page)], offsets_of(np.bincount(page))
    rows, columns = cells.from_keys(pages)
    origin = _SIDE * (columns + rows * 1j)
    borders = [np.searchsorted(starts, part.start) for part in shares(len(fix), _STEPS_PER_THREAD)]
    parts = list(pairwise([*borders, len(pages)]))

    seen = np.zeros((len(pages), _PAGE), np.uint64)
    spread(lambda part: _mark(steps, fix, starts, origin, *part, seen), parts)
    first = offsets_of(np.bitwise_count(seen).sum(axis=1))
    check_cells(first[-1])
    keys, sums = np.empty(first[-1], np.int64), np.empty((first[-1], 4, _WIDTH), np.float32)
    corner = cells.to_keys(rows * _PAGE, columns * _PAGE)
    spread(lambda part: _paint(steps, fix, starts, origin, *part, seen, first, corner, keys, sums), parts)
    return {"keys": keys, "sums": sums}


@kernel
def _describe(place: Array, starts: Array) -> _Steps:
    onward, corner, axis = np.zeros_like(place), place.copy(), np.empty_like(place)
    trust = np.zeros(len(place), np.float32)
    for trip in range(len(starts) - 1):
        first, last = starts[trip], starts[trip + 1] - 1
        before = step = _unit(place[first + 1] - place[first])
        for i in range(first, last):
            onward[i], axis[i] = place[i + 1] - place[i], (before * before + step * step) * 0.5
            after = _unit(place[i + 2] - place[i + 1]) if i + 1 < last else step
            length_m = _length(onward[i]) * CELL_M / 2
            turn_in = _length(step - before) if i > first else 0.5
            turn_out = _length(after - step) if i + 1 < last else 0.5
            stray_m = length_m * (0.02 + 0.25 * np.sqrt(turn_in * turn_out) + 0.03 * (turn_in + turn_out))
            trust[i] = 1 / (1 + (stray_m / 6) ** 2)
            crossing = (before.conjugate() * after).imag
            if first < i < last - 1 and abs(crossing) > 0.3 and length_m > 25:
                out = (onward[i].conjugate() * after).imag / crossing
                back = (before.conjugate() * onward[i]).imag / crossing
                longest_m = min(1.6 * length_m, _LONGEST_CORNER_M)
                if out > 0 and back > 0 and (out + back) * CELL_M / 2 < longest_m:
                    corner[i] += out * before
            before, step = step, after
        axis[last] = step * step
    return _Steps(place, onward, corner, axis, trust)


@kernel
def _length(vector: complex) -> float:
    return float(np.sqrt(vector.real * vector.real + vector.imag * vector.imag))


@kernel
def _unit(vector: complex) -> complex:
    return vector * (1 / _length(vector))


@kernel
def _pages_touched(steps: _Steps) -> tuple[Array, Array]:
    """Pair each fix with the keys of the pages that the box round its step reaches."""
    box, count = np.empty((len(steps.place), 4), np.int32), 0
    for i in range(len(box)):
        a, b, c = steps.place[i], steps.place[i] + steps.onward[i], steps.corner[i]
        box[i, 0] = np.floor(min(a.imag, b.imag, c.imag) / _SIDE)
        box[i, 1] = np.floor((max(a.imag, b.imag, c.imag) + 1) / _SIDE) + 1
        box[i, 2] = np.floor(min(a.real, b.real, c.real) / _SIDE)
        box[i, 3] = np.floor((max(a.real, b.real, c.real) + 1) / _SIDE) + 1
        count += (box[i, 1] - box[i, 0]) * (box[i, 3] - box[i, 2])
    fix, keys, count = np.empty(count, np.int32), np.empty(count, np.int64), 0
    for i in range(len(box)):
        for row in range(box[i, 0], box[i, 1]):
            for column in range(box[i, 2], box[i, 3]):
                fix[count], keys[count] = i, cells.key_of(row, column)
                count += 1
    return fix, keys


@kernel
def _mark(steps: _Steps, fix: Array, starts: Array, origin: Array, low: int, high: int, seen: Array) -> None:
    """Set the bits of the cells that each of some pages will have ink in."""
    for page in range(low, high):
        hit, near = np.zeros((_SIDE + 1, _SIDE + 1), np.uint8), np.empty(_SIDE + 1, np.uint8)
        for i in fix[starts[page] : starts[page + 1]]:
            here, corner = steps.place[i] - origin[page], steps.corner[i] - origin[page]
            _trail(hit, here, 0j)
            _trail(hit, here, steps.onward[i])
            if corner != here:
                _trail(hit, here, corner - here)
                _trail(hit, corner, here + steps.onward[i] - corner)
        for row in range(_PAGE):
            for sample in range(_SIDE + 1):
                near[sample] = hit[2 * row, sample] | hit[2 * row + 1, sample] | hit[2 * row + 2, sample]
            for column in range(_PAGE):
                inked = near[2 * column] | near[2 * column + 1] | near[2 * column + 2]
                seen[page, row] |= np.uint64(inked) << np.uint64(column)


@kernel
def _trail(hit: Array, start: complex, onward: complex) -> None:
    """Flag the top left one of each four samples that `_stroke` would ink."""
    count = int(_length(onward)) + 1
    pace = onward * (1 / count)
    for k in range(count):
        x, y = start.real + 1 + pace.real * (k + 0.5), start.imag + 1 + pace.imag * (k + 0.5)
        if 0 <= x < _SIDE + 1 and 0 <= y < _SIDE + 1:
            hit[np.uint32(y), np.uint32(x)] = 1


@kernel
def _paint(
    steps: _Steps,
    fix: Array,
    starts: Array,
    origin: Array,
    low: int,
    high: int,
    seen: Array,
    first: Array,
    first_key: Array,
    keys: Array,
    sums: Array,
) -> None:
    """Draw some pages, each on a sheet with a margin of one sample, and copy out their visited cells."""
    sheet, single = np.zeros((_SIDE + 2) ** 2 * _WIDTH, np.float32), np.float32
    for page in range(low, high):
        for i in fix[starts[page] : starts[page + 1]]:
            here, corner = steps.place[i] - origin[page], steps.corner[i] - origin[page]
            _stroke(sheet, here, 0j, 0, (single(1), single(steps.axis[i].real), single(steps.axis[i].imag)))
            if steps.onward[i] != 0:
                heading, trust = np.complex64(_unit(steps.onward[i])), steps.trust[i]
                axis = heading * heading
                chord = single(1), axis.real, axis.imag
                trusted = (
                    trust,
                    trust * axis.real,
                    trust * axis.imag,
                    trust * heading.real,
                    trust * heading.imag,
                )
                _stroke(sheet, here, steps.onward[i], 3, chord + trusted)
            if corner != here:
                _stroke(sheet, here, corner - here, 11, (single(1),))
                _stroke(sheet, corner, here + steps.onward[i] - corner, 11, (single(1),))
        cell, out = first[page], sums.reshape(-1)
        for row in range(_PAGE):
            for column in range(_PAGE):
                if seen[page, row] >> np.uint64(column) & np.uint64(1):
                    keys[cell] = first_key[page] + row * cells.ROW + column
                    for half in range(2):
                        to = np.uint64((2 * cell + half) * 2 * _WIDTH)
                        at = np.uint64(((2 * row + half + 1) * (_SIDE + 2) + 2 * column + 1) * _WIDTH)
                        for k in range(np.uint64(2 * _WIDTH)):
                            out[to + k], sheet[at + k] = sheet[at + k], 0
                    cell += 1


@kernel
def _stroke(sheet: Array, start: complex, onward: complex, channel: int, ink: Any) -> None:
    """Add ink per unit length along a line, or once at a point, shared among the nearest samples."""
    length = _length(onward)
    count = int(length) + 1
    pace, share = onward * (1 / count), np.float32(length / count if length > 0 else 1.0)
    right, below = np.uint64(_WIDTH), np.uint64((_SIDE + 2) * _WIDTH)  # Unsigned indices need no check.
    for k in range(count):
        x, y = start.real + 1 + pace.real * (k + 0.5), start.imag + 1 + pace.imag * (k + 0.5)
        if 0 <= x < _SIDE + 1 and 0 <= y < _SIDE + 1:
            east, south = np.float32(x - int(x)), share * np.float32(y - int(y))
            west, north = np.float32(1) - east, share - south
            for j in range(len(ink)):
                at = np.uint64((int(y) * (_SIDE + 2) + int(x)) * _WIDTH + channel + j)
                sheet[at] += north * west * ink[j]
                sheet[at + right] += north * east * ink[j]
                sheet[at + below] += south * west * ink[j]
                sheet[at + below + right] += south * east * ink[j]
