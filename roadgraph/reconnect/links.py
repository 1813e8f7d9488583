"""New links between roads, and how they become edits."""

from typing import Any

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.edits import Edits
from roadgraph.core.lines import Lines
from roadgraph.reconnect.roads import Roads


def link_edits(roads: Roads, lines: Lines, tip: Array, other_tip: Array, **columns: Any) -> Edits:
    """Turn links that start at tips into edits, each with the width and direction of its road.

    `other_tip` is the tip at which each link ends, or -1.
    """
    flow = roads.tip_flow[tip]
    flow = np.where((other_tip < 0) | (roads.tip_flow[other_tip] == -flow), flow, 0)
    if flow.any():
        columns["oneway"] = flow != 0
    if np.isfinite(width := roads.mean_of("width_m")).any():
        columns["width_m"] = width[roads.tip_road[tip]]
    return Edits.for_graph(roads.graph, lines.take(np.arange(len(tip)), flow < 0).to_shapely(), **columns)
