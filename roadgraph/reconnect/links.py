"""New links between roads, and how they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array, offsets_of, run_starts, unit
from roadgraph.core.lines import Lines
from roadgraph.reconnect.roads import Roads

KINDS = ("end_to_end", "end_to_side", "junction", "path")
_CURVE_VERTICES = 9


@dataclass(frozen=True)
class Links:
    """Possible links, each from a tip to a place on a road."""

    lines: Lines
    #: Positions in `KINDS`.
    kind: Array
    tip: Array
    #: The road that each link reaches, and the metres along it.
    road: Array
    along: Array

    def __len__(self) -> int:
        return len(self.tip)

    def take(self, index: Array) -> "Links":
        """Pick links by position or mask."""
        return Links(
            self.lines.take(index), self.kind[index], self.tip[index], self.road[index], self.along[index]
        )

    @staticmethod
    def concat(parts: Sequence["Links"]) -> "Links":
        """List the links of all parts, in order."""
        names = ("kind", "tip", "road", "along")
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return Links(Lines.concat([part.lines for part in parts]), *columns)

    def node(self, roads: Roads) -> Array:
        """Give the node at which each link ends, or -1 on a road's side."""
        at_end = self.along >= roads.lines.length[self.road]
        return np.where(at_end | (self.along <= 0), roads.ends[self.road, at_end * 1], -1)

    def other_tip(self, roads: Roads) -> Array:
        """Give the tip at which each link ends, or -1."""
        node = self.node(roads)
        return np.where(node >= 0, roads.tip_at[node], -1)


def dot(a: Array, b: Array) -> Array:
    """Give the dot products of 2D vectors."""
    product: Array = a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1]
    return product


def angle_between(a: Array, b: Array) -> Array:
    """Give the unsigned angle, in radians, between unit vectors."""
    angle: Array = np.arccos(np.clip(dot(a, b), -1, 1))
    return angle


def rank_within(group: Array, cost: Array) -> Array:
    """Give each item its place among those of its group, the cheapest being 0."""
    order = np.argsort(group + 1j * cost, kind="stable")  # Quicker than lexsort, where groups come in runs.
    starts = run_starts(group[order])
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
    return rank


def curves(start: Array, leaving: Array, end: Array, arriving: Array | None = None) -> Lines:
    """Draw cubic curves that leave and arrive along these directions; without one, they arrive straight.

    A direction far off the chord is more often a hooked skeleton than a bend, so it counts for less.

    Examples
    --------
    >>> arc = curves(*np.array([[[0, 0]], [[0.8, 0.6]], [[40, 0]], [[0.8, -0.6]]]))
    >>> arc.coords[4].round(1).tolist()
    [20.0, 5.4]
    """
    chord = end - start
    third, ahead = np.hypot(*chord.T)[:, None] / 3, unit(chord)

    def handle(direction: Array) -> Array:
        trust = np.clip(0.5 + 0.5 * dot(direction, ahead)[:, None], 0, 1)
        pull: Array = trust * third * direction + (1 - trust) * chord / 3
        return pull

    second = start + handle(leaving)
    controls = np.stack(
        [start, second, (second + end) / 2 if arriving is None else end - handle(arriving), end], 1
    )
    t = np.linspace(0, 1, _CURVE_VERTICES)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    coords = (weights @ controls).reshape(-1, 2)
    return Lines(coords, offsets_of(np.full(len(start), _CURVE_VERTICES)))


def as_roads(
    roads: Roads, lines: Lines, tip: Array, other_tip: Array, **columns: Any
) -> tuple[Lines, pd.DataFrame]:
    """Give links that start at tips the width and direction of their roads, beside these columns.

    `other_tip` is the tip at which each link ends, or -1.
    """
    flow = roads.tip_flow[tip]
    flow = np.where((other_tip < 0) | (roads.tip_flow[other_tip] == -flow), flow, 0)
    if flow.any():
        columns["oneway"] = flow != 0
    if np.isfinite(width := roads.mean_of(roads.draft.table.get("width_m"))).any():
        columns["width_m"] = width[roads.tip_road[tip]]
    return lines.take(np.arange(len(tip)), flow < 0), pd.DataFrame(columns)
