"""Map updating: the roads that a base map lacks."""

import os
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.alignment import corners
from roadgraph.core.crossings import tagged_apart
from roadgraph.core.draft import Draft
from roadgraph.core.edits import ABOUT_THE_EDIT, Edits
from roadgraph.core.errors import InputError, warn
from roadgraph.core.graph import STRUCTURE, RoadGraph
from roadgraph.core.nearest import LineIndex
from roadgraph.io.formats import OSM_ENDINGS, as_graph
from roadgraph.reconnect.overlay import check_overlay, missing_stretches, share_along
from roadgraph.reconnect.registration import in_frame_of, registered
from roadgraph.reconnect.roads import Roads

_UNSEEN_SHARE = 0.2


def read_base(base: Any) -> RoadGraph:
    """Open a base map as `compare` does: from an OpenStreetMap file, every ``highway=*`` way."""
    if isinstance(base, str | os.PathLike) and os.fspath(base).lower().endswith(OSM_ENDINGS):
        from roadgraph.io.osm import from_osm

        return from_osm(base, roads="all")
    return as_graph(base)


def compare(
    found: Any,
    base: Any,
    *,
    tolerance_m: float = 10.0,
    min_length_m: float = 40.0,
    min_trips: int = 3,
    unseen: bool = False,
    register: bool = True,
) -> Edits:
    """List the roads that a base map lacks, as edits that are joined to it.

    Parameters
    ----------
    found
        The roads that were seen: a RoadGraph, a file, or lines in memory.
    base
        The map to update, in any of those forms. An OpenStreetMap file is read with every
        ``highway=*`` way, as ``from_osm(path, roads="all")`` does, so that a mapped service road or
        path is not reported as new. Where it has a footprint, nothing outside that is reported.
    tolerance_m
        A found road this near a mapped one is that road.
    min_length_m
        The shortest new road, or connected group of them, to report.
    min_trips
        Where the found roads have the column ``trips``, as those from tracks do, the fewest that make
        a road. One or two trips off the map are mostly corners cut between sparse fixes.
    unseen
        Also list the mapped roads that were not seen, as removals of the kind ``"unseen"``. No
        evidence is not evidence of no road, so review these before applying them.
    register
        Move the found roads onto the base map if they are offset from it, and refuse those that fit
        nowhere and cut across it. If False, both are taken as they lie.

    Returns
    -------
    Edits
        For `base`, in its coordinates, with the found roads' columns. ``confidence`` grows with a
        road's support or trips, length and distance from the map. It ranks the edits, and is no probability.

    Examples
    --------
    >>> main = shapely.LineString([(0, 0), (300, 0)])
    >>> seen = [shapely.LineString([(0, 3), (300, 3)]), shapely.LineString([(100, 3), (100, 80)])]
    >>> compare(seen, [main]).table.geometry[0].bounds
    (100.0, 0.0, 100.0, 80.0)
    """
    if not 0 <= min_length_m < np.inf:
        raise InputError(f"min_length_m must be 0 or more, not {min_length_m}.")
    found, base = as_graph(found), read_base(base)
    check_overlay((found, base), tolerance_m)
    if base.meta.get("source") == "osm" and base.meta.get("roads", "all") != "all":
        warn(
            "The base map was read without some of its ways, so mapped service roads and paths may be "
            'reported as new. Pass the file itself, or read it with from_osm(path, roads="all").'
        )
    if base.is_empty and base.footprint is None:  # It lies nowhere, so its system says nothing.
        base = RoadGraph.empty(found.crs)
    if found.is_empty and found.crs != base.crs:
        return Edits.for_graph(base)
    if found.crs is not None and base.crs is not None and not _overlap(found, base):
        raise InputError("The found roads and the base map do not overlap; check both coordinate systems.")
    found, roads = in_frame_of(found, base), Roads(Draft.of(base))
    if register:
        found = registered(found, base, roads.index, tolerance_m, "found")
    if base.footprint is not None and not found.is_empty:
        found = found.clip(base.footprint) if base.footprint.area else found.subgraph([])
    new = _new_roads(found, roads, tolerance_m, min_length_m)
    quiet = _numbers(new, "trips") < min_trips
    if len(new) and quiet.all():
        warn(
            f"All {len(new):,} roads off the map have under {min_trips} trips; lower min_trips to list them."
        )
    tables = [new[~quiet]]
    if unseen:
        tables.append(_unseen(found, base, tolerance_m, min_length_m))
    table = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
    return Edits(table, base.fingerprint)


def _numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """Read a column if it is there and numeric, and otherwise NaN."""
    if column in table and pd.api.types.is_numeric_dtype(table[column]):
        return table[column].astype(float)
    return pd.Series(np.nan, table.index)


def _overlap(found: RoadGraph, base: RoadGraph) -> bool:
    """Say whether the two lie within some kilometres of each other."""
    if found.is_empty or base.is_empty:
        return True
    boxes = [gpd.GeoSeries([shapely.box(*corners(g.lines.coords).ravel())], crs=g.crs) for g in (found, base)]
    here = boxes[0].to_crs(base.crs).iloc[0]
    return bool(np.isfinite(here.bounds).all() and here.envelope.distance(boxes[1].iloc[0].envelope) < 5000)


def _new_roads(found: RoadGraph, roads: Roads, tolerance_m: float, min_length_m: float) -> gpd.GeoDataFrame:
    new = missing_stretches(found, roads, tolerance_m)
    edges = pd.DataFrame(found.edges).iloc[new.edge].reset_index(drop=True)
    busy = 1 - np.exp(-_numbers(edges, "trips") / 4)
    belief = (
        _numbers(edges, "confidence").fillna(_numbers(edges, "support")).fillna(busy).fillna(1).clip(0, 1)
    )
    clearance = np.where(new.connects, np.maximum(new.clearance_m, 2 * tolerance_m), new.clearance_m)
    edges = edges.drop(columns=list(STRUCTURE))
    edges = edges.rename(columns={name: f"source_{name}" for name in (*ABOUT_THE_EDIT, "confidence")})
    table = gpd.GeoDataFrame(edges, geometry=gpd.GeoSeries(new.lines.to_shapely(), crs=roads.crs))
    joins = ("not joined to it directly", "joined to it at one end", "joined to it at both ends")
    return table.assign(
        kind="new_road",
        confidence=belief * np.tanh(clearance / (2.5 * tolerance_m)) * np.tanh(new.group_m / 80),
        reason=[
            f"part of {total:,.0f} m of road that the base map lacks; {joins[count]}"
            for total, count in zip(new.group_m.tolist(), new.joins.tolist(), strict=True)
        ],
        meets=~tagged_apart(edges, np.arange(len(edges))),
    )[new.group_m >= min_length_m]


def _unseen(found: RoadGraph, base: RoadGraph, tolerance_m: float, min_length_m: float) -> gpd.GeoDataFrame:
    edges = base.edges
    share = share_along(base.lines, LineIndex(found.lines), tolerance_m)
    keep = (share < _UNSEEN_SHARE) & (base.lines.length >= min_length_m)
    if found.footprint is not None:
        keep &= edges.geometry.covered_by(found.footprint).to_numpy()
    return gpd.GeoDataFrame(
        {
            "kind": "unseen",
            "confidence": 0.0,
            "reason": [f"only {seen:.0%} of this mapped way was seen" for seen in share[keep]],
            "edge": edges.index[keep],
        },
        geometry=edges.geometry[keep].to_numpy(),
        crs=base.crs,
    )
