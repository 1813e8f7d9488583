import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from roadgraph import InputError
from tests.io.test_tracks import assert_same, read


def drive(seed, lon=-8.6, lat=41.15, count=300):
    """One vehicle that wanders for 25 minutes, with the speed and heading that it reports."""
    rng = np.random.default_rng(seed)
    heading, speed = np.cumsum(rng.normal(0, 25, count)) % 360, rng.uniform(6, 14, count)
    places = [(lon + rng.uniform(-0.005, 0.005), lat + rng.uniform(-0.005, 0.005))]
    for way, pace in zip(heading[1:], speed[1:], strict=True):
        places.append(Geod(ellps="WGS84").fwd(*places[-1], way, 5 * pace)[:2])
    table = pd.DataFrame(places + rng.normal(0, 3e-5, (count, 2)), columns=["lon", "lat"])
    reported = {"heading": (heading + rng.normal(0, 10, count)) % 360, "speed": speed * 3.6}
    return table.assign(time=1_700_000_000 + seed + 5 * np.arange(count), **reported)


@pytest.fixture(scope="module")
def fleet():
    return pd.concat([drive(seed).assign(vehicle_id=seed) for seed in range(3)], ignore_index=True)


@pytest.mark.parametrize(
    "name", ["BusNo", "Asset ID", "license plate", "uid", "id", "rider_uuid", "object_id"]
)
def test_vehicles_under_other_names(fleet, name):
    for table in (fleet, fleet.sort_values("time"), fleet.sample(frac=1, random_state=0)):
        assert_same(read(table.rename(columns={"vehicle_id": name})), read(fleet))


def test_an_empty_column_does_not_hide_a_filled_one(fleet):
    assert_same(read(fleet.assign(imei=fleet.vehicle_id, vehicle_id=None)), read(fleet))


MIXES = {
    "together": lambda t: t,
    "overlapping for a minute": lambda t: t.assign(time=t.time + 1440 * t.vehicle_id),
    "one after another, untimed": lambda t: t.drop(columns="time"),
    "sharing trip numbers": lambda t: t.assign(trip_id=1),
    "shuffled, as text": lambda t: t.astype({"vehicle_id": str}).sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("mix", MIXES)
def test_vehicles_under_an_unknown_name_are_refused_with_that_name(fleet, mix):
    clean = MIXES[mix](fleet)
    table = clean.rename(columns={"vehicle_id": "matrícula"}).assign(sats=np.arange(len(fleet)) % 7)
    with pytest.raises(InputError, match="wherever column 'matrícula' changes"):
        read(table)
    assert_same(read(table, columns={"vehicle": "matrícula"}), read(clean))
    assert read(table, columns={"vehicle": None}).who.nunique() == 1


@pytest.mark.parametrize("timed", [True, False])
def test_columns_about_one_vehicle_s_state_part_nothing(timed):
    table, rng = drive(0), np.random.default_rng(0)
    wild = rng.random(len(table)) < 0.05
    table = table.assign(
        lat=table.lat + wild * rng.normal(0, 0.05, len(table)),
        valid=~wild,
        zone=(table.lon * 300).astype(int),
        busy=np.arange(len(table)) // 40 % 2,
        kph=table.speed.round(),
        sats=rng.integers(4, 12, len(table)),
    )
    assert read(table if timed else table.drop(columns="time")).track.nunique() == 1


@pytest.mark.parametrize("name", ["uid", "id", "tid", "OBJECTID"])
def test_a_number_for_each_row_is_no_id(fleet, name):
    one = drive(0)
    assert_same(read(one.assign(**{name: [f"{n:x}" for n in range(len(one))]})), read(one))
    assert read(pd.concat([one.assign(**{name: range(len(one))})] * 2)).track.nunique() == 1
    trips = fleet.rename(columns={"vehicle_id": "trip_id"})
    assert_same(read(trips.assign(**{name: trips.groupby("trip_id").cumcount()})), read(trips))
    assert_same(read(fleet.assign(**{name: range(len(fleet))})), read(fleet))


def test_polls_list_each_vehicle_once(fleet):
    polls = [poll.assign(time=5 * n) for n, poll in fleet.groupby(fleet.groupby("vehicle_id").cumcount())]
    assert read([poll.rename(columns={"vehicle_id": "uid"}) for poll in polls[:9]]).who.nunique() == 3


@pytest.mark.parametrize("role", ["heading", "speed"])
@pytest.mark.parametrize(("lon", "lat"), [(-8.6, 41.15), (18.9, 69.6), (-58.4, -34.6), (55.3, 25.2)])
def test_a_swap_shows_against_headings_or_speeds(role, lon, lat):
    table = pd.concat([drive(seed, lon, lat).assign(taxi=seed) for seed in range(2)])
    table = table[["taxi", "time", "lon", "lat", role]].sample(frac=1, random_state=0)
    swapped = table.rename(columns={"lon": "lat", "lat": "lon"})
    with pytest.raises(InputError, match=f"seem swapped.*{role}"):
        read(swapped)
    assert_same(read(swapped, columns={"x": "lat", "y": "lon"}), read(table))
    assert len(read(swapped, columns={role: None})) == len(table)


@pytest.mark.parametrize(
    "values", [0, 1, np.nan, "N", lambda t: np.radians(t.heading), lambda t: t.index % 360]
)
def test_headings_and_speeds_that_say_nothing_refuse_nothing(fleet, values):
    assert_same(read(fleet.assign(heading=values, speed=values)), read(fleet))


@pytest.mark.parametrize("name", ["device_name", "unit_code", "bus_no"])
def test_a_shared_label_does_not_hide_the_vehicles(fleet, name):
    assert_same(read(fleet.rename(columns={"vehicle_id": "plate"}).assign(**{name: "A"})), read(fleet))


@pytest.mark.parametrize(("lon", "lat", "kept"), [(0, 0, 279), (181, 91, 279), (-8.62, 41.17, 300)])
def test_a_column_that_marks_lost_reception_parts_nothing(lon, lat, kept):
    table = drive(0)
    lost = table.index % 40 > 36
    table.loc[lost, ["lon", "lat"]] = lon, lat
    found = read(table.assign(provider=np.where(lost, "network", "gps")))
    assert (len(found), found.track.nunique()) == (kept, 1)


def test_mixed_vehicles_show_among_lost_and_parked_ones(fleet):
    parked = [drive(seed).assign(lon=-8.6 + seed / 100, lat=41.1, vehicle_id=seed) for seed in range(3, 9)]
    table = pd.concat([fleet, *parked], ignore_index=True).rename(columns={"vehicle_id": "matrícula"})
    table.loc[::3, ["lon", "lat"]] = 0
    with pytest.raises(InputError, match="wherever column 'matrícula' changes"):
        read(table)


def test_a_column_of_dictionaries_that_starts_empty():
    assert_same(read(drive(0).assign(event=[None] * 250 + [{"door": 1}] * 50)), read(drive(0)))


def test_speeds_clear_headings_that_count_from_the_east(fleet):
    assert_same(read(fleet.assign(heading=(90 - fleet.heading) % 360)), read(fleet))
