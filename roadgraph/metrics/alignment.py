"""Notice when two maps do not line up, and say how."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyproj

from roadgraph.core.arrays import Array, unit
from roadgraph.core.crs import WGS84, reproject
from roadgraph.core.graph import RoadGraph
from roadgraph.metrics.network import Network, corners

#: A point this near a true road, and running its way, is taken to be on it.
_ON_ROAD_M, _ON_ROAD_DEGREES = 10.0, 20.0
#: How far around the proposal its true place is sought. A wrong datum moves a map by under 1 km.
_SEARCH_M = 1500.0
#: Maps with more than this between them are not brought into one projection.
_FAR_M = 100_000.0
_TELLING_M = 500.0
_POINTS, _CELLS = 400, 400
_MIRRORS = {
    "": np.eye(2),
    "y is flipped": np.diag([1.0, -1.0]),
    "x is flipped": np.diag([-1.0, 1.0]),
    "x and y are swapped": np.array([[0.0, 1.0], [1.0, 0.0]]),
    "rows and columns are swapped": np.array([[0.0, -1.0], [-1.0, 0.0]]),
}


class Alignment(NamedTuple):
    """How far east and north of the truth the proposal lies, and any fault that spoils every score."""

    offset_m: tuple[float, float] | None
    fault: str | None = None


def far_apart(proposal: RoadGraph, truth: RoadGraph) -> str | None:
    """Describe two georeferenced maps that lie in different parts of the world."""
    if proposal.is_empty or truth.is_empty or proposal.crs is None:
        return None
    boxes = [corners(graph.lines.coords) for graph in (proposal, truth)]
    here, there = (
        reproject(box.mean(axis=0, keepdims=True), graph.crs, WGS84)[0].tolist()
        for box, graph in zip(boxes, (proposal, truth), strict=True)
    )
    reach = sum(np.hypot(*(box[1] - box[0])) / 2 for box in boxes) + _FAR_M
    globe = pyproj.Geod(ellps="WGS84")
    if (distance := globe.inv(*here, *there)[2]) <= reach:
        return None
    swapped = abs(here[0]) <= 90 and globe.inv(*here[::-1], *there)[2] < reach
    cure = (
        "Longitude and latitude are swapped in one of them" if swapped else "Check their coordinate systems"
    )
    return f"The maps do not overlap: they are {distance / 1000:,.0f} km apart. {cure}."


def align(proposal: Network, truth: Network) -> Alignment:
    """Measure the offset between two maps. If they fit badly, look for a shift or a mirror that fits well."""
    if not len(proposal) or not len(truth):
        return Alignment(None)
    xy, heading = proposal.spread(_POINTS)
    shift, share = _settle(xy, heading, truth, np.zeros(2))
    as_given = _share_on_road(xy, heading, truth)
    box, true_box = proposal.box, truth.box
    gap = float(np.hypot(*np.maximum(0, np.maximum(box[0] - true_box[1], true_box[0] - box[1]))))
    overlap = f"The maps do not overlap: {gap:,.0f} m lie between them. " if gap > _ON_ROAD_M else ""
    mirror = ""
    # A short or straight road would fit somewhere on any map.
    telling = proposal.lines.length.sum() >= _TELLING_M and abs(np.mean((heading @ [1, 1j]) ** 2)) < 0.9
    suspect = telling and as_given < 0.5
    if suspect:
        for name, moved, fit in _other_fits(proposal, truth, xy, heading):
            if fit > share + (0.2 if name else 0.1):
                mirror, shift, share = name, moved, fit

    east, north = (round(-float(metres), 2) + 0.0 for metres in shift)
    if not suspect or share < max(0.6, as_given + 0.3):
        near = share >= 0.3 and not mirror and np.hypot(east, north) < 2 * _ON_ROAD_M
        return Alignment((east, north) if near else None, overlap.strip() or None)
    gain = f"{share:.0%} of it would lie on true roads, not {as_given:.0%}"
    if mirror:
        return Alignment(None, f"{overlap}The proposal fits the truth as if {mirror}: put right, {gain}.")
    across = f"{abs(east):,.0f} m {'east' if east >= 0 else 'west'}"
    up = f"{abs(north):,.0f} m {'north' if north >= 0 else 'south'}"
    return Alignment(
        (east, north),
        f"{overlap}The proposal is offset from the truth by {np.hypot(east, north):,.0f} m ({across}, {up}): "
        f"moved back, {gain}. Check the datum and the georeference of both.",
    )


def _share_on_road(xy: Array, heading: Array, truth: Network) -> float:
    return float((truth.aligned(xy, heading, _ON_ROAD_M, _ON_ROAD_DEGREES)[0] >= 0).mean())


def _settle(
    xy: Array, heading: Array, truth: Network, shift: Array, reach: float = 20.0
) -> tuple[Array, float]:
    """Improve a shift by least squares across the nearest true roads; give it, and the share then on them."""
    for radius in (reach, 1.5 * _ON_ROAD_M, _ON_ROAD_M):
        segment, _ = truth.aligned(xy + shift, heading, radius, _ON_ROAD_DEGREES)
        on = segment >= 0
        start = truth.segments.first[segment[on]]
        normal = unit(truth.segments.last[segment[on]] - start)[:, ::-1] * (-1, 1)
        across = ((start - xy[on] - shift) * normal).sum(axis=1)
        shift = shift + np.linalg.lstsq(normal, across, rcond=0.2)[0]  # Parallel roads fix only one axis.
    return shift, _share_on_road(xy + shift, heading, truth)


def _other_fits(
    proposal: Network, truth: Network, xy: Array, heading: Array
) -> Iterator[tuple[str, Array, float]]:
    """Try the proposal as it is and in each mirror, at the shift where it correlates best with the truth."""
    box = proposal.box
    real, real_heading = truth.spread(int(np.clip(truth.lines.length.sum() / 4, _POINTS, 500_000)))
    near = ((real > box[0] - _SEARCH_M) & (real < box[1] + _SEARCH_M)).all(axis=1)
    if near.any():
        real, real_heading = real[near], real_heading[near]
    found, found_heading = proposal.spread(int(np.clip(proposal.lines.length.sum() / 4, _POINTS, 100_000)))
    extent = np.ptp(box, axis=0).max() + np.ptp(corners(real), axis=0).max()
    cell = max(extent / (2 * _CELLS), 4.0)
    size = 1 << int(np.ceil(np.log2(extent / cell + 2)))

    def spectrum(points: Array, direction: Array) -> tuple[Array, Array]:
        """Grid the doubled heading, which rewards roads that run alike and not mere density."""
        corner = corners(points)[0]
        grid = np.zeros((size, size), np.complex64)
        grid[tuple(((points - corner) / cell).astype(int).T)] = (direction @ [1, 1j]) ** 2
        return np.fft.fft2(grid), corner

    real_spectrum, real_corner = spectrum(real, real_heading)
    last = np.ptp(corners(real), axis=0) / cell + 1
    for name, mirror in _MIRRORS.items():
        found_spectrum, corner = spectrum(found @ mirror, found_heading @ mirror)
        match = np.fft.ifft2(real_spectrum * found_spectrum.conj()).real
        peak = np.array(np.unravel_index(match.argmax(), match.shape))
        shift = real_corner - corner + np.where(peak > last, peak - size, peak) * cell
        shift, share = _settle(xy @ mirror, heading @ mirror, truth, shift, max(20.0, cell))
        yield name, shift, share
        if share > 0.8:
            return
