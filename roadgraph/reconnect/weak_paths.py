"""Least-cost paths from dead ends through evidence that was too weak to trace."""

import numpy as np

from roadgraph.core.arrays import Array, expand, offsets_of, run_starts
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.paths import heap_pop, heap_push
from roadgraph.raster.evidence import Evidence, Window
from roadgraph.reconnect.candidates import snapped
from roadgraph.reconnect.links import KINDS, Links
from roadgraph.reconnect.roads import Roads

#: Paths are searched on a grid of this size, or of the evidence's pixels if those are larger.
CELL_M = 2.0
#: A metre costs 1 / sqrt(p + _FLOOR), and a search stops at _BUDGET for each metre of the longest gap.
_FLOOR, _BUDGET = 0.004, 4.0
_PATHS_PER_TIP = 2
_STEPS = np.array([(r, c) for r in range(-2, 3) for c in range(-2, 3) if np.gcd(r, c) == 1])


def tile_m(evidence: Evidence) -> float:
    """Give the side of the squares whose tips are searched on one grid."""
    return min(512 * max(CELL_M, evidence.resolution_m), 1280 * evidence.resolution_m)


def window_around(evidence: Evidence, pixels: Array) -> Window:
    """Give the window of the evidence, never empty, that comes nearest to holding these positions."""
    size = np.array(evidence.shape[::-1])
    low = np.floor(pixels.min(axis=0)).clip(0, size - 1)
    (left, top), (right, bottom) = low, np.ceil(pixels.max(axis=0)).clip(low + 1, size)
    return Window(int(top), int(left), int(bottom), int(right))


def path_candidates(roads: Roads, tips: Array, evidence: Evidence, max_gap_m: float) -> Links:
    """Follow the evidence forwards from each tip to the first roads that it reaches."""
    cell = max(CELL_M, evidence.resolution_m)
    tips = tips[_fades(roads, tips, evidence)]
    tile = np.floor(roads.tip_xy[tips] / tile_m(evidence)) @ [1, 1j]
    order = np.argsort(tile, kind="stable")
    groups = np.split(tips[order], np.flatnonzero(run_starts(tile[order])))[1:]
    found = [_search_tile(roads, group, evidence, cell, max_gap_m) for group in groups]
    nothing = np.empty(0, np.int64)
    tip, counts, coords = map(np.concatenate, zip((nothing, nothing, np.empty((0, 2))), *found, strict=True))
    lines = Lines(coords, offsets_of(counts))

    hits = roads.index.nearest(lines.last)
    at_tip = roads.tip_at[roads.ends[hits.line, (hits.along > roads.lines.length[hits.line] / 2) * 1]] >= 0
    along = snapped(roads, hits.line, hits.along, np.where(at_tip, 3, 1.5) * cell)
    lines = _smoothed(lines.with_ends(roads.tip_xy[tip], roads.lines.interpolate(hits.line, along)), cell)
    links = Links(lines, np.full(len(tip), KINDS.index("path")), tip, hits.line, along)
    return links.take(
        (lines.length > 3 * cell) & (lines.length <= max_gap_m) & (links.other_tip(roads) != tip)
    )


def _fades(roads: Roads, tips: Array, evidence: Evidence) -> Array:
    """Mark the tips with some weak evidence ahead. A binary mask has none."""
    turns = np.exp(1j * np.radians([-70, -35, 0, 35, 70]))
    ahead = (roads.tip_heading[tips] @ [1, 1j])[:, None] * np.concatenate([6 * turns, 12 * turns])
    xy = roads.tip_xy[tips, None] + np.stack([ahead.real, ahead.imag], axis=2)
    values = evidence.sample(xy.reshape(-1, 2), roads.crs).reshape(ahead.shape)
    return np.asarray(((values > 0.01) & (values < 0.9)).any(axis=1))


def _search_tile(
    roads: Roads, tips: Array, evidence: Evidence, cell: float, reach_m: float
) -> tuple[Array, Array, Array]:
    """Give the tip, the number of points and the points of each path from these neighbouring tips."""
    import cv2

    xy = roads.tip_xy[tips]
    low = np.floor((xy.min(axis=0) - reach_m) / cell) * cell
    shape = tuple(((xy.max(axis=0) + reach_m - low) / cell).astype(int) + 1)
    # Over one tile, any projection is as good as affine.
    origin, *steps = evidence.to_pixels(
        low + cell * (np.array([(0, 0), (100, 0), (0, 100)]) + 0.5), roads.crs
    )
    across, up = (steps - origin) / 100
    corners = origin + np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * shape @ [across, up]
    window = window_around(evidence, corners)
    origin += 1e-6 - np.array([window.left, window.top])  # A cell's centre often lies on a pixel's edge.
    belief = _resampled(np.ascontiguousarray(evidence.read(window).levels), origin, across, up, *shape)
    cost = cell / np.sqrt(cv2.GaussianBlur(belief, (7, 7), 0.7, borderType=cv2.BORDER_REFLECT) + _FLOOR)

    size = np.array(shape) * cell
    near = roads.lines.take(roads.index.within(low + size / 2, np.hypot(*size) / 2).line)
    line, along, _ = near.sample(cell / 2)
    cells = np.floor((near.interpolate(line, along) - low) / cell).astype(np.int64)
    on_road = np.zeros(shape, bool)
    on_road[tuple(cells[((cells >= 0) & (cells < shape)).all(axis=1)].T)] = True
    which, counts, path = _search(
        cost, on_road, (xy - low) / cell, roads.tip_heading[tips], _BUDGET * reach_m, _STEPS
    )
    return tips[which], counts, low + (np.column_stack(np.divmod(path, shape[1])) + 0.5) * cell


def _smoothed(lines: Lines, cell: float) -> Lines:
    """Take the grid's steps out of paths, keeping their ends."""
    parts = np.maximum(np.ceil(lines.length / (2 * cell)), 1).astype(np.int64)
    line, rank = expand(parts + 1)
    along = lines.length[line] * rank / parts[line]
    coords = np.mean([lines.interpolate(line, along + shift * cell) for shift in (-2, -1, 0, 1, 2)], axis=0)
    return Lines(coords, offsets_of(parts + 1)).with_ends(lines.first, lines.last)


@kernel
def _resampled(levels: Array, origin: Array, across: Array, up: Array, width: int, height: int) -> Array:
    """Read probabilities on a grid that starts at a (column, row) and takes these steps; 0 outside."""
    belief = np.zeros((width, height), np.float32)
    for x in range(width):
        for y in range(height):
            column, row = origin[0] + x * across[0] + y * up[0], origin[1] + x * across[1] + y * up[1]
            if 0 <= row < levels.shape[0] and 0 <= column < levels.shape[1]:
                belief[x, y] = levels[int(row), int(column)] * np.float32(1 / 255)
    return belief


@kernel
def _search(
    cost: Array, on_road: Array, starts: Array, headings: Array, budget: float, steps: Array
) -> tuple[Array, Array, Array]:
    """Run Dijkstra's search from each start; give each path's start, its length and its flat cells."""
    width, height = cost.shape
    best, via = np.full(cost.size, np.inf, np.float32), np.empty(cost.size, np.int64)
    heap_cost, heap_cell = np.empty(1 << 16), np.empty(1 << 16, np.int64)
    seen = np.empty(cost.size, np.int64)
    spans = np.sqrt(steps[:, 0] ** 2.0 + steps[:, 1] ** 2.0)
    which, counts, cells = [0][:0], [0][:0], [0][:0]
    for k in range(len(starts)):
        x0, y0 = int(starts[k, 0]), int(starts[k, 1])
        seen[0], best[x0 * height + y0], via[x0 * height + y0] = x0 * height + y0, 0, -1
        size, reached, paths, limit = heap_push(heap_cost, heap_cell, 0, 0.0, seen[0]), 1, 0, budget
        end_x = end_y = -1000
        while size and paths < _PATHS_PER_TIP and heap_cost[0] < limit and size < len(heap_cost) - len(steps):
            here, cell = heap_cost[0], heap_cell[0]
            size = heap_pop(heap_cost, heap_cell, size)
            x, y = cell // height, cell % height
            if here > best[cell] or not (2 <= x < width - 2 and 2 <= y < height - 2):
                continue
            if on_road[x, y] and (x - x0) ** 2 + (y - y0) ** 2 > 4:
                if (x - end_x) ** 2 + (y - end_y) ** 2 > 64 and not _hugs(on_road, via, cell):
                    first = len(cells)
                    while cell >= 0:
                        cells.append(cell)
                        cell = via[cell]
                    cells[first:] = cells[first:][::-1]
                    which.append(k)
                    counts.append(len(cells) - first)
                    end_x, end_y, paths, limit = x, y, paths + 1, min(limit, 2.5 * here + 40)
                continue
            for s in range(len(steps)):
                a, b = x + steps[s, 0], y + steps[s, 1]
                other = a * height + b
                if best[other] <= here:
                    continue
                # A long step passes between two cells, and may not jump a road there.
                p, q = x + (steps[s, 0] >> 1), y + (steps[s, 1] >> 1)
                r, t = a + x - p, b + y - q
                there = np.float32(here + spans[s] * (cost[x, y] + cost[p, q] + cost[r, t] + cost[a, b]) / 4)
                if there >= best[other]:
                    continue
                jumps = (on_road[p, q] or on_road[r, t]) if spans[s] > 2 else on_road[a, y] and on_road[x, b]
                dx, dy = a - x0, b - y0
                # The way back along the road itself is barred.
                back = dx * headings[k, 0] + dy * headings[k, 1] <= 0 and dx * dx + dy * dy < 100
                if not (back or (jumps and spans[s] > 1)):
                    if best[other] == np.inf:
                        seen[reached] = other
                        reached += 1
                    best[other], via[other] = there, cell
                    size = heap_push(heap_cost, heap_cell, size, np.float64(there), other)
        for i in range(reached):
            best[seen[i]] = np.inf
    return np.array(which), np.array(counts), np.array(cells)


@kernel
def _hugs(on_road: Array, via: Array, cell: int) -> bool:
    """Say whether the path to a cell has been running along the edge of a road."""
    height = on_road.shape[1]
    for step in range(5):
        cell = via[cell]
        if cell < 0 or via[cell] < 0:
            return False
        x, y = cell // height, cell % height
        if step > 1 and not on_road[x - 2 : x + 3, y - 2 : y + 3].any():
            return False
    return True
