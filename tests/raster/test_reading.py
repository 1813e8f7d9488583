import cv2
import numpy as np
import pyproj
import pytest
from affine import Affine

import roadgraph as rg
from roadgraph.raster.sources import open_dataset

ROAD = np.zeros((120, 200), bool)
ROAD[56:64], ROAD[60:, 96:104] = True, True
PLACE = Affine(1, 0, 500_000, 0, -1, 5_000_000)


def geotiff(path, values, transform=PLACE, crs=32633, palette=None, **options):
    bands = values.reshape(-1, *values.shape[-2:])
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    crs = crs and pyproj.CRS(crs).to_wkt()
    with open_dataset(path, "w", dtype=bands.dtype, transform=transform, crs=crs, **size, **options) as file:
        file.write(bands)
        if palette:
            file.write_colormap(1, palette)
    return path


def lengths(graph):
    return np.sort(graph.lines.length).round(1).tolist()


CLEAN = lengths(rg.from_mask(ROAD, resolution_m=1))
SPELLINGS = {
    "0/1": ROAD.astype(np.uint8),
    "0/255": ROAD * np.uint8(255),
    "0/150": ROAD * np.uint8(150),
    "0/100": ROAD * np.int32(100),
    "16-bit": np.where(ROAD, 60_000, 300).astype(np.uint16),
    "probability": np.where(ROAD, 0.9, 0.05).astype(np.float32),
    "float 0/255": ROAD * 255.0,
    "NaN background": np.where(ROAD, 1, np.nan),
    "white RGB": np.stack([ROAD * np.uint8(255)] * 3),
    "dark red RGB": np.stack([ROAD * np.uint8(128), ROAD * np.uint8(0), ROAD * np.uint8(0)]),
    "clear background": np.stack([ROAD * np.uint8(255)] * 4),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_graph(tmp_path, name):
    values = SPELLINGS[name]
    for mask in (values, geotiff(tmp_path / "straße 1.TIF", values)):
        graph = rg.from_mask(mask, resolution_m=1)
        assert lengths(graph) == CLEAN
        assert graph.footprint.area == 24_000
        assert graph.edges.support.min() > 0.89


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp"])
def test_pictures_need_a_resolution(tmp_path, suffix):
    path = tmp_path / f"mask{suffix}"
    cv2.imwrite(str(path), ROAD * np.uint8(255))
    graph = rg.from_mask(path, resolution_m=1)
    assert (lengths(graph), graph.crs) == (CLEAN, None)
    with pytest.raises(rg.InputError, match="resolution_m"):
        rg.from_mask(path)


@pytest.mark.parametrize("colours", [[(0, 0, 0), (255, 0, 0)], [(255, 255, 255), (0, 0, 0)]])
def test_a_palette_decides_what_is_bright(tmp_path, colours):
    values = (ROAD if colours[0] == (0, 0, 0) else ~ROAD).astype(np.uint8)
    assert (
        lengths(rg.from_mask(geotiff(tmp_path / "m.tif", values, palette=dict(enumerate(colours))))) == CLEAN
    )


def test_no_data_narrows_the_footprint_unless_it_is_the_background(tmp_path):
    assert rg.from_mask(geotiff(tmp_path / "a.tif", ROAD.astype(np.uint8), nodata=0)).footprint.area == 24_000
    values = ROAD.astype(np.uint8)
    values[:, :50] = 255
    graph = rg.from_mask(geotiff(tmp_path / "b.tif", values, nodata=255))
    assert graph.footprint.area == 18_000
    assert graph.xy[:, 0].min() == 500_050


def test_class_numbers_need_a_scale():
    classes = ROAD * np.where(np.arange(200) < 50, 1, 3).astype(np.uint8)
    with pytest.warns(rg.RoadGraphWarning, match="full_scale"):
        assert rg.from_mask(classes, resolution_m=1).is_empty
    assert lengths(rg.from_mask(classes, resolution_m=1, full_scale=1)) == CLEAN


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (Affine(1, 0, 500_000, 0, 1, 5_000_000), 32633),  # South up.
        (PLACE @ Affine.rotation(30), 32633),
        (Affine(3.2808333, 0, 1e6, 0, -3.2808333, 2e5), 2263),  # Feet.
        (Affine(1.995, 0, 1e6, 0, -1.998, 8_399_738), 3857),  # At 60 degrees north.
        (Affine(1 / 55_800, 0, 179.999, 0, -1 / 111_412, 60), 4326),  # Over the antimeridian.
    ],
)
def test_any_grid_gives_true_metres(tmp_path, transform, crs):
    path = geotiff(tmp_path / "m.tif", ROAD.astype(np.uint8), transform, crs)
    graph = rg.from_mask(path)
    assert lengths(graph) == pytest.approx(CLEAN, rel=0.01)
    assert graph.edges.width_m.tolist() == pytest.approx([8] * 3, rel=0.01)
    assert rg.open_mask(path).sample(graph.xy[graph.degree == 3]).tolist() == [1]
    assert (rg.to_mask(graph, like=path).values != ROAD).mean() < 0.01


def test_oblong_pixels_give_true_widths():
    graph = rg.from_mask(ROAD, transform=Affine.scale(0.5, -1))
    assert sorted(graph.edges.width_m) == [4, 8, 8]


def test_a_folder_is_one_scene_and_its_gaps_are_outside_the_footprint(tmp_path):
    for name, (top, left) in {"a": (0, 0), "b": (0, 100), "c": (70, 100)}.items():
        piece = ROAD[top : top + 70, left : left + 100].astype(np.uint8)
        geotiff(tmp_path / f"{name}.tif", piece, PLACE @ Affine.translation(left, top), nodata=0)
    graph = rg.from_mask(tmp_path)
    assert sorted(graph.degree) == [1, 1, 1, 3]
    assert graph.footprint.area == 19_000
    geotiff(tmp_path / "d.tif", ROAD.astype(np.uint8), PLACE @ Affine.scale(2))
    with pytest.raises(rg.InputError, match=r"d\.tif differs"):
        rg.from_mask(tmp_path)


@pytest.mark.parametrize("crs", [None, 32633])
def test_written_evidence_reads_back(tmp_path, crs):
    values = np.where(ROAD, 0.3, 0.0)
    values[:20, :20] = np.nan
    raster = rg.Raster(values, PLACE, crs)
    rg.write_mask(raster, tmp_path / "m.tif", tiling=rg.Tiling(size=64))
    again = rg.open_mask(tmp_path / "m.tif").load()
    assert np.array_equal(again.levels, raster.levels)
    assert np.array_equal(again.valid, raster.valid)
    assert (again.transform, again.crs) == (PLACE, raster.crs)
    assert [path.name for path in tmp_path.iterdir()] == ["m.tif"]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.where(ROAD, 4.0, -6.0), "sigmoid"),
        (np.random.default_rng(0).integers(40, 200, (50, 50, 3), np.uint8), "photograph"),
        (np.where(np.arange(200) < 20, 255, ROAD).astype(np.uint8), "unlabelled"),
        (np.where(np.arange(200) < 90, np.nan, ~ROAD), "inverted"),
        (np.zeros((2, 50, 50)), "road band"),
        (np.zeros(5), "shape"),
        (np.array([["a"]]), "numbers"),
        (__file__, "as a raster"),
        ("https://localhost/mask.tif", "does not exist"),
    ],
)
def test_what_is_not_a_mask_is_named(mask, message):
    with pytest.raises(rg.InputError, match=message):
        rg.from_mask(mask, resolution_m=1)


def test_a_raster_past_the_limit_is_refused_unread(tmp_path):
    (tmp_path / "huge.vrt").write_text(
        '<VRTDataset rasterXSize="2000000" rasterYSize="2000000"><VRTRasterBand band="1"/></VRTDataset>'
    )
    with pytest.raises(rg.InputError, match="more than"):
        rg.from_mask(tmp_path / "huge.vrt", resolution_m=1)


def test_a_full_disk_is_an_error_and_leaves_the_earlier_file(tmp_path):
    resource = pytest.importorskip("resource")
    values, path = np.random.default_rng(0).random((300, 300)), tmp_path / "m.tif"
    raster, limits = rg.Raster(values, PLACE, valid=values > 0.1), resource.getrlimit(resource.RLIMIT_FSIZE)
    rg.write_mask(raster, path)
    earlier = path.read_bytes()
    for room in (0, 100, len(earlier) // 2, len(earlier) - 5000, len(earlier) - 10):
        with pytest.raises(OSError, match="Cannot write"):
            try:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
                rg.write_mask(raster, path)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]


def test_a_truncated_png_is_refused(tmp_path):
    whole = cv2.imencode(".png", np.random.default_rng(0).integers(0, 256, (99, 99), np.uint8))[1].tobytes()
    (tmp_path / "m.png").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(rg.InputError, match="Cannot read"):
        rg.from_mask(tmp_path / "m.png", resolution_m=1)


def test_pixels_in_degrees_need_their_system():
    with pytest.raises(rg.InputError, match="degrees"):
        rg.from_mask(ROAD, transform=Affine(1e-5, 0, 8, 0, -1e-5, 47))


def halves(folder, values, **options):
    for left in (0, 100):
        geotiff(
            folder / f"{left}.tif",
            values[:, left : left + 100],
            PLACE @ Affine.translation(left, 0),
            **options,
        )
    return folder


def test_a_folder_keeps_its_palette(tmp_path):
    folder = halves(tmp_path, (~ROAD).astype(np.uint8), palette={0: (255, 255, 255), 1: (0, 0, 0)})
    assert lengths(rg.from_mask(folder, tiling=rg.Tiling(32))) == CLEAN


def test_a_declared_scale_gives_the_probabilities(tmp_path):
    halves(tmp_path, np.where(ROAD, 8000, 400).astype(np.uint16))
    for file in tmp_path.iterdir():
        with open_dataset(file, "r+") as dataset:
            dataset.scales = [1e-4]
    for mask in (tmp_path, tmp_path / "0.tif"):
        assert np.unique(rg.open_mask(mask).load().values) == pytest.approx([0.04, 0.8], abs=0.003)


def test_an_older_rasters_side_file_does_not_move_the_new_one(tmp_path):
    path = geotiff(tmp_path / "m.tif", ROAD.astype(np.uint8), crs=32610, profile="BASELINE")
    assert (tmp_path / "m.tif.aux.xml").exists()
    rg.write_mask(rg.Raster(ROAD, PLACE, 32633), path)
    assert rg.open_mask(path).crs.to_epsg() == 32633


@pytest.mark.parametrize("crs", [3857, 4326])
def test_widths_are_true_far_from_the_middle_of_a_tall_raster(crs):
    mask = np.zeros((40_000, 80), bool)
    mask[10:110, 36:44] = mask[-110:-10, 36:44] = True
    place = Affine(20, 0, 0, 0, -20, 9e6) if crs == 3857 else Affine(2e-4, 0, 0, 0, -1e-4, 63)
    edges = rg.from_mask(mask, transform=place, crs=crs).edges
    latitude = np.radians(edges.centroid.to_crs(4326).y.to_numpy())
    pixel_m = (20 if crs == 3857 else 2e-4 * 111_320) * np.cos(latitude)
    assert edges.width_m.to_numpy() == pytest.approx(8 * pixel_m, rel=0.01)


def test_stray_no_data_pixels_leave_the_footprint_whole():
    graph = rg.from_mask(
        np.where(np.random.default_rng(0).random(ROAD.shape) < 0.01, np.nan, ROAD), resolution_m=1
    )
    assert graph.footprint.area == ROAD.size
    assert lengths(graph) == pytest.approx(CLEAN, abs=1)


def test_only_a_guessed_scale_is_blamed_for_an_empty_result(tmp_path):
    with pytest.warns(rg.RoadGraphWarning, match="full_scale"):
        rg.from_mask(np.where(ROAD, 3, np.eye(*ROAD.shape)).astype(np.uint8), resolution_m=1)
    rg.write_mask(rg.Raster(ROAD * 0.1, PLACE, 32633), tmp_path / "faint.tif")
    with pytest.warns(rg.RoadGraphWarning, match=r"probability of 0\.5\.$"):
        rg.from_mask(tmp_path / "faint.tif")
