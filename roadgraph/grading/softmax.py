"""Linear models over the three grades."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.grades import GRADES


def softmax(scores: Array) -> Array:
    """Turn (n, 3) scores into probabilities."""
    odds: Array = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def log_scores(probabilities: Array) -> Array:
    """Undo `softmax`, up to a constant, with no grade ever quite ruled out."""
    logs: Array = np.log(probabilities + 1e-3)
    logs -= logs.mean(axis=1, keepdims=True)
    return logs


def fit_weights(
    terms: Array, targets: Array, start: Array, *, base: Array | float = 0.0, rising: int = 0
) -> Array:
    """Find the likeliest w for the scores ``base + terms @ w``, where `terms` is (n, 3, k).

    The weights are drawn gently towards `start`, and the first `rising` of them stay at or above 0.
    """
    bounds = [(0 if k < rising else None, None) for k in range(len(start))]
    pull = 2 / max(int(np.count_nonzero(targets)), 1)
    return _likeliest(
        lambda w: base + terms @ w, lambda slope: np.tensordot(slope, terms), targets, start, pull, bounds
    )


def _likeliest(
    scores: Callable[[Array], Array],
    backward: Callable[[Array], Array],
    targets: Array,
    start: Array,
    pull: float,
    bounds: Any = None,
) -> Array:
    from scipy.optimize import minimize

    shares = targets / max(targets.sum(), 1e-12)

    def loss(w: Array) -> tuple[float, Array]:
        p = softmax(scores(w))
        value = -(shares * np.log(p + 1e-300)).sum() + pull * ((w - start) ** 2).sum()
        return value, backward(p * shares.sum(axis=1, keepdims=True) - shares).ravel() + 2 * pull * (
            w - start
        )

    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear map from any numeric columns, such as an embedding, to scores for the grades."""

    features: tuple[str, ...]
    #: One row per feature, and a last row of intercepts.
    weights: Array

    @classmethod
    def fit(cls, table: pd.DataFrame, targets: Array) -> Self:
        """Fit a ridge logistic regression to the (n, 3) weight of each grade on each complete row."""
        rows = table.to_numpy(np.float64, na_value=np.nan)
        used = np.isfinite(rows).all(axis=1) & targets.any(axis=1)
        rows, count = rows[used], max(used.sum(), 1)
        mean = rows.sum(axis=0) / count
        scale = np.sqrt(((rows - mean) ** 2).sum(axis=0) / count) + 1e-6
        design = np.column_stack([(rows - mean) / scale, np.full(len(rows), 30.0)])
        start = np.zeros(design.shape[1] * len(GRADES))
        pull = (1 + rows.shape[1] / 5) / count
        found = _likeliest(
            lambda w: design @ w.reshape(-1, len(GRADES)),
            lambda slope: design.T @ slope,
            targets[used],
            start,
            pull,
        ).reshape(-1, len(GRADES))
        slopes = found[:-1] / scale[:, None]
        return cls(tuple(map(str, table)), np.vstack([slopes, 30 * found[-1] - mean @ slopes]))

    def predict(self, table: pd.DataFrame) -> Array:
        """Give each row's probabilities; NaN where a feature is missing."""
        table = table.rename(columns=str)
        if absent := [name for name in self.features if name not in table]:
            raise InputError(
                f"The prior lacks {len(absent)} columns that it was fitted with, such as {absent[0]}."
            )
        rows = table[list(self.features)].to_numpy(np.float32, na_value=np.nan)
        return softmax(rows @ self.weights[:-1] + self.weights[-1])

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the model as a JSON header and named arrays."""
        return {"features": self.features}, {"weights": self.weights}

    @classmethod
    def unpack(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undo `pack`."""
        return cls(
            tuple(header["features"]), arrays["weights"].reshape(len(header["features"]) + 1, len(GRADES))
        )
