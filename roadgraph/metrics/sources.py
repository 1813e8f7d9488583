"""Take whatever users hold as a map: graphs, files, masks and the benchmarks' pickles."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from roadgraph.core.graph import RoadGraph
from roadgraph.io.challenge import PICKLE_SUFFIXES, Layout, read_graph_pickle
from roadgraph.io.formats import as_graph
from roadgraph.raster.evidence import Evidence


def load_map(
    source: Any, resolution_m: float | None, benchmark: str | None
) -> tuple[RoadGraph, Evidence | None]:
    """Give a source's graph, and its mask if it is one. A benchmark's tiles are 1 m per pixel."""
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    if suffix in PICKLE_SUFFIXES:
        layout: Layout = "spacenet" if benchmark and benchmark.startswith("spacenet") else "cityscale"
        return read_graph_pickle(source, layout=layout, resolution_m=resolution_m or 1.0), None
    if not _is_mask(source, suffix):
        return as_graph(source), None
    from roadgraph.raster.masks import from_mask
    from roadgraph.raster.reading import open_mask

    mask = open_mask(source, resolution_m=1.0 if benchmark and resolution_m is None else resolution_m)
    return from_mask(mask), mask


def _is_mask(source: Any, suffix: str | None) -> bool:
    if suffix is None:
        return isinstance(source, Evidence) or (isinstance(source, np.ndarray) and source.ndim > 1)
    from roadgraph.raster.sources import RASTER_SUFFIXES

    return suffix in RASTER_SUFFIXES
