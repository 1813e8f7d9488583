"""Square image patches along roads, each turned so that its road runs from bottom to top."""

from collections.abc import Iterator

import cv2
import numpy as np

from roadgraph.core.arrays import Array, expand, unit
from roadgraph.core.crs import reproject
from roadgraph.core.errors import InputError
from roadgraph.core.graph import RoadGraph
from roadgraph.core.nearest import z_order
from roadgraph.raster.evidence import Window, apply_affine
from roadgraph.raster.imagery import Image

#: The side of a patch on the ground.
PATCH_M = 126.0
_HEADING_M = 15.0
_COARSEST_M = 2.5


def cut_patches(graph: RoadGraph, image: Image, per_edge: int) -> Iterator[tuple[int, Array]]:
    """Yield an edge's position and a square RGB patch of `PATCH_M`, at the image's pixel size.

    An edge gets one patch for each `PATCH_M` of its length, up to `per_edge`. A patch whose middle has
    no imagery is left out, and it is an error if all are.
    """
    if (graph.crs is None) != (image.crs is None):
        lacking = "graph" if graph.crs is None else "image"
        raise InputError(
            f"The {lacking} has no coordinate system, so the roads cannot be found on the image."
        )
    if image.source_m > _COARSEST_M:
        raise InputError(
            f"{image.name} has pixels of {image.source_m:.3g} m, in which a road's grade cannot be seen. "
            f"Use imagery of {_COARSEST_M:g} m or finer, or grade without it."
        )
    lines = graph.lines
    counts = np.clip(np.rint(lines.length / PATCH_M), 1, per_edge).astype(np.int64)
    edge, rank = expand(counts)
    along = (rank + 0.5) * (lines.length / counts)[edge]
    behind, middle, ahead = (
        _to_pixels(lines.interpolate(edge, along + step), graph, image)
        for step in (-_HEADING_M, 0, _HEADING_M)
    )
    heading = unit(ahead - behind)
    # Which way an edge was drawn must not matter, so every road is seen heading up the image.
    heading *= np.where(heading @ (1e-3, 1) > 0, -1, 1)[:, None]
    heading[~heading.any(axis=1)] = (0, -1)
    inside = np.flatnonzero(((middle >= 0) & (middle < image.shape[::-1])).all(axis=1))
    size, found = round(PATCH_M / image.pixel_m), False
    for k in inside[np.argsort(z_order(middle[inside]), kind="stable")]:
        if (patch := _turned_patch(image, middle[k], heading[k], size)) is not None:
            found = True
            yield int(edge[k]), patch
    if not found and not graph.is_empty:
        raise InputError("No road lies on the image. Check that the graph and the image show the same place.")


def _to_pixels(xy: Array, graph: RoadGraph, image: Image) -> Array:
    pixels = apply_affine(~image.transform, reproject(xy, graph.crs, image.crs))
    return np.nan_to_num(pixels, nan=-1, posinf=-1, neginf=-1)


def _turned_patch(image: Image, middle: Array, heading: Array, size: int) -> Array | None:
    half = int(size * 0.71) + 3
    column, row = (middle.astype(np.int64) - half).tolist()
    rgb, valid = image.read(Window(row, column, row + 2 * half + 1, column + 2 * half + 1))
    if not valid[half, half]:
        return None
    turn = np.array([[-heading[1], -heading[0]], [heading[0], -heading[1]]])
    shift = middle - (column, row) - 0.5 - turn @ np.full(2, (size - 1) / 2)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    patch: Array = cv2.warpAffine(rgb, np.column_stack([turn, shift]), (size, size), flags=flags)
    return patch
