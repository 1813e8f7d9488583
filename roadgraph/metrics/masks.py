"""How well two road masks agree, pixel by pixel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from roadgraph.core.errors import InputError
from roadgraph.core.progress import track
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
    proposal: Any, truth: Any, *, threshold: float = 0.5, resolution_m: float | None = None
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
        Metres per pixel, needed only if one mask is placed and the other is not.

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
    counts = np.zeros((4, 2))
    for tile in track(tile_grid(found.shape, _TILE, _TILE), "Pixels"):
        window = tile.grown(_HALO, found.shape)
        here, there = found.read(window), _on_grid(real, found, window)
        roads = np.array([here.levels >= threshold * 255, there.levels >= 127.5])
        for valid in (here.valid, there.valid):
            roads &= True if valid is None else valid
        inner = (slice(None), *tile.inside(window).slices)
        skeletons, roads = np.array([thin(road) for road in roads])[inner], roads[inner]
        for row, pair in enumerate((roads, roads & roads[::-1], skeletons, skeletons & roads[::-1])):
            counts[row] += [np.count_nonzero(pixels) for pixels in pair]
    area, shared, length, inside = counts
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
