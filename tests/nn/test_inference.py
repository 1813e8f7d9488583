import dataclasses
import pickle

import numpy as np
import pytest
import shapely
import torch
from affine import Affine

import roadgraph as rg
from roadgraph.nn import Architecture, ForceNet, Segmenter, image_evidence, inference, load_segmenter, segment
from roadgraph.raster.evidence import Window, tile_grid
from tests.aerial import TINY, photograph, streets

ROAD = streets(240, 360)
PHOTO = photograph(ROAD)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(inference, "MAX_TILE", 112)


@pytest.fixture(scope="module")
def local():
    """A network that sees no farther than the rim of a tile, so that tiling must change nothing."""
    torch.manual_seed(0)
    network = ForceNet(Architecture(**TINY, decoder_convolutions=1, fde=False, pmse=False)).eval()
    network.levels[0].reduce[0].weight.data.zero_()
    network.head.weight.data *= 30
    network.head.bias.data.zero_()
    return Segmenter(network, 1.0, False)


def test_the_shipped_model_finds_a_street_grid_where_it_lies():
    place = Affine(1, 0, 500_000, 0, -1, 4_000_000)
    graph = rg.from_image(PHOTO, transform=place, crs=32650)
    crossings = shapely.multipoints(graph.xy[graph.degree == 4])
    expected = shapely.multipoints([place @ (x + 60.5, y + 60.5) for x in (0, 120, 240) for y in (0, 120)])
    assert shapely.hausdorff_distance(crossings, expected) < 2
    assert graph.length_km == pytest.approx(1.44, rel=0.02)
    assert "width_m" not in graph.edges
    assert set(graph.edges.origin) == {"image"}


def test_a_model_of_the_surface_reports_widths():
    model = dataclasses.replace(load_segmenter(), measures_width=True)
    assert rg.from_image(PHOTO, resolution_m=1, model=model).edges.width_m.median() == pytest.approx(7, abs=2)


def test_finer_imagery_is_brought_to_the_models_resolution():
    found = segment(PHOTO.repeat(3, 0).repeat(3, 1), resolution_m=1 / 3)
    assert np.abs(found.values - segment(PHOTO, resolution_m=1).values).max() < 0.02


def test_blending_leaves_no_seam(local, monkeypatch):
    expected = segment(PHOTO, resolution_m=1, model=local).levels.astype(int)
    monkeypatch.setattr(inference, "MAX_TILE", 112)
    tiled = segment(PHOTO, resolution_m=1, model=local).levels
    assert expected.std() > 10
    assert np.abs(tiled - expected)[:-12, :-12].max() <= 4


@pytest.mark.parametrize("length", [1, 48, 49, 816, 817, 1500, 7777, 100_003])
def test_the_weights_of_tiles_sum_to_one(length):
    axis = inference._Axis.covering(length, 16)
    total = np.zeros(axis.start(axis.number - 1) + axis.size)
    for index in axis.crossing(0, length):
        total[axis.start(index) :][: axis.size] += axis.weights(index)
    assert total[:length] == pytest.approx(np.ones(length))
    assert axis.size % 16 == 0


@pytest.mark.usefixtures("small_tiles")
def test_pixels_do_not_depend_on_windows_or_workers(monkeypatch):
    torch.manual_seed(0)
    options = {"resolution_m": 0.8, "model": Segmenter(ForceNet(Architecture(**TINY)).eval(), 1.0, False)}
    options["model"].network.head.bias.data.zero_()
    expected = image_evidence(PHOTO, **options).load().levels
    assert np.array_equal(segment(PHOTO, tiling=rg.Tiling(size=50, workers=3), **options).levels, expected)
    monkeypatch.setattr(inference, "_KEPT_TILES", 2)
    evidence = image_evidence(PHOTO, **options)
    for window in [Window(63, 64, 64, 65), *tile_grid(evidence.shape, 101, 157)]:
        sent = pickle.loads(pickle.dumps(evidence.near(window)))
        assert np.array_equal(sent.read(window).levels, expected[window.slices])
        assert len(sent._kept) <= 2


def test_eight_views_make_the_result_turn_with_the_image(local):
    square = PHOTO[:96, :96]
    turned = segment(np.rot90(square), resolution_m=1, model=local, views=8).values
    found = segment(square, resolution_m=1, model=local, views=8).values
    assert np.abs(turned - np.rot90(found)).max() < 0.01


@pytest.mark.parametrize("fill", [0, 255])
def test_a_border_grows_no_road_and_leaves_the_footprint(fill):
    photo = photograph(np.zeros((200, 200), bool))
    photo[np.tri(200, dtype=bool)] = fill
    with pytest.warns(rg.RoadGraphWarning, match="No roads"):
        graph = rg.from_image(photo, resolution_m=1)
    assert graph.is_empty
    assert graph.footprint.area == pytest.approx(20_000, rel=0.05)


def test_probabilities_are_written_in_place(tmp_path):
    found = segment(PHOTO, transform=Affine(1e-5, 0, 8, 0, -1e-5, 30), crs=4326, output=tmp_path / "p.tif")
    saved = rg.open_mask(tmp_path / "p.tif").load()
    assert np.array_equal(saved.levels, found.levels)
    assert (saved.transform, saved.crs) == (found.transform, found.crs)
    with pytest.raises(rg.InputError, match="also an input"):
        segment(tmp_path / "p.tif", output=tmp_path / "p.tif")


def test_the_identity_covers_image_model_and_settings(local):
    changes = [{}, {"views": 2}, {"model": local}, {"bands": (3, 2, 1)}, {"resolution_m": 0.9}]
    changes.append({"image": PHOTO[::-1]})
    names = [image_evidence(**{"image": PHOTO, "resolution_m": 1} | one).identity() for one in [{}, *changes]]
    assert names[0] == names[1]
    assert len(set(names)) == len(changes)


def test_coarse_imagery_and_bad_options_are_named():
    with pytest.warns(rg.RoadGraphWarning, match="narrow roads"):
        image_evidence(PHOTO, resolution_m=3)
    for options, message in (
        ({"resolution_m": 10}, "finer imagery"),
        ({"device": "abacus"}, "Unknown device"),
        ({"device": "cuda:99"}, "not available"),
        ({"views": 0}, "from 1 to 8"),
    ):
        with pytest.raises(rg.InputError, match=message):
            image_evidence(PHOTO, **{"resolution_m": 1} | options)


def test_float32_agrees_with_the_default_precision(monkeypatch):
    default = segment(PHOTO, resolution_m=1, device="cpu").values
    monkeypatch.setattr(inference, "mixed_precision", lambda _: torch.autocast("cpu", enabled=False))
    assert np.abs(segment(PHOTO, resolution_m=1, device="cpu").values - default).mean() < 0.005


@pytest.mark.usefixtures("small_tiles")
def test_batches_give_the_pixels_of_single_tiles(local, monkeypatch):
    single = segment(PHOTO, resolution_m=1, model=local, device="cpu").values
    monkeypatch.setattr(inference._runner(local, torch.device("cpu")), "batch", 4)
    assert np.abs(segment(PHOTO, resolution_m=1, model=local, device="cpu").values - single).max() < 0.02


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.usefixtures("small_tiles")
def test_cuda_agrees_with_the_cpu():
    cpu, gpu = (segment(PHOTO, resolution_m=1, device=device).values for device in ("cpu", "cuda"))
    assert np.abs(cpu - gpu).mean() < 0.005


@pytest.mark.realdata
def test_a_real_scene(data):
    scene = data / "imagery" / "massachusetts" / "test"
    found = segment(scene / "valid01_sat.jpg", resolution_m=1)
    assert rg.metrics.score_masks(found, scene / "valid01_mask.png").iou > 0.62


def test_any_number_of_workers_gives_the_same_bits_and_leaves_torch_alone():
    photo, threads, found = photograph(streets(64, 1700)), torch.get_num_threads(), []
    for count in (1, 3):
        with rg.workers(count):
            found.append(segment(photo, resolution_m=1).values)
    assert np.array_equal(*found)
    assert torch.get_num_threads() == threads
