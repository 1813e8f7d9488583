import numpy as np
import pytest
from scipy.spatial.distance import cdist

import roadgraph as rg
from roadgraph.metrics import Settings
from roadgraph.metrics.geo import _samples, geo
from roadgraph.metrics.network import Network
from tests.metrics.maps import damaged, roads
from tests.specimens import tangle


def test_a_road_drawn_twice_is_punished():
    report = rg.score(roads([(0, 2), (100, 2)], [(0, -3), (100, -3)]), roads([(0, 0), (100, 0)]))
    assert (report.precision, report.geo_precision, report.geo_recall) == (1, 0.5, 1)


def test_equals_greedy_matching_of_all_pairs():
    truth = tangle(4, edges=3)
    networks = Network.of(damaged(truth, share=0, noise_m=14)), Network.of(truth)
    gaps, matched = cdist(*(_samples(network, 5) for network in networks)), 0
    for i, j in sorted(np.argwhere(gaps <= 15).tolist(), key=lambda pair: gaps[*pair]):
        if np.isfinite(gaps[i, j]):
            gaps[i], gaps[:, j], matched = np.inf, np.inf, matched + 1
    assert matched < min(gaps.shape)
    assert geo(*networks, Settings()) == pytest.approx(matched / np.array(gaps.shape))


def comb(*teeth):
    return roads([(0, 0), (300, 0)], *([(x, 0), (x, 50)] for x in teeth))


def test_junctions_match_as_many_as_can_be():
    # Nearest first would pair 112 with 110, and strand both 100 and 124.
    report = rg.score(comb(112, 124, 250), comb(100, 110), metrics=["junctions"])
    assert (report.junction_precision, report.junction_recall) == pytest.approx((2 / 3, 1))


def test_maps_without_junctions():
    assert rg.score(comb(), comb(100)).junction_f1 == 0
    assert rg.score(comb(), comb()).junction_f1 == 1
