import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

import roadgraph as rg
from roadgraph.core.crs import reproject
from roadgraph.core.nearest import LineIndex
from roadgraph.tracks import matching
from roadgraph.tracks.candidates import REACH_M, find_candidates, index_roads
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


def test_candidates_are_those_that_a_tree_finds():
    rng = np.random.default_rng(0)
    lines = graph_of(*rng.uniform(-900, 900, (12, 3, 2))).lines
    xy = rng.uniform(-1000, 1000, (5000, 2))
    found, hits = (
        find_candidates(index_roads(lines), xy, np.ones(len(xy))),
        LineIndex(lines).within(xy, REACH_M),
    )
    on = found.edge >= 0
    assert np.diff(found.offsets).tolist() == (np.bincount(hits.point, minlength=len(xy)) + 1).tolist()
    assert found.edge[on].tolist() == hits.line.tolist()
    assert np.c_[found.along, abs(found.aside)][on] == pytest.approx(np.c_[hits.along, hits.distance])


def test_the_search_finds_the_optimum_of_a_plain_viterbi(monkeypatch):
    town = rg.sample()
    table = rg.simulate.simulate_tracks(town, trips=6, interval_s=10)
    roads, length = prepare(Roads.of(town)), town.lines.length
    direct = np.full((len(town.xy),) * 2, np.inf)
    np.minimum.at(direct, tuple(town.ends.T), length)
    apart = shortest_path(csgraph_from_dense(direct, null_value=np.inf), directed=False)

    def price(e, s, f, t, step):
        leap = 3 * step + 40 * (e >= 0) + 40 * (f >= 0)
        if min(e, f) < 0:
            return leap
        through = np.add.outer([s, length[e] - s], [t, length[f] - t]) + apart[np.ix_(*town.ends[[e, f]])]
        return min(leap, through.min(), abs(s - t) if e == f else np.inf)

    for _, trip in table.groupby("trip_id"):
        xy = reproject(trip[["lon", "lat"]].to_numpy(), 4326, town.crs).copy()
        step = np.append(np.hypot(*np.diff(xy, axis=0).T), 50)
        found = find_candidates(roads.grid, xy, step)
        best, places = found.price.copy(), list(zip(found.edge, found.along, strict=True))
        for fix in range(1, len(xy)):
            before, here, after = found.offsets[fix - 1 : fix + 2]
            for b in range(here, after):
                best[b] += min(
                    best[a] + price(*places[a], *places[b], step[fix - 1]) for a in range(before, here)
                )
        arguments = roads, found, xy, np.array([0, len(xy)]), step
        assert matching._viterbi(*arguments)[0][here:].min() == pytest.approx(best[here:].min(), rel=0.02)
        with monkeypatch.context() as patch:
            patch.setattr(matching, "_BEAM_M", 1000.0)
            patch.setattr(matching, "_without_nodes", matching._without_nodes.py_func)
            assert matching._viterbi.py_func(*arguments)[0][here:].min() == pytest.approx(best[here:].min())
