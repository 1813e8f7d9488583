"""Ranges for any result, from graphs drawn by the grade probabilities and the repair confidences."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.grades import GRADES, PROBABILITY_COLUMNS
from roadgraph.core.graph import RoadGraph
from roadgraph.core.jit import kernel
from roadgraph.core.paths import label_components, pair_ends
from roadgraph.core.progress import track
from roadgraph.core.speeds import known_speeds
from roadgraph.routing.batches import in_batches
from roadgraph.routing.network import Network

#: The correlation between the draws of any two roads' grades.
_SHARED_DOUBT = 0.5
#: Grades are drawn from probabilities raised to this power: a grader is too sure in a city new to it.
_SOFTENING = 2 / 3
#: The most numbers in the two tails of the draws together: 4 GB.
_MAX_KEPT = 500_000_000
#: Draws are measured side by side if the graph repays threads, and several results fit in memory.
_LEAST_EDGES, _MOST_SHARED = 2000, 5_000_000


@dataclass(frozen=True)
class Interval:
    """How a range is drawn. Wherever one is asked for, a bare number is taken as the `level`.

    Attributes
    ----------
    level
        The share of the drawn graphs whose result lies in the range.
    draws
        How many graphs are drawn. Each costs about as much as the result itself.
    seed
        The seed of the draws.
    """

    level: float = 0.9
    draws: int = 40
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise InputError(f"An interval's level lies between 0 and 1, such as 0.9, not {self.level}.")
        if not 2 <= self.draws <= 1000:
            raise InputError(f"An interval takes 2 to 1,000 draws, not {self.draws}.")


def as_interval(interval: float | Interval) -> Interval:
    """Take a level as an `Interval`."""
    return interval if isinstance(interval, Interval) else Interval(interval)


def guessed_links(edges: pd.DataFrame) -> Array:
    """Give each edge the chance that it exists: a repair's confidence, and otherwise 1."""
    if "confidence" not in edges:
        return np.ones(len(edges))
    confidence = pd.to_numeric(edges["confidence"].where(edges["origin"] == "repair"), errors="coerce")
    return np.asarray(confidence.to_numpy(float, na_value=1.0))


def draw_roads(graph: RoadGraph, interval: Interval) -> Iterator[tuple[Array, Array]]:
    """Yield, for each draw, every edge's position in `GRADES` (-1 if not drawn) and whether it exists.

    A grader that is wrong about one edge is mostly wrong about the whole road, so the edges of a stroke
    share one random number. It also errs one way over a whole city, so the strokes' numbers are
    correlated. Independent draws would average out, and give ranges that are too narrow.
    """
    from scipy.special import ndtr, ndtri

    edges, rng = graph.edges, np.random.default_rng(interval.seed)
    chance = guessed_links(edges)
    probabilities = edges.reindex(columns=PROBABILITY_COLUMNS).to_numpy(float, na_value=np.nan)
    odds = (probabilities.clip(min=0) ** _SOFTENING).cumsum(axis=1)
    stroke = np.zeros(len(edges), np.int64)
    if (drawn := odds[:, -1] > 0).any():
        from roadgraph.descriptors.network import Network as Strokes

        strokes = Strokes.of(graph)
        stroke = strokes.stroke[strokes.of_edge]
    links = np.flatnonzero(chance < 1)
    partner = pair_ends(graph.ends[links], graph.degree == 2)
    joined = np.flatnonzero(partner >= 0)
    link = label_components(np.column_stack([joined, partner[joined]]) >> 1, len(links))

    steps = (np.arange(interval.draws, dtype=np.float32) + 0.5) / interval.draws

    def ranks(group: Array) -> Array:
        """Give each group all the steps in an order of its own: a 20% chance then comes in 20% of draws."""
        each = np.tile(np.arange(interval.draws, dtype=np.uint16), (group.max(initial=0) + 1, 1))
        return rng.permuted(each, axis=1, out=each).T

    normal, draws = ndtri(steps), zip(ranks(stroke), ranks(np.zeros(1, np.int64)), ranks(link), strict=True)
    for own, shared, by_link in track(draws, "Drawing graphs", interval.draws):
        by_stroke = ndtr(np.sqrt(1 - _SHARED_DOUBT) * normal[own] + np.sqrt(_SHARED_DOUBT) * normal[shared])
        grade = (by_stroke[stroke, None] * odds[:, -1:] > odds[:, :-1]).sum(axis=1)
        exists = np.ones(len(edges), bool)
        exists[links] = steps[by_link[link]] < chance[links]
        yield np.where(drawn, grade, -1), exists


def draw_speeds(network: Network, interval: Interval) -> Iterator[Array]:
    """Yield the edges' speeds as they may really be. Observed and signed speeds stay as they are."""
    profile = network.profile
    by_grade = np.array([profile.grade_kph.get(grade, profile.default_kph) for grade in GRADES])
    rests_on_grade = np.isnan(known_speeds(network.graph.edges, profile)) & (network.kph > 0)
    for grade, exists in draw_roads(network.graph, interval):
        yield np.where(rests_on_grade & (grade >= 0), by_grade[grade], network.kph) * exists


def bounds(estimate: Array, draws: Iterable[Array], interval: Interval) -> tuple[Array, Array]:
    """Give the range of the draws, widened to hold the estimate. Only the two tails are kept in memory.

    Examples
    --------
    >>> draws = [np.array([float(n)]) for n in range(1, 21)]
    >>> [end.tolist() for end in bounds(np.array([9.0]), draws, Interval(0.8, draws=20))]
    [[2.0], [19.0]]
    """
    tail = max(1, int((interval.draws + 1) * (1 - interval.level) / 2))
    if 2 * tail * len(estimate) > _MAX_KEPT:
        raise InputError(
            f"Ranges for {len(estimate):,} figures from {interval.draws:,} draws would take over 4 GB; "
            "use fewer draws, or fewer places."
        )
    lowest, highest = np.full((2, len(estimate), tail), np.inf)
    for draw in draws:
        _keep_least(lowest, draw, 1.0)
        _keep_least(highest, draw, -1.0)
    return np.minimum(lowest[:, -1], estimate), np.maximum(-highest[:, -1], estimate)


@kernel
def _keep_least(least: Array, values: Array, sign: float) -> None:
    """Put each signed value among the sorted least of its row, if it belongs there."""
    for row in range(len(values)):
        value, k = sign * values[row], least.shape[1] - 1
        if value < least[row, k]:
            while k > 0 and least[row, k - 1] > value:
                least[row, k] = least[row, k - 1]
                k -= 1
            least[row, k] = value


def with_ranges(
    measure: Callable[[Network], dict[str, Array]], network: Network, interval: float | Interval | None
) -> dict[str, Array]:
    """Measure a network; if an interval is asked for, add ``_low`` and ``_high`` after each result."""
    results = measure(network)
    if interval is None:
        return results

    def flat(values: dict[str, Array]) -> Array:
        return np.concatenate([np.ravel(value) for value in values.values()], dtype=np.float64)

    interval = as_interval(interval)

    def measure_at(kph: Array) -> Array:
        return flat(measure(network.at_speeds(kph)))

    estimate = flat(results)
    each = in_batches if len(network.kph) >= _LEAST_EDGES and estimate.size <= _MOST_SHARED else map
    ends = bounds(estimate, each(measure_at, draw_speeds(network, interval)), interval)
    ranged: dict[str, Array] = {}
    start = 0
    for name, value in results.items():
        low, high = (end[start : start + np.size(value)].reshape(np.shape(value)) for end in ends)
        ranged |= {name: value, f"{name}_low": low, f"{name}_high": high}
        start += np.size(value)
    return ranged
