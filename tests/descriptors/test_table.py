import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from roadgraph.core.topology import split_edges
from roadgraph.descriptors.table import PAPER
from tests.specimens import lines, tangle, village


def described(*paths, **columns):
    return rg.describe(rg.RoadGraph.from_lines(lines(*paths, **columns)))


def context_of(graph):
    return rg.describe(graph).drop(columns=list(PAPER))


@pytest.fixture(scope="module")
def town():
    return rg.sample()


def test_the_papers_descriptors_of_a_corner():
    row = described([(0, 0), (100, 0), (100, 100)], width_m=[10.0]).iloc[0]
    expected = {"length_m": 200, "width_m": 10, "straightness": 0.5**0.5, "curvature": 450, "lanes": 3}
    expected |= {"orientation_variability": 1, "node_degree": 1}
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_curvature_of_a_circle_is_its_inverse_radius():
    ring = shapely.Point(0, 0).buffer(500, quad_segs=64).exterior.coords
    assert described(ring).curvature.iloc[0] == pytest.approx(np.degrees(1000 / 500), rel=0.02)


def test_pixel_stairs_are_not_bends():
    stairs = [((k + 1) // 2, k // 2) for k in range(600)]
    assert described(stairs).curvature.iloc[0] < 100


def test_density_of_a_grid_holds_up_to_its_border():
    at = np.arange(50, 3000, 100)
    streets = [[(x, 0), (x, 3000)] for x in at] + [[(0, y), (3000, y)] for y in at]
    grid = rg.RoadGraph.from_lines(lines(*streets), join="crossings").clip((0, 0, 3000, 3000))
    table = rg.describe(grid)
    assert table.density_600m.between(16, 24).all()
    assert table.in_view.min() < 0.35 < 0.85 < table.in_view.max()
    assert table.block_min_ha.dropna().to_numpy() == pytest.approx(1)
    assert table.junctions_2km.median() == pytest.approx(10, rel=0.05)
    assert table.crossings_2km.median() == pytest.approx(10, rel=0.05)
    assert (table.dead_end_m == 0).all()


def test_a_motorway_has_a_twin_a_flyover_and_a_ramp():
    table = described(
        [(0, 0), (500, 0)],
        [(500, 0), (1000, 0)],
        [(0, 20), (1000, 20)],
        [(215, -290), (215, 310)],
        [(500, 0), (650, -45), (700, -300)],
    )
    assert table.parallel_share[2] > 0.9
    assert table.parallel_gap_m[2] == pytest.approx(20)
    assert table.flyovers_2km[2] == pytest.approx(1)
    assert table.flyovers_2km[3] == pytest.approx(2 / 0.6)
    assert table.ramps_2km[0] == pytest.approx(1)
    assert table.side_roads_2km[0] == table.parallel_share[3] == 0


def test_splitting_edges_changes_no_context(town):
    split, _ = split_edges(town, np.arange(len(town.ends)), town.lines.length * 0.37)
    before = context_of(town)
    pd.testing.assert_frame_equal(context_of(split).loc[before.index], before, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("change", ["shuffle", "reverse", "mirror"])
def test_order_direction_and_frame_change_nothing(change):
    graph = tangle(3)
    edges = graph.edges[["geometry"]]
    edges = {
        "shuffle": edges.sample(frac=1, random_state=0),
        "reverse": edges.set_geometry(edges.reverse()),
        "mirror": edges.set_geometry(edges.affine_transform([0, 1, 1, 0, 7777, -321])),
    }[change]
    changed = rg.RoadGraph.from_lines(edges, join="ends")
    pd.testing.assert_frame_equal(rg.describe(changed).sort_index(), rg.describe(graph), atol=2e-3, rtol=2e-3)


def test_cropping_changes_local_measures_little(town):
    west, south, east, north = town.footprint.bounds
    crop = town.clip((west, south, west + 0.7 * (east - west), north))
    part, whole = rg.describe(crop), rg.describe(town)
    shared = part.index.intersection(whole.index)
    for name in ("density_200m", "density_600m", "junctions_300m", "stroke_m", "betweenness_1km"):
        assert part.loc[shared, name].corr(whole.loc[shared, name], method="spearman") > 0.85, name


@pytest.mark.parametrize("graph", [village(), *map(tangle, range(4))])
def test_odd_graphs_give_finite_measures_for_every_edge(graph):
    table = rg.describe(graph)
    assert table.index.equals(graph.edges.index)
    assert not np.isinf(table.to_numpy()).any()
    assert table.filter(regex="betweenness|density|junctions|span").notna().all().all()


def test_an_empty_graph_has_every_column():
    assert list(rg.describe(rg.RoadGraph.empty())) == list(rg.describe(village()))
    assert tuple(rg.describe(rg.RoadGraph.empty(), context=False)) == PAPER


def test_measurements_may_be_numeric_text_but_not_words():
    assert rg.describe(village().assign(width_m="7.5")).width_m.eq(7.5).all()
    assert rg.describe(village().assign(width_m=-1.0)).width_m.isna().all()
    with pytest.raises(rg.InputError, match="width_m must hold numbers"):
        rg.describe(village().assign(width_m="wide"))


def test_the_manual_defines_every_descriptor():
    page = (Path(__file__).parents[2] / "docs/descriptors.md").read_text("utf-8")
    named = set(re.findall(r"`([^`\s]+)`", page))
    suffix = r"_(200m|300m|600m|\d+km|easy|region)$"
    for column in rg.describe(village()):
        stem = re.sub(suffix, "", column)
        assert {column, stem, f"{stem}_R", re.sub("^(route|area|district|relative)_", "", column)} & named, (
            column
        )


def test_no_result_depends_on_the_number_of_workers(town, monkeypatch):
    monkeypatch.setattr("roadgraph.descriptors.context._THREADED_EDGES", 0)
    found = []
    for count in (1, 3):
        with rg.workers(count):
            found.append(pd.concat([rg.describe(town), rg.grade(town).edges.filter(like="p_")], axis=1))
    pd.testing.assert_frame_equal(*found, check_exact=True)
