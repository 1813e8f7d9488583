import numpy as np
import pytest

import roadgraph as rg
from roadgraph.descriptors import betweenness
from roadgraph.descriptors.betweenness import simulate_traffic
from roadgraph.descriptors.network import Network
from tests.specimens import lines


def test_betweenness_in_a_tree_is_the_product_of_the_lengths_on_either_side():
    spine = [[(100 * k, 0), (100 * k + 100, 0)] for k in range(40)]
    ribs = [[(100 * k, 0), (100 * k, 100)] for k in range(1, 40)]
    network = Network.of(rg.RoadGraph.from_lines(lines(*spine, *ribs)))
    west_km, others_km, own_trips = 0.2 * np.arange(40), 7.8, 0.2
    found = simulate_traffic(network, 1e5).trips[network.of_edge[:40]]
    assert found == pytest.approx(2 * west_km * (others_km - west_km) / others_km + own_trips)


def test_sampled_origins_give_nearly_the_exact_answer(monkeypatch):
    network, found = Network.of(rg.sample()), []
    for limit in (0, 10_000):
        monkeypatch.setattr(betweenness, "_EXACT_SEGMENTS", limit)
        found.append(simulate_traffic(network, 4000).trips)
    assert 0.97 < np.corrcoef(found)[0, 1] < 1


def test_trips_take_the_quicker_of_two_roads():
    paths = [
        [(-900, 0), (0, 0)],
        [(900, 0), (1800, 0)],
        [(0, 0), (450, 400), (900, 0)],
        [(0, 0), (450, -400), (900, 0)],
    ]
    network = Network.of(rg.RoadGraph.from_lines(lines(*paths)))
    north, south = network.of_edge[2:]
    for slow, quick in ((north, south), (south, north)):
        trips = simulate_traffic(network, 1e4, pace=np.where(np.arange(4) == slow, 1.5, 1)).trips
        assert trips[quick] > 1.15 * trips[slow]


def test_no_trip_goes_beyond_the_radius():
    network = Network.of(rg.sample())
    assert 300 < simulate_traffic(network, 1000).reach.max() <= 500
