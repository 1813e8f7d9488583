"""Propose repairs for a graph, and make them."""

from typing import Any, Literal

from roadgraph.core.edits import Edits
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.graph import RoadGraph
from roadgraph.reconnect.endpoints import match_endpoints
from roadgraph.reconnect.roads import Roads


def propose_repairs(
    graph: RoadGraph,
    *,
    method: Literal["learned", "paper"] = "learned",
    evidence: Any = None,
    max_gap_m: float | None = None,
) -> Edits:
    """Propose links across the gaps of a graph."""
    if method not in ("learned", "paper"):
        raise InputError(f"method must be 'learned' or 'paper', not {method!r}.")
    require_positive(max_gap_m=max_gap_m)
    return match_endpoints(Roads(graph), max_gap_m or 60.0)


def repair(graph: RoadGraph, **options: Any) -> RoadGraph:
    """Propose repairs and make them."""
    return graph.apply(propose_repairs(graph, **options))
