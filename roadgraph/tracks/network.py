"""A small U-Net that runs on the visited cells only, and turns traffic into centrelines.

Every layer gathers some rows for each cell and multiplies them by one matrix, so the network needs
nothing but NumPy. Training runs the same `forward` with torch's version of that layer.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg  # noqa: F401  Kernels multiply with its BLAS, which `_blas` must find loaded.
from threadpoolctl import ThreadpoolController

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.workers import shares, spread
from roadgraph.models.forest import WEIGHTS
from roadgraph.models.storage import load_arrays
from roadgraph.raster.tiles import Arrays, Tiling, map_parts
from roadgraph.tracks import cells
from roadgraph.tracks.drawing import CELL_M, CHANNELS

if TYPE_CHECKING:
    from collections.abc import Callable


WIDTHS = (24, 32, 48, 48)
"""Channels at each level, for cells of 7.5, 15, 30 and 60 m."""

FINE = 3
"""Each cell gives FINE x FINE outputs."""

FINE_M = CELL_M / FINE

PATCH_CELLS = 128
"""The side of a training patch."""

_REACH = 40  # No output depends on a cell that is more rows away than this.
_BAND_CELLS = 600_000
_CHUNK = 128  # Rows gathered at once: they stay in the processor's cache.


@dataclass(frozen=True)
class Level:
    """The cells of one level: their 3 x 3 neighbours, and their link to the next coarser one."""

    around: Array
    children: Array
    """For each coarser cell, its four cells here, or -1."""
    slot: Array
    """For each cell here, its position in the flattened `children`."""


def pyramid(keys: Array) -> list[Level]:
    """Index a grid at each level of the network."""
    levels = []
    for _ in WIDTHS:
        rows, columns = cells.from_keys(keys)
        coarse, parent = cells.coarsen(keys)
        slot = 4 * parent + 2 * (rows & 1) + (columns & 1)
        children = np.full(4 * len(coarse), -1, np.int32)
        children[slot] = np.arange(len(keys))
        levels.append(Level(cells.neighbours(keys), children.reshape(-1, 4), slot))
        keys = coarse
    return levels


def layer_shapes() -> dict[str, tuple[int, int]]:
    """Return the shape of each layer's matrix."""
    shapes = {"stem": (4 * len(CHANNELS), WIDTHS[0]), "last": (9 * WIDTHS[0], WIDTHS[0])}
    for depth, width in enumerate(WIDTHS):
        shapes[f"encode{depth}"] = shapes[f"decode{depth}"] = (9 * width, width)
    for depth, (fine, coarse) in enumerate(pairwise(WIDTHS)):
        shapes[f"down{depth}"], shapes[f"up{depth}"] = (4 * fine, coarse), (coarse, 4 * fine)
    return shapes | {"head": (WIDTHS[0], FINE**2 + 1)}


def forward(x: Any, levels: list[Level], layer: Callable[[str, Any, Any], Any]) -> Any:
    """Return logits for each cell: FINE x FINE of "on a centreline", then one of "near a road".

    The last only helps training.

    `layer(name, x, table)` gathers the rows of `x` that `table` lists, applies a matrix and clips at 0;
    for a table of 3 x 3 neighbours, it then adds `x`. With no table it only applies the matrix.
    """
    x, skips = layer("stem", x, np.arange(len(x), dtype=np.int32)[:, None]), []
    for depth, level in enumerate(levels):
        if depth:
            x = layer(f"down{depth - 1}", x, levels[depth - 1].children)
        x = layer(f"encode{depth}", x, level.around)
        skips.append(x)
    for depth, level in reversed(list(enumerate(levels))):
        skip = skips.pop()
        if depth < len(levels) - 1:
            x = layer(f"up{depth}", x, None).reshape(-1, WIDTHS[depth])[level.slot]
            x += skip
        x = layer(f"decode{depth}", x, level.around)
    return layer("head", layer("last", x, levels[0].around), None)


@cache
def shipped_weights() -> dict[str, Array]:
    """Load the network that was trained on simulated tracks."""
    return {name: w.astype(np.float32) for name, w in load_arrays(WEIGHTS / "track_net.npz")[1].items()}


def predict(keys: Array, features: Array, weights: Arrays, floor: float, tiling: Tiling) -> list[Array]:
    """Give the rows, columns and chances of the fine pixels whose chance of a centreline is over `floor`.

    The work is done in bands of rows, to bound the memory.
    """
    count = -(-len(keys) // _BAND_CELLS)
    bands = []
    for start, stop in pairwise(len(keys) * np.arange(count + 1) // count):
        low, high = np.searchsorted(keys, keys[[start, stop - 1]] + np.array([-1, 1]) * _REACH * cells.ROW)
        bands.append((keys[low:high], features[low:high], start - low, stop - low, weights, floor))
    with _blas().limit(limits=1):  # The matrices are narrow, so our threads share them better than its own.
        found = list(map_parts(_predict_band, bands, count, tiling, "Finding centrelines"))
    return [np.concatenate([band.pop(name) for band in found]) for name in ("rows", "columns", "chances")]


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _predict_band(
    keys: Array, features: Array, start: int, stop: int, weights: Arrays, floor: float
) -> Arrays:
    def layer(name: str, x: Array, table: Array | None) -> Array:
        matrix, bias, least = weights[name], weights[f"{name}_bias"], -np.inf if table is None else 0.0
        table = np.arange(len(x), dtype=np.int32)[:, None] if table is None else table
        y = np.empty((len(table), len(bias)), np.float32)
        chunks = shares(-(-len(table) // _CHUNK), 1 + 100_000 // matrix.size)
        spread(lambda part: _apply(x, table, matrix, bias, least, part.start, part.stop, y), chunks)
        return y

    logits = forward(features, pyramid(keys), layer)[start:stop]
    rows, columns, logits = _pixels_over(keys[start:stop], logits, np.log(floor / (1 - floor)))
    return {"rows": rows, "columns": columns, "chances": 0.5 + 0.5 * np.tanh(logits / 2)}


@kernel
def _pixels_over(keys: Array, logits: Array, floor: float) -> tuple[Array, Array, Array]:
    """List, row by row, the fine pixels whose logit is over `floor`."""
    room = (logits[:, : FINE**2] > floor).sum() + 1
    rows, columns, values = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    first = size = 0
    while first < len(keys):
        row = cells.place_of(keys[first])[0]
        end = int(np.searchsorted(keys, cells.key_of(row, cells.ROW // 2)))
        for down in range(FINE):
            for cell in range(first, end):
                for across in range(FINE):
                    rows[size], columns[size] = (
                        FINE * row + down,
                        FINE * cells.place_of(keys[cell])[1] + across,
                    )
                    values[size] = logits[cell, FINE * down + across]
                    size += values[size] > floor
        first = end
    return rows[:size], columns[:size], values[:size]


@kernel
def _apply(
    x: Array, table: Array, matrix: Array, bias: Array, floor: float, first: int, end: int, y: Array
) -> None:
    """Fill some chunks of `y` with a layer's output. A row that `table` lists as -1 counts as zeros."""
    width, taps, least = x.shape[1], table.shape[1], np.float32(floor)
    gathered = np.empty((_CHUNK, taps, width), np.float32)
    for top in range(first * _CHUNK, end * _CHUNK, _CHUNK):
        out = y[top : top + _CHUNK]
        for i in range(len(out)):
            for tap in range(taps):
                row, present = max(table[top + i, tap], 0), np.float32(table[top + i, tap] >= 0)
                for k in range(width):
                    gathered[i, tap, k] = present * x[row, k]
        np.dot(gathered[: len(out)].reshape(len(out), taps * width), matrix, out)
        for i in range(len(out)):
            for k in range(len(bias)):
                out[i, k] = max(out[i, k] + bias[k], least)
            for k in range(width if taps == 9 else 0):
                out[i, k] += x[top + i, k]
