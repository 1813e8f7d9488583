import json

import geopandas as gpd
import pytest
import shapely

import roadgraph as rg
from roadgraph.io import as_graph
from roadgraph.io.formats import SAMPLE_FILE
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


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("name", "options"), [("a.shp", {}), ("a.gpkg", {}), ("a.gpkg", {"SRID": -1}), ("a.gpkg", {"SRID": 0})]
)
def test_feet_without_a_coordinate_system_are_not_taken_for_metres(tmp_path, name, options):
    lines([(1_000_000, 200_000), (1_001_000, 200_000)]).to_file(tmp_path / name, **options)
    with pytest.raises(rg.InputError, match="metres, feet or degrees"):
        rg.read(tmp_path / name)
    assert rg.from_lines(tmp_path / name, 2263).length_km == pytest.approx(0.3048, rel=1e-3)
    assert rg.from_lines(tmp_path / name, "local").length_km == 1


def test_plain_metres_can_be_declared_unless_the_file_knows_better(tmp_path):
    (tmp_path / "a.geojson").write_text(lines([(0, 0), (0.3, 0)]).to_json())
    assert rg.from_lines(tmp_path / "a.geojson", "local").edges.length_m[0] == 0.3
    ROADS.to_file(tmp_path / "a.shp")
    with pytest.raises(rg.InputError, match="declares"):
        rg.from_lines(tmp_path / "a.shp", "local")


def test_a_table_exported_from_postgis_brings_its_system(tmp_path):
    cells = shapely.to_wkb(shapely.set_srid(ROADS.geometry.to_numpy(), 32633), hex=True, include_srid=True)
    (tmp_path / "a.csv").write_text("id,geom\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells)))
    graph = rg.read(tmp_path / "a.csv")
    assert (graph.crs, graph.length_km) == (village().crs, village().length_km)


def test_openstreetmap_by_way_of_gdal_keeps_directions_and_speeds():
    direct = rg.sample()
    table = gpd.read_file(SAMPLE_FILE, layer="lines")
    found = rg.from_lines(table[table.osm_id.astype(int).isin(direct.edges.osmid)])
    by_way = [
        graph.edges.assign(kph=rg.edge_speeds(graph)).groupby(ids)[["oneway", "kph"]].first()
        for graph, ids in ((found, found.edges.osm_id.astype(int)), (direct, "osmid"))
    ]
    assert by_way[0].oneway.any()
    assert by_way[0].to_dict() == by_way[1].loc[by_way[0].index].to_dict()


def test_an_area_is_the_layer_of_polygons(tmp_path):
    path, graph = tmp_path / "a.gpkg", village()
    ROADS.to_file(path, layer="roads")
    ROADS.buffer(5).to_file(path, layer="district")
    assert graph.clip(path).length_km == pytest.approx(graph.length_km)
    ROADS[:1].buffer(5).to_file(path, layer="flood")
    with pytest.raises(rg.InputError, match="district"):
        graph.clip(path)


def test_widths_and_speeds_are_numbers_or_refused(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("wkt;width_m;speed_kph\nLINESTRING (0 0, 9 0);3,5 m;50 km/h\n")
    assert rg.from_lines(path, "local").edges.loc[0, ["width_m", "speed_kph"]].tolist() == [3.5, 50]
    path.write_text("wkt;width_m\nLINESTRING (0 0, 9 0);12 ft\n")
    with pytest.raises(rg.InputError, match="'12 ft' is not a number"):
        rg.from_lines(path, "local")


def test_standard_columns_are_found_in_any_letter_case(tmp_path):
    rows = ['"LINESTRING (0 0, 90 0)",High,7 m,50 km/h', '"LINESTRING (0 9, 90 9)",,3.5,30']
    (tmp_path / "roads.csv").write_text("\n".join(["WKT,ROAD_GRADE,Width_M,SPEED_KPH", *rows]))
    edges = rg.from_lines(tmp_path / "roads.csv", "local").edges
    assert edges.road_grade.fillna("").tolist() == ["high", ""]
    assert edges[["width_m", "speed_kph"]].to_numpy().tolist() == [[7, 50], [3.5, 30]]


def test_a_slope_called_road_grade_is_left_alone(tmp_path):
    (tmp_path / "roads.csv").write_text('WKT,Road Grade\n"LINESTRING (0 0, 90 0)",3')
    assert "road_grade" not in rg.from_lines(tmp_path / "roads.csv", "local").edges


@pytest.mark.parametrize("ending", ["geojson", "geojsonl"])
@pytest.mark.parametrize("kind", [{"type": "Featur"}, {"type": None}, {}])
def test_a_geojson_feature_of_the_wrong_type_is_not_skipped(tmp_path, ending, kind):
    def saved(features):
        whole = [{"type": "FeatureCollection", "features": features}] if ending == "geojson" else features
        (path := tmp_path / f"a.{ending}").write_text("\n".join(map(json.dumps, whole)))
        return path

    features = json.loads(ROADS.assign(coordinates="surveyed").to_json(to_wgs84=True))["features"]
    assert len(rg.read(saved(features)).edges) == 6
    features[2] = {"properties": {}, "geometry": features[2]["geometry"], **kind}
    with pytest.raises(rg.InputError, match='feature 3 lacks "type": "Feature"'):
        rg.read(saved(features))


def test_an_odd_oneway_tag_from_gdal_leaves_its_road_two_way():
    tags = ['"oneway"=>"unknown"', '"oneway"=>"yes"', None]
    table = lines(*([(0, y), (90, y)] for y in (0, 50, 100)), other_tags=tags, highway=["motorway"] * 3)
    assert rg.from_lines(table).edges.oneway.tolist() == [False, True, True]
