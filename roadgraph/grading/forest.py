"""The forest head: boosted trees that grade every road, then think again knowing their neighbours' grades."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.grades import GRADES
from roadgraph.core.progress import report
from roadgraph.descriptors.context import Context
from roadgraph.grading.heads import Example, cross_predict, prefixed, unprefixed
from roadgraph.grading.neighbours import with_neighbours
from roadgraph.models.forest import Forest

_ROWS = 80_000
#: The rarer grades are drawn more often, and weighted down to match.
_OVERSAMPLING = np.array([2.0, 2.0, 1.0])


@dataclass(frozen=True)
class ForestHead:
    """Two rounds of boosted trees. It runs with neither torch nor scikit-learn."""

    kind: ClassVar[str] = "forest"
    first: Forest
    second: Forest

    @classmethod
    def fit(cls, examples: Sequence[Example], *, seed: int) -> tuple[Self, list[Array]]:
        """Fit both rounds. The second learns from first-round grades of places held out, errors and all."""

        def fit_round(tables: list[pd.DataFrame]) -> tuple[Forest, list[Array]]:
            held_out = cross_predict(
                examples,
                lambda targets: boost(tables, targets, seed),
                lambda forest, k: forest.predict(tables[k]),
            )
            return boost(tables, [example.targets for example in examples], seed), held_out

        report("Fitting the forest", 0, 2)
        first, guesses = fit_round([example.context.table for example in examples])
        report("Fitting the forest", 1, 2)
        second, guesses = fit_round(
            [
                with_neighbours(example.context, guess)
                for example, guess in zip(examples, guesses, strict=True)
            ]
        )
        return cls(first, second), guesses

    def predict(self, context: Context) -> Array:
        """Give each segment's probabilities."""
        return self.second.predict(with_neighbours(context, self.first.predict(context.table)))

    def predict_alone(self, table: pd.DataFrame) -> Array:
        """Give the first round's probabilities."""
        return self.first.predict(table)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the model as a JSON header and named arrays."""
        (first, first_arrays), (second, second_arrays) = self.first.pack(), self.second.pack()
        arrays = prefixed("first", first_arrays) | prefixed("second", second_arrays)
        return {"first": first, "second": second}, arrays

    @classmethod
    def unpack(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undo `pack`."""
        return cls(*(Forest.unpack(header[name], unprefixed(name, arrays)) for name in ("first", "second")))


def boost(tables: Sequence[pd.DataFrame], targets: Sequence[Array], seed: int) -> Forest:
    """Fit boosted trees to rows drawn in proportion to their (n, 3) targets."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    chance = (np.concatenate(targets) * _OVERSAMPLING).ravel()
    draws = min(_ROWS, 4 * np.count_nonzero(chance))
    counts = np.random.default_rng(seed).multinomial(draws, chance / chance.sum())
    row, grade = np.nonzero(counts.reshape(-1, len(GRADES)))
    weight = counts[counts > 0] / _OVERSAMPLING[grade]
    rows = np.concatenate([table.to_numpy(np.float32) for table in tables])[row]
    rows[:, np.isnan(rows).all(axis=0)] = 0
    # A faint row of each grade, so that the model has three outputs whatever the labels hold.
    faint = np.arange(len(GRADES))
    model = HistGradientBoostingClassifier(
        learning_rate=0.1,
        max_iter=100,
        max_leaf_nodes=16,
        min_samples_leaf=int(np.clip(len(rows) // 100, 3, 100)),
        l2_regularization=20.0,
        max_features=0.15,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    model.fit(np.r_[rows, rows[0 * faint]], np.r_[grade, faint], sample_weight=np.r_[weight, 0.1 + 0 * faint])
    return Forest.from_sklearn(model, list(tables[0]))
