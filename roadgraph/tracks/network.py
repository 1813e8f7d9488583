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

from roadgraph.core.arrays import Array
from roadgraph.models.forest import WEIGHTS
from roadgraph.models.storage import load_arrays
from roadgraph.tracks import cells
from roadgraph.tracks.traffic import CELL_M, CHANNELS

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping


WIDTHS = (32, 48, 64, 64)
"""Channels at each level, for cells of 7.5, 15, 30 and 60 m."""

FINE = 3
"""Each cell gives FINE x FINE outputs."""

FINE_M = CELL_M / FINE

_REACH = 64  # No output depends on a cell that is more rows away than this.
_BAND_CELLS = 150_000
_CHUNK = 1024  # Rows gathered at once: they stay in the processor's cache.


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

    `layer(name, x, table)` gathers the rows of `x` that `table` lists, if any, and applies a matrix.
    """
    x, skips = layer("stem", x, None).clip(min=0), []
    for depth, level in enumerate(levels):
        if depth:
            x = layer(f"down{depth - 1}", x, levels[depth - 1].children).clip(min=0)
        x = x + layer(f"encode{depth}", x, level.around).clip(min=0)
        skips.append(x)
    for depth, level in reversed(list(enumerate(levels))):
        skip = skips.pop()
        if depth < len(levels) - 1:
            x = skip + layer(f"up{depth}", x, None).reshape(-1, WIDTHS[depth])[level.slot]
        x = x + layer(f"decode{depth}", x, level.around).clip(min=0)
    x = x + layer("last", x, levels[0].around).clip(min=0)
    return layer("head", x, None)


@cache
def shipped_weights() -> dict[str, Array]:
    """Load the network that was trained on simulated tracks."""
    return {name: w.astype(np.float32) for name, w in load_arrays(WEIGHTS / "track_net.npz")[1].items()}


def predict(keys: Array, features: Array, weights: Mapping[str, Array]) -> Array:
    """Return the probabilities that `forward` describes, in bands of rows to bound the memory."""

    def layer(name: str, x: Array, table: Array | None) -> Array:
        matrix = weights[name]
        if table is None:
            y = x @ matrix
        else:
            x = np.concatenate([x, np.zeros_like(x[:1])])  # Index -1 finds this row.
            y = np.empty((len(table), matrix.shape[1]), np.float32)
            for start in range(0, len(table), _CHUNK):
                rows = slice(start, start + _CHUNK)
                np.matmul(x.take(table[rows], axis=0).reshape(-1, len(matrix)), matrix, out=y[rows])
        y += weights[f"{name}_bias"]
        return y

    chances = np.empty((len(keys), FINE**2 + 1), np.float32)
    for start in range(0, len(keys), _BAND_CELLS):
        band = keys[start : start + _BAND_CELLS]
        low, high = np.searchsorted(keys, band[[0, -1]] + np.array([-1, 1]) * _REACH * cells.ROW)
        logits = forward(features[low:high], pyramid(keys[low:high]), layer)
        logits = logits[start - low : start - low + len(band)]
        chances[start : start + len(band)] = 0.5 + 0.5 * np.tanh(logits / 2)
    return chances
