"""Tell a flyover from a junction. Seen from above they are alike, but at a flyover nobody turns."""

import numpy as np

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.raster.tiles import Arrays
from roadgraph.tracks.roads import Roads

#: Two ends at a node lead straight on if the cosine between them is below this, sighted this far out.
STRAIGHT_COSINE, SIGHT_M = -0.75, 25.0
#: In a town, turns are banned or happen not to be driven at many junctions. Nobody crosses those this fast.
FAST_KPH = 65.0
LEAST_TRIPS = 4
#: Matching invents a few turns: at most this share of the busier road's trips, and of the quieter one's.
_STRAY_TURNS = 0.03, 0.25


def without_flyovers(roads: Roads, table: Arrays, turns: Array) -> Roads:
    """Part the two roads at each crossing where one is fast and nobody turns. `turns` is per node."""
    degree = np.bincount(roads.ends.ravel(), minlength=len(turns))
    node = np.flatnonzero(degree[: len(turns)] == 4)
    arms = np.argsort(roads.ends.ravel(), kind="stable")[offsets_of(degree)[node, None] + np.arange(4)]
    heading = roads.outward(SIGHT_M)
    arms = np.take_along_axis(arms, np.argsort(np.angle(heading[arms]), axis=1), axis=1)
    straight = (heading[arms[:, :2]] * heading[arms[:, 2:]].conj()).real < STRAIGHT_COSINE
    speed, trips = table["speed_kph"][arms >> 1], table["trips"][arms >> 1]
    over = (
        straight.all(axis=1)
        & (np.minimum(speed[:, :2], speed[:, 2:]) >= FAST_KPH).any(axis=1)
        & (trips.min(axis=1) >= LEAST_TRIPS)
        & (
            turns[node]
            <= np.minimum(_STRAY_TURNS[0] * trips.max(axis=1), _STRAY_TURNS[1] * trips.min(axis=1))
        )
    )
    ends = roads.ends.flatten()
    ends[arms[over, ::2]] = len(roads.xy) + np.arange(over.sum())[:, None]
    return roads._replace(xy=np.vstack([roads.xy, roads.xy[node[over]]]), ends=ends.reshape(-1, 2)).fused()
