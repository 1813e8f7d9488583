"""From GPS tracks to a graph."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
import shapely

from roadgraph.core.crs import WGS84, as_area
from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.core.workers import workers
from roadgraph.io.tracks import TrackFormat
from roadgraph.models.forest import Forest, shipped_forest
from roadgraph.raster.tiles import Tiling
from roadgraph.tracks import drawing, network
from roadgraph.tracks.centrelines import draft_roads
from roadgraph.tracks.keygrids import as_classifier, trace_key_grids
from roadgraph.tracks.loading import around, open_fleet
from roadgraph.tracks.refining import refine, survey
from roadgraph.tracks.roads import Roads

#: Fixes this far outside `within` are used too, or roads along its border would be lost.
_MARGIN_M = 500.0
_FORESTS = {"paper": "key_grids", "paper_filled": "key_grids_filled"}


def from_tracks(
    tracks: Any,
    *,
    method: Literal["learned", "paper", "paper_filled"] = "learned",
    classifier: Forest | FilePath | None = None,
    min_vehicles: int = 1,
    crs: Any = None,
    datum: Literal["wgs84", "gcj02"] = "wgs84",
    columns: Mapping[str, Hashable | None] | None = None,
    within: Any = None,
    tiling: Tiling | None = None,
) -> RoadGraph:
    """Find the roads that GPS tracks follow, with each road's traffic, speed and direction.

    Parameters
    ----------
    tracks
        A CSV, Parquet, GPX, GeoJSON or GeoLife file, a folder or list of them, a DataFrame, a
        GeoDataFrame of points or lines, or a movingpandas trajectory or collection. Rows may be in
        any order if they have times.
    method
        ``"learned"`` finds centrelines with a small network and checks them against the trips.
        ``"paper"`` is the key-grid method as published, which needs a fix every second or so, and
        ``"paper_filled"`` is that with points filled in between fixes.
    classifier
        A forest from `roadgraph.tracks.fit_key_grids`, or its file. It runs the key-grid method
        with the cell size and filling that it was fitted for.
    min_vehicles
        Drop every stretch that fewer vehicles used, such as one person's driveway. Where the tracks
        have no vehicle ids, each track counts as a vehicle.
    crs
        The system of the coordinates, if not longitude and latitude; ``"local"`` for plain metres.
    datum
        ``"gcj02"`` undoes the shift of Chinese maps and fleet data.
    columns
        The columns that hold ``x``, ``y``, ``time``, ``trip``, ``vehicle``, ``heading`` or ``speed``,
        where their names are unusual; None says that there is none. In a file with no header, columns
        are numbered from 0. Headings and speeds serve only to notice swapped coordinates.
    within
        Keep only the roads in this area: ``(west, south, east, north)`` or a polygon in degrees, a
        GeoDataFrame or a vector file.
    tiling
        The executor, retries and resume folder for drawing, the network, thinning and matching. It
        never changes the result.

    Returns
    -------
    RoadGraph
        Edges carry ``trips``, ``vehicles``, the median ``speed_kph`` (NaN without times) and
        ``oneway``. ``meta`` counts the fixes that were read and dropped.

    Examples
    --------
    >>> import shapely
    >>> import roadgraph as rg
    >>> road = rg.from_lines([shapely.LineString([(0, 0), (1000, 0)])]).assign(oneway=True)
    >>> graph = from_tracks(rg.simulate.simulate_tracks(road, trips=30))
    >>> round(graph.length_km, 1), graph.edges[["vehicles", "oneway"]].to_numpy().tolist()
    (1.0, [[6, True]])
    """
    if method != "learned" and method not in _FORESTS:
        raise InputError(f"method must be 'learned', 'paper' or 'paper_filled', not {method!r}.")
    if not min_vehicles >= 1:
        raise InputError(f"min_vehicles must be at least 1, not {min_vehicles}.")
    forest = None
    if classifier is not None or method in _FORESTS:
        forest = as_classifier(shipped_forest(_FORESTS[method]) if classifier is None else classifier)
    form = TrackFormat(crs, datum, columns or {}, _widened(within))
    tiling = tiling or Tiling()
    spacing_m = drawing.SPACING_M if forest is None else 0.0
    with workers(tiling.workers), open_fleet(tracks, form, spacing_m) as fleet:
        if min_vehicles > 1 and len(fleet) and not fleet.names_vehicles:
            warn(
                "No vehicle ids were found, so each track counts as a vehicle. "
                'Name them, as in columns={"vehicle": "plate"}.'
            )
        if not len(fleet):
            roads = Roads.of(RoadGraph.empty())
        else:
            roads = draft_roads(fleet, tiling) if forest is None else trace_key_grids(fleet, forest, tiling)
        roads, table = (refine if forest is None else survey)(roads, fleet, min_vehicles, tiling)
    if not len(roads.ends):
        advice = f" None was used by {min_vehicles} vehicles." if min_vehicles > 1 and len(fleet) else ""
        warn(f"No roads were found: {fleet.summary()}.{advice}")
    resolution_m = network.FINE_M if forest is None else forest.meta["cell_m"]
    # The hull of the fixes would point to the ends of the roads that min_vehicles hides.
    footprint = fleet.footprint if min_vehicles == 1 else around(roads.lines.to_shapely())
    meta = {"source": "tracks", "resolution_m": resolution_m, **fleet.facts}
    graph = RoadGraph.from_arrays(
        roads.xy,
        roads.ends,
        roads.lines,
        {**table, "origin": "tracks"},
        crs=fleet.crs,
        footprint=footprint,
        meta=meta,
    )
    if within is None or graph.is_empty:
        return graph
    return graph.clip(as_area(within, graph.crs, assume=graph.crs and WGS84, near=graph.xy))


def _widened(within: Any) -> Any:
    """Add the margin to an area, in a frame that is not known until the tracks are read."""
    if within is None:
        return None
    try:
        area = as_area(within, WGS84)
    except InputError:  # Not degrees, so metres in a plain frame.
        return as_area(within, None).buffer(_MARGIN_M)
    metres_per_degree = 111_000 * max(np.cos(np.radians(area.centroid.y)), 0.1)
    return area.buffer(_MARGIN_M / metres_per_degree) & shapely.box(-360, -90, 360, 90)
