import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import roadgraph as rg
from roadgraph.core.topology import split_edges
from roadgraph.grading import Grader, shipped_grader
from roadgraph.models.storage import load_arrays, save_arrays
from roadgraph.recipes.grading_data import traced
from tests.specimens import lines, tangle, village

P = ["p_high", "p_medium", "p_low"]


def macro_f1(graph, head):
    edges = rg.grade(graph, grader=shipped_grader(head)).edges
    return rg.metrics.score_grades(edges.road_grade, edges.given_grade, weights=edges.length_m).macro_f1


@pytest.mark.parametrize("head", ["gnn", "forest"])
def test_an_unseen_town_is_graded_well_as_mapped_and_as_traced(town, head):
    assert macro_f1(town, head) > 0.7
    assert macro_f1(traced(town), head) > 0.6


@pytest.mark.parametrize(
    "graph",
    [village(), tangle(0), rg.RoadGraph.empty(), rg.RoadGraph.from_lines(lines([(0, 0), (0.5, 0)]))],
)
def test_every_edge_gets_its_likeliest_grade_and_keeps_its_columns(graph):
    edges = rg.grade(graph).edges
    assert edges[P].sum(axis=1).to_numpy() == pytest.approx(np.ones(len(edges)))
    assert ["p_" + grade for grade in edges.road_grade] == [P[k] for k in edges[P].to_numpy().argmax(axis=1)]
    pd.testing.assert_frame_equal(edges[list(graph.edges)], graph.edges)


def test_tags_and_earlier_grades_play_no_part(town):
    bare = town.replace(edges=town.edges.drop(columns="road_grade"))
    pd.testing.assert_frame_equal(rg.grade(rg.sample()).edges[P], rg.grade(bare).edges[P])


def test_splitting_edges_changes_no_grade(town):
    split, _ = split_edges(town, np.arange(len(town.ends)), town.lines.length / 3)
    before = rg.grade(town).edges
    assert rg.grade(split).edges.loc[before.index, P].to_numpy() == pytest.approx(
        before[P].to_numpy(), abs=0.02
    )


def test_given_grades_survive_repeated_grading(town):
    once = rg.grade(town)
    assert rg.grade(once).edges.given_grade.tolist() == town.edges.road_grade.tolist()
    assert "given_grade" not in rg.grade(rg.grade(village())).edges
    corrected = rg.grade(village()).assign(road_grade="high")
    assert rg.grade(corrected).edges.given_grade.eq("high").all()


def test_keep_known_fills_only_the_blanks():
    graph = village().assign(road_grade=["high", None, None, None, None, None])
    edges = rg.grade(graph, keep_known=True).edges
    assert edges.road_grade.iloc[0] == "high"
    assert edges.road_grade.notna().all()
    assert edges.p_high.isna().tolist() == [True] + [False] * 5


@pytest.mark.parametrize(
    ("column", "usual", "main"), [("width_m", 6, 12), ("speed_kph", 25, 50), ("trips", 3, 90)]
)
def test_a_measurement_helps_and_a_uniform_one_says_nothing(town, column, usual, main):
    is_main = town.edges.road_grade != "low"
    plain = rg.grade(town).edges.p_low
    assert rg.grade(town.assign(**{column: usual})).edges.p_low.to_numpy() == pytest.approx(plain.to_numpy())
    told = rg.grade(town.assign(**{column: np.where(is_main, main, usual)})).edges.p_low
    assert told[is_main].mean() < plain[is_main].mean() - 0.02


def test_grading_imports_neither_torch_nor_scikit_learn():
    code = (
        "import sys, roadgraph as rg; rg.grade(rg.sample()); print({'torch', 'sklearn'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"
    )


def test_a_saved_grader_grades_alike(tmp_path):
    shipped_grader().save(tmp_path / "mon modèle.npz")
    pd.testing.assert_frame_equal(
        rg.grade(village(), grader=tmp_path / "mon modèle.npz").edges, rg.grade(village()).edges
    )


def test_a_grader_of_the_first_format_still_opens(town):
    edges = rg.grade(town, grader=Path(__file__).parents[1] / "saved/grader_v1.npz").edges
    assert (edges.road_grade == edges.given_grade).mean() > 0.8


def test_other_and_damaged_files_are_named(tmp_path):
    path = tmp_path / "model.npz"
    shipped_grader().save(path)
    header, arrays = load_arrays(path)
    for change, message in (({"blend": {}}, "damaged"), ({"head": {"features": ["stroke_m"]}}, "damaged")):
        save_arrays(path, header | change, arrays)
        with pytest.raises(rg.InputError, match=message):
            Grader.load(path)
    save_arrays(path, {}, {})
    with pytest.raises(rg.InputError, match="not a grader"):
        Grader.load(path)


def test_too_large_a_graph_is_refused(monkeypatch):
    monkeypatch.setattr("roadgraph.descriptors.context.MAX_EDGES", 5)
    for job in (rg.grade, rg.describe):
        with pytest.raises(rg.InputError, match="6 edges is more than"):
            job(village())
