"""Lay one graph over another: what they share, and what only the first has."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from roadgraph.core.arrays import Array, expand, run_starts
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import label_components
from roadgraph.core.workers import spread
from roadgraph.reconnect.candidates import snapped
from roadgraph.reconnect.links import dot
from roadgraph.reconnect.roads import Roads, refuse_crowding

_PARALLEL, _ACROSS = np.cos(np.radians([40, 70]))
#: A stretch that never gets this many tolerances from the base is the base's road, drawn a little off.
_CLEARANCE = 1.5
_BATCH_M = 200_000.0
TOLERANCE_LIMIT_M, EDGE_LIMIT_KM = 500.0, 5000.0


class Stretches(NamedTuple):
    """Parts of one graph's edges that a base graph lacks, with their ends drawn on to the base."""

    lines: Lines
    #: The position of the edge that each is part of.
    edge: Array
    #: The greatest distance from the base, and the whole length, of each one's connected group.
    clearance_m: Array
    group_m: Array
    #: How many of each one's ends are joined to the base.
    joins: Array
    #: Whether its group closes a gap in the base, or runs straight across between two of its roads.
    connects: Array


def check_overlay(graphs: Iterable[RoadGraph], tolerance_m: float) -> None:
    """Refuse what would take time and memory out of all proportion."""
    require_positive(tolerance_m=tolerance_m)
    if tolerance_m > TOLERANCE_LIMIT_M:
        raise InputError(f"tolerance_m can be at most {TOLERANCE_LIMIT_M:g}, not {tolerance_m:g}.")
    for graph in graphs:
        refuse_crowding(graph, tolerance_m)
        if (km := graph.lines.length.max(initial=0) / 1000) > EDGE_LIMIT_KM:
            raise InputError(
                f"One road is {km:,.0f} km long, and the limit is {EDGE_LIMIT_KM:,.0f}; "
                "check that the maps are in metres."
            )


def share_along(lines: Lines, others: LineIndex, tolerance_m: float) -> Array:
    """Give the share of each line that runs beside one of the others. Crossing one does not count."""

    def measure(part: Lines) -> Array:
        line, along, _ = part.sample(_step(tolerance_m))
        points, headings = part.interpolate(line, along), part.tangent(line, along)
        beside = others.nearest(points, tolerance_m, headings=headings, min_cosine=_PARALLEL).line >= 0
        return np.bincount(line, beside) / np.bincount(line)

    return np.concatenate(spread(lambda batch: measure(lines.take(batch)), _batches(lines)))


def _batches(lines: Lines) -> list[Array]:
    """Share lines out, so that their samples are few enough to stay in the processor's cache."""
    return np.array_split(np.arange(len(lines)), 1 + min(int(lines.length.sum() / _BATCH_M), len(lines)))


def missing_stretches(found: RoadGraph, roads: Roads, tolerance_m: float) -> Stretches:
    """Cut out what `found` has beyond `tolerance_m` from the base's `roads`, and join it to them."""
    lines, tips = found.lines, LineIndex(Lines.straight(roads.tip_xy, roads.tip_xy))
    batches = spread(lambda batch: _survey(lines, batch, roads, tips, tolerance_m), _batches(lines))
    edge, along, distance, in_gap, across = map(np.concatenate, zip(*batches, strict=True))
    new = _bridged(found, edge, along, distance, (distance > tolerance_m) | in_gap, tolerance_m)
    sample = np.column_stack([side[new[side]] for side in _runs(edge, new)])
    surveyed, edge_ends = edge[run_starts(edge)], np.zeros(found.ends.shape, np.int64)
    edge_ends[surveyed] = np.column_stack(_runs(edge, edge))
    owner, ends_new = edge[sample[:, 0]], np.zeros(found.ends.shape, bool)
    ends_new[surveyed] = new[edge_ends[surveyed]]
    on_base = np.zeros(len(found.xy), bool)
    on_base[found.ends[~ends_new]] = True
    joined = (sample != edge_ends[owner]) | on_base[found.ends[owner]]
    # Stretches that meet at a node away from the base form one group.
    own = len(found.xy) + np.arange(len(owner))
    meetings = np.column_stack([np.repeat(own, 2), found.ends[owner].ravel()])[~joined.ravel()]
    group = label_components(meetings, len(found.xy) + len(owner))[own]
    pieces, joined = _joined(roads, lines, owner, along[sample], joined, tolerance_m)

    run = np.cumsum(run_starts(edge, new)[new]) - 1
    clearance, widest = np.zeros(len(owner)), np.zeros(len(found.xy) + len(owner))
    np.maximum.at(clearance, run, distance[new])
    np.maximum.at(widest, group, clearance)
    joins = joined.sum(axis=1)
    clear = np.where(joins == 2, clearance, widest[group]) >= _CLEARANCE * tolerance_m
    # However near the base, a stretch counts if it leads from one part of it to another.
    leads = (np.bincount(run, in_gap[new]) > 0) | (np.bincount(run, across[new]) > np.bincount(run) / 2)
    connects = (np.bincount(group, leads)[group] > 0) & (np.bincount(group, joins)[group] > 1)
    connects &= (pieces.first != pieces.last).any(axis=1)
    keep = (clear | connects) & (pieces.length > 0.1)
    total = np.bincount(group, pieces.length * keep)[group]
    facts = owner, widest[group], total, joins, connects
    return Stretches(pieces.take(keep), *(fact[keep] for fact in facts))


def _survey(lines: Lines, edges: Array, roads: Roads, tips: LineIndex, tolerance_m: float) -> list[Array]:
    """Sample edges from end to end, and keep those that leave the base somewhere.

    Gives each sample's edge, its metres along that and from the base, and whether it lies in a gap of
    the base, and runs across the nearest road.
    """
    parts = np.maximum(np.ceil(lines.length[edges] / _step(tolerance_m)), 1).astype(np.int64)
    which, rank = expand(parts + 1)
    edge = edges[which]
    along = lines.length[edge] * rank / parts[which]
    xy = lines.interpolate(edge, along)
    nearest = roads.index.nearest(xy, 10 * tolerance_m)
    in_gap = (nearest.distance <= tolerance_m) & (tips.nearest(xy, tolerance_m).line >= 0)
    in_gap[in_gap] = _in_gaps(roads, xy[in_gap], lines.tangent(edge[in_gap], along[in_gap]), tolerance_m)

    keep = np.bincount(which, (nearest.distance > tolerance_m) | in_gap)[which] > 0
    across = keep & (nearest.line >= 0)
    ours, theirs = (edge[across], along[across]), (nearest.line[across], nearest.along[across])
    across[across] = np.abs(dot(lines.tangent(*ours), roads.lines.tangent(*theirs))) < _ACROSS
    return [fact[keep] for fact in (edge, along, nearest.distance.clip(max=10 * tolerance_m), in_gap, across)]


def _step(tolerance_m: float) -> float:
    return float(np.clip(tolerance_m / 2, 1, 5))


def _parallel(a: Array, b: Array) -> Array:
    parallel: Array = np.abs(dot(a, b)) > _PARALLEL
    return parallel


def _runs(edge: Array, flag: Array) -> tuple[Array, Array]:
    """Give the first and last sample of each run of equal flags along an edge."""
    starts = run_starts(edge, flag)
    return np.flatnonzero(starts), np.flatnonzero(np.roll(starts, -1))


def _in_gaps(roads: Roads, xy: Array, tangent: Array, tolerance_m: float) -> Array:
    """Mark the samples that carry on past a dead end of the base, with none of its roads beside them."""
    in_gap = np.zeros(len(xy), bool)
    hits = roads.index.within(xy, tolerance_m)
    at_end = hits.along >= roads.lines.length[hits.line]
    tip = np.where(at_end | (hits.along <= 0), roads.tip_at[roads.ends[hits.line, at_end * 1]], -1)
    sample, past = hits.point, (tip >= 0) & (hits.distance > 0.01)
    in_gap[sample[past][_parallel(tangent[sample[past]], roads.tip_heading[tip[past]])]] = True
    in_gap[sample[~past & _parallel(tangent[sample], roads.lines.tangent(hits.line, hits.along))]] = False
    return in_gap


def _bridged(
    found: RoadGraph, edge: Array, along: Array, distance: Array, new: Array, tolerance_m: float
) -> Array:
    """Also mark as new the short stretches where a new road only crosses the base, or stops short of it."""
    first, last = _runs(edge, new)
    opens, closes = along[first] == 0, np.roll(along[first] == 0, -1)
    dead = found.degree[found.ends[edge[first]]] == 1
    stops_short = (opens & dead[:, 0] & (distance[first] > tolerance_m / 2) & ~closes) | (
        closes & dead[:, 1] & (distance[last] > tolerance_m / 2) & ~opens
    )
    short = along[last] - along[first] < 3 * tolerance_m
    return np.asarray(new | np.repeat(short & ((~opens & ~closes) | stops_short), last - first + 1))


def _joined(
    roads: Roads, lines: Lines, edge: Array, span: Array, joined: Array, tolerance_m: float
) -> tuple[Lines, Array]:
    """Cut stretches, and draw their `joined` ends on to the base: straight on, or else by the shortest way.

    Where the base passes over or under, the stretch runs on to its own edge's end, unjoined.
    """
    stretch, side = np.nonzero(joined)
    line, at = edge[stretch], span[stretch, side]
    xy, outward = lines.interpolate(line, at), lines.tangent(line, at) * (2 * side - 1)[:, None]
    nearest = roads.index.nearest(xy)
    road, along = nearest.line, nearest.along
    ahead = roads.index.crossings(Lines.straight(xy, xy + 2.5 * tolerance_m * outward))
    at_tip = (roads.degree[roads.ends[road]] == 1) & np.column_stack(
        [along <= 0, along >= roads.lines.length[road]]
    )
    at_tip = at_tip.any(axis=1) & (dot(roads.lines.interpolate(road, along) - xy, outward) >= 0)
    ahead = ahead.where(run_starts(ahead.line) & ~at_tip[ahead.line] & (nearest.distance[ahead.line] > 0.5))
    road[ahead.line], along[ahead.line] = ahead.other, ahead.other_along
    along = snapped(roads, road, along, tolerance_m / 3)

    merges = _parallel(outward, roads.lines.tangent(road, along))
    passes = roads.grade_separated(road, along) & ~merges
    span, joined, edge_end = span.copy(), joined.copy(), side * lines.length[line]
    runs_on = passes & (np.abs(edge_end - at) < 3 * tolerance_m)
    span[stretch[runs_on], side[runs_on]] = edge_end[runs_on]
    joined[stretch[passes], side[passes]] = False

    # A stretch eases in to a dead end that it continues, rather than stepping sideways.
    ease = np.minimum(3 * nearest.distance, (span[:, 1] - span[:, 0])[stretch] / 3) * (at_tip & ~passes)
    span[stretch, side] -= ease * (2 * side - 1)
    middle = lines.cut(edge, span[:, 0], span[:, 1])
    ends = np.stack([middle.first, middle.last], axis=1)
    ends[joined] = roads.lines.interpolate(road[~passes], along[~passes])
    return middle.extended(ends), joined
