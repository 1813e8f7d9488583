"""Small hand-drawn graphs and seeded random ones, shared by the tests."""

import geopandas as gpd
import numpy as np
from shapely import LineString

from roadgraph import RoadGraph

UTM = 32633
EAST, NORTH = 500_000, 5_000_000


def lines(*paths, crs=None, **columns):
    return gpd.GeoDataFrame(columns, geometry=[LineString(path) for path in paths], crs=crs)


def village():
    """A T-junction, two parallel roads, a loop and a separate piece, with users' columns."""
    table = lines(
        [(0, 0), (100, 0)],
        [(100, 0), (200, 0)],
        [(100, 0), (150, 40), (200, 0)],
        [(100, 0), (100, -80)],
        [(100, -80), (80, -120), (120, -120), (100, -80)],
        [(300, 300), (400, 300)],
        name=list("abcdef"),
        lanes=[2, 2, 1, 1, 1, 4],
        tags=[["x", "y"], [], ["z"], None, ["x"], ["y"]],
        oneway=[False, False, True, False, False, False],
    )
    table.geometry = table.translate(EAST, NORTH)
    return RoadGraph.from_lines(table.set_axis([10, 11, 12, 13, 14, 15]), crs=UTM)


def tangle(seed, nodes=30, edges=50):
    """Bent roads between random nodes, with loops, parallel roads and one-way roads."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 1000, (nodes, 2))
    paths = [[xy[u], *rng.uniform(0, 1000, (2, 2)), xy[v]] for u, v in rng.integers(nodes, size=(edges, 2))]
    return RoadGraph.from_lines(lines(*paths, oneway=rng.random(edges) < 0.3), join="ends")
