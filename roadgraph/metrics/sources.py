"""Take whatever users hold as a map: graphs, files, masks and the benchmarks' pickles."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from roadgraph.core.graph import RoadGraph
from roadgraph.io.challenge import PICKLE_SUFFIXES, read_graph_pickle
from roadgraph.io.formats import as_graph


def load_map(source: Any, resolution_m: float | None, benchmark: str | None) -> tuple[RoadGraph, Any]:
    """Give a source's graph, and its mask if it is one."""
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    if suffix in PICKLE_SUFFIXES:
        flipped = benchmark is not None and benchmark.startswith("spacenet")
        return read_graph_pickle(
            source, layout="spacenet" if flipped else "cityscale", resolution_m=resolution_m or 1.0
        ), None
    return as_graph(source), None
