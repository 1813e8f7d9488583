"""Maps for the metrics' tests."""

import numpy as np
import shapely

import roadgraph as rg
from tests.specimens import lines


def roads(*paths, crs=None, **columns):
    return rg.RoadGraph.from_lines(lines(*paths, crs=crs, **columns))


def moved(graph, move, crs=None):
    """Apply a function to the (n, 2) coordinates."""
    edges = graph.edges.drop(columns=["u", "v", "length_m"])
    edges = edges.set_geometry(shapely.transform(edges.geometry.to_numpy(), move), crs=crs)
    return rg.RoadGraph.from_lines(edges.set_crs(crs, allow_override=True), join="ends")


def damaged(graph, seed=0, share=0.15, noise_m=1.5):
    """Drop some edges, and bend the rest with a smooth field."""
    rng = np.random.default_rng(seed)
    kept = graph.subgraph(rng.random(len(graph.ends)) > share)
    return moved(kept, lambda xy: xy + noise_m * np.sin(xy[:, ::-1] / 70 + seed), graph.crs)
