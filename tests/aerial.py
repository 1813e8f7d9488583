"""A simulated aerial photograph, and a network small enough to train in a test."""

import cv2
import numpy as np

TINY = {"depths": (1,), "decoder": (8,), "fde_from": 0, "orientation": False}


def photograph(road, seed=0):
    """Paint a road mask grey on mottled green."""
    rng = np.random.default_rng(seed)
    mottle = cv2.GaussianBlur(rng.normal(0, 70, road.shape), (0, 0), 1.5)
    ground = np.where(road[..., None], (150, 148, 145), mottle[..., None] + (66, 80, 52))
    return (
        cv2.GaussianBlur(ground + rng.normal(0, 4, ground.shape), (0, 0), 0.7).clip(9, 245).astype(np.uint8)
    )


def streets(rows, columns, spacing=120, width=7):
    """A grid of streets, the first of them centred 60.5 pixels in."""
    down, across = ((np.arange(side) - 60 + width // 2) % spacing < width for side in (rows, columns))
    return down[:, None] | across
