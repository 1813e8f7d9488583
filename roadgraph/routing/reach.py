"""How far one gets in a given time: isochrones, and rasters of travel time."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import shapely

from roadgraph.core.arrays import Array, expand
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import FilePath, atomic, check_geotiff
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.progress import track
from roadgraph.core.speeds import Profile
from roadgraph.io.formats import as_graph
from roadgraph.routing.access import nearest_minutes
from roadgraph.routing.intervals import Interval, with_ranges
from roadgraph.routing.network import Network
from roadgraph.routing.places import read_places
from roadgraph.routing.times import warn_if_far

MAX_CELLS = 25_000_000
_OUTLINE_CELLS, _STRIP_CELLS = 3000, 2_000_000


def isochrones(
    graph: Any,
    origins: Any,
    minutes: float | Sequence[float] = (5, 10, 15),
    *,
    direction: Literal["from", "to"] = "from",
    combine: bool = False,
    buffer_m: float = 50.0,
    profile: str | Profile = "drive",
    interval: float | Interval | None = None,
) -> gpd.GeoDataFrame:
    """Find what is reached in so many minutes. Roads are followed, and cut where the time runs out.

    Parameters
    ----------
    graph, origins, profile, interval
        As for `travel_times`.
    minutes
        The times.
    direction
        Whether people travel ``"from"`` the origins or ``"to"`` them; one-way roads make a difference.
    combine
        Give one shape for each time, reached from any origin, and not one for each origin.
    buffer_m
        How far the shape extends from the roads reached. With 0 the shape is those roads, as lines.

    Returns
    -------
    geopandas.GeoDataFrame
        ``origin`` (unless combined), ``minutes``, ``road_km`` and the shape, longest time first so that
        plots show them all. With `interval`, three rows for each, told apart by ``bound``: ``"high"``
        may be reached, ``"estimate"`` is, and ``"low"`` is reached even if the guesses are wrong.

    Examples
    --------
    >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (9000, 0)])]).assign(speed_kph=60)
    >>> isochrones(graph, (0, 0), [1, 2.5], buffer_m=0).geometry.length.round().tolist()
    [2500.0, 1000.0]
    """
    limits = sorted(set(np.atleast_1d(minutes).astype(float).tolist()), reverse=True) or [0.0]
    for limit in limits:
        require_positive(minutes=limit, buffer_m=buffer_m or None)
    if direction not in ("from", "to"):
        raise InputError(f"direction must be 'from' or 'to', not {direction!r}.")
    graph = as_graph(graph)
    places = read_places(origins, graph, "origins")
    network = Network.of(graph, profile, places.xy)
    warn_if_far(network, origins=places)
    stops, rows = np.arange(len(places.xy)), []
    groups = [(None, stops)] if combine else list(zip(places.ids, stops[:, None], strict=True))
    arcs = network.arcs(inbound=direction == "to")
    for origin, group in track(groups, "Isochrones"):
        costs = _node_seconds(network, group, arcs, direction == "to", limits[0] * 60, interval)
        for limit, (bound, (cost, seconds)) in product(limits, costs.items()):
            roads = _reached(network, cost, seconds, limit * 60, direction == "to")
            shape = (
                _outline(roads, buffer_m) if buffer_m else shapely.MultiLineString(list(roads.to_shapely()))
            )
            rows.append((origin, limit, bound, roads.length.sum() / 1000, shape))
    table = gpd.GeoDataFrame(
        rows, columns=["origin", "minutes", "bound", "road_km", "geometry"], crs=graph.crs
    )
    return table.drop(columns=["origin"] * combine + ["bound"] * (interval is None))


def _node_seconds(
    network: Network, stops: Array, arcs: Any, inbound: bool, limit: float, interval: float | Interval | None
) -> dict[str, tuple[Array, Array]]:
    """For each bound: the seconds to each node of the network, and the seconds along each piece."""
    pieces = network.pieces

    def measure(roads: Network) -> dict[str, Array]:
        if roads is network:
            return {"node": roads.search(stops, arcs, limit).cost, "piece": roads.seconds}
        cost = roads.search(stops, roads.arcs(inbound=inbound), limit).cost
        # A draw may have moved stops, so its nodes past the graph's own are other ones.
        ours, theirs = np.full(pieces.node_count, np.inf), len(network.graph.xy)
        stayed = (roads.edge == network.edge) & (roads.edge >= 0)
        ours[:theirs], ours[pieces.node[stayed]] = cost[:theirs], cost[roads.pieces.node[stayed]]
        return {"node": ours, "piece": network.seconds_at(roads.kph)}

    found = with_ranges(measure, network, interval)
    names = {"estimate": ""} if interval is None else {"high": "_low", "estimate": "", "low": "_high"}
    return {bound: (found[f"node{end}"], found[f"piece{end}"]) for bound, end in names.items()}


def _reached(network: Network, cost: Array, seconds: Array, limit: float, inbound: bool) -> Lines:
    """Cut out the stretches of road that are reached from either end of each piece."""
    pieces = network.pieces
    at = np.flatnonzero((cost[pieces.ends] < limit).any(axis=1) & (seconds > 0) & (seconds < np.inf))
    share = np.clip((limit - cost[pieces.ends[at]]) / seconds[at, None], 0, 1)
    share[network.oneway[pieces.edge[at]], 0 if inbound else 1] = 0
    share[share.sum(axis=1) >= 1] = (1, 0)
    row, side = np.nonzero(share)
    start, stop = pieces.start[at][row], pieces.stop[at][row]
    metres = share[row, side] * (stop - start)
    return network.graph.lines.cut(
        pieces.edge[at][row], np.where(side, stop - metres, start), np.where(side, stop, start + metres)
    )


def _outline(roads: Lines, buffer_m: float) -> Any:
    """Outline all that lies within `buffer_m` of the roads, as a contour of the distance to them.

    That is true to a fraction of a cell, and many times quicker than uniting the roads' buffers.
    """
    import contourpy
    import cv2

    if not len(roads):
        return shapely.MultiPolygon()
    cell = max(buffer_m / 4, np.ptp(roads.coords, axis=0).max() / _OUTLINE_CELLS)
    radius = max(buffer_m / cell, 1.2)
    corner = (np.floor(roads.coords.min(axis=0) / cell) - np.ceil(radius) - 2) * cell
    steps = np.ceil(roads.length / cell).astype(np.int64).clip(1)
    line, step = expand(steps + 1)
    column, row = (
        np.rint((roads.interpolate(line, step * (roads.length / steps)[line]) - corner) / cell)
        .astype(np.int64)
        .T
    )
    away = np.ones((row.max() + int(radius) + 4, column.max() + int(radius) + 4), np.uint8)
    away[row, column] = 0
    distance = cv2.distanceTransform(away, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    contours: Any = contourpy.contour_generator(z=distance, fill_type="ChunkCombinedOffsetOffset")
    # The level is kept off whole numbers, at which a ring could touch itself.
    (points,), (rings,), (polygons,) = contours.filled(-1, radius - 0.013)
    offsets = [np.asarray(part, np.int64) for part in (rings, polygons, [0, np.size(polygons) - 1])]
    return shapely.from_ragged_array(
        shapely.GeometryType.MULTIPOLYGON, np.asarray(points) * cell + corner, offsets
    )[0]


def travel_time_raster(
    graph: Any,
    facilities: Any,
    path: FilePath,
    *,
    resolution_m: float = 100.0,
    profile: str | Profile = "drive",
    interval: float | Interval | None = None,
) -> None:
    """Write the minutes from the centre of each cell to its nearest facility, as a GeoTIFF.

    Cells outside the footprint or too far from a road hold no data (NaN). Cells whose road leads to no
    facility hold inf. With `interval`, bands 2 and 3 hold the range.

    Parameters
    ----------
    graph, facilities, profile, interval
        As for `accessibility`.
    path
        The file to write.
    resolution_m
        The side of a cell.
    """
    import rasterio

    require_positive(resolution_m=resolution_m)
    check_geotiff(path, graph, facilities)
    graph = as_graph(graph)
    sites = read_places(facilities, graph, "facilities")
    x, y = _cell_centres(graph, resolution_m)
    strips: list[Array] = []
    for part in np.array_split(y, min(len(y), -(-len(x) * len(y) // _STRIP_CELLS))):
        xy, known = np.stack(np.meshgrid(x, part), axis=-1), graph.footprint
        inside = np.ones(xy.shape[:2], bool) if known is None else shapely.intersects_xy(known, *xy.T).T
        network = Network.of(graph, profile, sites.xy, xy[inside])
        if not strips:
            warn_if_far(network, facilities=sites)
        strips.append(_minutes(network, len(sites.xy), inside, interval))
    values = np.hstack(strips)
    layout = dict(zip(("count", "height", "width"), values.shape, strict=True))
    west, north = x[0] - resolution_m / 2, y[0] + resolution_m / 2
    transform = rasterio.Affine(resolution_m, 0, west, 0, -resolution_m, north)
    with rasterio.MemoryFile() as memory:  # GDAL can close a file on a full disk without an error.
        with memory.open(
            driver="GTiff",
            dtype="float32",
            nodata=np.nan,
            crs=graph.crs,
            transform=transform,
            compress="deflate",
            **layout,
        ) as raster:
            raster.write(values)
            raster.descriptions = ("minutes", "minutes_low", "minutes_high")[: len(values)]
        with atomic(path) as draft:
            draft.write_bytes(memory.read())


def _minutes(network: Network, sites: int, inside: Array, interval: float | Interval | None) -> Array:
    """Give the bands of a strip. The network's stops are so many facilities, and then the cells `inside`."""
    targets, cells = np.split(np.arange(len(network.xy)), [sites])
    bands = with_ranges(
        lambda roads: {"minutes": nearest_minutes(roads, cells, targets)[0]}, network, interval
    )
    values = np.full((len(bands), *inside.shape), np.nan, np.float32)
    values[:, inside] = np.where(network.edge[cells] >= 0, list(bands.values()), np.nan)
    return values


def _cell_centres(graph: RoadGraph, side: float) -> tuple[Array, Array]:
    """Lay a north-up grid over the footprint or the roads; give its columns' x and its rows' y."""
    covered = graph.lines.coords if graph.footprint is None else shapely.get_coordinates(graph.footprint)
    covered = covered if len(covered) else np.zeros((1, 2))
    low, high = np.floor(covered.min(axis=0) / side), np.floor(covered.max(axis=0) / side) + 1
    if (high - low).prod() > MAX_CELLS:
        least = side * np.sqrt((high - low).prod() / MAX_CELLS)
        raise InputError(f"That is more than {MAX_CELLS:,} cells; use cells of over {least:.3g} m.")
    return (np.arange(low[0], high[0]) + 0.5) * side, (np.arange(high[1], low[1], -1) - 0.5) * side
