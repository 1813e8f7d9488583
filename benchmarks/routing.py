"""Are travel times right, and do their ranges hold the truth? Run ``python -m benchmarks.routing``.

The ranges come from a grader fitted here on other cities. The truth is the time at OpenStreetMap's grades.
"""

import networkx as nx
import numpy as np
import pandas as pd

import roadgraph as rg
from benchmarks.common import data_folder, markdown

FITTED_ON = ("auckland", "bucaramanga", "liege", "salt_lake_city")
JUDGED_ON = ("baltimore", "malta", "porto_alegre", "douala", "rhine_neckar", "wuhan")


def city(name: str) -> rg.RoadGraph:
    """Keep only shape, direction and grade, so that every speed rests on the grade."""
    graph = rg.from_osm(data_folder() / f"osm/{name}.osm.pbf")
    return graph.replace(edges=graph.edges[["u", "v", "oneway", "road_grade", "geometry"]])


def gap_to_networkx(graph: rg.RoadGraph) -> float:
    nodes = graph.nodes[~pd.DataFrame(graph.xy).duplicated(keep=False).to_numpy()].sample(20, random_state=0)
    network, ours = rg.to_networkx(graph), rg.travel_times(graph, nodes).to_numpy()
    found = [nx.single_source_dijkstra_path_length(network, n, weight="travel_time") for n in nodes.index]
    theirs = np.array([[times.get(n, np.inf) for n in nodes.index] for times in found])
    return float(np.abs(np.nan_to_num(ours, posinf=1e9) - np.nan_to_num(theirs, posinf=1e9)).max())


def coverage(truth: rg.RoadGraph, graded: rg.RoadGraph) -> dict[str, float]:
    points = truth.nodes.sample(200, random_state=0)
    true = rg.travel_times(truth, points[:100], points[100:]).to_numpy()
    times = rg.travel_times(graded, points[:100], points[100:], interval=0.9)
    joined = np.isfinite(true)
    low, estimate, high = (times[f"seconds{end}"].to_numpy()[joined] for end in ("_low", "", "_high"))
    true = true[joined]
    return {
        "median error": np.median(np.abs(estimate / true - 1)),
        "truth in the 90% range": np.mean((low - 1e-6 <= true) & (true <= high + 1e-6)),
        "median width": np.median((high - low) / estimate),
    }


def main() -> None:
    grader = rg.fit_grader([city(name) for name in FITTED_ON])
    rows = {}
    for name in JUDGED_ON:
        truth = city(name)
        rows[name] = coverage(truth, rg.grade(truth, grader=grader))
        rows[name]["gap to networkx, s"] = f"{gap_to_networkx(truth):.0e}"
    print(markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis("place"), 2))


if __name__ == "__main__":
    main()
