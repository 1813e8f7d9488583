"""Send trips from many origins along their cheapest routes, and count what passes each turn.

Costs are whole numbers, so routes that tie do so exactly, and counts add up alike in any order. No turn costs
less than a known floor, so the walks within one floor's width of cost cannot improve on each other, and the
search needs only a row of buckets in place of a heap (Dinitz's form of Dial's algorithm).
"""

from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.core.workers import cores, spread

#: A bucket is 2**18 units wide, so that the cost of the last one fits in 30 bits.
_BUCKET_BITS, _MOST_BUCKETS = 18, 4000
#: Each thread takes about 400 bytes a segment.
_MOST_THREADS = 8


class _Arcs(NamedTuple):
    """Turns between walks. Those out of walk ``w`` are ``indptr[w]:indptr[w + 1]``."""

    indptr: Array
    target: Array
    #: The turn's cost in the upper 32 bits, and its own number in the lower.
    step: Array


class _Tree(NamedTuple):
    """Room for one search. An entry is a way to a walk; entry 0 stands for none."""

    #: Each walk's least key so far. A key is a cost in the upper 32 bits, and the last turn in the lower.
    best: Array
    #: Each bucket's latest entry, and each entry's forerunner in its bucket.
    latest: Array
    link: Array
    key: Array
    walk: Array
    parent: Array
    #: The entries that proved best, parents first.
    order: Array


def count_trips(
    indptr: Array,
    target: Array,
    cost: Array,
    *,
    floor: float,
    radius: float,
    origins: Array,
    sent: Array,
    attraction: Array,
) -> tuple[Array, Array]:
    """Give the trips on each turn, and each segment's reach; `simulate_traffic` defines both.

    Walks ``2 * s`` and ``2 * s + 1`` run along segment ``s``. A turn costs at least `floor`. Each of the
    `origins` has `sent` trips, which segments within `radius` share by their `attraction`.
    """
    unit = max(floor, radius / _MOST_BUCKETS) / 2**_BUCKET_BITS
    limit = round(radius / unit)
    step = np.rint(cost / unit).clip(2**_BUCKET_BITS, limit + 2**_BUCKET_BITS).astype(np.int64) << 32
    arcs = _Arcs(indptr.astype(np.uint32), target.astype(np.uint32), step + np.arange(len(step)))
    per_trip = 2.0 ** (59 - np.ceil(np.log2(sent.sum())))
    parts = min(cores(), _MOST_THREADS)
    turning, reach = zip(
        *spread(
            lambda k: _route(arcs, limit, origins[k::parts].copy(), sent[k::parts] * per_trip, attraction),
            range(parts),
        ),
        strict=True,
    )
    return sum(turning) / per_trip, np.max(reach, axis=0) * unit


@kernel
def _route(arcs: _Arcs, limit: int, origins: Array, sent: Array, attraction: Array) -> tuple[Array, Array]:
    room, beyond = len(arcs.target) + 4, (limit + 1) << 32
    best, key = np.full(2 * len(attraction), beyond), np.empty(room, np.int64)
    link, walk, parent, order = [np.empty(room, np.uint32) for _ in range(4)]
    tree = _Tree(best, np.zeros((limit >> _BUCKET_BITS) + 2, np.uint32), link, key, walk, parent, order)
    load, farthest = np.zeros(room), np.zeros(room, np.int32)
    turning, reach = np.zeros(len(arcs.target), np.int64), np.zeros(len(attraction), np.int32)
    for k in range(len(origins)):
        reached, total = _search(arcs, origins[k], tree), 0.0
        for rank in range(2, reached):
            entry = order[rank]
            cost = key[entry] >> 32
            arrives = cost <= best[np.uint32(walk[entry] ^ 1)] >> 32  # The cheaper way into its segment.
            drawn = attraction[np.uint32(walk[entry] >> 1)] * arrives
            load[entry], farthest[entry] = drawn / cost, cost * arrives
            total += drawn
        share = 2 * sent[k] / total if total else 0.0
        for rank in range(reached - 1, 1, -1):
            entry = order[rank]
            cost, segment, before = key[entry] >> 32, np.uint32(walk[entry] >> 1), parent[entry]
            turning[np.uint32(key[entry])] += np.int64(cost * load[entry] * share)
            reach[segment] = max(reach[segment], min(cost, farthest[entry] - cost))
            load[before] += load[entry]
            farthest[before] = max(farthest[before], farthest[entry])
            best[walk[entry]] = beyond
        best[2 * origins[k]] = best[2 * origins[k] + 1] = beyond
    return turning, reach


@kernel
def _search(arcs: _Arcs, origin: int, tree: _Tree) -> int:
    """Reach every walk whose key is below its `best`; return how many there are.

    Every turn writes an entry, and only a better one is kept: that is quicker than a branch.
    """
    indptr, target, step = arcs
    best, latest, link, key, walk, parent, order = tree
    for side in range(2):
        walk[side + 1], key[side + 1], link[side + 1], best[2 * origin + side] = 2 * origin + side, 0, side, 0
    latest[0], last = 2, len(latest) - 1
    entries, seen, reached = np.uint32(3), 1, np.uint32(0)
    for bucket in range(last):
        first, entry, latest[bucket] = reached, latest[bucket], 0
        while entry:
            order[reached] = entry
            reached = np.uint32(reached + (best[walk[entry]] == key[entry]))
            entry, seen = link[entry], seen + 1
        for rank in range(first, reached):
            entry = order[rank]
            here = key[entry] >> 32 << 32
            for arc in range(indptr[walk[entry]], indptr[walk[entry] + np.uint32(1)]):
                there, other = here + step[arc], target[arc]
                better, into = there < best[other], np.uint32(min(there >> (32 + _BUCKET_BITS), last))
                best[other], behind = min(there, best[other]), latest[into]
                key[entries], walk[entries], parent[entries], link[entries] = there, other, entry, behind
                latest[into] = entries if better else behind
                entries = np.uint32(entries + better)
        if seen == entries:
            break
    return int(reached)
