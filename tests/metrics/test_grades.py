import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

import roadgraph as rg
from roadgraph.metrics import score_grades
from tests.metrics.maps import roads


def test_equals_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(["high", "medium", "low"], 300, p=[0.1, 0.2, 0.7])
    predicted = np.where(rng.random(300) < 0.6, truth, rng.permutation(truth))
    pair, weight = (truth, predicted), {"sample_weight": rng.uniform(1, 500, 300)}
    scores = score_grades(predicted, truth, weights=weight["sample_weight"])
    assert scores.overall_accuracy == pytest.approx(reference.accuracy_score(*pair, **weight))
    assert scores.kappa == pytest.approx(reference.cohen_kappa_score(*pair, **weight))
    assert scores.mean_iou == pytest.approx(reference.jaccard_score(*pair, average="macro", **weight))
    assert scores.weighted_f1 == pytest.approx(reference.f1_score(*pair, average="weighted", **weight))
    assert (
        scores.mean_dice
        == scores.macro_f1
        == pytest.approx(reference.f1_score(*pair, average="macro", **weight))
    )
    assert scores.segment_accuracy == pytest.approx(reference.accuracy_score(*pair))
    table = reference.confusion_matrix(*pair, labels=["high", "medium", "low"], **weight)
    np.testing.assert_allclose(scores.confusion, table)


def test_series_pair_by_index_and_missing_grades_are_left_out():
    truth = pd.Series(["high", "low", None], index=[7, 8, 9])
    scores = score_grades(pd.Series(["low", "low", "high"], index=[9, 8, 7]), truth)
    assert (scores.overall_accuracy, scores.kappa, scores.confusion.sum(axis=None)) == (1, 1, 2)


def test_one_grade_or_none_is_defined():
    assert score_grades(["low"], ["low"]).kappa == 1
    nothing = score_grades([], [])
    assert (nothing.kappa, nothing.macro_f1, nothing.mean_iou) == (0, 0, 0)


def test_class_images_have_connected_segments():
    truth = np.zeros((9, 10), np.uint8)
    truth[1], truth[4], truth[7] = 3, 1, 1
    predicted = truth.copy()
    predicted[7] = 2
    scores = score_grades(predicted, truth, classes=(3, 2, 1))
    assert (scores.overall_accuracy, scores.segment_accuracy) == pytest.approx((2 / 3, 2 / 3))
    assert scores.confusion.loc["low"].tolist() == [0, 10, 10]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((["High"], ["high"]), "not 'High'"), ((["low"], ["low", "low"]), "differ in shape")],
)
def test_bad_grades_are_refused(arguments, message):
    with pytest.raises(rg.InputError, match=message):
        score_grades(*arguments)


def test_maps_are_matched_along_the_roads_and_widths_weigh_the_pixel_measures():
    truth = roads([(0, 0), (200, 0)], [(100, 0), (100, 100)], road_grade=["high", "low"])
    proposal = roads(
        [(0, 3), (200, 3)],
        [(106, 3), (106, 100)],  # Its first metres lie nearer the high road, but run across it.
        [(0, 500), (900, 500)],  # False, so it has no true grade.
        road_grade=["high", "medium", "low"],
        width_m=[20, 5, 5],
    )
    grades = rg.score(proposal, truth).grades
    np.testing.assert_allclose(grades.confusion, [[0.2, 0, 0], [0, 0, 0], [0, 0.097, 0]])
    assert grades.overall_accuracy == pytest.approx(200 * 20 / (200 * 20 + 97 * 5))
    assert (grades.macro_f1, grades.segment_accuracy) == pytest.approx((0.5, 2 / 3))
