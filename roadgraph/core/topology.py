"""Changes of shape that keep the roads: splitting edges, merging chains, clipping."""

from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array, expand, run_starts
from roadgraph.core.graph import STRUCTURE, RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.paths import follow_chains, label_components, pair_ends


def components(graph: RoadGraph) -> Array:
    """Give each node, in the order of ``graph.nodes``, the number of its connected piece."""
    return label_components(graph.ends, len(graph.xy))


def fresh_ids(index: pd.Index, count: int) -> Array:
    """Give `count` ids above all those in use."""
    return np.arange(count) + (max(int(index.max()) + 1, 0) if len(index) else 0)


def append_rows(table: gpd.GeoDataFrame, rows: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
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
    start, stop, piece_ends = np.zeros(len(parent)), lines.length[parent], ends[parent]
    after = np.flatnonzero(rank > 0)
    start[after] = stop[after - 1] = along[cuts]
    piece_ends[after, 0] = piece_ends[after - 1, 1] = node[cuts]
    return node, parent, start, stop, piece_ends


def split_edges(
    graph: RoadGraph, edge: ArrayLike, along: ArrayLike, *, snap_m: float = 1e-6
) -> tuple[RoadGraph, Array]:
    """Put nodes on edges, given by position, at metres from their starts.

    A cut within `snap_m` of a node or of another cut shares its node. Pieces copy their edge's
    columns, and the first keeps its id.

    Returns
    -------
    tuple
        The new graph, and the id of the node at each cut.

    Examples
    --------
    >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (100, 0)])])
    >>> graph, node = split_edges(graph, [0, 0], [30, 100])
    >>> graph.edges.length_m.tolist(), node.tolist()
    ([30.0, 70.0], [2, 1])
    """
    nodes, edges = graph.nodes, graph.edges
    node, parent, start, stop, ends = cut_edges(
        graph.ends, graph.lines, len(nodes), np.asarray(edge, np.int64), np.asarray(along, float), snap_m
    )
    later = ~run_starts(parent)
    node_ids = np.concatenate([nodes.index, fresh_ids(nodes.index, later.sum())])
    if not later.any():
        return graph, node_ids[node]
    points = shapely.points(graph.lines.interpolate(parent[later], start[later]))
    added = gpd.GeoDataFrame(geometry=points, index=node_ids[len(nodes) :], crs=graph.crs)

    shapes, edge_ids = edges.geometry.to_numpy()[parent], edges.index.to_numpy()[parent]
    changed = later | np.roll(later, -1)
    shapes[changed] = graph.lines.cut(parent[changed], start[changed], stop[changed]).to_shapely()
    edge_ids[later] = fresh_ids(edges.index, later.sum())
    pieces = _reshaped(edges.iloc[parent].set_axis(edge_ids), node_ids[ends], shapes)
    return graph.replace(nodes=append_rows(nodes, added), edges=pieces), node_ids[node]


def merge_chains(
    graph: RoadGraph, *, same: Sequence[str] | None = None, through: Array | None = None
) -> RoadGraph:
    """Merge edges that meet at a node of degree 2 into one, keeping every curve.

    Parameters
    ----------
    graph
        The graph.
    same
        Columns on which two edges must agree to merge. By default every column that does not hold
        floats, so that no attribute is lost. If ``oneway`` is among them, directions must agree too.
        Other floats are averaged by length; the id and the rest come from the longest piece.
    through
        A mask over the nodes, to merge at only some of them.

    Examples
    --------
    >>> halves = [shapely.LineString([(0, 0), (10, 0)]), shapely.LineString([(40, 0), (10, 0)])]
    >>> graph = RoadGraph.from_lines(halves).assign(width_m=[4.0, 8.0])
    >>> merge_chains(graph).edges[["length_m", "width_m"]].to_numpy().tolist()
    [[40.0, 7.0]]
    """
    edges, length = graph.edges, graph.lines.length
    floats = [name for name in edges if name not in STRUCTURE and edges[name].dtype.kind == "f"]
    if same is None:
        same = [name for name in edges if name not in (*STRUCTURE, *floats)]
    partner = pair_ends(graph.ends, np.ones(len(graph.xy), bool) if through is None else through)
    partner[_disagreeing_ends(edges, partner, same)] = -1
    order, backwards, groups = follow_chains(partner)
    if len(groups) - 1 == len(edges):
        return graph

    chain = np.repeat(np.arange(len(groups) - 1), np.diff(groups))
    longest = np.lexsort((-length[order], chain))[groups[:-1]]
    first, last = groups[:-1], groups[1:] - 1
    ends = np.column_stack(
        [graph.ends[order[first], backwards[first] * 1], graph.ends[order[last], ~backwards[last] * 1]]
    )
    flip = backwards[longest]  # A chain runs the way of its longest piece.
    ends[flip] = ends[flip, ::-1]
    lines = graph.lines.take(order, backwards).join(groups).take(np.arange(len(ends)), flip)
    merged = _reshaped(edges.iloc[order[longest]], graph.nodes.index.to_numpy()[ends], lines.to_shapely())
    for name in set(floats) - set(same):
        values = edges[name].to_numpy(float, na_value=np.nan)[order]
        weight = np.where(np.isnan(values), 0, np.maximum(length[order], 1e-9))
        with np.errstate(invalid="ignore"):
            mean = np.bincount(chain, np.nan_to_num(values) * weight) / np.bincount(chain, weight)
        merged[name] = merged[name].where(first == last, mean.astype(values.dtype))
    kept = (np.bincount(ends.ravel(), minlength=len(graph.xy)) > 0) | (graph.degree == 0)
    return graph.replace(nodes=graph.nodes[kept], edges=merged.iloc[np.argsort(order[longest])])


def _disagreeing_ends(edges: gpd.GeoDataFrame, partner: Array, same: Sequence[str]) -> Array:
    end = np.flatnonzero(partner >= 0)
    a, b = end >> 1, partner[end] >> 1
    differ = np.zeros(len(end), bool)
    for name in same:
        column = edges[name]
        codes = pd.factorize(column.map(repr, na_action="ignore") if column.dtype == object else column)[0]
        differ |= codes[a] != codes[b]
    if "oneway" in same:
        differ |= edges["oneway"].to_numpy()[a] & ((end & 1) == (partner[end] & 1))
    return end[differ]


def _reshaped(edges: gpd.GeoDataFrame, ends: Array, shapes: Array) -> gpd.GeoDataFrame:
    return edges.assign(u=ends[:, 0], v=ends[:, 1], geometry=gpd.array.GeometryArray(shapes, edges.crs))


def clip_graph(graph: RoadGraph, area: Any) -> RoadGraph:
    """Cut a graph to a polygon in its own coordinates."""
    border = area.boundary if area.boundary is not None else shapely.buffer(area, 0).boundary
    shapely.prepare([area, border])
    shapes = graph.edges.geometry.to_numpy()
    crossing = np.flatnonzero(shapely.intersects(border, shapes))
    # Segment by segment, so that a road which passes one spot twice is cut both times.
    lines = graph.lines.take(crossing)
    vertex = lines.segments()
    segments = Lines.straight(lines.coords[vertex], lines.coords[vertex + 1]).to_shapely()
    hit = shapely.intersects(border, segments)
    points, which = shapely.get_coordinates(shapely.intersection(segments[hit], border), return_index=True)
    vertex = vertex[hit][which]
    along = lines.along[vertex] + np.hypot(*(points - lines.coords[vertex]).T)
    graph, _ = split_edges(graph, crossing[lines.owner[vertex]], along)

    middle = graph.lines.interpolate(np.arange(len(graph.lines)), graph.lines.length / 2)
    graph = graph.subgraph(shapely.intersects_xy(area, middle))
    return graph.replace(footprint=area if graph.footprint is None else graph.footprint.intersection(area))
