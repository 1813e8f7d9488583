"""Weigh the head's grades, the priors and any measurements into one calibrated answer (section 4.2.2).

Each source gives scores for the three grades, which are averaged along the road, weighted and added.
Every subset of the priors has its own weights, fitted on held-out predictions, so a source counts for
as much as it adds to the others, and a useless one for nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.grades import GRADES, PROBABILITY_COLUMNS
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.network import Network
from roadgraph.descriptors.table import MEASURED, measured
from roadgraph.grading.heads import Example, cross_predict, prefixed, unprefixed
from roadgraph.grading.labels import by_edge
from roadgraph.grading.softmax import Probe, fit_weights, log_scores, softmax

Priors = Mapping[str, pd.DataFrame]

#: The distance over which evidence is shared along a road.
STEADY_M = 300.0
MAX_PRIORS = 6
_HIGH_AND_MEDIUM = np.eye(len(GRADES))[:, :2]


@dataclass(frozen=True, eq=False)
class Blend:
    """The last layer of a grader."""

    #: For each sorted subset of the priors: the head's weight, each prior's, and offsets for high and medium.
    mixes: Mapping[tuple[str, ...], Array]
    #: For each prior that is more than three probabilities, what turns it into them.
    probes: Mapping[str, Probe] = field(default_factory=dict)
    #: For each measured column, what a unit of its logarithm adds to the scores of high and medium.
    slopes: Mapping[str, Array] = field(default_factory=dict)

    @property
    def priors(self) -> tuple[str, ...]:
        """The names of the priors that it has weights for."""
        return max(self.mixes, key=len)

    def contributions(
        self, graph: RoadGraph, network: Network, guess: Array, priors: Priors, trust: Mapping[str, float]
    ) -> dict[str, Array]:
        """Give what each source adds to each segment's scores. ``geometry`` is the head's part."""
        self.check(priors, trust)
        heard = {
            name: _prior_scores(graph, network, name, table, None if name in trust else self.probes.get(name))
            for name, table in sorted(priors.items())
        }
        fitted = [name for name in heard if name not in trust]
        present = sum(
            (~np.isnan(heard[name][:, 0]) << k for k, name in enumerate(fitted)), np.zeros(len(network), int)
        )
        weights = {name: np.full(len(network), trust.get(name, 0.0)) for name in heard}
        own, offset = np.empty(len(network)), np.empty((len(network), 2))
        for pattern in np.unique(present):
            rows, names = present == pattern, tuple(name for k, name in enumerate(fitted) if pattern >> k & 1)
            mix = self.mixes[names]
            own[rows], offset[rows] = mix[0], mix[-2:]
            for name, weight in zip(names, mix[1:], strict=False):
                weights[name][rows] = weight
        parts = {"geometry": _head_scores(network, guess) * own[:, None] + np.pad(offset, ((0, 0), (0, 1)))}
        for name, slope in self.slopes.items():
            if name in graph.edges:
                parts[name] = np.outer(_relative(graph, network, name), _HIGH_AND_MEDIUM @ slope)
        return parts | {name: np.nan_to_num(heard[name]) * weights[name][:, None] for name in heard}

    def check(self, priors: Priors, trust: Mapping[str, float]) -> None:
        """Refuse priors that have neither a fitted weight nor a given one."""
        check_priors(priors)
        for name, weight in trust.items():
            if name not in priors or not 0 <= weight < np.inf:
                raise InputError(
                    f"trust[{name!r}] must be a weight of 0 or more for one of the priors given."
                )
        if unknown := set(priors) - {*self.priors, *trust}:
            raise InputError(
                f"This grader has no weight for the prior {min(unknown)!r}; it knows "
                f"{', '.join(self.priors) or 'none'}. Give one with trust=, or learn one with fit_grader."
            )

    @classmethod
    def fit(
        cls,
        examples: Sequence[Example],
        guesses: Sequence[Array],
        priors: Sequence[Priors],
        *,
        base: "Blend | None",
        shift: bool,
    ) -> Self:
        """Learn from the head's held-out `guesses`. Columns that the examples lack keep `base`'s slopes.

        `shift` lets the grades' shares move even without a prior, for a head that was fitted elsewhere.
        """
        names = sorted({name for tables in priors for name in tables})
        if len(names) > MAX_PRIORS:
            raise InputError(f"A grader takes at most {MAX_PRIORS} priors; join some into one table.")
        targets = np.concatenate([example.targets for example in examples])
        networks = [example.context.network for example in examples]
        own = np.concatenate([_head_scores(*pair) for pair in zip(networks, guesses, strict=True)])
        probes: dict[str, Probe] = {}
        heard = {}
        for name in names:
            probe, heard[name] = _held_out_prior(examples, name, [tables.get(name) for tables in priors])
            probes |= {} if probe is None else {name: probe}

        mixes = _fit_mixes(own, heard, targets, shift)
        blend = cls(mixes, probes, dict(base.slopes) if base else {})
        return blend._with_slopes(examples, own * mixes[()][0] + _HIGH_AND_MEDIUM @ mixes[()][1:], targets)

    def _with_slopes(self, examples: Sequence[Example], scores: Array, targets: Array) -> Self:
        slopes = dict(self.slopes)
        for name in MEASURED:
            values = np.concatenate([_relative(each.graph, each.context.network, name) for each in examples])
            if (rows := (np.abs(values) > 1e-6) & targets.any(axis=1)).any():
                terms = values[:, None, None] * _HIGH_AND_MEDIUM
                start = slopes.get(name, np.zeros(2))
                slopes[name] = fit_weights(terms[rows], targets[rows], start, base=scores[rows], rising=2)
                scores = scores + terms @ slopes[name]
        return replace(self, slopes=slopes)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the model as a JSON header and named arrays."""
        header: dict[str, Any] = {
            "mixes": [[names, mix.tolist()] for names, mix in self.mixes.items()],
            "slopes": {name: slope.tolist() for name, slope in self.slopes.items()},
            "probes": [[name, probe.pack()[0]] for name, probe in self.probes.items()],
        }
        arrays: dict[str, Array] = {}
        for k, probe in enumerate(self.probes.values()):
            arrays |= prefixed(str(k), probe.pack()[1])
        return header, arrays

    @classmethod
    def unpack(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undo `pack`."""
        probes = enumerate(header["probes"])
        return cls(
            {tuple(names): np.array(mix, float).reshape(len(names) + 3) for names, mix in header["mixes"]},
            {name: Probe.unpack(probe, unprefixed(str(k), arrays)) for k, (name, probe) in probes},
            {name: np.array(slope, float).reshape(2) for name, slope in header["slopes"].items()},
        )


def _fit_mixes(
    own: Array, heard: Mapping[str, Array], targets: Array, shift: bool
) -> dict[tuple[str, ...], Array]:
    """Weigh every subset of the priors, each time adding the scarcest to the mix of the rest.

    Once there is one prior, the mix is left as it is, so that a prior seen on a few roads cannot upset
    weights learned on many.
    """
    offsets = np.broadcast_to(_HIGH_AND_MEDIUM, (len(own), len(GRADES), 2))

    def fit(terms: list[Array], start: list[float], base: Array) -> Array:
        stacked = np.dstack(terms)
        rows = np.isfinite(stacked.sum(axis=2) + base).all(axis=1) & targets.any(axis=1)
        rising = sum(term.ndim == 2 for term in terms)
        return fit_weights(stacked[rows], targets[rows], np.array(start), base=base[rows], rising=rising)

    mixes: dict[tuple[str, ...], Array] = {(): fit([own, offsets * shift], [1.0, 0, 0], 0 * own)}
    for name, scores in heard.items():
        mixes[(name,)] = fit([own, scores, offsets], np.insert(mixes[()], 1, 0).tolist(), 0 * own)
    for subset in (subset for size in range(2, len(heard) + 1) for subset in combinations(heard, size)):
        k = int(np.argmax([np.isnan(heard[name]).sum() for name in subset]))
        rest = subset[:k] + subset[k + 1 :]
        so_far = np.dstack([own, *(heard[name] for name in rest), offsets]) @ mixes[rest]
        mixes[subset] = np.insert(mixes[rest], k + 1, fit([heard[subset[k]]], [0.0], so_far))
    return mixes


def prior_table(graph: RoadGraph, table: pd.DataFrame) -> pd.DataFrame:
    """Mark a table as made for this graph, so that it is refused for another whose ids happen to match."""
    table.attrs["graph"] = graph.fingerprint
    return table


def check_priors(priors: Priors) -> None:
    """Refuse anything but named tables of numbers."""
    if not isinstance(priors, Mapping) or not all(isinstance(each, pd.DataFrame) for each in priors.values()):
        raise InputError('priors must map names to tables indexed by edge id, such as {"probe": table}.')
    if taken := {"geometry", *MEASURED} & set(priors):
        raise InputError(f"A prior cannot be called {min(taken)!r}; choose another name.")


def _along(graph: RoadGraph, network: Network, values: Array) -> Array:
    """Average (n, k) values of edges along each segment's road; NaN where none is known nearby."""
    known = np.isfinite(values).all(axis=1)
    sums = np.zeros((len(network), values.shape[1] + 1))
    weighted = np.column_stack([values, known])[known] * np.maximum(graph.lines.length[known, None], 1e-6)
    np.add.at(sums, network.of_edge[known], weighted)
    means = network.along_mean(sums / network.length[:, None], STEADY_M)
    heard = (means[:, -1:] > 0.05) | (sums[:, -1:] > 0)
    return means[:, :-1] / np.where(heard, means[:, -1:], np.nan)


def _head_scores(network: Network, guess: Array) -> Array:
    return network.along_mean(log_scores(guess), STEADY_M)


def _relative(graph: RoadGraph, network: Network, column: str) -> Array:
    """Compare a measurement with the graph's typical one, so that a uniform column says nothing."""
    logs = np.log(measured(graph, column))
    known = ~np.isnan(logs)
    if not known.any():
        return np.zeros(len(network))
    logs -= np.average(logs[known], weights=graph.lines.length[known] + 1e-9)
    limit = 3.0 if column == "trips" else 0.7
    return np.nan_to_num(_along(graph, network, np.clip(logs, -limit, limit)[:, None])[:, 0])


def prior_numbers(graph: RoadGraph, name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Line a prior's numeric columns up with the edges."""
    if table.attrs.get("graph", graph.fingerprint) != graph.fingerprint:
        raise InputError(f"The prior {name!r} was made for another graph; make it again for this one.")
    table = by_edge(graph, table, f"The prior {name!r}")
    table = table.rename(columns=lambda c: str(c).lower() if str(c).lower() in PROBABILITY_COLUMNS else c)
    numbers = table.select_dtypes(["number", "bool"])
    if not numbers.shape[1]:
        raise InputError(f"The prior {name!r} has no numeric column.")
    return numbers.astype(np.float32).replace([np.inf, -np.inf], np.nan).reindex(graph.edges.index)


def _prior_scores(
    graph: RoadGraph, network: Network, name: str, table: pd.DataFrame, probe: Probe | None
) -> Array:
    numbers = prior_numbers(graph, name, table)
    if probe is not None:
        return _along(graph, network, log_scores(probe.predict(numbers)))
    if not set(PROBABILITY_COLUMNS) <= set(numbers):
        raise InputError(f"The prior {name!r} needs the columns {', '.join(PROBABILITY_COLUMNS)}.")
    chances = numbers[list(PROBABILITY_COLUMNS)].to_numpy(float)
    if (chances < 0).any() or (chances > 1.001).any():
        raise InputError(f"The prior {name!r} must hold probabilities, from 0 to 1.")
    return _along(graph, network, log_scores(chances))


def _held_out_prior(
    examples: Sequence[Example], name: str, tables: Sequence[pd.DataFrame | None]
) -> tuple[Probe | None, Array]:
    """Give a prior's scores on every segment, through a probe of the other folds if it needs one."""
    given = {
        k: prior_numbers(examples[k].graph, name, table)
        for k, table in enumerate(tables)
        if table is not None
    }
    stacked = pd.concat(given.values())

    def fit(targets: list[Array]) -> Probe:
        return Probe.fit(stacked, np.concatenate([_edge_targets(examples[k], targets[k]) for k in given]))

    def scores(probe: Probe | None, k: int) -> Array:
        graph, network = examples[k].graph, examples[k].context.network
        if k not in given:
            return np.full((len(network), len(GRADES)), np.nan)
        return _prior_scores(graph, network, name, given[k], probe)

    if set(stacked) == set(PROBABILITY_COLUMNS):
        return None, np.concatenate([scores(None, k) for k in range(len(examples))])
    held_out = cross_predict(examples, fit, scores)
    return fit([example.targets for example in examples]), np.concatenate(held_out)


def _edge_targets(example: Example, targets: Array) -> Array:
    """Share each segment's targets among its edges, by length."""
    segment, length = example.context.network.of_edge, example.graph.lines.length + 1e-9
    shared: Array = targets[segment] * (length / np.bincount(segment, length)[segment])[:, None]
    return shared


def blended(parts: Mapping[str, Array]) -> Array:
    """Turn `Blend.contributions` into probabilities."""
    return softmax(np.sum(list(parts.values()), axis=0))
