"""Context descriptors: each segment's place in the network. ``docs/descriptors.md`` defines them."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.graph import RoadGraph
from roadgraph.core.workers import spread, together, workers
from roadgraph.descriptors.betweenness import Traffic, leaves_town, simulate_traffic
from roadgraph.descriptors.blocks import dead_end_length
from roadgraph.descriptors.network import Network
from roadgraph.descriptors.shape import bends, straightness
from roadgraph.descriptors.surroundings import Neighbourhood, look_beside

Columns = dict[str, Array]

#: Describing and grading take about 3 kB an edge.
MAX_EDGES = 3_000_000
_AREA_RADII_M = {"200m": 200.0, "600m": 600.0, "2km": 2000.0}
_MINOR_STROKE_M = 500.0
_ISLAND_M2 = 1200.0
_THREADED_EDGES = 4000


def workers_for(graph: RoadGraph) -> AbstractContextManager[None]:
    """Hold a small graph's work to one thread, and refuse a graph that is too large."""
    if (count := len(graph.ends)) > MAX_EDGES:
        raise InputError(
            f"{count:,} edges is more than the {MAX_EDGES:,} described or graded at once; clip the graph."
        )
    return workers(1 if count < _THREADED_EDGES else None)


class Context:
    """The measures of a graph that has at least one edge.

    Attributes
    ----------
    table
        Every context descriptor, with a row per segment of `network`.
    beside
        Parallel roads and flyovers.
    route
        For each segment end, the end by which most of its traffic goes on.
    """

    def __init__(self, graph: RoadGraph) -> None:
        with workers_for(graph):
            self.network = network = Network.of(graph)
            self.stroke_m = network.stroke_sum(network.length)
            self.table = self._measure()

    def _measure(self) -> pd.DataFrame:
        """Work in stages, each of jobs that need only the stages before, with the longest first."""
        network = self.network
        self.beside, (traffic, self.route), (self.nearby, density), shape, leaves = together(
            partial(look_beside, network),
            self._plain_traffic,
            self._density,
            partial(bends, network.lines),
            partial(leaves_town, network),
        )
        dead_end = dead_end_length(network.ends, network.length, network.at_border)
        averaged, strokes, *plain, segments = together(
            lambda: self._averaged(self._rates(shape[0], shape[1], dead_end)),
            self._strokes,
            *(partial(self._traffic_columns, *each) for each in traffic.items()),
            lambda: self._segments(shape[0], dead_end) | self._blocks(),
        )
        informed = self._informed_traffic(averaged, density["density_600m"], leaves)
        last = spread(lambda each: self._traffic_columns(*each), informed.items())
        parts = [segments, density, strokes, averaged, *plain, *last]
        columns = {name: values for part in parts for name, values in part.items()}
        table = np.empty((len(columns), len(network)), np.float32)
        spread(lambda pair: np.copyto(*pair), zip(table, columns.values(), strict=True))
        return pd.DataFrame(table.T, columns=list(columns), copy=False)

    def _plain_traffic(self) -> tuple[dict[str, Traffic], Array]:
        network = self.network
        traffic = {f"{km}km": simulate_traffic(network, 1000 * km) for km in (1, 4, 15)}
        turning = network.turns.both_ways(traffic["4km"].turning + traffic["15km"].turning)
        return traffic, network.best_turn(turning.astype(np.float32))  # Rounded, so that equal streams tie.

    def _density(self) -> tuple[dict[str, Neighbourhood], Columns]:
        nearby = {name: Neighbourhood(self.network, radius) for name, radius in _AREA_RADII_M.items()}
        columns = {f"density_{name}": each.density() for name, each in nearby.items()}
        return nearby, columns | {"in_view": nearby["2km"].in_view()}

    def _segments(self, turning: Array, dead_end: Array) -> Columns:
        network = self.network
        return {
            "segment_m": network.length,
            "segment_straightness": straightness(network.lines),
            "segment_curvature": 1000 * turning / network.length,
            "arms_min": np.minimum(*network.degree.T),
            "arms_max": np.maximum(*network.degree.T),
            "dead_end_m": dead_end,
            "parallel_share": self.beside.parallel_share,
            "parallel_gap_m": self.beside.parallel_gap,
        }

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
        side, exits = network.side_max(stroke_m), network.at_border[network.ends]
        leads_to = network.at_stroke_ends(np.where(exits, np.nan, side))
        columns = {
            "stroke_m": stroke_m,
            "stroke_rank": network.rank(stroke_m),
            "stroke_relative": stroke_m / np.exp(self.nearby["600m"].mean(np.log(stroke_m))[:, 0]),
            "stroke_exits": network.stroke_sum(exits.sum(axis=1)),
            "side_stroke_m": side.max(axis=1),
            "parallel_stroke_m": self.beside.twin_mean(network, stroke_m),
            "leads_to_min_m": leads_to[:, 0],
            "leads_to_max_m": leads_to[:, 1],
        }
        gentle = network.best_turn(20 - network.turns.degrees)
        for name, onward in (("gentle", gentle), ("route", self.route)):
            ahead = 5000 * network.along(np.empty((len(network), 0)), 5000, onward)[1][..., 0]
            columns |= {f"{name}_min_m": ahead.min(axis=1), f"{name}_max_m": ahead.max(axis=1)}
        columns["gentle_rank"] = network.rank(columns["gentle_max_m"])
        for name, (scale, onward) in self._stretches().items():
            sums, weights = network.along(network.middle - network.middle[0], scale, onward)
            ahead, behind = (sums / weights).swapaxes(0, 1)
            columns[name.format("span")] = (np.hypot(*(ahead - behind).T) / (2 * scale)).round(6)
        return columns

    def _stretches(self) -> dict[str, tuple[float, Array]]:
        """Name the three stretches of road that are averaged over, with their scales and ways onward."""
        partner = self.network.partner
        return {"{}_300m": (300, partner), "{}_2km": (2000, partner), "route_{}": (1500, self.route)}

    def _rates(self, turning: Array, sharpest: Array, dead_end: Array) -> Columns:
        """Count what a driver passes on each segment, per km. A junction's two sides share its count."""
        network, turns = self.network, self.network.turns
        source, side = turns.source, turns.target >> 1
        is_side = turns.target != network.partner[source]
        acute, stops = np.abs(turns.degrees - 90) > 55, network.partner[turns.target] < 0
        area, perimeter = network.block_area, network.block_perimeter

        def side_roads(weight: Array) -> Array:
            return np.bincount(source >> 1, is_side * weight, len(network)) / 2

        counts = {
            "junctions": (network.degree > 2).mean(axis=1),
            "side_roads": side_roads(~acute & stops),
            "crossings": side_roads(~acute & ~stops) / 2,
            "ramps": side_roads(acute),
            "minor_roads": side_roads(~acute & (self.stroke_m[side] < _MINOR_STROKE_M)),
            "cul_de_sacs": side_roads(dead_end[side] > 0),
            "feeders": side_roads(stops * np.minimum(self.stroke_m[side], 3000) / 1000),
            "roundabouts": network.is_roundabout[network.ends].mean(axis=1),
            "junction_size": np.minimum(network.junction_m, 100)[network.ends].mean(axis=1),
            "islands": ((area > 1) & (area < _ISLAND_M2)).any(axis=1),
            "flyovers": self.beside.flyovers,
            "turning": turning,
            "sharp_bends": sharpest > 25,
            "kinks": np.bincount(source >> 1, ~is_side * turns.degrees, len(network)) / 2,
        }
        rates: Columns = {name: 1000 * count / network.length for name, count in counts.items()}
        return rates | {
            "parallel": self.beside.parallel_share,
            "narrow_blocks": np.max((area > 1) & (2 * area < 25 * perimeter), axis=1),
        }

    def _averaged(self, rates: Columns) -> Columns:
        """Average the rates along the road and over its surroundings, and set the one against the other."""
        columns: Columns = {}

        def add(pattern: str, names: Iterable[str], means: Array) -> None:
            columns.update({pattern.format(name): mean for name, mean in zip(names, means.T, strict=True)})

        def stack(names: Iterable[str]) -> Array:
            return np.column_stack([rates[name] for name in names])

        for pattern, (scale, onward) in self._stretches().items():
            add(pattern, rates, self.network.along_mean(stack(rates), scale, onward))
        close = ("junctions", "ramps", "flyovers", "parallel")
        add("area_{}", close, self.nearby["200m"].mean(stack(close)))
        wide = ("junctions", "side_roads", "minor_roads", "turning", "parallel")
        add("district_{}", wide, self.nearby["2km"].mean(stack(wide)))
        for name in wide[:-1]:
            columns[f"relative_{name}"] = (columns[f"{name}_2km"] + 1) / (columns[f"district_{name}"] + 1)
        return columns

    def _informed_traffic(self, columns: Columns, density: Array, leaves: Array) -> dict[str, Traffic]:
        """Route trips at speeds that suit each road's shape, and between built-up places and the outside."""
        network = self.network
        pace = (1 + columns["turning_300m"].clip(0, 600) / 400) * (
            1 + columns["junctions_300m"].clip(0, 15) / 20
        )
        pace *= (1 - 0.3 * columns["parallel_300m"]) / 3.75
        built_up = np.minimum(network.length, 150) * np.clip(density / 7, 0.15, 2)
        outside = 4 * np.minimum(self.stroke_m, 5000) * leaves
        return {
            "easy": simulate_traffic(network, 3200, pace=pace),
            "region": simulate_traffic(network, 40_000, demand=built_up + outside),
        }

    def _traffic_columns(self, label: str, traffic: Traffic) -> Columns:
        """Describe traffic on each segment, along its road, and against the roads round it."""
        network = self.network
        trips = traffic.trips + 0.01
        both = trips + self.beside.twin_mean(network, trips)
        road = np.exp(network.along_mean(np.log(both), 800)[:, 0])
        near, square = self.nearby["600m"].mean(np.column_stack([both, both**2])).T
        far = self.nearby["2km"].mean(both)[:, 0]
        return {
            f"betweenness_{label}": traffic.trips,
            f"reach_{label}": traffic.reach,
            f"road_betweenness_{label}": road,
            f"betweenness_rank_{label}": network.rank(road),
            f"stroke_betweenness_{label}": network.stroke_mean(both) / far,
            f"relative_betweenness_{label}": road / far,
            f"dominance_{label}": both * near / square,
        }
