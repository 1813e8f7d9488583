import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from roadgraph import InputError, RoadGraph
from tests.specimens import EAST, NORTH, UTM, lines, tangle, village


def test_loops_parallel_roads_and_ids_are_kept():
    graph = village()
    assert graph.edges.index.tolist() == [10, 11, 12, 13, 14, 15]
    assert sorted(graph.degree) == [1, 1, 1, 2, 3, 4]
    assert graph.edges.tags[10] == ["x", "y"]
    assert repr(graph) == "<RoadGraph: 6 nodes, 6 edges, 0.6 km, WGS 84 / UTM zone 33N>"


def test_nothing_done_to_a_table_reaches_the_graph():
    graph = village()
    nodes, edges = graph.nodes, graph.edges
    twin = RoadGraph(nodes, edges)
    edges.loc[10, "lanes"] = 9
    edges.loc[10, "geometry"] = shapely.LineString([(0, 0), (1, 1)])
    nodes.set_crs(4326, allow_override=True, inplace=True)
    graph.edges.to_crs(4326, inplace=True)
    for each in (graph, twin):
        pd.testing.assert_frame_equal(each.edges, village().edges)
        assert each.nodes.crs == UTM


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda edges: edges.assign(u=99), "names node 99"),
        (lambda edges: edges.drop(columns="v"), "columns u and v"),
        (lambda edges: edges.set_geometry(edges.translate(4.2)), "Edge 10 starts 4.2 m from node"),
        (lambda edges: edges.set_axis([1] * 6), "Two edges have the id 1"),
        (lambda edges: edges.set_axis(list("abcdef")), "integer ids"),
        (lambda edges: edges.set_geometry(edges.centroid), "not one linestring"),
        (lambda edges: edges.assign(road_grade="A"), "not 'A'"),
        (lambda edges: edges.assign(oneway="no"), "oneway must be"),
        (lambda edges: edges.to_crs(4326), "different coordinate systems"),
    ],
)
def test_bad_tables_are_named(spoil, message):
    with pytest.raises(InputError, match=message):
        RoadGraph(village().nodes, spoil(village().edges))


@pytest.mark.parametrize("crs", [4326, 3857])
def test_false_metres_are_refused(crs):
    with pytest.raises(InputError, match="true metres"):
        RoadGraph(village().nodes.to_crs(crs), village().edges.to_crs(crs))


def test_an_empty_graph_takes_every_method():
    for graph in (RoadGraph.empty(UTM), RoadGraph.from_lines([]), village().subgraph([])):
        result = graph.assign(road_grade="low").clip((0, 0, 1, 1)).subgraph([])
        assert result.is_empty
        assert result.length_km == 0
        assert "0 edges" in repr(result)


def test_subgraph_by_ids_or_mask():
    graph = village()
    assert graph.subgraph([15, 10]).edges.name.tolist() == ["a", "f"]
    wide = graph.subgraph((graph.edges.lanes > 1).iloc[::-1])
    assert wide.edges.index.tolist() == [10, 11, 15]
    assert len(wide.nodes) == 5
    with pytest.raises(InputError, match="no edge 7"):
        graph.subgraph([7])


def test_assign_leaves_the_original_and_the_shape():
    graph = village()
    assert "toll" in graph.assign(toll=True).edges
    assert "toll" not in graph.edges
    with pytest.raises(InputError, match="follows from"):
        graph.assign(length_m=1)


def test_clip_cuts_at_the_border_in_any_crs():
    box = shapely.box(EAST + 50, NORTH - 50, EAST + 250, NORTH + 100)
    for area in (box, box.bounds, gpd.GeoSeries([box], crs=UTM).to_crs(4326)):
        clipped = village().clip(area)
        lengths = clipped.edges.set_index("name").length_m
        assert lengths.to_dict() == pytest.approx({"a": 50, "b": 100, "c": 128.06, "d": 50}, abs=0.01)
        assert clipped.footprint.area == pytest.approx(box.area)
        assert clipped.edges.tags[12] == ["z"]


@pytest.mark.parametrize("seed", range(5))
def test_clip_keeps_the_length_that_shapely_finds(seed):
    graph, ring = tangle(seed), shapely.Point(500, 500).buffer(400) - shapely.box(400, 400, 600, 600)
    assert graph.clip(ring).length_km * 1000 == pytest.approx(graph.edges.intersection(ring).length.sum())


def test_fingerprint_follows_shape_alone():
    graph = village()
    assert graph.replace(edges=graph.edges.iloc[::-1]).assign(x=1).fingerprint == graph.fingerprint
    assert graph.subgraph([10, 11]).fingerprint != graph.fingerprint
    bent = [RoadGraph.from_lines(lines([(0, 0), (5, y), (10, 0)])).fingerprint for y in (1, -1)]
    assert bent[0] != bent[1]


def test_a_graph_crosses_processes():
    graph = pickle.loads(pickle.dumps(village().replace(meta={"source": "mask"})))
    assert graph.meta["source"] == "mask"
    assert np.array_equal(graph.ends, village().ends)


def test_tables_in_a_far_utm_zone_are_refused_but_parts_of_a_wide_graph_are_not():
    roads = [shapely.LineString([(x, 5e6), (x + 100, 5e6)]) for x in (-6e5, 5e5, 16e5)]
    wide = RoadGraph.from_lines(roads, crs=32633)
    rim = wide.subgraph([wide.edges.index[0]])
    assert rim.crs == wide.crs
    with pytest.raises(InputError, match="not in true metres"):
        RoadGraph(rim.nodes, rim.edges)
