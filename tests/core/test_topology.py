import networkx as nx
import numpy as np
import pytest

from roadgraph import RoadGraph
from roadgraph.core.topology import components, merge_chains, split_edges
from tests.specimens import lines, tangle, village


def test_split_copies_columns_and_shares_close_cuts():
    graph, node = split_edges(village(), [0, 0, 0, 4], [30, 30.2, 99.9, 40], snap_m=0.5)
    assert node[0] == node[1]
    assert node[2] == village().edges.v[10]
    assert graph.edges.index.tolist() == [10, 16, 11, 12, 13, 14, 17, 15]
    assert graph.edges.tags[16] == ["x", "y"]
    assert graph.edges.lanes.dtype == np.int64


def test_large_node_attributes_stay_exact():
    graph = village()
    graph = graph.replace(nodes=graph.nodes.assign(ref=2**60 + 1))
    assert split_edges(graph, [0], [5])[0].nodes.ref.iloc[0] == 2**60 + 1


@pytest.mark.parametrize("seed", range(5))
def test_merging_undoes_splitting(seed):
    graph, rng = merge_chains(tangle(seed)), np.random.default_rng(seed)
    edge = rng.integers(len(graph.ends), size=80)
    split, _ = split_edges(graph, edge, rng.random(80) * graph.lines.length[edge])
    assert len(split.ends) == len(graph.ends) + 80
    merged = merge_chains(split)
    assert merged.lines.length == pytest.approx(graph.lines.length)
    assert merged.edges[["u", "v", "oneway"]].to_numpy().tolist() == (
        graph.edges[["u", "v", "oneway"]].to_numpy().tolist()
    )


def test_merging_stops_where_an_attribute_or_the_direction_changes():
    paths = [[(0, 0), (10, 0)], [(10, 0), (20, 0)], [(30, 0), (20, 0)], [(40, 0), (30, 0)]]
    tagged = RoadGraph.from_lines(lines(*paths, tags=[["a"], ["a"], ["a"], ["b"]]))
    assert merge_chains(tagged).edges.length_m.tolist() == [30, 10]
    assert merge_chains(tagged, same=[]).edges.length_m.tolist() == [40]
    assert merge_chains(tagged.assign(oneway=True), same=["oneway"]).edges.length_m.tolist() == [20, 20]


def test_a_ring_of_pieces_becomes_one_loop():
    ring = merge_chains(RoadGraph.from_lines(lines([(0, 0), (4, 0)], [(4, 3), (4, 0)], [(4, 3), (0, 0)])))
    assert (len(ring.nodes), ring.edges.length_m.tolist()) == (1, [12])


@pytest.mark.parametrize("seed", range(5))
def test_components_match_networkx(seed):
    graph = tangle(seed, nodes=60, edges=35)
    label = components(graph)
    found = {frozenset(np.flatnonzero(label == piece).tolist()) for piece in range(label.max() + 1)}
    assert found == set(map(frozenset, nx.connected_components(nx.Graph(graph.ends.tolist()))))
