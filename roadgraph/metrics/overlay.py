"""Lay two maps over each other: one coordinate system, one area, and a word on what does not fit."""

from dataclasses import dataclass
from typing import Any

import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.crs import as_area, reproject, reproject_area
from roadgraph.core.errors import InputError
from roadgraph.core.graph import RoadGraph
from roadgraph.core.workers import spread
from roadgraph.metrics.alignment import Alignment, align, far_apart
from roadgraph.metrics.network import Network

#: Scoring takes about 1 GB for each 10,000 km.
MAX_KM = 100_000
#: The column that carries ``recall_on`` through clipping.
_WANTED = "_recall_on"
#: A share of one map beyond the other's area that is worth a note.
_NOTABLE = 0.2


@dataclass(frozen=True, eq=False)
class Overlay:
    """The maps that a score compares."""

    proposal: Network
    truth: Network
    #: The true roads that recall counts: `truth` itself, unless ``recall_on`` was given.
    wanted: Network
    crs: Any
    clipped: bool
    alignment: Alignment
    notes: list[str]


def overlay(found: RoadGraph, real: RoadGraph, area: Any, to_footprint: bool, recall_on: Any) -> Overlay:
    """Bring both maps into the proposal's coordinate system, and into an area or their footprints."""
    if found.is_empty and found.footprint is None:  # It lies nowhere, so its system says nothing.
        found = RoadGraph.empty(real.crs)
    if (found.crs is None) != (real.crs is None):
        if not (found.is_empty or real.is_empty):
            has, lacks = ("truth", "proposal") if found.crs is None else ("proposal", "truth")
            raise InputError(
                f"The {has} has a coordinate system and the {lacks} has none; give both one, or neither. "
                "A SpaceNet CSV gets one from its images."
            )
        found, real = (
            (RoadGraph.empty(real.crs), real) if found.is_empty else (found, RoadGraph.empty(found.crs))
        )
    if recall_on is not None and not real.is_empty:
        real = real.assign(**{_WANTED: _wanted_edges(real, recall_on)})
    if area is not None:
        area = as_area(
            area, found.crs, near=reproject(real.xy, real.crs, found.crs) if found.is_empty else found.xy
        )
    elif to_footprint:
        area = found.footprint
    crs = real.crs if found.is_empty and area is None else found.crs
    if distant := far_apart(found, real):
        real = RoadGraph.empty(crs)
    proposal, truth = spread(lambda graph: Network.of(graph, crs), (found, real))
    alignment = Alignment(None, distant) if distant else align(proposal, truth)

    bounded = area is not None
    # Where the truth was never mapped, a proposed road is neither right nor wrong.
    known = None if real.footprint is None else reproject_area(real.footprint, real.crs, crs)
    beyond = _outside(proposal, known) if known is not None and len(proposal) and to_footprint else 0.0
    if to_footprint and known is not None and not known.is_empty:
        area = known if area is None else shapely.make_valid(area) & shapely.make_valid(known)
    if area is not None:
        proposal = _clipped(proposal, area, crs)
        truth = _clipped(truth, reproject_area(area, crs, real.crs), crs)
    if (km := max(proposal.graph.length_km, truth.graph.length_km)) > MAX_KM:
        raise InputError(
            f"A map has {km:,.0f} km of road, and at most {MAX_KM:,} km are scored at once. "
            "Check that its units are metres, or score it in parts with clip=."
        )
    wanted, edges = truth, truth.graph.edges
    if _WANTED in edges:
        wanted = Network.of(truth.graph.subgraph(edges[_WANTED]), crs)
    notes = [alignment.fault] if alignment.fault else _notes(proposal, wanted, known, bounded)
    if beyond:
        notes.append(f"{beyond:.0%} of the proposal lies outside the truth's footprint, and is not scored.")
    return Overlay(proposal, truth, wanted, crs, area is not None, alignment, notes)


def _wanted_edges(truth: RoadGraph, recall_on: Any) -> Any:
    edges = truth.edges
    if isinstance(recall_on, str):
        if recall_on not in edges:
            raise InputError(f"The truth has no column {recall_on!r} for recall_on.")
        if not edges[recall_on].dropna().isin([True, False]).all():
            raise InputError(f"The truth's column {recall_on!r} must hold only true and false, or 1 and 0.")
        recall_on = edges[recall_on].astype("boolean")
    return edges.index.isin(truth.subgraph(recall_on).edges.index)


def _clipped(network: Network, area: Any, crs: Any) -> Network:
    shapely.prepare(area)
    if shapely.covers(area, network.graph.edges.geometry.to_numpy()).all():
        return network
    return Network.of(network.graph.clip(area) if area.area else network.graph.subgraph([]), crs)


def _notes(proposal: Network, wanted: Network, known: Any, bounded: bool) -> list[str]:
    sides = {"proposal": proposal, "truth": wanted}
    if empty := [side for side, network in sides.items() if not len(network)]:
        return [f"The {side} has no roads in the area scored, so the scores are 0." for side in empty]
    notes = []
    if known is not None and (share := _outside(proposal, known)):
        notes.append(
            f"{share:.0%} of the proposal lies outside the area that the truth covers; clip= sets the area."
        )
    if not bounded and (share := _outside(wanted, shapely.box(*proposal.box.ravel()).buffer(100))):
        notes.append(
            f"{share:.0%} of the truth lies beyond the proposal and counts as missed; clip= sets the area."
        )
    return notes


def _outside(network: Network, area: Any) -> float:
    """Give the share of a network that lies outside an area, or 0 if that is not notable."""
    inside: Array = shapely.intersects_xy(area, network.lines.spread(500)[0])
    share = float(1 - inside.mean())
    return share if share >= _NOTABLE else 0.0
