import numpy as np
import pytest

from roadgraph.core.lines import Lines
from roadgraph.tracks.smoothing import kalman, smooth


def test_a_staircase_becomes_its_slope_between_the_same_ends():
    x = np.arange(61.0)
    stairs = Lines(6 * np.column_stack([x, np.round(x / 3)]), np.array([0, 61]))
    line = smooth(stairs, 6.0)
    assert (line.first.tolist(), line.last.tolist()) == ([[0, 0]], [[360, 120]])
    assert line.length[0] == pytest.approx(np.hypot(360, 120), rel=0.002)


def test_the_direction_of_tracing_does_not_matter():
    noisy, offsets = np.random.default_rng(0).normal(size=(30, 2)).cumsum(axis=0), np.array([0, 30])
    assert kalman(noisy, offsets, 0.05) == pytest.approx(
        kalman(noisy[::-1].copy(), offsets, 0.05)[::-1], abs=1e-4
    )
