"""The forest head: boosted trees on the descriptors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.grades import GRADES
from roadgraph.core.progress import report
from roadgraph.descriptors.context import Context
from roadgraph.grading.heads import (
    OVERSAMPLING,
    Example,
    cross_predict,
    draw_rows,
    take_rows,
)
from roadgraph.models.forest import Forest

#: The rows that the head learns from, and that the quicker models which only calibrate it do.
_ROWS, _CALIBRATION_ROWS = 100_000, 25_000


@dataclass(frozen=True)
class ForestHead:
    """Boosted trees. They run with neither torch nor scikit-learn."""

    kind: ClassVar[str] = "forest"
    forest: Forest

    @classmethod
    def fit(cls, examples: Sequence[Example], *, seed: int) -> tuple[Self, list[Array]]:
        """Fit the trees, and predict each fold with trees of the others."""
        report("Fitting the forest")
        tables = [example.context.table for example in examples]
        held_out = cross_predict(
            examples,
            lambda targets: boost(tables, targets, seed, _CALIBRATION_ROWS),
            lambda forest, k: forest.predict(tables[k]),
        )
        return cls(boost(tables, [example.targets for example in examples], seed)), held_out

    def predict(self, context: Context) -> Array:
        """Give each segment's probabilities."""
        return self.forest.predict(context.table)

    def predict_alone(self, table: pd.DataFrame) -> Array:
        """Give each row's probabilities."""
        return self.forest.predict(table)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the model as a JSON header and named arrays."""
        return self.forest.pack()

    @classmethod
    def unpack(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undo `pack`."""
        return cls(Forest.unpack(header, arrays))


def boost(
    tables: Sequence[pd.DataFrame], targets: Sequence[Array], seed: int, most_rows: int = _ROWS
) -> Forest:
    """Fit boosted trees to rows drawn in proportion to their (n, 3) targets."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    count = min(most_rows, 4 * sum(map(np.count_nonzero, targets)))
    row, grade = draw_rows(targets, count, np.random.default_rng(seed))
    # One more row of each grade, so that the model has three outputs whatever the labels hold.
    row, grade = np.r_[[row[0]] * len(GRADES), row], np.r_[range(len(GRADES)), grade]
    rows = take_rows(tables, row).to_numpy(np.float32, copy=True)
    rows[:, np.isnan(rows).all(axis=0)] = 0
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
    forest = Forest.from_sklearn(model.fit(rows, grade), list(tables[0]))
    return replace(forest, baseline=forest.baseline - np.log(OVERSAMPLING))
