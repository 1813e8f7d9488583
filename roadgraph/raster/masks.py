"""From a road mask or skeleton of any size to a graph."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
from affine import Affine

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, warn
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.progress import report
from roadgraph.raster.evidence import Evidence, Window
from roadgraph.raster.reading import open_mask
from roadgraph.raster.thinning import Thin
from roadgraph.raster.tidying import fuse_chains, tidy
from roadgraph.raster.tiles import Arrays, Tiling, map_tiles
from roadgraph.raster.tracing import Network, Skeleton, trace

#: Enclosed patches up to this size are cars or noise, not islands.
HOLE_M2 = 25.0
#: A scene with more road than this is a picture of dark roads on a bright ground.
MAX_ROAD_SHARE = 0.7
#: Noise and grey photographs trace to this share of road or more, with a dead end every few road widths.
TEXTURE_SHARE, TEXTURE_WIDTHS, TEXTURE_ENDS = 0.11, 12, 200
#: Their lines also wander, where the pieces of a badly broken town run straight.
TEXTURE_STRAIGHTNESS = 0.9
#: About half a million kilometres of road at 1 m per pixel, which takes some 30 GB to trace.
MAX_SKELETON_PIXELS = 500_000_000


def from_mask(
    mask: Any,
    *,
    resolution_m: float | None = None,
    threshold: float = 0.5,
    weak_threshold: float | None = None,
    min_length_m: float = 10.0,
    tiling: Tiling | None = None,
    **placing: Any,
) -> RoadGraph:
    """Trace the centre lines of a binary or probability mask, with each road's width.

    Parameters
    ----------
    mask
        An array, a raster file, a VRT, a folder of adjoining GeoTIFFs, or any `Evidence`.
    resolution_m
        Metres per pixel, for a mask with no georeference.
    threshold
        The probability from which a pixel is road.
    weak_threshold
        The probability from which a ridge of weaker pixels is followed, and kept if it joins or
        continues roads. By default half of `threshold`.
    min_length_m
        Separate pieces shorter than this are dropped.
    tiling
        How the tiles of a large mask are run. It never changes the result.
    **placing
        ``transform``, ``crs`` and ``full_scale``, as for `open_mask`.

    Returns
    -------
    RoadGraph
        Edges carry ``width_m`` and ``support``, the mean probability along them.

    Examples
    --------
    >>> mask = np.zeros((100, 200), bool)
    >>> mask[46:54], mask[50:, 97:103] = True, True
    >>> graph = from_mask(mask, resolution_m=1)
    >>> round(graph.length_km, 2), graph.edges.width_m.tolist()
    (0.25, [8.0, 8.0, 6.0])
    """
    evidence = open_mask(mask, resolution_m=resolution_m, **placing)
    weak_threshold = threshold / 2 if weak_threshold is None else weak_threshold
    if not 0 < weak_threshold <= threshold <= 1:
        raise InputError("Thresholds are probabilities, with 0 < weak_threshold <= threshold <= 1.")
    task = Thin(_level(threshold), _level(weak_threshold), HOLE_M2, evidence.pixel_size)
    network, footprint = _traced(evidence, task, tiling, smooth=True)
    network = tidy(network, footprint, evidence.resolution_m, min_length_m)
    _refuse_texture(network, footprint.area)
    columns = {"width_m": network.width, "support": network.support}
    return _as_graph(network, columns, evidence, footprint, threshold)


def from_skeleton(
    skeleton: Any,
    *,
    resolution_m: float | None = None,
    smooth: bool = True,
    tiling: Tiling | None = None,
    **placing: Any,
) -> RoadGraph:
    """Trace centre lines that are one pixel wide, keeping every branch and ring.

    Parameters
    ----------
    skeleton, resolution_m, tiling, **placing
        As for `from_mask`. Thicker parts are thinned first.
    smooth
        Take out the pixels' staircase. If False, lines pass through the centre of every pixel.

    Examples
    --------
    >>> from_skeleton(np.eye(11), resolution_m=10).edges.length_m.round().tolist()
    [141.0]
    """
    evidence = open_mask(skeleton, resolution_m=resolution_m, **placing)
    task = Thin(_level(0.5), _level(0.5), 0, evidence.pixel_size)
    network, footprint = _traced(evidence, task, tiling, smooth=smooth)
    return _as_graph(network, {}, evidence, footprint, 0.5)


def _refuse_texture(network: Network, area: float) -> None:
    ends, length = np.count_nonzero(network.degree == 1), network.lines.length
    if (
        ends >= TEXTURE_ENDS
        and length @ network.width > TEXTURE_SHARE * area
        and (length / network.width).sum() < TEXTURE_WIDTHS * ends
        and np.hypot(*(network.lines.last - network.lines.first).T).sum()
        < TEXTURE_STRAIGHTNESS * length.sum()
    ):
        raise InputError(
            f"The mask traces to a thicket of {ends:,} dead ends, as noise or a grey photograph does. "
            "Pass imagery as image=, or raise the threshold of a noisy prediction."
        )


def _level(probability: float) -> int:
    return max(int(np.ceil(probability * 255)), 1)


def _traced(evidence: Evidence, task: Thin, tiling: Tiling | None, smooth: bool) -> tuple[Network, Any]:
    """Thin tile by tile, then trace all tiles' pixels as one skeleton, so that there is no seam to stitch."""
    skeleton, blanks = _skeleton(evidence, task, tiling or Tiling())
    report("Tracing")
    network = trace(skeleton, strong=task.strong, smooth=smooth)
    lines = Lines(evidence.to_metres(network.lines.coords), network.lines.offsets)
    width = network.width
    if evidence.crs != evidence.metric_crs:
        width = width * _stretch_across(evidence, network.lines, lines)
    network = network._replace(xy=evidence.to_metres(network.xy), lines=lines, width=width)
    return fuse_chains(network), _footprint(evidence, blanks)


def _stretch_across(evidence: Evidence, pixels: Lines, metres: Lines) -> Array:
    """Say how much wider each road is than pixels of the grid's central size make it, as in Web Mercator."""
    across, down = (evidence.to_metres(pixels.first + step) - metres.first for step in np.eye(2))
    area = np.abs(across[:, 0] * down[:, 1] - across[:, 1] * down[:, 0]) / evidence.resolution_m**2
    nominal = Lines(pixels.coords * evidence.pixel_size, pixels.offsets).length
    return np.asarray(area * (nominal + 1e-9) / (metres.length + 1e-9))


def _skeleton(evidence: Evidence, task: Thin, tiling: Tiling) -> tuple[Skeleton, list[Any]]:
    bands: defaultdict[int, list[Arrays]] = defaultdict(list)
    blanks, count, road_pixels = [], 0, 0
    for window, tile in map_tiles(task, evidence, tiling, "Thinning"):
        if (count := count + len(tile["key"])) > MAX_SKELETON_PIXELS:
            raise InputError(f"The mask has over {MAX_SKELETON_PIXELS:,} pixels of centre line; split it.")
        road_pixels += int(tile["road_pixels"])
        bands[window.top].append(tile)
        if "covered" in tile:
            blanks += _blank_polygons(tile.pop("covered"), window)
    share = road_pixels / max(evidence.shape[0] * evidence.shape[1] - sum(blank.area for blank in blanks), 1)
    if share > MAX_ROAD_SHARE and min(evidence.shape) * evidence.resolution_m > 100:
        raise InputError(
            f"{share:.0%} of the mask is road. Roads must be bright on a dark ground: is the mask inverted?"
        )
    return Skeleton.from_bands(list(bands.values()), evidence.shape[1]), blanks


def _blank_polygons(covered: Array, window: Window) -> list[Any]:
    from rasterio.features import shapes

    blank = 1 - np.unpackbits(covered, axis=1, count=window.shape[1])
    # Shifted by half a pixel, the transform is never the identity, at which GDAL warns.
    place = Affine.translation(window.left + 0.5, window.top + 0.5)
    outlines = [shapely.geometry.shape(shape) for shape, _ in shapes(blank, blank > 0, transform=place)]
    return list(shapely.transform(np.array(outlines, dtype=object), lambda xy: xy - 0.5))


def _footprint(evidence: Evidence, blanks: list[Any]) -> Any:
    area = shapely.box(0, 0, *evidence.shape[::-1])
    if blanks:
        # In this order the outline depends on the pixels alone, and not on where tiles met.
        area = shapely.normalize(shapely.simplify(area - shapely.union_all(blanks), 0))
        area = shapely.simplify(area, 1.0)
    if evidence.crs != evidence.metric_crs:
        area = shapely.segmentize(area, max(evidence.shape) / 32)
    area = shapely.transform(area, evidence.to_metres)
    shapely.prepare(area)
    return area


def _as_graph(
    network: Network, columns: Mapping[str, Array], evidence: Evidence, footprint: Any, threshold: float
) -> RoadGraph:
    if not len(network.ends):
        warn(
            f"No roads were found: no line of pixels reaches a probability of {threshold:g}.{evidence.advice}"
        )
    return RoadGraph.from_arrays(
        network.xy,
        network.ends,
        network.lines,
        {**columns, "origin": "mask"},
        crs=evidence.metric_crs,
        footprint=footprint,
        meta={"source": "mask", "resolution_m": evidence.resolution_m},
    )
