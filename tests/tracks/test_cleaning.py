import numpy as np
import pytest

from roadgraph.io.tracks import Fixes
from roadgraph.tracks.cleaning import clean


def drive(count, start=0.0, step=50.0):
    return np.column_stack([start + step * np.arange(count), np.zeros(count)])


def cleaned(xy, seconds=None):
    seconds = np.arange(len(xy)) * 5.0 if seconds is None else np.broadcast_to(seconds, len(xy)).astype(float)
    ids = np.zeros(len(xy), np.uint64)
    return clean(Fixes(xy, seconds, ids, ids), spacing_m=0.0)


@pytest.mark.parametrize("seconds", [None, np.nan])
@pytest.mark.parametrize(("row", "off_m"), [(0, 9e4), (1, 9e4), (9, 300), (9, 9e4), (18, 9e4), (19, 9e4)])
def test_one_wild_fix_costs_only_itself(row, off_m, seconds):
    xy = drive(20)
    xy[row, 1] = off_m
    trips, dropped = cleaned(xy, seconds)
    assert trips.xy.tolist() == np.delete(xy, row, axis=0).tolist()
    assert (len(trips), dropped.total()) == (1, 1)


def test_a_u_turn_is_not_wild():
    assert cleaned(np.vstack([drive(6), drive(5, 200, -50)]))[1] == {}


def test_order_duplicates_and_missing_times():
    xy, rows = drive(8), [3, 0, 7, 3, 1, 2, 6, 5, 4, 5]
    trips, dropped = cleaned(xy[rows], np.array([*rows[:-1], np.nan]) * 5)
    assert trips.xy.tolist() == xy.tolist()
    assert dropped == {"duplicate": 1, "without a time": 1}


def test_trips_end_at_gaps_and_long_stops_but_not_at_red_lights():
    assert len(cleaned(drive(20), np.arange(20) * 5.0 + 3600 * (np.arange(20) >= 10))[0]) == 2
    for waited, count in ((12, 1), (400, 2)):
        jitter = np.random.default_rng(0).normal((500, 0), 5, (waited, 2))
        assert len(cleaned(np.vstack([drive(10), jitter, drive(10, 550)]))[0]) == count


@pytest.mark.parametrize("seconds", [None, np.nan])
@pytest.mark.parametrize("noise_m", [3, 10, 20, 35])
def test_parked_jitter_is_no_trip(noise_m, seconds):
    assert not len(cleaned(np.random.default_rng(1).normal(0, noise_m, (3000, 2)), seconds)[0])


def test_a_slow_walk_is_not_a_stay():
    assert len(cleaned(drive(600, step=0.8), np.arange(600))[0].xy) == 600


def test_times_cut_to_the_minute_give_order_but_no_speed():
    trips, _ = cleaned(drive(40, step=150), np.arange(40) // 6 * 60)
    assert len(trips.xy) == 40
    assert np.isnan(trips.seconds).all()


def test_no_fixes():
    assert not len(cleaned(drive(0))[0])


@pytest.mark.parametrize("seconds", [None, np.nan])
def test_the_good_fixes_on_both_sides_of_a_jump_stay(seconds):
    xy = np.vstack([drive(10), drive(10, 9000)])
    trips, dropped = cleaned(xy, seconds)
    assert (trips.xy.tolist(), trips.starts.tolist(), dropped) == (xy.tolist(), [0, 10, 20], {})
