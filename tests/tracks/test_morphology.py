import numpy as np
import pytest
from scipy import ndimage

from roadgraph.tracks import cells, morphology

EIGHT = np.ones((3, 3))


def apply(step, image):
    result = np.zeros_like(image)
    result[cells.from_keys(step(cells.to_keys(*np.nonzero(image))))] = True
    return result


@pytest.fixture(params=range(6))
def blobs(request):
    noise = np.random.default_rng(request.param).normal(size=(60, 60))
    return np.pad(ndimage.gaussian_filter(noise, 0.8 + 0.4 * request.param) > 0.03, 5)


def test_specks_and_closing_agree_with_scipy(blobs):
    pieces = ndimage.label(blobs, EIGHT)[0]
    assert (
        apply(morphology.drop_specks, blobs) == blobs & (np.bincount(pieces.ravel())[pieces] >= 100)
    ).all()
    cross = np.zeros((5, 5), bool)
    cross[2], cross[:, 2] = True, True
    assert (apply(morphology.close, blobs) == ndimage.binary_closing(blobs, cross)).all()


def test_thinning_keeps_every_piece_and_hole(blobs):
    thin = apply(morphology.thin, blobs)
    assert ndimage.label(thin, EIGHT)[1] == ndimage.label(blobs, EIGHT)[1]
    assert ndimage.label(~thin)[1] == ndimage.label(~blobs)[1]
    assert thin.sum() < 0.6 * blobs.sum()


def test_a_bar_thins_to_its_middle_and_a_staircase_to_a_diagonal():
    rows, columns = np.nonzero(apply(morphology.thin, np.ones((5, 30), bool)))
    assert set(rows) == {2}
    assert np.ptp(columns) >= 24
    stairs = np.eye(12, dtype=bool) | np.eye(12, k=1, dtype=bool)
    assert 11 <= apply(morphology.thin, stairs).sum() <= 13
