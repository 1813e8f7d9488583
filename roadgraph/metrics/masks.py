"""How well two road masks agree, pixel by pixel."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from roadgraph.core.crs import as_area
from roadgraph.core.errors import InputError, warn
from roadgraph.metrics.batches import in_steps
from roadgraph.metrics.estimates import harmonic_mean, ratio
from roadgraph.raster.evidence import Evidence, Patch, Window, tile_grid, to_levels

_TILE = 2048
#: Thinning sees this far past a tile, so a road up to twice as many pixels wide has no seam.
_HALO = 96


@dataclass(frozen=True, kw_only=True)
class MaskScores:
    """Agreement between two masks, on the road class.

    Attributes
    ----------
    iou, precision, recall, f1
        By pixel.
    centreline_dice
        The harmonic mean of the shares of each mask's skeleton that lie inside the other mask.
    """

    iou: float
    precision: float
    recall: float
    f1: float
    centreline_dice: float


def score_masks(
    proposal: Any, truth: Any, *, threshold: float = 0.5, resolution_m: float | None = None, clip: Any = None
) -> MaskScores:
    """Compare two masks of any size, where both have data.

    Parameters
    ----------
    proposal, truth
        Arrays, raster files or any `Evidence`. A truth on another grid is read at the centres of the
        proposal's pixels.
    threshold
        The probability from which a pixel of the proposal is road.
    resolution_m
        Metres per pixel, for masks with no georeference; 1 by default.
    clip
        An area, as `RoadGraph.clip` takes it. Only the pixels whose centres lie in it count.

    Examples
    --------
    >>> truth, thinner = np.zeros((2, 20, 50), bool)
    >>> truth[6:14], thinner[8:12] = True, True
    >>> scores = score_masks(thinner, truth)
    >>> scores.iou, scores.precision, scores.centreline_dice
    (0.5, 1.0, 1.0)
    """
    from roadgraph.raster.reading import open_mask
    from roadgraph.raster.thinning import thin

    if not 0 < threshold <= 1:
        raise InputError(f"threshold is a probability above 0, not {threshold}.")
    found, real = (open_mask(mask, resolution_m=resolution_m or 1.0) for mask in (proposal, truth))
    if found.crs is real.crs is None and found.transform == real.transform and found.shape != real.shape:
        raise InputError(
            f"The masks have no georeference and differ in size: {found.shape} and {real.shape}."
        )
    if clip is not None:
        corners = found.to_metres(np.array([[0, 0], found.shape[::-1]], float))
        clip = as_area(clip, found.metric_crs, near=corners)

    def count(tile: Window) -> tuple[list[list[int]], bool]:
        """Count each mask's road, shared road, skeleton and shared skeleton; say if the truth has data."""
        window = tile.grown(_HALO, found.shape)
        here, there = found.read(window), _on_grid(real, found, window)
        roads = np.array([here.levels >= threshold * 255, there.levels >= 127.5])
        for valid in (here.valid, there.valid):
            roads &= True if valid is None else valid
        inner = (slice(None), *tile.inside(window).slices)
        skeletons, roads = np.array([thin(road) for road in roads])[inner], roads[inner]
        if clip is not None:
            rows, columns = np.nonzero(roads.any(axis=0))
            centres = found.to_metres(np.column_stack([columns + tile.left, rows + tile.top]) + 0.5)
            out = ~shapely.intersects_xy(copy.copy(clip), centres)  # Threads may not share a prepared shape.
            skeletons[:, rows[out], columns[out]] = roads[:, rows[out], columns[out]] = False
        pairs = roads, roads & roads[::-1], skeletons, skeletons & roads[::-1]
        covered = there.valid is None or bool(there.valid.any())
        return [[int(np.count_nonzero(pixels)) for pixels in pair] for pair in pairs], covered

    counts, covered = zip(*in_steps(count, tile_grid(found.shape, _TILE, _TILE), "Pixels"), strict=True)
    if not any(covered):
        warn("The true mask has no data under the proposal, so the pixel scores are 0.")
    area, shared, length, inside = np.sum(counts, axis=0)
    precision, recall = ratio(shared, area)
    return MaskScores(
        iou=float(ratio(shared[0], area.sum() - shared[0])),
        precision=float(precision),
        recall=float(recall),
        f1=float(harmonic_mean(precision, recall)),
        centreline_dice=float(harmonic_mean(*ratio(inside, length))),
    )


def _on_grid(mask: Evidence, grid: Evidence, window: Window) -> Patch:
    """Read a mask in a window of another's grid."""
    if (mask.shape, mask.crs) == (grid.shape, grid.crs) and mask.transform == grid.transform:
        return mask.read(window)
    rows, columns = np.mgrid[window.slices]
    centres = np.column_stack([columns.ravel(), rows.ravel()]) + 0.5
    values = mask.sample(grid.to_metres(centres), grid.metric_crs).reshape(window.shape)
    return Patch(to_levels(values), ~np.isnan(values))
