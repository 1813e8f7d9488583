"""Grades to learn from: a column, or a reference map that covers some of the roads."""

from typing import Any

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.crs import reproject
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import FilePath
from roadgraph.core.grades import GRADES, PROBABILITY_COLUMNS
from roadgraph.core.graph import RoadGraph
from roadgraph.core.nearest import LineIndex
from roadgraph.io.formats import as_graph

_STEP_M = 20.0
_ALIGNED = np.cos(np.radians(35))


def labels_from(graph: RoadGraph | FilePath, reference: Any, *, max_distance_m: float = 15.0) -> pd.Series:
    """Give each edge the grade of the reference road that runs along it.

    Parameters
    ----------
    graph
        The roads to label.
    reference
        A graph with ``road_grade``, or anything that `read` opens, such as an OSM extract.
    max_distance_m
        How far apart the two drawings of a road may lie. Roads that only cross do not match.

    Returns
    -------
    pandas.Series
        The commonest grade along each edge; missing where less than half of it has a match.

    Examples
    --------
    >>> from shapely import LineString
    >>> known = RoadGraph.from_lines([LineString([(0, 4), (100, 4)])]).assign(road_grade="medium")
    >>> found = RoadGraph.from_lines([LineString([(0, 0), (100, 0)]), LineString([(0, 0), (0, -90)])])
    >>> labels_from(found, known).tolist()
    ['medium', nan]
    """
    require_positive(max_distance_m=max_distance_m)
    graph, reference = as_graph(graph), as_graph(reference)
    if (graph.crs is None) != (reference.crs is None):
        raise InputError("Only one of the graph and the reference has a coordinate system.")
    codes = grade_codes(reference, "road_grade")
    known, codes = reference.lines.take(codes >= 0), codes[codes >= 0]
    edge, along, _ = graph.lines.sample(_STEP_M)
    behind, middle, ahead = (
        reproject(graph.lines.interpolate(edge, along + step), graph.crs, reference.crs)
        for step in (-5, 0, 5)
    )
    hits = LineIndex(known).within(middle, max_distance_m)
    heading = (ahead - behind)[hits.point]
    aligned = np.abs((heading * known.tangent(hits.line, hits.along)).sum(axis=1)) >= _ALIGNED * np.hypot(
        *heading.T
    )
    order = np.flatnonzero(aligned)[np.lexsort((hits.distance[aligned], hits.point[aligned]))]
    best = order[run_starts(hits.point[order])]
    votes = np.zeros((len(graph.ends), len(GRADES)))
    np.add.at(votes, (edge[hits.point[best]], codes[hits.line[best]]), 1)
    labels = pd.Series(np.take(GRADES, votes.argmax(axis=1)), graph.edges.index, "str", "road_grade")
    return labels.where(2 * votes.sum(axis=1) >= np.bincount(edge, minlength=len(votes)))


def grade_codes(graph: RoadGraph, column: str) -> Array:
    """Give each edge its grade's position in `GRADES`, or -1 where the column has none."""
    edges = graph.edges
    if column not in edges:
        raise InputError(f"The labelled roads have no column {column}; it should hold high, medium or low.")
    grades = edges[column].astype("str").str.strip().str.lower()
    codes = np.asarray(pd.Index(GRADES).get_indexer(grades), np.int64)
    if len(wrong := edges[column][(codes < 0) & (grades.fillna("") != "")]):
        raise InputError(
            f"{column} must be high, medium or low, but edge {wrong.index[0]} has {wrong.iloc[0]!r}."
        )
    return codes


def by_grader(graph: RoadGraph) -> Array:
    """Mark the edges whose grade is the likeliest of their own probabilities; any other was set by hand."""
    held = graph.edges.reindex(columns=["road_grade", *PROBABILITY_COLUMNS])
    chances = held[list(PROBABILITY_COLUMNS)].apply(pd.to_numeric, errors="coerce")
    chances = chances.to_numpy(float, na_value=np.nan)
    likeliest = chances.argmax(axis=1) == pd.Index(GRADES).get_indexer(held["road_grade"])
    return np.asarray(likeliest & np.isfinite(chances).all(axis=1))


def by_edge(graph: RoadGraph, table: pd.DataFrame, what: str) -> pd.DataFrame:
    """Index a user's table by edge id: its column ``edge_id`` if it has one, as from a CSV, or its index."""
    if named := [name for name in table if str(name).strip().lower() == "edge_id"]:
        table = table.dropna(how="all").set_index(named[0])
    if table.index.has_duplicates or not table.index.isin(graph.edges.index).all():
        raise InputError(f"{what} must be indexed by this graph's edge ids, each at most once.")
    return table.set_axis(table.index.astype(graph.edges.index.dtype))
