"""Routing beside SciPy, igraph, pandarm and osmnx. The roads are real; people and facilities are simulated.

Our times include speeds and all preparation. The peers are handed each road's seconds. They join the places
to the nearest roads with shapely (`Joined`), as they must to give our answer. The cases check it.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job

WALK_S_PER_M = 3.6 / 5


class City:
    """A graph, and the plain arrays from which a peer starts."""

    def __init__(self, name: str) -> None:
        graph = rg.from_osm(data_folder() / f"osm/{name}.osm.pbf")
        self.graph = graph = graph.subgraph(rg.edge_speeds(graph) > 0)
        self.lines, self.oneway = graph.edges.geometry.to_numpy(), graph.edges.oneway.to_numpy()
        self.seconds = (graph.edges.length_m * 3.6 / rg.edge_speeds(graph)).to_numpy()

    def places(self, count: int, seed: int) -> gpd.GeoSeries:
        """Scatter points about 30 m from junctions."""
        rng = np.random.default_rng(seed)
        xy = rng.normal(self.graph.xy[rng.choice(len(self.graph.xy), count)], 30)
        return gpd.GeoSeries.from_xy(*xy.T, crs=self.graph.crs)

    def study(self) -> tuple[gpd.GeoSeries, gpd.GeoSeries]:
        """Give as many homes as there are nodes, and a facility for every 250."""
        return self.places(len(self.graph.xy), 0), self.places(len(self.graph.xy) // 250, 1)

    def job(self, ours: Callable[[], Any], peers: Any = (), command: Any = None) -> Job:
        return Job(len(self.lines), "edges", ours, dict(peers), command)


@cache
def city(large: bool) -> City:
    return City("porto" if large else "baltimore")


def matrix_of(ends: np.ndarray, seconds: np.ndarray, oneway: np.ndarray, size: int) -> csr_array:
    """Keep the quickest of parallel arcs, which SciPy would add up."""
    arcs, seconds = np.vstack([ends, ends[~oneway, ::-1]]), np.concatenate([seconds, seconds[~oneway]])
    key = arcs @ (size, 1)
    order = np.argsort(key)
    first = np.flatnonzero(np.diff(key[order], prepend=-1))
    return csr_array((np.minimum.reduceat(seconds[order], first), arcs[order[first]].T), (size, size))


class Joined:
    """The roads as a sparse matrix, cut at the point nearest to each place of some groups."""

    def __init__(self, town: City, *groups: gpd.GeoSeries) -> None:
        points, ends, nodes = np.concatenate(groups), town.graph.ends, len(town.graph.xy)
        (_, edge), walk = shapely.STRtree(town.lines).query_nearest(points, None, True, all_matches=False)
        share = shapely.line_locate_point(town.lines[edge], points, normalized=True)
        cut = np.flatnonzero((share > 0) & (share < 1))
        node = ends[edge, share.astype(int)]
        node[cut] = nodes + np.arange(len(cut))
        road = np.concatenate([np.arange(len(ends)).repeat(2), edge[cut]])
        at = np.concatenate([np.tile([0.0, 1.0], len(ends)), share[cut]])
        order = np.argsort(2 * road + at)
        road, at, stop = road[order], at[order], np.concatenate([ends.ravel(), node[cut]])[order]
        piece = np.flatnonzero(np.diff(road) == 0)
        self.edge, seconds = road[piece], np.diff(at)[piece] * town.seconds[road[piece]]
        self.pieces = np.column_stack([stop[piece], stop[piece + 1]]), seconds, town.oneway[self.edge]
        self.arcs = matrix_of(*self.pieces, nodes + len(cut))
        borders = np.cumsum([len(group) for group in groups[:-1]])
        self.nodes, self.walks = np.split(node, borders), np.split(walk * WALK_S_PER_M, borders)

    def nearest(self, arcs: csr_array) -> np.ndarray:
        """Give the first group's minutes to the nearest of the second, searching from one added node."""
        size, sites = arcs.shape[0], self.nodes[1]
        inbound = arcs.T.tocsr()
        parts = zip(
            (inbound.data, inbound.indices, inbound.indptr),
            (self.walks[1], sites, inbound.nnz + len(sites)),
            strict=True,
        )
        inbound = csr_array(tuple(np.append(*part) for part in parts), (size + 1, size + 1))
        return (dijkstra(inbound, indices=size)[self.nodes[0]] + self.walks[0]) / 60


def agreeing(ours: Any, theirs: Any) -> None:
    """Allow for places beside a scrap of road, which only roadgraph walks past."""
    if np.isclose(ours, theirs, rtol=0.01).mean() < 0.97:
        raise AssertionError("The peer gives another answer.")


def saved(town: City, folder: Path) -> list[Any]:
    """Write a study's files, and give the command that reads them."""
    files = [folder / f"{name}.parquet" for name in ("roads", "homes", "clinics")]
    rg.write(town.graph, files[0])
    for places, file in zip(town.study(), files[1:], strict=True):
        places.to_frame("geometry").to_parquet(file)
    return ["access", files[0], "--population", files[1], "--facilities", files[2]]


def matrix(size: int, large: bool, folder: Path) -> Job:
    town = city(large)
    origins, destinations = town.places(size, 0), town.places(size, 1)

    def by_scipy(arcs: csr_array, sources: np.ndarray, targets: np.ndarray) -> Any:
        return dijkstra(arcs, indices=sources)[:, targets]

    def by_igraph(arcs: csr_array, sources: np.ndarray, targets: np.ndarray) -> Any:
        import igraph

        network = igraph.Graph(arcs.shape[0], np.column_stack(arcs.tocoo().coords), directed=True)
        distinct, column = np.unique(targets, return_inverse=True)
        return np.array(network.distances(sources, distinct, weights=arcs.data))[:, column]

    def by_pandarm(arcs: csr_array, sources: np.ndarray, targets: np.ndarray) -> Any:
        import pandarm

        nowhere, (tail, head) = pd.Series(np.arange(arcs.shape[0]) * 1.0), np.int64(arcs.tocoo().coords)
        weights = pd.DataFrame({"seconds": arcs.data})
        network = pandarm.Network(nowhere, nowhere, pd.Series(tail), pd.Series(head), weights, twoway=False)
        pairs = np.repeat(sources, size), np.tile(targets, size)
        return np.reshape(network.shortest_path_lengths(*pairs), (size, size))

    def peer(search: Callable[..., Any]) -> np.ndarray:
        joined = Joined(town, origins, destinations)
        return search(joined.arcs, *joined.nodes) + joined.walks[0][:, None] + joined.walks[1]

    ours = partial(rg.travel_times, town.graph, origins, destinations)
    searches = {"SciPy": by_scipy}
    if size < 1000 and not large:  # The others are slower still, and take long.
        searches |= {"igraph": by_igraph, "pandarm": by_pandarm}
    if not large:
        agreeing(ours(), peer(by_scipy))
    return town.job(ours, {name: partial(peer, search) for name, search in searches.items()})


def ranges(large: bool, folder: Path) -> Job:
    town = city(large)
    unsure = town.graph.assign(maxspeed=None, p_high=0.1, p_medium=0.3, p_low=0.6)
    return town.job(partial(rg.travel_times, unsure, town.places(10, 0), town.places(200, 1), interval=0.9))


def nearest(large: bool, folder: Path) -> Job:
    town = city(large)
    homes, clinics = town.study()

    def by_scipy() -> Any:
        joined = Joined(town, homes, clinics)
        return joined.nearest(joined.arcs)

    ours = partial(rg.accessibility, town.graph, homes, clinics)
    agreeing(ours().places.minutes, by_scipy())
    return town.job(ours, {"SciPy and shapely": by_scipy}, saved(town, folder))


def catchments(large: bool, folder: Path) -> Job:
    town = city(large)
    homes, clinics = town.study()

    def by_scipy() -> Any:
        joined = Joined(town, homes, clinics)
        seconds = dijkstra(joined.arcs.T, indices=joined.nodes[1], limit=1800)[:, joined.nodes[0]]
        within = seconds + joined.walks[0] <= 1800 - joined.walks[1][:, None]
        return 1 / within.sum(axis=1).clip(1) @ within

    ours = partial(rg.accessibility, town.graph, homes, clinics, measures="2sfca")
    if not large:
        agreeing(ours().places["2sfca"] * len(homes), by_scipy() * len(homes))
    return town.job(ours, {"SciPy and shapely": by_scipy}, [*saved(town, folder), "--measure", "2sfca"])


def closure(large: bool, folder: Path) -> Job:
    town = city(large)
    homes, clinics = town.study()
    closed = np.random.default_rng(0).random(len(town.lines)) < 0.02

    def by_scipy() -> Any:
        joined = Joined(town, homes, clinics)
        left = matrix_of(*(part[~closed[joined.edge]] for part in joined.pieces), joined.arcs.shape[0])
        return joined.nearest(joined.arcs), joined.nearest(left)

    ours = partial(rg.closure, town.graph, homes, clinics, closed)
    agreeing(ours().places.minutes_after, by_scipy()[1])
    return town.job(ours, {"SciPy and shapely": by_scipy})


def flood(large: bool, folder: Path) -> Job:
    town = city(large)
    water = town.places(len(town.lines) // 1000, 2).buffer(200)
    water.to_frame("geometry").to_parquet(folder / "flood.parquet")
    command = [*saved(town, folder), "--flood", folder / "flood.parquet"]
    return town.job(partial(rg.closure, town.graph, *town.study(), water), command=command)


def critical_links(large: bool, folder: Path) -> Job:
    town = city(large)
    command = [*saved(town, folder), "--critical", "-o", folder / "links.gpkg"]
    return town.job(partial(rg.critical_links, town.graph, *town.study()), command=command)


def rural_access(large: bool, folder: Path) -> Job:
    town = city(large)
    homes, main = town.study()[0], town.graph.edges.road_grade.isin(["high", "medium"]).to_numpy()

    def by_shapely() -> float:
        found = shapely.STRtree(town.lines[main]).query_nearest(homes.to_numpy(), 2000, all_matches=False)
        return found.shape[1] / len(homes)

    ours = partial(rg.rural_access_index, town.graph, homes, roads=["high", "medium"])
    agreeing(ours()["rai"], by_shapely())
    command = [*saved(town, folder), "--all-season", "high", "--all-season", "medium"]
    return town.job(ours, {"shapely": by_shapely}, command)


def time_raster(large: bool, folder: Path) -> Job:
    town, path = city(large), folder / "minutes.tif"
    ours = partial(rg.travel_time_raster, town.graph, town.study()[1], path)
    return town.job(ours, command=[*saved(town, folder), "--raster", path])


def isochrones(large: bool, folder: Path) -> Job:
    town = city(large)
    graph, arcs = town.graph, rg.to_scipy(town.graph)
    centre = np.hypot(*(graph.xy - np.median(graph.xy, axis=0)).T).argmin()

    def buffers() -> Any:
        seconds, lines = (
            dijkstra(arcs, indices=centre, limit=300)[graph.ends].max(axis=1),
            graph.edges.geometry,
        )
        return [lines[seconds <= limit].buffer(50, 4).union_all() for limit in (120, 300)]

    return town.job(partial(rg.isochrones, graph, graph.xy[centre], [2, 5]), {"SciPy and shapely": buffers})


def route(large: bool, folder: Path) -> Job:
    town = city(large)
    ends, network = town.places(2, 0).get_coordinates().to_numpy(), rg.to_networkx(town.graph)

    def by_osmnx() -> Any:
        import osmnx

        return osmnx.shortest_path(network, *osmnx.nearest_nodes(network, *ends.T), weight="travel_time")

    return town.job(partial(rg.route, town.graph, *ends), {"osmnx": by_osmnx})


def to_scipy(large: bool, folder: Path) -> Job:
    town = city(large)
    network = rg.to_networkx(town.graph)

    def by_networkx() -> Any:
        import networkx

        return networkx.to_scipy_sparse_array(network, weight="travel_time")

    return town.job(partial(rg.to_scipy, town.graph), {"networkx": by_networkx})


def edge_speeds(large: bool, folder: Path) -> Job:
    town = city(large)
    network = rg.to_networkx(town.graph)

    def by_osmnx() -> Any:
        import osmnx

        return osmnx.add_edge_speeds(network, fallback=30)

    return town.job(partial(rg.edge_speeds, town.graph), {"osmnx": by_osmnx})


CASES = {
    "travel_times, 200 x 200": partial(matrix, 200),
    "travel_times, 1,000 x 1,000": partial(matrix, 1000),
    "travel_times with ranges, 10 x 200": ranges,
    "accessibility, nearest": nearest,
    "accessibility, 2SFCA": catchments,
    "rural_access_index": rural_access,
    "travel_time_raster": time_raster,
    "isochrones": isochrones,
    "closure of listed roads": closure,
    "closure by a flood": flood,
    "critical_links": critical_links,
    "route": route,
    "to_scipy": to_scipy,
    "edge_speeds": edge_speeds,
}
