"""Random crops for training, and the targets that go with them."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from roadgraph.core.arrays import Array

__all__ = ["Augmentation", "Crop", "Sample", "random_crop"]

# Depth inside a road is stored in a byte, in eighths of a pixel about this value.
_EDGE = 128
_STEPS_PER_PIXEL = 8
_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Sample:
    """An RGB image with its labels, in a form that survives rotation and scaling.

    The planes of `labels` are the signed distance to the nearest road edge, the
    centrelines, and where the labels are known.
    """

    image: Array
    labels: Array

    @classmethod
    def from_masks(cls, image: Array, road: Array, known: Array) -> "Sample":
        """Build a sample from masks of the roads and of the labelled pixels."""
        inside, outside = (
            cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 5).clip(0, _EDGE)
            for side in (road, ~road)
        )
        depth = np.where(road, inside - 0.5, 0.5 - outside)
        ridge = road & (inside > cv2.dilate(inside, np.ones((3, 3))) - 0.6)
        planes = [(_EDGE + _STEPS_PER_PIXEL * depth).round(), 255 * ridge, 255 * known]
        return cls(image, np.dstack(planes).clip(0, 255).astype(np.uint8))

    @property
    def road(self) -> Array:
        """The road mask."""
        return self.labels[..., 0] > _EDGE

    @property
    def known(self) -> Array:
        """The pixels that have both an image and a label."""
        return self.labels[..., 2] > 0

    @property
    def widths(self) -> Array:
        """The road's width in pixels at every pixel of centreline."""
        depth = self.labels[..., 0][self.labels[..., 1] > 0].astype(np.float64)
        # The pixels nearest to the centre lie half a pixel off it, on average.
        return 2 * (depth - _EDGE) / _STEPS_PER_PIXEL + 1


class Crop(NamedTuple):
    """One training example; every array but the image is float32."""

    image: Array
    road: Array
    centre: Array
    known: Array
    direction: Array


@dataclass(frozen=True)
class Augmentation:
    """How far crops are distorted. All are also shifted, rotated and mirrored.

    Parameters
    ----------
    zoom
        Crops are scaled by up to this factor, either way.
    colour
        Strength of changes to hue, saturation and brightness.
    sensor
        Share of crops that imitate another camera: other bands, cast, haze, gamma, coarse pixels,
        blur and noise.
    occlusion
        Share of crops in which patches of other ground are laid over roads.
    """

    zoom: float = 1.4
    colour: float = 1.0
    sensor: float = 0.5
    occlusion: float = 0.25


def random_crop(
    sample: Sample,
    size: int,
    augmentation: Augmentation,
    rng: np.random.Generator,
    line_width: float | None = None,
) -> Crop:
    """Cut a distorted square from a sample.

    Labels that are lines `line_width` pixels wide keep that width at every zoom.
    """
    zoom = augmentation.zoom ** rng.triangular(-1, 0, 1)
    to_source = _placement(sample.image.shape[:2], size, zoom, rng)
    image, labels = (
        cv2.warpAffine(
            planes,
            to_source,
            (size, size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT_101,
        )
        for planes in (sample.image, sample.labels)
    )
    stored, centre, known = (plane.astype(np.float32) for plane in cv2.split(labels))
    depth = (stored - _EDGE) * np.float32(zoom / _STEPS_PER_PIXEL)
    if line_width is not None:
        depth += line_width / 2 * (1 - zoom)
    road = (depth + 0.5).clip(0, 1)
    if rng.random() < augmentation.occlusion:
        _occlude(image, road, rng)
    image = _recolour(image, augmentation.colour, rng)
    if rng.random() < augmentation.sensor:
        image = _change_sensor(image, rng)
    return Crop(image, road, road * centre / 255, np.floor(known / 255), _direction(depth))


def _placement(shape: tuple[int, ...], size: int, zoom: float, rng: np.random.Generator) -> Array:
    """Choose the affine map from a crop's pixels to its source's."""
    # Half of the crops keep the axes: interpolating a rotation softens the image.
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else np.pi / 2 * rng.integers(4)
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1] / zoom
    extent = np.array(shape[::-1])
    margin = np.minimum(0.35 * size / zoom, extent / 2)
    centre = rng.uniform(margin, extent - margin)
    return np.column_stack([linear, centre - linear @ np.full(2, (size - 1) / 2)])


def _recolour(image: Array, strength: float, rng: np.random.Generator) -> Array:
    """Change hue, saturation and brightness with one matrix."""
    hue, saturation, brightness = strength * rng.normal(0, [0.2, 0.25, 0.15])
    turn = cv2.Rodrigues(np.full(3, hue / np.sqrt(3)))[0]
    grey = np.tile(_LUMA, (3, 1))
    matrix = np.exp(brightness) * (grey + np.exp(saturation) * (turn - grey @ turn))
    return np.asarray(cv2.transform(image, matrix))


def _change_sensor(image: Array, rng: np.random.Generator) -> Array:
    """Imitate another camera, season and atmosphere."""
    # Files often store blue first without saying so, and some are panchromatic.
    mixes = [np.eye(3), np.eye(3)[::-1], np.tile(_LUMA, (3, 1)), rng.dirichlet([0.4] * 3, 3)]
    image = cv2.transform(image, mixes[rng.choice(4, p=[0.45, 0.25, 0.12, 0.18])].copy())
    if rng.random() < 0.14:
        side = round(len(image) / rng.uniform(1.5, 4.5))
        coarse = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
        coarse = cv2.GaussianBlur(coarse, (3, 3), rng.uniform(0.2, 0.8))
        image = cv2.resize(coarse, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    elif rng.random() < 0.55:
        soft = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.3))
        share = rng.uniform(-1.2, 1)
        image = cv2.addWeighted(image, 1 - share, soft, share, 0)
    gamma = np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.07, 3))
    contrast = np.exp(rng.normal(-0.05, 0.22))
    curve = (np.linspace(0, 1, 256)[:, None] ** gamma - 0.4) * contrast + 0.4
    curve += rng.normal(0, 0.04) + rng.normal(0, 0.02, 3)
    image = cv2.LUT(image, (255 * curve).clip(0, 255).astype(np.uint8)[:, None])
    if rng.random() < 0.3:
        level = int(rng.integers(2, 12))
        noise = rng.integers(0, 2 * level + 1, image.shape, dtype=np.uint8)
        image = cv2.addWeighted(image, 1, noise, 1, -level)
    return image


def _occlude(image: Array, road: Array, rng: np.random.Generator) -> None:
    """Hide bits of road under other ground, as trees and shadows do."""
    reach = int(rng.integers(6, 15))
    inner = road[reach:-reach, reach:-reach]
    on, off = np.flatnonzero(inner == 1), np.flatnonzero(inner == 0)
    if not len(on) or not len(off):
        return
    radius = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])
    cover = ((reach - radius) / 3).clip(0, 1)[..., None]
    for _ in range(rng.integers(1, 4)):
        target, source = (
            image[row : row + len(cover), col : col + len(cover)]
            for row, col in (divmod(rng.choice(cells), inner.shape[1]) for cells in (on, off))
        )
        target[:] = (1 - cover) * target + cover * rng.uniform(0.5, 1) * source


def _direction(depth: Array) -> Array:
    """Return twice the angle across roads as a vector, at quarter resolution.

    The vectors are short at junctions and zero away from roads.
    """
    dx, dy = (cv2.Sobel(depth.clip(-4, None), -1, *axis) for axis in ((1, 0), (0, 1)))
    tensor = cv2.merge([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy])
    coarse = cv2.resize(tensor, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return np.asarray(coarse[..., :2] / (coarse[..., 2:] + 4)).transpose(2, 0, 1)
