"""What only tracks know about a road: its trips, vehicles, speed and direction."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from roadgraph.core.arrays import Array
from roadgraph.core.nearest import LineIndex
from roadgraph.raster.tiles import Arrays
from roadgraph.tracks.roads import Roads
from roadgraph.tracks.usage import Usage

#: A road is one-way if at least this many passes went one way, and this share of all its passes.
ONEWAY_PASSES, ONEWAY_SHARE = 4, 0.85
#: One from which there is no way back needs more: a few trips may well all end in a cul-de-sac.
_TRAP_PASSES = 12


def strong_pieces(ends: Array, oneway: Array, node_count: int) -> Array:
    """Number the groups of nodes that can all be reached from each other."""
    arcs = np.vstack([ends, ends[~oneway, ::-1]])
    matrix = coo_array((np.ones(len(arcs)), arcs.T), (node_count + 1,) * 2)
    return np.asarray(connected_components(matrix, connection="strong")[1])


def annotate(roads: Roads, usage: Usage) -> tuple[Roads, Arrays]:
    """Give each edge the medians of the stretches that lie on it, and turn one-way edges the right way."""
    hits = LineIndex(roads.lines).nearest(usage.xy, 0.01)
    on = hits.line >= 0
    agrees = (roads.lines.tangent(hits.line[on], hits.along[on]) * usage.heading[on]).sum(axis=1) > 0
    passes = np.where(agrees[:, None], usage.passes[on], usage.passes[on, ::-1])
    values = np.column_stack([usage.trips[on], usage.vehicles[on], usage.speed_kph[usage.edge[on]], passes])
    medians = (
        pd.DataFrame(values).groupby(hits.line[on]).median().reindex(range(len(roads.ends))).to_numpy().T
    )
    trips, vehicles, _, forward, backward = np.nan_to_num(medians)
    most = np.maximum(forward, backward)
    oneway = (most >= ONEWAY_PASSES) & (most >= ONEWAY_SHARE * (forward + backward))
    if usage.on_foot:  # People on foot have habits, and no one-way streets.
        oneway[:] = False
    flip = oneway & (backward > forward)
    ends = np.where(flip[:, None], roads.ends[:, ::-1], roads.ends)
    piece = strong_pieces(ends, oneway, len(roads.xy))[ends]
    oneway &= (piece[:, 0] == piece[:, 1]) | (most >= _TRAP_PASSES)
    turned = roads._replace(ends=ends, lines=roads.lines.take(np.arange(len(flip)), flip))
    counts = {"trips": trips.astype(np.int64), "vehicles": vehicles.astype(np.int64)}
    return turned, {**counts, "speed_kph": medians[2].round(1), "oneway": oneway}
