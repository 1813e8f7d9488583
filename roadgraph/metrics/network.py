"""A graph as the metrics see it: undirected roads from junction to junction, in a fixed order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from roadgraph.core.alignment import corners
from roadgraph.core.arrays import Array, expand, offsets_of
from roadgraph.core.crs import reproject
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex, z_order
from roadgraph.core.paths import Arcs, build_arcs, follow_chains, label_components, pair_ends

#: Slack on every threshold, so that rounding never decides a case that lies exactly on one.
SLACK = 1e-7


class Places(NamedTuple):
    """Places on a network: a road, or -1 for nowhere, and metres from its start."""

    road: Array
    along: Array

    def take(self, index: Array) -> "Places":
        """Pick places by position or mask."""
        return Places(self.road[index], self.along[index])


@dataclass(frozen=True, eq=False)
class Network:
    """Roads that end only at junctions and dead ends, ordered and directed by their coordinates.

    Two graphs of the same shape give the same arrays, whatever their ids, row order and edge
    directions, and wherever their edges were split. No score can then depend on those.
    """

    graph: RoadGraph
    lines: Lines
    #: The (n, 2) nodes at the ends of each road.
    ends: Array
    #: For each segment, in order along the roads, the position of its edge in `graph`.
    edge: Array

    @classmethod
    def of(cls, graph: RoadGraph, crs: Any = None) -> Self:
        """Prepare a graph, moved into `crs` if one is given."""
        lines, nodes = graph.lines, len(graph.xy)
        xy = np.vstack([graph.xy, lines.coords])
        if crs is not None and crs != graph.crs:
            xy = reproject(xy, graph.crs, crs)
        point = nodes + np.arange(len(lines.coords))
        point[lines.offsets[:-1]], point[lines.offsets[1:] - 1] = graph.ends.T
        vertex = lines.segments()
        steps = np.column_stack([point[vertex], point[vertex + 1]])
        order, backwards, groups = _chains(steps, xy)

        walked = np.where(backwards[:, None], steps[order, ::-1], steps[order])
        points = np.insert(walked[:, 1], groups[:-1], walked[groups[:-1], 0])
        roads = Lines(xy[points], groups + np.arange(len(groups)))
        index, flip = _fixed_order(roads)
        ends = np.column_stack([points[roads.offsets[:-1]], points[roads.offsets[1:] - 1]])[index]
        counts = np.diff(groups)[index]
        road, rank = expand(counts)
        segment = groups[index][road] + np.where(flip[road], counts[road] - 1 - rank, rank)
        return cls(
            graph,
            roads.take(index, flip),
            _renumbered(np.where(flip[:, None], ends[:, ::-1], ends)),
            lines.owner[vertex[order[segment]]],
        )

    def keep(self, roads: Array) -> "Network":
        """Keep the roads of a mask, which must hold whole connected pieces."""
        segments = np.repeat(roads, self.lines.counts - 1)
        return Network(self.graph, self.lines.take(roads), _renumbered(self.ends[roads]), self.edge[segments])

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def degree(self) -> Array:
        """The number of road ends at each node. Only the one node of a lone ring has 2."""
        return np.bincount(self.ends.ravel())

    @cached_property
    def nodes(self) -> Places:
        """The place of each node."""
        end = np.unique(self.ends.ravel(), return_index=True)[1]
        return Places(end >> 1, (end & 1) * self.lines.length[end >> 1])

    @cached_property
    def arcs(self) -> Arcs:
        """Each road, both ways."""
        return build_arcs(self.ends, len(self.degree))

    @cached_property
    def piece(self) -> Array:
        """The connected piece of each road."""
        return label_components(self.ends, len(self.degree))[self.ends[:, 0]]

    @cached_property
    def vertex(self) -> Array:
        """The vertex of `lines` at which each segment starts."""
        return self.lines.segments()

    @cached_property
    def segments(self) -> Lines:
        """Each straight segment as a line of its own."""
        return Lines.straight(self.lines.coords[self.vertex], self.lines.coords[self.vertex + 1])

    @cached_property
    def index(self) -> LineIndex:
        """A spatial index whose lines are the `segments`."""
        return LineIndex(self.segments)

    @cached_property
    def box(self) -> Array:
        """The south-west and north-east corners."""
        return corners(self.lines.coords)

    def divide(self, parts: Array) -> Places:
        """Give the places that cut each road into so many equal parts."""
        road, rank = expand(np.maximum(parts - 1, 0))
        return Places(road, self.lines.length[road] * (rank + 1) / parts[road])

    def place(self, segment: Array, along: Array) -> Places:
        """Turn metres along segments, of which -1 is nowhere, into places on roads."""
        found = segment >= 0
        places = Places(np.full(len(segment), -1), np.zeros(len(segment)))
        vertex = self.vertex[segment[found]]
        places.road[found] = self.lines.owner[vertex]
        places.along[found] = self.lines.along[vertex] + along[found]
        return places

    def snap(self, xy: Array, reach: float) -> Places:
        """Find the nearest place within reach of each point."""
        hits = self.index.nearest(xy, reach + SLACK)
        return self.place(hits.line, hits.along)

    def aligned(self, xy: Array, heading: Array, reach: float, degrees: float) -> tuple[Array, Array]:
        """Find the nearest segment within reach that runs along each point's unit heading.

        Returns the segment, or -1, and the metres along it.
        """
        cosine = np.cos(np.radians(degrees)) - SLACK
        hits = self.index.nearest(xy, reach + SLACK, headings=heading, min_cosine=cosine)
        return hits.line, hits.along


def _chains(steps: Array, xy: Array) -> tuple[Array, Array, Array]:
    """String segments together through points of degree 2. A lone ring starts at its outermost point."""
    partner = pair_ends(steps, np.ones(len(xy), bool))
    order, backwards, groups = follow_chains(partner)
    entry = 2 * order + backwards
    rings = np.flatnonzero(partner[entry[groups[:-1]]] >= 0)
    if not len(rings):
        return order, backwards, groups
    counts = np.diff(groups)[rings]
    ring, rank = expand(counts)
    entry = entry[groups[rings][ring] + rank]
    points = xy[steps.ravel()[entry]]
    centre = np.column_stack([np.bincount(ring, axis) / counts for axis in points.T])
    radius = np.hypot(*(points - centre[ring]).T).round(4)
    start = entry[np.lexsort((points[:, 1], points[:, 0], -radius, ring))[offsets_of(counts)[:-1]]]
    partner[np.concatenate([start, partner[start]])] = -1
    return follow_chains(partner)


def _fixed_order(roads: Lines) -> tuple[Array, Array]:
    """Order roads along a Z curve, each from its western end; give the order and which to turn."""
    head = np.hstack([roads.first, roads.coords[roads.offsets[:-1] + 1]])
    tail = np.hstack([roads.last, roads.coords[roads.offsets[1:] - 2]])
    deciding = (head != tail).argmax(axis=1)
    flip = (tail < head)[np.arange(len(roads)), deciding]
    key = np.where(flip[:, None], np.hstack([tail, head]), np.hstack([head, tail]))
    index = np.lexsort((*key.T, z_order(key[:, :2])))
    return index, flip[index]


def _renumbered(ends: Array) -> Array:
    """Number nodes from 0, in order of first use."""
    _, first, inverse = np.unique(ends.ravel(), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].reshape(-1, 2)
