import pandas as pd
import pytest

import roadgraph as rg
from tests.specimens import village


def test_the_explanation_states_the_grade_that_was_given(town):
    edges = rg.grade(town).edges
    for grade, group in edges.groupby("road_grade"):
        edge = group[f"p_{grade}"].idxmax()
        text = rg.explain(town, edge)
        assert text.startswith(f"Edge {edge} is {grade} grade ({group[f'p_{grade}'].max():.0%})")
        assert f"For {grade}:" in text
        assert "nan" not in text


def test_a_deciding_prior_is_the_first_reason():
    said = pd.DataFrame({"sentence": "A motorway.", "p_high": 1.0, "p_medium": 0.0, "p_low": 0.0}, [15])
    text = rg.explain(village(), 15, priors={"language": said}, trust={"language": 3})
    assert "For high:\n  - the language prior" in text
    assert text.endswith("'A motorway.'")


def test_an_unknown_edge_is_named():
    with pytest.raises(rg.InputError, match="no edge 3"):
        rg.explain(village(), 3)
