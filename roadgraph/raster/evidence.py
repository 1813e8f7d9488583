"""Road evidence: the georeferenced grid in which masks, imagery and tracks all end."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS

from roadgraph.core.arrays import Array, expand, run_starts
from roadgraph.core.crs import as_crs, metric_crs, reproject
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.workers import spread

#: The most pixels that are ever held in memory as one array.
MAX_LOADED_PIXELS = 2_000_000_000


class Window(NamedTuple):
    """A block of pixels: rows ``top:bottom`` and columns ``left:right``."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index of the block in the whole grid."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The block as rasterio's ``window=`` takes it."""
        return (self.top, self.bottom), (self.left, self.right)

    def grown(self, margin: int, shape: tuple[int, int]) -> "Window":
        """Widen the block on every side, as far as a grid of this shape allows."""
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        return Window(top, left, min(self.bottom + margin, shape[0]), min(self.right + margin, shape[1]))

    def inside(self, outer: "Window") -> "Window":
        """Give the same block in the pixels of a window that holds it."""
        top, left = outer.top, outer.left
        return Window(self.top - top, self.left - left, self.bottom - top, self.right - left)


class Patch(NamedTuple):
    """The evidence in a window."""

    #: The probability of road as uint8, from 0 to 255; 0 where there is no data.
    levels: Array
    #: False where there is no data; None if there is data everywhere.
    valid: Array | None = None


def to_levels(probability: Array) -> Array:
    """Store probabilities or booleans as the uint8 levels of a `Patch`. NaN becomes 0."""
    if probability.dtype == bool:
        return np.multiply(probability, np.uint8(255), dtype=np.uint8)
    scaled = np.fmin(np.fmax(probability, np.float32(0)), 1) * np.float32(255) + np.float32(0.5)
    return np.asarray(scaled, np.uint8)


def image_frame(resolution_m: float) -> Affine:
    """Give the transform of a raster with no georeference: x = column * r and y = -row * r."""
    require_positive(resolution_m=resolution_m)
    return Affine.scale(resolution_m, -resolution_m)


class Evidence(ABC):
    """A grid of road probability that is read a window at a time, and so can be of any size.

    A subclass sets `shape`, `transform` and `crs`, and defines `read` and `identity`. `read` must
    give each pixel the same value whatever window it is read in. Instances must pickle.
    """

    shape: tuple[int, int]
    #: From (column, row) of a pixel's corner to coordinates in `crs`.
    transform: Affine
    #: Any system, degrees included; None for a plain frame in metres.
    crs: CRS | None
    #: What to add to the warning if no roads are found.
    advice = ""

    @abstractmethod
    def read(self, window: Window) -> Patch:
        """Read a window that lies inside the grid."""

    @abstractmethod
    def identity(self) -> str:
        """Give a text that changes whenever the pixels would, so that saved tiles are never stale."""

    @property
    def whole(self) -> Window:
        """The window of the whole grid."""
        return Window(0, 0, *self.shape)

    def windows(self, size: int) -> list[Window]:
        """Cover everything that may hold a road with tiles that do not overlap, row by row."""
        return tile_grid(self.shape, size, size)

    def near(self, window: Window) -> "Evidence":
        """Give evidence that agrees with this inside the window, and is cheap to send to a worker."""
        return self

    def load(self) -> "Raster":
        """Read the whole grid into memory."""
        check_loadable(self.shape)
        levels, valid = self.read(self.whole)
        return Raster.from_levels(levels, self.transform, self.crs, valid)

    @cached_property
    def metric_crs(self) -> CRS | None:
        """The system in true metres of a graph traced from this grid."""
        rows, columns = self.shape
        corners = np.array([[0, 0], [columns, 0], [0, rows], [columns, rows]], float)
        return metric_crs(self.crs, apply_affine(self.transform, corners))

    def to_metres(self, pixels: Array) -> Array:
        """Turn (column, row) positions, with pixel centres at 0.5, into `metric_crs` coordinates."""
        return reproject(apply_affine(self.transform, pixels), self.crs, self.metric_crs)

    def to_pixels(self, xy: Array, crs: Any = None) -> Array:
        """Turn coordinates in `crs` (by default `metric_crs`) into (column, row) positions."""
        xy = reproject(xy, self.metric_crs if crs is None else crs, self.crs)
        if self.crs is not None and self.crs.is_geographic:  # The grid may run on past 180 degrees.
            middle = (self.transform @ (self.shape[1] / 2, self.shape[0] / 2))[0]
            xy = np.column_stack([(xy[:, 0] - middle + 180) % 360 - 180 + middle, xy[:, 1]])
        return apply_affine(~self.transform, xy)

    @cached_property
    def pixel_size(self) -> tuple[float, float]:
        """The ground size in metres of a step by one column and by one row, at the grid's centre."""
        centre = np.array(self.shape[::-1]) / 2
        origin, *ends = self.to_metres(centre + np.array([[0, 0], [1, 0], [0, 1]]))
        across, down = (round(float(np.hypot(*(end - origin))), 6) for end in ends)
        return across, down

    @property
    def resolution_m(self) -> float:
        """The side in metres of a square of one pixel's area."""
        return float(np.sqrt(self.pixel_size[0] * self.pixel_size[1]))

    def sample(self, xy: ArrayLike, crs: Any = None) -> Array:
        """Read the probability at (n, 2) points in `crs` (by default `metric_crs`); NaN off the data."""
        pixels = np.floor(self.to_pixels(np.asarray(xy, float).reshape(-1, 2), crs))
        found = np.full(len(pixels), np.nan, np.float32)
        on_grid = np.flatnonzero(((pixels >= 0) & (pixels < self.shape[::-1])).all(axis=1))
        columns, rows = pixels[on_grid].astype(np.int64).T
        block = (rows >> 11 << 32) + (columns >> 11)
        order = np.argsort(block, kind="stable")

        def read(group: Array) -> None:
            row, column = rows[group], columns[group]
            top, left = int(row.min()), int(column.min())
            levels, valid = self.read(Window(top, left, int(row.max()) + 1, int(column.max()) + 1))
            at = row - top, column - left
            found[on_grid[group]] = np.where(True if valid is None else valid[at], levels[at] / 255, np.nan)

        spread(read, np.split(order, np.flatnonzero(run_starts(block[order])))[1:])
        return found

    def __repr__(self) -> str:
        rows, columns = self.shape
        system = "no CRS" if self.crs is None else self.crs.name
        return f"<{type(self).__name__}: {columns:,} x {rows:,} px of {self.resolution_m:.3g} m, {system}>"


class Raster(Evidence):
    """Road evidence in memory.

    Parameters
    ----------
    values
        Booleans, or probabilities with NaN for no data. They are stored in 256 levels.
    transform
        From (column, row) of a pixel's corner to coordinates; see `image_frame`.
    crs
        The coordinate system, or None for a plain frame in metres.
    valid
        False where there is no data.

    Examples
    --------
    >>> raster = Raster(np.array([[0.0, 1.0], [0.2, np.nan]]), image_frame(10))
    >>> raster.sample([(15, -5), (15, -15), (99, 0)]).tolist()
    [1.0, nan, nan]
    """

    def __init__(self, values: Array, transform: Affine, crs: Any = None, valid: Array | None = None) -> None:
        if values.ndim != 2 or not values.size:
            raise InputError(f"A raster needs rows and columns, not shape {values.shape}.")
        if values.dtype.kind == "f" and (blank := np.isnan(values)).any():
            valid = ~blank if valid is None else valid & ~blank
        self.levels = to_levels(values)
        if valid is not None:
            self.levels[~valid] = 0
        self.shape, self.transform, self.crs, self.valid = values.shape, transform, as_crs(crs), valid

    @classmethod
    def from_levels(
        cls, levels: Array, transform: Affine, crs: Any = None, valid: Array | None = None
    ) -> Self:
        """Wrap uint8 levels, from 0 to 255, without copying them."""
        raster = cls.__new__(cls)
        raster.levels, raster.valid = levels, valid
        raster.shape, raster.transform, raster.crs = levels.shape, transform, as_crs(crs)
        return raster

    @property
    def values(self) -> Array:
        """The probability of road at each pixel, as float32; 0 where there is no data."""
        return np.asarray(self.levels / np.float32(255))

    def read(self, window: Window) -> Patch:
        """Give views of a window."""
        return Patch(self.levels[window.slices], None if self.valid is None else self.valid[window.slices])

    def identity(self) -> str:
        """Digest the pixels."""
        return digest_arrays(self.levels, *([] if self.valid is None else [self.valid]))

    def near(self, window: Window) -> Evidence:
        """Keep only the window's pixels."""
        return Excerpt(self, window)


class Excerpt(Evidence):
    """Evidence in memory, of which only one window is sent when it is pickled for a worker."""

    def __init__(self, evidence: Evidence, window: Window) -> None:
        self.shape, self.transform, self.crs = evidence.shape, evidence.transform, evidence.crs
        self._evidence, self._window, self._held = evidence, window, evidence.whole

    def read(self, window: Window) -> Patch:
        """Read within the excerpt's window."""
        return self._evidence.read(window.inside(self._held))

    def identity(self) -> str:
        """Give the identity of the pixels held."""
        return self._evidence.identity()

    def __getstate__(self) -> dict[str, Any]:
        levels, valid = self.read(self._window)
        pixels = Raster.from_levels(levels, self.transform, None, valid)
        return self.__dict__ | {"_evidence": pixels, "_held": self._window}


class Cropped(Evidence):
    """The part of other evidence that covers an area, as a grid of its own.

    `area` is a polygon in the evidence's `metric_crs`.
    """

    def __init__(self, evidence: Evidence, area: Any) -> None:
        pixels = np.nan_to_num(evidence.to_pixels(shapely.get_coordinates(area)))
        left, top = np.floor(pixels.min(axis=0)).clip(0, evidence.shape[::-1]).astype(int).tolist()
        right, bottom = np.ceil(pixels.max(axis=0)).clip(0, evidence.shape[::-1]).astype(int).tolist()
        if top == bottom or left == right:
            raise InputError("The area lies outside the raster. Bounds are in longitude and latitude.")
        self._evidence, self._window = evidence, Window(top, left, bottom, right)
        self.shape, self.crs, self.advice = self._window.shape, evidence.crs, evidence.advice
        self.transform = evidence.transform @ Affine.translation(left, top)

    def read(self, window: Window) -> Patch:
        """Read from the whole evidence."""
        return self._evidence.read(window.inside(Window(-self._window.top, -self._window.left, 0, 0)))

    def identity(self) -> str:
        """Name the evidence and the part."""
        return f"{self._window} {self._evidence.identity()}"


class SparseCells(Evidence):
    """Evidence for a list of cells, zero elsewhere. Time and memory follow the cells, not the extent.

    Parameters
    ----------
    rows, columns
        The cells, each listed once.
    values
        Their booleans or probabilities.
    shape, transform, crs
        The grid, as for `Raster`.
    """

    def __init__(
        self, rows: Array, columns: Array, values: Array, shape: tuple[int, int], transform: Affine, crs: Any
    ) -> None:
        self.shape, self.transform, self.crs = (int(shape[0]), int(shape[1])), transform, as_crs(crs)
        keys = rows.astype(np.int64) * shape[1] + columns
        order = np.argsort(keys, kind="stable")
        self._keys, self._levels = keys[order], to_levels(values)[order]

    def read(self, window: Window) -> Patch:
        """Paint the cells of a window."""
        starts = np.arange(window.top, window.bottom) * self.shape[1] + window.left
        first, last = np.searchsorted(self._keys, [starts, starts + window.shape[1]])
        row, rank = expand(last - first)
        cell = first[row] + rank
        levels = np.zeros(window.shape, np.uint8)
        levels[row, self._keys[cell] - starts[row]] = self._levels[cell]
        return Patch(levels)

    def windows(self, size: int) -> list[Window]:
        """List only the tiles that hold a cell."""
        rows, columns = np.divmod(self._keys, self.shape[1])
        tiles = rows // size << 32 | columns // size
        return [
            Window(top, left, min(top + size, self.shape[0]), min(left + size, self.shape[1]))
            for tile in np.unique(tiles[run_starts(tiles)]).tolist()
            for top, left in [((tile >> 32) * size, (tile & 0xFFFFFFFF) * size)]
        ]

    def identity(self) -> str:
        """Digest the cells."""
        return digest_arrays(self._keys, self._levels)


def tile_grid(shape: tuple[int, int], rows: int, columns: int) -> list[Window]:
    """Cut a grid into tiles of at most this many rows and columns."""
    return [
        Window(top, left, min(top + rows, shape[0]), min(left + columns, shape[1]))
        for top in range(0, shape[0], rows)
        for left in range(0, shape[1], columns)
    ]


def apply_affine(transform: Affine, xy: Array) -> Array:
    """Transform (n, 2) points."""
    a, b, c, d, e, f = transform[:6]
    return np.column_stack([a * xy[:, 0] + b * xy[:, 1] + c, d * xy[:, 0] + e * xy[:, 1] + f])


def check_loadable(shape: tuple[int, int]) -> None:
    """Refuse to hold more than `MAX_LOADED_PIXELS` in one array."""
    if shape[0] * shape[1] > MAX_LOADED_PIXELS:
        raise InputError(
            f"{shape[1]:,} x {shape[0]:,} pixels is more than the {MAX_LOADED_PIXELS:,} that are held "
            "in memory at once; use a tiled GeoTIFF or a coarser resolution."
        )


def digest_arrays(*arrays: Array) -> str:
    """Digest the shapes, types and contents of arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.shape} {array.dtype}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
