"""The default method's first graph: traffic per cell, the network's centrelines, and their trace."""

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import report, track
from roadgraph.raster.masks import from_mask
from roadgraph.tracks import cells, network
from roadgraph.tracks.loading import Fleet
from roadgraph.tracks.smoothing import smooth
from roadgraph.tracks.traffic import Traffic

#: The trace is generous, since matching then removes what no trip needs.
THRESHOLD, WEAK_THRESHOLD = 0.25, 0.1
_SMOOTHING_M = 4.0


def draft_graph(fleet: Fleet) -> RoadGraph:
    """Trace every line that might be a road. Edges carry ``support``, their mean probability."""
    traffic = Traffic(fleet.footprint.bounds)
    for trips in track(fleet, "Drawing tracks"):
        traffic.add(trips)
    keys, features = traffic.features()
    del traffic
    report("Finding centrelines")
    chances = network.predict(keys, features, network.shipped_weights())
    del features
    return trace(keys, chances, fleet.crs)


def trace(keys: Array, chances: Array, crs: object) -> RoadGraph:
    """Trace the network's output."""
    cell, part = np.nonzero(chances[:, : network.FINE**2] > WEAK_THRESHOLD / 2)
    rows, columns = (
        network.FINE * whole + within
        for whole, within in zip(cells.from_keys(keys[cell]), np.divmod(part, network.FINE), strict=True)
    )
    if not len(cell):
        return RoadGraph.empty(crs)
    evidence = cells.as_evidence(rows, columns, chances[cell, part], network.FINE_M, crs)
    del cell, part, rows, columns
    graph = from_mask(evidence, threshold=THRESHOLD, weak_threshold=WEAK_THRESHOLD)
    lines = smooth(graph.lines, _SMOOTHING_M)
    return RoadGraph.from_arrays(graph.xy, graph.ends, lines, graph.edges[["support"]], crs=crs)
