"""Step 8 of the paper, on the sorted keys of the key cells: noise removal, closing and thinning."""

from functools import cache

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.paths import label_components
from roadgraph.tracks import cells

SMALLEST_PIECE = 100
#: The nine cells of a cross, as differences of keys.
_CROSS = np.array([0, -2, -1, 1, 2, *(cells.ROW * np.array([-2, -1, 1, 2]))])
#: Columns of `cells.neighbours`, clockwise from north. Bit k of a pattern is neighbour k.
_RING = np.array([1, 2, 5, 8, 7, 6, 3, 0])


def drop_specks(keys: Array, smallest: int = SMALLEST_PIECE) -> Array:
    """Remove the eight-connected pieces of fewer than `smallest` cells."""
    later = cells.neighbours(keys)[:, 5:]
    cell, side = np.nonzero(later >= 0)
    piece = label_components(np.column_stack([cell, later[cell, side]]), len(keys))
    kept: Array = keys[np.bincount(piece)[piece] >= smallest]
    return kept


def close(keys: Array) -> Array:
    """Dilate and then erode with a cross of nine cells."""
    grown = np.unique(keys[:, None] + _CROSS)
    reached, count = np.unique(grown[:, None] + _CROSS, return_counts=True)
    closed: Array = reached[count == len(_CROSS)]
    return closed


def thin(keys: Array) -> Array:
    """Peel to a four-connected skeleton, then turn blocks into triangles and cut triangles' corners.

    The paper gives the two rules as figures, with an unstated threshold on the outer cells. Here a
    cell goes exactly when its neighbours stay joined without it, so no piece or hole is lost.
    """
    ring = cells.neighbours(keys)[:, _RING]
    alive = np.append(np.ones(len(keys), bool), False)
    for rule, safe, sides in _rules():
        while sum(_remove(ring, alive, rule, safe, side) for side in sides):
            pass
    skeleton: Array = keys[alive[:-1]]
    return skeleton


@cache
def _rules() -> list[tuple[Array, Array, tuple[int, ...]]]:
    """Tabulate by pattern of neighbours which cells each rule picks, and when it is safe to remove one."""
    on = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    side, corner, next_side = on[:, ::2], on[:, 1::2], np.roll(on[:, ::2], -1, axis=1)
    # Yokoi's connectivity numbers are 1 where a cell can go without changing the topology.
    simple_4 = (side & ~(corner & next_side)).sum(axis=1) == 1
    simple_8 = (~side & (corner | next_side)).sum(axis=1) == 1
    block, triangle = (side & corner & next_side).any(axis=1), (side & next_side).any(axis=1)
    return [
        (side.sum(axis=1) > 1, simple_4 & simple_8, (0, 4, 2, 6)),
        (block, block & simple_8, (-1,)),
        (triangle, triangle & simple_8, (-1,)),
    ]


@kernel
def _pattern(ring: Array, alive: Array, cell: int) -> int:
    pattern = 0
    for bit in range(8):
        pattern |= alive[ring[cell, bit]] << bit
    return pattern


@kernel
def _remove(ring: Array, alive: Array, rule: Array, safe: Array, side: int) -> int:
    """Apply a rule to the cells that are open on one side (or, for -1, to all); count those removed."""
    exposed = [i for i in range(len(ring)) if alive[i] and (side < 0 or not alive[ring[i, side]])]
    removed = 0
    for cell in [i for i in exposed if rule[_pattern(ring, alive, i)]]:
        alive[cell] = not safe[_pattern(ring, alive, cell)]
        removed += not alive[cell]
    return removed
