"""A graph made ready for travel: speeds on its edges, and a node wherever a place joins it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.draft import cut_edges
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import Arcs, Search, build_arcs, dijkstra, label_components, new_search
from roadgraph.core.speeds import Profile, as_profile, one_way, speeds_kph
from roadgraph.routing.hierarchy import Hierarchy, Stops

#: A separate piece shorter than this is a scrap, such as a roof taken for a road. A clinic that joined
#: one would serve nobody, so places beside a scrap walk up to `EXTRA_WALK_M` farther to avoid it.
SCRAP_M, EXTRA_WALK_M = 250.0, 100.0
_ON_ROAD_M = 0.01
#: So few points are joined sooner than every road is indexed.
_FEW_POINTS = 8


class Pieces(NamedTuple):
    """The edges, cut at the stops: each piece's edge, its stretch of it in metres, and its two nodes."""

    edge: Array
    start: Array
    stop: Array
    ends: Array
    #: The node at which each stop joins the roads; -1 if it is too far from them.
    node: Array
    node_count: int


@dataclass(frozen=True, eq=False)
class Network:
    """Roads with speeds, and stops: the places between which people travel.

    Because every stop is a node, no search needs a special case for two stops on one edge.
    """

    graph: RoadGraph
    profile: Profile
    #: For each edge: its speed (0 if closed), and whether it is one-way for this profile.
    kph: Array
    oneway: Array
    #: For each stop: its place, its nearest open edge (-1 if none is in reach), how far along that
    #: edge it joins, and how far it lies from it.
    xy: Array
    edge: Array
    along: Array
    walk_m: Array

    @classmethod
    def of(cls, graph: RoadGraph, profile: str | Profile, *stops: Array) -> "Network":
        """Join stops, given as (n, 2) arrays and numbered on from one to the next, to a graph."""
        profile, xy, edges = as_profile(profile), np.concatenate(stops), graph.edges
        kph = speeds_kph(edges, profile)
        return cls(graph, profile, kph, one_way(edges, profile), xy, *_snap(graph, kph, xy, profile))

    def at_speeds(self, kph: Array) -> "Network":
        """Change the speeds. Stops on a road that is now closed walk to the nearest open one."""
        edge, along, walk_m = self.edge.copy(), self.along.copy(), self.walk_m.copy()
        moved = np.flatnonzero(np.append(kph == 0, False)[edge])
        if len(moved):
            edge[moved], along[moved], walk_m[moved] = _snap(self.graph, kph, self.xy[moved], self.profile)
        return replace(self, kph=kph, edge=edge, along=along, walk_m=walk_m)

    def without(self, closed: Array) -> "Network":
        """Close the edges in a mask. Stops stay where they joined, so those on a closed edge are stranded."""
        return replace(self, kph=np.where(closed, 0.0, self.kph))

    @cached_property
    def pieces(self) -> Pieces:
        """The edges, cut at the stops."""
        graph, joined = self.graph, self.edge >= 0
        node = np.full(len(joined), -1)
        node[joined], *parts = cut_edges(
            graph.ends, graph.lines, len(graph.xy), self.edge[joined], self.along[joined]
        )
        edge, start, stop, ends = parts
        return Pieces(edge, start, stop, ends, node, len(graph.xy) + len(edge) - len(graph.ends))

    @cached_property
    def walk_seconds(self) -> Array:
        """How long each stop takes to reach its road; inf if it is too far."""
        return self.walk_m * 3.6 / self.profile.walk_kph

    @cached_property
    def spot(self) -> Array:
        """Each stop's place as one number, for finding equal ones; NaN if it is too far from a road."""
        return np.where(self.edge >= 0, np.ascontiguousarray(self.xy).view(np.complex128)[:, 0], np.nan)

    @cached_property
    def seconds(self) -> Array:
        """How long each piece takes; inf if it is closed."""
        return self.seconds_at(self.kph)

    def seconds_at(self, kph: Array) -> Array:
        """Work out how long each piece would take at these speeds of the edges."""
        metres, kph = self.pieces.stop - self.pieces.start, kph[self.pieces.edge]
        return np.asarray(np.divide(metres * 3.6, kph, out=np.full(len(kph), np.inf), where=kph > 0))

    def arcs(self, *, inbound: bool = False) -> tuple[Arcs, Array]:
        """Give the arcs along the pieces, and their seconds. `inbound` turns every arc round."""
        pieces = self.pieces
        ends = pieces.ends[:, ::-1] if inbound else pieces.ends
        arcs = build_arcs(ends, pieces.node_count, self.oneway[pieces.edge])
        return arcs, self.seconds[arcs.edge]

    def hierarchy(self, searches: int, *, inbound: bool = False) -> Hierarchy:
        """Prepare for so many searches between `stops`. `inbound` turns every arc round."""
        pieces, graph = self.pieces, self.graph
        beside = graph.ends[pieces.edge[pieces.start > 0], 0]  # For each cut, a node near it.
        xy, ends = np.vstack([graph.xy, graph.xy[beside]]), pieces.ends[:, :: -1 if inbound else 1]
        return Hierarchy(xy, ends, self.oneway[pieces.edge], self.seconds, searches)

    def stops(self, which: Array) -> Stops:
        """Describe some stops to a `hierarchy`. One without a node has an endless walk."""
        return Stops(np.maximum(self.pieces.node[which], 0), self.walk_seconds[which], self.spot[which])

    def same_spots(self, stops: Array, others: Array) -> tuple[Array, Array]:
        """Find the positions in `stops` that stand just where one of the `others` does, and which."""
        node = self.pieces.node
        alike = np.flatnonzero(np.isin(node[stops], node[others], kind="table") & (node[stops] >= 0))
        spots, first = np.unique(self.spot[others], return_index=True)
        at = np.searchsorted(spots, self.spot[stops[alike]]).clip(max=len(spots) - 1)
        same = spots[at] == self.spot[stops[alike]]
        return alike[same], first[at[same]]

    def search(self, stops: Array, arcs: tuple[Arcs, Array], limit: float = np.inf) -> Search:
        """Search once from all these stops, their walks included."""
        stops = stops[self.edge[stops] >= 0]
        search = new_search(arcs[0])
        dijkstra(*arcs, self.pieces.node[stops], self.walk_seconds[stops], float(limit), search)
        return search

    def arrivals(self, search: Search, stops: Array) -> Array:
        """Read the seconds to these stops off a search, their walks included."""
        seconds: Array = np.append(search.cost, np.inf)[self.pieces.node[stops]] + self.walk_seconds[stops]
        return seconds


def _snap(graph: RoadGraph, kph: Array, xy: Array, profile: Profile) -> tuple[Array, Array, Array]:
    """Join each point to its nearest open edge, passing over a scrap if a real road is nearly as close."""

    def nearest(usable: Array, points: Array) -> tuple[Array, Array, Array]:
        if len(points) <= _FEW_POINTS:
            usable = _contenders(graph.lines, usable, points)
        lines = graph.lines if usable.all() else graph.lines.take(usable)
        hits = LineIndex(lines).nearest(points, profile.max_walk_m)
        return np.append(np.flatnonzero(usable), -1)[hits.line], hits.along, hits.distance

    is_open = kph > 0
    edge, along, walk_m = nearest(is_open, xy)
    piece = label_components(graph.ends[is_open], len(graph.xy))[graph.ends[:, 0]]
    is_scrap = np.bincount(piece, graph.lines.length * is_open)[piece] < SCRAP_M
    beside = np.flatnonzero(np.append(is_scrap, False)[edge] & (walk_m > _ON_ROAD_M))
    if len(beside):
        other = nearest(is_open & ~is_scrap, xy[beside])
        better = other[2] <= walk_m[beside] + EXTRA_WALK_M
        edge[beside[better]], along[beside[better]], walk_m[beside[better]] = (part[better] for part in other)
    return edge, along, walk_m


def _contenders(lines: Lines, usable: Array, points: Array) -> Array:
    """Mark the usable lines that could be the nearest to a point, judging by their starts and lengths."""
    starts, marked = lines.first.view(np.complex128)[:, 0], np.zeros(len(lines), bool)
    for x, y in points:
        gap = np.abs(starts - complex(x, y))
        marked |= gap - lines.length <= gap.min(initial=np.inf, where=usable) + _ON_ROAD_M
    return marked & usable
