import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine

import roadgraph as rg
from roadgraph.io.formats import SAMPLE_FILE
from roadgraph.nn import read_training_set
from roadgraph.nn.layouts import find_pairs
from tests.aerial import photograph, streets

ROAD = streets(100, 130)
PHOTO = photograph(ROAD)
PLACE = {"transform": Affine(1, 0, 500_000, 0, -1, 4_000_000), "crs": 32650}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/104_sat.jpg", "{}/104_mask.png"),
        ("tiff/{}/10078660_15.tiff", "tiff/{}_labels/10078660_15.tif"),
        ("{}/sat/10078660_15.tiff", "{}/map/10078660_15.tif"),
        ("{}/images/am100001_sat.jpg", "{}/gt/am100001_mask.png"),
        ("{}/Image/7.TIF", "{}/Label/7.tif"),
        ("images/{}/7.tif", "masks/{}/7.png"),
        ("{}/images/img_007.png", "{}/masks/mask_007.png"),
        ("{}Images/image7.png", "{}Labels/label7.png"),
        ("city_map/{}/images/7.png", "city_map/{}/ground truth/7.png"),
        ("img_dir/{}/Köln 7.png", "ann_dir/{}/Köln 7.png"),
        ("{}/input/img-7.png", "{}/output/img-7.png"),
    ],
    ids=["DeepGlobe", "Massachusetts", "Mnih", "CHN6-CUG", "SYSU-HiRoads", "by role", *"abcde"],
)
def test_layouts_are_paired_and_test_folders_left_alone(tmp_path, image, mask):
    touch(tmp_path, *(name.format(part) for name in (image, mask) for part in ("train", "val", "test")))
    touch(tmp_path, "README.txt", "train/._104_sat.jpg")
    pairs = {(pair.image, pair.mask, pair.held_out) for pair in find_pairs(tmp_path)}
    assert pairs == {
        (tmp_path / image.format(part), tmp_path / mask.format(part), part == "val")
        for part in ("train", "val")
    }


def test_files_without_a_partner_are_counted(tmp_path):
    touch(tmp_path, "train/1_sat.jpg", "valid/3_sat.jpg")
    with pytest.raises(rg.InputError, match="no image with a mask"):
        find_pairs(tmp_path)
    touch(tmp_path, "train/1_mask.png", "train/2_sat.jpg")
    with pytest.warns(rg.RoadGraphWarning, match=r"2 files.*2_sat"):
        assert len(find_pairs(tmp_path)) == 1
    touch(tmp_path, "train/1_mask.tif")
    with pytest.raises(rg.InputError, match="same tile"):
        find_pairs(tmp_path)


def test_linked_folders_are_followed_once(tmp_path):
    touch(tmp_path, "disk/a/1.png", "disk/b/1.png", "set/README")
    for name, target in {"images": "disk/a", "masks": "disk/b", "again": "set"}.items():
        (tmp_path / "set" / name).symlink_to(tmp_path / target)
    assert [pair.mask for pair in find_pairs(tmp_path / "set")] == [tmp_path / "set/masks/1.png"]


def test_tiles_of_one_scene_are_held_out_together(tmp_path):
    for scene in range(6):
        for tile in ("y0_x0", "y0_x494"):
            cv2.imwrite(str(tmp_path / f"{scene}_{tile}_sat.png"), np.full_like(PHOTO, 100 + scene))
            cv2.imwrite(str(tmp_path / f"{scene}_{tile}_mask.png"), ROAD * np.uint8(255))
    data = read_training_set(tmp_path, resolution_m=1)
    assert [sample.image.max() for sample in data.held_out] == [104, 104]
    assert {sample.image.max() for sample in data.samples} == {100, 101, 102, 103, 105}


GRADED = ROAD * (1 + np.arange(130) // 50).astype(np.uint8)
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255], [255, 255, 0]], np.uint8)


@pytest.mark.parametrize(
    "mask",
    [
        ROAD * np.uint8(1),
        GRADED,
        GRADED * 85,
        COLOURS[GRADED],
        ROAD * (30 + np.arange(130, dtype=np.uint8) // 2),
    ],
)
def test_every_class_and_colour_is_road(tmp_path, mask):
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    (sample,) = read_training_set(PHOTO, labels=tmp_path / "mask.png", resolution_m=1).samples
    assert np.array_equal(sample.road, ROAD)
    assert np.array_equal(sample.image, PHOTO)


def test_faint_noise_is_not_road_even_where_a_block_has_nothing_else():
    road = np.pad(ROAD, ((0, 0), (0, 900)))
    soft = np.maximum(cv2.GaussianBlur(road * np.uint8(255), (0, 0), 0.8), np.arange(1030) % 3).astype("u1")
    samples = read_training_set(photograph(road), labels=soft, resolution_m=1).samples
    assert [sample.road.any() for sample in samples] == [True, False, False]


def test_a_mask_is_resampled_with_its_image():
    photo, mask = (array.repeat(2, 0).repeat(2, 1) for array in (PHOTO, ROAD))
    (sample,) = read_training_set(photo, labels=mask, resolution_m=0.5).samples
    assert np.array_equal(sample.road, ROAD)


def test_lines_in_another_system_land_on_the_image_and_the_area_limits_them():
    line = shapely.LineString([(499_990, 3_999_939.5), (500_200, 3_999_939.5)])
    lines = gpd.GeoDataFrame(geometry=[line], crs=32650).to_crs(4326)
    area = gpd.GeoSeries([shapely.box(500_000, 3_999_000, 500_050, 4_000_100)], crs=32650).to_crs(3857)
    data = read_training_set(PHOTO, labels=lines, labelled_area=area, **PLACE)
    (sample,) = data.samples
    assert np.flatnonzero(sample.road.all(axis=1)).tolist() == list(range(57, 64))
    assert np.array_equal(sample.known, np.broadcast_to(np.arange(130) < 50, ROAD.shape))
    assert data.line_width == pytest.approx(7, abs=1)


def test_ground_far_from_all_lines_is_not_taken_as_roadless():
    lines = rg.RoadGraph.from_lines([shapely.LineString([(0, -30), (200, -30)])])
    (sample,) = read_training_set(np.full((400, 200), 99, np.uint8), labels=lines, resolution_m=1).samples
    assert sample.known[:125].all()
    assert not sample.known[135:].any()


def test_an_osm_file_labels_an_image_and_blocks_are_held_out():
    mask = rg.to_mask(rg.sample(), resolution_m=2)
    image, place = mask.levels // 2 + 50, {"transform": mask.transform, "crs": mask.crs}
    data = read_training_set(image, labels=SAMPLE_FILE, pixel_m=2, **place)
    assert data.held_out
    assert all(np.array_equal(s.road, s.image[..., 0] > 100) for s in data.samples + data.held_out)


def test_masks_of_the_surface_are_told_from_lines():
    surface = streets(200, 200, width=5) | streets(200, 200, spacing=500, width=15)
    assert read_training_set(photograph(surface), labels=surface, resolution_m=1).line_width is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs labels="),
        ({"labels": ROAD[1:]}, "has shape"),
        ({"labels": ~ROAD}, "bright"),
        ({"labels": ROAD & False}, "no road"),
        ({"labels": ROAD, "labelled_area": (900, 900, 999, 999)}, "No part"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(options, message):
    with pytest.raises(rg.InputError, match=message):
        read_training_set(PHOTO, resolution_m=1, **options)


@pytest.mark.realdata
def test_real_surface_masks_measure_width(data):
    epfl = read_training_set(data / "imagery" / "epfl", resolution_m=0.3)
    assert (len(epfl.samples) + len(epfl.held_out), epfl.line_width) == (80, None)
