import numpy as np
import pytest
from affine import Affine

import roadgraph as rg
from roadgraph.metrics import masks, score_masks


def bar(top, bottom, stop=100):
    mask = np.zeros((40, 100), bool)
    mask[top:bottom, :stop] = True
    return mask


def test_hand_worked_pixels():
    scores = score_masks(bar(12, 20, stop=50), bar(10, 18))
    assert (scores.precision, scores.recall, scores.iou, scores.f1) == pytest.approx(
        (0.75, 0.375, 1 / 3, 0.5)
    )
    assert scores.centreline_dice == pytest.approx(2 / 3, abs=0.01)


def test_threshold_no_data_and_empty_masks():
    soft = bar(10, 18) * 0.4
    assert score_masks(soft, bar(10, 18)).f1 == 0
    soft[:, 50:] = np.nan
    assert score_masks(soft, bar(10, 18), threshold=0.3).iou == 1
    assert set(vars(score_masks(bar(0, 0), bar(0, 0))).values()) == {0}


def test_tiles_change_nothing(town, broken_town, monkeypatch):
    truth = rg.to_mask(town, resolution_m=4)
    proposal = rg.Raster(np.roll(truth.values, 1, axis=1), truth.transform, truth.crs)
    whole = score_masks(proposal, truth)
    monkeypatch.setattr(masks, "_TILE", 150)
    assert score_masks(proposal, truth) == whole
    assert 0.2 < whole.iou < 0.9


def test_a_truth_on_another_grid_is_resampled():
    corner = Affine.translation(500_000, 5_000_000)
    fine = rg.Raster(bar(10, 18), corner @ Affine.scale(1, -1), 32633)
    coarse = rg.Raster(bar(10, 18)[::2, :50:2], corner @ Affine.scale(2, -2), 32633)
    assert score_masks(fine, coarse).iou == 1


def test_unplaced_masks_must_be_one_size():
    with pytest.raises(rg.InputError, match="differ in size"):
        score_masks(bar(1, 5), bar(1, 5)[:, :50])


def test_score_traces_two_masks_and_adds_their_pixels():
    report = rg.score(bar(12, 20), bar(10, 18), resolution_m=1)
    assert (report.f1, report.mask.iou, report.scores["mask_f1"]) == pytest.approx((1, 0.6, 0.75))


def test_clip_limits_the_pixels_too(monkeypatch):
    monkeypatch.setattr(masks, "_TILE", 32)
    report = rg.score(bar(10, 18, stop=50), bar(10, 18), resolution_m=2, clip=(80, -80, 120, 0))
    assert (report.mask.precision, report.mask.recall) == (1, 0.5)


def test_masks_that_do_not_overlap_say_so():
    here, there = (rg.Raster(bar(10, 18), Affine(1, 0, x, 0, -1, 5e6), 32633) for x in (500_000, 501_000))
    with pytest.warns(rg.RoadGraphWarning, match="no data under the proposal"):
        assert score_masks(here, there).iou == 0
