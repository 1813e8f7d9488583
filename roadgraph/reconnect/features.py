"""What the scorer knows about a possible link, and about a road that may be false.

No tag and no name of a source is among the features. Whether a graph is broken is read from the
graph itself, by how many of the dead ends nearby face each other or belong to loose pieces.
"""

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array, expand, unit
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.paths import Arcs, build_arcs, dijkstra, new_search
from roadgraph.core.workers import together
from roadgraph.raster.evidence import Evidence
from roadgraph.reconnect.candidates import find_targets
from roadgraph.reconnect.links import Links, angle_between, dot, rank_within
from roadgraph.reconnect.roads import Roads

#: A longer way round between a link's ends counts as none.
DETOUR_LIMIT_M = 600.0
_LARGE_PIECE_M = 2000.0
_STATIONS = np.linspace(0.05, 0.95, 10)
_OF_TAPER = ("taper_0", "taper_7", "peak_ahead", "peak_7", "peak_20", "soft")
_OF_EVIDENCE = ("mean", "middle", "least", "low", "middle_most", "dark_m", "centred", "ridge")
Columns = dict[str, Array]


class Describer:
    """Measures links and roads of one graph, working out once what they share. Threads may share one."""

    def __init__(self, roads: Roads) -> None:
        self.roads = roads
        self.targets = find_targets(roads)
        _, self.of_road, self._arcs, self._headings = together(
            lambda: roads.index,
            self._of_roads,
            lambda: build_arcs(roads.ends, len(roads.degree)),
            lambda: [roads.tip_heading, roads.heading(8), roads.heading(60, 6)],
        )
        self._arc_length = roads.lines.length[self._arcs.edge]

    def _of_roads(self) -> Columns:
        roads, lines, table = self.roads, self.roads.lines, self.roads.draft.table
        width, support = roads.mean_of(table.get("width_m")), roads.mean_of(table.get("support"))
        known, leaving = np.isfinite(width), roads.leaves[roads.ends]
        usual = np.average(width[known], weights=lines.length[known] + 1e-9) if known.any() else 1.0
        return {
            "length": np.minimum(lines.length, 400),
            "straightness": np.hypot(*(lines.last - lines.first).T) / np.maximum(lines.length, 1e-9),
            "tips": np.bincount(roads.tip_road, minlength=len(lines)),
            "piece_m": np.bincount(roads.piece, lines.length)[roads.piece].clip(max=_LARGE_PIECE_M),
            "piece_leaves": np.bincount(roads.piece, leaving[:, 0] | leaving[:, 1])[roads.piece] > 0,
            "width": width / max(usual, 1e-9),
            "support": support,
            "repaired": roads.mean_of(table["origin"].eq("repair")),
        }

    def _of_tips(self, tips: Array, evidence: Evidence | None) -> Columns:
        """Measure tips, their roads and their neighbourhoods."""
        roads, xy = self.roads, self.roads.tip_xy[tips]
        columns = {name: values[roads.tip_road[tips]] for name, values in self.of_road.items()}
        distance, near = self.targets.tips.query(xy, 33)
        real = np.isfinite(distance)
        near = np.where(real, near, 0)  # Each tip is the first of its own neighbours.
        facing = np.zeros(len(roads.tip_xy), bool)
        facing[near] = True
        facing[facing] = self._facing(np.flatnonzero(facing))
        loose, repaired = (
            self.of_road["piece_m"][roads.tip_road] < 300,
            self.of_road["repaired"][roads.tip_road] > 0,
        )
        for name, flag in (("facing", facing), ("loose", loose), ("repaired", repaired)):
            flagged = flag[near] & real
            for count in (6, 32):
                columns[f"near{count}_{name}"] = flagged[:, : count + 1].sum(axis=1) / min(
                    count + 1, len(flag)
                )
        return (
            columns
            | self._taper(tips, evidence)
            | {
                "to_tip_1": distance[:, 1].clip(max=400),
                "to_tip_4": distance[:, 4].clip(max=400),
                "hook": self._hook(tips),
                "bend": angle_between(self._headings[2][tips], roads.tip_heading[tips]),
                "to_border": roads.border.nearest(xy, 60).distance.clip(max=60),
            }
        )

    def _hook(self, tips: Array) -> Array:
        return angle_between(self._headings[1][tips], self._headings[0][tips])

    def _facing(self, tips: Array) -> Array:
        """Mark the tips that face one of their three nearest."""
        xy, heading = self.roads.tip_xy, self.roads.tip_heading
        distance, near = self.targets.tips.query(xy[tips], [2, 3, 4], distance_upper_bound=45)
        which, other = np.nonzero(distance < 45)[0], near[distance < 45]
        towards = unit(xy[other] - xy[tips[which]])
        aims = np.maximum(
            angle_between(heading[tips[which]], towards), angle_between(heading[other], -towards)
        )
        return np.bincount(which[aims < 0.45], minlength=len(tips)) > 0

    def _sample(self, evidence: Evidence, xy: Array) -> Array:
        return np.nan_to_num(evidence.sample(xy.reshape(-1, 2), self.roads.crs)).reshape(xy.shape[:-1])

    def _taper(self, tips: Array, evidence: Evidence | None) -> Columns:
        """Measure how evidence fades at each tip: a real dead end tends to stop more bluntly than a gap."""
        if evidence is None:
            return dict.fromkeys(_OF_TAPER, np.full(len(tips), np.nan))
        roads, xy, heading = self.roads, self.roads.tip_xy[tips], self.roads.tip_heading[tips]
        places = [xy + 6 * heading, xy, roads.behind(7, tips), roads.behind(20, tips)]
        across = (heading[:, ::-1] * [-1, 1])[:, None, None] * np.arange(-7, 8)[:, None]
        values = self._sample(evidence, np.stack(places, axis=1)[:, :, None] + across)
        mass, peak = values.sum(axis=2), values[:, :, 5:10].max(axis=2)
        return {
            "taper_0": (mass[:, 1] + 0.5) / (mass[:, 3] + 0.5),
            "taper_7": (mass[:, 2] + 0.5) / (mass[:, 3] + 0.5),
            "peak_ahead": peak[:, 0],
            "peak_7": peak[:, 2],
            "peak_20": peak[:, 3],
            "soft": ((values > 0) & (values < 1)).any(axis=(1, 2)),
        }

    def links(self, links: Links, evidence: Evidence | None) -> pd.DataFrame:
        """Describe links, which must hold all those of each of their tips."""
        roads, lines = self.roads, links.lines
        other = links.other_tip(roads)
        columns = self._shape(links, other) | self._landing(links) | self._evidence_along(lines, evidence)
        tips, row = np.unique(links.tip, return_inverse=True)
        columns |= {f"own_{name}": values[row] for name, values in self._of_tips(tips, evidence).items()}
        columns |= {f"their_{name}": values[links.road] for name, values in self.of_road.items()}
        tips, row = np.unique(other[other >= 0], return_inverse=True)
        theirs = self._taper(tips, evidence) | {"hook": self._hook(tips)}
        for name in ("hook", "taper_0", "taper_7", "peak_7"):
            columns[f"their_{name}"] = np.full(len(links), np.nan)
            columns[f"their_{name}"][other >= 0] = theirs[name][row]

        order = np.argsort(links.tip, kind="stable")
        detour = np.empty(len(links))
        to_ends = np.column_stack([links.along, roads.lines.length[links.road] - links.along])[order]
        detour[order] = _detours(
            self._arcs,
            self._arc_length,
            roads.tip_node[links.tip[order]],
            roads.ends[links.road[order]],
            to_ends,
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
        return _table(columns)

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
        for name, heading in zip(("aim", "aim_short", "aim_long"), self._headings, strict=True):
            columns[name] = angle_between(heading[links.tip], direction)
            columns[f"their_{name}"] = np.where(other >= 0, angle_between(heading[other], -direction), np.nan)
        ours, theirs = self._headings[0][links.tip], self._headings[0][other]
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
        arms = dot(-before, travel), dot(after, travel)
        most, least = np.maximum(*arms), np.minimum(*arms)
        at = np.flatnonzero(node >= 0)
        arcs, first = self._arcs, self._arcs.indptr[node[at]]
        link, rank = expand(arcs.indptr[node[at] + 1] - first)
        arm, start = arcs.edge[first[link] + rank], arcs.forward[first[link] + rank]
        ahead = roads.lines.interpolate(arm, np.where(start, 20, roads.lines.length[arm] - 20))
        cosine = dot(unit(ahead - roads.draft.xy[node[at]][link]), travel[at][link])
        firsts = np.flatnonzero(rank == 0)
        most[at], least[at] = np.maximum.reduceat(cosine, firsts), np.minimum.reduceat(cosine, firsts)

        to_end = np.minimum(links.along, roads.lines.length[links.road] - links.along)
        nearer = roads.ends[links.road, (links.along > to_end) * 1]
        index = np.arange(len(links))[:, None]
        stations = lines.interpolate(index, lines.length[:, None] * [0.25, 0.5, 0.75])
        clear = roads.index.nearest(stations, 30).distance.clip(max=30).reshape(-1, 3)
        room = (lines.length[:, None] * [0.25, 0.5, 0.25]).clip(1e-9, 30)
        return {
            "degree": np.where(node >= 0, roads.degree[node], 2),
            "carries_on": most,
            "doubles_back": least,
            "their_bend": np.where(node >= 0, np.nan, angle_between(before, after)),
            "to_node": to_end.clip(max=60),
            "near_degree": roads.degree[nearer],
            "clearance": clear[:, 1],
            "clearance_share": (clear / room).min(axis=1),
        }

    def _evidence_along(self, lines: Lines, evidence: Evidence | None) -> Columns:
        if evidence is None:
            return dict.fromkeys(_OF_EVIDENCE, np.full(len(lines), np.nan))
        index, along = np.arange(len(lines))[:, None], lines.length[:, None] * _STATIONS
        xy, normal = lines.interpolate(index, along), lines.tangent(index, along)[:, ::-1] * [-1, 1]
        offsets = np.array([0, -2.5, 2.5, -7, 7])[:, None, None]
        values = self._sample(evidence, xy + offsets * normal).reshape(5, len(lines), len(_STATIONS))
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

    def dead_ends(self, tip: Array, link_chance: Array, evidence: Evidence | None) -> pd.DataFrame:
        """Describe the roads of these tips. `link_chance` is the best confidence of a link from each road."""
        roads, road = self.roads, self.roads.tip_road[tip]
        columns = self._of_tips(tip, evidence) | {"link_chance": link_chance}
        columns |= self._evidence_along(roads.lines.take(road), evidence)
        near = roads.index.within(roads.lines.interpolate(road, roads.lines.length[road] / 2), 80)
        other = np.flatnonzero((near.line != road[near.point]) & (self.of_road["piece_m"][near.line] > 300))
        other = other[rank_within(near.point[other], near.distance[other]) == 0]
        point, beside = near.point[other], roads.lines.tangent(near.line[other], near.along[other])
        columns["to_network"], columns["parallel"] = np.full(len(road), 80.0), np.full(len(road), np.nan)
        columns["to_network"][point] = near.distance[other]
        columns["parallel"][point] = np.abs((beside * roads.tip_heading[tip[point]]).sum(axis=1))
        columns["root_degree"] = roads.degree[roads.ends[road]].max(axis=1)
        return _table(columns)


def _table(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame(np.array(list(columns.values()), np.float32).T, columns=list(columns), copy=False)


@kernel
def _detours(arcs: Arcs, weight: Array, source: Array, ends: Array, to_ends: Array) -> Array:
    """Measure by road from each source, listed in runs, to a place between two ends."""
    search, detour = new_search(arcs), np.empty(len(source))
    for k in range(len(source)):
        if k == 0 or source[k] != source[k - 1]:
            dijkstra(arcs, weight, source[k : k + 1].copy(), np.zeros(1), DETOUR_LIMIT_M, search)
        detour[k] = min(search.cost[ends[k, 0]] + to_ends[k, 0], search.cost[ends[k, 1]] + to_ends[k, 1])
    return detour
