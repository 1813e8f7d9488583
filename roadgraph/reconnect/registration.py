"""Bring one map onto another before they are overlaid: one coordinate system, and no offset."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import shapely

from roadgraph.core.alignment import ON_ROAD_M, Correlator, Fit, Move, Probe, corners, dense_probe
from roadgraph.core.crs import reproject, reproject_area
from roadgraph.core.errors import InputError, warn
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex

#: A map's roads lie amid another's where they come this near any of them.
_AMID_M = 100.0
_POINTS, _PEAKS, _WINDOW_M = 1500, 5, 1000.0
#: The most that a map is turned, in radians, or scaled.
_TURN = 0.05
#: With this share on the other map's roads, no better place is sought.
_GOOD_FIT = 0.85
#: The road that two maps must have amid each other for one to be moved, and for a bad fit to be refused.
_MOVED_KM, _REFUSED_KM = 1.0, 3.0
#: How much closer a move must bring the maps.
_LEAST_GAIN = 0.15
#: A road or two, with so few ends and junctions, may be new carriageways this far from the old.
_FEW_NODES, _BESIDE_M = 8, 50.0
#: A dead end this near a road of the other map joins it.
_JOINS_M = 5.0
#: Shifts of 30 to 100 m in all directions, which show what two maps have in common by chance.
_ASTRAY = [Move(metres * np.exp(2.4j * k + 0.3j)) for k, metres in enumerate(np.linspace(30, 100, 8))]


class _Trial(NamedTuple):
    """The part of one map that lies amid another's roads, and how it fits them about where it lies."""

    graph: RoadGraph
    other: LineIndex
    #: In order of distance from its middle.
    probe: Probe
    km: float
    near: Fit


def in_frame_of(graph: RoadGraph, base: RoadGraph) -> RoadGraph:
    """Move a graph into the coordinate system of another."""
    if graph.crs == base.crs:
        return graph
    reproject(np.empty((0, 2)), graph.crs, base.crs)  # Refuses a mix of placed and unplaced graphs.
    footprint = None if graph.footprint is None else reproject_area(graph.footprint, graph.crs, base.crs)
    nodes, edges = graph.nodes.to_crs(base.crs), graph.edges.to_crs(base.crs)
    try:
        return graph.replace(nodes=nodes, edges=edges, footprint=footprint)
    except InputError as error:
        raise InputError("The maps lie too far apart to overlay; check both coordinate systems.") from error


def registered(
    graph: RoadGraph, base: RoadGraph, index: LineIndex, tolerance_m: float, name: str
) -> RoadGraph:
    """Shift, turn and scale a graph onto a base in the same system, if it is over half the tolerance off.

    `index` is of the base's roads, and `name` is what messages call the graph's.
    """
    if not graph.length_km or not base.length_km:
        return graph
    trial = _trial(graph, index, base.footprint)
    if trial is None or trial.near.share < _GOOD_FIT:  # The base may be the sparser map.
        trials = filter(None, (trial, _trial(base, LineIndex(graph.lines), graph.footprint)))
        trial = min(trials, key=lambda trial: trial.km, default=None)
    if trial is None:
        return graph
    if (fit := _best_fit(trial)) is None:
        # Maps that only touch, or a few roads, may well have nothing in common.
        if trial.km < max(_REFUSED_KM, trial.graph.length_km / 2):
            return graph
        if (trial.other.nearest(trial.probe.xy, tolerance_m / 2).line >= 0).mean() >= _GOOD_FIT:
            return graph
        if _ends_meet(graph, base, index) or not _cross_at_random(graph.lines, index):
            return graph
        raise InputError(
            f"The {name} roads do not line up with the other map: they cut across its roads without joining "
            "them, and no shift clearly lays them on it. Check the georeference of both. If they are truly "
            "different roads, pass register=False (--no-register)."
        )
    move = fit.move if trial.graph is graph else fit.move.inverse()
    steps = move(trial.probe.xy) - trial.probe.xy
    if (metres := np.hypot(*steps.T).max()) <= tolerance_m / 2:
        return graph
    if metres < _BESIDE_M and (graph.degree != 2).sum() <= _FEW_NODES:
        return graph
    gain = fit.closeness - trial.probe.fit(trial.other, Move()).closeness
    # New carriageways and pavements also fit the roads beside them, but already join the map where they lie.
    if gain < _LEAST_GAIN or _ends_meet(graph, base, index, move):
        return graph
    if metres > tolerance_m:
        east, north = steps.mean(axis=0).round() + 0.0
        degrees, scale = np.degrees(np.angle(move.turn)), abs(move.turn)
        turned = "" if move.turn == 1 else f", turned by {degrees:+.2f} degrees and scaled by {scale:.4f}"
        warn(
            f"The {name} roads were moved {east:+,.0f} m east and {north:+,.0f} m north"
            f"{turned} to line up with the other map. Check the georeference of both."
        )
    nodes, edges = (
        table.set_geometry(table.geometry.transform(move)) for table in (graph.nodes, graph.edges)
    )
    return graph.replace(nodes=nodes, edges=edges, footprint=shapely.transform(graph.footprint, move))


def _ends_meet(graph: RoadGraph, base: RoadGraph, index: LineIndex, *rivals: Move) -> bool:
    """Say whether more dead ends lie on the other map's roads than by chance, or after any rival move."""
    own, ours, theirs = LineIndex(graph.lines), graph.xy[graph.degree == 1], base.xy[base.degree == 1]

    def joins(move: Move) -> int:
        hits = index.nearest(move(ours), _JOINS_M), own.nearest(move.inverse()(theirs), _JOINS_M)
        return sum(int((side.line >= 0).sum()) for side in hits)

    count, chance = joins(Move()), float(np.mean([joins(move) for move in _ASTRAY]))
    return count >= 1.5 * chance + 3 and all(count > joins(move) for move in rivals)


def _cross_at_random(lines: Lines, index: LineIndex) -> bool:
    """Say whether two maps cross about as often as in any wrong place. Roads in place mostly keep apart."""
    count, *astray = (
        len(index.crossings(Lines(move(lines.coords), lines.offsets)).line) for move in (Move(), *_ASTRAY)
    )
    return count >= max(0.75 * float(np.mean(astray)), 15)


def _trial(graph: RoadGraph, other: LineIndex, footprint: Any) -> _Trial | None:
    """Try a graph where it lies; give None if too little of it is amid the other's roads to tell."""
    probe = Probe(*graph.lines.spread(_POINTS))
    probe = probe.take(other.nearest(probe.xy, _AMID_M).line >= 0)
    if footprint is not None:
        probe = probe.take(shapely.intersects_xy(footprint, probe.xy))
    km = graph.length_km * len(probe.xy) / _POINTS
    if km < _MOVED_KM or len(probe.xy) < _POINTS / 20 or not probe.has_corners:
        return None
    middle = probe.xy[np.hypot(*(probe.xy - np.median(probe.xy, axis=0)).T).argmin()]
    probe = probe.take(np.argsort(np.hypot(*(probe.xy - middle).T)))
    return _Trial(graph, other, probe, km, _settled(probe, other, Move()))


def _settled(probe: Probe, roads: LineIndex, move: Move, reach: float = 0.0) -> Fit:
    """Settle a shift; and a turn and scale too, from the middle outwards, where that clearly fits better."""
    shifted = probe.settle(roads, move, reach)
    if shifted.share > 0.95:
        return shifted
    for part in (16, 8, 4, 2, 1, 1):
        inner = probe.take(slice(max(len(probe.xy) // part, 50)))
        turned = inner.settle(roads, move, reach, turning=part < 16)
        move = turned.move
    return turned if turned.closeness > shifted.closeness + 0.08 and abs(move.turn - 1) < _TURN else shifted


def _best_fit(trial: _Trial) -> Fit | None:
    """Give the fit that stands clear of all others, preferring the place where the map lies; or None."""
    graph, other, probe, km, near = trial
    # A map that is well off can also settle on the next carriageway, so that fit is not taken on trust.
    if near.share >= _GOOD_FIT and np.abs(near.move(probe.xy) - probe.xy).max() < ON_ROAD_M / 2:
        return near
    middle = probe.xy[0]
    local = np.zeros(len(graph.lines), bool)
    local[graph.lines.owner[np.abs(graph.lines.coords - middle).max(axis=1) < _WINDOW_M]] = True
    window = dense_probe(graph.lines.take(local) if local.any() else graph.lines)
    reach = max(_WINDOW_M, np.abs(window.xy - middle).max(axis=1).min())
    window = window.take(np.abs(window.xy - middle).max(axis=1) <= reach)
    correlator = Correlator(other, corners(window.xy))
    peaks = islice(correlator.peaks(window), _PEAKS)
    fits = [near, *(_settled(probe, other, move, correlator.cell_m) for move in peaks)]

    def lead(fit: Fit) -> float:
        """Give how much closer a fit is than the best of those that lie elsewhere."""
        gaps = [np.hypot(*(fit.move(probe.xy) - rival.move(probe.xy)).T).mean() for rival in fits]
        elsewhere = [rival for rival, gap in zip(fits, gaps, strict=True) if gap > 2 * ON_ROAD_M]
        return fit.closeness - max((rival.closeness for rival in elsewhere), default=0.0)

    # The less road there is, the better a wrong place can fit by chance.
    best, as_given = max(fits, key=lambda fit: fit.closeness), probe.fit(other, Move())
    if best.share >= 0.5 and lead(best) >= max(0.1, 0.4 / np.sqrt(km)):
        return best
    if near.share >= _GOOD_FIT:
        return near
    stays = as_given.closeness >= best.closeness - 0.1 and (as_given.share >= 0.5 or lead(as_given) >= 0.05)
    return as_given if stays else None
