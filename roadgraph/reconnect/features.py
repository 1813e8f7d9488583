"""What the scorer knows about a possible link, and about a road that may be false.

No tag and no name of a source is among the features. Whether a graph is broken is read from the
graph itself, by how many of the dead ends nearby face each other or belong to loose pieces.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from roadgraph.core.arrays import Array, unit
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.paths import Arcs, build_arcs, dijkstra, new_search
from roadgraph.raster.evidence import Evidence
from roadgraph.reconnect.links import Links, angle_between, rank_within
from roadgraph.reconnect.roads import Roads

#: A longer way round between a link's ends counts as none.
DETOUR_LIMIT_M = 600.0
_LARGE_PIECE_M = 2000.0
_STATIONS = np.linspace(0.05, 0.95, 10)
Columns = dict[str, Array]


class Describer:
    """Measures links and roads of one graph, working out once what they share."""

    def __init__(self, roads: Roads, evidence: Evidence | None) -> None:
        self.roads, self.evidence = roads, evidence
        self.arcs = build_arcs(roads.ends, len(roads.graph.xy))
        self.headings = [roads.tip_heading, roads.heading(8), roads.heading(60, 6)]

    @cached_property
    def of_road(self) -> Columns:
        """Facts about every road."""
        roads, lines = self.roads, self.roads.lines
        width, support = roads.mean_of("width_m"), roads.mean_of("support")
        known = np.isfinite(width)
        usual = np.average(width[known], weights=lines.length[known] + 1e-9) if known.any() else 1.0
        return {
            "length": np.minimum(lines.length, 400),
            "straightness": np.hypot(*(lines.last - lines.first).T) / np.maximum(lines.length, 1e-9),
            "tips": (roads.tip_at[roads.ends] >= 0).sum(axis=1),
            "piece_m": np.bincount(roads.piece, lines.length)[roads.piece].clip(max=_LARGE_PIECE_M),
            "piece_leaves": np.bincount(roads.piece, roads.leaves[roads.ends].sum(axis=1))[roads.piece] > 0,
            "width": width / max(usual, 1e-9),
            "support": support,
            "repaired": roads.mean_of(np.asarray(roads.graph.edges["origin"] == "repair", float)),
        }

    @cached_property
    def of_tip(self) -> Columns:
        """Facts about every tip, its road and its neighbourhood."""
        roads, xy, heading = self.roads, self.roads.tip_xy, self.roads.tip_heading
        columns = {name: values[roads.tip_road] for name, values in self.of_road.items()}
        distance, near = (part[:, 1:] for part in KDTree(xy).query(xy, 33))
        real = np.isfinite(distance)
        near = np.where(real, near, 0)
        towards = unit(xy[near[:, :3]] - xy[:, None])
        aims = np.maximum(
            angle_between(heading[:, None], towards), angle_between(heading[near[:, :3]], -towards)
        )
        facing = ((aims < 0.45) & (distance[:, :3] < 45)).any(axis=1)
        loose = columns["piece_m"] < 300
        for name, flag in (("facing", facing), ("loose", loose), ("repaired", columns["repaired"] > 0)):
            for count in (6, 32):
                share = (flag[near[:, :count]] & real[:, :count]).sum(axis=1)
                columns[f"near{count}_{name}"] = (share + flag) / (real[:, :count].sum(axis=1) + 1)
        return (
            columns
            | self._taper()
            | {
                "to_tip_1": distance[:, 0].clip(max=400),
                "to_tip_4": distance[:, 3].clip(max=400),
                "hook": angle_between(self.headings[1], heading),
                "bend": angle_between(self.headings[2], heading),
                "to_border": roads.border_distance(xy).clip(max=60),
            }
        )

    def _sample(self, xy: Array) -> Array:
        if self.evidence is None:
            return np.full(xy.shape[:-1], np.nan, np.float32)
        return np.nan_to_num(self.evidence.sample(xy.reshape(-1, 2), self.roads.graph.crs)).reshape(
            xy.shape[:-1]
        )

    def _taper(self) -> Columns:
        """Measure how evidence fades at each tip: a real dead end tends to stop more bluntly than a gap."""
        roads = self.roads
        places = [roads.tip_xy + 6 * roads.tip_heading, roads.tip_xy, roads.behind(7), roads.behind(20)]
        across = (roads.tip_heading[:, ::-1] * [-1, 1])[:, None, None] * np.arange(-7, 8)[:, None]
        values = self._sample(np.stack(places, axis=1)[:, :, None] + across)
        mass, peak = values.sum(axis=2), values[:, :, 5:10].max(axis=2)
        return {
            "taper_0": (mass[:, 1] + 0.5) / (mass[:, 3] + 0.5),
            "taper_7": (mass[:, 2] + 0.5) / (mass[:, 3] + 0.5),
            "peak_ahead": peak[:, 0],
            "peak_7": peak[:, 2],
            "peak_20": peak[:, 3],
            "soft": np.where(np.isnan(mass[:, 0]), np.nan, ((values > 0) & (values < 1)).any(axis=(1, 2))),
        }

    def links(self, links: Links) -> pd.DataFrame:
        """Describe links, which must hold all those of each of their tips."""
        roads, lines = self.roads, links.lines
        other = links.other_tip(roads)
        columns = self._shape(links, other) | self._landing(links) | self._evidence_along(lines)
        columns |= {f"own_{name}": values[links.tip] for name, values in self.of_tip.items()}
        columns |= {f"their_{name}": values[links.road] for name, values in self.of_road.items()}
        for name in ("hook", "taper_0", "taper_7", "peak_7"):
            columns[f"their_{name}"] = np.where(other >= 0, self.of_tip[name][other], np.nan)

        order = np.argsort(links.tip, kind="stable")
        detour = np.empty(len(links))
        to_ends = np.column_stack([links.along, roads.lines.length[links.road] - links.along])[order]
        weight = roads.lines.length[self.arcs.edge]
        detour[order] = _detours(
            self.arcs, weight, roads.tip_node[links.tip[order]], roads.ends[links.road[order]], to_ends
        )
        columns["detour_m"] = detour.clip(max=DETOUR_LIMIT_M)
        columns["detour_ratio"] = np.where(detour < DETOUR_LIMIT_M, detour / (lines.length + 5), 150)
        columns["joins_pieces"] = roads.piece[roads.tip_road[links.tip]] != roads.piece[links.road]
        columns["smaller_piece_m"] = np.minimum(columns["own_piece_m"], columns["their_piece_m"])

        # How each link stands among its tip's other choices.
        cost = lines.length * (1 + 3 * columns["aim"] + np.nan_to_num(columns["their_aim"], nan=0.6)) + 5
        columns["rank"] = rank_within(links.tip, cost)
        for name, values in (("cost", cost), ("length", lines.length), ("doubt", 1.01 - columns["mean"])):
            least = np.full(len(roads.tip_xy), np.inf)
            np.fmin.at(least, links.tip, values)
            columns[f"{name}_over_least"] = values / least[links.tip]
        return pd.DataFrame(columns, dtype=np.float32)

    def _shape(self, links: Links, other: Array) -> Columns:
        lines = links.lines
        chord = lines.last - lines.first
        span, direction = np.hypot(*chord.T), unit(chord)
        columns = {
            "kind": links.kind,
            "length": lines.length,
            "winding": lines.length / np.maximum(span, 1e-9),
        }
        leaving, arriving = lines.headings(8).transpose(1, 0, 2)
        for name, heading in zip(("aim", "aim_short", "aim_long"), self.headings, strict=True):
            columns[name] = angle_between(heading[links.tip], direction)
            columns[f"their_{name}"] = np.where(other >= 0, angle_between(heading[other], -direction), np.nan)
        ours, theirs = self.headings[0][links.tip], self.headings[0][other]
        return columns | {
            "offset": span * np.sin(np.minimum(columns["aim"], columns["aim_long"]).clip(max=np.pi / 2)),
            "their_offset": span
            * np.sin(np.minimum(columns["their_aim"], columns["their_aim_long"]).clip(max=np.pi / 2)),
            "turn": np.where(other >= 0, angle_between(ours, -theirs), np.nan),
            "kink": angle_between(ours, leaving),
            "their_kink": np.where(other >= 0, angle_between(theirs, arriving), np.nan),
        }

    def _landing(self, links: Links) -> Columns:
        """Measure where each link arrives, and what it passes on the way."""
        roads, lines, node = self.roads, links.lines, links.node(self.roads)
        travel = -lines.headings(25)[:, 1]
        before, after = roads.turn(links.road, links.along, 15)
        arms = np.column_stack([(-before * travel).sum(axis=1), (after * travel).sum(axis=1)])
        most, least = arms.max(axis=1), arms.min(axis=1)
        at = np.flatnonzero(node >= 0)
        outward = roads.lines.headings(20)[self.arcs.edge, ~self.arcs.forward * 1]
        most[at], least[at] = _arm_cosines(self.arcs.indptr, outward, node[at], travel[at])

        to_end = np.minimum(links.along, roads.lines.length[links.road] - links.along)
        nearer = roads.ends[links.road, (links.along > to_end) * 1]
        index = np.arange(len(links))[:, None]
        stations = lines.interpolate(index, lines.length[:, None] * [0.25, 0.5, 0.75])
        clear = roads.index.nearest(stations, 30).distance.clip(max=30).reshape(-1, 3)
        room = (lines.length[:, None] * [0.25, 0.5, 0.25]).clip(1e-9, 30)
        return {
            "degree": np.where(node >= 0, roads.graph.degree[node], 2),
            "carries_on": most,
            "doubles_back": least,
            "their_bend": np.where(node >= 0, np.nan, angle_between(before, after)),
            "to_node": to_end.clip(max=60),
            "near_degree": roads.graph.degree[nearer],
            "clearance": clear[:, 1],
            "clearance_share": (clear / room).min(axis=1),
        }

    def _evidence_along(self, lines: Lines) -> Columns:
        if self.evidence is None:
            centre = near = left = right = np.full((len(lines), len(_STATIONS)), np.nan, np.float32)
        else:
            index, along = np.arange(len(lines))[:, None], lines.length[:, None] * _STATIONS
            xy, normal = lines.interpolate(index, along), lines.tangent(index, along)[:, ::-1] * [-1, 1]
            offsets = np.array([0, -2.5, 2.5, -7, 7])[:, None, None]
            values = self._sample(xy + offsets * normal).reshape(5, len(lines), len(_STATIONS))
            centre, near, left, right = values[0], values[:3].max(axis=0), values[3], values[4]
        middle, ordered = slice(2, -2), np.sort(near, axis=1)
        return {
            "mean": centre.mean(axis=1),
            "middle": centre[:, middle].mean(axis=1),
            "least": ordered[:, 0],
            "low": ordered[:, 2],
            "middle_most": near[:, middle].max(axis=1),
            "dark_m": (1 - np.sqrt(near)).mean(axis=1) * lines.length,
            "centred": np.log((centre + 0.01) / (near + 0.01)).mean(axis=1),
            "ridge": np.log((centre + 0.01) / (np.maximum(left, right) + 0.01))[:, :-2].mean(axis=1),
        }

    def dead_ends(self, link_chance: Array) -> tuple[Array, pd.DataFrame]:
        """Give the roads that have a tip, and describe them. `link_chance` is each tip's best confidence."""
        roads = self.roads
        road, tip = np.unique(roads.tip_road, return_index=True)
        columns = {name: values[tip] for name, values in self.of_tip.items()}
        columns["link_chance"] = np.zeros(len(road))
        np.maximum.at(columns["link_chance"], np.searchsorted(road, roads.tip_road), link_chance)
        columns |= self._evidence_along(roads.lines.take(road))
        near = roads.index.within(roads.lines.interpolate(road, roads.lines.length[road] / 2), 80)
        other = np.flatnonzero((near.line != road[near.point]) & (self.of_road["piece_m"][near.line] > 300))
        other = other[rank_within(near.point[other], near.distance[other]) == 0]
        point, beside = near.point[other], roads.lines.tangent(near.line[other], near.along[other])
        columns["to_network"], columns["parallel"] = np.full(len(road), 80.0), np.full(len(road), np.nan)
        columns["to_network"][point] = near.distance[other]
        columns["parallel"][point] = np.abs((beside * roads.tip_heading[tip[point]]).sum(axis=1))
        columns["root_degree"] = roads.graph.degree[roads.ends[road]].max(axis=1)
        return road, pd.DataFrame(columns, dtype=np.float32)


@kernel
def _detours(arcs: Arcs, weight: Array, source: Array, ends: Array, to_ends: Array) -> Array:
    """Measure by road from each source, listed in runs, to a place between two ends."""
    search, detour = new_search(arcs), np.empty(len(source))
    for k in range(len(source)):
        if k == 0 or source[k] != source[k - 1]:
            dijkstra(arcs, weight, source[k : k + 1].copy(), np.zeros(1), DETOUR_LIMIT_M, search)
        detour[k] = min(search.cost[ends[k, 0]] + to_ends[k, 0], search.cost[ends[k, 1]] + to_ends[k, 1])
    return detour


@kernel
def _arm_cosines(indptr: Array, outward: Array, node: Array, travel: Array) -> tuple[Array, Array]:
    """Give the greatest and least cosine between each direction of travel and the arms of its node."""
    most, least = np.full(len(node), -1.0), np.ones(len(node))
    for k in range(len(node)):
        for arc in range(indptr[node[k]], indptr[node[k] + 1]):
            cosine = outward[arc, 0] * travel[k, 0] + outward[arc, 1] * travel[k, 1]
            most[k], least[k] = max(most[k], cosine), min(least[k], cosine)
    return most, least
