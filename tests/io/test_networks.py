import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import osmnx
import pytest
import shapely
import sknw

import roadgraph as rg
from tests.specimens import lines, tangle, village


@pytest.mark.parametrize("graph", [village, rg.sample, lambda: tangle(0)])
def test_osmnx_works_on_the_export(graph):
    graph = graph()
    network = rg.to_networkx(graph)
    osmnx.convert.validate_graph(network)
    assert osmnx.basic_stats(network)["street_length_total"] == pytest.approx(graph.length_km * 1000)
    u, v = graph.edges[["u", "v"]].to_numpy()[0].tolist()
    path = osmnx.shortest_path(osmnx.add_edge_travel_times(network), u, v, weight="travel_time")
    seconds = osmnx.routing.route_to_gdf(network, path, weight="travel_time").travel_time.sum()
    assert seconds == pytest.approx(rg.route(graph, *graph.nodes.geometry[[u, v]]).seconds)
    plt.close(osmnx.plot_graph(network, show=False)[0])


@pytest.mark.parametrize("graph", [village, rg.sample, rg.RoadGraph.empty, lambda: tangle(1, nodes=5)])
def test_a_round_trip_keeps_ids_shapes_and_columns(graph):
    graph = graph()
    found = rg.from_networkx(rg.to_networkx(graph))
    assert (found.fingerprint, found.crs, found.footprint) == (graph.fingerprint, graph.crs, graph.footprint)
    for name in set(graph.edges.dropna(axis=1, how="all")) - {"geometry"}:
        assert found.edges[name].dropna().to_dict() == graph.edges[name].dropna().to_dict()


def test_users_columns_with_osmnx_names_are_set_aside():
    network = rg.to_networkx(rg.from_lines(lines([(0, 0), (9, 0)], length=["short"])))
    assert network.edges[0, 1, 0]["length"] == 9
    assert rg.from_networkx(network).edges["length"][0] == "short"


def test_only_arcs_that_retrace_each_other_become_one_road():
    network = nx.MultiDiGraph(crs="EPSG:4326")
    network.add_nodes_from([("a", {"x": 10, "y": 50}), ("b", {"x": 10.01, "y": 50})])
    bend = shapely.LineString([(10, 50), (10.005, 50.001), (10.01, 50)])
    network.add_edges_from([("a", "b"), ("b", "a")], highway=["primary", "secondary"])
    network.add_edge("b", "a", geometry=bend)
    graph = rg.from_networkx(network)
    assert graph.edges[["u", "v", "oneway"]].to_numpy().tolist() == [[0, 1, False], [1, 0, True]]
    assert graph.nodes.source_id.tolist() == ["a", "b"]
    assert graph.edges.road_grade[0] == "medium"
    assert graph.edges.length_m[0] == pytest.approx(717, abs=1)


def test_an_undirected_graph_of_osmnx_keeps_its_one_way_roads():
    graph = rg.sample()
    found = rg.from_networkx(osmnx.convert.to_undirected(rg.to_networkx(graph))).edges
    assert found[found.oneway].u.to_dict() == graph.edges[graph.edges.oneway].u.to_dict()


def test_a_node_without_a_place_is_named():
    with pytest.raises(rg.InputError, match="Node 0"):
        rg.from_networkx(nx.path_graph(2))


def test_sknw_pixels_become_metres():
    network = nx.MultiGraph()
    network.add_nodes_from([(0, {"o": np.uint16([2, 1])}), (1, {"o": np.uint16([2, 4])})])
    network.add_edge(1, 0, pts=np.int16([[2, 1], [2, 2], [3, 3], [2, 4]]), weight=3.8)
    assert (
        rg.from_sknw(network, resolution_m=2).edges.geometry[0].wkt == "LINESTRING (3 -5, 5 -5, 7 -7, 9 -5)"
    )
    placed = rg.from_sknw(network, transform=(2, 0, 500_000, 0, -2, 100), crs=32633)
    assert placed.xy.tolist() == [[500_003, 95], [500_009, 95]]


def test_a_graph_built_by_sknw():
    skeleton = np.zeros((20, 20), np.uint16)
    skeleton[5, 2:18] = skeleton[5:15, 9] = 1
    graph = rg.from_sknw(sknw.build_sknw(skeleton, multi=True), resolution_m=1)
    assert sorted(graph.degree) == [1, 1, 1, 3]
    assert graph.length_km == pytest.approx(0.024, abs=0.001)


def test_degrees_without_a_system_are_refused():
    with pytest.raises(rg.InputError, match="look like degrees"):
        rg.from_networkx(nx.Graph([((8.5, 47.1), (8.51, 47.1))]))


def test_a_declared_system_is_not_overridden():
    with pytest.raises(rg.InputError, match="declares"):
        rg.from_networkx(rg.to_networkx(village()), crs=32634)
