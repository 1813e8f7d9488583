"""The paper's grade mask (section 4.2.2): each road drawn at its width, in the colour of its grade."""

import math
import os
from typing import Any, NamedTuple

import numpy as np

from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, check_output
from roadgraph.core.grades import GRADES
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.table import measured
from roadgraph.grading.labels import grade_codes
from roadgraph.io.formats import as_graph
from roadgraph.raster.draw import DrawnRoads
from roadgraph.raster.evidence import Evidence
from roadgraph.raster.reading import MAX_PIXELS
from roadgraph.raster.sources import RasterSource
from roadgraph.raster.writing import write_mask

#: Pixel values 3, 2 and 1 are high, medium and low, in the paper's red, blue and yellow.
PALETTE = {0: (0, 0, 0, 255), 1: (255, 221, 0, 255), 2: (0, 102, 255, 255), 3: (230, 0, 0, 255)}


class _Grid(NamedTuple):
    shape: tuple[int, int]
    transform: Any
    crs: Any


def write_grade_mask(
    graph: RoadGraph | FilePath, path: FilePath, *, like: Any = None, resolution_m: float | None = None
) -> None:
    """Write a graded graph as a coloured GeoTIFF. Where roads overlap, the higher grade shows.

    Parameters
    ----------
    graph
        Roads with ``road_grade``. They are drawn ``width_m`` wide, or 7 m where that is unknown.
    path
        A ``.tif`` file, of one band with a colour table: 3 high, 2 medium, 1 low and 0 no graded road.
    like
        An image or mask file whose grid to draw on. By default the grid covers the graph.
    resolution_m
        Metres per pixel; by default that of the graph's source, or 1.
    """
    check_output(path, graph, like)
    graph = as_graph(graph)
    if "road_grade" not in graph.edges:
        raise InputError("The roads have no grades yet; call grade first.")
    if not isinstance(like, str | os.PathLike | Evidence | None):
        raise InputError("like must be a raster file, or what segment returns; an array has no place.")
    if isinstance(like, str | os.PathLike):
        source = RasterSource(like)
        with source.open() as dataset:
            like = _Grid(
                dataset.shape, *source.georeference(resolution_m or graph.meta.get("resolution_m"), None)
            )
    codes = grade_codes(graph, "road_grade")
    levels = np.where(codes >= 0, len(GRADES) - codes, 0)
    drawn = DrawnRoads(
        graph, like=like, resolution_m=resolution_m, width_m=measured(graph, "width_m"), levels=levels
    )
    if math.prod(drawn.shape) > MAX_PIXELS:
        raise InputError(f"The mask would have more than {MAX_PIXELS:,} pixels; give a coarser resolution.")
    if like is not None and not graph.is_empty:
        pixels = drawn.to_pixels(graph.lines.coords, graph.crs)
        if not ((pixels.max(axis=0) >= 0) & (pixels.min(axis=0) <= drawn.shape[::-1])).all():
            raise InputError("No road lies on the raster given as like; check that both show the same place.")
    write_mask(drawn, path, palette=PALETTE, stage="Writing the grade mask")
