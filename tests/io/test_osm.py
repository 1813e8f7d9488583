import bz2
import socket

import numpy as np
import osmium
import osmnx
import pandas as pd
import pytest

import roadgraph as rg
from roadgraph.io import osm_ways
from roadgraph.io.formats import SAMPLE_FILE

NODES = {n: (10 + 0.001 * ((n - 1) % 4), 50 + 0.001 * ((n - 1) // 4)) for n in range(1, 13)}


def xml(*ways, nodes=NODES, ways_first=False):
    points = [f'<node id="{n}" lon="{x}" lat="{y}"/>' for n, (x, y) in nodes.items()]
    roads = [
        f'<way id="{100 + i}">'
        + "".join(f'<nd ref="{n}"/>' for n in refs)
        + "".join(f'<tag k="{k}" v="{v}"/>' for k, v in ({"highway": "residential"} | tags).items())
        + "</way>"
        for i, (refs, tags) in enumerate(ways)
    ]
    return f'<osm version="0.6">{"".join(roads + points if ways_first else points + roads)}</osm>'


@pytest.fixture
def load(tmp_path):
    def run(text, **options):
        (tmp_path / "ma rü.OSM").write_text(text, encoding="utf-8")
        return rg.from_osm(tmp_path / "ma rü.OSM", **options)

    return run


def pairs(graph):
    return list(zip(graph.edges.u, graph.edges.v, strict=True))


@pytest.mark.parametrize("ways_first", [False, True])
def test_ways_are_cut_at_shared_nodes_and_keep_their_tags(load, ways_first):
    tags = {"highway": "trunk_link", "name": "Rua 5%, a=b 路", "bridge": "yes", "layer": "1"}
    graph = load(xml(([1, 2, 3, 4], tags), ([3, 7], {}), ways_first=ways_first))
    assert pairs(graph) == [(1, 3), (3, 4), (3, 7)]
    assert graph.edges.osmid.tolist() == [100, 100, 101]
    assert graph.edges.road_grade.tolist() == ["high", "high", "low"]
    assert graph.edges.loc[0, list(tags)].to_dict() == tags
    assert graph.edges.length_m[2] == pytest.approx(111.2, abs=0.1)


@pytest.mark.parametrize(
    ("tags", "oneway", "ends"),
    [
        ({"oneway": "yes"}, True, (1, 2)),
        ({"oneway": "-1"}, True, (2, 1)),
        ({"oneway": "reversible"}, False, (1, 2)),
        ({"highway": "motorway"}, True, (1, 2)),
        ({"junction": "circular"}, True, (1, 2)),
        ({"junction": "roundabout", "oneway": "no"}, False, (1, 2)),
    ],
)
def test_directions(load, tags, oneway, ends):
    graph = load(xml(([1, 2], tags)))
    assert (graph.edges.oneway[0], pairs(graph)) == (oneway, [ends])


def test_rings_repeats_and_missing_nodes(load):
    assert pairs(load(xml(([1, 2, 6, 1], {})))) == [(1, 1)]
    assert pairs(load(xml(([1, 2, 2, 3, 7, 2], {})))) == [(1, 2), (2, 2)]
    assert pairs(load(xml(([], {}), ([5], {}), ([1, 2, 99, 3, 4], {})))) == [(1, 2), (3, 4)]


def test_new_nodes_from_an_editor_and_the_antimeridian(load):
    graph = load(xml(([-1, -2], {}), nodes={-1: (179.999, -17), -2: (-179.999, -17)}))
    assert graph.edges.length_m[0] == pytest.approx(213, abs=1)


def test_kinds_of_road_tags_and_grades(load):
    kinds = ["primary", "service", "footway", "proposed"]
    text = xml(
        *(([i + 1, i + 5], {"highway": kind, "lit": "yes", "origin": "x"}) for i, kind in enumerate(kinds)),
        ([9, 10, 11, 9], {"area": "yes"}),
    )
    counts = [
        len(load(text, roads=roads).edges) for roads in ("graded", "service", "paths", "all", ["footway"])
    ]
    assert counts == [1, 2, 3, 5, 1]
    assert load(text, tags=["lit"]).edges.lit[0] == "yes"
    assert load(text, tags="all").edges.loc[0, ["origin", "origin_tag"]].tolist() == ["osm", "x"]
    assert load(text, grades={"service": "low"}).edges.highway.tolist() == ["service"]


def test_within_cuts_roads_at_the_border(load):
    graph = load(xml(([1, 4], {})), within=(10.001, 49.9, 10.002, 50.1))
    assert graph.length_km == pytest.approx(0.0717, abs=1e-4)
    with pytest.warns(rg.RoadGraphWarning, match="no roads"):
        assert load(xml(([1, 4], {})), within=(49.9, 10.001, 50.1, 10.002)).is_empty


def test_bad_files(load):
    with pytest.raises(rg.InputError, match="OpenStreetMap"):
        load(xml(([1, 2], {}))[:-9])
    with pytest.raises(rg.InputError, match="none of their nodes"):
        load(xml(([1, 2], {}), nodes={}))
    with pytest.warns(rg.RoadGraphWarning, match="no roads"):
        assert load(xml()).is_empty


def test_compressed_xml(tmp_path):
    (tmp_path / "a.b.osm.bz2").write_bytes(bz2.compress(xml(([1, 2], {})).encode()))
    assert pairs(rg.read(tmp_path / "a.b.osm.bz2")) == [(1, 2)]


def test_blocks_with_different_tags_line_up(monkeypatch):
    whole = rg.from_osm(SAMPLE_FILE, roads="all", tags="all")
    monkeypatch.setattr(osm_ways, "_BLOCK_BYTES", 4096)
    assert rg.from_osm(SAMPLE_FILE, roads="all", tags="all").edges.equals(whole.edges)


@pytest.mark.realdata
def test_lengths_equal_those_of_osmnx(data):
    path = data / "osm/west_oakland_unfiltered.osm"
    arcs = osmnx.graph_from_xml(path, simplify=False, retain_all=True).edges(data=True)
    theirs = sum(arc["length"] for *_, arc in arcs if "highway" in arc)
    edges = rg.from_osm(path, roads="all").edges
    assert edges.length_m @ np.where(edges.oneway, 1, 2) == pytest.approx(theirs, rel=0.003)


def test_a_download_gives_the_graph_that_the_file_would(load, monkeypatch):
    ways = [([1, 2, 3, 4], {"oneway": "-1", "surface": "gravel"}), ([3, 7, 11], {"highway": "motorway"})]
    elements = [{"type": "node", "id": n, "lon": x, "lat": y} for n, (x, y) in NODES.items()]
    elements += [
        {"type": "way", "id": 100 + i, "nodes": refs, "tags": {"highway": "residential"} | tags}
        for i, (refs, tags) in enumerate(ways)
    ]
    queries, before = [], list(osmnx.settings.useful_tags_way)
    monkeypatch.setattr(socket, "socket", None)
    monkeypatch.setattr(
        osmnx._overpass,
        "_overpass_request",
        lambda data: queries.append(data["data"]) or {"elements": elements},
    )
    area = (9.999, 49.999, 10.004, 50.003)
    fetched, filed = (
        graph.edges.set_index(["u", "v"]).sort_index()
        for graph in (rg.fetch_osm(area), load(xml(*ways), within=area))
    )
    pd.testing.assert_frame_equal(fetched, filed)
    assert "motorway|trunk" in queries[0]
    assert (osmnx.settings.useful_tags_way, osmnx.settings.all_oneway) == (before, False)


@pytest.mark.parametrize("kind", ["pbf", "osm"])
def test_places_stored_on_the_ways_are_read(tmp_path, kind):
    path = tmp_path / f"placed.{kind}"
    with osmium.SimpleWriter(osmium.io.File(str(path), f"{kind},locations_on_ways=true")) as writer:
        for item in osmium.FileProcessor(SAMPLE_FILE).with_locations():
            if not item.is_node() or item.id % 2:
                writer.add(item)
    assert rg.from_osm(path).fingerprint == rg.sample().fingerprint


def test_a_file_of_changes_is_not_taken_for_a_map(load):
    changes = xml(([1, 2], {})).replace('<osm version="0.6">', '<osmChange version="0.6"><modify>')
    with pytest.raises(rg.InputError, match="history or changes"):
        load(changes.replace("</osm>", "</modify></osmChange>"))
