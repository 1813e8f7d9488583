"""The source image or mask beneath a map, reduced to a size that can be shown."""

from typing import Any, NamedTuple

import numpy as np
from affine import Affine

from roadgraph.core.arrays import Array
from roadgraph.core.crs import reproject
from roadgraph.core.errors import InputError
from roadgraph.raster.evidence import Evidence, Window, apply_affine, tile_grid

#: The side of the blocks in which a source is read, in its own pixels.
_BLOCK = 2048
_MASK_TINT = (96, 165, 210)


class Backdrop(NamedTuple):
    """RGBA pixels, and the transform from their (column, row) to the map's coordinates."""

    name: str
    pixels: Array
    transform: Affine

    @property
    def bounds(self) -> Array:
        """West, south, east and north."""
        rows, columns = self.pixels.shape[:2]
        corners = apply_affine(self.transform, _outline(np.array([0, 0, columns, rows])))
        return np.concatenate([corners.min(axis=0), corners.max(axis=0)])


def read_image(source: Any, crs: Any, bounds: Array, resolution_m: float | None, side_px: int) -> Backdrop:
    """Read the part of an image within `bounds`, at most `side_px` across."""
    from roadgraph.raster.imagery import open_image

    if isinstance(source, Evidence) or getattr(source, "dtype", None) == np.dtype(bool):
        return read_mask(source, crs, bounds, resolution_m, side_px)
    image = open_image(source, resolution_m=resolution_m)
    step = max(_covering("image", image, crs, bounds).shape) / side_px
    if step > 1:
        image = open_image(source, resolution_m=resolution_m, pixel_m=image.pixel_m * step)
    window = _covering("image", image, crs, bounds)
    pixels, block = np.zeros((*window.shape, 4), np.uint8), max(int(_BLOCK / max(step, 1)), 64)
    for tile in tile_grid(window.shape, block, block):
        colours, valid = image.read(Window(*np.add(tile, window[:2] * 2).tolist()))
        pixels[tile.slices] = np.dstack([colours, valid * np.uint8(255)])
    red, green, blue, alpha = pixels[::4, ::4].T
    if (red == green).all() and (green == blue).all() and np.mean((alpha == 0) | (red < 16)) > 0.7:
        return read_mask(source, crs, bounds, resolution_m, side_px)  # Grey on black is no photograph.
    return _placed(
        "Image", pixels, image.transform @ Affine.translation(window.left, window.top), image.crs, crs
    )


def read_mask(source: Any, crs: Any, bounds: Array, resolution_m: float | None, side_px: int) -> Backdrop:
    """Read the part of a mask within `bounds` as a tint. Reducing keeps maxima, so no road fades."""
    from roadgraph.raster.reading import open_mask

    mask = open_mask(source, resolution_m=resolution_m)
    window = _covering("mask", mask, crs, bounds)
    step = -(-max(window.shape) // side_px)
    level = np.zeros([-(-side // step) for side in window.shape], np.uint8)
    for tile in mask.windows(_BLOCK):
        part = tile.inside(window).grown(0, window.shape)
        if min(part.shape) > 0:
            levels = mask.read(Window(*np.add(part, window[:2] * 2).tolist())).levels
            row, column = np.nonzero(levels)
            np.maximum.at(
                level, ((row + part.top) // step, (column + part.left) // step), levels[row, column]
            )
    pixels = np.dstack([np.full((*level.shape, 3), _MASK_TINT, np.uint8), (level * 0.7).astype(np.uint8)])
    transform = mask.transform @ Affine.translation(window.left, window.top) @ Affine.scale(step)
    return _placed("Mask", pixels, transform, mask.crs, crs)


def _outline(bounds: Array) -> Array:
    return bounds[[[0, 1], [2, 1], [0, 3], [2, 3]]].astype(float)


def _covering(noun: str, grid: Any, crs: Any, bounds: Array) -> Window:
    """Give the window of an image's or a mask's grid that covers the bounds."""
    if (grid.crs is None) != (crs is None):
        raise InputError(f"The {noun} and the roads must both be georeferenced, or neither.")
    if isinstance(grid, Evidence):
        corners = grid.to_pixels(_outline(bounds), crs)
    else:
        corners = apply_affine(~grid.transform, reproject(_outline(bounds), crs, grid.crs))
    corners = np.nan_to_num(corners, posinf=0, neginf=0).clip(0, grid.shape[::-1])
    (left, top), (right, bottom) = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
    if left >= right or top >= bottom:
        raise InputError(f"The {noun} does not cover the roads; check that it is their source.")
    return Window(int(top), int(left), int(bottom), int(right))


def _placed(name: str, pixels: Array, transform: Affine, source: Any, target: Any) -> Backdrop:
    """Warp pixels into the map's coordinate system, unless they are in it already."""
    if source == target:
        return Backdrop(name, pixels, transform)
    from rasterio import warp

    bands, moved = warp.reproject(
        np.moveaxis(pixels, 2, 0),
        src_transform=transform,
        src_crs=source.to_wkt(),
        dst_crs=target.to_wkt(),
        resampling=warp.Resampling.bilinear,
    )
    return Backdrop(name, np.ascontiguousarray(np.moveaxis(bands, 0, 2)), moved)
