"""Routes, and matrices of travel times."""

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.errors import InputError, warn
from roadgraph.core.jit import kernel
from roadgraph.core.paths import Arcs, Search, build_arcs
from roadgraph.core.speeds import Profile, as_profile, one_way, speeds_kph
from roadgraph.io.formats import as_graph
from roadgraph.routing.intervals import Interval, guessed_links, with_ranges
from roadgraph.routing.network import Network
from roadgraph.routing.places import Places, read_places

#: The most cells in one matrix: 4 GB of times.
MAX_PAIRS = 500_000_000
_MAX_PAIRS_WITH_INTERVAL = 50_000_000


@dataclass(frozen=True, eq=False)
class Route:
    """The quickest way from one place to another.

    Attributes
    ----------
    seconds
        The whole time, walks included; inf if there is no way.
    walk_m
        The walks to the first road and from the last.
    legs
        The stretches of edges travelled, in order, each with its edge's columns and its ``seconds``.
    confidence
        The chance that every repaired link on the way exists; 1 if it uses none.
    seconds_low, seconds_high
        The range of the time, if one was asked for.
    """

    seconds: float
    walk_m: float
    legs: gpd.GeoDataFrame
    confidence: float
    seconds_low: float | None = None
    seconds_high: float | None = None

    @property
    def length_m(self) -> float:
        """The distance by road; inf if there is no way."""
        return float(self.legs["length_m"].sum()) if self.seconds < np.inf else np.inf

    @property
    def geometry(self) -> Any:
        """The way by road, as one LineString."""
        xy = shapely.get_coordinates(self.legs.geometry.to_numpy())
        xy = xy[run_starts(*xy.T)]
        return shapely.LineString(xy if len(xy) > 1 else None)

    def __repr__(self) -> str:
        if self.seconds == np.inf:
            return "<Route: no way>"
        facts = f"{self.seconds / 60:.1f} min"
        if self.seconds_low is not None and self.seconds_high is not None:
            facts += f" ({self.seconds_low / 60:.1f} to {self.seconds_high / 60:.1f})"
        facts += f", {self.length_m / 1000:.2f} km by road, {self.walk_m:.0f} m on foot"
        return f"<Route: {facts}{f', confidence {self.confidence:.2f}' if self.confidence < 1 else ''}>"


def route(
    graph: Any,
    origin: Any,
    destination: Any,
    *,
    profile: str | Profile = "drive",
    interval: float | Interval | None = None,
) -> Route:
    """Find the quickest way between two places. The arguments are those of `travel_times`.

    Examples
    --------
    >>> import roadgraph as rg
    >>> graph = rg.from_lines([shapely.LineString([(0, 0), (2000, 0)])]).assign(speed_kph=60)
    >>> route(graph, (500, 0), (1500, 250))
    <Route: 4.0 min, 1.00 km by road, 250 m on foot>
    """
    graph = as_graph(graph)
    start, end = read_places(origin, graph, "origins"), read_places(destination, graph, "destinations")
    if (len(start.xy), len(end.xy)) != (1, 1):
        raise InputError("A route has one origin and one destination; `travel_times` takes many.")
    network = Network.of(graph, profile, start.xy, end.xy)
    warn_if_far(network, origins=start, destinations=end)
    arcs, weight = network.arcs()
    search = network.search(np.array([0]), (arcs, weight))

    def measure(roads: Network) -> dict[str, Array]:
        found = search if roads is network else roads.search(np.array([0]), roads.arcs())
        return {
            "seconds": np.where(roads.spot[0] == roads.spot[1], 0.0, roads.arrivals(found, np.array([1])))
        }

    seconds = {name: float(value[0]) for name, value in with_ranges(measure, network, interval).items()}
    legs = _legs(network, search, arcs, weight)
    confidence = guessed_links(legs)[~legs.index.duplicated()].prod()
    walk_m = float(network.walk_m.sum()) if seconds["seconds"] else 0.0
    return Route(walk_m=walk_m, legs=legs, confidence=float(confidence), **seconds)


def _legs(network: Network, search: Search, arcs: Arcs, weight: Array) -> gpd.GeoDataFrame:
    """Follow the search from stop 0 back from stop 1."""
    pieces = network.pieces
    taken, node = [], pieces.node[1]
    while node >= 0 and search.cost[node] < np.inf and (arc := search.via[node]) >= 0:
        taken.append(arc)
        node = pieces.ends[arcs.edge[arc], 0 if arcs.forward[arc] else 1]
    path = np.array(taken[::-1], np.int64)
    piece, forward = arcs.edge[path], arcs.forward[path]
    start, stop = pieces.start[piece], pieces.stop[piece]
    lines = network.graph.lines.cut(
        pieces.edge[piece], np.where(forward, start, stop), np.where(forward, stop, start)
    )
    geometry = gpd.array.GeometryArray(lines.to_shapely(), network.graph.crs)
    return network.graph.edges.iloc[pieces.edge[piece]].assign(
        length_m=stop - start, seconds=weight[path], geometry=geometry
    )


def travel_times(
    graph: Any,
    origins: Any,
    destinations: Any = None,
    *,
    profile: str | Profile = "drive",
    interval: float | Interval | None = None,
) -> pd.DataFrame:
    """Work out the seconds from every origin to every destination.

    Each place walks to the nearest point of an open road, and that walk is part of the time.

    Parameters
    ----------
    graph
        A RoadGraph, or anything that `read` opens.
    origins, destinations
        A GeoSeries, a GeoDataFrame, a vector file or a CSV; or shapely points or ``(x, y)`` pairs,
        alone, in a list or in a dictionary by id. The destinations default to the origins.
    profile
        ``"drive"``, ``"cycle"``, ``"walk"`` or a `Profile`, which also holds the terms of the walk.
    interval
        A level such as 0.9, or an `Interval`, to add a range for unsure grades and repaired links.

    Returns
    -------
    pandas.DataFrame
        A row for each origin and a column for each destination, under their ids; inf where there is
        no way. With `interval`, three such tables side by side: ``result["seconds"]``,
        ``result["seconds_low"]`` and ``result["seconds_high"]``.

    Examples
    --------
    >>> import roadgraph as rg
    >>> street = rg.from_lines([shapely.LineString([(0, 0), (900, 0)])]).assign(oneway=True)
    >>> travel_times(street, {"west": (100, 0), "east": (600, 0)})
          west  east
    west   0.0  60.0
    east   inf   0.0
    """
    graph = as_graph(graph)
    starts = read_places(origins, graph, "origins")
    ends = starts if destinations is None else read_places(destinations, graph, "destinations")
    limit = MAX_PAIRS if interval is None else _MAX_PAIRS_WITH_INTERVAL
    if len(starts.xy) * len(ends.xy) > limit:
        raise InputError(
            f"{len(starts.xy):,} by {len(ends.xy):,} is more than {limit:,} times; "
            "take the origins in parts, or use `accessibility`, which keeps no matrix."
        )
    network = Network.of(graph, profile, starts.xy, ends.xy)
    warn_if_far(network, origins=starts, destinations=ends)
    rows, columns = np.split(np.arange(len(network.xy)), [len(starts.xy)])
    results = with_ranges(lambda roads: {"seconds": pair_seconds(roads, rows, columns)}, network, interval)
    tables = {
        name: pd.DataFrame(values, starts.ids, ends.ids, copy=False) for name, values in results.items()
    }
    return tables["seconds"] if interval is None else pd.concat(tables, axis=1)


def pair_seconds(network: Network, origins: Array, destinations: Array) -> Array:
    """Give the seconds between two sets of stops, searching from the smaller set."""
    inbound = len(destinations) < len(origins)
    sources, targets = (destinations, origins) if inbound else (origins, destinations)
    hierarchy = network.hierarchy(len(sources), inbound=inbound)
    seconds = hierarchy.costs(network.stops(sources), network.stops(targets))
    return seconds.T if inbound else seconds


def warn_if_far(network: Network, **groups: Places) -> None:
    """Name the places that no road serves. The groups are the network's first stops, in order."""
    start = 0
    for noun, places in groups.items():
        far = (network.edge[start : start + len(places.xy)] < 0) & ~np.isnan(places.xy).any(axis=1)
        start += len(places.xy)
        if far.any():
            hint = " Check that x (longitude) comes before y (latitude)." if far.all() else ""
            warn(
                f"{far.sum():,} of {len(far):,} {noun}, such as {places.ids[far].tolist()[0]!r}, "
                f"lie more than {network.profile.max_walk_m:,.0f} m from an open road.{hint}"
            )


def to_scipy(graph: Any, *, weight: str = "seconds", profile: str | Profile = "drive") -> Any:
    """Export as a directed ``scipy.sparse.csr_array``, with rows in the order of ``graph.nodes``.

    Of parallel roads the cheapest is kept. Loops and closed roads are left out, and a road that
    costs nothing is an explicit zero.

    Parameters
    ----------
    graph
        A RoadGraph, or anything that `read` opens.
    weight
        ``"seconds"``, or a numeric edge column such as ``"length_m"``.
    profile
        Which roads are open, in which directions, and at what speed.

    Examples
    --------
    >>> import roadgraph as rg
    >>> graph = rg.from_lines([shapely.LineString([(0, 0), (250, 0)])]).assign(oneway=True)
    >>> to_scipy(graph).toarray().tolist()
    [[0.0, 30.0], [0.0, 0.0]]
    """
    from scipy.sparse import csr_array

    graph, profile = as_graph(graph), as_profile(profile)
    edges, size = graph.edges, len(graph.xy)
    if weight != "seconds" and (
        weight not in edges or edges[weight].dtype.kind not in "iuf" or edges[weight].hasnans
    ):
        raise InputError(f"weight must be 'seconds' or an edge column that is all numbers, not {weight!r}.")
    kph = speeds_kph(edges, profile)
    kept = np.flatnonzero((kph > 0) & (graph.ends[:, 0] != graph.ends[:, 1]))
    cost = (
        graph.lines.length[kept] * 3.6 / kph[kept]
        if weight == "seconds"
        else edges[weight].to_numpy(float)[kept]
    )
    arcs = build_arcs(graph.ends[kept], size, one_way(edges, profile)[kept])
    return csr_array(_cheapest(arcs, cost), shape=(size, size))


@kernel
def _cheapest(arcs: Arcs, cost: Array) -> tuple[Array, Array, Array]:
    """Give SciPy's data, indices and indptr, with one entry for arcs that are parallel."""
    data, column = np.empty(len(arcs.target)), np.empty(len(arcs.target), np.int32)
    indptr, entry = np.zeros(len(arcs.indptr), np.int32), np.full(len(arcs.indptr), -1)
    count = 0
    for node in range(len(indptr) - 1):
        for arc in range(arcs.indptr[node], arcs.indptr[node + 1]):
            target = arcs.target[arc]
            if entry[target] < indptr[node]:
                entry[target], column[count], data[count], count = count, target, np.inf, count + 1
            data[entry[target]] = min(data[entry[target]], cost[arcs.edge[arc]])
        indptr[node + 1] = count
    return data[:count], column[:count], indptr
