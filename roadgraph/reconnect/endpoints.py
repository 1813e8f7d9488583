"""Endpoint matching, as section 4.1.3 of the RoadReasoner paper gives it."""

import numpy as np
from scipy.spatial import KDTree

from roadgraph.core.arrays import Array, run_starts, unit
from roadgraph.core.edits import Edits
from roadgraph.core.lines import Lines
from roadgraph.reconnect.links import angle_between, as_roads
from roadgraph.reconnect.roads import Roads

BACKTRACK_PIXELS = (10, 15, 20)
MAX_ANGLE = np.radians(30)
ANGLE_WEIGHT, LENGTH_WEIGHT = 0.2, 0.8
_BATCH = 500


def match_endpoints(roads: Roads, max_gap_m: float) -> Edits:
    """Join each dead end to its best match with a straight line (equations 1 to 4).

    Headings are averaged as vectors, since the printed arctangent fails on vertical roads. The
    paper gives no confidence: ours falls from 1 to 0 as the matching degree rises to the worst
    allowed, which ranks the links but is no probability.
    """
    heading = unit(
        np.sum([pixels * roads.heading(pixels * roads.pixel_m) for pixels in BACKTRACK_PIXELS], axis=0)
    )
    tree = KDTree(roads.tip_xy, balanced_tree=False)

    def best_matches(tips: Array) -> tuple[Array, ...]:
        pairs = KDTree(roads.tip_xy[tips]).sparse_distance_matrix(tree, max_gap_m, output_type="ndarray")
        tip, other, distance = tips[pairs["i"]], pairs["j"], pairs["v"]
        turn = angle_between(heading[tip], -heading[other])
        aim = angle_between(heading[tip], unit(roads.tip_xy[other] - roads.tip_xy[tip]))
        degree = distance * (ANGLE_WEIGHT * turn + LENGTH_WEIGHT)
        allowed = np.flatnonzero((turn < MAX_ANGLE) & (aim < MAX_ANGLE))
        allowed = allowed[np.lexsort((degree[allowed], tip[allowed]))]
        best = allowed[run_starts(tip[allowed])]
        return tip[best], other[best], distance[best], turn[best], degree[best]

    batches = np.array_split(tree.indices, 1 + tree.n // _BATCH)
    tip, other, distance, turn, degree = map(np.concatenate, zip(*map(best_matches, batches), strict=True))
    # Two ends that choose each other get one link.
    pair = np.minimum(tip, other) * tree.n + np.maximum(tip, other)
    best = np.lexsort((tip, pair))
    best = best[run_starts(pair[best])]
    lines, table = as_roads(
        roads,
        Lines.straight(roads.tip_xy[tip[best]], roads.tip_xy[other[best]]),
        tip[best],
        other[best],
        kind="end_to_end",
        confidence=1 - degree[best] / (max_gap_m * (ANGLE_WEIGHT * MAX_ANGLE + LENGTH_WEIGHT)),
        reason=[
            f"ends {metres:.0f} m apart, headings within {degrees:.0f} degrees"
            for metres, degrees in zip(distance[best].tolist(), np.degrees(turn[best]).tolist(), strict=True)
        ],
    )
    return Edits.for_graph(roads.draft.graph, lines.to_shapely(), **table)
