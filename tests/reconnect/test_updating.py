import json

import pytest
import shapely

import roadgraph as rg
from roadgraph.core.topology import components
from roadgraph.io.formats import SAMPLE_FILE
from tests.specimens import lines, village

MAIN = [(0, 0), (600, 0)]
SEEN_MAIN = [(0, 4), (600, 4)]


def graph_of(*paths, footprint=None, **columns):
    return rg.RoadGraph.from_lines(lines(*paths, **columns), footprint=footprint)


def pieces(graph):
    return len(set(components(graph)))


def test_a_new_street_is_joined_at_both_ends_with_its_columns():
    base = graph_of(MAIN, [(0, 200), (600, 200)])
    found = graph_of(
        SEEN_MAIN, [(0, 204), (600, 204)], [(300, 4), (300, 204)], kind=list("abc"), seen=[[1], [2], [3]]
    )
    edits = rg.compare(found, base)
    assert edits.table[["kind", "source_kind", "length_m"]].to_numpy().tolist() == [["new_road", "c", 200]]
    updated = base.apply(edits)
    assert pieces(updated) == 1
    assert updated.edges.seen.dropna().tolist() == [[3]]


def test_tolerance_and_shortest_length():
    found, base = graph_of([(0, 18), (600, 18)], [(100, -4), (100, -35)]), graph_of(MAIN)
    assert rg.compare(found, base).added_m == 600
    assert rg.compare(found, base, tolerance_m=20).added_m == 0
    assert rg.compare(found, base, min_length_m=20).added_m > 630


@pytest.mark.parametrize("junction", [False, True])
@pytest.mark.parametrize(("highway", "expected"), [("primary", 1), ("motorway", 2)])
def test_a_new_road_passes_a_motorway_and_meets_a_street(junction, highway, expected):
    base = graph_of(MAIN, highway=[highway])
    across = [[(300, -100), (300, 4)], [(300, 4), (300, 100)]] if junction else [[(300, -100), (300, 100)]]
    updated = base.apply(rg.compare(graph_of(SEEN_MAIN, *across), base))
    assert (pieces(updated), updated.length_km) == (expected, pytest.approx(0.8))


def test_a_cul_de_sac_that_stops_short_is_not_joined():
    base = graph_of(MAIN)
    assert pieces(base.apply(rg.compare(graph_of(MAIN, [(300, 8), (300, 200)]), base))) == 2


def test_unseen_roads_only_on_request_and_only_where_the_source_looked():
    base = graph_of(MAIN, [(0, 100), (200, 100)], [(0, 900), (200, 900)])
    found = graph_of(SEEN_MAIN, footprint=shapely.box(-10, -10, 610, 300))
    assert len(rg.compare(found, base)) == 0
    assert rg.compare(found, base, unseen=True).table[["kind", "edge"]].to_numpy().tolist() == [["unseen", 1]]


def test_nothing_is_new_beyond_the_base_maps_footprint():
    base = graph_of(MAIN, footprint=shapely.box(0, -50, 600, 50))
    assert len(rg.compare(graph_of([(0, 4), (2000, 4)], [(0, 300), (600, 300)]), base)) == 0


def test_mapped_paths_and_service_roads_are_not_new():
    every_way = rg.from_osm(SAMPLE_FILE, roads="paths")
    assert len(rg.compare(every_way, SAMPLE_FILE)) == 0
    with pytest.warns(rg.RoadGraphWarning, match="without some of its ways"):
        assert rg.compare(every_way, rg.sample()).added_m > 1000


def test_empty_graphs_and_frames():
    nothing, graph = rg.RoadGraph.empty(), graph_of(MAIN)
    assert len(rg.compare(nothing, graph)) == len(rg.compare(nothing, village())) == 0
    assert rg.compare(graph, nothing).added_m == 600
    with pytest.raises(rg.InputError, match="coordinate system"):
        rg.compare(graph, village())
    with pytest.raises(rg.InputError, match="do not overlap"):
        rg.compare(village(), SAMPLE_FILE)
    next_zone = rg.RoadGraph.from_lines(village().edges.to_crs(32632))
    assert rg.compare(next_zone, village().subgraph([10, 11, 12, 13, 14])).added_m == pytest.approx(100)


def test_the_command(cli, tmp_path):
    found, base, out = (tmp_path / name for name in ("found.gpkg", "base.gpkg", "new.gpkg"))
    rg.write(village(), found)
    rg.write(village().subgraph([10, 11, 12, 13, 14]), base)
    result = cli("compare", found, base, "-o", out, "--json")
    assert json.loads(result.out)["added_m"] == pytest.approx(100)
    assert rg.read(base).apply(rg.read_edits(out)).length_km == pytest.approx(village().length_km)
    assert "lacks 0 roads" in cli("compare", found, base, "--min-length", 200).out
    for refused in (["-o", base], ["-o", tmp_path / "new.shp"], ["--tolerance", 0]):
        result = cli("compare", found, base, *refused)
        assert (result.code, result.err.count("\n")) == (1, 1)


def test_a_road_needs_some_trips_and_more_make_it_surer():
    found = graph_of(*([(0, y), (300, y)] for y in (100, 200, 300)), trips=[1, 3, 30])
    edits = rg.compare(found, graph_of(MAIN))
    assert edits["trips"].tolist() == [3, 30]
    assert edits["confidence"].is_monotonic_increasing
    with pytest.warns(rg.RoadGraphWarning, match="lower min_trips"):
        assert len(rg.compare(found, graph_of(MAIN), min_trips=50)) == 0


@pytest.mark.parametrize("crs", [None, 32616, 32631])
def test_an_empty_base_map_takes_the_system_of_the_found_roads(crs):
    base, found = rg.RoadGraph.empty(crs), village()
    updated = base.apply(rg.compare(found, base, min_length_m=0))
    assert (updated.crs, updated.length_km) == (found.crs, pytest.approx(found.length_km))
