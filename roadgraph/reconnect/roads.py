"""A graph seen as whole roads between junctions, and the loose ends from which repairs start."""

from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, unit
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import follow_chains, label_components, pair_ends

#: An end this near the footprint's border is a road that leaves the scene, not a gap.
BORDER_M = 3.0


class Roads:
    """The chains of a graph's edges that run from junction or end to junction or end.

    A *tip* is a road's dead end away from the footprint's border. Arrays named ``tip_...`` have
    one row for each.
    """

    def __init__(self, graph: RoadGraph) -> None:
        self.graph = graph
        order, backwards, groups = follow_chains(pair_ends(graph.ends, np.ones(len(graph.xy), bool)))
        first, last = groups[:-1], groups[1:] - 1
        self.lines: Lines = graph.lines.take(order, backwards).join(groups)
        #: Each road's two nodes, as positions in the graph.
        self.ends: Array = np.column_stack(
            [graph.ends[order[first], backwards[first] * 1], graph.ends[order[last], ~backwards[last] * 1]]
        )
        #: The road that each of the graph's edges is part of.
        self.road_of_edge: Array = np.empty(len(order), np.int64)
        self.road_of_edge[order] = np.repeat(np.arange(len(first)), np.diff(groups))
        self._order, self._backwards, self._groups = order, backwards, groups

        #: Whether each node is a dead end at the border.
        self.leaves: Array = np.zeros(len(graph.xy), bool)
        if graph.footprint is not None and not graph.footprint.is_empty:
            loose = np.flatnonzero(graph.degree == 1)
            self.leaves[loose] = self.border_distance(graph.xy[loose]) <= max(BORDER_M, 1.5 * self.pixel_m)
        self.tip_road, self.tip_side = np.nonzero(((graph.degree == 1) & ~self.leaves)[self.ends])
        self.tip_node: Array = self.ends[self.tip_road, self.tip_side]
        self.tip_xy: Array = graph.xy[self.tip_node]
        #: The tip at each node, or -1.
        self.tip_at: Array = np.full(len(graph.xy), -1)
        self.tip_at[self.tip_node] = np.arange(len(self.tip_node))

    @property
    def pixel_m(self) -> float:
        """The size of the pixels that the graph was traced from; 1 if it was not traced."""
        return float(self.graph.meta.get("resolution_m") or 1.0)

    @cached_property
    def index(self) -> LineIndex:
        """Finds the roads near points."""
        return LineIndex(self.lines)

    @cached_property
    def tree(self) -> shapely.STRtree:
        """Finds the roads that lines may cross."""
        return shapely.STRtree(self.lines.to_shapely())

    @cached_property
    def piece(self) -> Array:
        """The connected piece of each road."""
        return label_components(self.graph.ends, len(self.graph.xy))[self.ends[:, 0]]

    def border_distance(self, xy: Array) -> Array:
        """Measure from points to the footprint's border; inf if there is no footprint."""
        footprint = self.graph.footprint
        rings = [] if footprint is None else shapely.get_rings(shapely.get_parts(footprint))
        return LineIndex(Lines.from_shapely(rings)).nearest(xy).distance

    def behind(self, metres: float) -> Array:
        """Give the point on each tip's road that lies this far back from the tip."""
        length = self.lines.length[self.tip_road]
        return self.lines.interpolate(self.tip_road, np.where(self.tip_side, length - metres, metres))

    def heading(self, far_m: float, near_m: float = 0.0) -> Array:
        """Give each tip's outward direction, as the chord between two points behind it.

        On a road too short for that, it is the chord to the tip itself.
        """
        roomy = self.lines.length[self.tip_road] > 3 * near_m
        return unit(np.where(roomy[:, None], self.behind(near_m), self.tip_xy) - self.behind(far_m))

    @cached_property
    def tip_heading(self) -> Array:
        """Each tip's outward direction. The last metres count for little, since skeletons hook there."""
        return unit(self.heading(15) + self.heading(20, 4) + self.heading(35, 4))

    def turn(self, road: Array, along: Array, span_m: float) -> tuple[Array, Array]:
        """Give the directions in which roads reach and leave these places, over `span_m` each."""
        before, here, after = (self.lines.interpolate(road, along + step) for step in (-span_m, 0, span_m))
        return unit(here - before), unit(after - here)

    def edge_at(self, road: Array, along: Array) -> tuple[Array, Array]:
        """Turn places on roads into the positions of the graph's edges, and metres along those."""
        length = self.graph.lines.length[self._order]
        stop = np.cumsum(length)
        place = (stop - length)[self._groups[road]] + along
        k = np.clip(np.searchsorted(stop, place), self._groups[road], self._groups[road + 1] - 1)
        left = stop[k] - place
        return self._order[k], np.where(self._backwards[k], left, length[k] - left)

    def mean_of(self, values: str | Array) -> Array:
        """Average a numeric column, or a value per edge, over each road; NaN where it is not known."""
        if isinstance(values, str):
            column = self.graph.edges.get(values)
            if column is None or not pd.api.types.is_numeric_dtype(column):
                return np.full(len(self.lines), np.nan)
            values = np.asarray(column.to_numpy(float, na_value=np.nan))
        weight = np.where(np.isfinite(values), self.graph.lines.length, 0)
        total = np.bincount(self.road_of_edge, np.where(weight > 0, values, 0) * weight, len(self.lines))
        with np.errstate(invalid="ignore"):
            mean: Array = total / np.bincount(self.road_of_edge, weight, len(self.lines))
        return mean

    @cached_property
    def tip_flow(self) -> Array:
        """1 where one-way traffic runs into the tip, -1 where it runs out of it, and 0 if two-way."""
        k = self._groups[self.tip_road + self.tip_side] - self.tip_side
        oneway = self.graph.edges["oneway"].to_numpy()[self._order[k]]
        flow: Array = oneway * np.where(self._backwards[k] == self.tip_side.astype(bool), -1, 1)
        return flow
