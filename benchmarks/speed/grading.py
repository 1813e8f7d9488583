"""Descriptors and grades, beside the nearest thing that momepy and networkx offer."""

from functools import cache, partial
from pathlib import Path

import numpy as np

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job


@cache
def roads(large: bool) -> rg.RoadGraph:
    """Give the 7,000 or 70,000 roads nearest the middle of Porto."""
    return nearest(rg.from_osm(data_folder() / "osm/porto.osm.pbf"), 70_000 if large else 7000)


def nearest(city: rg.RoadGraph, count: int) -> rg.RoadGraph:
    gap = np.hypot(*(city.lines.first - np.median(city.xy, axis=0)).T)
    return city.subgraph(city.edges.index[np.argsort(gap)[:count]])


def grade_command(graph: rg.RoadGraph, folder: Path, *options: object) -> list[object]:
    rg.write(graph, folder / "roads.parquet")
    return ["grade", folder / "roads.parquet", *options]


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
    command = grade_command(graph, folder, "-o", folder / "graded.parquet")
    return Job(len(graph.ends), "edges", lambda: rg.grade(graph), command=command)


def grade_with_forest(large: bool, folder: Path) -> Job:
    graph, forest = roads(large), rg.grading.shipped_grader("forest")
    command = grade_command(graph, folder, "--head", "forest", "-o", folder / "graded.parquet")
    return Job(len(graph.ends), "edges", lambda: rg.grade(graph, grader=forest), command=command)


def grade_mask(large: bool, folder: Path) -> Job:
    graph, output = roads(large), folder / "grades.tif"
    command = grade_command(graph, folder, "--mask", output, "--resolution", 4)  # It grades first.
    return Job(
        len(graph.ends), "edges", lambda: rg.write_grade_mask(graph, output, resolution_m=4), command=command
    )


def explain(large: bool, folder: Path) -> Job:
    graph = roads(large)
    edge = graph.edges.index[0]
    command = grade_command(graph, folder, "--explain", edge)
    return Job(len(graph.ends), "edges", lambda: rg.explain(graph, edge), command=command)


def fit_grader(large: bool, folder: Path, *, from_scratch: bool) -> Job:
    """Learn from a reference map. New trees take long, so they get few roads."""
    graph = nearest(roads(False), 2000 if large else 200) if from_scratch else roads(large)
    head = rg.grading.ForestHead if from_scratch else rg.grading.shipped_grader()
    options = ["--fit", folder / "roads.parquet", "--save-model", folder / "grader.npz"]
    options += ["--from-scratch", "--head", "forest"] if from_scratch else []
    return Job(
        len(graph.ends),
        "edges",
        lambda: rg.fit_grader(graph, reference=graph, head=head),
        command=grade_command(graph, folder, *options),
    )


def to_pyg(large: bool, folder: Path) -> Job:
    graph = roads(large)
    network = rg.to_networkx(graph.replace(edges=graph.edges[["u", "v", "oneway", "geometry"]]))

    def from_networkx() -> object:
        """Export the lengths alone, from a networkx graph that is already at hand."""
        import networkx as nx
        from torch_geometric.utils import from_networkx

        bare = nx.MultiDiGraph()
        bare.add_nodes_from((node, {"pos": (at["x"], at["y"])}) for node, at in network.nodes(data=True))
        bare.add_weighted_edges_from(network.edges(data="length"), "length")
        return from_networkx(bare, group_edge_attrs=["length"])

    return Job(
        len(graph.ends), "edges", lambda: rg.nn.to_pyg(graph, context=False), {"from_networkx": from_networkx}
    )


CASES = {
    "describe": describe,
    "grade": grade,
    "grade, forest": grade_with_forest,
    "grade mask": grade_mask,
    "explain": explain,
    "fit_grader, calibration": partial(fit_grader, from_scratch=False),
    "fit_grader, new forest": partial(fit_grader, from_scratch=True),
    "to_pyg": to_pyg,
}
