import numpy as np
import pandas as pd
import pytest

import roadgraph as rg
from roadgraph.grading import Grader, shipped_grader
from roadgraph.grading.blend import prior_table
from tests.specimens import village

P = ["p_high", "p_medium", "p_low"]


def accuracy(graph, **options):
    edges = rg.grade(graph, **options).edges
    return np.average(edges.road_grade == edges.given_grade, weights=edges.length_m)


@pytest.fixture(scope="module")
def priors(town):
    rng, ids = np.random.default_rng(0), town.edges.index
    truth = town.edges.road_grade.to_numpy()[:, None] == np.array(["high", "medium", "low"])
    return {
        "good": pd.DataFrame(0.1 + 0.7 * truth, ids, P),
        "useless": pd.DataFrame(rng.dirichlet([1, 1, 1], len(ids)), ids, P),
        "embedding": pd.DataFrame(truth @ rng.normal(size=(3, 20)) + rng.normal(size=(len(ids), 20)), ids),
    }


@pytest.fixture(scope="module")
def fitted(town, priors):
    return rg.fit_grader(town, head=shipped_grader(), priors=priors)


def test_good_priors_help_and_a_useless_one_does_no_harm(town, priors, fitted):
    plain = accuracy(town, grader=fitted)
    assert accuracy(town, grader=fitted, priors={"useless": priors["useless"]}) > plain - 0.02
    for names in (["good"], ["embedding"], list(priors)):
        assert accuracy(town, grader=fitted, priors={name: priors[name] for name in names}) > plain + 0.03


def test_probes_and_weights_are_saved(town, priors, fitted, tmp_path):
    fitted.save(tmp_path / "grader.npz")
    loaded = Grader.load(tmp_path / "grader.npz")
    pd.testing.assert_frame_equal(loaded.predict(town, priors=priors), fitted.predict(town, priors=priors))


def test_a_prior_on_one_edge_leaves_other_roads_alone():
    graph, prior = village(), pd.DataFrame([[1.0, 0, 0]], [15], P)
    plain, told = rg.grade(graph).edges, rg.grade(graph, priors={"mine": prior}, trust={"mine": 3}).edges
    assert told.road_grade[15] == "high" != plain.road_grade[15]
    pd.testing.assert_frame_equal(told.drop(15), plain.drop(15))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"mine": pd.DataFrame(0.3, [10], P)}}, "no weight for the prior 'mine'"),
        ({"priors": pd.DataFrame(0.3, [10], P)}, "must map names"),
        ({"priors": {"probe": pd.DataFrame(0.3, [99], P)}}, "edge ids"),
        ({"priors": {"probe": pd.DataFrame(30.0, [10], P)}}, "from 0 to 1"),
        ({"priors": {"probe": pd.DataFrame({"x": [1.0]}, [10])}}, "needs the columns"),
        (
            {"priors": {"probe": prior_table(village().subgraph([10]), pd.DataFrame(0.3, [10], P))}},
            "another graph",
        ),
        ({"trust": {"probe": 1}}, "one of the priors given"),
    ],
)
def test_bad_priors_are_named(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.grade(village(), **options)
