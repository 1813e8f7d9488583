import json

import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from roadgraph.core.topology import split_edges
from roadgraph.metrics import BENCHMARKS, AplsSettings, Settings, TopoSettings
from tests.metrics.maps import damaged, moved, roads
from tests.specimens import tangle, village

ALL = ["buffer", "geo", "topo", "junctions", "apls", "apls_time", "grades"]
SAMPLED = Settings(apls=AplsSettings(exact_up_to=0, sample=40), topo=TopoSettings(exact_up_to=0, sample=40))


def shares(report):
    return {name: value for name, value in report.scores.items() if not name.endswith("_km")}


def shuffled(graph, seed):
    """The same roads with other ids, in another order, and half of them drawn backwards."""
    rng = np.random.default_rng(seed)
    edges = graph.edges.drop(columns=["u", "v"]).sample(frac=1, random_state=seed, ignore_index=True)
    edges.geometry = np.where(rng.random(len(edges)) < 0.5, edges.geometry.reverse(), edges.geometry)
    return rg.RoadGraph.from_lines(edges.set_crs(graph.crs), join="ends")


@pytest.mark.parametrize("benchmark", [None, *BENCHMARKS])
def test_identity_scores_one(town, benchmark):
    scores = shares(rg.score(town, town, metrics=ALL, benchmark=benchmark))
    assert scores == pytest.approx(dict.fromkeys(scores, 1), abs=0.01 if benchmark else 1e-12)


def test_identity_with_loops_parallel_roads_and_a_lone_ring():
    ring = roads(
        [(0, 0), (90, 0), (90, 70)], [(90, 70), (-20, 60), (0, 0)], [(200, 0), (300, 0)], [(250, 0), (250, 9)]
    )
    for graph in (village(), tangle(0, edges=12), ring):
        assert set(shares(rg.score(graph, shuffled(graph, 1))).values()) == {1}


@pytest.mark.parametrize("options", [{}, {"settings": SAMPLED}, {"benchmark": "cityscale"}])
def test_ids_order_and_direction_change_nothing(town, broken_town, options):
    report = rg.score(broken_town, town, metrics=ALL, **options)
    again = rg.score(shuffled(broken_town, 1), shuffled(town, 2), metrics=ALL, **options)
    assert again.scores == pytest.approx(report.scores, abs=1e-9)
    assert again.intervals == report.intervals


def test_a_ring_scores_the_same_wherever_it_starts():
    corners = [(0, 0), (130, 10), (120, 90), (-10, 70)]
    part = roads([(0, 1), (130, 11), (120, 91)])
    first, second = (rg.score(part, roads([*corners[k:], *corners[: k + 1]])) for k in (0, 3))
    assert first.scores == second.scores


def test_rigid_motion_and_extra_nodes_change_nothing(town, broken_town):
    expected = rg.score(broken_town, town).scores
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    turned = (moved(graph, lambda xy: (xy - town.xy[0]) @ turn + 1234) for graph in (broken_town, town))
    assert rg.score(*turned).scores == pytest.approx(expected, abs=1e-6)
    cut = split_edges(town, np.arange(len(town.ends)), town.lines.length / 3)[0]
    assert rg.score(broken_town, cut).scores == pytest.approx(expected, abs=1e-6)


def test_more_damage_scores_lower(town, broken_town):
    light, heavy = (rg.score(graph, town).scores for graph in (broken_town, damaged(town, share=0.4)))
    assert all(heavy[name] < light[name] < 1 for name in ("f1", "geo_f1", "topo_f1", "junction_f1", "apls"))


@pytest.mark.parametrize("benchmark", [None, "cityscale"])
def test_empty_maps_score_zero(town, benchmark):
    nothing, bare = rg.RoadGraph.empty(32631), rg.RoadGraph.empty()
    for pair in ((nothing, town), (town, nothing), (bare, bare), (bare, town), (town, bare)):
        report = rg.score(*pair, metrics=ALL, benchmark=benchmark)
        assert set(shares(report).values()) == {0}
        assert "has no roads" in repr(report)
        assert report.errors.length_m.sum() / 1000 == pytest.approx(sum(graph.length_km for graph in pair))
        assert report.breaks.apls_loss.sum() == pytest.approx(float(pair[1] is town))


def test_any_two_kinds_of_input(town, tmp_path):
    town.edges[["geometry"]].to_crs(3857).to_file(tmp_path / "mercator.shp")
    rg.write(town, tmp_path / "town.osm.pbf")
    for proposal in (tmp_path / "mercator.shp", str(tmp_path / "town.osm.pbf"), rg.to_networkx(town)):
        assert rg.score(proposal, town.edges.to_crs(3067), metrics=["apls"]).apls > 0.999
    assert rg.score(rg.to_mask(town, resolution_m=3), town, metrics=["buffer"]).f1 > 0.97


def test_the_truth_is_clipped_to_the_footprint(town):
    west = shapely.box(*town.xy.min(axis=0), town.xy[:, 0].mean(), town.xy[:, 1].max())
    half, elsewhere = town.clip(west), rg.from_lines(town.edges.to_crs(32634))
    assert rg.score(half, town).apls == 1
    assert rg.score(half, elsewhere).recall == pytest.approx(1, abs=1e-3)
    assert rg.score(town, town, clip=west).truth_km == pytest.approx(half.length_km)
    for unclipped in (rg.score(half, town, clip=False), rg.score(half, town, benchmark="spacenet")):
        assert unclipped.recall < 0.7
        assert "of the truth lies beyond the proposal" in unclipped.notes[0]
    assert "outside the area that the truth covers" in rg.score(town, half, clip=False).notes[0]


def test_a_proposal_is_not_judged_where_the_truth_was_never_mapped(town):
    (west, south), (east, north), middle = (
        town.xy.min(axis=0),
        town.xy.max(axis=0),
        np.median(town.xy, axis=0),
    )
    left, low = town.clip((west, south, middle[0], north)), town.clip((west, south, east, middle[1]))
    for proposal in (town, low, rg.from_lines(town.edges.to_crs(32634))):
        report = rg.score(proposal, left, metrics=["buffer", "apls"])
        assert (report.precision, report.recall, report.apls) == pytest.approx((1, 1, 1), abs=1e-3)
        assert "outside the truth's footprint, and is not scored" in report.notes[-1]
    right = town.clip((middle[0], south, east, north))
    assert rg.score(right, left, metrics="buffer").proposal_km == 0


@pytest.mark.parametrize("recall_on", ["driven", [True, False, False]])
def test_recall_on_some_roads(recall_on):
    paths = [[(0, y), (100, y)] for y in (0, 50, 100)]
    report = rg.score(roads(*paths[:2]), roads(*paths, driven=[1, 0, 0]), recall_on=recall_on)
    assert (report.f1, report.geo_f1, report.topo_f1, report.truth_km) == (1, 1, 1, 0.1)


def test_the_report_prints_and_exports(town, broken_town, tmp_path):
    report = rg.score(broken_town, town, settings=SAMPLED, buffer_m=7, seed=3)
    assert f"{report.f1:.3f}" in next(line for line in repr(report).splitlines() if "Buffer, 7 m" in line)
    assert "95%" in repr(report)
    facts = json.loads(report.to_json())
    assert (facts["apls"], facts["grade_kappa"]) == (report.apls, report.grades.kappa)
    assert (
        facts["settings"]["buffer_m"],
        facts["settings"]["seed"],
        facts["settings"]["apls"]["sample"],
    ) == (7, 3, 40)
    report.save(tmp_path / "scores.csv")
    table = pd.read_csv(tmp_path / "scores.csv", index_col="metric")
    assert table.loc["apls"].tolist() == pytest.approx([report.apls, *report.intervals["apls"]])
    assert rg.score(town, town, metrics="buffer").apls is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["iou"]}, "no metric 'iou'"),
        ({"metrics": ["grades"]}, "proposal has no road_grade"),
        ({"metrics": ["mask"]}, "needs two masks"),
        ({"benchmark": "deepglobe"}, "must be one of spacenet"),
        ({"benchmark": "spacenet", "settings": Settings()}, "either"),
        ({"buffer_m": 0}, "buffer_m must be a number above 0"),
        ({"buffer_m": 5000}, "buffer_m can be at most"),
        ({"seed": -1}, "seed must be"),
        ({"recall_on": "driven"}, "no column 'driven'"),
        ({"recall_on": "name"}, "only true and false"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.score(village(), village(), **options)


def test_a_map_in_pixels_cannot_meet_one_on_the_ground():
    with pytest.raises(rg.InputError, match="truth has a coordinate system and the proposal has none"):
        rg.score(tangle(0), village())


def test_far_too_much_road_is_refused_at_once():
    millimetres = roads([(0, 0), (5e9, 0)])
    with pytest.raises(rg.InputError, match="5,000,000 km of road"):
        rg.score(millimetres, millimetres)


@pytest.mark.parametrize("area", [(-180, -90, 180, 90), (26, 60, 28, 61)])
def test_an_area_in_degrees_holds_the_whole_truth_even_with_no_proposal(town, area):
    for proposal in (town, rg.RoadGraph.empty(32616)):
        assert rg.score(proposal, town, metrics="buffer", clip=area).truth_km == pytest.approx(town.length_km)
