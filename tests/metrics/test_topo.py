import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

import roadgraph as rg
from roadgraph.metrics import Settings, TopoSettings
from roadgraph.metrics.network import Network
from roadgraph.metrics.topo import _map, _most_matches, _walk
from tests.metrics.maps import roads

ROAD = roads([(0, 0), (90, 0)])  # One seed, at 45 m, which sees 19 holes.


def shares(proposal, truth, **options):
    report = rg.score(proposal, truth, metrics=["topo"], **options)
    return pytest.approx((report.topo_precision, report.topo_recall))


def test_what_lies_beyond_a_gap_is_missed():
    assert shares(roads([(0, 0), (61, 0)], [(63, 0), (90, 0)]), ROAD) == (1, 13 / 19)


def test_only_false_roads_that_can_be_reached_cost_precision():
    assert shares(roads([(0, 0), (90, 0)], [(20, 0), (20, 50)]), ROAD) == (19 / 29, 1)
    assert shares(roads([(0, 0), (90, 0)], [(20, 1), (20, 50)]), ROAD) == (1, 1)


def test_a_seed_needs_a_road_that_runs_its_way():
    assert shares(roads([(45, -5), (45, 5)]), ROAD) == (0, 0)
    assert shares(roads([(45, -5), (45, 5)], [(0, 8), (90, 8)]), ROAD) == (1, 1)


def test_a_walk_goes_round_a_ring_once_and_stops_at_the_radius():
    ring = _map(Network.of(roads([(0, 0), (103, 0), (103, 100), (0, 100), (0, 0)])))
    assert len(_walk(ring, 0, 17.0, 300.0, 5.0, False)) == 1 + 2 * 40  # 203 m each way.
    assert len(_walk(ring, 0, 17.0, 52.0, 5.0, False)) == 1 + 2 * 10


def test_matching_is_maximum():
    for seed in range(20):
        links = csr_array(np.random.default_rng(seed).random((40, 35)) < 0.05)
        found = _most_matches(links.indptr.astype(np.int64), links.indices.astype(np.int64), 35)
        assert found == (maximum_bipartite_matching(links) >= 0).sum()


def test_sat2graph_forgives_a_road_drawn_twice_and_averages_seeds():
    hairpin = roads([(0, 1), (90, 1), (90, -1), (0, -1)])
    assert rg.score(hairpin, ROAD).topo_precision < 0.6
    assert rg.score(hairpin, ROAD, benchmark="spacenet").topo_precision > 0.95
    with_another = roads([(0, 0), (90, 0)], [(0, 50), (30, 50)])  # As many seeds, but fewer holes.
    assert shares(ROAD, with_another) == (1, 19 / 26)
    assert shares(ROAD, with_another, benchmark="spacenet") == (1, 0.5)


def test_sat2graph_drops_the_poor_twin_of_a_straight_roads_seed():
    spur = roads([(0, 0), (90, 0)], [(20, 0), (20, 50)])
    bent = roads([(0, 0), (30, 0.01), (90, 0)])
    assert rg.score(spur, ROAD, benchmark="spacenet").topo_recall == 0.5
    assert rg.score(spur, bent, benchmark="spacenet").topo_recall == 1


def test_a_sample_gives_an_interval(town, broken_town):
    exact = rg.score(broken_town, town, metrics=["topo"])
    settings = Settings(topo=TopoSettings(exact_up_to=0, sample=200))
    low, high = rg.score(broken_town, town, metrics=["topo"], settings=settings).intervals["topo_f1"]
    assert low < exact.topo_f1 < high < low + 0.15
