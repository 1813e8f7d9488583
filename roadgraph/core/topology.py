"""Changes of shape that keep the roads: splitting edges, merging chains, clipping."""

from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array
from roadgraph.core.draft import Draft
from roadgraph.core.graph import STRUCTURE, RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.paths import follow_chains, label_components, pair_ends


def components(graph: RoadGraph) -> Array:
    """Give each node, in the order of ``graph.nodes``, the number of its connected piece."""
    return label_components(graph.ends, len(graph.xy))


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
    draft, node = Draft.of(graph).split(np.asarray(edge, np.int64), np.asarray(along, float), snap_m)
    return draft.finish(), draft.node_ids[node]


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
    shapes = edges.geometry.to_numpy()[order[longest]]
    shapes[first != last] = lines.take(first != last).to_shapely()
    u, v = graph.nodes.index.to_numpy()[ends].T
    merged = edges.iloc[order[longest]].assign(u=u, v=v, geometry=gpd.array.GeometryArray(shapes, edges.crs))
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
    draft, _ = Draft.of(graph).split(crossing[lines.owner[vertex]], along)

    middle = draft.lines.interpolate(np.arange(len(draft.lines)), draft.lines.length / 2)
    graph = draft.keep(shapely.intersects_xy(area, middle)).finish()
    footprint = area if graph.footprint is None else graph.footprint.intersection(area)
    return graph.replace(nodes=graph.nodes[graph.degree > 0], footprint=footprint)
