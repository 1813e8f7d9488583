import numpy as np
import pytest
import shapely

import roadgraph as rg
from roadgraph.core.topology import components
from tests.specimens import lines, village


def graph_of(*paths, **columns):
    return rg.RoadGraph.from_lines(lines(*paths, **columns))


def shifted(graph, x, y):
    nodes, edges = (table.set_geometry(table.translate(x, y)) for table in (graph.nodes, graph.edges))
    return graph.replace(nodes=nodes, edges=edges)


@pytest.mark.parametrize("offset", [(0, 0), (3, -4), (-6, 6)])
def test_a_town_seen_twice_is_drawn_once(offset):
    town = rg.sample()
    fused = rg.fuse({"mask": town, "tracks": shifted(town, *offset)})
    assert fused.length_km == pytest.approx(town.length_km, rel=0.002)
    assert fused.edges.length_m[fused.edges.sources == "mask,tracks"].sum() > 990 * town.length_km


def test_two_partial_views_make_the_whole():
    town, rng = rg.sample(), np.random.default_rng(0)
    lot = rng.random(len(town.edges))
    fused = rg.fuse({"a": town.subgraph(lot < 0.75), "b": shifted(town, 2, 2)})
    assert fused.length_km == pytest.approx(town.length_km, rel=0.04)
    partial, whole = (rg.score(g, town, metrics=["apls"]).apls for g in (town.subgraph(lot < 0.75), fused))
    assert whole > max(partial + 0.4, 0.8)


def test_a_short_cross_street_is_added_but_a_bulge_is_not():
    sides = [(0, 0), (400, 0)], [(0, 32), (400, 32)]
    bulge = [(0, 0), (150, 0), (180, -16), (220, -16), (250, 0), (400, 0)]
    fused = rg.fuse({"mask": graph_of(*sides), "tracks": graph_of(bulge, sides[1], [(90, 0), (90, 32)])})
    assert fused.length_km == pytest.approx(0.832)


@pytest.mark.parametrize("gap", [6, 15, 30, 80])
def test_a_second_source_closes_a_gap(gap):
    broken = graph_of([(0, 0), (200, 0)], [(200 + gap, 0), (500, 0)])
    fused = rg.fuse({"mask": broken, "tracks": graph_of([(0, 3), (500, 3)])})
    assert len(set(components(fused))) == 1
    assert fused.length_km == pytest.approx(0.5, abs=0.006)
    assert fused.edges.sources.tolist()[:2] == ["mask,tracks"] * 2


@pytest.mark.parametrize("gap", [10, 40])
def test_a_second_source_joins_an_end_to_a_side(gap):
    broken = graph_of([(0, 0), (400, 0)], [(200, gap), (200, 200)])
    fused = rg.fuse({"mask": broken, "tracks": graph_of([(0, 2), (400, 2)], [(202, 2), (202, 200)])})
    assert len(set(components(fused))) == 1
    assert fused.length_km == pytest.approx(0.6, abs=0.006)


def test_columns_of_every_source_survive_and_a_crossing_is_no_support():
    mask = graph_of([(0, 0), (400, 0)], [(200, 0), (200, 15)], width_m=[8.0, 5.0])
    tracks = graph_of([(0, 3), (400, 3)], [(0, 90), (400, 90)], trips=[7, 9], days=[[1], [2, 3]])
    edges = rg.fuse({"mask": mask, "tracks": tracks}).edges
    assert edges.sources.tolist() == ["mask,tracks", "mask,tracks", "mask", "tracks"]
    assert (edges.trips.iloc[3], edges.days.iloc[3], edges.width_m.iloc[0]) == (9, [2, 3], 8)


def test_footprints_empty_sources_and_refusals():
    a, b = (
        graph_of([(x, 0), (x + 50, 0)]).replace(footprint=shapely.box(x, -5, x + 100, 5)) for x in (0, 100)
    )
    assert rg.fuse({"a": a, "b": b}).footprint.area == 2000
    assert set(rg.fuse({"none": rg.RoadGraph.empty(), "map": village()}).edges.sources) == {"map"}
    assert rg.fuse({"none": rg.RoadGraph.empty(), "nor": rg.RoadGraph.empty()}).is_empty
    for graphs, message in (
        ([a, b], "by name"),
        ({"a,b": a}, "commas"),
        ({"a": a, "v": village()}, "coordinate"),
    ):
        with pytest.raises(rg.InputError, match=message):
            rg.fuse(graphs)


def test_graphs_from_two_continents_are_refused():
    chicago = rg.from_lines([shapely.LineString([(-87.6, 41.8), (-87.61, 41.8)])], crs=4326)
    with pytest.raises(rg.InputError, match="too far apart"):
        rg.fuse({"here": village(), "there": chicago})


def moved(graph, east, north, degrees=0.0, scale=1.0):
    middle = tuple(graph.xy.mean(axis=0))
    shapes = graph.edges.rotate(degrees, middle).scale(scale, scale, origin=middle).translate(east, north)
    return rg.from_lines(shapes, join="ends")


def street_grid(seed):
    x, y = np.random.default_rng(seed).uniform(70, 130, (2, 15)).cumsum(axis=1)
    streets = [[(at, 0), (at, y[-1])] for at in x] + [[(0, at), (x[-1], at)] for at in y]
    return rg.RoadGraph.from_lines(lines(*streets), join="crossings")


@pytest.mark.parametrize("move", [(40, -40), (-520, 270), (0, 0, 1.5), (30, 0, -0.5, 1.01)])
def test_an_offset_map_is_moved_into_place(move):
    town = rg.from_lines(rg.sample().edges.geometry)
    base = town.subgraph(town.lines.length < np.sort(town.lines.length)[-3])
    with pytest.warns(rg.RoadGraphWarning, match="'found' roads were moved"):
        fused = rg.fuse({"base": base, "found": moved(town, *move)})
    assert rg.score(fused, town, metrics="geo").geo_f1 > 0.995
    with pytest.warns(rg.RoadGraphWarning, match="found roads were moved"):
        missing = rg.compare(moved(town, *move), base)["geometry"]
    assert missing.union_all().hausdorff_distance(rg.compare(town, base)["geometry"].union_all()) < 4


def test_a_grid_that_is_offset_along_its_streets_is_moved_too():
    grid = street_grid(0)
    with pytest.warns(rg.RoadGraphWarning, match=r"moved -40 m east and \+0 m north to"):
        assert len(rg.compare(moved(grid, 40, 0), grid)) == 0
    with pytest.warns(rg.RoadGraphWarning, match="offset from the truth by 40 m"):
        rg.score(moved(grid, 40, 0), grid, metrics="buffer")


def test_a_sparse_base_map_is_enough_to_register_on():
    town = rg.from_lines(rg.sample().edges.geometry)
    main = town.subgraph(np.random.default_rng(0).random(len(town.ends)) < 0.25)
    with pytest.warns(rg.RoadGraphWarning, match=r"moved -60 m east and -30 m north"):
        rg.compare(moved(town, 60, 30), main)


def test_maps_that_fit_nowhere_are_refused_unless_taken_as_they_lie():
    town = rg.from_lines(rg.sample().edges.geometry)
    with pytest.raises(rg.InputError, match="do not line up"):
        rg.fuse({"a": town, "b": moved(town, 0, 0, degrees=50)})
    assert rg.compare(moved(town, 0, 0, degrees=50), town, register=False).added_m > 500 * town.length_km


def test_neighbouring_grids_stay_where_they_are():
    grid = street_grid(0)
    neighbour = moved(grid, np.ptp(grid.xy[:, 0]) + 30, 0)
    assert rg.fuse({"a": grid, "b": neighbour}).length_km == pytest.approx(2 * grid.length_km, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_maps_that_share_no_road_are_taken_as_they_lie(seed):
    town = rg.from_lines(rg.sample().edges.geometry)
    new = np.random.default_rng(seed).random(len(town.ends)) < 0.5
    found, base = town.subgraph(new), town.subgraph(~new)
    assert rg.compare(found, base).table.equals(rg.compare(found, base, register=False).table)
    assert rg.fuse({"a": base, "b": found}).length_km == pytest.approx(town.length_km, rel=0.05)


def test_new_roads_that_stop_short_of_the_map_are_reported():
    x = np.arange(0, 1600, 200)
    base = graph_of(*([(at, 0), (at, 1400)] for at in x), *([(0, at), (1400, at)] for at in x))
    starts = np.array([(a, b) for a in x[:-1] for b in x[:-1]]) + np.random.default_rng(0).uniform(
        20, 60, (49, 2)
    )
    found = graph_of(*([xy, xy + np.array([110, 0]), xy + np.array([110, 110])] for xy in starts))
    assert rg.compare(found, base).added_m == pytest.approx(49 * 220)


def test_new_carriageways_are_not_moved_onto_the_old():
    x = np.cumsum([0, 310, 470, 390, 530])
    old = [[(at, -200), (at, 1900)] for at in x] + [[(-200, at), (1900, at)] for at in x]
    new = shifted(graph_of(*old), 18, 18)
    # Side streets stop at the new carriageways, which therefore lie where they should.
    sides = [[(at + 18, y), (at + 120, y)] for at in x for y in x + 150]
    sides += [[(y, at + 18), (y, at + 120)] for at in x for y in x + 200]
    base = graph_of(*old, *sides)
    assert rg.compare(new, base).added_m == pytest.approx(1000 * new.length_km, rel=0.03)


def test_a_lone_new_carriageway_is_not_moved_onto_the_old():
    bend = graph_of([(0, 0), (900, 0), (1500, 700), (1500, 1500)])
    assert rg.compare(shifted(bend, 20, -25), bend).added_m == pytest.approx(1000 * bend.length_km)
