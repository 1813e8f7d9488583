import pickle

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer
from rasterio.enums import ColorInterp

from roadgraph import InputError, RoadGraphWarning
from roadgraph.raster.evidence import Window
from roadgraph.raster.imagery import open_image
from roadgraph.raster.sources import open_dataset

PHOTO = np.random.default_rng(0).integers(10, 240, (3, 70, 90), np.uint8)
UTM = Affine(1, 0, 500_000, 0, -1, 4_000_000)


def save(path, bands, transform=UTM, crs=32650, colours=None, names=None, **profile):
    count, height, width = bands.shape
    size = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with open_dataset(path, "w", transform=transform, crs=crs, **size, **profile) as file:
        if colours:
            file.colorinterp = [ColorInterp[colour] for colour in colours.split()]
        if names:
            file.descriptions = names
        file.write(bands)
    return path


def whole(image, **options):
    opened = open_image(image, **options)
    rgb, valid = opened.read(opened.whole)
    return np.moveaxis(rgb, 2, 0), valid


@pytest.mark.parametrize(
    ("bands", "tags"),
    [
        (PHOTO, {}),
        (PHOTO.astype(np.int16), {}),
        (PHOTO.astype(np.uint16) * 257, {}),
        (PHOTO / np.float32(255), {}),
        (PHOTO[::-1], {"colours": "blue green red"}),
        (PHOTO[[2, 1, 0, 0, 1]], {"names": ["Blue", "Green", "RED", "NIR", "SWIR"]}),
        (np.vstack([PHOTO, PHOTO[:1]]), {"colours": "red green blue undefined"}),
        (np.vstack([PHOTO, PHOTO[:1]]), {"colours": "red green blue alpha"}),
    ],
)
def test_one_picture_reads_the_same_however_it_is_stored(tmp_path, bands, tags):
    rgb, valid = whole(save(tmp_path / "vue aérienne.tif", bands, **tags))
    assert np.array_equal(rgb, PHOTO)
    assert valid.all()


def test_arrays_have_their_bands_first_or_last():
    for array in (PHOTO, PHOTO.transpose(1, 2, 0), np.asfortranarray(PHOTO)):
        assert np.array_equal(whole(array, resolution_m=1)[0], PHOTO)
    assert np.array_equal(whole(PHOTO[0], resolution_m=1)[0], PHOTO[[0, 0, 0]])
    assert np.array_equal(whole(PHOTO, resolution_m=1, bands=(3, 2, 1))[0], PHOTO[::-1])


def test_a_palette_is_expanded(tmp_path):
    path = save(tmp_path / "a.tif", PHOTO[:1])
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {i: (i, 255 - i, 7, 255) for i in range(256)})
    assert np.array_equal(whole(path)[0], [PHOTO[0], 255 - PHOTO[0], np.full_like(PHOTO[0], 7)])


@pytest.mark.parametrize(
    ("dtype", "fill", "tagged"),
    [
        ("uint8", 0, False),
        ("uint8", 255, False),
        ("uint8", 0, True),
        ("uint16", 0, False),
        ("uint16", 65535, False),
        ("int16", -9999, True),
        ("int16", -9999, False),
        ("float32", np.nan, False),
        ("float32", -3.4e38, False),
    ],
)
def test_a_border_is_no_data_and_leaves_the_tones_alone(tmp_path, dtype, fill, tagged):
    ground = PHOTO.astype(dtype) * (1 if dtype == "uint8" else 7)
    bands = np.pad(ground, ((0, 0), (0, 0), (0, 40)), constant_values=fill)
    rgb, valid = whole(save(tmp_path / "a.tif", bands, nodata=fill if tagged else None))
    assert valid[:, :90].all()
    assert not valid[:, 90:].any()
    assert np.abs(rgb[..., :90] - whole(ground, resolution_m=1)[0].astype(int)).max() <= 3


def test_transparent_and_masked_pixels_are_no_data(tmp_path):
    opaque = PHOTO[0] > 100
    rgba = np.vstack([PHOTO, opaque[None] * np.uint8(255)])
    masked = np.ma.array(PHOTO, mask=[~opaque] * 3)
    for image in (save(tmp_path / "a.png", rgba, None, None), rgba, masked):
        assert np.array_equal(whole(image, resolution_m=1)[1], opaque)


def test_dark_ground_is_not_a_border():
    counts = PHOTO.astype(np.uint16) * 7
    counts = np.tile(counts, (1, 8, 8))
    counts[:, :30, :30] = [[[30]], [[31]], [[32]]]
    assert whole(counts, resolution_m=1)[1].all()


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (32650, Affine(0.3, 0, 500_000, 0, -0.3, 4_000_000)),
        (32650, Affine(0.1, 0, 500_000, 0, -0.1, 4_000_000)),
        (32650, Affine(2, 0, 500_000, 0, 2, 4_000_000)),
        (32650, Affine.translation(500_000, 4_000_000) @ Affine.rotation(33) @ Affine.scale(0.5, -0.5)),
        (4326, Affine(5e-6, 0, 24.9, 0, -5e-6, 69.6)),
        (4326, Affine(5e-6, 0, 179.9996, 0, -5e-6, -17)),
        (3857, Affine(1.2, 0, 2_770_000, 0, -1.2, 8_440_000)),
        (2249, Affine(2, 0, 775_000, 0, -2, 2_955_000)),
    ],
    ids=["fine", "drone", "south-up", "rotated", "far north", "antimeridian", "mercator", "feet"],
)
def test_a_spot_stays_where_it_is_on_the_ground(tmp_path, crs, transform):
    bands = np.full((3, 200, 260), 90, np.uint8)
    bands[:, 50:62, 180:192] = 220
    image = open_image(save(tmp_path / "a.tif", bands, transform, crs), pixel_m=1)
    weight = image.read(image.whole)[0][..., 0] - 90.0
    row, column = ((np.indices(image.shape) + 0.5) * weight).sum(axis=(1, 2)) / weight.sum()
    expected = Transformer.from_crs(crs, image.crs, always_xy=True).transform(*(transform @ (186, 56)))
    assert image.transform @ (column, row) == pytest.approx(expected, abs=0.15)
    assert weight.sum() / 130 == pytest.approx((12 * image.source_m) ** 2, rel=0.05)
    assert image.read(image.whole)[1].sum() == pytest.approx(200 * 260 * image.source_m**2, rel=0.03)


def test_a_window_may_overhang():
    image = open_image(PHOTO, resolution_m=1)
    rgb, valid = image.read(Window(-5, 80, 10, 100))
    assert np.array_equal(rgb[5:, :10], PHOTO[:, :10, 80:].transpose(1, 2, 0))
    assert valid.sum() == 100
    assert not image.read(Window(500, 500, 510, 510))[1].any()


@pytest.mark.parametrize(("name", "layout"), [("a.tif", {}), ("a.tif", {"tiled": True}), ("a.png", {})])
def test_windows_of_any_layout_equal_the_array(tmp_path, name, layout):
    bands = np.tile(PHOTO, (1, 16, 4))
    image = pickle.loads(pickle.dumps(open_image(save(tmp_path / name, bands, **layout))))
    for window in (Window(100, 30, 400, 300), Window(153, 0, 231, 9), Window(1000, 200, 1120, 360)):
        assert np.array_equal(image.read(window)[0], bands.transpose(1, 2, 0)[window.slices])


def test_a_folder_of_tiles_is_one_image(tmp_path):
    save(tmp_path / "west.tif", PHOTO[..., :40])
    save(tmp_path / "east.tif", PHOTO[:, :30, 40:], UTM @ Affine.translation(40, 0))
    rgb, valid = whole(tmp_path)
    assert np.array_equal(rgb[:, valid], PHOTO[:, valid])
    assert valid.sum() == 70 * 40 + 30 * 50


@pytest.mark.parametrize("name", ["a.tif", "a.jpg", "a.png"])
def test_a_truncated_file_is_an_error(tmp_path, name):
    path = save(tmp_path / name, PHOTO, None, None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="Cannot read"):
        whole(path, resolution_m=1)


def test_a_worker_gets_only_its_part_of_an_array():
    image = open_image(np.tile(PHOTO, (1, 12, 12)), resolution_m=0.7, pixel_m=1)
    window = Window(300, 200, 340, 260)
    sent = pickle.dumps(image.near(window))
    assert len(sent) < PHOTO.size * 144 / 10
    assert np.array_equal(pickle.loads(sent).read(window)[0], image.read(window)[0])


def test_unnamed_bands_are_pointed_out(tmp_path):
    with pytest.warns(RoadGraphWarning, match="--bands 3,2,1"):
        open_image(save(tmp_path / "four.tif", PHOTO[[0, 1, 2, 0]].astype(np.uint16)))
    eight = save(tmp_path / "eight.tif", PHOTO[[0, 2, 1, 0, 0, 0, 0, 0]].astype(np.uint16))
    with pytest.raises(InputError, match="8 bands"):
        open_image(eight)
    assert np.array_equal(whole(eight, bands=(5, 3, 2))[0], PHOTO)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (PHOTO, {}, "resolution_m"),
        (PHOTO, {"resolution_m": -1}, "above 0"),
        (PHOTO, {"resolution_m": 1, "bands": (0, 1, 2)}, "from 1 to 3"),
        (PHOTO, {"resolution_m": 1e5, "pixel_m": 1}, "check its resolution"),
        (PHOTO[0, 0], {"resolution_m": 1}, "rows, columns"),
        ("absent.tif", {}, "does not exist"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(InputError, match=message):
        open_image(image, **options)


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore:.*four bands")
@pytest.mark.parametrize(
    ("pattern", "metres", "covered"),
    [("RGB-Pan*", 0.244, 0.98), ("ms2*", 1, 0.68), ("SN7*13_clipped*", 3.76, 0.98), ("*uint8*", 3.76, 0.75)],
)
def test_real_files_look_like_photographs(data, pattern, metres, covered):
    image = open_image(next((data / "formats" / "rasters").glob(pattern)))
    rgb, valid = image.read(image.whole)
    assert image.source_m == pytest.approx(metres, rel=0.01)
    assert valid.mean() == pytest.approx(covered, abs=0.02)
    assert 40 < rgb[valid].mean() < 130


def test_haze_and_gains_that_differ_by_band_leave_no_cast():
    plain = PHOTO.astype(np.uint16) * 7
    hazy = plain * np.uint16([[[1]], [[3]], [[2]]]) + np.uint16([[[250]], [[450]], [[750]]])
    assert np.abs(whole(hazy, resolution_m=1)[0] - whole(plain, resolution_m=1)[0].astype(int)).max() <= 1


def test_a_folder_of_paletted_files_reads_as_one_file(tmp_path):
    for left in (0, 50):
        place = Affine(1, 0, 500_000 + left, 0, -1, 4_000_000)
        path = save(tmp_path / f"{left}.tif", PHOTO[:1, :, left : left + 50], place, 32650)
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, {i: (i, 255 - i, 7, 255) for i in range(256)})
    image = open_image(tmp_path)
    assert np.array_equal(image.near(image.whole).read(image.whole)[0][..., 1], 255 - PHOTO[0])


def test_a_hazy_8_bit_image_is_cleared_and_open_water_is_not():
    hazy = PHOTO // 2 + np.uint8([[[20]], [[45]], [[80]]])
    for stored in (hazy, hazy / 255):
        assert np.ptp(whole(stored, resolution_m=1)[0].mean(axis=(1, 2))) < 5
    water = PHOTO // 20 + np.uint8([[[20]], [[45]], [[80]]])
    assert np.array_equal(whole(water, resolution_m=1)[0], water)


def test_a_resolution_in_degrees_is_refused():
    with pytest.raises(InputError, match="must be degrees"):
        open_image(PHOTO, resolution_m=5e-6, pixel_m=1)
