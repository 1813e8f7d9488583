import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely

from roadgraph import InputError, RoadGraph, RoadGraphWarning, edge_speeds
from tests.specimens import lines, tangle, village

from_lines = RoadGraph.from_lines


@pytest.mark.parametrize(("join", "edges"), [("ends", 4), ("vertices", 7), ("crossings", 9)])
def test_where_lines_meet(join, edges):
    table = lines(
        [(0, 0), (50, 0), (100, 0)],
        [(50, -10), (50, 0), (50, 10)],  # Shares a vertex.
        [(20, 0.005), (20, 30)],  # Ends on the road.
        [(80, -10), (80, 10)],  # A bridge.
    )
    graph = from_lines(table, join=join)
    assert len(graph.edges) == edges
    assert graph.length_km == pytest.approx(0.17, abs=1e-4)


def test_a_lasso_is_a_stem_and_a_loop():
    graph = from_lines(lines([(0, 0), (10, 0), (20, 5), (20, -5), (10, 0)]))
    assert sorted(graph.degree) == [1, 3]


def test_messy_geometry_gives_the_clean_result():
    shapes = shapely.from_wkt(
        [
            "MULTILINESTRING Z ((0 0 5, 10 0 6, 10 0 6), (10 0 1, 10 10 1))",
            "GEOMETRYCOLLECTION (LINESTRING (10 0, 30 0))",
            "LINESTRING (30 0, 10 0)",
            "LINESTRING EMPTY",
            "LINESTRING (4 4, 4 4)",
            "POINT (1 1)",
            None,
        ]
    )
    with pytest.warns(RoadGraphWarning) as caught:
        graph = from_lines(gpd.GeoDataFrame({"name": list("abcdefg")}, geometry=shapes))
    assert [str(each.message)[:9] for each in caught] == ["Dropped 4", "Dropped 1"]
    assert graph.edges.name.tolist() == ["a", "a", "b"]
    assert graph.edges.length_m.tolist() == [10, 10, 20]


def test_opposite_one_way_roads_are_not_duplicates():
    assert len(from_lines(lines([(0, 0), (9, 0)], [(9, 0), (0, 0)], oneway=[True, True])).edges) == 2


def test_oneway_spellings():
    words = ["yes", "-1", "No", None, "B", "T"]
    graph = from_lines(lines(*[[(0, y), (9, y)] for y in range(6)], ONEWAY=words))
    assert graph.edges.oneway.tolist() == [True, True, False, False, False, True]
    assert graph.lines.first[:, 0].tolist() == [0, 9, 0, 0, 0, 9]
    with pytest.raises(InputError, match="'maybe'"):
        from_lines(lines([(0, 0), (9, 0)], oneway=["maybe"]))


def test_clashing_columns_and_text_ids_survive():
    edges = from_lines(lines([(0, 0), (9, 0)], u=[77], v=[78]).set_axis(["A1"])).edges
    assert edges.loc[0, ["source_u", "source_v", "source_id"]].tolist() == [77, 78, "A1"]


@pytest.mark.parametrize(
    ("lon", "lat", "crs"),
    [(-73.9, 40.7, 2263), (10, 60, 3857), (179.999, -17, 4326), (20, 88, 4326), (15, 78, 4326)],
)
def test_lengths_are_true_metres(lon, lat, crs):
    end = pyproj.Geod(ellps="WGS84").fwd(lon, lat, 80, 1000)[:2]
    graph = from_lines(lines([(lon, lat), end], crs=4326).to_crs(crs))
    assert graph.length_km == pytest.approx(1, rel=0.002)


def test_a_true_projection_is_left_alone():
    assert from_lines(village().edges).crs == village().crs


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (lines([(30, 114), (30.1, 114)], crs=4326), {}, "longitude"),
        (lines([(3, 4), (3.1, 4)], crs=4326), {"crs": 32633}, "declare"),
        (gpd.GeoSeries([shapely.box(0, 0, 1, 1)]), {}, "Polygon"),
        ([1, 2], {}, "LineStrings"),
        ([], {"crs": "nowhere"}, "not a known"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(InputError, match=message):
        from_lines(table, **options)


@pytest.mark.parametrize("seed", range(3))
def test_crossings_match_shapely_in_any_row_order(seed):
    ends = np.random.default_rng(seed).uniform(0, 1000, (25, 2, 2))
    shapes = shapely.linestrings(ends)
    expected = np.sort(shapely.length(shapely.get_parts(shapely.union_all(shapes))))
    for order in (shapes, shapes[::-1]):
        graph = from_lines(order, join="crossings", snap_m=1e-6)
        assert np.sort(graph.lines.length) == pytest.approx(expected)


def test_rebuilding_changes_nothing():
    graph = tangle(0)
    assert from_lines(graph.edges).fingerprint == graph.fingerprint


def test_degrees_without_a_system_are_refused_however_wide():
    for step in (1e-4, 0.1):
        road = [(10 + step * k, 50) for k in range(200)]
        with pytest.raises(InputError, match="look like degrees"):
            from_lines(lines(road))


def test_f_and_t_alone_are_not_taken_for_directions():
    roads = [(0, 0), (9, 0)], [(0, 5), (9, 5)]
    with pytest.raises(InputError, match="false and true"):
        from_lines(lines(*roads, oneway=["t", "f"]))
    assert from_lines(lines(*roads, oneway=["T", "F"], fclass=["motorway"] * 2)).edges.oneway.all()


@pytest.mark.parametrize(
    ("columns", "kph"),
    [
        ({"fclass": ["motorway", "steps", "track_grade2"], "maxspeed": [0, 0, 0]}, [90, 0, 15]),
        ({"HIGHWAY": ["trunk", "path", "primary"], "MaxSpeed": [None, None, "['60', '80']"]}, [90, 0, 70]),
    ],
)
def test_other_programs_column_names_set_speeds_and_directions(columns, kph):
    graph = from_lines(lines(*[[(0, y), (9, y)] for y in range(3)], ONE_WAY=["Y", "N", "N"], **columns))
    assert edge_speeds(graph).tolist() == kph
    assert graph.edges.oneway.tolist() == [True, False, False]


def test_the_rim_of_a_continent_is_still_a_graph():
    graph = from_lines(lines([(-70, -15), (-70, -15.1)], [(-35, -15), (-35, -15.1)], crs=4326))
    assert graph.subgraph([0]).length_km == pytest.approx(11.06, rel=0.02)
