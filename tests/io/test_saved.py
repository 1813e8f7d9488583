import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import roadgraph as rg
from roadgraph.io import saved
from tests.specimens import lines, village

FORMATS = pytest.mark.parametrize("ending", ["gpkg", "parquet"])
TIMES = pd.Series(pd.date_range("2024-03-30 12:00:00.000000001", periods=6)).where(lambda t: t.index != 2)
COLUMNS = {
    "big": pd.array([2**62 + 1, None, 1, 2, 3, 4], "Int64"),
    "huge": np.full(6, 2**64 - 1, np.uint64),
    "small": np.arange(6, dtype=np.int8),
    "single": np.float32([0.1, np.nan, np.inf, -np.inf, 0, 1]),
    "half": np.float16([0.1, 1, 2, 3, 4, 5]),
    "flag": pd.array([True, None, False] * 2, "boolean"),
    "text": pd.array(["", None, "路 '\"", "=1", "[1]", "nan"], "str"),
    "TEXT": pd.array(["a", None] * 3, "string"),
    "nul": ["a\0b"] * 6,
    "objects": np.array(["a", None] * 3, object),
    "nothing": [None] * 6,
    "mixed": [1, "1", 1.5, None, np.nan, pd.NA],
    "nested": [
        (1, [2]),
        {"$": 1, 2: {3}},
        b"\xff",
        Decimal("0.10"),
        dt.date(2024, 1, 31),
        shapely.Point(1, 2),
    ],
    "scalars": [np.int16(1), np.float32(0.1), np.datetime64("2024"), dt.timedelta(1), dt.time(8), [np.inf]],
    "class": pd.Categorical(["b", "a", None] * 2, ["c", "b", "a"], ordered=True),
    "bins": pd.cut([1, 2, 3, 4, 5, 9], [0, 3, 6]),
    "naive": TIMES.array,
    "zoned": TIMES.dt.tz_localize("Europe/Lisbon").array,
    "offset": TIMES.dt.tz_localize(dt.timezone(dt.timedelta(hours=5.5))).array,
    "utc": TIMES.dt.tz_localize("UTC").dt.as_unit("s").array,
    "span": (TIMES - TIMES[0]).array,
    "month": TIMES.dt.to_period("M").array,
    "complex": np.arange(6) * 1j,
    "sparse": pd.arrays.SparseArray([0, 0, 1, 0, 0, 2]),
    "arrow": pd.array([[1], None, []] * 2, pd.ArrowDtype(pa.list_(pa.int32()))),
    "arrow_int": pd.array([1, None, 3] * 2, "int64[pyarrow]"),
    "spot": gpd.array.from_shapely([shapely.Point(1, 2), None] * 3, crs=4326),
    **dict.fromkeys(["fid", "geom", "edge_id", "node_id", "Geometry", "U", "", 7, 'a"; b'], range(6)),
}


def assert_same(found, graph):
    for ours, theirs in ((found.edges, graph.edges), (found.nodes, graph.nodes)):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
        assert ours.to_wkb().geometry.equals(theirs.to_wkb().geometry)
    assert (found.crs, found.footprint, found.meta) == (graph.crs, graph.footprint, graph.meta)


def round_trip(graph, path):
    rg.write(graph, path)
    return rg.read(path)


def kept():
    """The graph in tests/saved."""
    graph = village().assign(
        road_grade=["high", "medium", "low", "low", None, "low"],
        **{k: COLUMNS[k] for k in ("big", "class", "zoned", "nested")},
    )
    return graph.replace(
        footprint=shapely.box(499_000, 4_999_000, 501_000, 5_001_000), meta={"resolution_m": 0.5}
    )


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("saved/graph_v*")), ids=lambda path: path.name
)
def test_files_of_every_released_format_open(path):
    assert_same(rg.read(path), kept())


@FORMATS
def test_every_kind_of_column_survives(tmp_path, ending):
    edges = village().edges
    for name, values in COLUMNS.items():
        edges[name] = pd.Series(values, edges.index, getattr(values, "dtype", None))
    graph = village().replace(edges=edges)
    found = round_trip(graph, tmp_path / f"a é.{ending.upper()}")
    assert_same(found, graph)
    assert [list(map(type, found.edges[name])) for name in ("mixed", "scalars")] == [
        list(map(type, COLUMNS[name])) for name in ("mixed", "scalars")
    ]
    assert_same(round_trip(graph.subgraph([]), tmp_path / f"none.{ending}"), graph.subgraph([]))


@FORMATS
def test_every_kind_of_graph_survives(tmp_path, ending):
    graph = village()
    for odd in (
        rg.sample(),
        rg.RoadGraph.empty(),
        rg.from_lines(lines([(0, 0), (5, 5)])),
        rg.from_lines(lines([(0, 89), (5, 89)], crs=4326)),
        graph.replace(
            nodes=graph.nodes[::-1].assign(sign="stop"), edges=graph.edges[3::-1], meta={"a": (1, np.inf)}
        ),
        graph.replace(edges=graph.edges.set_geometry(graph.edges.force_3d(7))),
    ):
        assert_same(round_trip(odd, tmp_path / f"g.{ending}"), odd)


CELLS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text('a路"\0\n\ud800')
    | st.datetimes(),
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.sampled_from(["$", "value", 1]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(CELLS, min_size=6, max_size=6))
def test_any_cells_survive(tmp_path_factory, cells):
    graph = village().assign(cells=np.fromiter(cells, object))
    assert round_trip(graph, tmp_path_factory.getbasetemp() / "cells.gpkg").edges.cells.tolist() == cells


@FORMATS
def test_an_unknown_object_is_saved_as_text(tmp_path, ending):
    with pytest.warns(rg.RoadGraphWarning, match="range"):
        found = round_trip(
            village().assign(odd=np.fromiter([range(2)] * 6, object)), tmp_path / f"g.{ending}"
        )
    assert found.edges.odd[10] == "range(0, 2)"


def test_other_programs_open_the_files(tmp_path):
    rg.write(kept(), tmp_path / "g.gpkg")
    rg.write(kept(), tmp_path / "g.parquet")
    for table in (
        gpd.read_file(tmp_path / "g.gpkg", layer="edges"),
        gpd.read_parquet(tmp_path / "g.parquet"),
    ):
        assert (table.crs, table.tags[0], table.edge_id[0]) == (32633, '["x", "y"]', 10)


def test_edits_are_not_read_as_roads(tmp_path):
    lines([(0, 0), (1, 1)], crs=4326).to_file(tmp_path / "e.gpkg", layer="edits")
    with pytest.raises(rg.InputError, match="read_edits"):
        rg.read(tmp_path / "e.gpkg")


def test_other_layers_stay_and_edits_by_a_gis_are_read(tmp_path):
    path = tmp_path / "g.gpkg"
    lines([(0, 0), (1, 1)], crs=4326).to_file(path, layer="rivers")
    rg.write(rg.sample(), path)
    rg.write(village(), path)
    assert sorted(pyogrio.list_layers(path)[:, 0]) == ["edges", "nodes", "rivers"]
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("ALTER TABLE edges ADD COLUMN checked TEXT DEFAULT 'yes'")
        database.execute("DELETE FROM edges WHERE edge_id = 11")
    assert rg.read(path).edges.checked.to_dict() == dict.fromkeys([10, 12, 13, 14, 15], "yes")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("ending", ["gpkg", "parquet", "geojson", "graphml", "csv", "osm.pbf", "osm"])
def test_a_full_disk_is_an_error_and_leaves_the_earlier_file(tmp_path, ending):
    resource = pytest.importorskip("resource")
    graph, path, limits = rg.sample(), tmp_path / f"g.{ending}", resource.getrlimit(resource.RLIMIT_FSIZE)
    rg.write(graph, path)
    size = path.stat().st_size
    path.unlink()
    rg.write(village(), path)
    earlier = path.read_bytes()
    for room in (size * 2 // 3, size - 100):
        with pytest.raises(OSError, match=r"Cannot write|too large"):
            try:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
                rg.write(graph, path)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]


@FORMATS
def test_newer_and_damaged_files_are_refused(tmp_path, monkeypatch, ending):
    path = tmp_path / f"g.{ending}"
    with monkeypatch.context() as later:
        later.setattr(saved, "FORMAT_VERSION", 99)
        rg.write(village(), path)
    with pytest.raises(rg.InputError, match="format 99"):
        rg.read(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(rg.InputError, match="damaged"):
        rg.read(path)
