"""Scores beside plain SciPy, shapely, scikit-image and scikit-learn scripts that do the same job."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.scores import damaged
from benchmarks.speed.harness import Job
from roadgraph.core.topology import merge_chains

#: The most control points from which the SciPy script searches.
SOURCES = 1500


@cache
def porto() -> rg.RoadGraph:
    return rg.from_osm(data_folder() / "osm/porto.osm.pbf")


@cache
def maps(large: bool) -> tuple[rg.RoadGraph, rg.RoadGraph]:
    """Give a damaged copy of the 1,000 or 10,000 roads nearest the city's middle, and those roads."""
    city = merge_chains(porto(), same=["road_grade"])
    gap = np.hypot(*(city.lines.first - np.median(city.xy, axis=0)).T)
    truth = city.subgraph(city.edges.index[np.argsort(gap)[: 10_000 if large else 1000]])
    return damaged(truth, 0.1), truth


def shapes(graph: rg.RoadGraph) -> np.ndarray:
    return graph.edges.geometry.to_numpy()


def paths_between(graph: rg.RoadGraph, edge: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Give the distances between places, by cutting the edges at them."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    every, places = np.arange(len(graph.ends)), len(graph.xy) + np.arange(len(edge))
    on = np.concatenate([every, edge, every])
    metres = np.concatenate([np.zeros(len(every)), along, graph.lines.length])
    order = np.lexsort((metres, on))
    node = np.concatenate([graph.ends[:, 0], places, graph.ends[:, 1]])[order]
    step, weight = np.flatnonzero(np.diff(on[order]) == 0), np.diff(metres[order])
    step = step[np.argsort(weight[step])]
    pairs, lightest = np.unique(np.sort([node[step], node[step + 1]], axis=0), axis=1, return_index=True)
    size = len(graph.xy) + len(edge)
    arcs = csr_array((weight[step[lightest]], tuple(pairs.astype(np.int32))), (size, size))
    return dijkstra(arcs, directed=False, indices=places)[:, places]


def apls_by_scipy(proposal: rg.RoadGraph, truth: rg.RoadGraph) -> float:
    scores = []
    for source, target in ((truth, proposal), (proposal, truth)):
        length, end = source.lines.length, np.unique(source.ends, return_index=True)[1]
        parts = np.where(length < 37.5, 1, np.maximum(2, np.ceil(length / 50))).astype(int)
        edge = np.concatenate([end // 2, np.repeat(np.arange(len(parts)), parts - 1)])
        along = length[edge] * np.concatenate([end % 2, *(np.arange(1, n) / n for n in parts)])
        chosen = np.random.default_rng(0).permutation(len(edge))[:SOURCES]
        points = shapely.line_interpolate_point(shapes(source)[edge[chosen]], along[chosen])
        hit, line = shapely.STRtree(shapes(target)).query_nearest(points, 4, all_matches=False)
        a = paths_between(source, edge[chosen], along[chosen])
        b = np.full(a.shape, np.inf)
        b[np.ix_(hit, hit)] = paths_between(
            target, line, shapely.line_locate_point(shapes(target)[line], points[hit])
        )
        scored = np.isfinite(a) & (a >= 0.001)
        scores.append(np.maximum(0, 1 - np.abs(b[scored] / a[scored] - 1)).mean())
    return 2 / (1 / scores[0] + 1 / scores[1])


def samples(graph: rg.RoadGraph, step: float) -> np.ndarray:
    return shapely.get_coordinates(shapely.segmentize(shapes(graph), step))


def buffer_by_shapely(proposal: rg.RoadGraph, truth: rg.RoadGraph) -> list[float]:
    shares = []
    for graph, other in ((proposal, truth), (truth, proposal)):
        points = shapely.points(samples(graph, 2))
        near = shapely.STRtree(shapes(other)).query(points, "dwithin", 10)[0]
        shares.append(len(np.unique(near)) / len(points))
    return shares


def geo_by_scipy(proposal: rg.RoadGraph, truth: rg.RoadGraph) -> float:
    from scipy.spatial import KDTree

    marbles, holes = (KDTree(samples(graph, 5)) for graph in (proposal, truth))
    pairs = marbles.sparse_distance_matrix(holes, 15, output_type="ndarray")
    used, filled = set(), set()
    for marble, hole, _ in pairs[np.argsort(pairs["v"])].tolist():
        if marble not in used and hole not in filled:
            used.add(marble)
            filled.add(hole)
    return 2 * len(used) / (marbles.n + holes.n)


def scoring(metric: str | None, peers: dict[str, Any]) -> Any:
    def case(large: bool, folder: Path) -> Job:
        proposal, truth = maps(large)
        rg.write(proposal, folder / "proposal.gpkg")
        rg.write(truth, folder / "truth.gpkg")
        return Job(
            size=len(truth.ends),
            unit="edges",
            ours=lambda: rg.score(proposal, truth, metrics=metric),
            peers={name: lambda peer=peer: peer(proposal, truth) for name, peer in peers.items()},
            command=[
                "score",
                folder / "proposal.gpkg",
                folder / "truth.gpkg",
                *["--metrics", metric] * bool(metric),
            ],
        )

    return case


def breaks(large: bool, folder: Path) -> Job:
    proposal, truth = maps(large)
    return Job(len(truth.ends), "edges", lambda: rg.score(proposal, truth, metrics="buffer").breaks)


def pixels(large: bool, folder: Path) -> Job:
    truth = maps(True)[1]
    middle, half = np.median(truth.xy, axis=0), 2400 if large else 750
    truth = truth.clip((*middle - half, *middle + half))
    real = rg.to_mask(truth, resolution_m=1)
    found, real = rg.to_mask(damaged(truth, 0.1), like=real).values > 0.5, real.values > 0.5

    def by_scikit_image() -> list[float]:
        from skimage.morphology import skeletonize

        sides = (found, real), (real, found)
        inside = [other[skeletonize(mask)].mean() for mask, other in sides]
        return [np.count_nonzero(mask) for mask in (found, real, found & real)] + inside

    peers = {"scikit-image": by_scikit_image}
    return Job(real.size / 1e6, "Mpx", lambda: rg.metrics.score_masks(found, real), peers)


def grades(large: bool, folder: Path) -> Job:
    truth = porto().edges.sample(
        200_000 if large else 20_000, replace=True, random_state=0, ignore_index=True
    )
    real, weights = truth["road_grade"], truth["length_m"]
    found = real.mask(truth.index % 5 == 0, "low")

    def by_scikit_learn() -> np.ndarray:
        from sklearn.metrics import confusion_matrix

        return confusion_matrix(real, found, sample_weight=weights)

    peers = {"scikit-learn": by_scikit_learn}
    return Job(len(real), "labels", lambda: rg.metrics.score_grades(found, real, weights=weights), peers)


def tiles(large: bool, folder: Path) -> Job:
    proposal, truth = maps(False)
    middles = truth.xy[np.random.default_rng(0).choice(len(truth.xy), 50 if large else 5, replace=False)]
    for name, graph in (("proposal", proposal), ("truth", truth)):
        (folder / name).mkdir()
        for number, middle in enumerate(middles):
            rg.write(graph.clip((*middle - 200, *middle + 200)), folder / name / f"tile_{number}.gpkg")
    folders = folder / "proposal", folder / "truth"
    return Job(len(middles), "tiles", lambda: rg.metrics.score_tiles(*folders), command=["score", *folders])


CASES = {
    "APLS": scoring("apls", {"SciPy": apls_by_scipy}),
    "Buffer scores": scoring("buffer", {"shapely": buffer_by_shapely}),
    "GEO": scoring("geo", {"SciPy": geo_by_scipy}),
    "TOPO": scoring("topo", {}),
    "All default scores": scoring(None, {}),
    "Costliest breaks": breaks,
    "score_masks": pixels,
    "score_grades": grades,
    "score_tiles": tiles,
}
