import numpy as np
import pandas as pd
import pytest

from roadgraph import InputError
from roadgraph.grading.softmax import Probe, fit_weights, softmax


def test_weights_are_recovered_from_the_probabilities_they_make():
    terms, weights = np.random.default_rng(0).normal(size=(5000, 3, 3)), np.array([0.5, 2.0, -1.0])
    targets = softmax(terms @ weights)
    assert fit_weights(terms, targets, np.zeros(3)) == pytest.approx(weights, abs=0.06)
    assert fit_weights(terms, targets, np.zeros(3), rising=3)[2] == 0


def test_a_probe_agrees_with_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=2000)
    table = pd.DataFrame(rng.normal(size=(2000, 4)) * [1, 1, 50, 0.1] + codes[:, None] * [1, -1, 0, 0.05] + 9)
    probe = Probe.fit(table, np.eye(3)[codes])
    expected = (
        LogisticRegression(C=100, max_iter=3000, solver="newton-cholesky")
        .fit(table, codes)
        .predict_proba(table)
    )
    assert probe.predict(table) == pytest.approx(expected, abs=0.03)
    with pytest.raises(InputError, match="lacks 1 columns"):
        probe.predict(table.drop(columns=2))
