"""One graph from several sources."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.crossings import tagged_apart
from roadgraph.core.draft import Draft
from roadgraph.core.edits import add_roads
from roadgraph.core.errors import InputError
from roadgraph.core.graph import STRUCTURE, RoadGraph
from roadgraph.core.nearest import LineIndex
from roadgraph.reconnect.overlay import check_overlay, missing_stretches, share_along
from roadgraph.reconnect.registration import in_frame_of, registered
from roadgraph.reconnect.roads import Roads

#: A source supports an edge when it runs beside this share of it.
SUPPORT_SHARE = 0.5


def fuse(graphs: Mapping[str, RoadGraph], *, tolerance_m: float = 12.0, register: bool = True) -> RoadGraph:
    """Merge graphs of one area into one, in which no road is drawn twice.

    Parameters
    ----------
    graphs
        The graphs by the name of their source, the most exactly drawn first. The first is kept
        whole, with its ids and coordinate system. Each later one adds, with its own columns, the
        roads that are still missing, and closes the gaps that it runs through.
    tolerance_m
        Roads of two sources that lie this near each other are one road.
    register
        Move each later source onto the roads so far if it is offset from them, and refuse one that
        fits nowhere and cuts across them. If False, all are taken as they lie.

    Returns
    -------
    RoadGraph
        Its column ``sources`` names, with commas between, the sources that support each edge.

    Examples
    --------
    >>> mask = RoadGraph.from_lines([shapely.LineString([(0, 0), (300, 0)])])
    >>> driven = [shapely.LineString([(0, 4), (300, 4)]), shapely.LineString([(100, 4), (100, 90)])]
    >>> fuse({"mask": mask, "tracks": RoadGraph.from_lines(driven)}).edges.sources.tolist()
    ['mask,tracks', 'mask,tracks', 'tracks']
    """
    if (
        not isinstance(graphs, Mapping)
        or not graphs
        or not all(isinstance(g, RoadGraph) for g in graphs.values())
    ):
        raise InputError('Give the graphs by name, as in fuse({"mask": one, "tracks": another}).')
    if odd := [name for name in graphs if not isinstance(name, str) or not name or "," in name]:
        raise InputError(f"The name of a source must be text without commas, not {odd[0]!r}.")
    check_overlay(graphs.values(), tolerance_m)
    lead = next((graph for graph in graphs.values() if not graph.is_empty), next(iter(graphs.values())))
    placed = {
        name: in_frame_of(graph, lead)
        for name, graph in graphs.items()
        if not graph.is_empty or graph is lead
    }
    (first, fused), *later = placed.items()
    fused = fused.assign(sources=first)
    for name, graph in later:
        roads = Roads(Draft.of(fused))
        if register:
            placed[name] = registered(graph, fused, roads.index, tolerance_m, repr(name))
        fused = _add_missing(roads, placed[name].assign(sources=name), tolerance_m)

    own, names = fused.edges["sources"].to_numpy(), pd.Series("", index=fused.edges.index)
    for name, graph in placed.items():
        supports = own == name
        ask = np.flatnonzero(~supports)
        share = share_along(fused.lines.take(ask), LineIndex(graph.lines), tolerance_m)
        supports[ask] = share >= SUPPORT_SHARE
        names = names.where(~supports, names + "," + name)
    areas = [graph.footprint for graph in placed.values()]
    footprint = None if any(area is None for area in areas) else shapely.union_all(areas)
    fused = fused.assign(sources=names.str.removeprefix(","))
    return fused.replace(footprint=footprint, meta={**fused.meta, "sources": list(graphs)})


def _add_missing(roads: Roads, graph: RoadGraph, tolerance_m: float) -> RoadGraph:
    new = missing_stretches(graph, roads, tolerance_m)
    columns = pd.DataFrame(graph.edges).iloc[new.edge].drop(columns=list(STRUCTURE)).reset_index(drop=True)
    meets = ~tagged_apart(columns, np.arange(len(columns)))
    return add_roads(roads.draft, new.lines, columns, meets).finish()
