import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely

import roadgraph as rg
from roadgraph.io.formats import SAMPLE_FILE
from roadgraph.routing import closures, intervals, population, reach
from roadgraph.routing.access import STATUSES
from tests.specimens import lines, tangle

ROADS = rg.from_lines(
    lines([(0, 0), (6000, 0)], [(0, 5000), (500, 5000)], road_grade=["high", "low"]),
    footprint=shapely.box(-100, -3000, 7000, 6000),
).assign(speed_kph=60)
HOMES = pd.DataFrame({"x": [3000, 100, 3000, 9000], "y": [0, 5000, -2500, 0], "Pop": [1, 20, 300, 4000]})


def write_raster(path, values, transform, crs=None, **options):
    shape = {"count": 1, "height": values.shape[0], "width": values.shape[1], "dtype": values.dtype}
    with rasterio.open(path, "w", transform=transform, crs=crs, **shape, **options) as raster:
        raster.write(values, 1)
    return path


def test_everyone_is_counted_once():
    with pytest.warns(rg.RoadGraphWarning, match="Most people"):
        study = rg.accessibility(ROADS, HOMES, {"clinic": (0, 0)})
    assert [study.summary[status] for status in STATUSES] == [1, 20, 300, 4000]
    assert study.places.status.tolist() == list(STATUSES)
    np.testing.assert_allclose(study.places.minutes, [3, np.inf, np.inf, np.nan])
    assert study.places.facility.fillna("").tolist() == ["clinic", "", "", ""]
    assert study.facilities.people_served.to_dict() == {"clinic": 1}


@pytest.mark.parametrize(("seed", "sites"), [(0, 3), (1, 12), (2, 150)])
@pytest.mark.parametrize("measures", [["cumulative", "2sfca"], ["gravity"]])
def test_measures_follow_their_formulas(seed, sites, measures):
    graph, rng = tangle(seed, edges=90), np.random.default_rng(seed)
    homes = pd.DataFrame(rng.uniform(0, 1000, (200, 3)), columns=["x", "y", "people"])
    clinics = pd.DataFrame(rng.uniform(0, 1000, (sites, 3)), columns=["x", "y", "beds"])
    homes.loc[0, ["x", "y"]] = clinics.loc[1, ["x", "y"]]
    found = rg.accessibility(graph, homes, clinics, measures=measures, minutes=1, capacity="beds").places
    minutes, beds = rg.travel_times(graph, homes, clinics).to_numpy() / 60, clinics.beds.to_numpy()
    demand = homes.people.to_numpy() @ (minutes <= 1)
    expected = {
        "minutes": minutes.min(axis=1),
        "cumulative": (minutes <= 1) @ beds,
        "gravity": 0.5**minutes @ beds,
        "2sfca": (minutes <= 1)[:, demand > 0] @ (beds[demand > 0] / demand[demand > 0]),
    }
    for name in ["minutes", *measures]:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-9)
    reached = np.isfinite(expected["minutes"])
    assert (found.facility[reached] == minutes.argmin(axis=1)[reached]).all()


def test_polygons_spread_their_people_and_keep_the_total():
    zones = gpd.GeoDataFrame(
        {"population": [1000, 7]},
        geometry=[shapely.box(6000, -500, 8000, 500), shapely.box(10, 10, 11, 11)],
        index=["border", "tiny"],
    )
    study = rg.accessibility(ROADS, zones, [(0, 0)])
    assert study.places.groupby("zone").people.sum().to_dict() == pytest.approx({"border": 1000, "tiny": 7})
    assert study.summary["outside_footprint"] == pytest.approx(500)


def test_a_raster_in_degrees_keeps_its_total(tmp_path, monkeypatch):
    monkeypatch.setattr(population, "_BLOCK_CELLS", 1000)
    values = np.random.default_rng(0).uniform(0, 9, (100, 100))
    values[:5], values[50, 50] = -99, np.nan
    north_up = rasterio.Affine(0.004, 0, 26.75, 0, -0.002, 60.63)
    south_up = rasterio.Affine(0.004, 0, 26.75, 0, 0.002, 60.43)
    files = [
        write_raster(tmp_path / "a.tif", values, north_up, 4326, nodata=-99),
        write_raster(tmp_path / "b.TIF", values[::-1], south_up, 4326, nodata=-99),
    ]
    first, second = (rg.accessibility(rg.sample(), file, [(26.95, 60.53)]).summary for file in files)
    assert first == pytest.approx(second)
    assert sum(first[status] for status in STATUSES) == pytest.approx(np.nansum(values[5:]))
    assert first["people"] - first["outside_footprint"] == pytest.approx(np.nansum(values[45:55, 45:55]))
    with pytest.raises(rg.InputError, match="-99 people"):
        rg.accessibility(
            rg.sample(), write_raster(tmp_path / "c.tif", values, north_up, 4326), [(26.95, 60.53)]
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"population": HOMES.rename(columns={"Pop": "v7"})}, "people="),
        ({"population": HOMES.assign(Pop=-1)}, "0 or more"),
        ({"facilities": []}, "no facilities"),
        ({"capacity": "beds"}, "no column 'beds'"),
        ({"measures": "best"}, "gravity"),
        ({"profile": "boat"}, "drive"),
        ({"interval": 90}, "between 0 and 1"),
        ({"facilities": gpd.GeoSeries.from_xy([0], [0], crs=4326)}, "no coordinate system"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.accessibility(ROADS, **{"population": HOMES, "facilities": [(0, 0)]} | options)


def test_an_empty_graph_and_an_empty_population():
    with pytest.warns(rg.RoadGraphWarning):
        study = rg.accessibility(rg.RoadGraph.empty(), HOMES, [(0, 0)], measures="gravity", interval=0.9)
    assert study.summary["far_from_road"] == 4321
    assert rg.accessibility(ROADS, HOMES[:0], [(0, 0)], measures="2sfca").summary["people"] == 0


def test_rural_access_index(tmp_path):
    everything = rg.rural_access_index(ROADS, HOMES)
    assert everything.to_dict() == pytest.approx(
        {
            "rai": 21 / 321,
            "near_road": 21,
            "far_from_road": 300,
            "not_rural": 0,
            "outside_footprint": 4000,
            "people": 4321,
        }
    )
    for roads in (["high"], "high", [0], [True, False], lambda edges: edges.length_m > 1000):
        assert rg.rural_access_index(ROADS, HOMES, roads=roads)["near_road"] == 1
    mask = write_raster(
        tmp_path / "m.tif", np.uint8([[1], [0]]), rasterio.Affine(8000, 0, -100, 0, -7000, 6000)
    )
    for rural in (shapely.box(-100, -1000, 7900, 6000), mask):
        assert rg.rural_access_index(ROADS, HOMES, rural=rural)[["rai", "not_rural"]].tolist() == [1, 300]


def test_the_command_runs_a_whole_study(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rg.write(rg.sample(), "roads.gpkg")
    write_raster("people.tif", np.ones((20, 20)), rasterio.Affine(0.002, 0, 26.93, 0, -0.001, 60.54), 4326)
    (tmp_path / "clinics.csv").write_text(
        "Clinics\n\nid;LON;LAT;Beds\n=north;26,95;60,535;12\nsouth;26,945;60,525;8\n"
    )
    gpd.GeoSeries([shapely.box(26.93, 60.529, 26.97, 60.531)], crs=4326).to_file("flood.geojson")
    study = ["access", "roads.gpkg", "--population", "people.tif", "--facilities", "clinics.csv"]
    extras = "--measure 2sfca --measure rai --capacity beds --flood flood.geojson --critical --raster t.tif"
    result = cli(*study, *extras.split(), "-o", "study.gpkg", "--json")
    figures = json.loads(result.out)
    assert figures["access"]["people"] == 400
    assert figures["access"]["mean_2sfca"] == pytest.approx(20 / 400)
    assert figures["rural"]["rai"] == 1
    assert figures["flood"]["people_cut_off"] > 0
    assert len(pyogrio.list_layers("study.gpkg")) == 5
    assert gpd.read_file("study.gpkg", layer="facilities").people_served.sum() == figures["access"]["reached"]
    assert cli(*study, "-o", "places.csv").code == 0
    assert set(pd.read_csv("places.csv").facility.dropna()) == {"'=north", "south"}
    assert "also an input" in cli(*study, "-o", "clinics.csv").err


@pytest.mark.parametrize(
    "text", ["x;y;Pop\n10,5;0;1.200\n20,5;0;30\n", 'x,y,Pop\n10.5,0,"1,200"\n20.5,0,30\n']
)
def test_the_coordinates_show_the_decimal_mark_of_the_counts(tmp_path, text):
    (tmp_path / "homes.csv").write_text(text)
    assert rg.accessibility(ROADS, tmp_path / "homes.csv", [(0, 0)]).summary["people"] == 1230


def test_counts_stored_as_text_are_not_passed_over():
    homes = HOMES[["x", "y"]].assign(POP2020=["1", "20", "300", "n/a"])
    with pytest.raises(rg.InputError, match="POP2020"):
        rg.accessibility(ROADS, homes, [(0, 0)])


def test_the_facilities_layer_is_not_taken_for_the_population(tmp_path):
    point = gpd.GeoSeries.from_xy([26.95], [60.53], crs=4326)
    point.to_file(tmp_path / "a.gpkg", layer="clinics")
    point.to_crs(32635).buffer(99).to_file(tmp_path / "a.gpkg", layer="districts")
    with pytest.raises(rg.InputError, match="districts"):
        rg.accessibility(rg.sample(), tmp_path / "a.gpkg", tmp_path / "a.gpkg")


def test_a_study_of_nobody_says_why():
    with pytest.warns(rg.RoadGraphWarning, match="None of the people"):
        rg.accessibility(rg.sample(), [(60.53, 26.95)], [(26.95, 60.53)])


def test_a_raster_never_replaces_another_kind_of_file(tmp_path):
    with pytest.raises(rg.InputError, match="must end in"):
        rg.travel_time_raster(ROADS, [(0, 0)], tmp_path / "roads.gpkg")


def test_the_command_walks_on_the_footways_of_an_osm_file(cli, tmp_path):
    rg.sample().nodes.to_parquet(tmp_path / "homes.parquet")
    (tmp_path / "clinic.csv").write_text("lon,lat\n26.95,60.535\n")
    files = ["--population", tmp_path / "homes.parquet", "--facilities", tmp_path / "clinic.csv"]
    found = json.loads(cli("access", SAMPLE_FILE, *files, "--profile", "walk", "--json").out)["access"]
    paths = rg.from_osm(SAMPLE_FILE, roads="paths")
    assert found == pytest.approx(rg.accessibility(paths, *files[1::2], profile="walk").summary)


@pytest.mark.parametrize("west", [179.9, -180.1])
def test_a_raster_across_the_antimeridian_reaches_its_people(tmp_path, west):
    graph = rg.from_lines(lines([(179.95, -17), (-179.95, -17)], crs=4326))
    cells = rasterio.Affine(0.05, 0, west, 0, -1, -15.5)
    path = write_raster(tmp_path / "a.tif", np.ones((3, 4)), cells, 4326)
    summary = rg.accessibility(graph, path, [(179.95, -17)]).summary
    assert (summary["reached"], summary["far_from_road"]) == (2, 10)


def test_no_result_depends_on_the_workers_or_the_strips(tmp_path, monkeypatch):
    monkeypatch.setattr(closures, "_LEAST_EDGES", 10)
    monkeypatch.setattr(intervals, "_LEAST_EDGES", 10)
    graph = rg.sample().assign(maxspeed=None, p_high=0.2, p_medium=0.3, p_low=0.5)
    homes, draws, found = graph.nodes.geometry, rg.Interval(draws=5), []
    for count, cells in ((1, 10**6), (3, 100)):
        monkeypatch.setattr(reach, "_STRIP_CELLS", cells)
        with rg.workers(count):
            study = rg.accessibility(graph, homes, homes[::2], measures=["gravity", "2sfca"], interval=draws)
            links = rg.critical_links(graph, homes, homes[:2])
            areas = rg.isochrones(graph, homes[:4], 1)
            rg.travel_time_raster(graph, homes[:2], tmp_path / "t.tif", interval=draws)
        with rasterio.open(tmp_path / "t.tif") as raster:
            found.append((study.places, links, areas, raster.read()))
    for one, other in zip(found[0][:3], found[1][:3], strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)
    np.testing.assert_allclose(found[0][3], found[1][3], rtol=1e-6)


def test_users_tables_are_not_changed_or_shared():
    homes = rg.sample().nodes.assign(minutes=7, population=2.0)
    before, study = homes.copy(), rg.accessibility(rg.sample(), homes, homes[:1].to_crs(4326))
    study.places.loc[:, ["source_minutes", "people", "geometry"]] = [0, 0.0, shapely.Point(0, 0)]
    pd.testing.assert_frame_equal(homes, before)


def test_a_place_with_no_coordinates_costs_the_others_none_of_their_columns():
    villages = gpd.GeoDataFrame({"name": ["a", "b"]}, [7, 9], geometry=[shapely.Point(1000, 0), None])
    with pytest.warns(rg.RoadGraphWarning, match="no coordinates"):
        places = rg.accessibility(ROADS, villages, [(0, 0)]).places
    assert (places.name.to_dict(), places.minutes[7]) == ({7: "a", 9: "b"}, 1)
