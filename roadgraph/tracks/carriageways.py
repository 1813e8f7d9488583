"""Split a line into two carriageways where the two directions of travel keep well apart.

Carriageways ten metres apart blur into one ridge of fixes. But the mean position of each direction
is known far more closely than any one fix, and that tells a divided road from an ordinary one.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from roadgraph.core.arrays import Array, unit
from roadgraph.core.lines import Lines
from roadgraph.core.paths import label_components
from roadgraph.tracks.roads import Roads
from roadgraph.tracks.usage import Usage

#: Opposing lanes of an undivided road are closer than this.
DIVIDED_M = 6.5
#: The margin on that for a single pass. A trip's fixes share their error, so it falls with passes.
_DOUBT_M = 3.0
_SHORTEST_M = 80.0
_POOL_M = 50.0
_WRONG_WAY_COST = 3.0


def lane_offsets(usage: Usage) -> Array:
    """Give how far right of each stretch its forward and backward traffic runs; zeros if undivided."""
    if usage.on_foot:
        return np.zeros_like(usage.offsets)
    pool = _pooling(usage)
    count, passes = pool(usage.fixes, 1) + 1e-9, pool(usage.passes, 1)
    offsets = pool(usage.offsets, -1) / count
    apart = offsets[:, :1] - offsets[:, 1:]
    apart *= np.sign(
        (count.min(axis=1) * apart[:, 0].clip(-10, 10)).sum()
    )  # Negative for driving on the left.
    both_ways = passes.min(axis=1) > 1.5 + 0.05 * passes.max(axis=1)
    doubt = _DOUBT_M * np.sqrt((1 / (passes + 1e-9)).sum(axis=1, keepdims=True))
    votes = pool(pool(((apart > DIVIDED_M + doubt) & both_ways[:, None]) * 1.0, 1), 1)
    return np.asarray(offsets * ((votes > 0.5) & (apart > DIVIDED_M / 2)))


def _pooling(usage: Usage) -> Callable[[Array, int], Array]:
    """Make a function that averages columns over the stretches in line, about 100 m each way.

    Seen from a stretch that points the other way, the columns swap and take the given sign.
    """
    near, far = KDTree(usage.xy, balanced_tree=False).query_pairs(_POOL_M, output_type="ndarray").T
    heading, xy = (np.ascontiguousarray(each).view(complex).ravel() for each in (usage.heading, usage.xy))
    gap, cosine = xy[far] - xy[near], (heading[near] * heading[far].conj()).real
    aside = abs((gap * (heading[near] + np.sign(cosine) * heading[far]).conj()).imag) / 2
    in_line = (abs(cosine) > 0.85) & (aside < 3 + 0.1 * abs(gap))
    along, against = (
        coo_array((np.ones(rows.sum()), (near[rows], far[rows])), (len(xy), len(xy))).tocsr()
        for rows in (in_line & (cosine > 0), in_line & (cosine < 0))
    )
    along, against = along + along.T, against + against.T
    members = 1 + along.sum(axis=1) + against.sum(axis=1)

    def pool(values: Array, sign: int) -> Array:
        for _ in range(3):
            values = (values + along @ values + sign * (against @ values)[:, ::-1]) / members[:, None]
        return values

    return pool


def divide(roads: Roads, offsets: Array) -> Roads:
    """Replace each edge that has (n, 2) offsets by two, which are dear to drive the wrong way.

    At a junction, short edges are offered across each divided road.
    """
    divided = offsets.any(axis=1)
    run = label_components(roads.ends[divided], len(roads.xy))[roads.ends[:, 0]]
    divided &= np.bincount(run, roads.lines.length * divided)[run] >= _SHORTEST_M
    if not divided.any():
        return roads
    xy, left, right = _corners(roads, divided, offsets)
    whole, split = np.flatnonzero(~divided), np.flatnonzero(divided)
    sides = (
        np.column_stack([right[:, 0], left[:, 1]])[split],
        np.column_stack([left[:, 0], right[:, 1]])[split],
    )
    keep_right = offsets[split, :1] > offsets[split, 1:]
    ends = np.vstack([left[whole], np.where(keep_right, *sides), np.where(~keep_right, *sides)])
    parent = np.concatenate([whole, split, split])
    aside = np.concatenate([np.zeros(len(whole)), *offsets[split].T])
    lines = _beside(roads.lines.take(parent), aside, xy[ends])

    crossed = divided[:, None] & (roads.end_degree > 2) & (left != right)
    crossings = np.unique(np.sort(np.column_stack([left[crossed], right[crossed]]), axis=1), axis=0)
    new_costs = [[1, _WRONG_WAY_COST], [_WRONG_WAY_COST, 1], [_WRONG_WAY_COST, _WRONG_WAY_COST]]
    return Roads(
        xy,
        np.vstack([ends, crossings]),
        Lines.concat([lines, Lines.straight(xy[crossings[:, 0]], xy[crossings[:, 1]])]),
        np.append(roads.support[parent], np.zeros(len(crossings))),
        np.vstack(
            [roads.cost[whole], np.repeat(new_costs, [len(split), len(split), len(crossings)], axis=0)]
        ),
    )


def _corners(roads: Roads, divided: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Where several divided roads meet, put a new node in the corner between each two of them.

    Give all the nodes, and the one to the left and to the right of each edge end, looking outwards.
    An undivided road ends at its left one, which is the corner that it runs into.
    """
    node, outward = roads.ends.ravel(), roads.outward(15.0)
    place = node * 8 + np.angle(outward) + np.pi  # Sorts the ends anticlockwise round each node.
    arms = np.flatnonzero(divided.repeat(2))
    arms = arms[np.argsort(place[arms])]
    first = np.searchsorted(node[arms], node)
    count = np.maximum(np.searchsorted(node[arms], node, "right") - first, 1)
    rank = np.searchsorted(place[arms], place, "right") - 1 - first
    rank[arms] = np.arange(len(arms)) - first[arms]
    left, right = (np.where(count > 1, len(roads.xy) + first + (rank - k) % count, node) for k in (0, 1))

    low, high = offsets.min(axis=1), offsets.max(axis=1)
    to_left, to_right = np.column_stack([-low, high]).ravel(), np.column_stack([high, -low]).ravel()
    after = arms[(first + (rank + 1) % count)[arms]]
    shift = 1j * (outward[arms] * to_left[arms] - outward[after] * to_right[after])
    shift /= np.maximum(1 - (outward[arms] * outward[after].conj()).real, 0.7)  # A mitre, kept short.
    xy = np.vstack([roads.xy, roads.xy[node[arms]] + np.column_stack([shift.real, shift.imag])])
    return xy, left.reshape(-1, 2), right.reshape(-1, 2)


def _beside(lines: Lines, aside: Array, tips: Array) -> Lines:
    """Move each line to its right, and run it to its (n, 2, 2) new tips from a little way in."""
    moved = np.linalg.norm(tips - np.stack([lines.first, lines.last], axis=1), axis=2)
    trim = np.minimum(2.5 * np.maximum(moved, abs(aside)[:, None]), 0.45 * lines.length[:, None])
    inner = lines.cut(np.arange(len(lines)), trim[:, 0], lines.length - trim[:, 1])
    along = inner.along + trim[inner.owner, 0]
    heading = unit(lines.interpolate(inner.owner, along + 12) - lines.interpolate(inner.owner, along - 12))
    coords = inner.coords + heading[:, ::-1] * [1, -1] * aside[inner.owner, None]
    return Lines(coords, inner.offsets).extended(tips)
