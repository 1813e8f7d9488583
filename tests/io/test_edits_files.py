import json
from xml.etree import ElementTree

import osmium
import pytest
from geopandas.testing import assert_geodataframe_equal
from shapely import LineString

import roadgraph as rg
from roadgraph.io import edits as edit_files
from tests.specimens import EAST, NORTH, lines, village

REASON = 'a <b> & "ü"'


@pytest.fixture
def edits():
    graph = village()
    shapes = [
        LineString([(EAST + 200, NORTH), (EAST + 250, NORTH)]),
        LineString([(EAST + 250, NORTH), (EAST + 250, NORTH + 70)]),
        graph.edges.geometry[15],
    ]
    kinds, seen = ["new_road", "new_road", "unseen"], [["a"], [], None]
    return rg.Edits.for_graph(graph, shapes, kind=kinds, edge=[None, None, 15], reason=REASON, seen=seen)


@pytest.mark.parametrize("rows", [slice(None), slice(1, None), slice(0)])
def test_saved_edits_apply_to_the_saved_graph(tmp_path, edits, rows):
    path = tmp_path / "rues é.gpkg"
    rg.write(village(), path)
    rg.write_edits(edits[rows], path)
    again = rg.read_edits(path)
    assert_geodataframe_equal(again.table, edits[rows].table, check_index_type=False)
    assert rg.read(path).apply(again).fingerprint == village().apply(edits[rows]).fingerprint
    with pytest.raises(rg.InputError, match="another graph"):
        village().subgraph([10, 15]).apply(again)


def test_edits_without_a_crs(tmp_path):
    graph = rg.RoadGraph.from_lines(lines([(0, 0), (100, 0)], [(110, 0), (200, 0)]))
    edits = rg.propose_repairs(graph, method="paper")
    rg.write_edits(edits, tmp_path / "e.gpkg")
    assert graph.apply(rg.read_edits(tmp_path / "e.gpkg")).length_km == pytest.approx(0.2)
    with pytest.raises(rg.InputError, match="no CRS"):
        rg.write_edits(edits, tmp_path / "e.osm")
    assert [path.name for path in tmp_path.iterdir()] == ["e.gpkg"]


def test_the_josm_file_cannot_be_uploaded_and_touches_nothing_mapped(tmp_path, edits):
    rg.write_edits(edits, tmp_path / "e.osm")
    assert ElementTree.parse(tmp_path / "e.osm").getroot().get("upload") == "false"
    assert all(item.id < 0 for item in osmium.FileProcessor(tmp_path / "e.osm"))
    ways = [
        ([n.ref for n in way.nodes], dict(way.tags))
        for way in osmium.FileProcessor(tmp_path / "e.osm", osmium.osm.WAY)
    ]
    assert ways[0][0][-1] == ways[1][0][0]
    assert [tags.get("highway") for _, tags in ways] == ["road", "road", None]
    assert ways[0][1]["note"] == REASON
    node = ElementTree.parse(tmp_path / "e.osm").find("node")
    assert (float(node.get("lon")), float(node.get("lat"))) == pytest.approx((15.0025, 45.1535), abs=1e-4)


def test_geojson_is_in_degrees(tmp_path, edits):
    rg.write_edits(edits, tmp_path / "e.geojson")
    feature = json.loads((tmp_path / "e.geojson").read_text("utf-8"))["features"][0]
    assert feature["geometry"]["coordinates"][0] == pytest.approx([15.0025, 45.1535], abs=1e-4)
    assert feature["properties"]["reason"] == REASON


def test_files_that_are_not_edits_or_are_too_new(tmp_path, edits, monkeypatch):
    rg.write(village(), tmp_path / "graph.gpkg")
    with pytest.raises(rg.InputError, match="no saved edits"):
        rg.read_edits(tmp_path / "graph.gpkg")
    (tmp_path / "junk.gpkg").write_text("junk")
    with pytest.raises(rg.InputError, match="damaged"):
        rg.read_edits(tmp_path / "junk.gpkg")
    with monkeypatch.context() as patch:
        patch.setattr(edit_files, "FORMAT_VERSION", 99)
        rg.write_edits(edits, tmp_path / "new.gpkg")
    with pytest.raises(rg.InputError, match="upgrade"):
        rg.read_edits(tmp_path / "new.gpkg")
