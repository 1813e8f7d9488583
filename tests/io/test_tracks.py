import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from roadgraph import InputError, RoadGraphWarning
from roadgraph.io import tracks as reader
from roadgraph.io.tracks import TrackFormat, open_tracks
from roadgraph.io.tracks_datum import from_gcj02, to_gcj02

START = pd.Timestamp("2024-03-20 08:00", tz="UTC")


@pytest.fixture
def table():
    """Three trips of six fixes, 10 s apart, by two vehicles in Wuhan."""
    trip, rank = np.divmod(np.arange(18), 6)
    return pd.DataFrame(
        {
            "vehicle_id": np.where(trip < 2, 7, 9),
            "trip_id": trip,
            "time": START + pd.to_timedelta(trip * 1000 + rank * 10, "s"),
            "lon": (114.3001 + rank * 0.001).round(4),
            "lat": (30.6001 + trip * 0.001).round(4),
        }
    )


def read(source, **options):
    with open_tracks(source, TrackFormat(**options)) as tracks:
        loaded = [tracks.load(part) for batch in tracks.batches() for part in batch]
        parts = [
            pd.DataFrame(
                {"x": f.xy[:, 0], "y": f.xy[:, 1], "t": f.seconds, "track": f.track, "who": f.vehicle}
            )
            for f, _ in loaded
        ]
    fixes = pd.concat(parts).round(1).sort_values(["y", "x"], ignore_index=True)
    fixes.attrs = {"crs": tracks.crs, "dropped": sum((far for _, far in loaded), tracks.dropped)}
    return fixes.assign(
        track=pd.factorize(fixes.track)[0], who=pd.factorize(fixes.who)[0], t=fixes.t - fixes.t[0]
    )


def assert_same(found, expected, *columns):
    columns = list(columns or expected)
    pd.testing.assert_frame_equal(found[columns], expected[columns], atol=0.11, rtol=0)


def epoch(table, per_second=1):
    return ((table.time - pd.Timestamp(0, tz="UTC")).dt.total_seconds()).astype("int64") * per_second


def points(table):
    return gpd.GeoDataFrame(
        table.drop(columns=["lon", "lat"]), geometry=gpd.points_from_xy(table.lon, table.lat), crs=4326
    )


def test_a_clean_table_is_projected_and_grouped(table):
    fixes = read(table)
    assert fixes.attrs["crs"].to_epsg() == 32650
    assert (fixes.track.nunique(), fixes.who.nunique()) == (3, 2)
    first = fixes[fixes.track == 0].sort_values("t")
    assert np.diff(first.t).tolist() == [10] * 5
    assert np.diff(first.x) == pytest.approx(95.9, abs=0.2)


VARIANTS = {
    "shuffled": lambda t: t.sample(frac=1, random_state=0),
    "other names": lambda t: t.set_axis(["Taxi ID", "TRIP", "Timestamp", "Longitude (deg)", "LAT"], axis=1),
    "naive": lambda t: t.assign(time=t.time.dt.tz_localize(None)),
    "zoned": lambda t: t.assign(time=t.time.dt.tz_convert("Asia/Shanghai")),
    "text": lambda t: t.astype(str),
    "day first": lambda t: t.assign(time=t.time.dt.strftime("%d/%m/%Y %H:%M:%S")),
    "date and time": lambda t: t.assign(
        date=t.time.dt.strftime("%Y-%m-%d"), time=t.time.dt.strftime("%H:%M:%S")
    ),
    "digits": lambda t: t.assign(time=t.time.dt.strftime("%Y%m%d%H%M%S").astype("int64")),
    "spreadsheet days": lambda t: t.assign(time=epoch(t) / 86400 + 25569),
    "elapsed": lambda t: t.assign(time=t.time - START),
    "time index": lambda t: t.set_index("time").rename_axis(None),
    "named index": lambda t: t.set_index(["trip_id", "time"]),
    "points": points,
    "mercator": lambda t: points(t).to_crs(3857),
    "two tables": lambda t: [t[:9], t[9:].astype({"trip_id": float, "vehicle_id": str})],
    "trips numbered per vehicle": lambda t: t.assign(trip_id=t.trip_id % 2),
    **{f"epoch {n}": lambda t, n=n: t.assign(time=epoch(t, 10**n)) for n in (0, 3, 6, 9)},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_tables_as_people_have_them(table, name):
    assert_same(read(VARIANTS[name](table)), read(table))


WRITERS = {
    "a b é.csv": lambda t, path: t.to_csv(path, index=False),
    "semicolons.csv": lambda t, path: t.to_csv(path, sep=";", decimal=","),
    "t.csv.gz": lambda t, path: t.to_csv(path, index=False),
    "t.parquet": lambda t, path: t.to_parquet(path),
    "partitioned": lambda t, path: t.to_parquet(path, partition_cols=["vehicle_id"]),
    "geo.parquet": lambda t, path: points(t).to_parquet(path),
    "t.geojson": lambda t, path: points(t).to_file(path),
    "t.gpkg": lambda t, path: points(t).to_file(path),
    "wkt.csv": lambda t, path: points(t).to_csv(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files(table, name, tmp_path):
    WRITERS[name](table, tmp_path / name)
    assert_same(read(tmp_path / name), read(table))


def test_gpx_segments_are_trips_and_files_are_vehicles(table, tmp_path):
    for vehicle, rows in table.groupby("vehicle_id"):
        segments = "</trkseg><trkseg>".join(
            "".join(
                f'<trkpt lat="{r.lat}" lon="{r.lon}"><time>{r.time.isoformat()}</time></trkpt>'
                for r in trip.itertuples()
            )
            for _, trip in rows.groupby("trip_id")
        )
        text = f'<?xml version="1.0"?><gpx version="1.1"><trk><trkseg>{segments}</trkseg></trk></gpx>'
        (tmp_path / f"{vehicle}.GPX").write_text(text)
    assert_same(read(tmp_path), read(table))


def test_geolife(table, tmp_path):
    for (vehicle, trip), rows in table.groupby(["vehicle_id", "trip_id"]):
        (folder := tmp_path / f"{vehicle:03}" / "Trajectory").mkdir(parents=True, exist_ok=True)
        lines = [f"{r.lat},{r.lon},0,492,45371.3,{r.time:%Y-%m-%d,%H:%M:%S}" for r in rows.itertuples()]
        (folder / f"{trip}.plt").write_text("Geolife trajectory\nWGS 84\na\nb\n0,2\n0\n" + "\n".join(lines))
        (folder.parent / "labels.txt").write_text("Start Time\tEnd Time\tTransportation Mode\n")
    assert_same(read(tmp_path), read(table))


def test_t_drive_and_cabspotting_have_no_header(table, tmp_path):
    expected = read(table.drop(columns="trip_id"))
    drive = table.assign(time=table.time.dt.tz_localize(None))[["vehicle_id", "time", "lon", "lat"]]
    drive.to_csv(tmp_path / "drive.txt", header=False, index=False)
    assert_same(read(tmp_path / "drive.txt"), expected)
    (tmp_path / "cabs").mkdir()
    for vehicle, rows in table.assign(time=epoch(table), busy=1)[::-1].groupby("vehicle_id"):
        rows[["lat", "lon", "busy", "time"]].to_csv(
            tmp_path / "cabs" / f"new_{vehicle}.txt", sep=" ", header=False, index=False
        )
    assert_same(read(tmp_path / "cabs"), expected)


def test_polylines_and_linestrings(table, tmp_path):
    lines = [rows[["lon", "lat"]].to_numpy().tolist() for _, rows in table.groupby("trip_id")]
    porto = {"TAXI_ID": [7, 7, 9, 9], "TIMESTAMP": 1372636858, "POLYLINE": [*map(json.dumps, lines), "[]"]}
    pd.DataFrame(porto).to_csv(tmp_path / "porto.csv", index=False)
    fixes = read(tmp_path / "porto.csv")
    assert_same(fixes, read(table), "x", "y", "track", "who")
    assert np.ptp(fixes.t) == 75
    fixes = read(gpd.GeoSeries(shapely.linestrings(lines), crs=4326))
    assert_same(fixes, read(table), "x", "y", "track")
    assert fixes.t.isna().all()
    assert fixes.who.nunique() == 3


@pytest.mark.filterwarnings("ignore")
def test_movingpandas(table):
    movingpandas = pytest.importorskip("movingpandas")
    trips = movingpandas.TrajectoryCollection(points(table), "trip_id", obj_id_col="vehicle_id", t="time")
    assert_same(read(trips), read(table))


def test_named_columns_and_plain_metres(table):
    odd = table.set_axis(list("abcde"), axis=1)
    assert_same(
        read(odd, columns=dict(zip(["vehicle", "trip", "time", "x", "y"], "abcde", strict=True))), read(table)
    )
    fixes = read(pd.DataFrame({"x": [0, 500], "y": [0, 0]}), crs="local")
    assert fixes.attrs["crs"] is None
    assert fixes.x.tolist() == [0, 500]


def test_a_row_number_called_id_is_not_a_vehicle(table):
    assert read(table[["lon", "lat"]].assign(id=range(18))).track.nunique() == 1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.rename(columns={"lon": "lat", "lat": "lon"}), {}, "swapped"),
        (lambda t: t.assign(lon=41.9, lat=-87.6), {}, "swapped"),
        (lambda t: t.assign(lon=446_000.5, lat=4_636_000.5), {}, "not degrees"),
        (lambda t: t.drop(columns="lon"), {}, "no longitude and latitude"),
        (lambda t: t, {"columns": {"x": "east"}}, "no column 'east'"),
        (lambda t: t, {"columns": {"height": "lon"}}, "takes the keys"),
        (lambda t: t, {"datum": "bd09"}, "datum must be"),
        (lambda t: t.assign(lon=t.lon - 60 * t.trip_id), {}, "within="),
        (lambda t: t.assign(time="soon"), {}, "not a date"),
        (lambda t: pd.DataFrame([[41.9, 12.5]]), {}, "could be the latitude"),
        (lambda t: points(t).assign(geometry=shapely.box(0, 0, 1, 1)), {}, "only points"),
        (lambda t: 5, {}, "must be a path"),
    ],
)
def test_refusals_name_the_cause(table, change, options, message):
    with pytest.raises(InputError, match=message):
        read(change(table), **options)


@pytest.mark.parametrize("name", ["t.parquet", "t.gpx", "t.geojson", "t.csv"])
def test_damaged_files_are_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\xfe\x00 not tracks")
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


def test_empty_files_in_a_folder_are_reported(table, tmp_path):
    table.to_csv(tmp_path / "a.csv")
    (tmp_path / "b.csv").touch()
    with pytest.warns(RoadGraphWarning, match="1 empty file"):
        assert len(read(tmp_path)) == 18


def test_impossible_fixes_cost_only_themselves(table):
    junk = table[:4].assign(lon=[0, np.nan, 114, -70], lat=[0, 30, 999, 10])
    fixes = read(pd.concat([junk, table]))
    assert_same(fixes, read(table))
    assert fixes.attrs["dropped"].total() == 4


def test_within_and_the_antimeridian(table):
    assert len(read(table, within=(114, 30, 115, 30.6005))) == 6
    fixes = read(table.assign(lon=(table.lon + 65.697 + 180) % 360 - 180))
    assert len(fixes) == 18
    assert np.ptp(fixes.x) < 500
    assert len(read(table.assign(lon=(table.lon + 245.697) % 360 - 180), within=(179, 30, -179, 31))) == 18


@pytest.mark.parametrize("name", ["roads.gpkg", "roads.geojson"])
def test_an_earlier_result_in_the_folder_is_not_read_as_tracks(table, tmp_path, name):
    table.to_csv(tmp_path / "a.csv")
    rg.write(rg.sample(), tmp_path / name)
    with pytest.raises(InputError, match=name):
        read(tmp_path)


def test_gcj02(table):
    shifted = to_gcj02(table[["lon", "lat"]].to_numpy())
    assert_same(read(table.assign(lon=shifted[:, 0], lat=shifted[:, 1]), datum="gcj02"), read(table))
    # From prcoords 1.0.2, for Shenzhen and Urumqi.
    true = np.array([[113.93, 22.53], [87.6, 43.8]])
    theirs = np.array([[113.93486343426, 22.52696356817], [87.60283897227, 43.80121203029]])
    assert to_gcj02(true) == pytest.approx(theirs, abs=1e-9)
    assert from_gcj02(theirs) == pytest.approx(true, abs=1e-8)


def test_large_inputs_go_through_files_that_are_removed(table, monkeypatch):
    expected = read(table)
    monkeypatch.setattr(reader, "BATCH_FIXES", 4)
    assert_same(read([table[::2], table[1::2]]), expected)
    with open_tracks(table, TrackFormat()) as tracks:
        assert [len(set(tracks.load(part)[0].vehicle)) for (part,) in tracks.batches()] == [1, 1]
    assert not tracks.folder.exists()


@pytest.mark.realdata
def test_real_files(data):
    folder = data / "formats" / "tracks"
    degrees = read(folder / "trips_uic").sort_values("t", ignore_index=True)
    metres = read(folder / "trips_utm", crs=32616).sort_values("t", ignore_index=True)
    assert_same(degrees, metres, "x", "y", "t")
    assert degrees.track.nunique() == 3
    assert read(folder / "porto").track.nunique() == 100
    for file in (folder / "gpx").iterdir():
        fixes = read(file)
        assert fixes.t.count() == file.read_text().count("<trkpt")


def test_a_heading_called_track_is_no_trip_id(table):
    plain = table.drop(columns="trip_id")
    assert_same(read(plain.assign(track=np.arange(18) % 4 + 88)), read(plain))
    lone = plain.drop(columns="vehicle_id")
    assert read(lone.assign(track=np.arange(18) + 88.5)).track.nunique() == 1
    assert read(lone.assign(track=table.trip_id)).track.nunique() == 3


def test_times_are_found_under_any_name_but_a_trip_s_start_is_none(table, tmp_path):
    renamed = table.rename(columns={"time": "PositionTime"})
    renamed[::-1].to_csv(tmp_path / "fleet.csv", index=False)
    for source in (renamed, tmp_path / "fleet.csv"):
        assert_same(read(source), read(table))
    assert read(renamed.assign(PositionTime=START)).t.isna().all()


@pytest.mark.parametrize("start", ["2024-03-20 12:58", "2024-03-20 23:58"])
def test_a_numeric_time_of_day_joins_its_date(start):
    steps = np.arange(60)
    times = pd.Series(pd.Timestamp(start) + pd.to_timedelta(steps * 7, "s"))
    fixes = pd.DataFrame({"date": times.dt.strftime("%Y-%m-%d"), "lon": 114.3 + steps * 0.001, "lat": 30.6})
    for clock in (times.dt.strftime("%H%M%S"), (times - times.dt.floor("D")).dt.total_seconds()):
        assert read(fixes.assign(time=clock)).sort_values("x").t.diff().dropna().eq(7).all()


def test_columns_of_bytes_and_lists_are_no_times(table):
    plain = table.drop(columns="time")
    assert_same(read(plain.assign(raw=b"\xff\x01", tags=[np.arange(2)] * 18)), read(plain))


@pytest.mark.parametrize(
    "spell", [lambda s: f"{s:,}", lambda s: f"{s:,}".replace(",", "\xa0"), lambda s: s / 86400 + 25569]
)
def test_unnamed_times_in_a_spreadsheet_s_spelling(table, tmp_path, spell):
    plain = table[["vehicle_id", "time", "lon", "lat"]]
    plain.assign(time=epoch(table).map(spell)).to_csv(tmp_path / "t.txt", header=False, index=False)
    assert_same(read(tmp_path / "t.txt"), read(plain))


def test_points_with_no_geometry_are_counted(table):
    fixes = points(table)
    fixes.loc[3, "geometry"] = None
    assert read(fixes).attrs["dropped"] == {"without a possible place": 1}
    assert_same(read(fixes), read(table.drop(index=3)))


def test_a_clock_change_is_no_gap(table):
    times = table.time - START + pd.Timestamp("2024-10-27 00:59:35", tz="UTC")
    local = times.dt.tz_convert("Europe/Paris")
    for column in (local, local.map(pd.Timestamp.isoformat), local.astype(object)):
        assert_same(read(table.assign(time=column)), read(table))
