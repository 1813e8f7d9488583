"""Read overhead images as users have them, as 8-bit RGB on a grid of square metric pixels."""

import copy
import math
import os
from collections.abc import Sequence
from typing import Any, Self

import cv2
import numpy as np
from affine import Affine
from pyproj import CRS

from roadgraph.core.arrays import Array
from roadgraph.core.crs import as_crs, metric_crs, reproject
from roadgraph.core.errors import InputError, require_positive, warn
from roadgraph.core.files import FilePath
from roadgraph.raster.evidence import Window, apply_affine, check_loadable, digest_arrays, image_frame
from roadgraph.raster.mosaic import palette_of
from roadgraph.raster.reading import MAX_PIXELS
from roadgraph.raster.sources import RasterSource

_COLOURS = ("red", "green", "blue")
#: Black or white patches that hold a square of this many pixels are taken for an untagged border.
_BLANK_SIDE = 25
_WHITE = 250
_SURVEY_SIDE = 1024
_FINEST_M = 0.001
#: A picture is hazy if its darkest blue is this many levels above its darkest red, and it is not flat.
_HAZE = 30
#: Files stored in rows are decoded this many rows at a time, and this much of that is kept.
_STRIP_ROWS, _KEPT_BYTES = 128, 2**30
#: What is painted where there is no data: about the mean of an aerial photograph.
_FILL = 90


def open_image(
    image: Any,
    *,
    resolution_m: float | None = None,
    bands: Sequence[int] | None = None,
    pixel_m: float | None = None,
    transform: Affine | None = None,
    crs: Any = None,
) -> "Image":
    """Open an overhead image, without reading all of a large file.

    Parameters
    ----------
    image
        A raster file, a VRT, a folder of adjoining GeoTIFFs, or an array with its bands first or last.
    resolution_m
        Metres per pixel, for an image with no georeference. A georeferenced image ignores it.
    bands
        The red, green and blue bands, counted from 1, or one band to be read as grey. By default the
        bands that the file names so, or else the first three of three or four.
    pixel_m
        The size of the pixels that are read; by default about the image's own.
    transform, crs
        The georeference of an array. `crs` also names the system of a file with only a world file.

    Examples
    --------
    >>> photo = np.full((40, 60, 3), 120, np.uint8)
    >>> image = open_image(photo, resolution_m=0.5, pixel_m=1)
    >>> image.shape, image.read(image.whole)[0][0, 0].tolist()
    ((20, 30), [120, 120, 120])
    """
    require_positive(resolution_m=resolution_m, pixel_m=pixel_m)
    if isinstance(image, str | os.PathLike):
        if transform is not None:
            raise InputError("transform= is for arrays; a file carries its own.")
        file = _FilePixels(image, bands)
        return Image(file, *file.source.georeference(resolution_m, crs), pixel_m)
    if transform is None:
        if resolution_m is None or crs is not None:
            raise InputError("An array needs resolution_m=, or else transform= and crs=, to place it.")
        transform = image_frame(resolution_m)
    return Image(_ArrayPixels(np.asanyarray(image), bands), transform, as_crs(crs), pixel_m)


def _choose_bands(name: str, roles: Sequence[str], bands: Sequence[int] | None) -> list[int]:
    """Give one or three band numbers. `roles` has what the file says that each band is."""
    if bands is not None:
        if len(bands) not in (1, 3) or any(band not in range(1, len(roles) + 1) for band in bands):
            raise InputError(
                f"bands must be one or three numbers from 1 to {len(roles)}, the band count of {name}, "
                f"not {bands!r}."
            )
        return [int(band) for band in bands]
    if set(_COLOURS) <= set(roles):
        return [roles.index(colour) + 1 for colour in _COLOURS]
    opaque = [band for band, role in enumerate(roles, 1) if role != "alpha"]
    if len(opaque) not in (1, 3, 4):
        raise InputError(
            f"{name} has {len(opaque)} bands and does not say which are red, green and blue; "
            "name them, as in bands=(5, 3, 2) or --bands 5,3,2."
        )
    if len(opaque) == 4:
        warn(
            f"{name} does not name its four bands, so the first three are read as red, green and blue. "
            "If blue comes first, give bands=(3, 2, 1) or --bands 3,2,1."
        )
    return opaque[:3]


class _Pixels:
    """An image's stored values, in its own grid."""

    name = "The image"
    shape: tuple[int, int]

    def read(self, window: Window, step: int = 1) -> tuple[Array, Array]:
        """Read (bands, rows, columns), and where there is data, at about every `step` pixels."""
        raise NotImplementedError

    def identity(self) -> str:
        raise NotImplementedError

    def near(self, window: Window) -> "_Pixels":
        return self


class _ArrayPixels(_Pixels):
    def __init__(self, array: Array, bands: Sequence[int] | None) -> None:
        if array.dtype.kind not in "uif" or array.ndim not in (2, 3) or not array.size:
            raise InputError(
                f"An image is a path, or numbers in rows, columns and bands, not {array.dtype} {array.shape}."
            )
        if array.ndim == 2:
            array = array[None]
        elif array.shape[2] <= array.shape[0] or array.shape[2] in (3, 4):
            array = np.moveaxis(array, 2, 0)
        roles = [*_COLOURS, "alpha"] if len(array) == 4 else [""] * len(array)
        self._chosen = [band - 1 for band in _choose_bands(self.name, roles, bands)]
        # A fourth band may be alpha or infrared; only alpha is ever 0 under a visible pixel.
        self._alpha = len(array) == 4 and 3 not in self._chosen
        self._array, self.shape = array, array.shape[1:]
        self._held = Window(0, 0, *self.shape)

    def read(self, window: Window, step: int = 1) -> tuple[Array, Array]:
        part = self._array[:, *window.inside(self._held).slices][:, ::step, ::step]
        values = part[self._chosen]
        valid = ~np.asarray(np.ma.getmaskarray(values).all(axis=0))
        return np.ma.getdata(values), valid & np.ma.filled(part[3] > 0, False) if self._alpha else valid

    def identity(self) -> str:
        masked = np.asarray(np.ma.getmask(self._array))
        return f"{self._chosen} {digest_arrays(np.ma.getdata(self._array), masked)}"

    def near(self, window: Window) -> Self:
        part = copy.copy(self)
        part._array, part._held = self._array[:, *window.inside(self._held).slices], window
        return part


class _FilePixels(_Pixels):
    def __init__(self, path: FilePath, bands: Sequence[int] | None) -> None:
        self.source, self.name = RasterSource(path), str(path)
        with self.source.open() as dataset:
            if "complex" in dataset.dtypes[0]:
                raise InputError(f"{path} holds complex numbers, as radar does; give an optical image.")
            self.shape = dataset.shape
            roles = [colour.name for colour in dataset.colorinterp]
            # GDAL tags any three 8-bit bands as RGB unasked, so a band's own name counts for more.
            names = [(text or "").strip().lower() for text in dataset.descriptions]
            self._bands = _choose_bands(self.name, names if set(_COLOURS) <= set(names) else roles, bands)
            self._palette = None
            if colours := palette_of(dataset):
                self._palette = np.array([colours[entry] for entry in sorted(colours)], np.uint8).T
            # A window of a PNG or JPEG decodes all before it, and one of a striped TIFF all beside it.
            self._strip_rows = _STRIP_ROWS if dataset.block_shapes[0][1] >= dataset.width else 0
            if dataset.driver in ("PNG", "JPEG", "GIF"):
                check_loadable(self.shape)
                self._strip_rows = self.shape[0]
        self._strips: dict[int, tuple[Array, Array]] = {}

    def read(self, window: Window, step: int = 1) -> tuple[Array, Array]:
        rows = self._strip_rows
        if not rows or (step > 1 and rows < self.shape[0]):
            return self._decode(window, step)
        parts = []
        for top in range(window.top // rows * rows, window.bottom, rows):
            down = slice(max(window.top - top, 0), window.bottom - top, step)
            parts.append([array[..., down, window.left : window.right : step] for array in self._strip(top)])
        values, valid = (np.concatenate(arrays, axis=-2) for arrays in zip(*parts, strict=True))
        return values, valid

    def _strip(self, top: int) -> tuple[Array, Array]:
        if (strip := self._strips.get(top)) is None:
            strip = self._decode(Window(top, 0, min(top + self._strip_rows, self.shape[0]), self.shape[1]), 1)
            room = _KEPT_BYTES // (strip[0].nbytes + strip[1].nbytes)
            # Replaced whole, since other threads may be reading it.
            self._strips = dict([*self._strips.items(), (top, strip)][-max(room, 1) :])
        return strip

    def _decode(self, window: Window, step: int) -> tuple[Array, Array]:
        shape = [math.ceil(side / step) for side in window.shape]
        part = {"window": window.ranges, "out_shape": (len(self._bands), *shape)}
        with self.source.open(window) as dataset:
            values = dataset.read(self._bands, **part)
            valid = dataset.read_masks(self._bands, **part).any(axis=0)
        if self._palette is None:
            return values, valid
        colours = self._palette.take(values[0], axis=1, mode="clip")
        return colours[:3], valid & (colours[3] > 0)

    def identity(self) -> str:
        return f"{self._bands} {self.source.identity()}"

    def near(self, window: Window) -> Self:
        if self._strip_rows:  # Strips span the whole width, and are shared.
            return self
        part = copy.copy(self)
        part.source = self.source.near(window)
        return part

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_strips": {}}


def _tone_curves(pixels: _Pixels) -> list[tuple[float, float, float]]:
    """Choose each band's black point, white point and gamma from a sample of the whole image.

    An 8-bit image gets none, unless it is hazy.
    """
    one_byte = pixels.read(Window(0, 0, 1, 1))[0].dtype == np.uint8
    step = math.ceil(max(pixels.shape) / (_SURVEY_SIDE // 8 if one_byte else _SURVEY_SIDE))
    values, valid = pixels.read(Window(0, 0, *pixels.shape), step)
    seen = values[:, valid & np.isfinite(values).all(axis=0) & values.any(axis=0)].astype(np.float64)
    # Untagged fill, such as -9999 or 65535, is one extreme value in every band.
    for extreme in (seen.min(initial=0), seen.max(initial=0)):
        seen = seen[:, (seen != extreme).any(axis=0)]
    if not seen.size:
        return [] if one_byte else [(0, 255, 1)] * len(values)
    low, high = np.percentile(seen, [0.5, 99.5], axis=1)
    for full in (255,) if one_byte else (1, 255, 65535):  # A finished picture, perhaps in a wider type.
        levels, per_level = seen * (255 / full), full / 255
        finished = full / 4 < seen.max() <= full and np.abs(levels - levels.round()).max() < 0.01
        hazy = min(low[-1] - low[0], *(high - low)) > _HAZE * per_level
        if (one_byte or finished) and low.min() >= 0 and not hazy:
            return [] if one_byte else [(0, full, 1)] * len(values)
    # Haze and the sensor's gains differ by band, and under one stretch their cast hides most roads.
    high = np.where(high > low, high, low + 1)
    # Radiance looks dark until its median is lifted to that of a photograph.
    middle = float(np.median((seen.T - low) / (high - low)))
    gamma = min(max(math.log(_FILL / 255) / math.log(middle), 0.45), 1) if 0 < middle < 1 else 1
    return [(black, white, gamma) for black, white in zip(low.tolist(), high.tolist(), strict=True)]


def _toned(values: Array, low: float, high: float, gamma: float) -> Array:
    """Bring stored values to 8 bits. Only 0 and negative values become 0, which marks borders."""
    if values.dtype in (np.uint8, np.uint16, np.int16):
        unsigned = f"u{values.itemsize}"
        every = np.arange(256**values.itemsize, dtype=unsigned).view(values.dtype).astype(np.float32)
        return np.asarray(_toned(every, low, high, gamma)[values.view(unsigned)])
    share = np.fmin(np.fmax(values, low), high).astype(np.float32)
    share = ((share - low) / (high - low)).clip(0, 1) ** gamma
    levels = np.maximum((255 * share + 0.5).astype(np.uint8), (values > 0) * np.uint8(3 * (low != 0)))
    return np.asarray(levels * (values != 0))


class Image:
    """An image seen as 8-bit RGB on a north-up grid in true metres. Made by `open_image`.

    Attributes
    ----------
    shape, transform, crs
        The grid that `read` reads.
    pixel_m, source_m
        The size of its pixels, and of those that are stored.
    """

    def __init__(self, pixels: _Pixels, transform: Affine, crs: CRS | None, pixel_m: float | None) -> None:
        self.name, self.source_shape = pixels.name, pixels.shape
        self._pixels, self._transform, self._crs = pixels, transform, crs
        size = np.array(pixels.shape[::-1])
        outline = apply_affine(transform, _lattice(5) * size)
        self.crs = metric_crs(crs, outline)
        steps = apply_affine(transform, size / 2 + np.array([[0, 0], [1, 0], [0, 1]]))
        centre, *ends = reproject(steps, crs, self.crs)
        self._sides = [float(np.hypot(*(end - centre))) for end in ends]
        self.source_m = round(math.sqrt(math.prod(self._sides)), 6)
        if self.source_m < _FINEST_M:
            raise InputError(f"Pixels of {self.source_m:.2g} m must be degrees; give crs=, or metres.")
        self.pixel_m = pixel_m or self.source_m

        outline = reproject(outline, crs, self.crs)
        (west, south), (east, north) = outline.min(axis=0), outline.max(axis=0)
        rows, columns = (max(round(span / self.pixel_m), 1) for span in (north - south, east - west))
        if max(rows * columns, math.prod(pixels.shape)) > MAX_PIXELS:
            raise InputError(f"{self.name} would have more than {MAX_PIXELS:,} pixels; check its resolution.")
        self.shape = rows, columns
        self.transform = Affine(self.pixel_m, 0, west, 0, -self.pixel_m, north)
        drift = self._to_source(_lattice(2) * size) - _lattice(2) * size
        self._as_stored = self.shape == pixels.shape and np.abs(drift).max() < 0.05
        self._tones = _tone_curves(pixels)

    @property
    def whole(self) -> Window:
        """The window of the whole grid."""
        return Window(0, 0, *self.shape)

    def identity(self) -> str:
        """Give a text that changes whenever the pixels would."""
        return f"{self._pixels.identity()} {self._transform[:6]} {self._crs} {self.pixel_m}"

    def is_stored_on(self, transform: Affine, crs: CRS) -> bool:
        """Say whether the stored pixels are within one of another grid's, or have no georeference."""
        if self._crs is None:
            return True
        corners = _lattice(2) * self.source_shape[::-1]
        theirs = reproject(apply_affine(transform, corners), crs, self._crs)
        return bool(np.abs(apply_affine(~self._transform, theirs) - corners).max() < 1)

    def near(self, window: Window) -> Self:
        """Give an image that agrees with this inside the window, and is cheap to send to a worker."""
        part = copy.copy(self)
        part._pixels = self._pixels.near(self.source_window(window.grown(2 * _BLANK_SIDE, self.shape)))
        return part

    def read(self, window: Window) -> tuple[Array, Array]:
        """Read (rows, columns, 3) of uint8, and where there is data. The window may overhang the grid."""
        rgb, valid = np.full((*window.shape, 3), _FILL, np.uint8), np.zeros(window.shape, bool)
        inner, outer = window.grown(0, self.shape), window.grown(_BLANK_SIDE, self.shape)
        if min(inner.shape) <= 0 or min(self.source_window(outer).shape) <= 0:
            return rgb, valid
        planes = self.resample(self._stored(self.source_window(outer)), outer)
        colours, covered = cv2.cvtColor(planes, cv2.COLOR_RGBA2RGB), planes[..., 3] > 127
        black, white = (_patches(colours, low, high) for low, high in ((0, 2), (_WHITE, 255)))
        colours[black] = _FILL  # White stays: it may be a roof, which should look like one.
        to, source = inner.inside(window).slices, inner.inside(outer).slices
        rgb[to], valid[to] = colours[source], (covered & ~black & ~white)[source]
        return rgb, valid

    def _stored(self, window: Window) -> Array:
        """Read a window of the source as RGBA."""
        # Of very fine imagery, 16 samples for each pixel of the grid are enough.
        values, valid = self._pixels.read(window, max(int(self.pixel_m / max(self._sides) / 4), 1))
        if values.dtype.kind == "f":
            valid = valid & np.isfinite(values).all(axis=0)
        if self._tones:
            values = np.stack([_toned(band, *tone) for band, tone in zip(values, self._tones, strict=True)])
        planes: Array = cv2.merge([*np.broadcast_to(values, (3, *valid.shape)), valid * np.uint8(255)])
        if not valid.all():
            planes[~valid] = _FILL, _FILL, _FILL, 0
        return planes

    def source_window(self, window: Window) -> Window:
        """Give the stored pixels that a window of the grid is made from."""
        if self._as_stored:
            return window.grown(0, self.shape)
        spots = self._to_source(_lattice(5) * window.shape[::-1] + (window.left, window.top))
        left, top = np.floor(spots.min(axis=0)).astype(int).tolist()
        right, bottom = np.ceil(spots.max(axis=0)).astype(int).tolist()
        margin = math.ceil(2 * max(self.pixel_m / self.source_m, 1))
        return Window(top, left, bottom, right).grown(margin, self.source_shape)

    def resample(self, planes: Array, window: Window) -> Array:
        """Bring RGBA-shaped uint8 planes, which cover `source_window`, onto a window of the grid.

        The last plane is 0 beyond the source.
        """
        if self._as_stored:
            return planes
        stored = self.source_window(window)
        # Averaging first keeps fine detail from aliasing.
        size = [
            max(round(count * min(side / self.pixel_m, 1)), 1)
            for count, side in zip(stored.shape[::-1], self._sides, strict=True)
        ]
        planes = cv2.resize(planes, size, interpolation=cv2.INTER_AREA)
        # Projections are smooth: place a pixel in every 64 exactly, and the rest between those.
        rows, columns = (np.arange(-1, side // 64 + 2) * 64 + 32 for side in window.shape)
        knots = np.stack(np.meshgrid(columns + window.left, rows + window.top), axis=-1)
        spots = self._to_source(knots.reshape(-1, 2)) - (stored.left, stored.top)
        spots = (spots * size / stored.shape[::-1] - 0.5).reshape(knots.shape).astype(np.float32)
        spots = cv2.resize(spots, None, fx=64, fy=64)[64:, 64:][: window.shape[0], : window.shape[1]]
        moved: Array = cv2.remap(planes, spots, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        moved[..., 3] &= cv2.inRange(spots, (-0.51, -0.51), (size[0] - 0.49, size[1] - 0.49))
        return moved

    def _to_source(self, pixels: Array) -> Array:
        """Turn (column, row) positions on the grid into positions in the source."""
        xy = reproject(apply_affine(self.transform, pixels), self.crs, self._crs)
        if self._crs is not None and self._crs.is_geographic:  # The source may run on past 180 degrees.
            xy[:, 0] = (xy[:, 0] - self._transform.c + 180) % 360 - 180 + self._transform.c
        return apply_affine(~self._transform, xy)


def _lattice(count: int) -> Array:
    """Give `count` by `count` points over the unit square."""
    return np.indices((count, count)).reshape(2, -1).T / (count - 1)


def _patches(colours: Array, low: int, high: int) -> Array:
    """Mark the large patches in which every band is from `low` to `high`."""
    within = cv2.inRange(colours, (low,) * 3, (high,) * 3)
    if cv2.countNonZero(within) >= _BLANK_SIDE**2 // 4:
        return np.asarray(cv2.morphologyEx(within, cv2.MORPH_OPEN, np.ones((_BLANK_SIDE,) * 2, np.uint8)) > 0)
    return np.zeros(within.shape, bool)
