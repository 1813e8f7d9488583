import numpy as np
import pytest

from roadgraph.tracks import cells
from roadgraph.tracks.cleaning import Trips
from roadgraph.tracks.drawing import CELL_M, CHANNELS, draw
from roadgraph.tracks.traffic import Traffic


def wander(seed, shift=(0, 0)):
    """Four trips that cross the borders of pages and both axes."""
    xy = np.random.default_rng(seed).normal(0, 150, (4, 30, 2)).cumsum(axis=1).reshape(-1, 2) + shift
    return Trips(xy, np.arange(120.0), np.arange(5) * 30, np.arange(4))


def features(*batches):
    traffic = Traffic()
    for trips in batches:
        traffic.add(**draw(trips))
    return traffic.features()


def test_no_ink_is_lost():
    trips = wander(0)
    ink = dict(zip(CHANNELS, draw(trips)["sums"].sum(axis=(0, 1), dtype=float), strict=True))
    metres = np.linalg.norm(np.diff(trips.xy.reshape(4, 30, 2), axis=1), axis=2).sum()
    assert (ink["fixes"], ink["chords"] * CELL_M / 2) == pytest.approx((120, metres))
    assert ink["corners"] > 0


def test_pages_leave_no_seam():
    (keys, values), (moved, others) = features(wander(0)), features(wander(0, (20 * CELL_M, -36 * CELL_M)))
    assert moved.tolist() == (keys + 36 * cells.ROW + 20).tolist()
    assert np.abs(others - values).max() < 1e-4


def test_batches_add_up():
    batches = [wander(seed) for seed in range(4)]
    (keys, values), (whole, expected) = features(*batches), features(Trips.concat(batches))
    assert keys.tolist() == whole.tolist()
    assert np.abs(values - expected).max() < 1e-4
