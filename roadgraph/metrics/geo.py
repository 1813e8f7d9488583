"""One-to-one matches of points on two maps: GEO's samples, and junctions."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from roadgraph.core.arrays import Array, expand
from roadgraph.core.jit import kernel
from roadgraph.core.workers import spread
from roadgraph.metrics.estimates import ratio
from roadgraph.metrics.network import SLACK, Network
from roadgraph.metrics.settings import Settings


def geo(proposal: Network, truth: Network, settings: Settings) -> tuple[float, float]:
    """Give GEO's precision and recall: the shares of samples that match, nearest pairs first."""
    spacing_m, match_m = settings.geo_spacing_m, settings.geo_match_m
    marbles, holes = _samples(proposal, spacing_m), _samples(truth, spacing_m)
    counts = len(marbles), len(holes)
    # Most samples match close by, which leaves few to pair up at the full distance.
    for reach in (min(0.75 * spacing_m, match_m), match_m):
        pairs = _near_pairs(marbles, holes, reach)
        # Micrometres, so that rounding noise does not reorder pairs that are equally far apart.
        order = np.argsort(np.rint(pairs["v"] * 1e6).astype(np.int64), kind="stable")
        loose, unfilled = _left_over(pairs["i"][order], pairs["j"][order], len(marbles), len(holes))
        marbles, holes = marbles[loose], holes[unfilled]
    precision, recall = ratio(counts[0] - len(marbles), counts)
    return float(precision), float(recall)


def junctions(proposal: Network, truth: Network, settings: Settings) -> tuple[float, float]:
    """Give the precision and recall of nodes where three or more roads meet, matching all that can be."""
    found, real = (net.lines.interpolate(*net.nodes.take(net.degree > 2)) for net in (proposal, truth))
    if len(proposal) and len(truth) and not len(found) + len(real):  # Two maps agree that there are none.
        return 1.0, 1.0
    pairs = _near_pairs(found, real, settings.junction_m)
    if not len(pairs):
        return 0.0, 0.0
    links = csr_array((np.ones(len(pairs), bool), (pairs["i"].astype(np.int32), pairs["j"].astype(np.int32))))
    matched = int((maximum_bipartite_matching(links) >= 0).sum())
    return matched / len(found), matched / len(real)


def _samples(network: Network, spacing_m: float) -> Array:
    """Put a point amid each of the equal parts, about `spacing_m` long, of every road."""
    length = network.lines.length
    parts = np.maximum(1, np.floor(length / spacing_m + 0.5 + SLACK)).astype(np.int64)
    road, rank = expand(parts)
    return network.lines.interpolate(road, (rank + 0.5) * (length / parts)[road])


def _near_pairs(a: Array, b: Array, reach: float) -> Array:
    trees = spread(lambda points: KDTree(points, balanced_tree=False, compact_nodes=False), (a, b))
    pairs: Array = trees[0].sparse_distance_matrix(trees[1], reach + SLACK, output_type="ndarray")
    return pairs


@kernel
def _left_over(left: Array, right: Array, left_count: int, right_count: int) -> tuple[Array, Array]:
    """Take each pair in turn if both its points are free; mark the points that stay free."""
    left_free, right_free = np.ones(left_count, np.bool_), np.ones(right_count, np.bool_)
    for k in range(len(left)):
        if left_free[left[k]] and right_free[right[k]]:
            left_free[left[k]] = right_free[right[k]] = False
    return left_free, right_free
