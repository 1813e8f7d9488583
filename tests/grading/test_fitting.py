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


def test_labels_as_a_spreadsheet_holds_them_give_the_same_grader(town):
    clean = town.edges.road_grade.iloc[::2]
    typed = pd.DataFrame({"Edge_ID": clean.index, "Road_Grade": clean.str.title() + " ", "note": "seen"})
    typed = typed.sample(frac=1, random_state=0).reset_index(drop=True).reindex(range(len(clean) + 2))
    one, other = (rg.fit_grader(town, labels, head=shipped_grader()) for labels in (clean, typed))
    assert one.blend.mixes[()].tolist() == other.blend.mixes[()].tolist()


def test_a_graders_own_grades_are_not_learned_unawares(town):
    graded = rg.grade(town)
    for graph, reference in ((graded, None), (town, graded)):
        with pytest.raises(rg.InputError, match="given by a grader"):
            rg.fit_grader(graph, reference=reference)
    assert rg.fit_grader(graded, "given_grade", head=shipped_grader()).head is shipped_grader().head


def test_a_prior_read_from_a_csv_goes_by_its_edge_ids(town):
    prior = pd.DataFrame(
        {"p_high": [0.9, 0.1], "p_medium": 0.05, "p_low": [0.05, 0.85]}, town.edges.index[[9, 4]]
    )
    one, other = (
        shipped_grader().predict(town, priors={"probe": table})
        for table in (prior, prior.rename_axis("edge_id").reset_index().rename(columns=str.upper))
    )
    pd.testing.assert_frame_equal(one, other)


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
        ("tags", r"edge 10 has \['x', 'y'\]"),
        ({10: "high"}, "a Series"),
        (pd.DataFrame({"id": [10], "class": ["high"]}, [10]), "edge_id and road_grade"),
        ([], "each of the 1 graphs"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(rg.InputError, match=message):
        rg.fit_grader(village(), labels)
