"""Draw a graph back as a road mask."""

from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.raster.evidence import Evidence, Patch, Raster, Window, digest_arrays

#: The width of a road whose own is unknown: two lanes.
DEFAULT_WIDTH_M = 7.0


class DrawnRoads(Evidence):
    """A graph's roads at their widths, drawn as each window is read; `to_mask` has the parameters.

    `levels` gives each edge its pixel value, and the highest wins where roads overlap.
    """

    def __init__(
        self,
        graph: RoadGraph,
        *,
        like: Evidence | None = None,
        resolution_m: float | None = None,
        width_m: ArrayLike | None = None,
        levels: ArrayLike = 255,
    ) -> None:
        require_positive(resolution_m=resolution_m)
        if width_m is None:
            width_m = graph.edges.reindex(columns=["width_m"])["width_m"].to_numpy(float, na_value=np.nan)
        widths = np.broadcast_to(
            np.nan_to_num(np.asarray(width_m, float), nan=DEFAULT_WIDTH_M), len(graph.ends)
        )
        if like is None:
            resolution_m = resolution_m or graph.meta.get("resolution_m") or 1.0
            self.shape, self.transform = _covering_grid(graph, resolution_m, widths.max(initial=0))
            self.crs = graph.crs
        elif (like.crs is None) != (graph.crs is None):
            raise InputError("Only one of the graph and the raster has a coordinate system.")
        else:
            self.shape, self.transform, self.crs = like.shape, like.transform, like.crs
        pixels, vertex = self.to_pixels(graph.lines.coords, graph.crs), graph.lines.segments()
        edge = graph.lines.owner[vertex]
        self._segments = np.hstack([pixels[vertex], pixels[vertex + 1]]) * np.tile(self.pixel_size, 2)
        self._radius = np.maximum(widths[edge] / 2, max(self.pixel_size) / 2)
        self._levels = np.broadcast_to(np.asarray(levels, np.uint8), len(graph.ends))[edge]

    def read(self, window: Window) -> Patch:
        """Draw the roads that cross a window."""
        canvas = np.zeros(window.shape, np.uint8)
        _draw(canvas, window.top, window.left, *self.pixel_size, self._segments, self._radius, self._levels)
        return Patch(canvas)

    def identity(self) -> str:
        """Digest the drawing."""
        return digest_arrays(self._segments, self._radius, self._levels)


def to_mask(
    graph: RoadGraph,
    *,
    like: Any = None,
    resolution_m: float | None = None,
    width_m: ArrayLike | None = None,
) -> Raster:
    """Draw every road at its width, as in Figure 10 of the imagery paper.

    Parameters
    ----------
    graph
        The roads.
    like
        Evidence or a mask file whose grid to draw on. By default the grid covers the graph's
        footprint, or else its roads.
    resolution_m
        Metres per pixel; by default that of the graph's source, or 1.
    width_m
        One width, or one per edge; by default the ``width_m`` column, and 7 m where that is unknown.

    Examples
    --------
    >>> road = RoadGraph.from_lines([shapely.LineString([(0, 0), (100, 0)])])
    >>> int(to_mask(road, width_m=6).values[:, 50].sum())
    6
    """
    if like is not None:
        from roadgraph.raster.reading import open_mask

        like = open_mask(like, resolution_m=resolution_m or graph.meta.get("resolution_m"))
    return DrawnRoads(graph, like=like, resolution_m=resolution_m, width_m=width_m).load()


def _covering_grid(graph: RoadGraph, size: float, margin: float) -> tuple[tuple[int, int], Affine]:
    if graph.footprint is not None and not graph.footprint.is_empty:
        low, high = shapely.bounds(graph.footprint).reshape(2, 2)
    else:
        coords = np.zeros((1, 2)) if graph.is_empty else graph.lines.coords
        low, high = coords.min(axis=0) - margin - 2 * size, coords.max(axis=0) + margin + 2 * size
    (west, south), (east, north) = np.floor(low / size + 1e-6), np.ceil(high / size - 1e-6)
    shape = max(int(north - south), 1), max(int(east - west), 1)
    return shape, Affine(size, 0, west * size, 0, -size, north * size)


@kernel
def _draw(
    canvas: Array,
    top: int,
    left: int,
    across: float,
    down: float,
    segments: Array,
    radius: Array,
    levels: Array,
) -> None:
    """Fill the pixels whose centres are within each segment's radius; lengths are in metres."""
    for k in range(len(segments)):
        ax, ay, bx, by, r = segments[k, 0], segments[k, 1], segments[k, 2], segments[k, 3], radius[k]
        if not (min(ax, bx) - r < (left + canvas.shape[1]) * across and max(ax, bx) + r > left * across):
            continue
        dx, dy = bx - ax, by - ay
        span = max(dx * dx + dy * dy, 1e-12)
        first = max(int(np.floor((min(ay, by) - r) / down)), top)
        for row in range(first, min(int((max(ay, by) + r) / down) + 1, top + canvas.shape[0])):
            y = (row + 0.5) * down - ay + 1e-6  # Off centre by a hair, so that a tie falls to one side.
            start, stop = 0.0, dx
            if abs(dy) > 1e-9:
                start, stop = dx * min(max((y - r) / dy, 0.0), 1.0), dx * min(max((y + r) / dy, 0.0), 1.0)
            low = max(int(np.floor((ax + min(start, stop) - r) / across)), left)
            for column in range(
                low, min(int((ax + max(start, stop) + r) / across) + 1, left + canvas.shape[1])
            ):
                x = (column + 0.5) * across - ax + 1e-6
                share = min(max((x * dx + y * dy) / span, 0.0), 1.0)
                if (x - share * dx) ** 2 + (y - share * dy) ** 2 <= r * r:
                    canvas[row - top, column - left] = max(canvas[row - top, column - left], levels[k])
