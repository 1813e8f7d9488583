"""APLS's control points on one map, and their matches on the other, under each program's rules."""

from functools import cached_property
from typing import Any

import numpy as np

from roadgraph.core.arrays import Array, expand, offsets_of
from roadgraph.metrics.network import SLACK, Network, Places
from roadgraph.metrics.settings import AplsSettings

_STEP_M = 2.0
_CANDIDATES = 10
_CROWDED_STEPS = 4


def control_points(
    source: Network, target: Network, settings: AplsSettings, nodes_only: bool = False
) -> tuple[Places, Places]:
    """Give the control points of `source`, and where each lands on `target`."""
    if settings.rules == "sat2graph":
        return _one_to_one(_Dense(source), _Dense(target), settings)
    share = source.lines.length / settings.spacing_m
    parts = np.where(
        nodes_only | (share < 0.75 - SLACK / 100), 1, np.maximum(2, np.ceil(share - SLACK / 100))
    )
    inner = source.divide(parts.astype(np.int64))
    points = Places(*map(np.concatenate, zip(source.nodes, inner, strict=True)))
    return points, target.snap(source.lines.interpolate(*points), settings.snap_m)


def has_paths(truth: Network, settings: AplsSettings) -> bool:
    """Say whether Sat2Graph's window leaves at least two control points to measure between."""
    return settings.window is None or len(_dense_controls(_Dense(truth), settings)) > 1


class _Dense:
    """A network with a vertex every 2 m or less, as Sat2Graph's program sees it. Nodes come first."""

    def __init__(self, network: Network) -> None:
        self.network = network
        length = network.segments.length
        parts = np.where(length > 1.5 * _STEP_M + SLACK, np.floor(length / _STEP_M + SLACK) + 1, 1).astype(
            int
        )
        segment, rank = expand(parts)
        starts = network.place(segment, rank * (length / parts)[segment])
        #: The number of steps along each road, and the position of its first among all steps.
        self.steps = np.bincount(starts.road, minlength=len(network))
        self.first = offsets_of(self.steps)
        inner = np.delete(np.arange(len(segment)), self.first[:-1])
        self.places = Places(*map(np.concatenate, zip(network.nodes, starts.take(inner), strict=True)))
        self.xy = network.lines.interpolate(*self.places)
        #: The vertex at which each step starts.
        self.vertex = np.empty(len(segment), np.int64)
        self.vertex[inner] = len(network.degree) + np.arange(len(inner))
        self.vertex[self.first[:-1]] = network.ends[:, 0]

    @cached_property
    def _one_step(self) -> Any:
        from scipy import sparse

        following = np.roll(self.vertex, -1)
        following[self.first[1:] - 1] = self.network.ends[:, 1]
        count = len(self.xy)
        links = sparse.csr_array((np.ones(len(following), bool), (self.vertex, following)), (count, count))
        return links + links.T + sparse.eye_array(count, dtype=bool)

    def around(self, vertices: Array, steps: int) -> list[Array]:
        """List the vertices within so many steps of each of these."""
        reached = self._one_step[vertices]
        for _ in range(steps - 1):
            reached = reached @ self._one_step
        return np.split(reached.indices, reached.indptr[1:-1])


def _one_to_one(source: _Dense, target: _Dense, settings: AplsSettings) -> tuple[Places, Places]:
    """Match control points to the nearest free vertex, closest pairs first."""
    from scipy.spatial import KDTree

    controls = _dense_controls(source, settings)
    gap, near = KDTree(target.xy).query(
        source.xy[controls], _CANDIDATES, distance_upper_bound=settings.snap_m
    )
    point, rank = np.nonzero(gap < settings.snap_m - SLACK)
    choices = np.isin(controls, np.flatnonzero(source.network.degree == 1), invert=True)
    order = np.lexsort(
        (choices[point], gap[point, rank].round(6))
    )  # A dead end has the fewest, and wins a tie.
    point, vertex = point[order], near[point, rank][order]
    match, taken = np.full(len(controls), -1), np.zeros(len(target.xy), bool)
    for control, candidate, close in zip(
        point, vertex, target.around(vertex, settings.exclusion_steps), strict=False
    ):
        if match[control] < 0 and not taken[candidate]:
            match[control], taken[close] = candidate, True
    road, along = target.places.take(match)
    return source.places.take(controls), Places(np.where(match < 0, -1, road), along)


def _dense_controls(dense: _Dense, settings: AplsSettings) -> Array:
    """Pick junctions, dead ends and evenly spread vertices, less those that crowd an earlier one."""
    degree = dense.network.degree
    count, interval = dense.steps + 1, settings.spacing_m / _STEP_M
    long = (count > int(1.5 * interval)) & (degree[dense.network.ends[:, 0]] != 2)
    parts = np.where(long, count // interval + 1, 1).astype(np.int64)
    road, rank = expand(parts - 1)
    step = np.minimum(count[road] * (rank + 1) // parts[road], dense.steps[road] - 1)
    controls = np.concatenate([np.flatnonzero(degree != 2), dense.vertex[dense.first[road] + step]])
    if settings.window is not None:
        xy = dense.xy[controls]
        controls = controls[((xy > settings.window[:2]) & (xy < settings.window[2:])).all(axis=1)]

    crowded, keep = np.zeros(len(dense.xy), bool), []
    for vertex, close in zip(controls, dense.around(controls, _CROWDED_STEPS), strict=False):
        if not crowded[vertex] or (vertex < len(degree) and degree[vertex] == 1):
            keep.append(vertex)
            crowded[close] = True
    return np.array(keep, np.int64)
