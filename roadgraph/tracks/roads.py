"""The roads while they are being refined: bare arrays, which are far cheaper to rework than a graph."""

from typing import NamedTuple, Self

import numpy as np

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.draft import cut_edges
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.raster.tidying import fuse_chains
from roadgraph.raster.tracing import Network


class Roads(NamedTuple):
    """Nodes and edges. Nodes that no edge uses may remain."""

    xy: Array
    ends: Array
    lines: Lines
    #: Per edge, the mean probability of road; 0 for a link that is only offered.
    support: Array
    #: Per edge, the price of a metre forwards and backwards; at least 1.
    cost: Array

    @classmethod
    def of(cls, graph: RoadGraph | Network) -> Self:
        """Take a graph's shape, with every edge sure and equally cheap."""
        return cls(graph.xy, graph.ends, graph.lines, np.ones(len(graph.ends)), np.ones((len(graph.ends), 2)))

    @property
    def end_degree(self) -> Array:
        """The number of edge ends at the two nodes of each edge."""
        return np.bincount(self.ends.ravel())[self.ends]

    def outward(self, sight_m: float) -> Array:
        """Give the heading, as x + y * 1j, of each edge end ``2 * edge + side`` away from its node."""
        return np.ascontiguousarray(self.lines.headings(sight_m)).view(complex).ravel()

    def keep(self, edges: Array) -> "Roads":
        """Keep the edges of a mask."""
        return Roads(self.xy, self.ends[edges], self.lines.take(edges), self.support[edges], self.cost[edges])

    def split(self, edge: Array, along: Array, snap_m: float = 1e-6) -> tuple["Roads", Array]:
        """Put nodes on edges, and give too the node at each cut. The pieces of an edge stay in order."""
        node, parent, start, stop, ends = cut_edges(self.ends, self.lines, len(self.xy), edge, along, snap_m)
        lines = self.lines.cut(parent, start, stop)
        xy = np.vstack([self.xy, lines.first[~run_starts(parent)]])
        return Roads(xy, ends, lines, self.support[parent], self.cost[parent]), node

    def fused(self) -> "Roads":
        """Join edges through nodes of degree 2, forgetting their support and cost."""
        return Roads.of(fuse_chains(Network(self.xy, self.ends, self.lines, *[self.support] * 3)))
