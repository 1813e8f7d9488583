"""Context descriptors: each segment's place in the network. ``docs/descriptors.md`` defines them."""

from functools import cached_property

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.betweenness import Traffic, simulate_traffic
from roadgraph.descriptors.blocks import dead_end_length
from roadgraph.descriptors.network import Network
from roadgraph.descriptors.shape import bends, straightness
from roadgraph.descriptors.surroundings import Beside, Neighbourhood, look_beside

Columns = dict[str, Array]

_TRIP_RADII_M = {"1km": 1000.0, "4km": 4000.0, "15km": 15000.0}
_AREA_RADII_M = {"200m": 200.0, "600m": 600.0, "2km": 2000.0}
_ROAD_SCALES_M = {"300m": 300.0, "2km": 2000.0}
_MINOR_STROKE_M = 500.0


class Context:
    """The measures of one graph, each worked out once and when first asked for."""

    def __init__(self, graph: RoadGraph) -> None:
        self.network = Network.of(graph)
        self.nearby = {name: Neighbourhood(self.network, radius) for name, radius in _AREA_RADII_M.items()}

    @cached_property
    def beside(self) -> Beside:
        """Parallel roads and flyovers."""
        return look_beside(self.network)

    @cached_property
    def traffic(self) -> dict[str, Traffic]:
        """Betweenness at each radius."""
        return {name: simulate_traffic(self.network, radius) for name, radius in _TRIP_RADII_M.items()}

    @cached_property
    def route(self) -> Array:
        """For each segment end, the end by which most of its traffic goes on."""
        return self.network.best_turn(self.traffic["4km"].turning + self.traffic["15km"].turning)

    @cached_property
    def stroke_m(self) -> Array:
        """The length of each segment's stroke."""
        return self.network.stroke_sum(self.network.length)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every context descriptor, with a row per segment."""
        network = self.network
        turning, sharpest, _ = bends(network.lines)
        dead_end = dead_end_length(network.ends, network.length, network.at_border)
        columns = {
            "segment_m": network.length,
            "segment_straightness": straightness(network.lines),
            "segment_curvature": 1000 * turning / network.length,
            "arms_min": network.degree.min(axis=1),
            "arms_max": network.degree.max(axis=1),
            "dead_end_m": dead_end,
            "parallel_share": self.beside.parallel_share,
            "parallel_gap_m": self.beside.parallel_gap,
            **self._blocks(),
            **{f"density_{name}": area.density() for name, area in self.nearby.items()},
            "in_view": self.nearby["2km"].in_view(),
            **self._strokes(),
            **self._along_the_road(turning, sharpest, dead_end),
            **self._betweenness(),
        }
        return pd.DataFrame(columns, dtype=np.float32)

    def _blocks(self) -> Columns:
        area, perimeter = self.network.block_area, self.network.block_perimeter
        enclosed = area > 1
        hectares = np.where(enclosed, area / 1e4, np.nan)
        width = np.where(enclosed, 2 * area / np.maximum(perimeter, 1), np.nan)
        return {
            "block_min_ha": np.fmin(*hectares.T),
            "block_max_ha": np.maximum(*hectares.T),
            "block_width_min_m": np.fmin(*width.T),
            "block_width_max_m": np.maximum(*width.T),
        }

    def _strokes(self) -> Columns:
        network, stroke_m = self.network, self.stroke_m
        gentle = network.best_turn(20 - network.turns.degrees)
        runs = {"gentle": gentle, "route": self.route}
        side = network.side_max(stroke_m)
        leads_to = network.at_stroke_ends(np.where(network.at_border[network.ends], np.inf, side))
        leads_to[np.isinf(leads_to)] = np.nan
        columns = {
            "stroke_m": stroke_m,
            "stroke_relative": stroke_m / np.exp(self.nearby["600m"].mean(np.log(stroke_m))[:, 0]),
            "stroke_exits": network.stroke_sum(network.at_border[network.ends].sum(axis=1)),
            "side_stroke_m": side.max(axis=1),
            "parallel_stroke_m": self.beside.twin_mean(network, stroke_m),
            "leads_to_min_m": leads_to[:, 0],
            "leads_to_max_m": leads_to[:, 1],
        }
        for name, onward in runs.items():
            ahead = 5000 * network.along(np.empty((len(network), 0)), 5000, onward)[1][..., 0]
            columns |= {f"{name}_min_m": ahead.min(axis=1), f"{name}_max_m": ahead.max(axis=1)}
        return columns

    def _along_the_road(self, turning: Array, sharpest: Array, dead_end: Array) -> Columns:
        """Count what a driver passes per km, near this segment and over a longer stretch."""
        network, turns = self.network, self.network.turns
        source, side = turns.source, turns.target >> 1
        is_side = turns.target != network.partner[source]
        acute, stops = np.abs(turns.degrees - 90) > 55, network.partner[turns.target] < 0

        def per_segment(marked: Array) -> Array:
            return np.bincount(source >> 1, is_side * marked, len(network)) / 2

        counts = {
            "junctions": (network.degree > 2).sum(axis=1) / 2,
            "side_roads": per_segment(~acute & stops),
            "crossings": per_segment(~acute & ~stops) / 2,
            "ramps": per_segment(acute),
            "minor_roads": per_segment(~acute & (self.stroke_m[side] < _MINOR_STROKE_M)),
            "cul_de_sacs": per_segment(dead_end[side] > 0),
            "feeders": per_segment(stops * np.minimum(self.stroke_m[side], 3000) / 1000),
            "flyovers": self.beside.flyovers,
            "turning": turning,
            "sharp_bends": sharpest > 25,
            "kinks": np.bincount(source >> 1, ~is_side * turns.degrees, len(network)) / 2,
        }
        values = {name: 1000 * count / network.length for name, count in counts.items()}
        values["parallel"] = self.beside.parallel_share
        values["narrow_blocks"] = (np.abs(2 * network.block_area) < 25 * network.block_perimeter).any(axis=1)
        stacked = np.column_stack(list(values.values()))
        columns = {}
        for scale, metres in _ROAD_SCALES_M.items():
            means = network.along_mean(stacked, metres)
            columns |= {f"{name}_{scale}": mean for name, mean in zip(values, means.T, strict=True)}
        means = network.along_mean(stacked, 1500, self.route)
        columns |= {f"route_{name}": mean for name, mean in zip(values, means.T, strict=True)}
        around = self.nearby["200m"].mean(stacked[:, [0, 3, 7, 11]])
        columns |= {
            f"area_{name}": mean
            for name, mean in zip(["junctions", "ramps", "flyovers", "parallel"], around.T, strict=True)
        }
        means = self.nearby["2km"].mean(stacked[:, [0, 8, 11]])
        columns |= {
            f"district_{name}": mean
            for name, mean in zip(["junctions", "turning", "parallel"], means.T, strict=True)
        }
        return columns

    def _betweenness(self) -> Columns:
        columns = {}
        for radius, traffic in self.traffic.items():
            columns |= self.traffic_columns(traffic, radius)
        return columns

    def traffic_columns(self, traffic: Traffic, label: str) -> Columns:
        """Describe traffic on each segment, along its road, and against the roads round it."""
        network = self.network
        trips = traffic.trips + 0.01
        both = trips + self.beside.twin_mean(network, trips)
        road = np.exp(network.along_mean(np.log(both), 800)[:, 0])
        powers = np.column_stack([both, both**2])
        near, far = self.nearby["600m"].mean(powers), self.nearby["2km"].mean(powers)
        return {
            f"betweenness_{label}": traffic.trips,
            f"reach_{label}": traffic.reach,
            f"road_betweenness_{label}": road,
            f"stroke_betweenness_{label}": network.stroke_mean(both) / far[:, 0],
            f"relative_betweenness_{label}": road / far[:, 0],
            f"dominance_{label}": both * near[:, 0] / near[:, 1],
            f"side_betweenness_{label}": network.side_max(trips).max(axis=1) / trips,
        }
