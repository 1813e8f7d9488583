import json

import pytest

import roadgraph as rg
from roadgraph.io.edits import write_edits
from tests.specimens import village
from tests.viz.pages import contents


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rg.write(village(), "roads.gpkg")


def test_every_layer_comes_from_a_file(cli, tmp_path):
    graph = village()
    write_edits(rg.Edits.for_graph(graph, graph.edges.geometry.translate(0, 30)[:1]), "edits.gpkg")
    rg.isochrones(graph, graph.nodes[:1], [0.2]).to_file("reach.gpkg")
    graph.nodes.to_crs(4326).to_file("clinics.geojson")
    rg.write_mask(rg.to_mask(graph), "mask.tif")
    layers = "--truth roads.gpkg --edits edits.gpkg --isochrones reach.gpkg --overlay clinics.geojson"
    result = cli("map", "roads.gpkg", "-o", "map.html", "--json", "--mask", "mask.tif", *layers.split())
    assert json.loads(result.out) == {"output": "map.html", "edges": 6}
    data = contents((tmp_path / "map.html").read_text("utf-8"))
    names = [layer["name"] for layer in data["backdrops"] + data["layers"]]
    assert names == ["Mask", "Travel time", "Roads", "Errors", "Edits", "clinics"]


def test_a_picture(cli, tmp_path):
    assert cli("map", "roads.gpkg", "-o", "map.pdf", "--column", "lanes").code == 0
    assert (tmp_path / "map.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "roads.gpkg"], "also an input"),
        (["-o", "a.html", "--column", "x"], "no column 'x'"),
        (["-o", "a.doc"], "format"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, arguments, message):
    result = cli("map", "roads.gpkg", *arguments)
    assert (result.code, message in result.err) == (1, True)
    assert [file.name for file in tmp_path.iterdir()] == ["roads.gpkg"]
