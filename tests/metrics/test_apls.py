import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from roadgraph.core.topology import merge_chains
from roadgraph.metrics import AplsSettings, Settings, apls
from tests.metrics.maps import damaged, roads
from tests.specimens import tangle


def slow_one_way(source, target, by_time):
    """APLS's definition, word for word, on networkx."""

    def with_points(graph, places):
        net = nx.MultiGraph()
        for k, edge in enumerate(graph.edges.itertuples()):
            pace = 3.6 / edge.speed_kph if by_time else 1
            stops = sorted((along, name) for name, (on, along) in places.items() if on == k)
            for (a, u), (b, v) in itertools.pairwise([(0, edge.u), *stops, (edge.length_m, edge.v)]):
                net.add_edge(u, v, weight=max(b - a, 0) * pace)
        return net

    controls = {}
    for k, edge in enumerate(source.edges.itertuples()):
        controls |= {f"n{edge.u}": (k, 0), f"n{edge.v}": (k, edge.length_m)}
        parts = max(2, math.ceil(edge.length_m / 50)) if edge.length_m >= 37.5 else 1
        controls |= {f"e{k}.{i}": (k, edge.length_m * i / parts) for i in range(1, parts)}
    landed, lines = {}, target.edges.geometry.to_numpy()
    for name, (k, along) in controls.items():
        point = source.edges.geometry.iloc[k].interpolate(along)
        gaps = shapely.distance(point, lines)
        if gaps.min() <= 4:
            landed[name] = gaps.argmin(), lines[gaps.argmin()].project(point)
    here, there, costs = with_points(source, controls), with_points(target, landed), []
    for p in controls:
        a = nx.single_source_dijkstra_path_length(here, p)
        b = nx.single_source_dijkstra_path_length(there, p) if p in landed else {}
        costs += [min(1, abs(a[q] - b.get(q, np.inf)) / a[q]) for q in controls if a.get(q, 0) >= 0.001]
    return 1 - np.mean(costs)


@pytest.mark.parametrize(
    ("seed", "name", "table_nodes"), [(1, "apls", 0), (2, "apls", 99), (4, "apls_time", 99)]
)
def test_equals_a_plain_implementation(seed, name, table_nodes, monkeypatch):
    monkeypatch.setattr(apls, "_TABLE_NODES", table_nodes)
    truth = merge_chains(tangle(seed, nodes=7, edges=9), same=[])
    proposal = merge_chains(damaged(truth, seed, noise_m=3), same=[])
    rng = np.random.default_rng(seed)
    truth, proposal = (g.assign(speed_kph=rng.uniform(20, 60, len(g.ends))) for g in (truth, proposal))
    scores = rg.score(proposal, truth, metrics=[name]).scores
    forth, back = (
        slow_one_way(*pair, name == "apls_time") for pair in ((truth, proposal), (proposal, truth))
    )
    assert 0.05 < forth < 0.99
    assert scores[f"{name}_truth_to_proposal"] == pytest.approx(forth, abs=1e-8)
    assert scores[f"{name}_proposal_to_truth"] == pytest.approx(back, abs=1e-8)
    assert scores[name] == pytest.approx(2 * forth * back / (forth + back), abs=1e-8)


def test_a_gap_breaks_the_pairs_across_it():
    truth = roads([(0, 0), (150, 0)])  # Control points at 0, 50, 100 and 150.
    report = rg.score(roads([(0, 0), (70, 0)], [(80, 0), (150, 0)]), truth)
    assert report.apls_truth_to_proposal == pytest.approx(4 / 12)
    assert report.apls_proposal_to_truth == 1
    assert report.apls == pytest.approx(0.5)


@pytest.mark.parametrize(("offset", "expected"), [(4.0, 1), (4.001, 0)])
def test_exactly_the_snap_distance_matches(offset, expected):
    assert rg.score(roads([(0, offset), (90, offset)]), roads([(0, 0), (90, 0)])).apls == expected


def test_time_follows_each_edges_speed_along_a_chain():
    truth = roads([(0, 0), (50, 0)], [(100, 0), (50, 0)], speed_kph=[36, 18])  # 5 s, then 10 s.
    proposal = roads([(0, 0), (100, 0)], speed_kph=[36])
    report = rg.score(proposal, truth, metrics=["apls", "apls_time"])
    assert report.apls == 1
    assert report.apls_time_truth_to_proposal == pytest.approx(1 - (0 + 5 / 10 + 5 / 15) / 3)


def test_a_sample_gives_an_interval_around_the_exact_score(town, broken_town):
    exact = rg.score(broken_town, town, metrics=["apls"])
    assert exact.intervals == {}
    settings = Settings(apls=AplsSettings(exact_up_to=0, sample=100))
    runs = [rg.score(broken_town, town, metrics=["apls"], settings=settings, seed=seed) for seed in range(10)]
    low, high = np.transpose([run.intervals["apls"] for run in runs])
    assert ((low <= exact.apls) & (exact.apls <= high)).sum() >= 8
    assert (high - low).max() < 0.1
    assert len({run.apls for run in runs}) == 10
    assert rg.score(broken_town, town, metrics=["apls"], settings=settings).apls == runs[0].apls


def test_spacenet_drops_specks():
    truth = roads([(0, 0), (100, 0)])
    proposal = roads([(0, 0), (100, 0)], [(0, 50), (3, 50)])
    assert rg.score(proposal, truth).apls < 1
    assert rg.score(proposal, truth, benchmark="spacenet").apls == 1


class TestSat2GraphRules:
    road = ((500, -500), (700, -500))  # 102 vertices, so control points at 0, 40, 79, 121, 160 and 200 m.

    def test_the_mean_is_arithmetic_and_unconnected_misses_count(self):
        truth = roads(self.road, [(500, -900), (520, -900)])
        report = rg.score(roads(self.road), truth, benchmark="cityscale")
        # 6 of the road's 15 pairs are over 100 m; 13 more pairs have an end on the missing stub.
        assert report.apls_truth_to_proposal == pytest.approx(6 / (6 + 13))
        assert report.apls == pytest.approx((6 / 19 + 1) / 2)

    def test_matches_are_one_to_one(self):
        twin = [(500, -503), (700, -503)]
        report = rg.score(roads(self.road, twin), roads(self.road), benchmark="cityscale")
        assert report.apls_truth_to_proposal == 1
        assert report.apls_proposal_to_truth < 0.2

    def test_the_margin_is_not_scored(self):
        truth = roads(self.road, [(20, -500), (20, -900)])
        assert rg.score(roads(self.road), truth, benchmark="cityscale").apls == 1

    def test_a_truth_only_in_the_margin_is_not_measured(self):
        edge = roads([(20, -500), (20, -900)])
        report = rg.score(edge, edge, benchmark="cityscale")
        assert (report.apls, report.f1) == (None, 1)
        assert "APLS is not measured" in report.notes[0]


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore:.*has no rows")
def test_equals_the_reference_programs(data):
    expected = pd.read_csv(data / "metrics/expected.csv", index_col="case")
    assert len(expected) == 19
    for case, row in expected.iterrows():
        maps = [rg.read(data / f"metrics/cases/{case}/{side}.geojson") for side in ("proposal", "truth")]
        report = rg.score(*maps, benchmark="spacenet", metrics=["apls"])
        found = report.apls, report.apls_truth_to_proposal, report.apls_proposal_to_truth
        assert found == pytest.approx(
            (row.spec_apls, row.spec_truth_to_proposal, row.spec_proposal_to_truth), abs=1e-6
        )
        assert rg.score(*maps, metrics=["apls"]).apls == pytest.approx(row.java_apls, abs=1e-4)
