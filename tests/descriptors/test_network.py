import numpy as np
import pytest
import shapely

from roadgraph import RoadGraph
from roadgraph.descriptors.network import Network
from tests.specimens import lines, tangle


def network_of(*paths):
    return Network.of(RoadGraph.from_lines(lines(*paths)))


def test_a_crossing_traced_as_two_forks_is_one_junction():
    west, link, east = [(-200, 0), (0, 0)], [(0, 0), (6, 3)], [(6, 3), (300, 3)]
    network = network_of(west, link, east, [(0, 0), (0, -100)], [(6, 3), (6, 100)])
    stroke = network.stroke[network.of_edge]
    assert network.degree.max() == 4
    assert stroke[0] == stroke[1] == stroke[2] != stroke[3] == stroke[4]


def test_a_road_runs_on_through_a_roundabout():
    ring = np.round(shapely.get_coordinates(shapely.Point(0, 0).buffer(20)), 6)
    network = network_of([(-500, 0), (-20, 0)], [(20, 0), (400, 0)], [(0, 20), (0, 100)], ring)
    stroke = network.stroke[network.of_edge]
    assert len(network) == 3
    assert network.is_roundabout.sum() == 1
    assert stroke[0] == stroke[1] != stroke[2]
    assert (stroke[3:] == stroke[0]).all()


def test_a_lone_short_line_is_a_road():
    assert network_of([(0, 0), (3, 0)]).length.tolist() == [3]


def test_a_huge_junction_costs_no_more_than_its_arms():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    network = network_of(*([(0, 0), (900 * np.cos(a), 900 * np.sin(a))] for a in angles))
    assert len(network.turns.source) <= 400 * 24
    assert network.stroke.max() + 1 == 200


@pytest.mark.parametrize("seed", range(3))
def test_sums_along_the_road_equal_a_plain_walk(seed):
    network, rng = Network.of(tangle(seed)), np.random.default_rng(seed)
    values, onward = rng.random(len(network)), network.best_turn(rng.random(len(network.turns.source)))
    sums, _ = network.along(values, 3000, onward)
    for start in range(2 * len(network)):
        end, left, total = start, 1.0, 0.0
        while end >= 0 and left > 1e-12:
            fade = np.exp(-network.length[end >> 1] / 3000)
            total, left, end = total + left * (1 - fade) * values[end >> 1], left * fade, onward[end ^ 1]
        assert sums.ravel()[start] == pytest.approx(total)


def test_rank_is_the_share_of_length_above():
    network = network_of([(0, 0), (100, 0)], [(0, 500), (300, 500)], [(0, 900), (600, 900)])
    assert network.rank(np.array([100.0, 10.0, 1.0])) == pytest.approx([0.05, 0.25, 0.7], abs=0.1)
