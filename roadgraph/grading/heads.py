"""What a prediction head is, and what it learns from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.grades import GRADES
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.context import Context

FOLDS = 4
OVERSAMPLING = np.array([2.0, 2.0, 1.0])
Model = TypeVar("Model")


@dataclass(frozen=True, eq=False)
class Example:
    """A graph to learn from."""

    graph: RoadGraph
    context: Context
    #: The (n, 3) weight of each grade on each segment: its labelled metres, times the example's weight.
    targets: Array
    #: Each segment's part of the data, below `FOLDS`. Parts lie apart, so one can test a model of the rest.
    fold: Array

    @classmethod
    def of(
        cls, graph: RoadGraph, codes: Array, *, fold: int | None = None, weight: Array | float = 1.0
    ) -> Self:
        """Describe a graph whose edges have these grade codes. With no `fold`, cut it into four strips."""
        context = Context(graph)
        network, known = context.network, codes >= 0
        targets = np.zeros((len(network), len(GRADES)))
        np.add.at(targets, (network.of_edge[known], codes[known]), graph.lines.length[known])
        targets *= weight
        if fold is not None:
            return cls(graph, context, targets, np.full(len(network), fold % FOLDS))
        order = np.argsort(network.middle @ (1, 0.3), kind="stable")
        labelled, folds = targets.sum(axis=1)[order] > 0, np.empty(len(network), np.int64)
        folds[order] = np.minimum(FOLDS * (labelled.cumsum() - labelled) // max(labelled.sum(), 1), FOLDS - 1)
        return cls(graph, context, targets, folds)


class Head(Protocol):
    """A model that grades segments from their descriptors."""

    @property
    def kind(self) -> str:
        """The name that a saved grader knows it by."""

    def predict(self, context: Context) -> Array:
        """Give each segment's probabilities, in the order of `GRADES`."""

    def predict_alone(self, table: pd.DataFrame) -> Array:
        """Give probabilities for rows of descriptors, with no regard to neighbours."""

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the model as a JSON header and named arrays."""


class Learner(Protocol):
    """A kind of head that can be fitted, such as the class `ForestHead`."""

    def fit(self, examples: Sequence[Example], *, seed: int) -> tuple[Head, list[Array]]:
        """Learn; also give each example's probabilities from a model that did not see their labels."""


def cross_predict(
    examples: Sequence[Example],
    fit: Callable[[list[Array]], Model],
    predict: Callable[[Model, int], Array],
    parts: int = FOLDS,
) -> list[Array]:
    """Predict each part of the data with a model of the other parts.

    `fit` gets every example's targets, zeroed in the part held out; `predict` gets an example's position.
    """
    predictions = [np.zeros_like(example.targets) for example in examples]
    for part in range(parts):
        held = [example.fold % parts == part for example in examples]
        model = fit([example.targets * ~out[:, None] for example, out in zip(examples, held, strict=True)])
        for k, out in enumerate(held):
            if out.any():
                predictions[k][out] = predict(model, k)[out]
    return predictions


def draw_rows(targets: Sequence[Array], count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw segments, numbered through all examples, with a grade each, in proportion to their targets.

    High and medium are drawn `OVERSAMPLING` times too often, which a model's odds must undo.
    """
    chance = (np.concatenate(targets) * OVERSAMPLING).ravel()
    times = rng.multinomial(count, chance / chance.sum())
    row, grade = np.divmod(np.repeat(np.arange(len(chance)), times), len(GRADES))
    return row, grade


def take_rows(tables: Sequence[pd.DataFrame], rows: Array) -> pd.DataFrame:
    """Pick rows, numbered through all the tables and in rising order."""
    starts = offsets_of([len(table) for table in tables])
    parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    picked = [table.take(part - start) for table, part, start in zip(tables, parts, starts, strict=False)]
    return pd.concat(picked, ignore_index=True)


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Name one part's arrays for storing beside others."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unprefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Undo `prefixed`."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
