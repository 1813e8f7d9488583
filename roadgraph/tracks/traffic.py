"""What passed through each cell, added up over batches of trips, and scaled for the network."""

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.workers import shares, spread
from roadgraph.tracks import cells
from roadgraph.tracks.drawing import CHANNELS, check_cells

_WIDTH = len(CHANNELS)
#: The channels that are totals, and for each channel the one of these by which it is scaled.
_TOTALS, _TOTAL_OF = (0, 3, 6, 11), (0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 3)
_BUSIEST = 150.0
_CHUNK = 8192


class Traffic:
    """Sums of the channels over the visited cells. Memory follows the roads, and not the number of fixes."""

    def __init__(self) -> None:
        self._keys, self._rows = np.empty(0, np.int64), np.empty(0, np.int64)
        self._sums = np.empty((0, 4, _WIDTH), np.float32)

    def add(self, keys: Array, sums: Array) -> None:
        """Add what `draw` gave for a batch."""
        order, count = np.argsort(keys), len(self._keys)
        keys = keys[order]
        if not count:
            self._keys, self._rows, self._sums = keys, order, np.require(sums, requirements=["C", "W"])
            return
        at = np.searchsorted(self._keys, keys)
        new = self._keys.take(at, mode="clip") != keys
        check_cells(total := count + int(new.sum()))
        if total > len(self._sums):
            held, self._sums = self._sums[:count], np.zeros((total * 3 // 2, 4, _WIDTH), np.float32)
            self._sums[:count] = held
        rows = np.empty(len(keys), np.int64)
        rows[order] = np.where(new, count + np.cumsum(new) - 1, self._rows.take(at, mode="clip"))
        self._keys = np.insert(self._keys, at[new], keys[new])
        self._rows = np.insert(self._rows, at[new], np.arange(count, total))
        spread(lambda part: _add(self._sums, rows[part], sums[part]), shares(len(rows), _CHUNK))

    def features(self) -> tuple[Array, Array]:
        """Return the sorted keys of the visited cells, and a row of 4 x 12 features for each.

        Totals are logarithms. Where a road is busier than any that the network has seen, its
        whole neighbourhood is scaled down, so that stray fixes stay as faint beside it.
        """
        blocks, parent = cells.coarsen(self._keys, 4)
        peak = np.full(len(blocks) + 1, _BUSIEST, np.float32)
        _raise_to_chords(peak, parent, self._sums, self._rows)
        around = cells.neighbours(blocks)
        peak[:-1] = peak[around].max(axis=1)
        scale = 4 * _BUSIEST / np.where(around >= 0, peak[around], peak[:-1, None]).mean(axis=1)
        values = np.empty((len(self._keys), 4, _WIDTH), np.float32)

        def compress(start: int) -> None:
            part = slice(start, start + _CHUNK)
            totals = _gather(self._sums, self._rows[part], scale[parent[part]], values[part])
            _rescale(values[part], np.log1p(totals, out=totals))

        spread(compress, range(0, len(values), _CHUNK))
        return self._keys, values.reshape(len(values), 4 * _WIDTH)


@kernel
def _add(sums: Array, rows: Array, more: Array) -> None:
    flat, added = sums.reshape(-1, 4 * _WIDTH), more.reshape(-1, 4 * _WIDTH)
    for i in range(len(rows)):
        for k in range(4 * _WIDTH):
            flat[rows[i], k] += added[i, k]


@kernel
def _raise_to_chords(peak: Array, parent: Array, sums: Array, rows: Array) -> None:
    for i in range(len(rows)):
        for part in range(4):
            peak[parent[i]] = max(peak[parent[i]], sums[rows[i], part, _TOTALS[1]])


@kernel
def _gather(sums: Array, rows: Array, scale: Array, values: Array) -> Array:
    """Copy some rows to `values`, and give their scaled totals."""
    totals = np.empty((len(rows), 4, len(_TOTALS)), np.float32)
    for i in range(len(rows)):
        for part in range(4):
            for channel in range(_WIDTH):
                values[i, part, channel] = sums[rows[i], part, channel]
            for k in range(len(_TOTALS)):
                totals[i, part, k] = scale[i] * values[i, part, _TOTALS[k]]
    return totals


@kernel
def _rescale(values: Array, logarithms: Array) -> None:
    """Scale each group of channels so that its total becomes half of its logarithm."""
    for i in range(len(values)):
        for part in range(4):
            for k in range(len(_TOTALS)):
                logarithms[i, part, k] /= max(np.float32(2) * values[i, part, _TOTALS[k]], np.float32(1e-30))
            for channel in range(_WIDTH):
                values[i, part, channel] *= logarithms[i, part, _TOTAL_OF[channel]]
