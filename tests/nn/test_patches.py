import numpy as np
import pytest
from affine import Affine

import roadgraph as rg
from roadgraph.nn.patches import cut_patches
from roadgraph.raster.imagery import open_image
from tests.specimens import EAST, NORTH, UTM, lines, village

FRAME = Affine(1, 0, EAST, 0, -1, NORTH + 400)


def slanting(reverse=False, crs=UTM):
    table = lines([(EAST + 80, NORTH + 100), (EAST + 320, NORTH + 280)][:: -1 if reverse else 1], crs=UTM)
    return rg.RoadGraph.from_lines(table.to_crs(crs))


@pytest.fixture(scope="module")
def photo():
    rows, columns = np.mgrid[:400, :400] + 0.5
    on_road = np.abs((columns - 80) * 0.6 - (300 - rows) * 0.8) < 4
    noise = np.random.default_rng(0).integers(40, 80, (400, 400, 3))
    return open_image(np.where(on_road[..., None], 200, noise).astype(np.uint8), transform=FRAME, crs=UTM)


@pytest.mark.parametrize("crs", [UTM, 32632])
def test_the_road_runs_up_the_middle_of_each_patch(photo, crs):
    patches = list(cut_patches(slanting(crs=crs), photo, 3))
    assert [edge for edge, _ in patches] == [0, 0]
    for _, patch in patches:
        assert np.flatnonzero(patch.mean(axis=(0, 2)) > 130).tolist() == list(range(59, 67))


def test_the_direction_of_drawing_does_not_matter(photo):
    [(_, forth)], [(_, back)] = (cut_patches(slanting(reverse), photo, 1) for reverse in (False, True))
    assert np.abs(forth.astype(int) - back).max() <= 1


def test_roads_that_cannot_be_placed_on_the_image_are_refused(photo):
    with pytest.raises(rg.InputError, match="No road lies on the image"):
        list(cut_patches(village().subgraph([13]), photo, 1))
    with pytest.raises(rg.InputError, match="graph has no coordinate system"):
        list(cut_patches(rg.RoadGraph.from_lines(lines([(0, 0), (9, 0)])), photo, 1))
