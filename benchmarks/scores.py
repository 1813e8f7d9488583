"""How far the scores can be trusted: ``python -m benchmarks.scores [--city]``.

Prints the largest difference from the reference programs, and how often the interval of a sampled
score holds the exact one. With ``--city``, also scores all of Porto against a damaged copy.
"""

import sys
import time

import numpy as np
import pandas as pd
import shapely

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from roadgraph.metrics import AplsSettings, Settings, TopoSettings

WAYS = ("apls", "truth_to_proposal", "proposal_to_truth")


def damaged(graph: rg.RoadGraph, share: float) -> rg.RoadGraph:
    """Drop a share of the edges, and bend the rest by up to 2 m."""
    kept = graph.subgraph(np.random.default_rng(0).random(len(graph.ends)) > share)

    def bent(table: pd.DataFrame) -> pd.DataFrame:
        shapes = shapely.transform(table.geometry.to_numpy(), lambda xy: xy + 1.4 * np.sin(xy[:, ::-1] / 70))
        return table.set_geometry(shapes, crs=table.crs)

    return kept.replace(nodes=bent(kept.nodes), edges=bent(kept.edges))


def references() -> pd.DataFrame:
    folder = data_folder() / "metrics"
    expected = pd.read_csv(folder / "expected.csv", index_col="case")
    scores: dict[str | None, list[list[float | None]]] = {"spacenet": [], None: []}
    for case in expected.index:
        maps = [rg.read(folder / f"cases/{case}/{side}.geojson") for side in ("proposal", "truth")]
        for benchmark, rows in scores.items():
            report = rg.score(*maps, benchmark=benchmark, metrics=["apls"])
            rows.append([report.apls, report.apls_truth_to_proposal, report.apls_proposal_to_truth])
    every, sound = expected.index.notna(), (expected["node_collision"] == 0).to_numpy()
    table = {}
    for name, benchmark, prefix, cases in (
        ("CosmiQ's program, where its matching fault is not met", "spacenet", "", sound),
        ("CosmiQ's definition", "spacenet", "spec_", every),
        ("SpaceNet's Java scorer", None, "java_", every),
    ):
        gaps = np.abs(scores[benchmark] - expected[[prefix + way for way in WAYS]].to_numpy())[cases]
        table[name] = {
            "ours": benchmark or "default",
            "cases": len(gaps),
            "largest difference": f"{gaps.max():.0e}",
        }
    return pd.DataFrame.from_dict(table, "index").rename_axis("reference")


def coverage(seeds: int = 100) -> pd.DataFrame:
    truth = rg.from_osm(data_folder() / "osm/baltimore.osm.pbf")
    proposal = damaged(truth, 0.1)
    whole = Settings(apls=AplsSettings(exact_up_to=10**6), topo=TopoSettings(exact_up_to=10**6))
    sampled = Settings(apls=AplsSettings(exact_up_to=0), topo=TopoSettings(exact_up_to=0, sample=400))
    exact = rg.score(proposal, truth, metrics=["apls", "topo"], settings=whole).scores
    runs = [
        rg.score(proposal, truth, metrics=["apls", "topo"], settings=sampled, seed=2 * k)
        for k in range(seeds)
    ]
    table = {}
    for name in ("apls", "topo_f1"):
        low, high = np.transpose([run.intervals[name] for run in runs])
        held = np.sum((low <= exact[name]) & (exact[name] <= high))
        table[name] = {
            "exact": exact[name],
            "half-width": np.mean(high - low) / 2,
            "held": f"{held} of {seeds}",
        }
    return pd.DataFrame.from_dict(table, "index").rename_axis("score")


def city() -> None:
    import resource

    began = time.process_time()
    truth = rg.from_osm(data_folder() / "osm/porto.osm.pbf")
    metrics = ["buffer", "geo", "topo", "junctions", "apls", "apls_time", "grades"]
    print(rg.score(damaged(truth, 0.1), truth, metrics=metrics))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\n{time.process_time() - began:.0f} CPU seconds, {peak_mb:,.0f} MB at most")


if __name__ == "__main__":
    if "--city" in sys.argv:
        city()
    print(markdown(references()), markdown(coverage()), sep="\n\n")
