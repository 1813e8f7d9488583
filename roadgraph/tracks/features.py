"""Steps 3 to 5 of the paper: 18 features of each cell, from its fixes and from its neighbours."""

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, expand, offsets_of, run_starts
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel
from roadgraph.core.workers import shares, spread
from roadgraph.tracks import cells
from roadgraph.tracks.cleaning import Trips, distance

INTERNAL = ("points", "hmc", "hull_m2", "directions", "hull_density", "heterogeneity")
NEIGHBOUR = tuple(f"minus_{side}" for side in ("nw", "n", "ne", "w", "e", "sw", "s", "se"))
DIRECTIONAL = tuple(f"across_{axis}" for axis in ("nw_se", "n_s", "ne_sw", "w_e"))
FEATURES = INTERNAL + NEIGHBOUR + DIRECTIONAL

#: The features need all of a cell's points at once, so they are all held in memory.
MOST_POINTS = 30_000_000
_ANGLE = np.radians(30)
_MIN_POINTS = 5
_MOST_PASSES = 12  # DTW compares every pair, so a busy cell is judged by a sample.
_MOST_STEPS = 16
_CELLS_PER_THREAD = 2000


def grid_points(trips: Trips, fill_m: float | None) -> Array:
    """List x, y, heading and trip for each fix, with more points at most `fill_m` apart between fixes."""
    trip = trips.trip
    step = np.diff(trips.xy, axis=0, append=trips.xy[-1:])
    last = trips.starts[1:] - 1
    step[last] = step[last - 1]
    counts = np.ceil(np.hypot(*step.T) / (fill_m or np.inf)).clip(min=1).astype(np.int64)
    counts[last] = 1
    check_size(int(counts.sum()))
    fix, rank = expand(counts)
    xy = trips.xy[fix] + step[fix] * (rank / counts[fix])[:, None]
    return np.column_stack([xy, np.arctan2(step[:, 1], step[:, 0])[fix], trip[fix]])


def check_size(points: int) -> None:
    """Refuse more points than the features can be computed for."""
    if points > MOST_POINTS:
        raise InputError(
            f"The paper's features are limited to {MOST_POINTS:,} points, counting those filled in between "
            "fixes. Choose a smaller area with within=, or use the default method."
        )


def cell_features(points: Array, cell_m: float) -> pd.DataFrame:
    """Describe each visited cell, in a table indexed by cell key.

    The columns are `FEATURES`, and ``hmr`` (equation 3), which the paper defines but does not feed
    to its forest. Shape features are 0 in cells of three points or fewer.
    """
    keys = cells.keys_at(points[:, :2], cell_m)
    order = np.argsort(keys, kind="stable")
    keys, xy = keys[order], points[order, :2]
    first = np.flatnonzero(run_starts(keys))
    offsets = np.append(first, len(keys))
    count = np.diff(offsets)
    parts = [
        (offsets[part.start], offsets[part.stop], part) for part in shares(len(count), _CELLS_PER_THREAD)
    ]
    hull, circle, rectangle = np.hstack(spread(lambda p: _enclosures(xy[p[0] : p[1]], count[p[2]]), parts))
    # A pass is a run of consecutive points of one trip.
    passes = run_starts(keys, points[order, 3], order - np.arange(len(order)))
    table = {
        "points": count,
        "hmc": _ratio(hull, circle),
        "hull_m2": hull,
        "directions": direction_clusters(points[order, 2], offsets),
        "hull_density": _ratio(count, hull),
        "heterogeneity": _heterogeneity(xy, offsets, passes, cell_m / 2),
    }
    density = np.append(count / cell_m**2, 0)[cells.neighbours(keys[first])]
    table |= zip(NEIGHBOUR, density[:, 4] - np.delete(density, 4, axis=1).T, strict=True)
    table |= zip(DIRECTIONAL, abs(density[:, :4] - density[:, :4:-1]).T / 2, strict=True)
    return pd.DataFrame(table | {"hmr": _ratio(hull, rectangle)}, index=keys[first])


def _ratio(above: Array, below: Array) -> Array:
    ratio: Array = np.divide(above, below, out=np.zeros(len(above)), where=below > 0)
    return ratio


def _enclosures(xy: Array, count: Array) -> Array:
    """Measure the areas of each cell's convex hull, least circle and least rectangle."""
    areas = np.zeros((3, len(count)))
    full = count > 3
    if full.any():
        local = (xy - np.repeat(xy[offsets_of(count)[:-1]], count, axis=0))[np.repeat(full, count)]
        hulls = shapely.convex_hull(shapely.linestrings(local, indices=expand(count[full])[0]))
        solid = shapely.area(hulls) > 1e-4  # Points in a line enclose nothing.
        hulls, where = hulls[solid], np.flatnonzero(full)[solid]
        areas[0, where] = shapely.area(hulls)
        areas[1, where] = np.pi * shapely.minimum_bounding_radius(hulls) ** 2
        areas[2, where] = shapely.area(shapely.oriented_envelope(hulls))
    return areas


@kernel
def direction_clusters(headings: Array, offsets: Array) -> Array:
    """Count the DBSCAN clusters of each cell's headings, by angular distance (equation 5).

    On a circle, clusters are the runs of core points with no gap wider than the radius.
    """
    clusters = np.zeros(len(offsets) - 1, np.int64)
    for cell in range(len(clusters)):
        if offsets[cell + 1] - offsets[cell] < _MIN_POINTS:
            continue
        angles = np.sort(headings[offsets[cell] : offsets[cell + 1]])
        wrapped = np.concatenate((angles - 2 * np.pi, angles, angles + 2 * np.pi))
        near = np.searchsorted(wrapped, angles + _ANGLE, "right") - np.searchsorted(wrapped, angles - _ANGLE)
        core = angles[near >= _MIN_POINTS]
        if len(core):
            gaps = (np.diff(core) > _ANGLE).sum() + (core[0] + 2 * np.pi - core[-1] > _ANGLE)
            clusters[cell] = max(gaps, 1)
    return clusters


@kernel
def dtw(xy: Array, a: int, a_count: int, b: int, b_count: int, row: Array) -> float:
    """Give the warping distance (equation 6) between two runs of rows; `row` is room to work in."""
    row[:b_count] = np.inf
    for i in range(a_count):
        diagonal, left = 0.0 if i == 0 else np.inf, np.inf
        for j in range(b_count):
            left = distance(xy, a + i, b + j) + min(diagonal, left, row[j])
            diagonal, row[j] = row[j], left
    return float(row[b_count - 1])


@kernel
def _heterogeneity(xy: Array, offsets: Array, passes: Array, threshold_m: float) -> Array:
    """Give the share of each cell's pairs of passes that lie over `threshold_m` apart, per point."""
    share, row = np.zeros(len(offsets) - 1), np.empty(_MOST_STEPS)
    starts = np.append(np.flatnonzero(passes), len(xy))
    first = np.searchsorted(starts, offsets)
    for cell in range(len(share)):
        total = first[cell + 1] - first[cell]
        taken, apart = min(total, _MOST_PASSES), 0
        for i in range(taken):
            for j in range(i):
                a, b = first[cell] + i * total // taken, first[cell] + j * total // taken
                m, n = (
                    min(starts[a + 1] - starts[a], _MOST_STEPS),
                    min(starts[b + 1] - starts[b], _MOST_STEPS),
                )
                apart += dtw(xy, starts[a], m, starts[b], n, row) > threshold_m * max(m, n)
        share[cell] = apart / max(taken * (taken - 1) // 2, 1)
    return share
