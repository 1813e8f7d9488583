"""Descriptors and grades, beside the nearest thing that momepy and networkx offer."""

from functools import cache
from pathlib import Path

import numpy as np

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job


@cache
def roads(large: bool) -> rg.RoadGraph:
    """Give the 7,000 or 70,000 roads nearest the middle of Porto."""
    city = rg.from_osm(data_folder() / "osm/porto.osm.pbf")
    gap = np.hypot(*(city.lines.first - np.median(city.xy, axis=0)).T)
    return city.subgraph(city.edges.index[np.argsort(gap)[: 70_000 if large else 7000]])


def momepy_measures(graph: rg.RoadGraph) -> object:
    """Measure only straightness, strokes and one betweenness from 30 origins."""
    import momepy
    import networkx as nx

    edges = graph.edges[["geometry"]].reset_index(drop=True)
    betweenness = nx.edge_betweenness_centrality(momepy.gdf_to_nx(edges), k=30, weight="mm_len", seed=0)
    return momepy.linearity(edges), momepy.COINS(edges, flow_mode=True).stroke_attribute(), betweenness


def describe(large: bool, folder: Path) -> Job:
    graph = roads(large)
    return Job(
        len(graph.ends), "edges", lambda: rg.describe(graph), {"momepy": lambda: momepy_measures(graph)}
    )


def grade(large: bool, folder: Path) -> Job:
    graph = roads(large)
    rg.write(graph, folder / "roads.parquet")
    command = ["grade", folder / "roads.parquet", "-o", folder / "graded.parquet"]
    return Job(len(graph.ends), "edges", lambda: rg.grade(graph), command=command)


def grade_with_forest(large: bool, folder: Path) -> Job:
    graph = roads(large)
    return Job(len(graph.ends), "edges", lambda: rg.grade(graph, grader=rg.grading.shipped_grader("forest")))


def grade_mask(large: bool, folder: Path) -> Job:
    graph = roads(large)
    return Job(
        len(graph.ends), "edges", lambda: rg.write_grade_mask(graph, folder / "grades.tif", resolution_m=4)
    )


CASES = {"describe": describe, "grade": grade, "grade, forest": grade_with_forest, "grade mask": grade_mask}
