"""Learned repair: score every possible link, take the surest, look again, then drop false fragments."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.draft import Draft
from roadgraph.core.edits import Edits, add_roads
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex, z_order
from roadgraph.core.progress import track
from roadgraph.core.workers import together
from roadgraph.models.forest import shipped_forest
from roadgraph.raster.evidence import Evidence
from roadgraph.reconnect.batches import in_batches
from roadgraph.reconnect.candidates import clear_of_roads, shape_candidates
from roadgraph.reconnect.features import Describer
from roadgraph.reconnect.links import KINDS, Links, as_roads, dot
from roadgraph.reconnect.reasons import fragment_reasons, link_reasons
from roadgraph.reconnect.roads import Roads
from roadgraph.reconnect.weak_paths import path_candidates

#: The longest link that the scorer was fitted on.
REACH_M = 150.0
#: The confidence needed in each round before the last. Sure links lengthen the roads and so steady
#: their headings, and give later links something to join.
EARLY_ROUNDS = (0.8, 0.55)
#: Where removals are asked for, a road must be at least this likely to be false.
REMOVAL_CONFIDENCE = 0.65
#: In the last round a link needs EVEN_ODDS, but less the more road it would connect: a long loose
#: piece surely joins the network somewhere, and every route to it fails until it does.
EVEN_ODDS = 0.5
STAKES_M, STAKE_CONFIDENCE = (60.0, 400.0), (EVEN_ODDS, 0.08)
#: A traced dead end hooks into a corner of its blob, so links leave from this far back, and replace the rest.
HOOK_M = 5.0
_WORTH_ANOTHER_LOOK = 0.04
_SAME_ROAD_M = 6.0
_READ_COLUMNS = ("oneway", "origin", "width_m", "support", "bridge", "tunnel", "highway")
_CHOSEN_BY = ("kind", "length", "aim", "mean", "joins_pieces", "smaller_piece_m", "detour_m")


class Scorer(NamedTuple):
    """Gives the chance that each link is a road, and that each dead-end road is none."""

    links: Callable[[Roads, Links, pd.DataFrame], Array]
    fragments: Callable[[Roads, Array, pd.DataFrame], Array]


SHIPPED = Scorer(
    lambda _roads, _links, table: shipped_forest("repair_links").predict(table)[:, 1],
    lambda _roads, _road, table: shipped_forest("repair_fragments").predict(table)[:, 1],
)


def learned_edits(
    graph: RoadGraph,
    evidence: Evidence | None,
    *,
    max_gap_m: float,
    min_confidence: float | None,
    kinds: Collection[str],
    scorer: Scorer = SHIPPED,
) -> Edits:
    """Propose links in rounds of falling confidence, and then removals."""
    draft = Draft.of(graph)
    draft = replace(draft, table=draft.table.filter(_READ_COLUMNS))
    hook_m = HOOK_M if "resolution_m" in graph.meta or evidence is not None else 0.0
    if hook_m:
        is_tip = Roads(draft).tip_at[draft.ends] >= 0
        draft = draft.shortened(is_tip * np.minimum(hook_m, draft.lines.length / 4)[:, None])
    unlinked_m = draft.lines.length
    # The best confidence of any link from each node. Links make no new tips, and nodes keep their places.
    tables, chance = [], np.ones(len(graph.xy))
    rounds = [*(needed for needed in EARLY_ROUNDS if needed > (min_confidence or 0)), min_confidence]
    scored = None
    for needed in track(rounds, "Repairing"):
        if scored is None:
            roads = _prepared(draft)
            tips = np.flatnonzero(chance[roads.tip_node] >= _WORTH_ANOTHER_LOOK)
            # Links that the caller rules out still show that their road is real, so all are scored.
            links, table = _score_links(Describer(roads), tips, evidence, max(max_gap_m, REACH_M), scorer)
            chance[roads.tip_node[tips]] = 0
            np.maximum.at(chance, roads.tip_node[links.tip], table["confidence"].to_numpy())
            allowed = np.isin(KINDS, list(kinds))[links.kind] & (links.lines.length <= max_gap_m)
            scored = links.take(allowed), table[allowed]
        if chosen := _choose(roads, *scored, needed):
            lines, table = chosen
            tables.append(table.assign(trim_m=hook_m, geometry=lines.to_shapely()))
            if needed == min_confidence and "fragment" not in kinds:
                break
            draft = add_roads(draft, lines, table.filter(_READ_COLUMNS), np.ones(len(lines), bool))
            ends = KDTree(np.vstack([lines.first, lines.last]), balanced_tree=False)
            again = roads.tip_node[np.isfinite(ends.query(roads.tip_xy, distance_upper_bound=60)[0])]
            chance[again], scored = chance[again].clip(min=_WORTH_ANOTHER_LOOK), None
    if "fragment" in kinds:
        needed = max(min_confidence or 0, REMOVAL_CONFIDENCE)
        tables.append(_removals(Roads(draft), unlinked_m, evidence, chance, needed, scorer))
    if not (tables := [table for table in tables if len(table)]):
        return Edits.for_graph(graph)
    table = pd.concat(tables, ignore_index=True)
    return Edits.for_graph(graph, table.pop("geometry"), **table)


def _prepared(draft: Draft) -> Roads:
    """Find a draft's roads, and meanwhile what adding links to it and making edits of them will need."""
    roads: Roads = together(lambda: draft.index, lambda: Roads(draft), lambda: draft.graph.fingerprint)[1]
    return roads


def _score_links(
    describer: Describer, tips: Array, evidence: Evidence | None, max_gap_m: float, scorer: Scorer
) -> tuple[Links, pd.DataFrame]:
    """List the links from these tips that stand a chance, with their features and ``confidence``."""
    roads = describer.roads

    def score(batch: Array, pixels: Evidence | None) -> tuple[Links, pd.DataFrame]:
        links = shape_candidates(roads, describer.targets, batch, max_gap_m)
        if pixels is not None:
            links = Links.concat([links, path_candidates(roads, batch, pixels, max_gap_m)])
        links = clear_of_roads(roads, links)
        table = describer.links(links, pixels)
        confidence = scorer.links(roads, links, table)
        keep = confidence >= _WORTH_ANOTHER_LOOK / 4
        return links.take(keep), table.loc[keep, list(_CHOSEN_BY)].assign(confidence=confidence[keep])

    parts, tables = zip(*in_batches(score, roads, tips, evidence, max_gap_m + 40), strict=True)
    links = Links.concat(parts)
    order = np.lexsort((links.tip, z_order(roads.tip_xy)[links.tip]))  # The same whatever the batches.
    return links.take(order), pd.concat(tables, ignore_index=True).iloc[order]


def _choose(
    roads: Roads, links: Links, table: pd.DataFrame, needed: float | None
) -> tuple[Lines, pd.DataFrame] | None:
    """Take links surest first, one to a tip, and none that runs beside one already taken."""
    confidence = table["confidence"].to_numpy()
    least = needed
    if needed is None and len(table):
        least = np.interp(table["smaller_piece_m"] * table["joins_pieces"], STAKES_M, STAKE_CONFIDENCE)
    order = np.flatnonzero(confidence >= (0 if least is None else least))
    order = order[np.argsort(-confidence[order], kind="stable")]
    other = links.other_tip(roads)
    sides = order[other[order] < 0]  # None may meet the side of a road that is off the ground.
    order = order[~np.isin(order, sides[roads.grade_separated(links.road[sides], links.along[sides])])]
    pieces = np.column_stack([roads.piece[roads.tip_road[links.tip]], roads.piece[links.road]])
    must_join = (confidence < EVEN_ODDS) & (needed is None)
    taken = order[_greedy(np.column_stack([links.tip, other])[order], pieces[order], must_join[order])]
    if not len(taken):
        return None
    chosen = taken[~_doubled(links.lines.take(taken))]
    return as_roads(
        roads,
        links.lines.take(chosen),
        links.tip[chosen],
        other[chosen],
        kind=np.array(KINDS)[links.kind[chosen]],
        confidence=confidence[chosen],
        reason=link_reasons(table.iloc[chosen]),
    )


@kernel
def _greedy(tips: Array, pieces: Array, must_join: Array) -> Array:
    """Take each link in turn if its tips are free and, where it `must_join`, its pieces are still apart."""
    taken = np.zeros(len(tips), np.bool_)
    if not len(tips):
        return taken
    used, parent = np.zeros(tips.max() + 1, np.bool_), np.arange(pieces.max() + 1)
    for k in range(len(tips)):
        start, end = tips[k, 0], tips[k, 0] if tips[k, 1] < 0 else tips[k, 1]
        a, b = pieces[k, 0], pieces[k, 1]
        while parent[a] != a or parent[b] != b:
            a, b = parent[a], parent[b]
        if not (used[start] or used[end] or (must_join[k] and a == b)):
            taken[k] = used[start] = used[end] = True
            parent[max(a, b)] = min(a, b)
    return taken


def _doubled(lines: Lines) -> Array:
    """Mark the lines that run for much of their length beside an earlier one."""
    index, along = np.arange(len(lines))[:, None], lines.length[:, None] * np.linspace(0.1, 0.9, 5)
    hits = LineIndex(lines).within(lines.interpolate(index, along), _SAME_ROAD_M)
    line = hits.point // 5
    cosine = dot(lines.tangent(index, along)[hits.point], lines.tangent(hits.line, hits.along))
    inside = (hits.along > 0) & (hits.along < lines.length[hits.line])
    beside = (hits.line != line) & (np.abs(cosine) > 0.7) & inside
    pairs, count = np.unique(np.column_stack([line, hits.line])[beside], axis=0, return_counts=True)
    return np.isin(np.arange(len(lines)), pairs[count >= 2].max(axis=1, initial=-1))


def _removals(
    roads: Roads, unlinked_m: Array, evidence: Evidence | None, chance: Array, needed: float, scorer: Scorer
) -> pd.DataFrame:
    """Propose to remove the dead-end roads that look false, and that no link touches or is likely to."""
    draft, describer = roads.draft, Describer(roads)
    link_chance = np.zeros(len(roads.lines))
    np.maximum.at(link_chance, roads.tip_road, chance[roads.tip_node])
    touched = draft.lines.length != np.append(unlinked_m, -1)[draft.source.clip(max=len(unlinked_m))]
    link_chance[roads.road_of_edge[touched]] = 1
    tips = np.flatnonzero(run_starts(roads.tip_road) & (link_chance[roads.tip_road] < EVEN_ODDS))

    def score(batch: Array, pixels: Evidence | None) -> pd.DataFrame:
        road = roads.tip_road[batch]
        table = describer.dead_ends(batch, link_chance[road], pixels)
        return table.assign(confidence=scorer.fragments(roads, road, table)).set_axis(road)

    table = pd.concat(in_batches(score, roads, tips, evidence, REACH_M))
    table = table[table["confidence"] >= needed]
    edge = np.flatnonzero(np.isin(roads.road_of_edge, table.index))
    table, edges = table.loc[roads.road_of_edge[edge]], draft.graph.edges.iloc[draft.source[edge]]
    return pd.DataFrame(
        {
            "kind": "fragment",
            "confidence": table["confidence"].to_numpy(),
            "reason": fragment_reasons(table),
            "edge": edges.index,
            "geometry": edges.geometry.to_numpy(),
        }
    )
