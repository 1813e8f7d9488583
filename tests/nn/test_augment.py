import numpy as np
import pytest
import torch

from roadgraph.nn.augment import Augmentation, Sample, random_crop
from roadgraph.nn.optimise import road_loss
from tests.aerial import streets

GEOMETRY_ONLY = Augmentation(zoom=1.4, colour=0, sensor=0, occlusion=0)


def sample_of(road):
    return Sample.from_masks(np.dstack([road * np.uint8(255)] * 3), road, np.ones_like(road))


def test_labels_move_with_the_image():
    sample, rng = sample_of(streets(200, 260, spacing=50)), np.random.default_rng(0)
    for _ in range(20):
        crop = random_crop(sample, 96, GEOMETRY_ONLY, rng)
        assert np.mean((crop.image[..., 0] > 127) == (crop.road > 0.5)) > 0.975


def test_lines_keep_their_width_at_every_zoom_and_the_direction_is_across_them():
    road = np.zeros((96, 96), bool)
    road[45:52] = True
    sample, rng = sample_of(road), np.random.default_rng(1)
    for _ in range(12):
        crop = random_crop(sample, 64, GEOMETRY_ONLY, rng, line_width=7)
        points = np.indices(crop.road.shape)[::-1].reshape(2, -1)
        spread, axes = np.linalg.eigh(np.cov(points, aweights=crop.road.ravel()))
        assert np.sqrt(12 * spread[0]) == pytest.approx(7, abs=0.5)
        doubled = complex(*crop.direction.sum(axis=(1, 2)))
        assert doubled / abs(doubled) == pytest.approx(complex(*axes[:, 0]) ** 2, abs=0.15)


def test_the_papers_loss_is_cross_entropy_where_labels_are_known():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 1, 8, 8, generator=generator, requires_grad=True)
    road, known = (torch.rand(2, 2, 8, 8, generator=generator) > 0.5).float()
    targets = [road, road, known, torch.zeros(2, 2, 2, 2)]
    expected = torch.nn.BCEWithLogitsLoss()(logits[:, 0][known > 0], road[known > 0])
    assert torch.isclose(road_loss((logits, None), targets, dice=0, centreline=0), expected, rtol=0.02)
    road_loss((logits, None), targets, dice=1, centreline=1).backward()
    assert torch.equal(logits.grad[:, 0] != 0, known > 0)
