"""Step 2 of the paper: a square grid of which only the visited cells are stored.

A cell is known by one integer key, and a grid is a sorted array of keys. Rows count southwards
from y = 0 and columns eastwards from x = 0, so the grid does not depend on the data's extent.
"""

from __future__ import annotations

import numpy as np
from affine import Affine

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.jit import kernel
from roadgraph.raster.evidence import SparseCells

ROW = 1 << 30
_ZERO = ROW // 2
_MARGIN = 32


def to_keys(rows: Array, columns: Array) -> Array:
    """Pack rows and columns into keys that sort row by row."""
    return (rows.astype(np.int64) + _ZERO) * ROW + columns + _ZERO


@kernel
def key_of(row: int, column: int) -> int:
    """Pack one row and column, inside a kernel."""
    return (row + _ZERO) * ROW + column + _ZERO


@kernel
def place_of(key: int) -> tuple[int, int]:
    """Unpack one key, inside a kernel."""
    return key // ROW - _ZERO, key % ROW - _ZERO


def from_keys(keys: Array) -> tuple[Array, Array]:
    """Unpack keys into rows and columns."""
    return keys // ROW - _ZERO, (keys & ROW - 1) - _ZERO


def keys_at(xy: Array, cell_m: float) -> Array:
    """Return the key of the cell that holds each point."""
    columns, rows = np.floor(xy / [cell_m, -cell_m]).astype(np.int64).T
    return to_keys(rows, columns)


def centres(keys: Array, cell_m: float) -> Array:
    """Return the x and y of each cell's centre (equations 8 and 9)."""
    rows, columns = from_keys(keys)
    return np.column_stack([(columns + 0.5) * cell_m, (rows + 0.5) * -cell_m])


@kernel
def neighbours(keys: Array) -> Array:
    """Index the 3 x 3 block round each cell, row by row, with -1 for a cell that is not stored."""
    table = np.full((len(keys), 9), -1, np.int32)
    for row in range(3):
        j = 0
        for i in range(len(keys)):
            first = keys[i] + (row - 1) * ROW - 1
            while j < len(keys) and keys[j] < first:
                j += 1
            for k in range(j, min(j + 3, len(keys))):
                if keys[k] - first < 3:
                    table[i, 3 * row + keys[k] - first] = k
    return table


def coarsen(keys: Array, factor: int = 2) -> tuple[Array, Array]:
    """Return the keys of a coarser grid, and the index in it of each cell's parent."""
    coarse = (keys // ROW - _ZERO) // factor * ROW + ((keys & ROW - 1) - _ZERO) // factor + key_of(0, 0)
    starts = run_starts(coarse)
    order = np.argsort(coarse := coarse[starts], kind="stable")  # Quick, since it merges sorted rows.
    new, parent = run_starts(coarse[order]), np.empty(len(order), np.int64)
    parent[order] = np.cumsum(new) - 1
    return coarse[order[new]], parent[np.cumsum(starts) - 1]


def as_evidence(rows: Array, columns: Array, values: Array, cell_m: float) -> SparseCells:
    """Place some cells, of which there must be at least one, on a raster with a margin all round."""
    top, left = rows.min() - _MARGIN, columns.min() - _MARGIN
    shape = rows.max() + _MARGIN - top, columns.max() + _MARGIN - left
    transform = Affine(cell_m, 0, left * cell_m, 0, -cell_m, -top * cell_m)
    return SparseCells(rows - top, columns - left, values, shape, transform, None)
