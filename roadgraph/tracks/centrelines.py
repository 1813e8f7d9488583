"""The default method's first graph: traffic per cell, the network's centrelines, and their trace."""

from collections.abc import Collection

from roadgraph.core.arrays import Array
from roadgraph.core.graph import RoadGraph
from roadgraph.raster.masks import from_mask
from roadgraph.raster.tiles import Tiling, map_parts
from roadgraph.tracks import cells, network
from roadgraph.tracks.cleaning import Trips
from roadgraph.tracks.drawing import draw
from roadgraph.tracks.roads import Roads
from roadgraph.tracks.smoothing import smooth
from roadgraph.tracks.traffic import Traffic

#: The trace is generous, since matching then removes what no trip needs.
THRESHOLD, WEAK_THRESHOLD = 0.25, 0.1
_SMOOTHING_M = 4.0


def draft_roads(batches: Collection[Trips], tiling: Tiling) -> Roads:
    """Trace every line that might be a road."""
    rows, columns, chances = network.predict(
        *_features(batches, tiling), network.shipped_weights(), WEAK_THRESHOLD / 2, tiling
    )
    if not len(rows):
        return Roads.of(RoadGraph.empty())
    evidence = cells.as_evidence(rows, columns, chances, network.FINE_M)
    del rows, columns, chances
    graph = from_mask(evidence, threshold=THRESHOLD, weak_threshold=WEAK_THRESHOLD, tiling=tiling)
    return Roads.of(graph)._replace(
        lines=smooth(graph.lines, _SMOOTHING_M), support=graph.edges.support.to_numpy()
    )


def _features(batches: Collection[Trips], tiling: Tiling) -> tuple[Array, Array]:
    traffic = Traffic()
    for drawn in map_parts(draw, ((trips,) for trips in batches), len(batches), tiling, "Drawing tracks"):
        traffic.add(**drawn)
    return traffic.features()
