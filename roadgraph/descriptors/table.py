"""The descriptor table: one row per edge."""

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.core.workers import together
from roadgraph.descriptors.context import Context, workers_for
from roadgraph.descriptors.network import Network
from roadgraph.descriptors.shape import bends, straightness
from roadgraph.descriptors.surroundings import Neighbourhood
from roadgraph.io.formats import as_graph

#: The descriptors of the imagery paper's Table 5: L, W, S, C, O, D, rho and Lc.
PAPER = (
    "length_m",
    "width_m",
    "straightness",
    "curvature",
    "orientation_variability",
    "node_degree",
    "density",
    "lanes",
)
#: Edge columns that say something about a road's grade, when the source provides them.
MEASURED = ("width_m", "speed_kph", "trips")
LANE_M = 3.5
DENSITY_RADIUS_M = 300.0


def describe(graph: RoadGraph | FilePath, *, context: bool = True) -> pd.DataFrame:
    """Measure every edge's scale, shape and place in the network.

    Parameters
    ----------
    graph
        The roads, or their file. Of their columns, only ``width_m``, ``speed_kph`` and ``trips`` are read.
    context
        Whether to add the context descriptors (strokes, betweenness, blocks and so on) to the eight of
        the imagery paper's Table 5.

    Returns
    -------
    pandas.DataFrame
        Indexed like ``graph.edges``; NaN where a measure does not apply. ``docs/descriptors.md``
        gives each column's formula and unit.

    Examples
    --------
    >>> from shapely import LineString
    >>> graph = RoadGraph.from_lines([LineString([(0, 0), (300, 0)]), LineString([(100, 0), (100, 80)])])
    >>> describe(graph)[["length_m", "straightness", "node_degree", "stroke_m"]]
             length_m  straightness  node_degree  stroke_m
    edge_id
    0           100.0           1.0          2.0     300.0
    1           200.0           1.0          2.0     300.0
    2            80.0           1.0          2.0      80.0
    """
    graph = as_graph(graph)
    if graph.is_empty:
        road = RoadGraph.from_lines([shapely.LineString([(0, 0), (100, 0)])])
        return describe(road, context=context).iloc[:0]
    with workers_for(graph):
        if context:
            return describe_with(graph, Context(graph))
        return _paper(graph, *together(lambda: _density(Network.of(graph)), lambda: bends(graph.lines)))


def describe_with(graph: RoadGraph, context: Context) -> pd.DataFrame:
    """Give the whole table, from a context that is already at hand."""
    network, ids = context.network, graph.edges.index
    shape, density, rest = together(
        lambda: bends(graph.lines), lambda: _density(network), lambda: context.table.take(network.of_edge)
    )
    traffic = pd.DataFrame({name: measured(graph, name) for name in MEASURED[1:]}, ids)
    return pd.concat([_paper(graph, density, shape), traffic, rest.set_axis(ids)], axis=1)


def _density(network: Network) -> Array:
    return Neighbourhood(network, DENSITY_RADIUS_M).density().take(network.of_edge)


def _paper(graph: RoadGraph, density: Array, shape: tuple[Array, Array, Array]) -> pd.DataFrame:
    """Give the columns of `PAPER`, which unlike the context describe each edge as it is drawn."""
    lines, width, (turning, _, spread) = graph.lines, measured(graph, "width_m"), shape
    values = (
        lines.length,
        width,
        straightness(lines),
        1000 * turning / np.maximum(lines.length, 1e-9),
        spread,
        graph.degree[graph.ends].mean(axis=1),
        density,
        np.maximum(np.rint(width / LANE_M), 1),
    )
    return pd.DataFrame(dict(zip(PAPER, values, strict=True)), graph.edges.index)


def measured(graph: RoadGraph, column: str) -> Array:
    """Read a column of positive measurements; NaN where it is absent, missing or not above zero."""
    edges = graph.edges
    if column not in edges:
        return np.full(len(edges), np.nan)
    try:
        values = pd.to_numeric(edges[column]).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The column {column} must hold numbers ({error}); correct or rename it.") from error
    return np.where((values > 0) & np.isfinite(values), values, np.nan)
