import dataclasses

import numpy as np
import pytest
from sklearn import ensemble

from roadgraph import InputError
from roadgraph.models import storage
from roadgraph.models.forest import Forest


def fitted(model, classes):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(603, 4)).astype(np.float32)
    target = np.digitize(rows[:, 0] + rows[:, 1] * rows[:, 2], [-0.5, 0.5][: classes - 1])
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return model.fit(rows[:300], target[:300]), rows


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(10, random_state=0),
        ensemble.ExtraTreesClassifier(10, random_state=0),  # Its trees are large, and so walked row by row.
        ensemble.HistGradientBoostingClassifier(max_iter=10),
        ensemble.HistGradientBoostingRegressor(max_iter=10),
    ],
)
def test_a_saved_model_predicts_as_scikit_learn_does(tmp_path, model, classes):
    model, rows = fitted(model, classes)
    Forest.from_sklearn(model, list("abcd"), {"note": "x"}).save(tmp_path / "model.npz")
    forest = Forest.load(tmp_path / "model.npz")
    expected = model.predict_proba(rows) if forest.classes else model.predict(rows)[:, None]
    assert forest.predict(rows) == pytest.approx(expected, abs=1e-6)
    assert forest.meta == {"note": "x"}
    assert forest.predict(rows[:0]).shape == (0, expected.shape[1])


def test_foreign_damaged_and_newer_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    forest = Forest.from_sklearn(fitted(ensemble.RandomForestClassifier(2), 2)[0], list("abcd"))
    for write in (
        lambda: path.write_text("not a model"),
        lambda: np.savez(path, header=np.array([print], dtype=object)),
        lambda: dataclasses.replace(forest, children=forest.children + 10_000).save(path),
    ):
        write()
        with pytest.raises(InputError, match="or is damaged"):
            Forest.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        forest.save(path)
    with pytest.raises(InputError, match="upgrade roadgraph"):
        Forest.load(path)
