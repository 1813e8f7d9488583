import roadgraph as rg
from tests.specimens import village


def test_arcs_follow_the_roads_and_their_directions():
    graph = village().assign(road_grade=["high", "medium", "low", None, "low", "low"])
    data, edges = rg.nn.to_pyg(graph), graph.edges
    assert data.validate()
    found = sorted(zip(data.edge_id.tolist(), *data.node_id[data.edge_index].tolist(), strict=True))
    back = edges[~edges.oneway]
    assert found == sorted(
        [*edges[["u", "v"]].itertuples(name=None), *back[["v", "u"]].itertuples(name=None)]
    )
    assert dict(zip(data.edge_id.tolist(), data.edge_label.tolist(), strict=True)) == {
        10: 0,
        11: 1,
        12: 2,
        13: -1,
        14: 2,
        15: 2,
    }
    assert data.edge_attr.isfinite().all()
    assert (data.pos.numpy() == graph.xy).all()


def test_an_empty_graph_has_no_arcs():
    assert rg.nn.to_pyg(rg.RoadGraph.empty()).edge_index.shape == (2, 0)
