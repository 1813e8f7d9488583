import json

import networkx as nx
import numpy as np
import osmium
import osmnx
import pandas as pd
import pytest

import roadgraph as rg
from tests.specimens import EAST, NORTH, UTM, lines, village

ENDINGS = ["geojson", "graphml", "csv", "osm.pbf", "osm"]
TEXT = '=a<b> & "c", 路%20%'


@pytest.mark.parametrize("ending", ["geojson", "graphml", "osm.pbf", "osm"])
def test_exports_read_back_as_the_same_roads(tmp_path, ending):
    graph = village().assign(name=TEXT, road_grade=["high", "medium", "low"] * 2)
    rg.write(graph, tmp_path / f"g.{ending}")
    found = rg.read(tmp_path / f"g.{ending}").edges.sort_index()
    np.testing.assert_allclose(found.length_m, graph.edges.length_m, atol=0.05)
    for name in ("oneway", "name", "road_grade"):
        assert found[name].tolist() == graph.edges[name].tolist()


@pytest.mark.parametrize("ending", ENDINGS)
def test_empty_graphs_and_odd_columns_are_written(tmp_path, ending):
    odd = {"when": pd.Timestamp(0), "id": 1, "Name": "\0\x1b", "key": np.inf, "bridge": [True, None] * 3}
    for graph in (rg.RoadGraph.empty(UTM), village().assign(**odd, highway=[["primary", "trunk"], None] * 3)):
        rg.write(graph, tmp_path / f"g.{ending}")
        if graph.is_empty and "osm" in ending:
            assert not list(osmium.FileProcessor(tmp_path / f"g.{ending}"))
        elif graph.is_empty and ending != "graphml":
            with pytest.warns(rg.RoadGraphWarning, match="no rows"):
                assert rg.read(tmp_path / f"g.{ending}").is_empty
        elif ending == "csv":
            assert len(rg.from_lines(tmp_path / "g.csv", UTM).edges) == len(graph.edges)
        else:
            assert len(rg.read(tmp_path / f"g.{ending}").edges) == len(graph.edges)


def test_geojson_is_in_degrees_with_lists_as_lists(tmp_path):
    rg.write(village(), tmp_path / "g.geojson")
    feature = json.loads((tmp_path / "g.geojson").read_text())["features"][0]
    assert feature["geometry"]["coordinates"][0] == pytest.approx([15, 45.1535], abs=1e-4)
    assert feature["properties"]["tags"] == ["x", "y"]


def test_a_graph_in_plain_metres(tmp_path):
    graph = rg.from_lines(lines([(0, 0), (30, 40)]))
    with pytest.warns(rg.RoadGraphWarning, match="metres"):
        rg.write(graph, tmp_path / "g.geojson")
    rg.write(graph, tmp_path / "g.graphml")
    assert {rg.read(path).fingerprint for path in tmp_path.iterdir()} == {graph.fingerprint}
    with pytest.raises(rg.InputError, match="no coordinate system"):
        rg.write(graph, tmp_path / "g.osm.pbf")


def test_osmnx_opens_the_graphml(tmp_path):
    rg.write(rg.sample(), tmp_path / "g.graphml")
    osmnx.convert.validate_graph(osmnx.load_graphml(tmp_path / "g.graphml"))


def test_the_pgrouting_table(tmp_path):
    table = lines(
        [(0, 0), (250, 0)], [(250, 0), (250, 50)], oneway=[True, False], highway=["residential", "steps"]
    )
    rg.write(rg.from_lines(table).assign(name=[TEXT, "-1"], cost=5), tmp_path / "g.csv")
    found = pd.read_csv(tmp_path / "g.csv")
    assert found[["id", "source", "target", "cost", "reverse_cost"]].to_numpy().tolist() == [
        [0, 0, 1, 30, -1],
        [1, 1, 2, -1, -1],
    ]
    assert (found.name.tolist(), found.source_cost[0]) == (["'" + TEXT, "-1"], 5)


def test_osm_ids_are_sorted_and_long_ways_are_split(tmp_path):
    path = np.column_stack([EAST + np.arange(4500), NORTH + np.arange(4500) % 2])
    rg.write(rg.from_lines(lines(path, speed_kph=[41.6], oneway=[True]), UTM), tmp_path / "g.osm.pbf")
    objects = [
        (o.type_str(), o.id, dict(o.tags), o.is_way() and len(o.nodes))
        for o in osmium.FileProcessor(tmp_path / "g.osm.pbf")
    ]
    assert [o[:2] for o in objects] == [("n", i + 1) for i in range(4500)] + [("w", i) for i in (1, 2, 3)]
    assert [o[3] for o in objects[-3:]] == [2000, 2000, 502]
    assert objects[-1][2] == {"highway": "unclassified", "oneway": "yes", "maxspeed": "42"}


def test_unknown_endings_and_folders_are_refused(tmp_path):
    with pytest.raises(rg.InputError, match=r"\.gpkg"):
        rg.write(village(), tmp_path / "g.doc")
    with pytest.raises(rg.InputError, match="does not exist"):
        rg.write(village(), tmp_path / "no/g.gpkg")


def test_damaged_graphml_is_named(tmp_path):
    path = tmp_path / "a.graphml"
    rg.write(rg.sample(), path)
    path.write_text(path.read_text("utf-8").replace('<key id="e2"', '<key id="x"'), "utf-8")
    with pytest.raises(rg.InputError, match="as GraphML"):
        rg.read(path)


def test_graphml_keeps_types_and_gives_osmnx_what_to_networkx_does(tmp_path):
    own = {"trips": [3, 4] * 3, "paved": True, "share": 1 / 3, "grade": "steep", "id": "A", "note": "a\r\nb"}
    own |= {"from": "High Street", "to": "Mill Lane"}
    graph = village().assign(**own)
    rg.write(graph, tmp_path / "g.graphml")
    found = rg.read(tmp_path / "g.graphml")
    assert found.fingerprint == graph.fingerprint
    pd.testing.assert_frame_equal(found.edges[list(own)], graph.edges[list(own)])
    assert found.edges.tags[10] == ["x", "y"]
    loaded, direct = osmnx.load_graphml(tmp_path / "g.graphml"), rg.to_networkx(graph)
    for name in ("travel_time", "geometry", "reversed", "name"):
        assert list(loaded.edges(keys=True, data=name)) == list(direct.edges(keys=True, data=name))


@pytest.mark.parametrize("directed", [True, False])
def test_graphml_from_osmnx_is_read_as_osmnx_reads_it(tmp_path, directed):
    rg.write(rg.sample(), tmp_path / "g.osm")
    network = osmnx.graph_from_xml(tmp_path / "g.osm")
    network = network if directed else osmnx.convert.to_undirected(network)
    osmnx.save_graphml(network, tmp_path / "g.graphml")
    found, expected = rg.read(tmp_path / "g.graphml"), rg.from_networkx(network)
    assert found.fingerprint == expected.fingerprint
    for name in ("oneway", "osmid", "maxspeed", "road_grade"):
        assert found.edges[name].dropna().tolist() == expected.edges[name].dropna().tolist()


def test_graphml_with_typed_keys_defaults_and_text_ids(tmp_path):
    text = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
      <key id="c" for="graph" attr.name="crs" attr.type="string"/>
      <key id="x" for="node" attr.name="x" attr.type="double"/>
      <key id="y" for="node" attr.name="y" attr.type="double"><default>50</default></key>
      <key id="id" for="edge" attr.name="oneway" attr.type="boolean"><default>true</default></key>
      <graph edgedefault="undirected"><data key="c">EPSG:4326</data>
        <edge id="e" source="n1" target="n0"/>
        <node id="n0"><data key="x">10</data></node><node id="n1"><data key="x">10.01</data></node>
      </graph></graphml>"""
    (tmp_path / "g.graphml").write_text(text)
    edges = rg.read(tmp_path / "g.graphml").edges
    assert edges.loc[0, ["u", "v", "oneway", "length_m"]].tolist() == [1, 0, True, pytest.approx(717, abs=1)]
    (tmp_path / "g.graphml").write_text(text.replace("EPSG:4326", ""))
    with pytest.raises(rg.InputError, match="no coordinate system"):
        rg.read(tmp_path / "g.graphml")


def test_graphml_from_networkx_with_several_types_under_one_name(tmp_path):
    network = nx.DiGraph(crs=UTM)
    network.add_nodes_from((i, {"x": x, "y": 5e6}) for i, x in enumerate([500_000, 500_100.5, 500_200]))
    network.add_edge(0, 1, speed_kph=30, maxspeed=30)
    network.add_edge(1, 2, speed_kph=42.5, maxspeed="20 mph")
    nx.write_graphml(network, path := tmp_path / "g.graphml")
    found = rg.read(path).edges[["length_m", "speed_kph", "maxspeed"]]
    assert found.to_numpy().tolist() == [[100.5, 30, "30"], [99.5, 42.5, "20 mph"]]
    path.write_text(path.read_text("utf-8").replace('<node id="2"', '<node id="1"'), "utf-8")
    with pytest.raises(rg.InputError, match="two nodes with the id '1'"):
        rg.read(path)


def test_street_names_under_from_do_not_turn_undirected_roads():
    road = rg.from_lines(lines([(0, 0), (250, 0)], oneway=[True])).assign(**{"from": "High Street"})
    found = rg.from_networkx(rg.to_networkx(road).to_undirected())
    assert (found.fingerprint, found.edges["from"].tolist()) == (road.fingerprint, ["High Street"])
