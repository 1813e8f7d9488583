import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from roadgraph import InputError
from roadgraph.tracks import features
from roadgraph.tracks.cleaning import Trips


def table(xy, trip=0):
    return features.cell_features(
        np.column_stack([xy, np.zeros(len(xy)), np.broadcast_to(trip, len(xy))]), 6.0
    )


def test_the_shape_of_a_square():
    cell = table([(1, -1), (5, -1), (5, -5), (1, -5), (3, -3)]).iloc[0]
    assert len(features.FEATURES) == 18
    assert cell[list(features.INTERNAL)].tolist() == pytest.approx([5, 2 / np.pi, 16, 1, 5 / 16, 0])
    assert cell.hmr == pytest.approx(1)


@pytest.mark.parametrize("xy", [[(1, -1), (5, -1), (5, -5)], [(i, -i) for i in range(1, 6)]])
def test_three_points_or_a_line_have_no_shape(xy):
    assert table(xy)[["hmc", "hull_m2", "hull_density", "hmr"]].to_numpy().tolist() == [[0, 0, 0, 0]]


def test_neighbour_differences():
    middle = table([(3, -3)] * 2 + [(3, 3)] * 5 + [(9, -3)]).iloc[1] * 36
    assert middle[list(features.NEIGHBOUR)].tolist() == pytest.approx([2, -3, 2, 2, 1, 2, 2, 2])
    assert middle[list(features.DIRECTIONAL)].tolist() == pytest.approx([0, 2.5, 0, 0.5])


@pytest.mark.parametrize("seed", range(20))
def test_direction_clusters_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    angles = np.angle(np.exp(1j * rng.normal(rng.choice([0, 1.6, np.pi, 4.5], 4 + 3 * seed), 0.25)))
    apart = abs(np.angle(np.exp(1j * (angles[:, None] - angles))))
    expected = DBSCAN(np.radians(30), min_samples=5, metric="precomputed").fit(apart).labels_.max() + 1
    assert features.direction_clusters(angles, np.array([0, len(angles)])).tolist() == [expected]


def test_dtw_and_heterogeneity():
    xy = np.array([(0, 0), (1, 0), (2, 0), (0, 1), (2, 1)], float)
    assert features.dtw(xy, 0, 3, 3, 2, np.empty(9)) == pytest.approx(2 + np.sqrt(2))
    passes = [(x, y) for y in (-0.5, -1, -5.5) for x in (1, 3, 5)]
    assert table(passes, np.repeat([0, 1, 2], 3)).heterogeneity.tolist() == pytest.approx([2 / 3])


def test_filling_and_its_limit(monkeypatch):
    trips = Trips(np.array([[0.0, 0], [0, 9]]), np.zeros(2), np.array([0, 2]), np.zeros(1))
    assert features.grid_points(trips, None)[:, 1].tolist() == [0, 9]
    assert features.grid_points(trips, 3.0)[:, 1:3].tolist() == [[y, np.pi / 2] for y in (0, 3, 6, 9)]
    monkeypatch.setattr(features, "MOST_POINTS", 3)
    with pytest.raises(InputError, match="limited to 3 points"):
        features.grid_points(trips, 3.0)
