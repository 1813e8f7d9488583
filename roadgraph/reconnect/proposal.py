"""Propose repairs for a graph, and make them."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from roadgraph.core.draft import Draft
from roadgraph.core.edits import Edits
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.graph import RoadGraph
from roadgraph.core.workers import workers
from roadgraph.raster.evidence import Evidence
from roadgraph.reconnect.endpoints import match_endpoints
from roadgraph.reconnect.learned import REACH_M, learned_edits
from roadgraph.reconnect.links import KINDS
from roadgraph.reconnect.roads import Roads, refuse_crowding

EDIT_KINDS = (*KINDS, "fragment")
#: The longest link of each method, unless another is asked for.
MAX_GAP_M = {"learned": REACH_M, "paper": 60.0}
GAP_LIMIT_M = 500.0
#: Smaller graphs do not pay for threads.
_THREAD_EDGES = 1000


def propose_repairs(
    graph: RoadGraph,
    *,
    method: Literal["learned", "paper"] = "learned",
    evidence: Any = None,
    max_gap_m: float | None = None,
    min_confidence: float | None = None,
    kinds: str | Collection[str] = KINDS,
) -> Edits:
    """Propose links across a graph's gaps and, on request, the removal of its doubtful fragments.

    Parameters
    ----------
    graph
        The graph. A dead end at the border of its footprint is no gap.
    method
        ``"learned"`` weighs several kinds of edit with the shipped scorer. ``"paper"`` is the
        endpoint matching of RoadReasoner, which joins facing ends with straight lines.
    evidence
        The mask that the graph was traced from, in any form that `from_mask` takes. It is read a
        window at a time. Without it the scorer judges by the graph alone, and finds no ``path``.
    max_gap_m
        The longest link: by default 150 m, or 60 m for the paper's method. At most 500 m.
    min_confidence
        The least confidence of an edit. By default a learned link needs 0.5, and less, down to 0.08,
        the more road it connects. A removal needs at least 0.65.
    kinds
        Any of ``end_to_end``, ``end_to_side``, ``junction``, ``path`` and ``fragment``. By default all
        but ``fragment``: a scrap of a true road looks like a false one, so review those removals.

    Returns
    -------
    Edits
        A learned ``confidence`` is the chance that the link is a road, or that the fragment is none.

    Examples
    --------
    >>> import shapely
    >>> halves = [shapely.LineString([(0, 0), (200, 0)]), shapely.LineString([(220, 0), (400, 0)])]
    >>> propose_repairs(RoadGraph.from_lines(halves))
    <Edits: 1 end_to_end; adds 20 m, removes 0 m>
    """
    if not isinstance(graph, RoadGraph):
        raise InputError(
            f"Repair needs a RoadGraph, not {type(graph).__name__}; `read` or `from_lines` makes one."
        )
    if method not in MAX_GAP_M:
        raise InputError(f"method must be 'learned' or 'paper', not {method!r}.")
    require_positive(max_gap_m=max_gap_m)
    if (max_gap_m := max_gap_m or MAX_GAP_M[method]) > GAP_LIMIT_M:
        raise InputError(f"max_gap_m can be at most {GAP_LIMIT_M:g}, not {max_gap_m:g}.")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}.")
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    if unknown := [kind for kind in kinds if kind not in EDIT_KINDS]:
        raise InputError(f"{unknown[0]!r} is no kind of repair; use any of {', '.join(EDIT_KINDS)}.")
    if graph.is_empty:
        return Edits.for_graph(graph)
    refuse_crowding(graph, max_gap_m)
    if method == "paper":
        return match_endpoints(Roads(Draft.of(graph)), max_gap_m).filter(
            min_confidence=min_confidence, kinds=kinds
        )
    evidence = None if evidence is None else _opened(evidence, graph)
    with workers(1 if len(graph.ends) < _THREAD_EDGES else None):
        return learned_edits(graph, evidence, max_gap_m=max_gap_m, min_confidence=min_confidence, kinds=kinds)


def repair(graph: RoadGraph, **options: Any) -> RoadGraph:
    """Make the edits that `propose_repairs` proposes, with the same options.

    Added edges have the ``origin`` ``"repair"`` and a ``confidence``. Other edges keep their ids.
    """
    edits = propose_repairs(graph, **options)
    return graph.apply(edits)


def _opened(evidence: Any, graph: RoadGraph) -> Evidence:
    """Open a mask, and refuse one that the graph does not lie on."""
    if not isinstance(evidence, Evidence):
        from roadgraph.raster.reading import open_mask

        evidence = open_mask(evidence, resolution_m=None if graph.crs else graph.meta.get("resolution_m"))
    if (evidence.crs is None) != (graph.crs is None):
        raise InputError("Of the graph and the evidence, only one has a coordinate system; give both one.")
    pixels = evidence.to_pixels(graph.xy[:: max(1, len(graph.xy) // 1000)], graph.crs)
    if not np.any(((pixels >= -1) & (pixels <= np.add(evidence.shape[::-1], 1))).all(axis=1)):
        raise InputError("The graph lies outside the evidence; pass the mask that it was traced from.")
    opened: Evidence = evidence
    return opened
