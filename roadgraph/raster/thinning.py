"""Thin one tile of evidence to a skeleton, touching only the road pixels.

Every step is local and takes no account of where the tile lies, so a tile read with enough margin
gives exactly the pixels that the whole raster would.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel
from roadgraph.raster.evidence import Evidence, Window
from roadgraph.raster.tiles import MAX_HALO, Arrays

#: Centres are stored as offsets from their pixel's, in this many steps to the pixel.
SHIFT_STEPS = 32
_WIDEST_RADIUS_PX = 127
_SPECK_PX = 5
#: A weak pixel is road only if it stands above the ground this far to either side.
_RIDGE_M = 5.0
_RIDGE_RISE = 1.5
#: The eight neighbours, anticlockwise from the east, as (row, column).
NEIGHBOURS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])


@dataclass(frozen=True)
class Thin:
    """The tile task: threshold, fill pinholes, thin, and measure the road at each remaining pixel.

    Its result holds, per skeleton pixel, ``key`` (row * columns + column), ``level``, ``width`` in
    metres and ``shift`` to the road's centre; ``road_pixels``, how many there were before thinning;
    and ``covered``, the tile's pixels with data as bits, if it has any without.
    """

    strong: int
    weak: int
    hole_m2: float
    pixel_size: tuple[float, float]

    def __call__(self, evidence: Evidence, window: Window) -> Arrays:
        """Thin the window, reading a wider margin if its roads turn out to be wide."""
        pixel_m = float(np.sqrt(self.pixel_size[0] * self.pixel_size[1]))
        hole = min(int(self.hole_m2 / pixel_m**2), 2500)
        hole_reach, ridge = 2 * int(np.sqrt(hole)) + 2, min(max(round(_RIDGE_M / pixel_m), 2), 50)
        local = 2 * hole_reach + ridge + 6
        halo = local + 32
        while True:
            outer = window.grown(halo, evidence.shape)
            levels, valid = evidence.read(outer)
            road, pixels = _threshold(levels, self.strong, self.weak, ridge)
            if hole:
                pixels = np.concatenate([pixels, _fill_holes(road, pixels, hole, hole_reach)])
            rounds = _thin(road, pixels, _deletable(), MAX_HALO - local)
            if rounds >= MAX_HALO - local:
                raise InputError(
                    f"The mask has a solid area hundreds of pixels wide near row {window.top}, column "
                    f"{window.left}. Roads must be bright on a dark ground: is the mask inverted?"
                )
            if rounds + local <= halo or outer == evidence.whole:
                break
            halo = min(max(2 * halo, rounds + local), MAX_HALO)

        core = window.inside(outer)
        row, column = np.divmod(pixels[road.ravel()[pixels] & 1 == 1], road.shape[1])
        inside = (row > core.top) & (row <= core.bottom) & (column > core.left) & (column <= core.right)
        row, column = row[inside], column[inside]
        width, shift = _measure(road, row, column, *_rings(*self.pixel_size), *self.pixel_size)
        row, column = row - 1, column - 1
        key = (row + outer.top) * evidence.shape[1] + column + outer.left
        result = {"key": key, "level": levels[row, column], "width": width, "shift": shift}
        result["road_pixels"] = np.array(np.count_nonzero(road[1:-1, 1:-1][core.slices]))
        if valid is not None and not (covered := _without_specks(valid)[core.slices]).all():
            result["covered"] = np.packbits(covered, axis=1)
        return result


def _without_specks(valid: Array) -> Array:
    """Count stray no-data pixels as covered; each would otherwise be a border at which roads may end."""
    import cv2

    square = np.ones((_SPECK_PX, _SPECK_PX), np.uint8)
    return np.asarray(cv2.morphologyEx(valid.astype(np.uint8), cv2.MORPH_CLOSE, square))


def thin(mask: Array) -> Array:
    """Thin a boolean array by Guo and Hall's (1989) parallel algorithm, which keeps every ring and link.

    Examples
    --------
    >>> thin(np.ones((3, 7), bool)).astype(int)
    array([[0, 0, 0, 0, 0, 0, 0],
           [0, 1, 1, 1, 1, 1, 0],
           [0, 0, 0, 0, 0, 0, 0]])
    """
    road, pixels = _threshold(np.asarray(mask, bool).view(np.uint8), 1, 1, 0)
    _thin(road, pixels, _deletable(), 2 * sum(road.shape))
    return np.asarray(road[1:-1, 1:-1] & 1, bool)


def _threshold(levels: Array, strong: int, weak: int, ridge: int) -> tuple[Array, Array]:
    """Give the road as 0 and 1 inside a border of zeros, and the flat positions of the ones."""
    road = np.zeros((levels.shape[0] + 2, levels.shape[1] + 2), np.uint8)
    np.greater_equal(levels, min(weak, strong), out=road[1:-1, 1:-1].view(bool))
    pixels = np.flatnonzero(road.view(bool))
    if weak < strong:
        pixels = _keep_ridges(road, pixels, np.require(levels, requirements=["C", "W"]), strong, ridge)
    return road, pixels


@kernel
def _keep_ridges(road: Array, pixels: Array, levels: Array, strong: int, reach: int) -> Array:
    """Drop weak pixels that are only the flank of a road, or the valley between two."""
    rows, columns = levels.shape
    kept = row = 0
    for pixel in pixels:
        while pixel >= (row + 2) * (columns + 2):
            row += 1
        column = pixel - (row + 1) * (columns + 2) - 1
        level = levels[row, column]
        keep = level >= strong
        for direction in range(0 if keep else 4):
            step = int(reach * 0.71 + 0.5) if direction & 1 else reach
            down, across = NEIGHBOURS[direction, 0] * step, NEIGHBOURS[direction, 1] * step
            ground = 0
            for side in (-1, 1):
                r, c = row + side * down, column + side * across
                ground = max(ground, levels[min(max(r, 0), rows - 1), min(max(c, 0), columns - 1)])
            keep |= level >= _RIDGE_RISE * ground
        road[row + 1, column + 1] = keep
        pixels[kept] = pixel
        kept += keep
    return pixels[:kept]


@kernel
def _fill_holes(road: Array, pixels: Array, most: int, reach: int) -> Array:
    """Fill enclosed patches of at most `most` pixels, each flooded from its first; list what was filled."""
    flat, (rows, columns) = road.ravel(), road.shape
    patch, filled = np.empty(most + 4, np.int64), [0][:0]
    for above in pixels:
        start = above + columns
        if flat[start] or not flat[start - 1]:
            continue
        top, left = divmod(start, columns)
        patch[0], flat[start], size, done, enclosed = start, 2, 1, 0, True
        while enclosed and done < size:
            pixel = patch[done]
            done += 1
            row, column = divmod(pixel, columns)
            enclosed = (
                size <= most
                and row < min(top + reach, rows - 1)
                and max(left - reach, 0) < column < min(left + reach, columns - 1)
            )
            for other in (pixel - columns, pixel + 1, pixel - 1, pixel + columns):
                if enclosed and not flat[other]:
                    patch[size], flat[other], enclosed = other, 2, other > start
                    size += 1
        for k in range(size):
            flat[patch[k]] = 0
            if enclosed:
                filled.append(patch[k])
    for pixel in filled:
        flat[pixel] = 1
    return np.array(filled)


@cache
def _deletable() -> Array:
    """Tabulate Guo and Hall's conditions for both half-steps and all 256 neighbourhoods."""
    x = (np.arange(256)[:, None] >> np.arange(10) % 8 & 1).astype(bool).T
    crossings = sum(~x[i] & (x[i + 1] | x[i + 2]) for i in (0, 2, 4, 6))
    count = np.min([(x[turn:8:2] | x[turn + 1 : 9 : 2]).sum(axis=0) for turn in (0, 1)], axis=0)
    simple = (crossings == 1) & (count >= 2) & (count <= 3)
    return np.array([simple & ~((x[1] | x[2] | ~x[7]) & x[0]), simple & ~((x[5] | x[6] | ~x[3]) & x[4])])


@kernel
def _thin(road: Array, pixels: Array, deletable: Array, most: int) -> int:
    """Thin in place; return the number of half-steps.

    Bit 0 of a pixel says that it remains, bits 1 and 2 for how many more half-steps it is worth
    testing, and bit 3 that it was road. Only pixels on the shrinking border are ever visited.
    """
    flat, w = road.ravel(), np.uint64(road.shape[1])
    one = np.uint64(1)  # Unsigned indices spare numba a test for negative ones.
    queue, doomed = np.empty(len(pixels) + 1, np.uint64), np.empty(len(pixels) + 1, np.uint64)
    size = rounds = 0
    for pixel in pixels:
        p = np.uint64(pixel)
        border = flat[p - one] & flat[p + one] & flat[p - w] & flat[p + w] & 1 == 0
        flat[p], queue[size] = 9 + 4 * border, p
        size += border
    while size and rounds < most:
        table, kept, deaths = deletable[rounds & 1], 0, 0
        for k in range(size):
            p = queue[k]
            code = (flat[p + one] & 1) | (flat[p - w + one] & 1) << 1 | (flat[p - w] & 1) << 2
            code |= (flat[p - w - one] & 1) << 3 | (flat[p - one] & 1) << 4 | (flat[p + w - one] & 1) << 5
            code |= (flat[p + w] & 1) << 6 | (flat[p + w + one] & 1) << 7
            dies = table[np.uint64(code)]
            flat[p] -= 2
            doomed[deaths] = queue[kept] = p
            deaths += dies
            kept += (not dies) & (flat[p] & 6 != 0)
        size = kept
        for k in range(deaths):
            flat[doomed[k]] = 8
        for k in range(deaths):
            p = doomed[k]
            for q in (p - w - one, p - w, p - w + one, p - one, p + one, p + w - one, p + w, p + w + one):
                state = flat[q]
                queue[size] = q
                size += state == 9
                flat[q] = 13 if state & 1 else state
        rounds += 1
    return rounds


@cache
def _rings(across: float, down: float) -> tuple[Array, Array]:
    """List (column, row) steps to the pixels around one, nearest first, and their lengths in metres."""
    side = np.arange(-_WIDEST_RADIUS_PX, _WIDEST_RADIUS_PX + 1)
    steps = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    metres = np.hypot(steps[:, 0] * across, steps[:, 1] * down)
    order = np.argsort(metres, kind="stable")[1:]
    return steps[order], metres[order]


@kernel
def _measure(
    road: Array, rows: Array, columns: Array, steps: Array, metres: Array, across: float, down: float
) -> tuple[Array, Array]:
    """Find the nearest verge and the one opposite: their gap is the width, and between them the centre."""
    width, shift = np.empty(len(rows), np.float32), np.zeros((len(rows), 2), np.int8)
    slack = 2.5 * max(across, down)
    for k in range(len(rows)):
        near = far = -1
        nx = ny = 0.0
        for i in range(len(steps)):
            if near >= 0 and metres[i] > metres[near] + slack:
                break
            row, column = rows[k] + steps[i, 1], columns[k] + steps[i, 0]
            if 0 <= row < road.shape[0] and 0 <= column < road.shape[1] and road[row, column]:
                continue
            x, y = steps[i, 0] * across, steps[i, 1] * down
            if near < 0:
                near, nx, ny = i, x / metres[i], y / metres[i]
            elif x * nx + y * ny < -0.75 * metres[i]:
                far = i
                break
        a = metres[near]
        b = metres[far] if far >= 0 else a
        width[k] = a + b - max(abs(nx) * across, abs(ny) * down)  # A verge lies half a pixel inside.
        shift[k, 0] = round((a - b) / 2 * nx / across * SHIFT_STEPS)
        shift[k, 1] = round((a - b) / 2 * ny / down * SHIFT_STEPS)
    return width, shift
