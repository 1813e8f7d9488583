"""Turn images with masks or road lines into samples to train on."""

import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from roadgraph.core.arrays import Array
from roadgraph.core.crs import as_area, reproject_area
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import existing
from roadgraph.core.progress import track
from roadgraph.descriptors.table import measured
from roadgraph.io.formats import as_graph
from roadgraph.nn.augment import Sample
from roadgraph.nn.inference import check_resolution
from roadgraph.nn.layouts import find_pairs
from roadgraph.raster.draw import DEFAULT_WIDTH_M, DrawnRoads
from roadgraph.raster.evidence import Raster, Window, digest_arrays, tile_grid
from roadgraph.raster.imagery import Image, open_image
from roadgraph.raster.reading import open_mask
from roadgraph.raster.sources import RASTER_SUFFIXES

__all__ = ["TrainingSet", "read_training_set"]

#: Gives a window's masks of road and of the pixels whose label is known.
_Labels: TypeAlias = Callable[[Window], tuple[Array, Array]]
#: Lines with no stated area are trusted to be complete this far around their hull.
_HULL_MARGIN_M = 100
_MOST_CLASSES = 8
#: One in this many scenes is held out, starting from the fifth.
_FOLDS, _FIRST = 9, 4


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Labelled samples at one resolution, split for training and validation. Made by `read_training_set`.

    The pixels lie in a temporary file, so a set may be larger than memory.
    """

    samples: list[Sample] = field(repr=False)
    held_out: list[Sample] = field(repr=False)
    pixel_m: float
    #: The width of the labels in pixels if they are lines of one width; None if they cover the surface.
    line_width: float | None
    digest: str = field(repr=False)

    def area_km2(self, samples: Sequence[Sample]) -> float:
        """Give the labelled area of some of the samples."""
        return sum(int(sample.known.sum()) for sample in samples) * self.pixel_m**2 / 1e6


class _Scene(NamedTuple):
    name: str
    held_out: bool
    image: Image
    labels: _Labels
    area: Any


def read_training_set(
    data: Any,
    *,
    labels: Any = None,
    labelled_area: Any = None,
    pixel_m: float = 1.0,
    line_width_m: float = DEFAULT_WIDTH_M,
    **placing: Any,
) -> TrainingSet:
    """Read labelled imagery, and hold some of it out for validation.

    Parameters
    ----------
    data
        A folder of images and masks, laid out as DeepGlobe, Massachusetts, CHN6-CUG or SYSU-HiRoads
        is; or, with `labels`, any one image that `open_image` reads.
    labels
        A mask of the image's size, or road lines: a vector or OSM file, a GeoDataFrame or a RoadGraph.
    labelled_area
        Where the labels are complete; nothing is learned elsewhere. A polygon file or GeoDataFrame, or
        a polygon or bounds in longitude and latitude (in metres, if the image has no georeference).
        By default all of a mask, and the footprint or else the surroundings of lines.
    pixel_m
        The size of the pixels that the model will work at.
    line_width_m
        How wide to draw lines that have no ``width_m``.
    **placing
        ``resolution_m``, ``bands``, ``transform`` and ``crs``, as for `open_image`.

    Notes
    -----
    A ``val`` folder is held out if there is one; otherwise every ninth scene, or every ninth block when
    there are fewer than five scenes. A ``test`` folder is never read.
    """
    require_positive(pixel_m=pixel_m, line_width_m=line_width_m)
    if labels is not None:
        sources = [(data, labels, "", False)]
    elif isinstance(data, str | os.PathLike) and existing(data).is_dir():
        sources = list(find_pairs(existing(data)))
    else:
        raise InputError("One image needs labels= (--labels): a mask, road lines or an OSM file.")

    def scenes() -> Iterator[_Scene]:
        for source, marks, name, held_out in track(sources, "Reading the labelled images"):
            image = open_image(source, pixel_m=pixel_m, **placing)
            check_resolution(image)
            read, area = _mask(image, marks) if _is_mask(marks) else _lines(image, marks, line_width_m)
            if labelled_area is not None:
                area = as_area(labelled_area, image.crs, assume=None if image.crs is None else 4326)
            yield _Scene(name, held_out, image, read, area)

    by_scene = len({source[2] for source in sources}) > _FIRST
    pieces, digest = _stored(piece for scene in scenes() for piece in _cut(scene, by_scene))
    if not any(piece.held_out for piece in pieces):
        chosen = set(sorted({piece.group for piece in pieces})[_FIRST::_FOLDS])
        pieces = [piece._replace(held_out=piece.group in chosen) for piece in pieces]
    samples, held_out = ([p.sample for p in pieces if p.held_out == side] for side in (False, True))
    _check_share(samples)
    if not any((sample.road & sample.known).any() for sample in held_out):
        samples, held_out = samples + held_out, []
    return TrainingSet(samples, held_out, float(pixel_m), _line_width(samples), digest)


def _is_mask(labels: Any) -> bool:
    if isinstance(labels, str | os.PathLike):
        return Path(labels).suffix.lower() in RASTER_SUFFIXES
    return isinstance(labels, np.ndarray) and labels.dtype != object


def _mask(image: Image, mask: Any) -> tuple[_Labels, None]:
    """Read a mask that lies pixel for pixel on the stored image. Every class or colour is road."""
    name = "The mask" if isinstance(mask, np.ndarray) else str(mask)
    stored = open_mask(mask, resolution_m=1)
    if stored.shape != image.source_shape:
        raise InputError(f"{name} has shape {stored.shape}, but {image.name} has {image.source_shape}.")
    if stored.crs is not None and not image.is_stored_on(stored.transform, stored.crs):
        raise InputError(f"{name} is not on the grid of {image.name}; warp it to that grid.")

    counts = sum(
        np.bincount(stored.read(part).levels.ravel(), minlength=256) for part in stored.windows(2048)
    )
    used = np.flatnonzero(counts)
    if len(used) <= _MOST_CLASSES or used[-1] < 128:  # More levels, up to a bright one, are shading.
        stored = open_mask(mask, resolution_m=1, full_scale=1)

    def read(window: Window) -> tuple[Array, Array]:
        levels, valid = stored.read(image.source_window(window))
        known = np.full(levels.shape, 255, np.uint8) if valid is None else valid * np.uint8(255)
        planes = image.resample(cv2.merge([levels, levels, levels, known]), window) > 127
        return planes[..., 0], planes[..., 3]

    return read, None


def _lines(image: Image, lines: Any, width_m: float) -> tuple[_Labels, Any]:
    """Draw road lines on the image's grid, and say where they can be taken as complete."""
    graph = as_graph(lines)
    if graph.is_empty:
        raise InputError("The labels hold no roads.")
    grid = Raster.from_levels(np.broadcast_to(np.uint8(0), image.shape), image.transform, image.crs)
    widths = np.nan_to_num(measured(graph, "width_m"), nan=width_m)
    drawn = DrawnRoads(graph, like=grid, width_m=widths)
    area = graph.footprint or shapely.multipoints(graph.lines.coords).convex_hull.buffer(_HULL_MARGIN_M)

    def read(window: Window) -> tuple[Array, Array]:
        return drawn.read(window).levels > 0, np.ones(window.shape, bool)

    return read, reproject_area(area, graph.crs, image.crs)


class _Piece(NamedTuple):
    group: tuple[Any, ...]
    held_out: bool
    sample: Sample


def _cut(scene: _Scene, by_scene: bool) -> Iterator[_Piece]:
    """Cut a scene into blocks of even size, leaving out those with nothing to learn from."""
    image, largest = scene.image, 1024 if by_scene else 512
    rows, columns = (math.ceil(side / math.ceil(side / largest)) for side in image.shape)
    for window in tile_grid(image.shape, rows, columns):
        place = image.transform @ Affine.translation(window.left, window.top)
        inside = np.ones(window.shape, bool)
        if scene.area is not None:
            part = scene.area & shapely.box(*(place @ (0, 0)), *(place @ window.shape[::-1]))
            if not part.area:
                continue
            inside = geometry_mask([part.buffer(0)], window.shape, place, invert=True)
        rgb, valid = image.read(window)
        if (valid := valid & inside).any():
            road, known = scene.labels(window)
            if (known := known & valid).any():
                group = (scene.name,) if by_scene else (scene.name, *window)
                yield _Piece(group, scene.held_out, Sample.from_masks(rgb, road, known))


def _stored(pieces: Iterable[_Piece]) -> tuple[list[_Piece], str]:
    """Move the pieces' pixels to a temporary file that is mapped into memory, and digest them."""
    digest, index = hashlib.sha256(), []
    with tempfile.TemporaryFile() as file:
        for group, held_out, sample in pieces:
            both = np.stack([sample.image, sample.labels])
            index.append((group, held_out, file.tell(), both.shape))
            file.write(both.data)
            digest.update(f"{group} {held_out} {digest_arrays(both)}".encode())
        if not index:
            raise InputError("No part of the imagery is labelled; check that the labels and area lie on it.")
        file.flush()
        mapped = np.memmap(file, np.uint8, "r")
    stored = [
        _Piece(group, held_out, Sample(*np.ndarray(shape, np.uint8, mapped, offset)))
        for group, held_out, offset, shape in index
    ]
    return stored, digest.hexdigest()


def _check_share(samples: Sequence[Sample]) -> None:
    road = sum(int((sample.road & sample.known).sum()) for sample in samples)
    if not road:
        raise InputError("The labels put no road on the imagery that is left for training.")
    if (share := road / sum(int(sample.known.sum()) for sample in samples)) > 0.6:
        raise InputError(
            f"The labels call {share:.0%} of the ground road; roads must be bright, and all else black."
        )


def _line_width(samples: Sequence[Sample]) -> float | None:
    """Give the labels' width if it varies by no more than drawing a line in pixels explains."""
    widths = np.concatenate([sample.widths for sample in samples[:: math.ceil(len(samples) / 256)]])
    if not len(widths):
        return None
    narrow, middle, wide = np.percentile(widths, [15, 50, 85])
    return float(middle) if wide - narrow <= 2.25 else None
