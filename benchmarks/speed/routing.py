"""Routing beside SciPy, igraph, pandarm and networkx.

Our times include speeds, snapping to edges and all preparation. The peers are handed finished arcs with
their seconds, and the nodes to start from.
"""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job


@cache
def city(name: str) -> tuple[rg.RoadGraph, Any]:
    graph = rg.from_osm(data_folder() / f"osm/{name}.osm.pbf")
    graph = graph.subgraph(rg.edge_speeds(graph) > 0)
    return graph, rg.to_scipy(graph).tocoo()


def inputs(large: bool) -> tuple[rg.RoadGraph, Any]:
    return city("porto" if large else "baltimore")


def nodes(graph: rg.RoadGraph, count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).choice(len(graph.xy), count, replace=False)


def by_scipy(arcs: Any, sources: np.ndarray, **options: Any) -> np.ndarray:
    from scipy.sparse.csgraph import dijkstra

    return dijkstra(arcs.tocsr(), indices=sources, **options)


def by_igraph(arcs: Any, sources: np.ndarray, targets: np.ndarray) -> Any:
    import igraph

    network = igraph.Graph(arcs.shape[0], np.column_stack(arcs.coords), directed=True)
    return network.distances(sources, targets, weights=arcs.data)


def pandarm_network(graph: rg.RoadGraph, arcs: Any) -> Any:
    import pandarm

    x, y, tail, head = map(pd.Series, (*graph.xy.T, arcs.row.astype(int), arcs.col.astype(int)))
    return pandarm.Network(x, y, tail, head, pd.DataFrame({"seconds": arcs.data}), twoway=False)


def by_pandarm(graph: rg.RoadGraph, arcs: Any, sources: np.ndarray, targets: np.ndarray) -> Any:
    import warnings

    with warnings.catch_warnings(action="ignore"):  # It warns of every pair that has no way.
        pairs = np.repeat(sources, len(targets)), np.tile(targets, len(sources))
        return pandarm_network(graph, arcs).shortest_path_lengths(*pairs)


def matrix_job(graph: rg.RoadGraph, arcs: Any, size: int) -> Job:
    sources, targets = nodes(graph, size, 0), nodes(graph, size, 1)
    peers = {
        "SciPy": lambda: by_scipy(arcs, sources)[:, targets],
        "igraph": lambda: by_igraph(arcs, sources, targets),
        "pandarm": lambda: by_pandarm(graph, arcs, sources, targets),
    }
    points = graph.nodes.geometry
    return Job(
        len(graph.ends),
        "edges",
        lambda: rg.travel_times(graph, points.iloc[sources], points.iloc[targets]),
        peers,
    )


def matrix(size: int, large: bool, folder: Path) -> Job:
    job = matrix_job(*inputs(large), size)
    # pandarm takes the pairs one by one: a million of them take it far longer than the others.
    return Job(
        job.size, job.unit, job.ours, {k: v for k, v in job.peers.items() if size < 1000 or k != "pandarm"}
    )


def study(large: bool) -> tuple[rg.RoadGraph, Any, np.ndarray, Any, Any]:
    """Put people at every node, and a facility at one node in 250."""
    graph, arcs = inputs(large)
    sites, points = nodes(graph, len(graph.xy) // 250, 0), graph.nodes.geometry
    return graph, arcs, sites, points, points.iloc[sites]


def nearest(large: bool, folder: Path) -> Job:
    graph, arcs, sites, homes, clinics = study(large)

    def scipy_study() -> Any:
        """Do the same job: join each home to its nearest road, then search once."""
        shapely.STRtree(graph.edges.geometry.to_numpy()).query_nearest(homes.to_numpy(), all_matches=False)
        return by_scipy(arcs.T, sites, min_only=True)

    def pandarm_study() -> Any:
        network = pandarm_network(graph, arcs)
        network.set_pois("clinics", 1800, 1, clinics.x, clinics.y)
        return network.nearest_pois(1800, "clinics")

    files = [folder / name for name in ("roads.parquet", "homes.parquet", "clinics.parquet")]
    rg.write(graph, files[0])
    homes.to_frame().to_parquet(files[1])
    clinics.to_frame().to_parquet(files[2])
    return Job(
        len(graph.ends),
        "edges",
        lambda: rg.accessibility(graph, homes, clinics),
        {"SciPy and shapely": scipy_study, "pandarm": pandarm_study},
        ["access", files[0], "--population", files[1], "--facilities", files[2]],
    )


def catchments(large: bool, folder: Path) -> Job:
    graph, arcs, sites, homes, clinics = study(large)

    def scipy_catchments() -> Any:
        within = by_scipy(arcs.T, sites, limit=1800) <= 1800
        return 1 / within.sum(axis=1) @ within

    return Job(
        len(graph.ends),
        "edges",
        lambda: rg.accessibility(graph, homes, clinics, measures="2sfca"),
        {"SciPy": scipy_catchments},
    )


def isochrones(large: bool, folder: Path) -> Job:
    graph, arcs = inputs(large)
    centre = np.hypot(*(graph.xy - np.median(graph.xy, axis=0)).T).argmin()

    def buffers() -> Any:
        seconds, lines = by_scipy(arcs, centre, limit=300)[graph.ends].max(axis=1), graph.edges.geometry
        return [lines[seconds <= limit].buffer(50, 4).union_all() for limit in (120, 300)]

    return Job(
        len(graph.ends),
        "edges",
        lambda: rg.isochrones(graph, graph.xy[centre], [2, 5]),
        {"SciPy and shapely": buffers},
    )


def critical_links(large: bool, folder: Path) -> Job:
    graph, _, _, homes, clinics = study(large)
    return Job(len(graph.ends), "edges", lambda: rg.critical_links(graph, homes, clinics))


def route(large: bool, folder: Path) -> Job:
    graph, _ = inputs(large)
    ends, network = graph.xy[nodes(graph, 2, 0)], rg.to_networkx(graph)

    def by_osmnx() -> Any:
        import osmnx

        return osmnx.shortest_path(network, *osmnx.nearest_nodes(network, *ends.T), weight="travel_time")

    return Job(len(graph.ends), "edges", lambda: rg.route(graph, *ends), {"osmnx": by_osmnx})


CASES = {
    "travel_times, 200 x 200": partial(matrix, 200),
    "travel_times, 1,000 x 1,000": partial(matrix, 1000),
    "accessibility, nearest": nearest,
    "accessibility, 2SFCA": catchments,
    "isochrones": isochrones,
    "critical_links": critical_links,
    "route": route,
}
