"""Run FORCE-Net over an image of any size, in blended tiles."""

import copy
import math
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextvars import Context
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import FilePath, check_output
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import track
from roadgraph.core.workers import cores, spread
from roadgraph.nn.devices import choose_device, for_inference, mixed_precision, one_thread
from roadgraph.nn.segmenter import Segmenter, load_segmenter
from roadgraph.raster.evidence import Evidence, Patch, Raster, Window, check_loadable, tile_grid
from roadgraph.raster.imagery import Image, open_image
from roadgraph.raster.masks import from_mask
from roadgraph.raster.tiles import Arrays, Tiling, map_tiles
from roadgraph.raster.writing import ReadTile, write_mask

__all__ = ["ImageEvidence", "from_image", "image_evidence", "segment", "trace_probabilities"]

#: A tile's row and column.
Cell: TypeAlias = tuple[int, int]

MAX_TILE = 816
OVERLAP = 48
#: The network sees too little around the outermost pixels of a tile, so they get no weight.
_RIM = 12
#: Tiles are summed as integers, which is exact in any order.
_ONE = 255 * 256
#: At most 500 MB of finished tiles, so that neighbouring windows need not run them again.
_KEPT_TILES = 256
#: A window brings about this many new tiles, so a larger batch would be mostly padding.
_MOST_BATCHED = 4
_STRIP_PIXELS = 2**26
#: Image pixels may be this many times the size of the model's before a warning, and before a refusal.
_COARSE, _TOO_COARSE = 2.1, 6


class _Axis(NamedTuple):
    """Tiles of one size along one side of an image."""

    size: int
    number: int

    @classmethod
    def covering(cls, length: int, stride: int) -> Self:
        """Use the fewest tiles, and make them no larger than they need be."""
        core = max(length - OVERLAP, 1)
        step = core / math.ceil(core / (MAX_TILE - OVERLAP))
        size = math.ceil((step + OVERLAP) / stride) * stride
        return cls(size, math.ceil(core / (size - OVERLAP)))

    def start(self, index: int) -> int:
        return index * (self.size - OVERLAP)

    def crossing(self, low: int, high: int) -> range:
        step = self.size - OVERLAP
        return range(max((low - OVERLAP) // step, 0), min((high - 1) // step + 1, self.number))

    def weights(self, index: int) -> Array:
        """Fade in and out so that overlapping tiles sum to 1."""
        fade = ((np.arange(self.size, dtype=np.float32) + 0.5 - _RIM) / (OVERLAP - 2 * _RIM)).clip(0, 1)
        weights = np.ones(self.size, np.float32)
        if index > 0:
            weights *= fade
        if index < self.number - 1:
            weights *= fade[::-1]
        return weights


class _Runner:
    """A network made ready on a device. A GPU runs one batch at a time, and a CPU one tile on each core.

    Whole tiles share cores far better than one tile's small steps do, and give the same bits on any number.
    """

    def __init__(self, model: Segmenter, device: torch.device) -> None:
        self._network = for_inference(model.network, device)
        self._device, self.batch = device, 1
        self._slots = threading.Semaphore(1 if device.type == "cuda" else Context().run(cores))
        self._locks = [threading.Lock() for _ in range(1021)]
        if device.type == "cuda":
            # A generous 2 kB of activations per pixel, in half of the card.
            memory = torch.cuda.get_device_properties(device).total_memory
            self.batch = min(max(memory // 2 // (2000 * MAX_TILE**2), 1), _MOST_BATCHED)

    def lock(self, cell: Cell) -> threading.Lock:
        """Give the lock that stops two threads from working out the batch that starts at a tile."""
        return self._locks[hash(cell) % len(self._locks)]

    def __call__(self, tiles: list[Array], views: int) -> Array:
        # Another batch size may select other kernels, whose results differ in the last bit.
        stacked = np.stack(tiles + tiles[:1] * (self.batch - len(tiles)))
        with self._slots, one_thread(), torch.inference_mode(), mixed_precision(self._device):
            images = torch.from_numpy(stacked).to(self._device).permute(0, 3, 1, 2).float().div_(255)
            total = images.new_zeros(len(images), 1, *images.shape[2:])
            for turn, mirror in list(product((False, True), ([], [2, 3], [2], [3])))[:views]:
                view = images.mT if turn else images
                view = view.flip(mirror) if mirror else view
                found = self._network(view.contiguous(memory_format=torch.channels_last)).sigmoid()
                total += found.flip(mirror).mT if turn else found.flip(mirror)
            return (total[: len(tiles), 0] / views).cpu().numpy()


_runner = lru_cache(maxsize=2)(_Runner)


class ImageEvidence(Evidence):
    """The road probability of an image, worked out as it is read. Made by `image_evidence`.

    The network's tiles lie on a grid that depends on the image alone, so a pixel has the same value in
    whatever window it is read.
    """

    def __init__(self, image: Image, model: FilePath | Segmenter | None, device: str, views: int) -> None:
        self.image, self._model, self._device, self._views = image, model, device, views
        self.shape, self.transform, self.crs = image.shape, image.transform, image.crs
        segmenter = load_segmenter(model)
        #: Whether the widths of the roads found are those on the ground.
        self.measures_width = segmenter.measures_width
        self._rows, self._columns = (
            _Axis.covering(side, segmenter.network.architecture.stride) for side in self.shape
        )
        self._kept: OrderedDict[Cell, Patch] = OrderedDict()

    def read(self, window: Window) -> Patch:
        """Blend the tiles that cross a window."""
        total, valid = np.zeros(window.shape, np.uint16), np.zeros(window.shape, bool)
        rows = self._rows.crossing(window.top, window.bottom)
        columns = self._columns.crossing(window.left, window.right)
        for cell, tile in self._tiles(list(product(rows, columns))).items():
            place = self._place(cell)
            shared = place.inside(window).grown(0, window.shape)
            part = shared.inside(place.inside(window))
            total[shared.slices] += tile.levels[part.slices]
            valid[shared.slices] = True if tile.valid is None else tile.valid[part.slices]
        return Patch(((total + 128) >> 8).astype(np.uint8), None if valid.all() else valid)

    def identity(self) -> str:
        """Name the image, the model and how it is run."""
        device = choose_device(self._device)
        model = load_segmenter(self._model).fingerprint
        return f"{self.image.identity()} {model} {self._views} {device.type}"

    def near(self, window: Window) -> Self:
        """Leave out the far parts of an image in memory."""
        part = copy.copy(self)
        part.image, part._kept = self.image.near(window.grown(MAX_TILE, self.shape)), self._kept
        return part

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": OrderedDict()}

    def _place(self, cell: Cell) -> Window:
        top, left = self._rows.start(cell[0]), self._columns.start(cell[1])
        return Window(top, left, top + self._rows.size, left + self._columns.size).grown(0, self.shape)

    def _tiles(self, cells: list[Cell]) -> dict[Cell, Patch]:
        """Give weighted tiles. Those that another thread is working out are waited for last."""
        runner = _runner(load_segmenter(self._model), choose_device(self._device))
        tiles = self._finished(cells)
        for wait in (False, True):
            missing = [cell for cell in cells if cell not in tiles]
            batches = [
                missing[first : first + runner.batch] for first in range(0, len(missing), runner.batch)
            ]
            for batch in spread(partial(self._claim, runner, wait), batches):
                tiles |= batch
        return tiles

    def _finished(self, cells: list[Cell]) -> dict[Cell, Patch]:
        return {cell: tile for cell in cells if (tile := self._kept.get(cell)) is not None}

    def _claim(self, runner: _Runner, wait: bool, cells: list[Cell]) -> dict[Cell, Patch]:
        if not (lock := runner.lock(cells[0])).acquire(wait):
            return {}
        try:
            tiles = self._finished(cells)
            return tiles | self._run(runner, [cell for cell in cells if cell not in tiles])
        finally:
            lock.release()

    def _run(self, runner: _Runner, cells: list[Cell]) -> dict[Cell, Patch]:
        pixels = {cell: self.image.read(self._place(cell)) for cell in cells}
        seen = [cell for cell in cells if pixels[cell][1].any()]
        found = runner([self._padded(pixels[cell][0]) for cell in seen], self._views) if seen else np.empty(0)
        tiles = {}
        for cell, (_, valid) in pixels.items():
            levels = np.zeros(valid.shape, np.uint16)
            if cell in seen:
                weights = np.outer(_ONE * self._rows.weights(cell[0]), self._columns.weights(cell[1]))
                levels[:] = (found[seen.index(cell)] * weights)[: len(valid), : valid.shape[1]] * valid
            tiles[cell] = self._kept[cell] = Patch(levels, None if valid.all() else valid)
        while len(self._kept) > _KEPT_TILES:
            self._kept.popitem(last=False)
        return tiles

    def _padded(self, rgb: Array) -> Array:
        short = (0, self._rows.size - rgb.shape[0]), (0, self._columns.size - rgb.shape[1]), (0, 0)
        return np.pad(rgb, short, "reflect")


def check_resolution(image: Image) -> None:
    """Refuse an image whose pixels are far coarser than the network's, and warn of one that is coarse."""
    facts = f"{image.name} has pixels of {image.source_m:.3g} m, but the model works at {image.pixel_m:g} m"
    if image.source_m > _TOO_COARSE * image.pixel_m:
        raise InputError(f"{facts}. Use finer imagery, or train a model at this size (pixel_m=, --pixel).")
    if image.source_m > _COARSE * image.pixel_m:
        warn(f"{facts}, so narrow roads will be missed.")


def image_evidence(
    image: Any,
    *,
    model: FilePath | Segmenter | None = None,
    resolution_m: float | None = None,
    device: str = "auto",
    views: int = 1,
    **placing: Any,
) -> ImageEvidence:
    """Open an image of any size as road evidence. The network runs only on the windows that are read.

    Parameters
    ----------
    image
        A raster file, a VRT, a folder of adjoining GeoTIFFs, or an array with its bands first or last.
    model
        A file written by `train`, or a `Segmenter`. By default the shipped model.
    resolution_m
        Metres per pixel, for an image with no georeference.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    views
        How many of the 8 turned and mirrored views of each tile are averaged. Each costs a pass.
    **placing
        ``bands``, ``transform`` and ``crs``, as for `roadgraph.raster.imagery.open_image`.

    Examples
    --------
    >>> image_evidence(np.full((3000, 4000, 3), 99, np.uint8), resolution_m=0.5)
    <ImageEvidence: 2,000 x 1,500 px of 1 m, no CRS>
    """
    if views not in range(1, 9):
        raise InputError(f"views must be a whole number from 1 to 8, not {views}.")
    choose_device(device)
    pixel_m = load_segmenter(model).resolution_m
    opened = open_image(image, resolution_m=resolution_m, pixel_m=pixel_m, **placing)
    check_resolution(opened)
    return ImageEvidence(opened, model, device, int(views))


def segment(
    image: Any, *, output: FilePath | None = None, tiling: Tiling | None = None, **options: Any
) -> Raster:
    """Give the probability of road at every pixel of an image, at the model's resolution.

    Parameters
    ----------
    image, **options
        As for `image_evidence`.
    output
        A GeoTIFF to write the probabilities to, from 0 to 255.
    tiling
        How the tiles of a large image are run. It never changes the result.

    Returns
    -------
    Raster
        In memory, with ``values``, ``transform`` and ``crs``. For a scene too large for that, pass
        `image_evidence` to `roadgraph.write_mask`.

    Examples
    --------
    >>> field = np.full((100, 150, 3), (70, 110, 60), np.uint8)
    >>> found = segment(field, resolution_m=1).values
    >>> found.shape, bool(found.max() < 0.5)
    ((100, 150), True)
    """
    if output is not None:
        check_output(output, image, options.get("model"))
    evidence = image_evidence(image, **options)
    check_loadable(evidence.shape)
    levels, valid = np.zeros(evidence.shape, np.uint8), np.ones(evidence.shape, bool)
    for window, tile in _parts(evidence, tiling):
        levels[window.slices], valid[window.slices] = tile["levels"], tile.get("valid", True)
    raster = Raster.from_levels(levels, evidence.transform, evidence.crs, None if valid.all() else valid)
    if output is not None:
        write_mask(raster, output)
    return raster


def _parts(evidence: ImageEvidence, tiling: Tiling | None) -> Iterator[tuple[Window, Arrays]]:
    """Read strips in turn, each on every core, so that no thread waits for a neighbour's tile."""
    if tiling is not None:
        return map_tiles(ReadTile(), evidence, tiling, "Segmenting")
    width = evidence.shape[1]
    strips = tile_grid(evidence.shape, max(_STRIP_PIXELS // width, 1), width)
    return ((strip, ReadTile()(evidence, strip)) for strip in track(strips, "Segmenting"))


def from_image(
    image: Any, *, threshold: float = 0.5, tiling: Tiling | None = None, **options: Any
) -> RoadGraph:
    """Find the roads in an overhead image with FORCE-Net, and trace their centre lines.

    Parameters
    ----------
    image, **options
        As for `image_evidence`.
    threshold
        The probability from which a pixel is road.
    tiling
        How the tiles of a large image are run. It never changes the result.

    Returns
    -------
    RoadGraph
        Edges carry ``support``, the mean probability along them. They carry ``width_m`` only if the
        model learned from masks of the road surface, which the shipped one did not.
    """
    evidence = image_evidence(image, **options)
    return trace_probabilities(evidence, evidence, threshold=threshold, tiling=tiling)


def trace_probabilities(
    probabilities: Evidence, source: ImageEvidence, *, threshold: float = 0.5, tiling: Tiling | None = None
) -> RoadGraph:
    """Trace the probabilities of `source`, or a saved copy of them, as `from_image` does."""
    graph = from_mask(probabilities, threshold=threshold, tiling=tiling)
    edges = graph.edges.assign(origin="image").drop(columns=[] if source.measures_width else ["width_m"])
    return graph.replace(edges=edges, meta={**graph.meta, "source": "image"})
