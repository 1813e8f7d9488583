"""What passed through each cell: the evidence from which the default method finds centrelines.

Between sparse fixes the path is unknown, so each step is drawn in several ways: as a chord, as a
chord weighted by how straight the trip ran there, and round the corner that its neighbours imply.
Every channel is a sum over trips, so tracks can be added batch by batch, in any order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel
from roadgraph.tracks import cells
from roadgraph.tracks.cleaning import distance

if TYPE_CHECKING:
    from roadgraph.tracks.cleaning import Trips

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
_TOTAL_OF = np.array([0, 0, 0, 3, 3, 3, 6, 6, 6, 6, 6, 11])
_PAGE = 32
_BUSIEST = 150.0
_LONGEST_CORNER_M = 500.0
_STEP_CELLS = 8192  # More cells than one step can add, and more pages than _STEP_PAGES.
_STEP_PAGES = 128


class Traffic:
    """Sums of the channels over the visited cells within some bounds.

    Cells are found through pages of 32 x 32 indices, so memory follows the length of the roads
    rather than the extent or the number of fixes.
    """

    def __init__(self, bounds: tuple[float, float, float, float]) -> None:
        west, south, east, north = np.array(bounds) / CELL_M
        margin = _LONGEST_CORNER_M / CELL_M + 2
        self._corner = np.floor([-north - margin, west - margin]).astype(np.int64)
        shape = (np.array([north - south, east - west]) + 2 * margin) // _PAGE + 2
        # Index 0 means "none yet" in both tables, so that untouched memory is never written.
        self._directory = np.zeros(shape.astype(int), np.int32)
        self._pages = np.zeros((1024, _PAGE, _PAGE), np.int32)
        self._places = np.zeros((1 << 17, 2), np.int32)
        self._sums = np.zeros((1 << 17, 4, _WIDTH), np.float32)
        self._used = np.ones(2, np.int64)

    def add(self, trips: Trips) -> None:
        """Draw more trips."""
        uv = trips.xy[:, ::-1] * [-2 / CELL_M, 2 / CELL_M] - 2 * self._corner - 0.5
        trip, done = trips.trip, 0
        while done < len(uv):
            if self._used[0] + _STEP_PAGES >= len(self._pages):
                self._pages = _doubled(self._pages)
            if self._used[1] + _STEP_CELLS >= len(self._sums):
                if len(self._sums) >= MOST_CELLS:
                    raise InputError(
                        f"The tracks cover over {MOST_CELLS * CELL_M**2 / 1e6:,.0f} km2 of ground, too much "
                        "for one run. Take a region at a time with within=."
                    )
                self._places, self._sums = _doubled(self._places), _doubled(self._sums)
            store = self._directory, self._pages, self._places, self._sums, self._used
            done = _draw(uv, trip, done, store)

    def features(self) -> tuple[Array, Array]:
        """Return the sorted keys of the visited cells, and a row of 4 x 12 features for each.

        Totals are logarithms. Where a road is busier than any that the network has seen, its
        whole neighbourhood is scaled down, so that stray fixes stay as faint beside it.
        """
        keys = cells.to_keys(*(self._places[1 : self._used[1]] + self._corner).T)
        order = np.argsort(keys)
        keys, order = keys[order], order + 1
        blocks, parent = cells.coarsen(keys, 4)
        peak = np.full(len(blocks) + 1, _BUSIEST, np.float32)
        np.maximum.at(peak, parent, self._sums[: self._used[1], :, 3].max(axis=1)[order])
        around = cells.neighbours(blocks)
        peak[:-1] = peak[around].max(axis=1)
        level = np.where(around >= 0, peak[around], peak[:-1, None]).mean(axis=1)
        values = _compress(self._sums, order, (_BUSIEST / level)[parent])
        return keys, values.reshape(len(keys), 4 * _WIDTH)


def _doubled(array: Array) -> Array:
    larger = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@kernel
def _compress(sums: Array, order: Array, scale: Array) -> Array:
    values = np.zeros((len(order), 4, _WIDTH), np.float32)
    for i in range(len(order)):
        for part in range(4):
            gain = 0.0
            for channel in range(_WIDTH):
                value = sums[order[i], part, channel]
                if _TOTAL_OF[channel] == channel:
                    gain = 0.5 * np.log(1 + 4 * scale[i] * value) / value if value > 0 else 0.0
                values[i, part, channel] = gain * value
    return values


@kernel
def _draw(uv: Array, trip: Array, first: int, store: Any) -> int:
    """Draw fixes and the steps after them until the store is full; return the next row to draw."""
    _, pages, _, sums, used = store
    ink = np.zeros(_WIDTH, np.float32)
    for i in range(first, len(uv)):
        if used[0] + _STEP_PAGES >= len(pages) or used[1] + _STEP_CELLS >= len(sums):
            return i
        has_before = i > 0 and trip[i - 1] == trip[i]
        has_step = i + 1 < len(uv) and trip[i + 1] == trip[i]
        has_after = i + 2 < len(uv) and trip[i + 2] == trip[i]
        step = _heading(uv, i) if has_step else _heading(uv, i - 1)
        before = _heading(uv, i - 1) if has_before else step
        ink[:] = 0
        axis = (before**2 + step**2) / 2
        ink[0], ink[1], ink[2] = 1, axis.real, axis.imag
        here = complex(uv[i, 1], uv[i, 0])
        _stroke(store, here, here, ink)
        if not has_step:
            continue
        there = complex(uv[i + 1, 1], uv[i + 1, 0])
        after = _heading(uv, i + 1) if has_after else step
        length_m = abs(there - here) * CELL_M / 2
        turn_in = abs(step - before) if has_before else 0.5
        turn_out = abs(after - step) if has_after else 0.5
        stray_m = length_m * (0.02 + 0.25 * np.sqrt(turn_in * turn_out) + 0.03 * (turn_in + turn_out))
        trust, axis = 1 / (1 + (stray_m / 6) ** 2), step**2
        ink[:3] = 0
        ink[3], ink[4], ink[5] = 1, axis.real, axis.imag
        ink[6], ink[7], ink[8] = trust, trust * axis.real, trust * axis.imag
        ink[9], ink[10] = trust * step.real, trust * step.imag
        _stroke(store, here, there, ink)
        crossing = (before.conjugate() * after).imag
        if has_before and has_after and abs(crossing) > 0.3 and length_m > 25:
            out = ((there - here).conjugate() * after).imag / crossing
            back = (before.conjugate() * (there - here)).imag / crossing
            longest = min(1.6 * length_m, _LONGEST_CORNER_M)
            if out > 0 and back > 0 and (out + back) * CELL_M / 2 < longest:
                ink[:] = 0
                ink[11] = 1
                _stroke(store, here, here + out * before, ink)
                _stroke(store, here + out * before, there, ink)
    return len(uv)


@kernel
def _heading(uv: Array, i: int) -> complex:
    """Return the unit vector from a fix to the next, as columns + rows * 1j."""
    return complex(uv[i + 1, 1] - uv[i, 1], uv[i + 1, 0] - uv[i, 0]) / distance(uv, i, i + 1)


@kernel
def _stroke(store: Any, start: complex, end: complex, ink: Array) -> None:
    """Add ink per unit length along a line, or once at a point, shared among the nearest samples."""
    directory, pages, places, sums, used = store
    length = abs(end - start)
    count = int(length) + 1
    share = length / count if length > 0 else 1.0
    for k in range(count):
        at = start + (end - start) * ((k + 0.5) / count)
        top, left = int(at.imag), int(at.real)
        for row in range(top, top + 2):
            for column in range(left, left + 2):
                r, c = row >> 1, column >> 1
                page = directory[r // _PAGE, c // _PAGE]
                if page == 0:
                    page = directory[r // _PAGE, c // _PAGE] = used[0]
                    used[0] += 1
                cell = pages[page, r % _PAGE, c % _PAGE]
                if cell == 0:
                    cell = pages[page, r % _PAGE, c % _PAGE] = used[1]
                    places[cell, 0], places[cell, 1] = r, c
                    used[1] += 1
                weight = np.float32(share * (1 - abs(at.imag - row)) * (1 - abs(at.real - column)))
                part = 2 * (row & 1) + (column & 1)
                for channel in range(_WIDTH):
                    sums[cell, part, channel] += weight * ink[channel]
