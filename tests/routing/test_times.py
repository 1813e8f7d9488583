import geopandas as gpd
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.sparse.csgraph import dijkstra

import roadgraph as rg
from roadgraph.core.topology import split_edges
from roadgraph.routing import hierarchy
from tests.specimens import lines, tangle, village


def by_networkx(graph, origins, destinations, profile="drive"):
    network = rg.to_networkx(graph, profile=profile)
    found = [nx.single_source_dijkstra_path_length(network, n, weight="travel_time") for n in origins]
    return np.array([[times.get(n, np.inf) for n in destinations] for times in found])


def graded(seed, **size):
    graph = tangle(seed, **size)
    return graph.assign(
        road_grade=np.random.default_rng(seed).choice(["high", "medium", "low"], len(graph.ends))
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("profile", ["drive", "walk"])
def test_times_between_nodes_equal_networkx(seed, profile):
    graph = graded(seed, nodes=60, edges=45 + 15 * seed)
    nodes = graph.nodes
    for origins, destinations in ((nodes, nodes), (nodes[:3], nodes), (nodes, nodes[:9])):
        ours = rg.travel_times(graph, origins, destinations, profile=profile)
        np.testing.assert_allclose(
            ours, by_networkx(graph, origins.index, destinations.index, profile), atol=1e-9, rtol=0
        )


@pytest.mark.parametrize("seed", range(6))
def test_times_between_points_on_edges_equal_networkx_on_the_split_graph(seed):
    graph, rng = graded(seed), np.random.default_rng(seed)
    edge = rng.integers(len(graph.ends), size=40)
    cut, nodes = split_edges(graph, edge, graph.lines.length[edge] * rng.random(40))
    points = cut.nodes.loc[nodes]
    expected = by_networkx(cut, nodes, nodes)
    np.testing.assert_allclose(rg.travel_times(graph, points), expected, atol=1e-9, rtol=0)
    for end in range(1, 6):
        way = rg.route(graph, points[:1], points[end : end + 1])
        assert way.seconds == pytest.approx(expected[0, end])
        if way.seconds < np.inf:
            assert way.legs.seconds.sum() == pytest.approx(way.seconds)
            assert way.geometry.length == pytest.approx(way.length_m)
            assert shapely.get_point(way.geometry, -1).distance(points.geometry.iloc[end]) < 1e-6


def test_a_grid_of_ties_gives_manhattan_times():
    steps = np.arange(25) * 250
    paths = [[(x, y) for x in steps] for y in steps] + [[(x, y) for y in steps] for x in steps]
    graph = rg.from_lines(lines(*paths))
    expected = np.abs(graph.xy[:, None] - graph.xy).sum(axis=2) * 3.6 / 30
    np.testing.assert_allclose(rg.travel_times(graph, graph.nodes), expected, atol=1e-9)


@pytest.mark.realdata
def test_times_in_a_real_city_equal_networkx(data):
    graph = rg.from_osm(data / "osm/baltimore.osm.pbf")
    open_roads = graph.subgraph(rg.edge_speeds(graph) > 0)
    nodes = open_roads.nodes[~open_roads.nodes.geometry.duplicated(keep=False)].sample(60, random_state=0)
    np.testing.assert_allclose(
        rg.travel_times(graph, nodes), by_networkx(graph, nodes.index, nodes.index), atol=1e-9, rtol=0
    )


ROAD = rg.from_lines(lines([(0, 0), (3000, 0)]))


def test_the_walk_counts_and_has_a_limit():
    slow = rg.PROFILES["drive"].replace(walk_kph=3.6, max_walk_m=100)
    with pytest.warns(rg.RoadGraphWarning, match="1 of 2 destinations, such as 'far'"):
        times = rg.travel_times(
            ROAD, {"home": (0, 50)}, {"near": (1000, -100), "far": (1000, 101)}, profile=slow
        )
    assert times.loc["home"].to_dict() == {"near": pytest.approx(50 + 120 + 100), "far": np.inf}


def test_a_place_is_no_time_from_itself():
    assert np.diag(rg.travel_times(ROAD, [(0, 50), (900, 70)])).tolist() == [0, 0]
    assert rg.route(ROAD, (5, 50), (5, 50)).seconds == 0


def test_cars_do_not_join_a_footway():
    graph = rg.from_lines(lines([(0, 0), (500, 0)], [(0, 90), (500, 90)], highway=["primary", "footway"]))
    assert rg.route(graph, (0, 90), (500, 90)).walk_m == 180
    assert rg.route(graph, (0, 90), (500, 90), profile="walk").walk_m == 0


def test_a_scrap_of_road_does_not_strand_a_place_beside_it():
    graph = rg.from_lines(lines([(0, 0), (3000, 0)], [(0, 60), (40, 60)], [(0, 600), (40, 600)]))
    times = rg.travel_times(graph, {"beside": (0, 50), "on": (0, 60), "remote": (0, 590)}, [(1000, 0)])
    assert times[0].tolist() == [36 + 120, np.inf, np.inf]


def test_places_come_in_any_frame_and_keep_their_ids(tmp_path):
    graph = rg.sample()
    points = graph.nodes.geometry.iloc[[3, 50, 90]].set_axis(pd.Index(["007", "b", "c"], dtype="str"))
    degrees, expected = points.to_crs(4326), rg.travel_times(graph, points)
    pd.DataFrame({"ID": points.index, "Lat": degrees.y, "Lon": degrees.x}).to_csv(
        tmp_path / "p.csv", index=False, sep=";", decimal=","
    )
    for same in (
        degrees,
        pd.Series(list(points), points.index),
        tmp_path / "p.csv",
        {k: (p.x, p.y) for k, p in degrees.items()},
    ):
        pd.testing.assert_frame_equal(rg.travel_times(graph, same), expected, check_names=False, atol=1e-4)


def test_swapped_and_missing_coordinates_are_named():
    graph = rg.sample()
    with pytest.warns(rg.RoadGraphWarning, match="longitude"):
        assert rg.route(graph, (60.53, 26.95), (26.95, 60.53)).length_m == np.inf
    with pytest.warns(rg.RoadGraphWarning, match="no coordinates"):
        assert rg.travel_times(ROAD, gpd.GeoSeries([None]), [(0, 0)]).iloc[0, 0] == np.inf


def test_node_ids_are_not_taken_for_a_point():
    with pytest.raises(rg.InputError, match=r"nodes\.loc"):
        rg.travel_times(ROAD, [0, 1, 1])


def test_empty_inputs():
    assert rg.travel_times(ROAD, [], [(0, 0)]).shape == (0, 1)
    with pytest.warns(rg.RoadGraphWarning):
        assert np.isinf(rg.travel_times(rg.RoadGraph.empty(), [(0, 0)], interval=0.9)).all(axis=None)
    with pytest.warns(rg.RoadGraphWarning):
        assert rg.route(rg.RoadGraph.empty(), (0, 0), (1, 1)).geometry.is_empty


def test_too_large_a_matrix_is_refused():
    with pytest.raises(rg.InputError, match="in parts"):
        rg.travel_times(ROAD, np.zeros((30_000, 2)))


def test_a_route_keeps_users_columns():
    graph = village()
    way = rg.route(graph, graph.xy[graph.ends[0, 0]], graph.xy[graph.ends[3, 1]])
    assert way.legs.tags.to_dict() == {10: ["x", "y"], 13: None}


@pytest.mark.parametrize("seed", range(3))
def test_to_scipy_keeps_the_cheapest_of_parallel_roads(seed):
    graph = graded(seed, nodes=12)
    ids = graph.nodes.index
    np.testing.assert_allclose(dijkstra(rg.to_scipy(graph)), by_networkx(graph, ids, ids))
    assert rg.to_scipy(village(), weight="length_m").sum() == 2 * (100 + 100 + 80 + 100)
    assert rg.to_scipy(rg.RoadGraph.empty()).shape == (0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_districts_give_exact_times_with_any_number_of_workers(seed, monkeypatch):
    monkeypatch.setattr(hierarchy, "_DISTRICT_NODES", 20)
    monkeypatch.setattr(hierarchy, "_LEAST_STEPS", 1)
    graph = rg.sample() if seed else graded(seed, nodes=90, edges=200)
    graph = graph.assign(speed_kph=np.random.default_rng(seed).uniform(5, 90, len(graph.ends)))
    nodes = graph.subgraph(rg.edge_speeds(graph) > 0).nodes[::3]
    found = []
    for count in (1, 3):
        with rg.workers(count):
            found.append(rg.travel_times(graph, nodes).to_numpy())
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], by_networkx(graph, nodes.index, nodes.index), atol=1e-9, rtol=0)


def test_a_few_places_join_the_roads_where_many_would():
    graph = rg.sample()
    places = np.random.default_rng(0).uniform(graph.xy.min(axis=0), graph.xy.max(axis=0), (30, 2))
    apart = [rg.route(graph, places[0], place).seconds for place in places]
    np.testing.assert_allclose(apart, rg.travel_times(graph, places[:1], places).iloc[0])
