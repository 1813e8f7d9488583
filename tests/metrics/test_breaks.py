import pytest

import roadgraph as rg
from roadgraph.metrics import AplsSettings, Settings
from tests.metrics.maps import roads


def test_errors_are_matched_missed_and_false():
    report = rg.score(roads([(0, 0), (100, 0)], [(50, 0), (50, 70)]), roads([(0, 0), (300, 0)]))
    lengths = report.errors.groupby("status").length_m.sum()
    assert lengths.to_dict() == pytest.approx({"matched": 110, "missed": 190, "false": 60})
    assert report.errors.query("status == 'missed'").total_bounds == pytest.approx([110, 0, 300, 0])


def test_breaks_are_ranked_by_the_pairs_that_they_cut():
    truth = roads([(0, 0), (500, 0)])  # 11 control points, so 55 pairs.
    report = rg.score(roads([(0, 0), (220, 0)], [(230, 0), (410, 0)]), truth)
    breaks = report.breaks
    assert breaks.kind.tolist() == ["gap", "unmatched"]
    assert breaks.bounds[["minx", "maxx"]].to_numpy().tolist() == [[200, 250], [400, 500]]
    # The gap alone cuts 5 x 4 pairs, and shares 5 with one missing link and 5 with two.
    assert breaks.apls_loss[0] == pytest.approx((20 + 5 / 2 + 5 / 3) / 55)
    assert breaks.apls_loss.sum() == pytest.approx(1 - report.apls_truth_to_proposal)


def test_a_sample_finds_the_same_worst_break(town, broken_town):
    exact = rg.score(broken_town, town, metrics=["apls"]).breaks
    settings = Settings(apls=AplsSettings(exact_up_to=0, sample=200))
    sampled = rg.score(broken_town, town, metrics=["apls"], settings=settings).breaks
    assert sampled.geometry[0] == exact.geometry[0]
    assert sampled.apls_loss[0] == pytest.approx(exact.apls_loss[0], rel=0.2)


def test_a_perfect_map_has_no_errors(town):
    report = rg.score(town, town, metrics=["apls"])
    assert (set(report.errors.status), len(report.breaks), report.breaks.crs) == ({"matched"}, 0, town.crs)
