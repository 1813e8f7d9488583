"""A graph seen as whole roads between junctions, and the loose ends from which repairs start."""

from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, unit
from roadgraph.core.crossings import near_overpass
from roadgraph.core.draft import Draft
from roadgraph.core.errors import InputError
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import follow_chains, label_components, pair_ends

#: An end this near the footprint's border is a road that leaves the scene, not a gap.
BORDER_M = 3.0
#: The most nodes that may lie round a typical dead end. Dense towns have a few hundred.
CROWD_LIMIT, _CROWD_M = 5000, 150.0
_ALL = slice(None)


def refuse_crowding(graph: RoadGraph, reach_m: float) -> None:
    """Refuse a graph so dense that work on what is near each dead end would grow with its square."""
    tips, side = graph.degree == 1, 2 * max(reach_m, _CROWD_M)
    if len(graph.xy) <= CROWD_LIMIT or not tips.any():
        return
    cells = pd.factorize(np.floor(graph.xy / side).view(complex)[:, 0])[0]
    if (crowd := np.bincount(cells)[cells[tips]].mean()) > CROWD_LIMIT:
        raise InputError(
            f"About {crowd:,.0f} nodes share a square of {side:g} m with each dead end, and the limit is "
            f"{CROWD_LIMIT:,}. Check that the graph is in metres, or the resolution that it was traced at."
        )


class Roads:
    """The chains of a graph's edges that run from junction or end to junction or end.

    A *tip* is a road's dead end away from the footprint's border. Arrays named ``tip_...`` have
    one row for each.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft, self.degree, self.crs = draft, draft.degree, draft.graph.crs
        #: The size of the pixels that the graph was traced from; 1 if it was not traced.
        self.pixel_m = float(draft.graph.meta.get("resolution_m") or 1.0)
        order, backwards, groups = follow_chains(pair_ends(draft.ends, np.ones(len(draft.xy), bool)))
        first, last = groups[:-1], groups[1:] - 1
        self.lines: Lines = draft.lines.take(order, backwards).join(groups)
        entry = 2 * order + backwards
        #: Each road's two nodes, as positions in the draft.
        self.ends: Array = draft.ends.ravel()[np.column_stack([entry[first], entry[last] ^ 1])]
        #: The road that each of the draft's edges is part of.
        self.road_of_edge: Array = np.empty(len(order), np.int64)
        self.road_of_edge[order] = np.repeat(np.arange(len(first)), np.diff(groups))
        self._order, self._backwards, self._groups = order, backwards, groups

        #: Whether each node is a dead end at the border.
        self.leaves: Array = np.zeros(len(draft.xy), bool)
        footprint, loose = draft.graph.footprint, np.flatnonzero(self.degree == 1)
        rings = [] if footprint is None else shapely.get_rings(shapely.get_parts(footprint))
        #: Finds the footprint's border, if there is one.
        self.border = LineIndex(Lines.from_shapely(rings))
        self.leaves[loose] = self.border.nearest(draft.xy[loose], max(BORDER_M, 1.5 * self.pixel_m)).line >= 0
        tips = np.flatnonzero(((self.degree == 1) & ~self.leaves)[self.ends])
        self.tip_road, self.tip_side = tips >> 1, tips & 1
        self.tip_node: Array = self.ends[self.tip_road, self.tip_side]
        self.tip_xy: Array = draft.xy[self.tip_node]
        #: The tip at each node, or -1.
        self.tip_at: Array = np.full(len(draft.xy), -1)
        self.tip_at[self.tip_node] = np.arange(len(self.tip_node))

    @cached_property
    def index(self) -> LineIndex:
        """Finds the roads near points."""
        return LineIndex(self.lines)

    @cached_property
    def piece(self) -> Array:
        """The connected piece of each road."""
        return label_components(self.draft.ends, len(self.degree))[self.ends[:, 0]]

    def behind(self, metres: float, tips: Array | slice = _ALL) -> Array:
        """Give the point on each tip's road that lies this far back from the tip."""
        road, side = self.tip_road[tips], self.tip_side[tips]
        return self.lines.interpolate(road, np.where(side, self.lines.length[road] - metres, metres))

    def heading(self, far_m: float, near_m: float = 0.0, tips: Array | slice = _ALL) -> Array:
        """Give each tip's outward direction, as the chord between two points behind it.

        On a road too short for that, it is the chord to the tip itself.
        """
        front = self.tip_xy[tips]
        if near_m:
            roomy = self.lines.length[self.tip_road[tips]] > 3 * near_m
            front = np.where(roomy[:, None], self.behind(near_m, tips), front)
        return unit(front - self.behind(far_m, tips))

    @cached_property
    def tip_heading(self) -> Array:
        """Each tip's outward direction. The last metres count for little, since skeletons hook there."""
        return unit(self.heading(15) + self.heading(20, 4) + self.heading(35, 4))

    def turn(self, road: Array, along: Array, span_m: float) -> tuple[Array, Array]:
        """Give the directions in which roads reach and leave these places, over `span_m` each."""
        before, here, after = (self.lines.interpolate(road, along + step) for step in (-span_m, 0, span_m))
        return unit(here - before), unit(after - here)

    def grade_separated(self, road: Array, along: Array) -> Array:
        """Mark the places on roads at which a new road would pass over or under."""
        length = self.draft.lines.length[self._order]
        stop = np.cumsum(length)
        place = (stop - length)[self._groups[road]] + along
        k = np.clip(np.searchsorted(stop, place), self._groups[road], self._groups[road + 1] - 1)
        return np.asarray(self.draft.tagged_apart(self._order[k]) | near_overpass(self.index, road, along))

    def mean_of(self, column: pd.Series | None) -> Array:
        """Average a numeric column of the draft's table over each road; NaN where it is not known."""
        if column is None or not pd.api.types.is_numeric_dtype(column):
            return np.full(len(self.lines), np.nan)
        values = column.to_numpy(float, na_value=np.nan)[self.draft.source]
        weight = np.where(np.isfinite(values), self.draft.lines.length, 0)
        total = np.bincount(self.road_of_edge, np.where(weight > 0, values, 0) * weight, len(self.lines))
        with np.errstate(invalid="ignore"):
            mean: Array = total / np.bincount(self.road_of_edge, weight, len(self.lines))
        return mean

    @cached_property
    def tip_flow(self) -> Array:
        """1 where one-way traffic runs into the tip, -1 where it runs out of it, and 0 if two-way."""
        k = self._groups[self.tip_road + self.tip_side] - self.tip_side
        oneway = self.draft.table["oneway"].to_numpy()[self.draft.source[self._order[k]]]
        flow: Array = oneway * np.where(self._backwards[k] == self.tip_side.astype(bool), -1, 1)
        return flow
