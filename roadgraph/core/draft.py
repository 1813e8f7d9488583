"""A graph while it is being reshaped: plain arrays, which become tables again only at the end."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, expand, run_starts
from roadgraph.core.crossings import near_overpass, tagged_apart
from roadgraph.core.graph import STRUCTURE, RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex


@dataclass(frozen=True, eq=False)
class Draft:
    """The shape of a changed graph, and where each edge came from. Methods give a new draft.

    Nodes keep their positions, and new ones follow them.

    Examples
    --------
    >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (100, 0)])])
    >>> draft, _ = Draft.of(graph).split(np.array([0]), np.array([30.0]))
    >>> draft.shortened(np.array([[0, 0], [0, 5]])).finish().edges.length_m.tolist()
    [30.0, 65.0]
    """

    #: The graph as it was.
    graph: RoadGraph
    xy: Array
    ends: Array
    lines: Lines
    #: The columns of the graph's edges, and then those of any roads that were added.
    table: pd.DataFrame
    #: Each edge's row of `table`, and whether its line is no longer that row's.
    source: Array
    reshaped: Array

    @classmethod
    def of(cls, graph: RoadGraph) -> Self:
        """Start from a graph."""
        table, count = pd.DataFrame(graph.edges).drop(columns=list(STRUCTURE)), len(graph.ends)
        return cls(graph, graph.xy, graph.ends, graph.lines, table, np.arange(count), np.zeros(count, bool))

    @cached_property
    def degree(self) -> Array:
        """The number of edge ends at each node."""
        return np.bincount(self.ends.ravel(), minlength=len(self.xy))

    @cached_property
    def index(self) -> LineIndex:
        """Finds the edges near points."""
        return LineIndex(self.lines)

    def tagged_apart(self, edge: Array) -> Array:
        """Mark which of these edges are bridges, tunnels or motorways."""
        return tagged_apart(self.table, self.source[edge])

    def grade_separated(self, edge: Array, along: Array) -> Array:
        """Mark the places on edges at which a new road would pass over or under."""
        return np.asarray(self.tagged_apart(edge) | near_overpass(self.index, edge, along))

    def keep(self, edges: Array) -> Self:
        """Keep the edges of a mask."""
        if edges.all():
            return self
        arrays = {name: getattr(self, name)[edges] for name in ("ends", "source", "reshaped")}
        return replace(self, lines=self.lines.take(edges), **arrays)

    def shortened(self, metres: Array) -> Self:
        """Cut the (n, 2) `metres` off each edge's start and end, which must be dead ends."""
        changed = (metres[:, 0] > 0) | (metres[:, 1] > 0)
        if not len(cut := np.flatnonzero(changed)):
            return self
        lines = self.lines.cut(cut, metres[cut, 0], self.lines.length[cut] - metres[cut, 1])
        xy, moved = self.xy.copy(), metres[cut] > 0
        xy[self.ends[cut][moved]] = np.stack([lines.first, lines.last], axis=1)[moved]
        lines = self._swapped(np.arange(len(changed)), changed, lines)
        return replace(self, xy=xy, lines=lines, reshaped=self.reshaped | changed)

    def split(self, edge: Array, along: Array, snap_m: float = 1e-6) -> tuple[Self, Array]:
        """Put nodes on edges, at metres from their starts; also give the node at each cut."""
        node, parent, start, stop, ends = cut_edges(self.ends, self.lines, len(self.xy), edge, along, snap_m)
        later = ~run_starts(parent)
        if not later.any():
            return self, node
        changed = later | np.roll(later, -1)
        pieces = self.lines.cut(parent[changed], start[changed], stop[changed])
        return replace(
            self,
            xy=np.vstack([self.xy, pieces.first[later[changed]]]),
            ends=ends,
            lines=self._swapped(parent, changed, pieces),
            source=self.source[parent],
            reshaped=self.reshaped[parent] | changed,
        ), node

    def _swapped(self, edge: Array, changed: Array, lines: Lines) -> Lines:
        """List these edges' lines, with others in place of the `changed` ones."""
        position = edge.copy()
        position[changed] = len(self.lines) + np.arange(len(lines))
        return Lines.concat([self.lines, lines]).take(position)

    def extended(self, xy: Array, ends: Array, lines: Lines, table: pd.DataFrame, row: Array) -> Self:
        """Add nodes, and edges that each have a `row` of the table's columns."""
        return replace(
            self,
            xy=np.vstack([self.xy, xy]),
            ends=np.vstack([self.ends, ends]),
            lines=Lines.concat([self.lines, lines]),
            table=_stacked(self.table, table.drop(columns=list(STRUCTURE), errors="ignore")),
            source=np.concatenate([self.source, len(self.table) + row]),
            reshaped=np.concatenate([self.reshaped, np.ones(len(row), bool)]),
        )

    @cached_property
    def node_ids(self) -> Array:
        """The id of each node."""
        old = self.graph.nodes.index
        return np.concatenate([old, _fresh_ids(old, len(self.xy) - len(old))])

    def finish(self) -> RoadGraph:
        """Build the graph. An edge's first piece keeps its id, and nodes that lost all their edges go."""
        graph = self.graph
        if self.lines is graph.lines:
            return graph
        nodes, edges, count = graph.nodes, graph.edges, len(graph.xy)
        points = nodes.geometry.to_numpy().copy()
        moved = (self.xy[:count, 0] != graph.xy[:, 0]) | (self.xy[:count, 1] != graph.xy[:, 1])
        points[moved] = shapely.points(self.xy[:count][moved])
        kept = self.degree > 0
        kept[:count] |= graph.degree == 0
        new = count + np.flatnonzero(kept[count:])
        nodes = gpd.GeoDataFrame(
            _stacked(
                pd.DataFrame(nodes).drop(columns="geometry")[kept[:count]],
                pd.DataFrame(index=self.node_ids[new]),
            ),
            geometry=gpd.array.GeometryArray(
                np.concatenate([points[kept[:count]], shapely.points(self.xy[new])]), graph.crs
            ),
        )

        first = run_starts(self.source) & (self.source < len(edges))
        ids, shapes = np.empty(len(first), np.int64), np.empty(len(first), object)
        ids[first], ids[~first] = edges.index[self.source[first]], _fresh_ids(edges.index, (~first).sum())
        shapes[~self.reshaped] = edges.geometry.to_numpy()[self.source[~self.reshaped]]
        shapes[self.reshaped] = self.lines.take(self.reshaped).to_shapely()
        u, v = self.node_ids[self.ends].T
        table = self.table.iloc[self.source].set_axis(ids).assign(u=u, v=v)
        edges = gpd.GeoDataFrame(table, geometry=gpd.array.GeometryArray(shapes, graph.crs))
        return graph.replace(nodes=nodes, edges=edges)


def cut_edges(
    ends: Array, lines: Lines, node_count: int, edge: Array, along: Array, snap: float = 1e-6
) -> tuple[Array, Array, Array, Array, Array]:
    """Work out how cuts divide edges, in arrays.

    Returns
    -------
    node
        The node at each cut. New ones are numbered from `node_count`, in the order of the pieces.
    parent, start, stop, piece_ends
        For each piece, in order along each edge: its edge, its stretch of it, and its two nodes.
    """
    length = lines.length[edge]
    node = ends[edge, (along > length / 2).astype(np.int64)]
    inner = np.flatnonzero((along > snap) & (along < length - snap))
    inner = inner[np.lexsort((along[inner], edge[inner]))]
    new = run_starts(edge[inner]) | (np.diff(along[inner], prepend=-np.inf) > snap)
    node[inner] = node_count + np.cumsum(new) - 1
    cuts = inner[new]
    parent, rank = expand(1 + np.bincount(edge[cuts], minlength=len(ends)))
    start, stop, piece_ends = np.zeros(len(parent)), lines.length[parent], ends.take(parent, axis=0)
    after = np.flatnonzero(rank > 0)
    start[after] = stop[after - 1] = along[cuts]
    piece_ends[after, 0] = piece_ends[after - 1, 1] = node[cuts]
    return node, parent, start, stop, piece_ends


def _fresh_ids(index: pd.Index, count: int) -> Array:
    """Give `count` ids above all those in use."""
    return np.arange(count) + (max(int(index.max()) + 1, 0) if len(index) else 0)


def _stacked(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Stack two tables. Integers and flags that only one has become nullable, and so stay exact."""
    if not len(rows):
        return table
    parts = []
    for part, other in ((table, rows), (rows, table)):
        lone = [name for name in part if name not in other and part[name].dtype.kind in "iub"]
        parts.append(
            part.astype(part[lone].convert_dtypes().dtypes.to_dict()) if lone and len(other) else part
        )
    if not len(table):
        return parts[1].reindex(columns=table.columns.union(rows.columns, sort=False))
    return pd.concat(parts)
