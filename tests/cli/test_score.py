import json

import pandas as pd
import pytest

import roadgraph as rg
from tests.specimens import village


@pytest.fixture
def maps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, graph in (("found", village().subgraph([10, 11, 12, 13, 14])), ("true", village())):
        (tmp_path / folder).mkdir()
        rg.write(graph, f"{folder}/one.gpkg")
    return "found/one.gpkg", "true/one.gpkg"


def test_scores_are_printed_saved_and_drawn(cli, maps, tmp_path):
    result = cli("score", *maps, "--buffer", 5, "-o", "scores.json", "--errors", "errors.html")
    assert (result.code, result.err) == (0, "")
    assert "Buffer, 5 m" in result.out
    assert json.loads((tmp_path / "scores.json").read_text())["correct_km"] == pytest.approx(
        village().length_km - 0.1
    )
    assert "<canvas" in (tmp_path / "errors.html").read_text("utf-8")
    facts = json.loads(cli("score", *maps, "--json", "--metrics", "buffer, APLS").out)
    assert (facts["precision"], "apls" in facts, "geo_f1" in facts) == (1, True, False)


def test_folders_give_a_table(cli, maps):
    result = cli("score", "found", "true", "--benchmark", "spacenet", "-o", "tiles.csv")
    assert "benchmark spacenet" in result.out
    assert pd.read_csv("tiles.csv", index_col="tile").precision.to_dict() == {"one": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.gpkg", "true/one.gpkg"], "nowhere.gpkg does not exist"),
        (["nowhere", "true"], "nowhere does not exist"),
        (["found", "true/one.gpkg"], "two single maps"),
        (["found", "true", "--errors", "a.png"], "--errors is for"),
        (["found", "true", "-o", "a.txt"], "Cannot tell the format"),
    ],
)
def test_bad_input_gets_one_line(cli, maps, arguments, message):
    result = cli("score", *arguments)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert message in result.err
