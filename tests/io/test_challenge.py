import collections
import contextlib
import pathlib
import pickle

import numpy as np
import pytest
from affine import Affine

import roadgraph as rg
from roadgraph.io import read_graph_pickle, read_submission, tile_id, write_graph_pickle, write_submission
from tests.specimens import tangle

BEND = {(10, 20): [(10, 80)], (10, 80): [(10, 20), (50, 80)], (50, 80): [(10, 80)], (5, 5): []}
CSV = """ImageId,WKT_Pix,length_m,travel_time_s
AOI_2_Vegas_img1,"LINESTRING (0 100, 100 100, 200 100)",62,6.2
AOI_2_Vegas_img1,"LINESTRING (100 100, 100 300)",62,3.1
AOI_2_Vegas_img2,LINESTRING EMPTY,0,0
"""


def pickled(folder, value, protocol=2):
    (folder / "tile.p").write_bytes(pickle.dumps(value, protocol))
    return folder / "tile.p"


def test_pickles_land_on_the_pixels_of_their_image(tmp_path):
    city = read_graph_pickle(pickled(tmp_path, BEND))
    assert city.edges.geometry.normalize().to_wkt().tolist() == [
        "LINESTRING (20.5 -10.5, 80.5 -10.5, 80.5 -50.5)"
    ]
    spacenet = read_graph_pickle(tmp_path / "tile.p", layout="spacenet")
    assert spacenet.edges.total_bounds.tolist() == [20.5, -390.5, 80.5, -350.5]


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("number", [int, float, np.int64, np.float32])
def test_numpy_numbers_sets_and_defaultdicts_are_data(tmp_path, protocol, number):
    links = {
        tuple(map(number, node)): {tuple(map(number, other)) for other in near} for node, near in BEND.items()
    }
    for value in (links, collections.defaultdict(set, links), collections.OrderedDict(links)):
        assert read_graph_pickle(pickled(tmp_path, value, protocol)).length_km == 0.1


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "ran",)

    with pytest.raises(rg.InputError, match="only plain data"):
        read_graph_pickle(pickled(tmp_path, {(0, 0): [Touch()]}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "value", [[1, 2], {1: [2]}, {(0, 0): [(1, 2, 3)]}, {("1", "2"): [(0, 0)]}, {(0, 0): [(np.nan, 1)]}]
)
def test_other_data_is_refused(tmp_path, value):
    with pytest.raises(rg.InputError, match=r"tile\.p"):
        read_graph_pickle(pickled(tmp_path, value))


def test_damaged_pickles_give_a_graph_or_a_clear_error(tmp_path):
    whole, rng = pickle.dumps(BEND, 4), np.random.default_rng(0)
    for cut in range(len(whole)):
        (tmp_path / "tile.p").write_bytes(whole[:cut])
        with pytest.raises(rg.InputError):
            read_graph_pickle(tmp_path / "tile.p")
        (tmp_path / "tile.p").write_bytes(whole[:cut] + bytes([rng.integers(100)]) + whole[cut + 1 :])
        with contextlib.suppress(rg.InputError):
            assert read_graph_pickle(tmp_path / "tile.p").length_km < 1


@pytest.mark.parametrize("layout", ["cityscale", "spacenet"])
def test_pickles_round_trip(tmp_path, layout):
    write_graph_pickle(
        read_graph_pickle(pickled(tmp_path, BEND), layout=layout), tmp_path / "b.p", layout=layout
    )
    again = pickle.loads((tmp_path / "b.p").read_bytes())
    assert {node: sorted(near) for node, near in again.items()} == {
        n: near for n, near in BEND.items() if near
    }
    write_graph_pickle(tangle(0, edges=10), tmp_path / "c.p", layout=layout, resolution_m=0.5)
    back = read_graph_pickle(tmp_path / "c.p", layout=layout, resolution_m=0.5)
    assert rg.score(back, tangle(0, edges=10), metrics=["apls"]).apls > 0.9999


@pytest.mark.parametrize(
    "text",
    [CSV, CSV.lower().replace("aoi_2_vegas", "AOI_2_Vegas"), "My entry\n\n" + CSV.replace("\n", "\r\n\r\n")],
)
def test_a_submission_joins_lines_at_shared_vertices(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, newline="")
    first, second = read_submission(tmp_path / "a.csv").values()
    assert (sorted(first.degree), second.is_empty) == ([1, 1, 1, 3], True)
    assert first.edges.total_bounds == pytest.approx([0, -93, 62, -31])
    assert sorted(first.edges.speed_kph) == pytest.approx([36, 36, 72])


def test_a_submission_round_trips_on_the_ground(tmp_path):
    degrees = Affine(2.7e-6, 0, -115.2, 0, -2.7e-6, 36.1)
    rg.write_mask(
        rg.Raster(np.zeros((4, 4)), degrees, 4326), tmp_path / "RGB-PanSharpen_AOI_2_Vegas_img1.tif"
    )
    (tmp_path / "a.csv").write_text(CSV.rsplit("AOI", 1)[0])
    graphs = read_submission(tmp_path / "a.csv", images=tmp_path)
    lon_lat = graphs["AOI_2_Vegas_img1"].edges.to_crs(4326).total_bounds
    assert lon_lat == pytest.approx([*degrees @ (0, 300), *degrees @ (200, 100)], abs=1e-9)
    write_submission(graphs, tmp_path / "b.csv", images=tmp_path, travel_times=True)
    again = read_submission(tmp_path / "b.csv")["AOI_2_Vegas_img1"]
    assert again.edges.total_bounds == pytest.approx([0, -93, 62, -31])
    assert sorted(again.edges.speed_kph) == pytest.approx([36, 36, 72], abs=0.01)
    with pytest.raises(rg.InputError, match="needs its tile's image"):
        write_submission(graphs, tmp_path / "c.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,wkt\na,POINT (0 0)\n", "needs the columns"),
        (CSV.replace("100 300)", "100"), "Row 2 of"),
        (CSV.replace("LINESTRING EMPTY", ""), "Row 3 of"),
    ],
)
def test_a_bad_submission_names_its_fault(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(rg.InputError, match=message):
        read_submission(tmp_path / "a.csv")


def test_an_id_cannot_become_a_formula(tmp_path):
    with pytest.raises(rg.InputError, match="not an ImageId"):
        write_submission({"=1+1": tangle(0)}, tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "tile"),
    [
        ("AOI_2_Vegas_505__gt_graph", "AOI_2_Vegas_505"),
        ("spacenetroads_AOI_5_Khartoum_img12", "AOI_5_Khartoum_12"),
        ("SN3_roads_train_AOI_3_Paris_geojson_roads_img7", "AOI_3_Paris_7"),
        ("SN5_roads_train_AOI_9_San_Juan_PS-RGB_chip30", "AOI_9_San_Juan_30"),
        ("region_179_refine_gt_graph", "179"),
        ("gt_10378780_15", "10378780_15"),
        ("roads", "roads"),
    ],
)
def test_tile_ids(name, tile):
    assert tile_id(name) == tile


def test_lines_with_equally_many_vertices_are_not_split_at_their_spaces(tmp_path):
    rows = "".join(f'{tile},"LINESTRING (0 0, 100 0)"\n' for tile in ("007", "b", "c"))
    (tmp_path / "roads.csv").write_text("ImageId,WKT_Pix\n" + rows, encoding="utf-8")
    graphs = read_submission(tmp_path / "roads.csv", resolution_m=1)
    assert {tile: graph.length_km for tile, graph in graphs.items()} == {"007": 0.1, "b": 0.1, "c": 0.1}
