"""A graph as a driver sees it: segments between junctions, the turns among them, and strokes.

Every context descriptor is measured on this view. It is the same however the edges happen to be
split, and nearly the same whether a crossing was drawn as one node, two forks or a roundabout.

End ``2 * s`` is the start of segment ``s`` and ``2 * s + 1`` its end. A walk that enters a segment
by one end leaves it by ``end ^ 1``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, expand, offsets_of, run_starts, unit
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.paths import follow_chains, label_components, pair_ends
from roadgraph.core.workers import shares, spread
from roadgraph.descriptors.blocks import anticlockwise, blocks_beside

#: A stretch between two nodes that is shorter than this lies inside a junction.
LINK_M = 16.0
#: A stroke goes on through a junction if it turns by less than this many degrees.
STROKE_DEGREES = 45.0
_ROUNDABOUT_PERIMETER_M, _ROUNDABOUT_ROUNDNESS = 250.0, 0.86
_HEADING_FROM_M, _HEADING_TO_M = 4.0, 35.0
_BORDER_M = 15.0
_SAMPLE_M = 60.0
_MOST_TURNS = 24


class Turns(NamedTuple):
    """Ways through junctions, sorted by `source`: out of one segment end and into another."""

    source: Array
    target: Array
    degrees: Array
    #: The distance across the junction.
    metres: Array

    def both_ways(self, counts: Array) -> Array:
        """Add to each turn's count that of its reverse."""
        pair = (np.minimum(self.source, self.target) << 32) + np.maximum(self.source, self.target)
        stream = pd.factorize(pair)[0]
        return np.asarray(np.bincount(stream, counts)[stream])


class Samples(NamedTuple):
    """Evenly spaced points, each standing for `weight` metres of its segment."""

    segment: Array
    along: Array
    weight: Array
    xy: Array


@dataclass(frozen=True, eq=False)
class Network:
    """The segments of a graph that has at least one edge.

    Examples
    --------
    >>> main = [shapely.LineString([(x, 0), (x + 100, 0)]) for x in (0, 100, 200)]
    >>> network = Network.of(RoadGraph.from_lines([*main, shapely.LineString([(200, 0), (200, 80)])]))
    >>> network.length.tolist(), network.stroke.tolist()
    ([200.0, 100.0, 80.0], [0, 0, 1])
    """

    lines: Lines
    #: The (n, 2) junctions at each segment's ends.
    ends: Array
    turns: Turns
    #: For each end, the end that continues its stroke; -1 where the stroke stops.
    partner: Array
    #: The number of each segment's stroke.
    stroke: Array
    #: Whether each junction lies where the scene ends.
    at_border: Array
    #: The length of road inside each junction, and whether it is a roundabout.
    junction_m: Array
    is_roundabout: Array
    #: The (n, 2) area and perimeter of the blocks beside each segment.
    block_area: Array
    block_perimeter: Array
    #: The segment of each of the graph's edges. An edge inside a junction goes with the road through it.
    of_edge: Array
    footprint: Any

    @classmethod
    def of(cls, graph: RoadGraph) -> "Network":
        """Merge chains of edges, shrink junctions to points, and follow roads through them."""
        chain, lines, nodes = _chains(graph)
        area, perimeter = blocks_beside(lines, nodes)
        is_round = 4 * np.pi * area > _ROUNDABOUT_ROUNDNESS * perimeter**2
        on_roundabout = (is_round & (perimeter < _ROUNDABOUT_PERIMETER_M)).any(axis=1)
        inner = (lines.length < LINK_M) | on_roundabout
        junction = label_components(nodes[inner], len(graph.xy))
        # Short lines with no road round them are roads themselves.
        inner &= np.isin(junction[nodes[:, 0]], junction[nodes[~inner]])
        junction = label_components(nodes[inner], len(graph.xy))

        roads, ends = lines.take(~inner), junction[nodes[~inner]]
        tip, outer, heading = _arms(roads)
        turns = _turns(ends, tip, outer, heading)
        degree = np.bincount(ends.ravel())[ends.ravel()]
        allowed = np.flatnonzero((turns.degrees < STROKE_DEGREES) | (degree[turns.source] == 2))
        allowed = allowed[np.argsort(turns.degrees[allowed], kind="stable")]
        partner = _pair_greedily(turns.source[allowed], turns.target[allowed], ends.size)
        paired = np.flatnonzero(partner >= 0)
        stroke = label_components(np.column_stack([paired, partner[paired]]) >> 1, len(roads))

        segment = np.cumsum(~inner) - 1
        stroke_m = np.bincount(stroke, roads.length)[stroke]
        inside = junction[nodes[inner, 0]]
        segment[inner] = _hosts(lines.take(inner), inside, roads, ends, outer, stroke_m)
        return cls(
            lines=roads,
            ends=ends,
            turns=turns,
            partner=partner,
            stroke=stroke,
            at_border=np.bincount(junction, _near_border(graph)) > 0,
            junction_m=np.bincount(inside, lines.length[inner], junction.max() + 1),
            is_roundabout=np.bincount(inside, on_roundabout[inner], junction.max() + 1) > 0,
            block_area=area[~inner],
            block_perimeter=perimeter[~inner],
            of_edge=segment[chain],
            footprint=graph.footprint,
        )

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def length(self) -> Array:
        """The length of each segment, never quite zero."""
        return np.maximum(self.lines.length, 1e-6)

    @cached_property
    def degree(self) -> Array:
        """The (n, 2) number of roads at each segment's two junctions."""
        return np.bincount(self.ends.ravel())[self.ends]

    @cached_property
    def samples(self) -> Samples:
        """Points along the segments."""
        segment, along, weight = self.lines.sample(_SAMPLE_M)
        return Samples(segment, along, np.maximum(weight, 1e-6), self.lines.interpolate(segment, along))

    @cached_property
    def centred(self) -> Array:
        """The (2, n) offsets of the samples from their centre of mass."""
        samples = self.samples
        return np.array([axis - np.average(axis, weights=samples.weight) for axis in samples.xy.T])

    @cached_property
    def middle(self) -> Array:
        """The point half way along each segment."""
        return self.lines.interpolate(np.arange(len(self)), self.length / 2)

    def segment_mean(self, values: Array) -> Array:
        """Average one value per sample over each segment."""
        return np.bincount(self.samples.segment, values) / np.bincount(self.samples.segment)

    def stroke_sum(self, values: Array) -> Array:
        """Give each segment the sum of these values over its stroke."""
        return np.bincount(self.stroke, values)[self.stroke]

    def stroke_mean(self, values: Array) -> Array:
        """Give each segment the mean of these values, by length, over its stroke."""
        mean: Array = self.stroke_sum(values * self.length) / self.stroke_sum(self.length)
        return mean

    def rank(self, values: Array) -> Array:
        """Give the share of the network's length on which these positive values are greater."""
        steps = np.log(values + 1e-6) / 0.05  # Counted in steps of 5%, so that near ties rank alike.
        steps -= np.floor(steps.min()) - 1
        below = steps.astype(np.int64)
        metres = sum(
            np.bincount(below + up, self.length * (1 - np.abs(steps - below - up)), below.max() + 2)
            for up in (0, 1)
        )
        above = 1 - (np.cumsum(metres) - metres / 2) / self.length.sum()
        shares: Array = np.interp(steps, np.arange(len(above)), above)
        return shares

    def side_max(self, values: Array) -> Array:
        """Give the (n, 2) greatest value, or 0, among the roads of other strokes at each end."""
        source, target = self.turns.source, self.turns.target
        side = self.stroke[source >> 1] != self.stroke[target >> 1]
        greatest = np.zeros(self.ends.size)
        np.maximum.at(greatest, source[side], values[target[side] >> 1])
        return greatest.reshape(-1, 2)

    def at_stroke_ends(self, values: Array) -> Array:
        """Give each segment the lesser and the greater of (n, 2) `values` at its stroke's two ends."""
        tip = np.flatnonzero(self.partner < 0)
        tip = tip[np.argsort(self.stroke[tip >> 1], kind="stable")]
        found = np.full((len(self), 2), np.nan)  # A ring has no ends.
        found[self.stroke[tip[::2] >> 1]] = np.sort(values.ravel()[tip].reshape(-1, 2), axis=1)
        return found[self.stroke]

    def along(self, values: Array, scale_m: float, onward: Array | None = None) -> tuple[Array, Array]:
        """Sum (n, k) `values` along the road both ways, with weights that fade as exp(-d / `scale_m`).

        `onward` gives the end by which the road goes on from each end; by default, its stroke's.

        Returns
        -------
        tuple
            The (n, 2, k) sums and the (n, 2, 1) total weights, which approach 1 on an endless road.
        """
        onward = self.partner if onward is None else onward
        fade = np.repeat(np.exp(-self.length / scale_m), 2)
        sums = np.repeat(np.column_stack([values, np.ones(len(self))]), 2, axis=0) * (1 - fade)[:, None]
        _accumulate(sums, fade, onward[np.arange(len(onward)) ^ 1])
        sums = sums.reshape(len(self), 2, -1)
        return sums[..., :-1], sums[..., -1:]

    def along_mean(self, values: Array, scale_m: float, onward: Array | None = None) -> Array:
        """Average (n, k) `values` along the road, as `along` weighs them."""
        sums, weights = self.along(values, scale_m, onward)
        mean: Array = (sums[:, 0] + sums[:, 1]) / (weights[:, 0] + weights[:, 1])
        return mean

    def best_turn(self, merit: Array) -> Array:
        """Give each end the target of its turn of greatest merit, or -1 if none is above 0."""
        best = greatest_in(self.turns.source, self.ends.size, merit.astype(np.float64), -self.turns.degrees)
        return np.where(np.append(merit, 0)[best] > 0, np.append(self.turns.target, -1)[best], -1)


@kernel
def greatest_in(group: Array, count: int, merit: Array, then: Array) -> Array:
    """Give the position of each group's greatest `merit`, with ties settled by `then`; -1 if it is empty.

    Examples
    --------
    >>> greatest_in(np.array([0, 0, 2]), 3, np.array([1.0, 1.0, 0.0]), np.array([3.0, 4.0, 0.0])).tolist()
    [1, -1, 2]
    """
    best = np.full(count, -1)
    for k in range(len(group)):
        rival = best[group[k]]
        if rival < 0 or merit[k] > merit[rival] or (merit[k] == merit[rival] and then[k] > then[rival]):
            best[group[k]] = k
    return best


def angle_between(a: Array, b: Array) -> Array:
    """Give the angle between 2D vectors, from 0 to 180 degrees."""
    cross = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    degrees: Array = np.degrees(np.arctan2(np.abs(cross), a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1]))
    return degrees


def _chains(graph: RoadGraph) -> tuple[Array, Lines, Array]:
    """Join edges at nodes of degree 2; give each edge's chain, and each chain's line and nodes."""
    order, backwards, groups = follow_chains(pair_ends(graph.ends, np.ones(len(graph.xy), bool)))
    chain = np.empty(len(order), np.int64)
    chain[order] = expand(np.diff(groups))[0]
    entered = 2 * order + backwards
    nodes = graph.ends.ravel()[np.column_stack([entered[groups[:-1]], entered[groups[1:] - 1] ^ 1])]
    return chain, graph.lines.take(order, backwards).join(groups), nodes


def _arms(lines: Lines) -> tuple[Array, Array, Array]:
    """Give each end's tip, a point some way out along its line, and the heading to that point."""
    index, length = np.repeat(np.arange(len(lines)), 2), np.repeat(lines.length, 2)
    is_last = np.arange(len(index)) & 1

    def point(metres: Array) -> Array:
        return lines.interpolate(index, np.where(is_last, length - metres, metres))

    reaches = (0 * length, np.minimum(_HEADING_FROM_M, 0.1 * length), np.minimum(_HEADING_TO_M, 0.8 * length))
    tip, inner, outer = spread(point, reaches)
    return tip, outer, unit(outer - inner)


def _ends_at(junction: Array, wanted: Array, facing: Array | None = None) -> tuple[Array, Array]:
    """Pair each `wanted` junction with positions in the sorted `junction`; cap the pairs at a huge one."""
    counts = np.bincount(junction)
    row, rank = expand(np.minimum(counts[wanted], _MOST_TURNS))
    size, first = counts[wanted][row], offsets_of(counts)[wanted][row]
    if facing is not None:  # Keep the ends on the far side.
        rank = (facing[row] - first + (size - _MOST_TURNS) // 2 + rank) % size
    return row, first + rank


def _turns(ends: Array, tip: Array, outer: Array, heading: Array) -> Turns:
    """List the turns. A turn's angle includes the swerve to a road that is offset to one side."""
    junction = ends.ravel()
    order = anticlockwise(junction, heading)
    ranked, place = junction[order], np.empty_like(order)
    place[order] = np.arange(len(order))

    def out_of(part: slice) -> Turns:
        source, position = _ends_at(ranked, junction[part], place[part])
        source, target = source + part.start, order[position]
        source, target = source[source != target], target[source != target]
        chord = outer.take(target, axis=0) - outer.take(source, axis=0)
        degrees = angle_between(-heading.take(source, axis=0), chord)
        degrees += angle_between(chord, heading.take(target, axis=0))
        across = tip.take(target, axis=0) - tip.take(source, axis=0)
        return Turns(source, target, np.minimum(degrees, 180).round(4), np.hypot(*across.T))

    return Turns(*map(np.concatenate, zip(*spread(out_of, shares(len(order), 50_000)), strict=True)))


def _hosts(links: Lines, junction: Array, roads: Lines, ends: Array, outer: Array, stroke_m: Array) -> Array:
    """Give each line inside a junction the longest road in line with it, or else the longest there."""
    order = np.argsort(ends.ravel(), kind="stable")
    link, position = _ends_at(ends.ravel()[order], junction)
    end = order[position]
    towards = outer[end] - ((links.first + links.last) / 2)[link]
    in_line = np.abs(angle_between((links.last - links.first)[link], towards) - 90) > 70
    ranked = np.lexsort((-roads.length[end >> 1], -stroke_m[end >> 1], ~in_line, link))
    host: Array = end[ranked[run_starts(link[ranked])]] >> 1
    return host


def _near_border(graph: RoadGraph) -> Array:
    near = np.zeros(len(graph.xy), bool)
    if graph.footprint is not None:
        tips = graph.degree == 1
        near[tips] = ~shapely.contains_xy(graph.footprint.buffer(-_BORDER_M), graph.xy[tips])
    return near


@kernel
def _pair_greedily(source: Array, target: Array, count: int) -> Array:
    partner = np.full(count, -1)
    for k in range(len(source)):
        if partner[source[k]] < 0 and partner[target[k]] < 0:
            partner[source[k]], partner[target[k]] = target[k], source[k]
    return partner


@kernel
def _accumulate(sums: Array, fade: Array, following: Array) -> None:
    """Solve ``sums[i] += fade[i] * sums[following[i]]`` in place, from the far end of each walk back."""
    walk_of, path = np.full(len(fade), -1), np.empty(len(fade), np.int64)
    for start in range(len(fade)):
        steps, at = 0, start
        while at >= 0 and walk_of[at] < 0:
            walk_of[at], path[steps] = start, at
            steps, at = steps + 1, following[at]
        ring = at if at >= 0 and walk_of[at] == start else -1
        if ring >= 0:  # The walk has met itself: sum one lap, and the laps form a geometric series.
            left, at = fade[ring], following[ring]
            while at != ring:
                for column in range(sums.shape[1]):
                    sums[ring, column] += left * sums[at, column]
                left, at = left * fade[at], following[at]
            for column in range(sums.shape[1]):
                sums[ring, column] /= 1 - left
        for step in range(steps - 1, -1, -1):
            at = path[step]
            if at != ring and following[at] >= 0:
                for column in range(sums.shape[1]):
                    sums[at, column] += fade[at] * sums[following[at], column]
