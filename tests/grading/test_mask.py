import numpy as np
import pytest
import rasterio
from affine import Affine

import roadgraph as rg
from roadgraph.raster.reading import open_mask
from tests.specimens import EAST, NORTH, UTM, lines


@pytest.fixture
def crossing():
    paths = [(0, 50), (100, 50)], [(30, 0), (30, 100)], [(70, 0), (70, 100)]
    table = lines(*paths, road_grade=["high", "low", None], width_m=[12.0, 4.0, 4.0])
    return rg.RoadGraph.from_lines(table.set_geometry(table.translate(EAST, NORTH)), crs=UTM)


def test_roads_are_drawn_at_their_width_on_an_images_grid(crossing, tmp_path):
    grid = {"width": 200, "height": 200, "crs": UTM, "transform": Affine(0.5, 0, EAST, 0, -0.5, NORTH + 100)}
    with rasterio.open(tmp_path / "photo.tif", "w", count=3, dtype="uint8", **grid) as file:
        file.write(np.random.default_rng(0).integers(255, size=(3, 200, 200), dtype=np.uint8))
    rg.write_grade_mask(crossing, tmp_path / "grades.tif", like=tmp_path / "photo.tif")
    with rasterio.open(tmp_path / "grades.tif") as file:
        values = file.read(1)
        assert (file.transform, file.crs.to_epsg()) == (grid["transform"], UTM)
        assert file.colormap(1)[3][:3] == (230, 0, 0)
    assert np.bincount(values[:, 10]).tolist() == [176, 0, 0, 24]
    assert np.bincount(values[10]).tolist() == [192, 8]
    assert values[100, 60] == 3
    with pytest.raises(rg.InputError, match="also an input"):
        rg.write_grade_mask(crossing, tmp_path / "photo.tif", like=tmp_path / "photo.tif")


def test_an_empty_graph_is_blank_and_an_ungraded_one_refused(tmp_path):
    rg.write_grade_mask(rg.grade(rg.RoadGraph.empty(UTM)), tmp_path / "grades.tif")
    with rasterio.open(tmp_path / "grades.tif") as file:
        assert not file.read().any()
    with pytest.raises(rg.InputError, match="no grades yet"):
        rg.write_grade_mask(rg.RoadGraph.empty(), tmp_path / "grades.tif")


def test_a_grid_that_is_elsewhere_or_vast_is_refused(crossing, tmp_path):
    elsewhere = open_mask(np.zeros((9, 9)), transform=Affine(1, 0, EAST + 5000, 0, -1, NORTH), crs=UTM)
    for options, message in (
        ({"like": elsewhere}, "No road lies"),
        ({"like": np.zeros((9, 9))}, "no place"),
        ({"resolution_m": 1e-5}, "coarser"),
    ):
        with pytest.raises(rg.InputError, match=message):
            rg.write_grade_mask(crossing, tmp_path / "grades.tif", **options)
