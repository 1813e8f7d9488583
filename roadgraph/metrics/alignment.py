"""Notice when two maps do not line up, and say how."""

from typing import NamedTuple

import numpy as np
import pyproj

from roadgraph.core.alignment import ON_ROAD_M, Correlator, Move, Probe, corners, dense_probe
from roadgraph.core.crs import WGS84, reproject
from roadgraph.core.graph import RoadGraph
from roadgraph.metrics.network import Network

#: Maps with more than this between them are not brought into one projection.
_FAR_M = 100_000.0
_TELLING_M = 500.0
_POINTS = 400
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
    probe, box, true_box = Probe(*proposal.lines.spread(_POINTS)), proposal.box, truth.box
    (share, move, _), as_given = probe.settle(truth.index, Move()), probe.fit(truth.index, Move()).share
    gap = float(np.hypot(*np.maximum(0, np.maximum(box[0] - true_box[1], true_box[0] - box[1]))))
    overlap = f"The maps do not overlap: {gap:,.0f} m lie between them. " if gap > ON_ROAD_M else ""
    mirror = ""
    # In a grid of streets, half of a map that is shifted along one of them still lies on true roads.
    suspect = proposal.lines.length.sum() >= _TELLING_M and probe.has_corners and as_given < 0.7
    if suspect:
        correlator, dense = Correlator(truth.index, box), dense_probe(proposal.lines)
        for name, matrix in list(_MIRRORS.items())[: None if as_given < 0.5 else 1]:
            few, many = (Probe(points.xy @ matrix, points.heading @ matrix) for points in (probe, dense))
            fit = few.settle(truth.index, next(correlator.peaks(many)), correlator.cell_m)
            if fit.share > share + (0.2 if name else 0.1):
                mirror, (share, move, _) = name, fit
            if fit.share > 0.8:
                break

    east, north = (round(-float(metres), 2) + 0.0 for metres in (move.shift.real, move.shift.imag))
    if not suspect or share < max(0.6, as_given + 0.3):
        near = share >= 0.3 and not mirror and np.hypot(east, north) < 2 * ON_ROAD_M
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
