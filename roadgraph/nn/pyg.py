"""Export to torch-geometric."""

from typing import Any

import numpy as np
import torch

from roadgraph.core.errors import require
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.core.paths import build_arcs
from roadgraph.descriptors.table import describe
from roadgraph.grading.labels import grade_codes
from roadgraph.io.formats import as_graph


def to_pyg(graph: RoadGraph | FilePath, *, context: bool = True) -> Any:
    """Give a ``torch_geometric.data.Data`` with an arc for each direction in which a road may be driven.

    ``pos`` and ``node_id`` are in the order of ``graph.nodes``. Each arc has its ``edge_id``, and as
    ``edge_attr`` that edge's row of ``describe(graph, context=context)``, with 0 for NaN; ``columns`` names
    them. A graded graph also has ``edge_label``: 0 for high, 1 for medium, 2 for low and -1 for none.

    Examples
    --------
    >>> from shapely import LineString
    >>> data = to_pyg(RoadGraph.from_lines([LineString([(0, 0), (50, 0)])]), context=False)
    >>> data.edge_index.tolist(), data.columns[0], data.edge_attr[:, 0].tolist()
    ([[0, 1], [1, 0]], 'length_m', [50.0, 50.0])
    """
    data, graph = require("torch_geometric.data", extra="nn").Data, as_graph(graph)
    edges, table = graph.edges, describe(graph, context=context)
    arcs = build_arcs(graph.ends, len(graph.xy), edges["oneway"].to_numpy())
    source = np.repeat(np.arange(len(graph.xy)), np.diff(arcs.indptr))
    arrays = {
        "pos": graph.xy,
        "node_id": graph.nodes.index.to_numpy(),
        "edge_index": np.stack([source, arcs.target]),
        "edge_id": edges.index.to_numpy()[arcs.edge],
        "edge_attr": table.fillna(0).to_numpy(np.float32)[arcs.edge],
    }
    if "road_grade" in edges:
        arrays["edge_label"] = grade_codes(graph, "road_grade")[arcs.edge]
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    return data(**tensors, columns=tuple(table))
