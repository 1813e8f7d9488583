import networkx as nx
import numpy as np
import pytest
import shapely
from shapely.ops import substring

from roadgraph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import build_arcs, dijkstra, new_search
from roadgraph.core.workers import workers
from tests.specimens import tangle

seeds = pytest.mark.parametrize("seed", range(4))


@seeds
def test_interpolate_and_cut_match_shapely(seed):
    lines = tangle(seed).lines
    shapes, index = lines.to_shapely(), np.arange(len(lines))
    start, stop = np.random.default_rng(seed).random((2, len(lines))) * lines.length
    expected = shapely.get_coordinates(shapely.line_interpolate_point(shapes, start))
    assert lines.interpolate(index, start) == pytest.approx(expected)
    pieces = [substring(*each) for each in zip(shapes, start, stop, strict=True)]
    assert shapely.equals_exact(lines.cut(index, start, stop).to_shapely(), pieces, 1e-9).all()


@seeds
def test_the_index_matches_brute_force(seed):
    lines = tangle(seed).lines
    xy = np.random.default_rng(seed).uniform(-200, 1200, (300, 2))
    gaps = shapely.distance(shapely.points(xy)[:, None], lines.to_shapely())
    index = LineIndex(lines)
    hits = index.nearest(xy)
    assert hits.distance == pytest.approx(gaps.min(axis=1))
    assert np.hypot(*(lines.interpolate(hits.line, hits.along) - xy).T) == pytest.approx(hits.distance)
    assert np.array_equal(index.nearest(xy, 20).line >= 0, gaps.min(axis=1) <= 20)
    near = index.within(xy, 40)
    assert np.array_equal([near.point, near.line], np.nonzero(gaps <= 40))
    assert near.distance == pytest.approx(gaps[gaps <= 40])


@pytest.mark.parametrize("scattered", [False, True])
def test_many_points_with_headings_match_brute_force(scattered, monkeypatch):
    monkeypatch.setattr("roadgraph.core.nearest._SHARE", 300)
    roads = tangle(1).lines
    segments = Lines.straight(roads.coords[roads.segments()], roads.coords[roads.segments() + 1])
    xy, heading = tangle(2, edges=8).lines.spread(1500)
    xy = np.random.default_rng(0).permutation(xy) if scattered else xy
    xy[7] = np.nan
    with np.errstate(invalid="ignore"):
        gaps = shapely.distance(shapely.points(xy)[:, None], segments.to_shapely())
    along = np.abs(heading @ segments.tangent(np.arange(len(segments)), 0).T) >= 0.9
    with workers(3):
        hits = LineIndex(segments).nearest(xy, 50, headings=heading, min_cosine=0.9)
        near = LineIndex(segments).within(xy, 50)
    assert hits.distance == pytest.approx(np.where(along & (gaps <= 50), gaps, np.inf).min(axis=1))
    assert np.array_equal([near.point, near.line], np.nonzero(gaps <= 50))


def test_an_empty_index_finds_nothing():
    index = LineIndex(RoadGraph.empty().lines)
    assert index.nearest([(0, 0)]).line.tolist() == [-1]
    assert not len(index.within([(0, 0)], 5).point)


@seeds
def test_dijkstra_matches_networkx_when_reused(seed):
    graph = tangle(seed)
    oneway, length = graph.edges.oneway.to_numpy(), graph.lines.length
    oracle = nx.MultiDiGraph()
    for (u, v), metres, one in zip(graph.ends.tolist(), length, oneway, strict=True):
        oracle.add_weighted_edges_from([(u, v, metres), (v, u, metres)][: 1 if one else 2])
    arcs = build_arcs(graph.ends, len(graph.xy), oneway)
    search = new_search(arcs)
    for sources, limit in (([0], np.inf), ([3, 5, 3], 2500.0), ([7], 0.0)):
        count = dijkstra(arcs, length[arcs.edge], np.array(sources), np.zeros(3), limit, search)
        expected = nx.multi_source_dijkstra_path_length(oracle, sources, cutoff=limit)
        assert {node: search.cost[node] for node in search.order[:count]} == pytest.approx(expected)
        assert np.isfinite(search.cost).sum() == count


def test_repeated_vertices_leave_a_direction_everywhere():
    line = Lines.from_shapely([shapely.LineString([(0, 0), (0, 0), (5, 0), (5, 0), (5, 5), (5, 5)])])
    assert line.tangent(0, [-1, 0, 5, 10, 11]).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1], [0, 1]]
    assert line.interpolate(0, [-1, 5, 10, 11]).tolist() == [[0, 0], [5, 0], [5, 5], [5, 5]]
    assert line.cut(0, [0, 10], [10, 10]).length.tolist() == [10, 0]
