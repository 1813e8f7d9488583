import geopandas as gpd
import pytest

import roadgraph as rg
from roadgraph.io import as_graph
from tests.specimens import lines, village

ROADS = village().edges[["name", "oneway", "geometry"]].reset_index(drop=True)


@pytest.mark.parametrize(
    ("name", "crs"), [("a.shp", 3857), ("a.geojson", 4326), ("a b.gpkg", 32633), ("a.parquet", 4326)]
)
def test_any_vector_file_gives_the_same_roads(tmp_path, name, crs):
    table = ROADS.to_crs(crs)
    (table.to_parquet if name.endswith("parquet") else table.to_file)(tmp_path / name)
    edges = as_graph(tmp_path / name).edges
    assert edges.length_m.tolist() == pytest.approx(ROADS.length.tolist())
    assert (edges.name.tolist(), edges.oneway.sum()) == (list("abcdef"), 1)


def test_the_layer_of_lines_is_found_or_asked_for(tmp_path):
    path = tmp_path / "a.gpkg"
    gpd.GeoSeries.from_xy([1], [2], crs=4326).to_file(path, layer="clinics")
    ROADS.to_file(path, layer="roads")
    assert len(rg.from_lines(path).edges) == 6
    ROADS[:2].to_file(path, layer="rivers")
    with pytest.raises(rg.InputError, match=r"roads.*rivers|rivers.*roads"):
        rg.from_lines(path)
    assert len(rg.from_lines(path, layer="rivers").edges) == 2


def test_degrees_without_a_coordinate_system_are_not_taken_for_metres(tmp_path):
    ROADS.to_crs(4326).to_csv(tmp_path / "a.csv", index=False, sep=";")
    with pytest.raises(rg.InputError, match="crs=4326"):
        rg.from_lines(tmp_path / "a.csv")
    assert rg.from_lines(tmp_path / "a.csv", 4326).length_km == pytest.approx(village().length_km)


def test_metres_in_geojson_need_their_coordinate_system(tmp_path):
    (tmp_path / "a.geojson").write_text(ROADS.set_crs(None, allow_override=True).to_json())
    with pytest.raises(rg.InputError, match="cannot be in WGS 84"):
        rg.from_lines(tmp_path / "a.geojson")
    assert rg.from_lines(tmp_path / "a.geojson", 32633).length_km == village().length_km


def test_as_graph_takes_objects_and_refuses_junk(tmp_path):
    graph = village()
    assert as_graph(graph) is graph
    assert as_graph(rg.to_networkx(graph)).fingerprint == graph.fingerprint
    assert as_graph(lines([(0, 0), (3, 4)])).length_km == 0.005
    (tmp_path / "a.shp").write_text("junk")
    for path in (tmp_path / "a.shp", tmp_path / "none.gpkg"):
        with pytest.raises(rg.InputError, match=path.name):
            as_graph(path)


def test_grades_are_read_in_any_letter_case():
    roads = lines(*([(0, y), (90, y)] for y in (0, 9, 20)), road_grade=["High", " LOW ", ""])
    assert rg.from_lines(roads).edges.road_grade.fillna("none").tolist() == ["high", "low", "none"]
