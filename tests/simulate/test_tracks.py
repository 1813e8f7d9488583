import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from roadgraph.simulate import Receiver, simulate_tracks

ROAD = rg.from_lines([shapely.LineString([(0, 0), (3000, 0)])]).assign(oneway=True, speed_kph=50.0)
PERFECT = Receiver(noise_m=0, wild=0, lost=0)


def test_a_seed_gives_the_same_tracks():
    town = rg.sample()
    first = simulate_tracks(town, trips=5, mode="bus")
    pd.testing.assert_frame_equal(first, simulate_tracks(town, trips=5, mode="bus"))
    assert not first.equals(simulate_tracks(town, trips=5, mode="bus", seed=1))
    assert first.edge_id.isin(town.edges.index).all()


def test_vehicles_obey_direction_speed_and_interval():
    steps = (
        simulate_tracks(ROAD, trips=20, interval_s=4, receiver=PERFECT)
        .groupby("trip_id")[["x", "time"]]
        .diff()
    )
    assert steps.x.min() > 0
    assert steps.time.dropna().dt.total_seconds().to_numpy() == pytest.approx(4, abs=0.002)
    assert steps.x.median() / 4 * 3.6 == pytest.approx(50, rel=0.2)


def test_walkers_ignore_one_way_streets():
    steps = simulate_tracks(ROAD, trips=10, mode="walk", receiver=PERFECT).groupby("trip_id").x.diff()
    assert steps.min() < 0 < steps.max() < 5 * 4


def test_noise_has_the_size_asked_for():
    noisy = simulate_tracks(ROAD, trips=150, receiver=Receiver(noise_m=10, canyons=0, wild=0, lost=0))
    assert np.std(noisy.y - simulate_tracks(ROAD, trips=150, receiver=PERFECT).y) == pytest.approx(
        10, rel=0.15
    )


def test_nothing_to_drive_and_bad_options():
    assert simulate_tracks(rg.RoadGraph.empty()).empty
    assert simulate_tracks(ROAD, trips=0).empty
    for options in ({"interval_s": 0}, {"mode": "fly"}, {"routes": 0}):
        with pytest.raises(rg.InputError):
            simulate_tracks(ROAD, **options)
