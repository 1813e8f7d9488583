"""Read a road mask as users save it, and work out what its values mean."""

import copy
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine

from roadgraph.core.arrays import Array
from roadgraph.core.crs import as_crs
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import FilePath
from roadgraph.core.workers import spread
from roadgraph.raster.evidence import (
    Evidence,
    Excerpt,
    Patch,
    Window,
    check_loadable,
    digest_arrays,
    image_frame,
    tile_grid,
    to_levels,
)

#: A tag on the files that we write: the value that means certain road.
FULL_SCALE_TAG = "ROADGRAPH_FULL_SCALE"
MAX_PIXELS, MAX_SIDE = 10**12, 10**7
_SURVEY_SIZE = 2048
_MOST_CLASSES = 20
_FINEST_M = 0.001


def open_mask(
    mask: Any,
    *,
    resolution_m: float | None = None,
    transform: Affine | None = None,
    crs: Any = None,
    full_scale: float | None = None,
) -> Evidence:
    """Open a road mask as evidence, without reading all of a large file.

    Parameters
    ----------
    mask
        An array, a raster file, a VRT, a folder of adjoining GeoTIFFs, or any `Evidence`. Roads are
        bright; of colours, the brightest channel counts.
    resolution_m
        Metres per pixel, for a mask with no georeference. A georeferenced mask ignores it.
    transform, crs
        The georeference of an array. `crs` also names the system of a file with only a world file.
    full_scale
        The value that means certain road. By default the one value other than 0 in a binary mask,
        else 1 for floats up to 1, 255, or 65,535. Give 100 for percentages, or 1 for class numbers.

    Examples
    --------
    >>> open_mask(np.array([[0, 7], [0, 0]]), resolution_m=2).load().values.tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    require_positive(resolution_m=resolution_m, full_scale=full_scale)
    if isinstance(mask, Evidence):
        return mask
    if isinstance(mask, str | os.PathLike):
        if transform is not None:
            raise InputError("transform= is for arrays; a file carries its own.")
        return _FileMask(mask, resolution_m, crs, full_scale).surveyed()
    if transform is None:
        if resolution_m is None or crs is not None:
            raise InputError("An array needs resolution_m=, or else transform= and crs=, to place it.")
        transform = image_frame(resolution_m)
    return _ArrayMask(np.asanyarray(mask), transform, crs, full_scale).surveyed()


@dataclass
class _Survey:
    """What has been seen of a mask's values."""

    bottom: float = np.inf
    top: float = 0.0
    #: Whether there is at most one value other than 0.
    binary: bool = True
    #: Whether any value lies between the class numbers and 255.
    shaded: bool = False
    background: bool = False
    blanks: bool = False
    #: Whether it is 8-bit, so that no value can exceed 255.
    one_byte: bool = False

    def add(self, other: "_Survey") -> None:
        self.binary &= other.binary and (0 in (self.top, other.top) or self.top == other.top)
        self.bottom, self.top = min(self.bottom, other.bottom), max(self.top, other.top)
        self.shaded |= other.shaded
        self.background |= other.background
        self.blanks |= other.blanks
        self.one_byte |= other.one_byte

    def settles(self) -> bool:
        """Say whether the rest of the mask can be left unread."""
        plain = self.top == 255 if self.binary else self.shaded
        return self.one_byte and self.top > 127 and plain

    def scale(self, name: str) -> float:
        """Give the value that means certain road."""
        if self.top <= 1.001:
            return 1
        if self.binary:
            return self.top
        if (self.bottom, self.top, self.shaded) == (0, 255, False):
            raise InputError(
                f"{name} holds only 255 and a few small numbers. If 255 means unlabelled, declare it as "
                "no-data or set it to 0; if it means road, say so (full_scale=255, --full-scale 255)."
            )
        if self.top > 65535:
            raise InputError(f"{name} has values up to {self.top:g}; say with full_scale= which means road.")
        return 255 if self.top <= 255 else 65535


class _Mask(Evidence):
    """Stored values, with the scale that turns them into probabilities."""

    name = "The mask"
    full_scale: float | None
    #: Whether "no data" only marks where there is no road, as a transparent background does.
    blank_is_background = False

    def stored(self, window: Window) -> tuple[Array, Array | None]:
        """Read (bands, rows, columns) without alpha, and where there is data."""
        raise NotImplementedError

    def _brightness(self, window: Window) -> tuple[Array, Array | None, Array]:
        bands, valid = self.stored(window)
        values = bands[0] if len(bands) == 1 else bands.max(axis=0)
        if values.dtype.kind == "f" and (blank := np.isnan(values)).any():
            valid = ~blank if valid is None else valid & ~blank
        if valid is None or valid.all():
            return values, None, bands
        return np.where(valid, values, values.dtype.type(0)), valid, bands

    def read(self, window: Window) -> Patch:
        values, valid, _ = self._brightness(window)
        scale = self.full_scale or 1
        if values.dtype == bool or (values.dtype.kind != "f" and scale == 1):
            values = to_levels(values if values.dtype == bool else values > 0)
        elif values.dtype != np.uint8 or scale != 255:
            values = to_levels(values / np.float32(scale))
        return Patch(values, None if self.blank_is_background else valid)

    def surveyed(self) -> Evidence:
        """Look through the values until their meaning is plain, and refuse what is not a mask."""
        if self.shape[0] * self.shape[1] > MAX_PIXELS or max(self.shape) > MAX_SIDE:
            raise InputError(
                f"{self.name} has more than {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side; split it up."
            )
        if self.resolution_m < _FINEST_M:
            raise InputError(f"Pixels of {self.resolution_m:.2g} m must be degrees; give crs=, or metres.")
        survey, windows, done = _Survey(), self.windows(_SURVEY_SIZE), 0
        while done < len(windows) and not (survey.background and (self.full_scale or survey.settles())):
            batch = windows[done : 2 * done + 1]  # Most masks are plain from their first window.
            for part in spread(self._survey, batch):
                survey.add(part)
            done += len(batch)
        self.blank_is_background = survey.blanks and not survey.background
        if not self.full_scale:
            self.full_scale = survey.scale(self.name)
            self.advice = (
                " If the mask holds class numbers or percentages, say which value means road (full_scale=, "
                "--full-scale). That value must not be the no-data value."
            )
        return self

    def _survey(self, window: Window) -> _Survey:
        values, valid, bands = self._brightness(window)
        seen = values if valid is None else values[valid]
        if not seen.size:
            return _Survey(blanks=True)
        low, high = float(seen.min()), float(seen.max())
        self._check_values(bands, low, high)
        binary = high <= 0 or np.count_nonzero(seen == high) == np.count_nonzero(seen)
        shaded = high > _MOST_CLASSES and (
            high != 255 or (not binary and bool(((seen > _MOST_CLASSES) & (seen < 255)).any()))
        )
        background, one_byte = low <= high / 4, values.itemsize == 1
        return _Survey(low, max(high, 0), bool(binary), shaded, background, valid is not None, one_byte)

    def _check_values(self, bands: Array, low: float, high: float) -> None:
        if low < -0.01 or high == np.inf:
            raise InputError(
                f"{self.name} has values from {low:g} to {high:g}, which are not probabilities. "
                "Apply a sigmoid to logits, or declare the no-data value."
            )
        if len(bands) > 1:
            few = bands[:, ::4, ::4].astype(np.float32) / max(high, 1e-9)
            bright, dark = few.max(axis=0), few.min(axis=0)
            if np.mean((bright > 0.15) & (bright < 0.85) & (bright > dark)) > 0.4:
                raise InputError(
                    f"{self.name} looks like a colour photograph, which is passed as image=, not mask=. "
                    "If it is a mask drawn with a colour map, save it in grey."
                )


class _ArrayMask(_Mask):
    def __init__(self, array: Array, transform: Affine, crs: Any, full_scale: float | None) -> None:
        if array.dtype.kind not in "buif":
            raise InputError(f"A mask must be a path or an array of numbers, not of {array.dtype}.")
        while array.ndim > 2 and 1 in array.shape:
            array = array.squeeze(array.shape.index(1))
        if array.ndim == 3 and array.shape[-1] in (3, 4):
            array = np.moveaxis(array, -1, 0)
        elif array.ndim == 2:
            array = array[None]
        if array.ndim != 3 or len(array) not in (1, 3, 4) or not array.size:
            raise InputError(
                f"A mask has one band, RGB or RGBA, not shape {array.shape}; pass the road band."
            )
        self._valid: Array | None = None
        if np.ma.is_masked(array):
            self._valid = np.asarray(~np.ma.getmaskarray(array).all(axis=0))
        if len(array) == 4:
            self._valid = np.ma.filled(array[3] > 0, False)
        self._bands = np.ma.getdata(array[:3])
        self.shape, self.transform, self.crs = array.shape[1:], transform, as_crs(crs)
        self.full_scale = 1 if array.dtype == bool else full_scale

    def stored(self, window: Window) -> tuple[Array, Array | None]:
        return self._bands[:, *window.slices], None if self._valid is None else self._valid[window.slices]

    def identity(self) -> str:
        return f"{self.full_scale} {digest_arrays(self._bands, np.asarray(self._valid, bool))}"

    def near(self, window: Window) -> Evidence:
        return Excerpt(self, window)


class _FileMask(_Mask):
    def __init__(
        self, path: FilePath, resolution_m: float | None, crs: Any, full_scale: float | None
    ) -> None:
        from rasterio.enums import ColorInterp, MaskFlags

        from roadgraph.raster.mosaic import palette_of
        from roadgraph.raster.sources import RasterSource

        self.source, self.name = RasterSource(path), str(path)
        self.transform, self.crs = self.source.georeference(resolution_m, crs)
        with self.source.open() as dataset:
            self.shape, colours = dataset.shape, dataset.colorinterp
            self.full_scale = full_scale or float(dataset.tags().get(FULL_SCALE_TAG, 0)) or None
            self._bands = [band for band, colour in enumerate(colours, 1) if colour != ColorInterp.alpha]
            if len(self._bands) not in (1, 3) or np.dtype(dataset.dtypes[0]).kind == "c":
                raise InputError(
                    f"{path} has {len(self._bands)} {dataset.dtypes[0]} bands, but a mask has one, or RGB; "
                    "save the road band alone, or pass imagery as image=."
                )
            if dataset.offsets[0] == 0 and 0 < dataset.scales[0] < 1:  # Probabilities stored as integers.
                self.full_scale = self.full_scale or 1 / dataset.scales[0]
            flags = dataset.mask_flag_enums[0]
            # A no-data value of 0 is how many programs save a mask's background.
            self._masked = MaskFlags.all_valid not in flags and (flags, dataset.nodata) != (
                [MaskFlags.nodata],
                0,
            )
            self._palette = _brightness_table(palette) if (palette := palette_of(dataset)) else None
            self._striped = dataset.block_shapes[0][1] >= dataset.width
            sequential = dataset.driver in ("PNG", "JPEG", "GIF")
        self._loaded: tuple[Array, Array | None] | None = None
        if sequential:  # Every window would decode the file from its start.
            check_loadable(self.shape)
            self._loaded = self.stored(self.whole)

    def stored(self, window: Window) -> tuple[Array, Array | None]:
        if self._loaded is not None:
            bands, valid = self._loaded
            return bands[:, *window.slices], None if valid is None else valid[window.slices]
        with self.source.open(window) as dataset:
            bands = dataset.read(self._bands, window=window.ranges)
            valid = (
                dataset.read_masks(self._bands, window=window.ranges).any(axis=0) if self._masked else None
            )
        return bands if self._palette is None else self._palette.take(bands, mode="clip"), valid

    def windows(self, size: int) -> list[Window]:
        if self._striped and self._loaded is None:  # Square tiles would decode each strip many times.
            return tile_grid(self.shape, max(size // 4, size * size // self.shape[1]), self.shape[1])
        return super().windows(size)

    def identity(self) -> str:
        return f"{self.full_scale} {self.source.identity()}"

    def near(self, window: Window) -> Evidence:
        if self._loaded is not None:
            return Excerpt(self, window)
        part = copy.copy(self)
        part.source = self.source.near(window)
        return part


def _brightness_table(palette: dict[int, tuple[int, ...]]) -> Array:
    return np.array([max(palette[i][:3]) * (palette[i][3] > 0) for i in range(len(palette))], np.uint8)
