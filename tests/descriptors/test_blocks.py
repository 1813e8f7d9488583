import networkx as nx
import numpy as np
import pytest
import shapely

from roadgraph import RoadGraph
from roadgraph.descriptors.blocks import blocks_beside, dead_end_length
from tests.specimens import lines, tangle


def test_blocks_are_the_polygons_that_the_roads_enclose():
    mesh = shapely.delaunay_triangles(
        shapely.multipoints(np.random.default_rng(0).uniform(0, 900, (40, 2))), only_edges=True
    )
    roads = shapely.get_parts(mesh)[::-1][5:]
    graph = RoadGraph.from_lines(roads)
    area, _ = blocks_beside(graph.lines, graph.ends)
    polygons = shapely.area(shapely.get_parts(shapely.polygonize(roads)))
    assert np.unique(area[area > 0].round(4)) == pytest.approx(np.sort(polygons), abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_dead_ends_are_what_removing_an_edge_cuts_off(seed):
    graph = tangle(seed, nodes=40, edges=36)
    found = dead_end_length(graph.ends, graph.lines.length, np.zeros(len(graph.xy), bool))
    whole = nx.MultiGraph([(u, v, k, {"m": graph.lines.length[k]}) for k, (u, v) in enumerate(graph.ends)])
    for k, (u, v) in enumerate(graph.ends):
        rest = nx.restricted_view(whole, [], [(u, v, k)])
        sides = (
            []
            if nx.has_path(rest, u, v)
            else [rest.subgraph(nx.node_connected_component(rest, n)) for n in (u, v)]
        )
        trees = [side.size("m") + graph.lines.length[k] for side in sides if nx.is_tree(side)]
        assert found[k] == pytest.approx(min(trees, default=0))


@pytest.mark.parametrize("side", [1, -1])
def test_arms_that_share_their_first_metres_still_enclose_a_block(side):
    arms = [[(0, 0), (0, 10), (x, 60), (0, 110)] for x in (20 * side, -20 * side)]
    graph = RoadGraph.from_lines(lines(*arms, [(0, 0), (0, -50)], [(0, 110), (0, 160)]), join="ends")
    assert blocks_beside(graph.lines, graph.ends)[0][:2].max(axis=1) == pytest.approx([2000, 2000])
