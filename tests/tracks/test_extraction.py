import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from roadgraph.core.crs import reproject
from roadgraph.core.nearest import LineIndex
from roadgraph.core.topology import components
from roadgraph.io import tracks as reader
from roadgraph.simulate import Receiver, simulate_tracks
from roadgraph.tracks import drawing

CLEAR = Receiver(noise_m=3, canyons=0)


def roads(*lines):
    return rg.from_lines([shapely.LineString(line) for line in lines])


def f1(found, truth):
    return rg.score(found, truth, metrics=["buffer"], clip=False).f1


@pytest.fixture(scope="module")
def town():
    """A turned grid of nine blocks."""
    turn, marks = np.array([[0.8, 0.6], [-0.6, 0.8]]), np.arange(4) * 250
    return roads(
        *(np.array([(at, along) for along in marks])[:, ::way] @ turn for at in marks for way in (1, -1))
    )


@pytest.fixture(scope="module")
def fixes(town):
    return simulate_tracks(town, trips=200, interval_s=3, receiver=CLEAR)


@pytest.mark.parametrize("interval_s", [1, 5, 15])
def test_a_grid_comes_back_as_one_routable_piece(town, interval_s):
    graph = rg.from_tracks(simulate_tracks(town, trips=400, interval_s=interval_s, receiver=CLEAR))
    assert f1(graph, town) > 0.97
    assert graph.length_km == pytest.approx(town.length_km, rel=0.05)
    assert components(graph).max() == 0
    assert (graph.degree > 2).sum() == pytest.approx(12, abs=3)
    assert graph.edges.length_m[graph.edges.oneway].sum() < 600
    assert graph.meta["source"] == "tracks"
    assert graph.footprint.contains(graph.edges.union_all())


def test_row_order_and_batches_do_not_matter(fixes, monkeypatch):
    expected = rg.from_tracks(fixes)
    monkeypatch.setattr(reader, "BATCH_FIXES", 1500)
    found = rg.from_tracks(fixes.sample(frac=1, random_state=0))
    assert found.fingerprint == expected.fingerprint
    pd.testing.assert_frame_equal(*(g.edges.drop(columns="geometry") for g in (found, expected)))


@pytest.mark.parametrize("way", [1, -1])
def test_direction_speed_and_counts(way):
    road = roads([(0, 0), (900, 700)][::way]).assign(oneway=True, speed_kph=60.0)
    (edge,) = rg.from_tracks(simulate_tracks(road, trips=40, receiver=CLEAR)).edges.itertuples()
    assert (edge.oneway, edge.trips, edge.vehicles) == (True, pytest.approx(39.5, abs=0.5), 8)
    assert np.sign(edge.geometry.coords[-1][0] - edge.geometry.coords[0][0]) == way
    assert edge.speed_kph == pytest.approx(57, rel=0.12)


def test_carriageways_stay_apart():
    truth = roads([(0, 0), (1200, 300)], [(1196, 316), (-4, 16)]).assign(oneway=True, speed_kph=70.0)
    edges = rg.from_tracks(simulate_tracks(truth, trips=120, receiver=CLEAR)).edges
    assert edges.length_m[edges.oneway].sum() == pytest.approx(truth.length_km * 1000, rel=0.1)


def test_driving_on_the_left_and_close_carriageways():
    truth = roads([(0, 0), (1200, 0)], [(1200, -9), (0, -9)]).assign(oneway=True, speed_kph=50.0)
    graph = rg.from_tracks(simulate_tracks(truth, trips=120, receiver=Receiver(noise_m=6, canyons=0)))
    hits = LineIndex(graph.lines).nearest([(600, 0), (600, -9)], 3)
    assert graph.edges.oneway.to_numpy()[hits.line].all()
    assert graph.lines.tangent(hits.line, hits.along)[:, 0] == pytest.approx([1, -1], abs=0.05)


def test_a_few_trips_into_a_dead_end_do_not_make_it_one_way():
    road = roads([(0, 0), (900, 0)]).assign(oneway=True)
    assert rg.from_tracks(simulate_tracks(road, trips=6, receiver=CLEAR)).edges.oneway.tolist() == [False]


def test_too_much_ground_is_refused(monkeypatch):
    monkeypatch.setattr(drawing, "MOST_CELLS", 1000)
    with pytest.raises(rg.InputError, match="too much for one run"):
        rg.from_tracks(pd.DataFrame({"x": np.arange(900) * 1000.0, "y": 0.0}), crs="local")


def test_the_command_line_passes_its_options_on(cli, fixes, tmp_path):
    fixes.rename(columns={"x": "a", "y": "b"}).to_csv(tmp_path / "t.csv")
    options = ["--crs", "local", "--column", "x=a", "--column", "y=b", "--min-vehicles", 9, "--no-grade"]
    assert cli("extract", "--tracks", tmp_path / "t.csv", "-o", tmp_path / "g.gpkg", *options).code == 0
    assert rg.read(tmp_path / "g.gpkg").edges.vehicles.min() >= 9


def test_without_times_there_is_no_speed(town, fixes):
    graph = rg.from_tracks(fixes.drop(columns="time"))
    assert f1(graph, town) > 0.95
    assert graph.edges.speed_kph.isna().all()


@pytest.mark.parametrize("method", ["learned", "paper_filled"])
def test_min_vehicles_hides_a_driveway_even_where_it_continues_the_road(method):
    public = simulate_tracks(roads([(0, 0), (900, 0)]), trips=40, receiver=CLEAR)
    home = simulate_tracks(roads([(0, 0), (1300, 0)]), trips=20, receiver=CLEAR).assign(vehicle_id=99)
    assert rg.from_tracks([public, home], method=method).lines.coords[:, 0].max() > 1250
    graph = rg.from_tracks([public, home], method=method, min_vehicles=3)
    assert 850 < graph.lines.coords[:, 0].max() < 930
    assert graph.footprint.bounds[2] < 1000


def test_a_night_parked_beside_the_road_adds_nothing(fixes):
    x, y = np.random.default_rng(0).normal((25, 175), 15, (5000, 2)).T
    night = pd.DataFrame({"time": np.arange(5000) * 5, "x": x, "y": y})
    assert rg.from_tracks([fixes, night], crs="local").fingerprint == rg.from_tracks(fixes).fingerprint


@pytest.mark.parametrize("method", ["learned", "paper"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_an_empty_result_says_why(method, count):
    table = pd.DataFrame({"lon": 8.0 + np.arange(count), "lat": 48.0})
    with pytest.warns(rg.RoadGraphWarning, match=f"No roads were found: {count} fixes read"):
        graph = rg.from_tracks(table, method=method)
    assert graph.is_empty
    assert {"trips", "vehicles", "speed_kph", "oneway"} <= set(graph.edges)


def test_too_few_vehicles_says_so(fixes):
    with pytest.warns(rg.RoadGraphWarning, match="None was used by 500 vehicles"):
        assert rg.from_tracks(fixes, min_vehicles=500).is_empty


def test_mixed_vehicles_without_ids_make_no_roads_between_them():
    seconds = np.arange(200.0)
    table = pd.DataFrame({"time": seconds * 5, "x": seconds * 20, "y": seconds % 2 * 200})
    with pytest.raises(rg.InputError, match="several vehicles"):
        rg.from_tracks(table, crs="local")


def test_shuffled_rows_without_times_are_refused(fixes):
    with pytest.raises(rg.InputError, match="out of order"):
        rg.from_tracks(fixes.drop(columns="time").sample(frac=1, random_state=0))


def test_the_paper_needs_dense_fixes_unless_they_are_filled_in(town):
    dense = simulate_tracks(town, trips=200, interval_s=1, receiver=CLEAR)
    assert f1(rg.from_tracks(dense, method="paper"), town) > 0.9
    assert f1(rg.from_tracks(dense[::10], method="paper_filled"), town) > 0.85


def test_a_classifier_is_fitted_saved_and_used(town, fixes, tmp_path):
    table = rg.tracks.key_grid_table(fixes, town, cell_m=5)
    assert table.points[table.key].mean() > 3 * table.points[~table.key].mean()
    rg.tracks.fit_key_grids(table, trees=10).save(tmp_path / "mine.npz")
    graph = rg.from_tracks(simulate_tracks(town, trips=200, seed=1), classifier=tmp_path / "mine.npz")
    assert f1(graph, town) > 0.9
    assert graph.meta["resolution_m"] == 5
    with pytest.raises(rg.InputError, match="None of the visited cells"):
        rg.tracks.fit_key_grids(rg.tracks.key_grid_table(fixes, roads([(9000, 0), (9100, 0)])))


@pytest.mark.parametrize("options", [{"method": "best"}, {"min_vehicles": 0}])
def test_bad_options(fixes, options):
    with pytest.raises(rg.InputError, match=next(iter(options))):
        rg.from_tracks(fixes, **options)


@pytest.mark.realdata
def test_porto(data):
    graph = rg.from_tracks(data / "tracks" / "porto" / "points.parquet")
    truth = gpd.read_parquet(data / "tracks" / "porto" / "reference.parquet")
    report = rg.score(graph, truth, metrics=["buffer", "geo"], recall_on="travelled", clip=False)
    assert report.f1 > 0.88
    assert report.geo_f1 > 0.83


@pytest.mark.parametrize(("lon", "lat"), [(179.997, -16.8), (15.6, 78.2), (-62.3, 82.5), (-0.004, -0.005)])
def test_the_same_roads_anywhere_on_earth(town, fixes, lon, lat):
    frame = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84"
    degrees = reproject(fixes[["x", "y"]].to_numpy(), frame, 4326)
    table = pd.DataFrame(
        fixes[["trip_id", "time"]].to_dict("series") | {"lon": degrees[:, 0], "lat": degrees[:, 1]}
    )
    graph = rg.from_tracks(table)
    assert graph.length_km == pytest.approx(town.length_km, rel=0.05)
    assert f1(graph, rg.from_lines(town.edges.geometry.set_crs(frame))) > 0.97


def test_min_vehicles_says_when_it_can_only_count_trips(fixes):
    with pytest.warns(rg.RoadGraphWarning, match="each track counts as a vehicle"):
        rg.from_tracks(fixes.drop(columns="vehicle_id"), min_vehicles=2)


@pytest.mark.parametrize(("kph", "turning", "junctions"), [(100, 0, 0), (100, 12, 1), (40, 0, 1)])
def test_a_fast_road_that_nobody_turns_onto_is_crossed_by_a_flyover(kph, turning, junctions):
    drives = [
        ([(-600, -90), (600, 90)], kph, 40),
        ([(0, -600), (0, 600)], 40, 30),
        ([(0, -600), (0, 0), (600, 90)], 40, turning),
    ]
    tables = [
        simulate_tracks(
            roads(line).assign(speed_kph=float(speed), oneway=True), trips=trips, receiver=CLEAR, seed=n
        )
        for n, (line, speed, trips) in enumerate(drives)
    ]
    graph = rg.from_tracks([table.assign(vehicle_id=n) for n, table in enumerate(tables)])
    assert graph.length_km == pytest.approx(2.4, abs=0.15)
    assert ((graph.degree > 2).sum(), components(graph).max()) == (junctions, 1 - junctions)
