"""Road masks with the faults of a segmentation network's output, made from a graph.

A network's belief in a road is not lost at random. It is low over whole streets (narrow ones and
dead ends most of all) and whole districts, and dips further under trees and shadows. Where it is
low the road narrows and blurs before it breaks into dashes. Driveways, car parks and roofs show
faintly, and now and then as strongly as a road. So belief is drawn here as a logit along each
line, and each line is painted with a profile that follows it.
"""

from typing import Any

import numpy as np
import shapely
from affine import Affine
from scipy import ndimage
from scipy.special import expit, ndtri

from roadgraph.core.arrays import Array, expand
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.raster.evidence import Raster, apply_affine

MAX_PIXELS = 100_000_000
_MARGIN_M = 20.0
_PATCH_PIXELS = 256
_CLEAR_LOGIT, _LOST_LOGIT = 4.0, -6.0
#: How much harder to see than a local street a road of each grade is, as a logarithm.
_HARDNESS = {"high": -0.5, "medium": -0.4, "low": 0.0}
_UNGRADED_HARDNESS = 0.8


def simulate_mask(
    graph: RoadGraph,
    *,
    seed: int,
    resolution_m: float = 1.0,
    damage: float = 1.0,
    binary: bool = False,
    decoys: Any = None,
) -> Raster:
    """Draw a graph as the imperfect road probability that a segmentation network would give.

    Parameters
    ----------
    graph
        The true roads. They are drawn `width_m` wide where that is known, and about 7 m otherwise.
    seed
        Fixes the faults, and the style of the imagined network.
    resolution_m
        The size of a pixel.
    damage
        0 draws every road and nothing else. At 1, a tenth to a third of the roads' length falls below 0.5.
    binary
        Give 0 and 1 instead of probabilities.
    decoys
        LineStrings in the graph's coordinates that are no roads but look like them, such as paths
        and railways. Driveways and stray strokes are made up in any case.

    Returns
    -------
    Raster
        Covers the graph's footprint or, without one, its roads and a margin.

    Examples
    --------
    >>> road = RoadGraph.from_lines([shapely.LineString([(0, 0), (300, 0)])])
    >>> mask = simulate_mask(road, seed=0, damage=0)
    >>> mask.values.shape, bool(mask.values[20, 170] > 0.9), bool(mask.values[5, 170] < 0.1)
    ((40, 340), True, True)
    """
    require_positive(resolution_m=resolution_m)
    if not 0 <= damage < np.inf:
        raise InputError(f"damage must be 0 or more, not {damage}.")
    rng = np.random.default_rng(seed)
    transform, shape = _grid(graph, resolution_m)
    values = np.zeros(shape, np.float32)
    width_m, blur_m, step_m = rng.uniform(6, 8.5), rng.uniform(0.5, 0.9), max(0.7 * resolution_m, 0.5)
    boldness = rng.uniform(1, 2.5 if binary else 1.3)

    # A network sees one patch of the image at a time, and changes its mind at the seams.
    patches = rng.normal(0, rng.uniform(0, 1) * min(damage, 1), (16, 16, 3))
    offset_m, wander_m = rng.uniform(0.5, 1.9), rng.uniform(1, 3.5)
    # Under trees and bridges a road can vanish all at once.
    cover_m, uncovered = (
        rng.uniform(12, 35),
        -ndtri(min(rng.uniform(0, 0.07 if binary else 0.025) * damage, 0.5)),
    )

    def paint(xy: Array, logit: Array, width: Array) -> None:
        patch = patches[tuple((apply_affine(~transform, xy) // _PATCH_PIXELS).astype(int).T % 16)]
        doubt = expit(1.5 - logit)
        logit = (logit + 1.3 * doubt * patch[:, 2]) * boldness
        logit = np.where(_noise(rng, xy, cover_m) > uncovered, rng.uniform(-6, -2), logit)
        drift = [offset_m * _noise(rng, xy, 70) + wander_m * doubt * _noise(rng, xy, 22) for _ in "xy"]
        xy = xy + min(damage, 1) * np.column_stack(drift) + (0.3 + doubt[:, None]) * patch[:, :2]
        cells = apply_affine(~transform, xy) - 0.5
        half = np.maximum(width / 2 * (1 + 0.22 * doubt * _noise(rng, xy, 6)) / resolution_m, 0.75)
        _stamp(values, cells, expit(logit), half, blur_m * (1 + 1.2 * doubt) / resolution_m)

    if not graph.is_empty:
        edge, along, _ = graph.lines.sample(step_m)
        xy = graph.lines.interpolate(edge, along)
        width = graph.edges.reindex(columns=["width_m"])["width_m"].astype(float).fillna(width_m).to_numpy()
        paint(xy, _road_logits(rng, graph, edge, along, xy, damage), width[edge])
    if damage and not graph.is_empty:
        lines, group = _decoys(rng, graph, values.size * resolution_m**2)
        if decoys is not None:
            lines = Lines.concat([lines, Lines.from_shapely(decoys)])
            group = np.append(group, group[-1] + 1 + np.arange(len(decoys)))
        line, along, _ = lines.sample(step_m)
        xy = lines.interpolate(line, along)
        logit = rng.normal(rng.uniform(-4.4, -2.8) + 0.5 * np.log(damage), 2, len(lines))[group[line]]
        logit += (
            0.9 * _noise(rng, xy, 120) + _noise(rng, xy, 22) + (0.6 if binary else 0.2) * _noise(rng, xy, 6)
        )
        paint(xy, logit, width_m * rng.uniform(0.7, 1.4, len(lines))[line])
        _roughen(rng, values, resolution_m)
    return Raster(values > 0.5 if binary else values, transform, graph.crs)


def _grid(graph: RoadGraph, resolution_m: float) -> tuple[Affine, tuple[int, int]]:
    if graph.footprint is not None and not graph.footprint.is_empty:
        west, south, east, north = shapely.bounds(graph.footprint)
    else:
        xy = np.zeros((1, 2)) if graph.is_empty else graph.lines.coords
        (west, south), (east, north) = xy.min(axis=0) - _MARGIN_M, xy.max(axis=0) + _MARGIN_M
    rows, columns = (max(1, round(span / resolution_m)) for span in (north - south, east - west))
    if rows * columns > MAX_PIXELS:
        raise InputError(
            f"The mask would have {rows:,} x {columns:,} pixels, and the limit is {MAX_PIXELS:,}; "
            "clip the graph or raise resolution_m."
        )
    return Affine(resolution_m, 0, west, 0, -resolution_m, north), (rows, columns)


def _noise(rng: np.random.Generator, xy: Array, scale_m: float) -> Array:
    """Read a new smooth random field, of variance 1 and features about `scale_m` across."""
    waves = rng.normal(0, 1 / scale_m, (2, 16))
    phase = ((xy - xy[:1]) @ waves + rng.uniform(0, 2 * np.pi, 16)).astype(np.float32)
    field: Array = np.cos(phase).sum(axis=1) / np.sqrt(8)
    return field


def _road_logits(
    rng: np.random.Generator, graph: RoadGraph, edge: Array, along: Array, xy: Array, damage: float
) -> Array:
    """Draw the network's belief at points along the roads."""
    edges, length = graph.edges, graph.lines.length[edge]
    street = rng.normal(0, rng.uniform(0.5, 1.0), len(edges))
    if "road_grade" in edges:
        street += edges["road_grade"].map(_HARDNESS).astype(float).fillna(_UNGRADED_HARDNESS).to_numpy()
    dead = graph.degree[graph.ends] == 1
    street += 0.25 * dead.any(axis=1)
    to_end = np.column_stack([along, length - along])
    # Belief changes over some metres past a junction, and fades towards a dead end.
    shared = np.bincount(graph.ends.ravel(), np.repeat(street, 2), len(graph.xy)) / graph.degree.clip(1)
    pull = np.exp(-to_end / 6)
    hardness = street[edge] + (pull * (shared[graph.ends] - street[:, None])[edge]).sum(axis=1)
    hardness += 0.6 * (dead[edge] * np.exp(-to_end / 12)).sum(axis=1)
    hardness += rng.uniform(0.3, 0.6) * _noise(rng, xy, 160) + 0.3 * _noise(rng, xy, 50)
    hardness += rng.uniform(0.25, 0.55) * _noise(rng, xy, rng.uniform(12, 28))
    hardness += rng.uniform(0.03, 0.22) * _noise(rng, xy, 5)
    span = _CLEAR_LOGIT - _LOST_LOGIT
    logit: Array = _CLEAR_LOGIT - span * np.tanh(1.35 * damage * np.exp(hardness) / span)
    return logit


def _decoys(rng: np.random.Generator, graph: RoadGraph, area_m2: float) -> tuple[Lines, Array]:
    """Make up driveways, stray strokes, and the rows of car parks; give each line's group too."""
    roads = graph.lines
    count = int(rng.uniform(6, 14) * graph.length_km + 8 * area_m2 / 1e6) + 1
    edge = rng.choice(len(roads), count, p=(roads.length + 1e-9) / (roads.length + 1e-9).sum())
    start = roads.interpolate(edge, rng.random(count) * roads.length[edge])
    stray = rng.random(count) < 0.55
    start[stray] += rng.normal(0, 1, (stray.sum(), 2)) * rng.choice([25, 60, 150], (stray.sum(), 1))
    near = LineIndex(roads).nearest(start)
    tangent = roads.tangent(near.line, near.along)
    turn = np.where(stray, rng.integers(0, 4, count), rng.choice([1, 3], count)) * np.pi / 2
    angle = np.arctan2(tangent[:, 1], tangent[:, 0]) + turn + rng.normal(0, rng.choice([0.05, 0.5], count))
    # A driveway often carries on from a dead end.
    dead = graph.degree[graph.ends] == 1
    start = np.vstack([start, graph.xy[graph.ends[dead]]])
    angle = np.append(angle, np.angle(-roads.headings(10)[dead] @ [1, 1j]) + rng.normal(0, 0.7, dead.sum()))

    count = len(start)
    bends = rng.normal(0, rng.choice([0.02, 0.35], (count, 1)), (count, 4))
    steps = np.exp(1j * (angle[:, None] + np.cumsum(bends, axis=1))) * rng.lognormal(2.6, 0.7, (count, 1))
    path = (start @ [1, 1j])[:, None] + np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1)
    group, row = expand(np.where(rng.random(count) < 0.12, rng.integers(2, 6, count), 1))
    path = path[group] + (row * 1j * np.exp(1j * angle[group]) * rng.uniform(14, 22, count)[group])[:, None]
    return Lines(np.column_stack([path.real.ravel(), path.imag.ravel()]), np.arange(len(path) + 1) * 5), group


def _roughen(rng: np.random.Generator, values: Array, resolution_m: float) -> None:
    """Round the corners of junctions, and scale the odds by a fine grain, in place."""
    ndimage.gaussian_filter(values, 0.8 / resolution_m, output=values)
    grain = ndimage.gaussian_filter(
        rng.standard_normal((509, 503), np.float32), 2 / resolution_m, mode="wrap"
    )
    grain = np.exp(grain * np.float32(rng.uniform(0.15, 0.5) / grain.std()))
    for top in range(0, values.shape[0], len(grain)):
        band = values[top : top + len(grain)]
        odds = band * np.take(grain[: len(band)], np.arange(band.shape[1]), axis=1, mode="wrap")
        band[:] = odds / (odds + 1 - band)


@kernel
def _stamp(values: Array, cells: Array, peak: Array, half: Array, blur: Array) -> None:
    """Raise the pixels round each point to a disc that fades over `blur` at radius `half`."""
    for k in range(len(cells)):
        x, y, reach = cells[k, 0], cells[k, 1], half[k] + 4 * blur[k]
        for row in range(max(0, int(y - reach)), min(values.shape[0], int(y + reach) + 2)):
            for column in range(max(0, int(x - reach)), min(values.shape[1], int(x + reach) + 2)):
                if values[row, column] < peak[k]:
                    t = min(
                        max((reach - np.sqrt((row - y) ** 2 + (column - x) ** 2)) / (7 * blur[k]), 0.0), 1.0
                    )
                    values[row, column] = max(values[row, column], peak[k] * t**3 * (4 - 3 * t))
