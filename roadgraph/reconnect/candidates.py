"""Every link that the shape of the graph suggests. Most are wrong; the scorer picks among them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roadgraph.core.arrays import Array, run_starts, unit
from roadgraph.core.crossings import is_inside
from roadgraph.core.lines import Lines
from roadgraph.core.workers import shares, spread
from roadgraph.reconnect.links import KINDS, Links, angle_between, curves, rank_within
from roadgraph.reconnect.roads import Roads

#: A link that would land this near a node lands on it.
SNAP_M = 3.0
_NEAREST_SIDE_M = 60.0
_SHARP_BEND = np.radians(40)


class Targets(NamedTuple):
    """The places at which a link may aim: the tips, and the junctions with their roads and metres along."""

    tips: KDTree
    junctions: KDTree
    road: Array
    along: Array


def find_targets(roads: Roads) -> Targets:
    """Index the tips and junctions."""
    road, along = _junctions(roads)
    places = roads.tip_xy, roads.lines.interpolate(road, along)
    tips, junctions = (KDTree(xy, balanced_tree=False, compact_nodes=False) for xy in places)
    return Targets(tips, junctions, road, along)


def shape_candidates(roads: Roads, targets: Targets, tips: Array, max_gap_m: float) -> Links:
    """List the links from these tips to other tips, to the sides of roads, and to junctions."""
    ends = _end_to_end(roads, targets, tips, max_gap_m)
    links = Links.concat(
        [
            ends,
            _corners(roads, ends),
            _to_junctions(roads, targets, tips, max_gap_m),
            _to_sides(roads, tips, max_gap_m),
        ]
    )
    return links.take((links.lines.length <= max_gap_m) & (links.lines.length > 0))


def clear_of_roads(roads: Roads, links: Links) -> Links:
    """Drop the links that run along a road, or cross one on the way to another's side."""
    lines = links.lines
    crossed = roads.index.crossings(lines)
    crossed = crossed.where(is_inside(lines, crossed.line, crossed.along))
    sine = np.sin(
        angle_between(
            lines.tangent(crossed.line, crossed.along),
            roads.lines.tangent(crossed.other, crossed.other_along),
        )
    )
    clear = np.ones(len(links), bool)
    clear[crossed.line[(sine < 0.6) | (links.other_tip(roads)[crossed.line] < 0)]] = False
    long = np.flatnonzero(clear & (lines.length > 20))
    stations = lines.interpolate(long[:, None], lines.length[long, None] * np.linspace(0.2, 0.8, 4))
    clear[long] = (roads.index.nearest(stations, SNAP_M).line >= 0).reshape(-1, 4).sum(axis=1) < 2
    return links.take(clear)


def snapped(roads: Roads, road: Array, along: Array, reach_m: float | Array = SNAP_M) -> Array:
    """Move places that lie near an end of their road to that end."""
    length = roads.lines.length[road]
    return np.where(
        np.minimum(along, length - along) > reach_m, along, np.where(along < length / 2, 0, length)
    )


def _cone(distance: Array) -> Array:
    """Give the widest angle at which a road may turn off towards a place this far away."""
    return np.radians(np.interp(distance, [10, 25, 60, 150], [130, 90, 70, 35]))


def _near(origins: Array, places: KDTree, count: int, reach_m: float) -> tuple[Array, Array, Array]:
    """Pair each origin with up to `count` places within reach; give both positions and the distance."""
    distance, place = places.query(origins, count, distance_upper_bound=reach_m)
    found = np.isfinite(distance) & (distance > 0)
    return np.nonzero(found)[0], place[found], distance[found]


def _end_to_end(roads: Roads, targets: Targets, tips: Array, max_gap_m: float) -> Links:
    xy, heading = roads.tip_xy, roads.tip_heading
    which, other, distance = _near(xy[tips], targets.tips, 20, max_gap_m)
    tip = tips[which]
    direction = unit(xy[other] - xy[tip])
    aim, back = angle_between(heading[tip], direction), angle_between(heading[other], -direction)
    # The other end may point anywhere if it is a mere speck, or if this road runs straight at it.
    fits = (aim < _cone(distance)) & (back < 2.2) & ((back < _cone(distance)) | (aim < _cone(distance) / 4))
    keep = np.flatnonzero(fits)
    keep = keep[rank_within(tip[keep], (distance * (1 + 2 * aim + back))[keep]) < 4]
    tip, other = tip[keep], other[keep]
    road = roads.tip_road[other]
    lines = curves(xy[tip], heading[tip], xy[other], -heading[other])
    kind = np.full(len(tip), KINDS.index("end_to_end"))
    return Links(lines, kind, tip, road, roads.tip_side[other] * roads.lines.length[road])


def _corners(roads: Roads, ends: Links) -> Links:
    """Run two roads straight on to the corner where they meet."""
    a, b = roads.tip_heading[ends.tip], roads.tip_heading[ends.other_tip(roads)]
    gap = ends.lines.last - ends.lines.first
    sine = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        ahead_a, ahead_b = ((gap[:, 0] * h[:, 1] - gap[:, 1] * h[:, 0]) / sine for h in (b, a))
    keep = (np.abs(sine) > 0.75) & (np.minimum(ahead_a, ahead_b) > 4)
    ends = ends.take(keep)
    corner = ends.lines.first + ahead_a[keep, None] * a[keep]
    coords = np.stack([ends.lines.first, corner, ends.lines.last], axis=1).reshape(-1, 2)
    kind = np.full(len(ends), KINDS.index("junction"))
    return Links(Lines(coords, np.arange(len(ends) + 1) * 3), kind, ends.tip, ends.road, ends.along)


def _junctions(roads: Roads) -> tuple[Array, Array]:
    """List the junctions, and the sharp bends that a junction leaves when it loses an arm."""
    first = np.full(len(roads.degree), roads.ends.size)
    np.minimum.at(first, roads.ends.ravel(), np.arange(roads.ends.size))
    first = first[roads.degree > 2]
    lines = roads.lines
    inner = np.flatnonzero((lines.along > 8) & (lines.along < lines.length[lines.owner] - 8))
    road, along = lines.owner[inner], lines.along[inner]
    parts = shares(len(road), 10_000)
    bend = np.concatenate(spread(lambda part: angle_between(*roads.turn(road[part], along[part], 10)), parts))
    close = np.diff(road) == 0
    close &= np.diff(along) < 10
    peak = bend > _SHARP_BEND
    peak[1:] &= ~close | (bend[1:] > bend[:-1])
    peak[:-1] &= ~close | (bend[:-1] >= bend[1:])
    return (
        np.concatenate([first >> 1, road[peak]]),
        np.concatenate([(first & 1) * lines.length[first >> 1], along[peak]]),
    )


def _to_junctions(roads: Roads, targets: Targets, tips: Array, max_gap_m: float) -> Links:
    road, along, xy = targets.road, targets.along, targets.junctions.data
    which, place, distance = _near(roads.tip_xy[tips], targets.junctions, 12, max_gap_m)
    tip = tips[which]
    aim = angle_between(roads.tip_heading[tip], unit(xy[place] - roads.tip_xy[tip]))
    keep = np.flatnonzero(aim < _cone(distance) / 2)
    keep = keep[rank_within(tip[keep], (distance * (1 + 4 * aim))[keep]) < 2]
    return _curved_to(roads, "junction", tip[keep], road[place[keep]], along[place[keep]])


def _to_sides(roads: Roads, tips: Array, max_gap_m: float) -> Links:
    """Link each tip to the first road straight ahead, and to the nearest spots on roads round it."""
    xy, parts = roads.tip_xy[tips], []
    for heading in (roads.tip_heading[tips], roads.heading(60, 6, tips), roads.heading(10, 0, tips)):
        hits = roads.index.crossings(Lines.straight(xy, xy + max_gap_m * heading))
        hits = hits.where(hits.along > 0.01)
        hits = hits.where(run_starts(hits.line))
        parts.append((tips[hits.line], hits.other, hits.other_along))
    # Looking from ahead of the tip too finds the road that a slip road merges into.
    for ahead_m, reach_m in ((0, _NEAREST_SIDE_M), (25, 15.0)):
        near = roads.index.within(xy + ahead_m * roads.tip_heading[tips], min(reach_m, max_gap_m))
        tip = tips[near.point]
        gap = roads.lines.interpolate(near.line, near.along) - roads.tip_xy[tip]
        distance, aim = np.hypot(*gap.T), angle_between(roads.tip_heading[tip], unit(gap))
        keep = np.flatnonzero((aim < _cone(distance)) & (distance > 0.01))
        keep = keep[rank_within(tip[keep], (distance * (1 + aim))[keep]) < (1 if ahead_m else 2)]
        parts.append((tip[keep], near.line[keep], near.along[keep]))

    tip, road, along = map(np.concatenate, zip(*parts, strict=True))
    along = snapped(roads, road, along)
    order = np.lexsort((along, road, tip))
    apart = run_starts(tip[order], road[order]) | (np.diff(along[order], prepend=0) >= 4)
    keep = order[apart]
    links = _curved_to(roads, "end_to_side", tip[keep], road[keep], along[keep])
    at_node = links.node(roads) >= 0
    links.kind[at_node] = KINDS.index("junction")
    return links.take(links.other_tip(roads) < 0)


def _curved_to(roads: Roads, kind: str, tip: Array, road: Array, along: Array) -> Links:
    lines = curves(roads.tip_xy[tip], roads.tip_heading[tip], roads.lines.interpolate(road, along))
    return Links(lines, np.full(len(tip), KINDS.index(kind)), tip, road, along)
