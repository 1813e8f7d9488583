import numpy as np
import pytest
import shapely

import roadgraph as rg
from roadgraph.core.lines import Lines
from roadgraph.core.topology import components
from roadgraph.raster.evidence import Evidence, Raster, image_frame
from roadgraph.recipes.repair_scenes import bare
from roadgraph.reconnect.proposal import EDIT_KINDS
from roadgraph.simulate import simulate_mask
from tests.specimens import lines, tangle, village


def graph_of(*paths, **columns):
    return rg.RoadGraph.from_lines(lines(*paths, **columns))


def pieces(graph):
    return len(set(components(graph)))


@pytest.fixture(scope="module")
def town():
    """The true roads, their damaged mask, and the graph traced from it."""
    truth = rg.sample()
    mask = simulate_mask(truth, seed=3, resolution_m=1.5, binary=True)
    return truth, mask, rg.from_mask(mask)


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        ("end_to_end", [[(0, 0), (200, 0)], [(225, 0), (400, 0)]]),
        ("end_to_side", [[(0, 0), (400, 0)], [(200, 12), (200, 200)]]),
        ("junction", [[(0, 0), (200, 0), (400, 0)], [(200, 0), (200, -200)], [(200, 20), (200, 200)]]),
    ],
)
def test_each_kind_of_link_on_a_bare_graph(kind, paths):
    graph = graph_of(*paths)
    edits = rg.propose_repairs(graph)
    assert edits["kind"].tolist() == [kind]
    assert edits["confidence"].iloc[0] > 0.5
    assert "joins two separate pieces" in edits["reason"].iloc[0]
    assert pieces(graph.apply(edits)) == 1


def test_a_link_follows_the_curve():
    angle = np.radians(np.arange(0, 181, 2.0))
    arc = 100 * np.column_stack([np.cos(angle), np.sin(angle)])
    link = rg.propose_repairs(graph_of(arc[:39], arc[52:]))["geometry"].iloc[0]
    assert np.hypot(*shapely.get_coordinates(link.segmentize(1)).T).min() > 99  # The chord comes to 97.


def test_a_link_keeps_the_direction_of_a_one_way_road():
    graph = graph_of([(400, 0), (220, 0)], [(200, 0), (0, 0)], oneway=[True, True])
    link = rg.repair(graph).edges.query("origin == 'repair'").iloc[0]
    assert (link.oneway, link.geometry.coords[0]) == (True, (220, 0))
    opposed = graph_of([(400, 0), (220, 0)], [(0, 0), (200, 0)], oneway=[True, True])
    assert not rg.repair(opposed).edges.query("origin == 'repair'").oneway.any()


def test_a_path_follows_weak_evidence_round_a_bend():
    rows, columns = np.mgrid[:300, :500] + 0.5
    centre = 150 + 25 * np.sin(np.pi * np.clip((columns - 200) / 80, 0, 1)) ** 2
    belief = np.where(np.abs(columns - 240) < 40, 0.15, 0.95) * np.exp(-(((rows - centre) / 4) ** 4))
    mask = Raster(belief, image_frame(1))
    edits = rg.propose_repairs(rg.from_mask(mask), evidence=mask)
    assert edits["kind"].tolist() == ["path"]
    assert edits["geometry"].iloc[0].distance(shapely.Point(240, -175)) < 2.5


@pytest.mark.parametrize("others", [[], [[(0, -10), (180, -10), (400, -10)]]])
def test_nothing_joins_the_side_of_an_overpass(others):
    road, stub = [(190, -200), (190, 200)], [(0, 5), (182, 5)]
    tags = {} if others else {"bridge": ["yes", None]}
    repaired = rg.repair(graph_of(road, stub, *others, **tags))
    assert repaired.edges.length_m[0] == 400


@pytest.mark.parametrize("method", ["learned", "paper"])
@pytest.mark.parametrize("paths", [[], [[(0, 0), (500, 0)]], [[(0, 0), (90, 0), (90, 90), (0, 0)]]])
def test_graphs_with_no_gap_come_back_unchanged(method, paths):
    graph = graph_of(*paths)
    assert rg.repair(graph, method=method).fingerprint == graph.fingerprint


@pytest.mark.parametrize("hide", [False, True])
def test_an_intact_town_is_left_alone(hide):
    graph = bare(rg.sample()) if hide else rg.sample()
    edits = rg.propose_repairs(graph)
    assert edits.added_m < 2 * graph.length_km
    assert edits.removed_m == 0


def test_learned_repair_beats_the_paper_which_beats_none(town):
    truth, mask, graph = town
    graphs = graph, rg.repair(graph, method="paper"), rg.repair(graph), rg.repair(graph, evidence=mask)
    none, paper, unseen, learned = (rg.score(g, truth, metrics=["apls"]).apls for g in graphs)
    assert none < paper < min(unseen, learned)


def test_options_narrow_the_edits(town):
    _, mask, graph = town
    edits = rg.propose_repairs(
        graph, evidence=mask, min_confidence=0.7, max_gap_m=30, kinds=["end_to_end"]
    ).table
    assert set(edits.kind) == {"end_to_end"}
    assert edits.confidence.min() >= 0.7
    assert edits.length_m.max() <= 30


@pytest.mark.parametrize("options", [{"kinds": "fragment"}, {"max_gap_m": 1, "kinds": EDIT_KINDS}])
def test_a_road_with_a_sure_link_stays_even_if_links_are_ruled_out(town, options):
    _, mask, graph = town
    sure = rg.propose_repairs(graph, evidence=mask, min_confidence=0.8, kinds="end_to_end")
    removed = rg.propose_repairs(graph, evidence=mask, **options).filter(kinds="fragment")
    starts = shapely.multipoints(shapely.get_point(sure["geometry"].array, 0))
    assert len(sure) > 10
    assert removed["geometry"].distance(starts).min() > 0.01


@pytest.mark.parametrize("width", [1, 3])
def test_thin_roads_are_never_erased_unasked(width):
    mask = np.zeros((500, 500), bool)
    mask[96:105], mask[396:405], mask[:, 96:105] = True, True, True
    for column, length in ((200, 30), (300, 60), (400, 120)):
        mask[100 : 100 + length, column : column + width] = True
        mask[280 : 280 + length // 2, column - 45 : column - 45 + width] = True
    traced = rg.from_mask(mask, resolution_m=1)
    assert set(rg.repair(traced, evidence=mask).edges.index) >= set(traced.edges.index)


def test_fragments_are_removed_on_request(town):
    _, mask, graph = town
    edits = rg.propose_repairs(graph, evidence=mask, kinds=EDIT_KINDS)
    doomed = edits.filter(kinds="fragment")["edge"]
    assert len(doomed) and not graph.apply(edits).edges.index.isin(doomed).any()


def test_mirroring_changes_nothing_and_drawing_direction_little(town):
    graph = town[2]

    def edits(scale, reverse):
        shapes = Lines(graph.lines.coords * scale, graph.lines.offsets).take(graph.ends[:, 0] >= 0, reverse)
        ends = graph.ends[:, ::-1] if reverse else graph.ends
        return rg.propose_repairs(rg.RoadGraph.from_arrays(graph.xy * scale, ends, shapes))

    plain = edits(1, False).added_m
    assert edits((-1, 1), False).added_m == pytest.approx(plain)
    assert edits(1, True).added_m == pytest.approx(plain, rel=0.05)


@pytest.mark.parametrize("with_mask", [False, True])
def test_workers_and_batches_change_nothing(town, monkeypatch, with_mask):
    evidence, graph = town[1] if with_mask else None, town[2]
    with rg.workers(1):
        alone = rg.repair(graph, evidence=evidence)
    monkeypatch.setattr("roadgraph.reconnect.batches._LEAST_TIPS", 20)
    monkeypatch.setattr("roadgraph.reconnect.batches._REGION_TILES", 1)
    with rg.workers(3):
        assert rg.repair(graph, evidence=evidence).fingerprint == alone.fingerprint


def test_a_graph_in_the_wrong_units_is_refused():
    xy = np.random.default_rng(0).random((6000, 2))
    crowd = rg.RoadGraph.from_arrays(xy, np.arange(6000).reshape(-1, 2), Lines.straight(xy[::2], xy[1::2]))
    for job in (rg.repair, lambda graph: rg.compare(graph, graph)):
        with pytest.raises(rg.InputError, match="in metres"):
            job(crowd)
    with pytest.raises(rg.InputError, match="in metres"):
        rg.fuse({"long": graph_of([(0, 0), (1e9, 0)])})


def test_evidence_is_read_in_windows(town):
    _, mask, graph = town

    class Huge(Evidence):
        shape, transform, crs = (900_000, 900_000), mask.transform, mask.crs

        def read(self, window):
            assert max(window.shape) <= 4096
            levels = np.zeros(window.shape, np.uint8)
            held = mask.levels[window.slices]
            levels[: len(held), : held.shape[1]] = held
            return levels, None

        def identity(self):
            return "huge"

    assert rg.repair(graph, evidence=Huge()).fingerprint == rg.repair(graph, evidence=mask).fingerprint


def test_row_order_changes_little(town):
    _, mask, graph = town
    shuffled = graph.replace(edges=graph.edges.sample(frac=1, random_state=0))
    a, b = (rg.propose_repairs(g, evidence=mask) for g in (graph, shuffled))
    assert (b.added_m, b.removed_m) == pytest.approx((a.added_m, a.removed_m), rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_tangles_and_list_columns_survive(seed):
    for graph in (tangle(seed, nodes=80), village()):
        repaired = rg.repair(graph)
        assert set(graph.edges) <= set(repaired.edges)
        assert repaired.length_km >= graph.length_km


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "method must be"),
        ({"max_gap_m": -1}, "above 0"),
        ({"max_gap_m": 1e6}, "at most 500"),
        ({"min_confidence": 50}, "from 0 to 1"),
        ({"kinds": "bridge"}, "no kind of repair"),
        ({"evidence": Raster(np.ones((9, 9)), image_frame(1))}, "only one has a coordinate system"),
        ({"evidence": Raster(np.ones((9, 9)), image_frame(1), 32633)}, "outside the evidence"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.repair(village(), **options)


@pytest.mark.realdata
def test_no_harm_to_a_city_that_the_scorer_never_saw(data):
    graph = bare(rg.from_osm(data / "osm" / "baltimore.osm.pbf"))
    assert rg.propose_repairs(graph).added_m < 2 * graph.length_km
