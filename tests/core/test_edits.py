import numpy as np
import pytest
from shapely import LineString, Point

from roadgraph import Edits, InputError, RoadGraph
from roadgraph.core.topology import components
from tests.specimens import EAST, NORTH, lines, tangle, village


def graph_of(*paths, **columns):
    return RoadGraph.from_lines(lines(*paths, **columns))


def add(graph, *paths, **columns):
    return Edits.for_graph(graph, [LineString(path) for path in paths], **columns)


def pieces(graph):
    return len(set(components(graph)))


def test_a_link_splits_the_road_that_it_reaches_and_users_columns_survive():
    graph = village()
    edits = add(graph, [(EAST + 300, NORTH + 300), (EAST + 30, NORTH)], kind="end_to_side", confidence=0.7)
    edges = graph.apply(edits).edges
    assert pieces(graph.apply(edits)) == 1
    kept = [11, 12, 13, 14, 15]
    assert edges.loc[kept, list(graph.edges)].to_dict() == graph.edges.loc[kept].to_dict()
    assert edges[edges["name"] == "a"].length_m.tolist() == pytest.approx([30, 70])
    assert edges[edges["name"] == "a"].tags.tolist() == [["x", "y"], ["x", "y"]]
    assert edges[edges.origin == "repair"].confidence.tolist() == [0.7]
    assert edges.lanes.dtype == "Int64"
    assert len(graph.edges) == 6


@pytest.mark.parametrize(
    ("tags", "meets", "expected"),
    [
        ({}, True, 1),
        ({"bridge": [None, None, "no"]}, True, 1),
        ({}, False, 2),
        ({"bridge": [None, None, "yes"]}, True, 2),
        ({"tunnel": [False, False, True]}, True, 2),
        ({"highway": [["primary"], "primary", "motorway"]}, True, 2),
    ],
)
def test_a_link_meets_what_it_crosses_at_grade(tags, meets, expected):
    graph = graph_of([(0, 0), (90, 0)], [(110, 0), (200, 0)], [(100, -50), (100, 50)], **tags)
    assert pieces(graph.apply(add(graph, [(90, 0), (110, 0)], meets=meets))) == expected


def test_an_untagged_overpass_is_known_by_its_crossing():
    graph = graph_of([(0, 0), (90, 0)], [(110, 0), (200, 0)], [(100, -50), (100, 50)], [(0, 15), (200, 15)])
    assert pieces(graph.apply(add(graph, [(90, 0), (110, 0)]))) == 3


def test_links_meet_each_other():
    graph = graph_of([(-50, 0), (-10, 0)], [(10, 0), (50, 0)], [(0, -50), (0, -10)], [(0, 10), (0, 50)])
    crossing = graph.apply(add(graph, [(-10, 0), (10, 0)], [(0, -10), (0, 10)]))
    tee = graph.apply(add(graph, [(-10, 0), (10, 0)], [(0, -10), (0, 0)]))
    assert (crossing.degree.max(), tee.degree.max(), pieces(crossing), pieces(tee)) == (4, 3, 1, 2)


def test_a_removed_id_is_not_used_again():
    graph = graph_of([(0, 0), (100, 0)], [(0, 50), (100, 50)])
    edits = add(graph, [(0, 50), (100, 50)], [(50, 0), (50, 80)], kind=["fragment", "path"], edge=[1, None])
    edges = graph.apply(edits).edges
    assert 1 not in edges.index
    assert sorted(edges.length_m) == [50, 50, 80]


def test_edits_for_another_graph_are_refused_but_new_columns_are_fine():
    graph = village()
    edits = add(graph, [(EAST, NORTH), (EAST - 40, NORTH)])
    assert len(graph.assign(note="x").apply(edits).edges) == 7
    for other in (graph.apply(edits), graph.subgraph([10, 11])):
        with pytest.raises(InputError, match="another graph"):
            other.apply(edits)


def test_filters():
    graph = RoadGraph.empty()
    paths = [(0, 0), (10, 0)], [(0, 5), (50, 5)], [(0, 9), (30, 9)]
    edits = add(graph, *paths, kind=["path", "path", "junction"], confidence=[0.2, 0.9, 0.6])
    assert edits.filter(min_confidence=0.5, kinds="path").table.index.tolist() == [1]
    assert edits.filter(max_length_m=30).added_m == 40
    assert len(edits[edits["confidence"] < 0.7]) == len(edits[1:]) == 2
    assert graph.apply(edits).length_km == pytest.approx(0.09)
    assert graph.apply(edits[:0]).is_empty
    with pytest.raises(InputError, match="no kind of edit"):
        edits.filter(kinds=["paths"])


@pytest.mark.parametrize(
    ("shape", "columns", "message"),
    [
        (Point(0, 0), {}, "not one LineString"),
        (LineString([(0, 0), (1, 0)]), {"confidence": 7}, "outside 0 to 1"),
        (LineString([(0, 0), (1, 0)]), {"confidence": "high"}, "must be a number"),
        (LineString([(0, 0), (1, 0)]), {"kind": "fragment"}, "names no edge"),
        (LineString([(0, 0), (1, 0)]), {"kind": "fragment", "edge": 99}, "does not have"),
    ],
)
def test_bad_edits(shape, columns, message):
    with pytest.raises(InputError, match=message):
        village().apply(Edits.for_graph(village(), [shape], **columns))


@pytest.mark.parametrize("seed", range(6))
def test_any_edits_give_a_valid_graph_of_the_right_length(seed):
    rng, graph = np.random.default_rng(seed), tangle(seed)
    edge = rng.integers(len(graph.lines), size=12)
    on_edges = graph.lines.interpolate(edge, rng.random(12) * graph.lines.length[edge])
    spots = np.vstack([on_edges, graph.xy[:6], rng.uniform(0, 1000, (6, 2))])
    paths = [rng.choice(spots, 2, replace=False) for _ in range(15)]
    doomed = graph.edges.sample(5, random_state=seed)
    edits = add(
        graph,
        *paths,
        *(line.coords for line in doomed.geometry),
        kind=["path"] * 15 + ["fragment"] * 5,
        edge=[None] * 15 + list(doomed.index),
    )
    result = graph.apply(edits)
    assert result.length_km * 1000 == pytest.approx(
        graph.length_km * 1000 + edits.added_m - edits.removed_m, abs=0.5
    )
    assert set(graph.edges.index) - set(result.edges.index) == set(doomed.index)
    assert result.degree.min() > 0


@pytest.mark.parametrize(("trim_m", "length_m", "degree"), [(5, 200, 2), (2, 208, 3)])
def test_a_link_replaces_the_hooks_of_the_ends_that_it_joins(trim_m, length_m, degree):
    graph = graph_of([(0, 0), (90, 0), (90, 4)], [(110, -4), (110, 0), (200, 0)])
    repaired = graph.apply(add(graph, [(90, 0), (110, 0)], trim_m=trim_m))
    assert (repaired.length_km * 1000, repaired.degree.max()) == (pytest.approx(length_m), degree)
    assert {0, 1} <= set(repaired.edges.index)
