import json

import pytest
import rasterio

import roadgraph as rg
from roadgraph.io.formats import SAMPLE_FILE


def test_grade_writes_a_graph_a_mask_and_reasons(cli, tmp_path):
    edge = rg.sample().edges.index[0]
    result = cli(
        "grade",
        SAMPLE_FILE,
        "-o",
        tmp_path / "out.gpkg",
        "--mask",
        tmp_path / "out.tif",
        "--explain",
        edge,
        "--json",
    )
    edges, facts = rg.read(tmp_path / "out.gpkg").edges, json.loads(result.out)
    assert edges.road_grade.tolist() == rg.grade(rg.sample()).edges.road_grade.tolist()
    assert facts["explanations"][str(edge)].startswith(f"Edge {edge} is {edges.road_grade[edge]} grade")
    with rasterio.open(tmp_path / "out.tif") as file:
        assert file.read().max() == 3


def test_a_fitted_grader_is_saved_and_used_again(cli, tmp_path):
    fitted = cli("grade", SAMPLE_FILE, "--fit", SAMPLE_FILE, "--save-model", tmp_path / "mine.npz")
    again = cli("grade", SAMPLE_FILE, "--model", tmp_path / "mine.npz", "-o", tmp_path / "out.parquet")
    assert fitted.code == again.code == 0
    assert fitted.out == again.out != f"{rg.grade(rg.sample())!r}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--language", 5], "need --image"),
        (["--save-model", "m.npz"], "need --fit"),
        (["--mask", "m.png"], "end in .tif"),
        (["--explain", -5], "no edge -5"),
        (["--model", SAMPLE_FILE], "not a roadgraph model"),
    ],
)
def test_bad_options_get_one_line_and_no_file(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli("grade", SAMPLE_FILE, "-o", "out.gpkg", *arguments)
    assert (result.code, len(result.err.splitlines()), list(tmp_path.iterdir())) == (1, 1, [])
    assert message in result.err
