"""GCJ-02, the deliberately shifted datum of Chinese maps and fleet data."""

import numpy as np

from roadgraph.core.arrays import Array

_RADIUS_M = 6_378_245.0  # Krasovsky's ellipsoid.
_ECCENTRICITY_2 = 0.006693421622965943


def to_gcj02(lon_lat: Array) -> Array:
    """Shift WGS 84 degrees by the commonly published formula, wherever they are.

    Examples
    --------
    >>> to_gcj02(np.array([[114.3, 30.6]])).round(4).tolist()
    [[114.3054, 30.5976]]
    """
    x, y = (lon_lat - (105, 35)).T

    def wave(angle: Array, *terms: tuple[float, float]) -> Array:
        return np.asarray(sum(size * np.sin(np.pi * angle * rate) for size, rate in terms) * 2 / 3)

    both = wave(x, (20, 6), (20, 2)) + 0.1 * x * y
    east = 300 + x + 2 * y + 0.1 * x**2 + 0.1 * np.sqrt(abs(x)) + both
    east += wave(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north = -100 + 2 * x + 3 * y + 0.2 * y**2 + 0.2 * np.sqrt(abs(x)) + both
    north += wave(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    latitude = np.radians(lon_lat[:, 1])
    squash = 1 - _ECCENTRICITY_2 * np.sin(latitude) ** 2
    parallel = _RADIUS_M * np.cos(latitude) / np.sqrt(squash)
    meridian = _RADIUS_M * (1 - _ECCENTRICITY_2) / squash**1.5
    shifted: Array = lon_lat + np.degrees(np.column_stack([east / parallel, north / meridian]))
    return shifted


def from_gcj02(lon_lat: Array) -> Array:
    """Undo `to_gcj02`, to well under a centimetre."""
    guess = lon_lat
    for _ in range(3):
        guess = guess + lon_lat - to_gcj02(guess)
    return guess
