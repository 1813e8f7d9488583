import pandas as pd
import pytest

import roadgraph as rg
from roadgraph.grading import labels_from, shipped_grader
from tests.specimens import lines, village


def test_a_forest_learns_a_users_own_scheme_with_a_grade_absent(town):
    scheme = rg.describe(town).dead_end_m.gt(0).map({True: "high", False: "low"})
    grades = rg.grade(town, grader=rg.fit_grader(town, scheme.iloc[::2])).edges.road_grade
    assert (grades == scheme).iloc[1::2].mean() > 0.85
    assert "medium" not in set(grades)


def test_a_reference_labels_the_part_that_it_covers(town):
    west, south, east, north = town.footprint.bounds
    half = town.clip((west, south, (west + east) / 2, north))
    labels = labels_from(town, rg.from_lines(half.edges[["road_grade", "geometry"]].to_crs(3067)))
    assert 0.2 < labels.notna().mean() < 0.8
    assert (labels.dropna() == town.edges.road_grade[labels.notna()]).mean() > 0.97
    fitted = rg.fit_grader(town, reference=half, head=shipped_grader())
    assert fitted.head is shipped_grader().head
    assert fitted.blend.mixes[()].tolist() != shipped_grader().blend.mixes[()].tolist()


def test_a_road_that_only_crosses_gives_no_label():
    known = rg.RoadGraph.from_lines(lines([(10, -50), (10, 50)], road_grade=["high"]))
    assert labels_from(rg.RoadGraph.from_lines(lines([(0, 0), (20, 0)])), known).isna().all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("kind", "no column kind"),
        ("name", "high, medium or low"),
        (pd.Series({10: "high", 11: "low"}), "at least 20 labelled roads"),
        (pd.Series({99: "high"}), "edge ids"),
        ([], "each of the 1 graphs"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(rg.InputError, match=message):
        rg.fit_grader(village(), labels)
