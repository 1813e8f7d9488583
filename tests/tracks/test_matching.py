import numpy as np
import pytest
import shapely

import roadgraph as rg
from roadgraph.tracks.cleaning import Trips
from roadgraph.tracks.matching import match, prepare
from roadgraph.tracks.roads import Roads
from roadgraph.tracks.usage import count_usage


def graph_of(*lines):
    return rg.from_lines([shapely.LineString(line) for line in lines])


def trips_of(*paths, vehicles=None):
    xy, starts = np.concatenate(paths).astype(float), np.cumsum([0, *map(len, paths)])
    return Trips(xy, np.arange(len(xy)) * 10.0, starts, np.array(vehicles or range(len(paths))))


def driven(graph, path):
    legs = match(prepare(Roads.of(graph)), np.array(path, float), np.array([0, len(path)]))
    return np.bincount(legs.edge, abs(legs.stop - legs.start), len(graph.ends))


def test_a_step_goes_round_the_corner_and_not_into_a_side_road():
    graph = graph_of([(0, 0), (100, 0)], [(100, 0), (100, 100)], [(100, 0), (200, 0)])
    assert sorted(driven(graph, [(20, 2), (102, 80)])) == pytest.approx([0, 80, 80])


def test_a_step_may_pass_the_node_of_a_loop():
    graph = graph_of([(0, 0), (300, 0), (300, 300), (0, 300), (0, 0)])
    assert driven(graph, [(0, 60), (60, 0)]).sum() == pytest.approx(120)
    assert driven(graph, [(60, 0), (0, 60)]).sum() == pytest.approx(120)


def test_a_trip_crosses_a_gap_off_the_road():
    graph = graph_of([(0, 0), (300, 0)], [(600, 0), (900, 0)])
    assert driven(graph, [(x, 0) for x in range(0, 901, 50)]) == pytest.approx([300, 300])


def test_counts_are_of_distinct_trips_and_vehicles():
    graph, east = graph_of([(0, 0), (300, 0)]), [(x, 0) for x in range(0, 301, 100)]
    batches = [trips_of(east, east + east[-2::-1], vehicles=[1, 1]), trips_of(east)]
    usage = count_usage(Roads.of(graph), batches, rg.Tiling())
    assert (set(usage.trips), set(usage.vehicles)) == ({3}, {2})
    assert np.unique(usage.passes, axis=0).tolist() == [[3, 1]]
    assert usage.speed_kph == pytest.approx([36], rel=0.03)
