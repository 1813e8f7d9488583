"""Remove what thinning makes up, judging by each road's own width.

Thinning grows spurs from rough verges, splits a crossing into two forks, pulls a junction towards
its side road, and stops short of the border. All lengths here are metres.
"""

from typing import Any

import numpy as np
import shapely

from roadgraph.core.arrays import Array, expand, offsets_of, unit
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import follow_chains, label_components, pair_ends
from roadgraph.raster.tracing import Network

#: A dead end is a spur if it is shorter than this many widths of the road that it leaves.
SPUR_WIDTHS = 1.25
#: Junctions within this many widths are one, and up to the second figure if their roads cross there.
FORK_WIDTHS, CROSSING_WIDTHS = 0.75, 3.0
#: A dead end or a separate piece stays only if this share of it passes the strong threshold.
STRONG_SHARE = 0.5


def tidy(network: Network, footprint: Any, pixel_m: float, min_length_m: float) -> Network:
    """Run every step, in order."""
    border = LineIndex(Lines.from_shapely(shapely.get_rings(shapely.get_parts(footprint))))
    for _ in range(3):
        network = fuse_chains(_drop_spurs(network, pixel_m))
    network = _drop_specks(network, min_length_m)
    for _ in range(2):
        network = fuse_chains(_merge_forks(network, pixel_m))
    return _reach_border(_place_junctions(network, pixel_m, footprint), border, pixel_m)


def fuse_chains(network: Network) -> Network:
    """Join edges through nodes of degree 2, averaging their measures by length."""
    order, backwards, groups = follow_chains(pair_ends(network.ends, np.ones(len(network.xy), bool)))
    if len(groups) - 1 == len(order):
        return network
    first, last = groups[:-1], groups[1:] - 1
    tail, head = (
        network.ends[order[first], backwards[first] * 1],
        network.ends[order[last], ~backwards[last] * 1],
    )
    weight = network.lines.length[order] + 1e-9
    means = [
        np.add.reduceat(values[order] * weight, first) / np.add.reduceat(weight, first)
        for values in (network.width, network.support, network.strong)
    ]
    lines = network.lines.take(order, backwards).join(groups)
    return Network(network.xy, np.column_stack([tail, head]), lines, *means)


def _node_width(network: Network) -> Array:
    """Give the width of the widest road at each node. An edge shorter than it is wide measures a junction."""
    width = np.zeros(len(network.xy))
    np.maximum.at(width, network.ends.ravel(), np.minimum(network.width, network.lines.length).repeat(2))
    return width


def _drop_spurs(network: Network, pixel_m: float) -> Network:
    degree, length = network.degree[network.ends], network.lines.length
    reach = SPUR_WIDTHS * np.maximum(*_node_width(network)[network.ends].T) + pixel_m
    dangling = (degree == 1).any(axis=1)
    spur = dangling & (degree > 2).any(axis=1) & (length < reach)
    knot = (network.ends[:, 0] == network.ends[:, 1]) & (length < 2 * reach)
    drop = spur | knot | (dangling & (network.strong < STRONG_SHARE))
    return network.keep(~drop) if drop.any() else network


def _drop_specks(network: Network, min_length_m: float) -> Network:
    """Drop separate pieces that are short, hardly longer than wide, or weak."""
    piece, length = label_components(network.ends, len(network.xy))[network.ends[:, 0]], network.lines.length
    total, area, strong = (np.bincount(piece, length * each) for each in (1, network.width, network.strong))
    keep = (total >= min_length_m) & (total * total >= area) & (strong >= STRONG_SHARE * total) & (total > 0)
    return network.keep(keep[piece])


def _arms(network: Network, width: Array, end: Array) -> tuple[Array, Array, Array, Array]:
    """Sight along edge ends from beyond their nodes, where thinning has not bent them.

    Gives, per end (``2 * edge`` or ``2 * edge + 1``): how far along the bent part reaches, the
    point there, the direction away from the node, and how far that direction can be trusted.
    """
    edge, at_end = end >> 1, end & 1 == 1
    length, width = network.lines.length[edge], width[network.ends.ravel()[end]]
    bent = np.minimum(width, 0.4 * length)
    sight = np.minimum(bent + 2 * width, np.maximum(length - width / 2, 0.7 * length))
    near, far = (network.lines.interpolate(edge, np.where(at_end, length - d, d)) for d in (bent, sight))
    return bent, near, unit(far - near), np.minimum((sight - bent) / (2 * width + 1e-9), 1) ** 2


def _meeting_points(group: Array, start: Array, point: Array, direction: Array, trust: Array) -> Array:
    """Give each group the point closest to its lines, held to `start` where they are parallel."""
    nx, ny = -direction[:, 1], direction[:, 0]
    off = ((point - start[group]) * np.column_stack([nx, ny])).sum(axis=1)
    xx, xy, yy, bx, by = (
        np.bincount(group, trust * term, len(start)) + hold
        for term, hold in ((nx * nx, 0.03), (nx * ny, 0), (ny * ny, 0.03), (nx * off, 0), (ny * off, 0))
    )
    step = np.column_stack([yy * bx - xy * by, xx * by - xy * bx]) / (xx * yy - xy * xy)[:, None]
    return np.asarray(start + step)


def _merge_forks(network: Network, pixel_m: float) -> Network:
    """Contract the short edge between two forks of one crossing. A node merges once, so ramps survive."""
    width, degree, length = _node_width(network) + pixel_m, network.degree, network.lines.length
    ends, scale = network.ends, np.maximum(*width[network.ends].T)
    link = np.flatnonzero((degree[ends] > 2).all(axis=1) & (length < CROSSING_WIDTHS * scale))
    link = link[ends[link, 0] != ends[link, 1]]

    group, rank = expand(degree[ends[link]].ravel())
    arm = np.argsort(ends.ravel(), kind="stable")[offsets_of(degree)[ends[link].ravel()][group] + rank]
    group = group >> 1
    group, arm = group[arm >> 1 != link[group]], arm[arm >> 1 != link[group]]
    _, point, direction, trust = _arms(network, width, arm)
    middle = network.xy[ends[link]].mean(axis=1)
    gap = _meeting_points(group, middle, point, direction, trust)[group] - point
    miss = np.abs(gap[:, 0] * direction[:, 1] - gap[:, 1] * direction[:, 0]) + np.where(
        trust < 0.25, np.inf, 0
    )
    worst, bridged = np.zeros(len(link)), np.zeros(len(link), bool)
    np.maximum.at(worst, group, miss)
    # Another edge between the same two nodes runs round an island, which merging would erase.
    np.logical_or.at(
        bridged, group, (np.sort(ends[arm >> 1], 1) == np.sort(ends[link[group]], 1)).all(axis=1)
    )
    crossing = (degree[ends[link]] == 3).all(axis=1) & (worst < 0.2 * scale[link])
    link = link[~bridged & (crossing | (length[link] < FORK_WIDTHS * scale[link]))]

    link = link[np.argsort(length[link], kind="stable")]
    shortest = np.full(len(network.xy), len(link))
    np.minimum.at(shortest, ends[link].ravel(), np.arange(len(link)).repeat(2))
    link = link[(shortest[ends[link]] == np.arange(len(link))[:, None]).all(axis=1)]
    xy, target = network.xy.copy(), np.arange(len(network.xy))
    xy[ends[link, 0]], target[ends[link, 1]] = network.xy[ends[link]].mean(axis=1), ends[link, 0]
    lines = network.lines.extended(xy[target[ends]])
    keep = np.ones(len(ends), bool)
    keep[link] = False
    return network._replace(xy=xy, ends=target[ends], lines=lines).keep(keep)


def _redraw_ends(network: Network, xy: Array, trim: Array) -> Network:
    """Cut the (n, 2) lengths off each edge's ends, and run it straight on to its moved nodes."""
    lines = network.lines.cut(np.arange(len(trim)), trim[:, 0], network.lines.length - trim[:, 1])
    return network._replace(xy=xy, lines=lines.extended(xy[network.ends]))


def _place_junctions(network: Network, pixel_m: float, footprint: Any) -> Network:
    """Move each junction to where its roads' lines meet, by at most a road's width."""
    width, node = _node_width(network) + pixel_m, network.ends.ravel()
    bent, point, direction, trust = _arms(network, width, np.arange(len(node)))
    step = _meeting_points(node, network.xy, point, direction, trust) - network.xy
    room = width.copy()
    np.minimum.at(room, node, bent + np.where(trust == 1, np.inf, 0))
    step *= np.minimum(1, room / np.maximum(np.hypot(*step.T), 1e-9))[:, None]
    junction = (network.degree > 2) & shapely.intersects_xy(footprint, network.xy + step)
    xy = network.xy + step * junction[:, None]
    return _redraw_ends(network, xy, (bent * junction[node]).reshape(-1, 2))


def _reach_border(network: Network, border: LineIndex, pixel_m: float) -> Network:
    """Run a road that ends within its width of the border straight on to it."""
    width, node = _node_width(network) + pixel_m, network.ends.ravel()
    end = np.flatnonzero(network.degree[node] == 1)
    hits = border.nearest(network.xy[node[end]], width.max(initial=0))
    close = hits.distance <= width[node[end]]
    end, line, along = end[close], hits.line[close], hits.along[close]
    bent, point, direction, _ = _arms(network, width, end)

    foot, tangent = border.lines.interpolate(line, along), border.lines.tangent(line, along)
    normal = np.column_stack([-tangent[:, 1], tangent[:, 0]])
    with np.errstate(divide="ignore", invalid="ignore"):
        run = ((point - foot) * normal).sum(axis=1) / (direction * normal).sum(axis=1)
    out = (run > 0) & (run < bent + 3 * width[node[end]])
    hits = border.nearest(point[out] - direction[out] * run[out, None])
    xy, trim = network.xy.copy(), np.zeros(len(node))
    xy[node[end[out]]], trim[end[out]] = border.lines.interpolate(hits.line, hits.along), bent[out]
    return _redraw_ends(network, xy, trim.reshape(-1, 2))
