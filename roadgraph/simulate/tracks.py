"""Simulated GPS tracks: trips routed over a graph, then sampled as a receiver would."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import shapely
from pyproj import Transformer
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel

if TYPE_CHECKING:
    from roadgraph.core.graph import RoadGraph

__all__ = ["Receiver", "simulate_tracks"]

_GRADE_KPH = {"high": 75.0, "medium": 45.0, "low": 28.0}
_MOST_HUBS = 300
_START = np.datetime64("2024-01-01T00:00:00", "ms")


@dataclass(frozen=True)
class Receiver:
    """How a simulated receiver errs.

    Attributes
    ----------
    noise_m
        Standard deviation of the error along each axis, under open sky.
    drift_s
        Time over which the error changes. Real errors wander; they do not jump at each fix.
    canyons
        Roughly the share of the area where tall buildings multiply the error several times.
    wild
        Share of the fixes that land tens to hundreds of metres away.
    lost
        Share of the fixes that are never recorded.
    """

    noise_m: float = 4.0
    drift_s: float = 30.0
    canyons: float = 0.03
    wild: float = 0.002
    lost: float = 0.02


def simulate_tracks(
    graph: RoadGraph,
    *,
    trips: int = 500,
    interval_s: float = 5.0,
    receiver: Receiver | None = None,
    mode: Literal["taxi", "bus", "walk"] = "taxi",
    routes: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate GPS tracks of trips over a graph.

    Vehicles prefer fast roads, obey one-way streets, keep right, slow down for turns and wait at
    some junctions.

    Parameters
    ----------
    graph
        The roads. Speeds come from ``speed_kph``, or else from ``road_grade``.
    trips
        How many trips to make. A vehicle makes five.
    interval_s
        Time between fixes.
    receiver
        The errors of the fixes; by default, those of a phone in a town.
    mode
        Taxis go straight to their destination. Buses and walkers wander by way of several stops,
        and walkers ignore one-way streets.
    routes
        Repeat this many distinct routes, some far more often than others. By default every trip
        has its own.
    seed
        The same seed gives the same tracks.

    Returns
    -------
    pandas.DataFrame
        One row per fix: ``trip_id``, ``vehicle_id``, ``time``, ``lon``, ``lat``, and the
        ``edge_id`` that it was really on. A graph with no coordinate system gives ``x`` and ``y``
        instead, and ``attrs["crs"]`` is ``"local"``.

    Examples
    --------
    >>> from shapely import LineString
    >>> from roadgraph import RoadGraph
    >>> road = RoadGraph.from_lines([LineString([(0, 0), (900, 0)])], crs=None)
    >>> fixes = simulate_tracks(road, trips=3)
    >>> list(fixes.columns), fixes.trip_id.nunique()
    (['trip_id', 'vehicle_id', 'time', 'x', 'y', 'edge_id'], 3)
    """
    if mode not in ("taxi", "bus", "walk"):
        raise InputError(f"mode must be 'taxi', 'bus' or 'walk', not {mode!r}.")
    if trips < 0 or not interval_s > 0 or (routes is not None and routes < 1):
        raise InputError("trips must not be negative, and interval_s and routes must be positive.")
    rng = np.random.default_rng(seed)
    parts, owners = [np.empty((0, 4))], [np.empty(0, np.int64)]
    if trips and (graph.edges.u != graph.edges.v).any():
        streets = _Streets(graph, mode, rng)
        plans = streets.plan(routes or trips, wander=mode != "taxi")
        popularity = rng.lognormal(0, 1.2, len(plans))
        chosen = rng.choice(len(plans), trips, p=popularity / popularity.sum())
        for trip in range(trips):
            path = streets.path(plans[chosen[trip] if routes else trip])
            parts.append(_travel(path, float(interval_s), mode == "walk", rng))
            parts[-1][:, 2] += trip % 5 * 14_400 + trip // 5
            owners.append(np.full(len(parts[-1]), trip))
    fixes, trip_ids = np.concatenate(parts), np.concatenate(owners)
    receiver = receiver or Receiver()
    xy = fixes[:, :2] + _errors(fixes, trip_ids, receiver, rng)
    kept = rng.random(len(xy)) >= receiver.lost
    table = _table(xy[kept], fixes[kept, 2], trip_ids[kept], graph.crs)
    return table.assign(edge_id=graph.edges.index[fixes[kept, 3].astype(int)])


class _Streets:
    """The directed arcs of a graph, with what a driver needs to follow them."""

    def __init__(self, graph: RoadGraph, mode: str, rng: np.random.Generator) -> None:
        edges, self.rng = graph.edges, rng
        kph = pd.Series(35.0, edges.index)
        if "road_grade" in edges:
            kph = edges.road_grade.astype(object).map(_GRADE_KPH).astype(float).fillna(22.0)
        if "speed_kph" in edges:
            kph = edges.speed_kph.where(edges.speed_kph > 0, kph)
        speed = kph.to_numpy(float) / 3.6
        oneway = edges.oneway.to_numpy(bool)
        self.lane = np.where(oneway, 0.0, 1.0 + speed * rng.uniform(0.03, 0.2))
        if mode == "walk":
            speed, oneway = np.full_like(speed, rng.uniform(1.3, 3.0)), np.zeros_like(oneway)
            self.lane = np.full_like(speed, 0.5)
        self.speed = speed
        self.xy, owner = shapely.get_coordinates(edges.geometry.array, return_index=True)
        self.starts = np.searchsorted(owner, np.arange(len(edges) + 1))
        self.nodes = shapely.get_coordinates(graph.nodes.geometry.array)
        u, v = (graph.nodes.index.get_indexer(edges[end]) for end in "uv")
        arcs = pd.DataFrame({"a": np.r_[u, v], "b": np.r_[v, u], "arc": np.arange(2 * len(u))})
        arcs["seconds"] = np.tile(edges.length_m.to_numpy() / speed, 2) + 0.01
        arcs = arcs[np.r_[u != v, (u != v) & ~oneway]].sort_values(["a", "b", "seconds"])
        arcs = arcs.drop_duplicates(["a", "b"])
        size = len(self.nodes)
        self.keys, self.arcs = (arcs.a * size + arcs.b).to_numpy(), arcs.arc.to_numpy()
        self.seconds = csr_array((arcs.seconds, (arcs.a, arcs.b)), (size, size))

    def plan(self, count: int, *, wander: bool) -> list[Array]:
        """Choose routes, each as a sequence of nodes."""
        rng = self.rng
        part = connected_components(self.seconds)[1]
        weight = (np.diff(self.seconds.indptr) > 0) * np.bincount(part)[part].astype(float)
        size = min(_MOST_HUBS, count * (8 if wander else 1))
        hubs = rng.choice(len(part), size, p=weight / weight.sum())
        trees = []
        for hub in hubs:  # Each hub's drivers have their own idea of the best way.
            costs = self.seconds.copy()
            costs.data *= rng.lognormal(0, 0.25, costs.nnz)
            trees.append(dijkstra(costs, indices=hub, return_predecessors=True)[1])
        near = KDTree(self.nodes[hubs]).query(self.nodes[hubs], range(1, min(size, 12) + 1))[1]
        plans = []
        for number in range(count):
            stops = [number % size]
            for _ in range(rng.integers(2, 9) if wander else 0):
                fresh = [
                    hub for hub in near[stops[-1]] if hub not in stops and trees[stops[-1]][hubs[hub]] >= 0
                ]
                stops += [rng.choice(fresh)] if fresh else []
            legs = [_follow(trees[a], hubs[b])[:-1] for a, b in pairwise(stops)]
            last = trees[stops[-1]]
            legs.append(_follow(last, rng.choice(np.flatnonzero(last >= 0))))
            plans.append(np.concatenate(legs))
        return plans

    def path(self, nodes: Array) -> Array:
        """Return x, y, speed, lane offset, a junction flag and the edge for each vertex of a route."""
        arcs = self.arcs[np.searchsorted(self.keys, nodes[:-1] * len(self.nodes) + nodes[1:])]
        backward, edge = np.divmod(arcs, len(self.speed))
        count = self.starts[edge + 1] - self.starts[edge]
        rank = np.arange(count.sum()) - np.repeat(count.cumsum() - count, count)
        backward, edge = np.repeat(backward, count), np.repeat(edge, count)
        vertex = np.where(backward, self.starts[edge + 1] - 1 - rank, self.starts[edge] + rank)
        path = np.column_stack([self.xy[vertex], self.speed[edge], self.lane[edge], rank == 0, edge])
        moved: Array = path[np.r_[np.diff(path[:, :2], axis=0).any(axis=1), True]]
        return moved


@kernel
def _follow(tree: Array, node: int) -> Array:
    """List the nodes from the root of a shortest-path tree to one of its nodes."""
    nodes = [np.int64(node)]
    while tree[nodes[-1]] >= 0:
        nodes.append(np.int64(tree[nodes[-1]]))
    return np.array(nodes[::-1])


def _travel(path: Array, interval_s: float, on_foot: bool, rng: np.random.Generator) -> Array:
    """Move along a path, and return the true x, y, time and edge at each fix."""
    along = np.r_[0, np.hypot(*np.diff(path[:, :2], axis=0).T).cumsum()]
    at = np.linspace(0, along[-1], int(along[-1] / 4) + 3)
    x, y, speed, lane = (np.interp(at, along, column) for column in path.T[:4])
    heading = np.unwrap(np.arctan2(np.gradient(y), np.gradient(x)))
    offset = lane + rng.normal(0, 0.5 + speed.mean() * 0.06)
    x, y = x + offset * np.sin(heading), y - offset * np.cos(heading)
    wait = np.zeros(len(at))
    speed *= rng.uniform(0.7, 1.2)
    if not on_foot:
        speed = np.minimum(speed, np.sqrt(2.5 * at[1] / (abs(np.gradient(heading)) + 1e-6)))
        junctions = along[path[:, 4] > 0]
        halts = junctions[rng.random(len(junctions)) < 0.1] - rng.uniform(5, 25)
        halts = np.searchsorted(at, halts)
        halts = halts[speed[halts] < 17]
        speed[halts], wait[halts] = 1.5, rng.exponential(18, len(halts))
        # Braking and speeding up at 1.5 m/s2 bound the squared speed from both sides.
        ahead = np.minimum.accumulate(speed**2 - 3 * at) + 3 * at
        speed = np.sqrt(np.minimum.accumulate((ahead + 3 * at)[::-1])[::-1] - 3 * at)
    clock = (at[1] / speed + wait).cumsum()
    times = np.arange(clock[0] + rng.uniform(0, min(interval_s, np.ptp(clock))), clock[-1], interval_s)
    edge = path[np.searchsorted(along, np.interp(times, clock, at), "right") - 1, 5]
    return np.column_stack([np.interp(times, clock, x), np.interp(times, clock, y), times, edge])


def _errors(fixes: Array, trips: Array, receiver: Receiver, rng: np.random.Generator) -> Array:
    """Draw the error of each fix: a drift, worse in some places and on some trips, and jumps."""
    count = len(fixes)
    if count < 2:
        return np.zeros((count, 2))
    elapsed = np.where(np.diff(trips, prepend=-1) == 0, np.diff(fixes[:, 2], prepend=0), np.inf)
    memory = np.exp(-2 * elapsed / max(receiver.drift_s, 1e-9))
    # Receivers filter their output, so the error is smooth: a drift of a drift.
    error = _drift(_drift(rng.normal(size=(count, 2)), memory), memory**2)
    waves = rng.normal(0, 1 / 250, (6, 2))
    field = sum(np.cos(fixes[:, :2] @ wave + rng.uniform(0, 7)) for wave in waves) / np.sqrt(3)
    depth = np.clip(2 * (field - np.quantile(field, 1 - receiver.canyons)), 0, 1)
    spells = _drift(rng.normal(size=(count, 2)), np.exp(-elapsed / 400))[:, 0]
    scale = np.exp((0.45 + 0.35 * depth) * spells - 0.2) * (1 + depth * rng.uniform(1, 5))
    error *= scale[:, None] / np.sqrt(np.mean(error**2))
    error = receiver.noise_m * (0.97 * error + rng.normal(0, 0.25, (count, 2)))
    wild = rng.random(count) < receiver.wild
    error[wild] = rng.normal(size=(wild.sum(), 2)) * rng.lognormal(4, 0.8, (wild.sum(), 1))
    return np.asarray(error)


@kernel
def _drift(shocks: Array, memory: Array) -> Array:
    """Turn independent draws into a first-order autoregression of the same variance."""
    for i in range(1, len(shocks)):
        for axis in range(2):
            fresh = np.sqrt(1 - memory[i] ** 2) * shocks[i, axis]
            shocks[i, axis] = memory[i] * shocks[i - 1, axis] + fresh
    return shocks


def _table(xy: Array, seconds: Array, trips: Array, crs: Any) -> pd.DataFrame:
    times = pd.to_datetime(_START + (seconds * 1000).astype("timedelta64[ms]"), utc=True)
    table = pd.DataFrame({"trip_id": trips, "vehicle_id": trips // 5, "time": times})
    if crs is None:
        table.attrs["crs"] = "local"
        return table.assign(x=xy[:, 0], y=xy[:, 1])
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(*xy.T.copy())
    return table.assign(lon=lon, lat=lat)
