"""Coordinate systems: every graph is in true metres."""

import os
from functools import lru_cache
from typing import Any

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from pyproj import CRS

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import existing

WGS84 = 4326
#: Given as a coordinate system, this says that the numbers are metres in a frame of their own.
LOCAL = "local"
#: A projection is kept when a metre on it is within this share of a metre on the ground.
SCALE_TOLERANCE = 0.005
#: The same for a graph that has its projection: the rim of a wide region is less true than its middle.
PART_TOLERANCE = 0.03
_UTM_REACH_DEGREES = 5.0
#: Lines whose usual segment is shorter than this are not roads in metres.
_SHORTEST_STEP = 0.5


def is_local(crs: Any) -> bool:
    """Say whether the user has declared plain metres."""
    return isinstance(crs, str) and crs == LOCAL


def as_crs(crs: Any) -> CRS | None:
    """Read anything that names a coordinate system. None and `LOCAL` give None: a plain frame in metres."""
    if is_local(crs):
        return None
    if crs is None or isinstance(crs, CRS):
        return crs
    try:
        return CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"{crs!r} is not a known coordinate system; try a code like EPSG:4326.") from error


def check_declared(noun: str, declared: CRS | None, given: Any) -> None:
    """Refuse a ``crs=`` that contradicts what the data declares."""
    if (
        declared is not None
        and given is not None
        and not declared.equals(as_crs(given), ignore_axis_order=True)
    ):
        raise InputError(f"{noun} declares {declared.name}, but crs= says {given}; leave crs= out.")


@lru_cache(maxsize=32)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def reproject(xy: Array, source: Any, target: Any) -> Array:
    """Move an (n, 2) array of x, y (or longitude, latitude) from one system to another."""
    source, target = as_crs(source), as_crs(target)
    if source is None and target is None:
        return xy
    if source is None or target is None:
        raise InputError("One input has a coordinate system and the other has none; give both one.")
    if source.srs == target.srs or not len(xy):
        return xy
    transformer = _transformer(source.srs, target.srs)
    if len(xy) == 1:  # pyproj takes an array of one for a scalar, which NumPy deprecates.
        return np.array([transformer.transform(*xy[0].tolist())])
    return np.column_stack(transformer.transform(xy[:, 0], xy[:, 1]))


def reproject_geometry(geometry: Any, source: Any, target: Any) -> Any:
    """Move shapely geometries, vertex by vertex, from one system to another."""
    return shapely.transform(geometry, lambda xy: reproject(xy, source, target))


def reproject_area(area: Any, source: Any, target: Any) -> Any:
    """Move a polygon, adding vertices so that its long sides bend as they should."""
    if as_crs(source) == as_crs(target) or area.is_empty:
        return area
    area = reproject_geometry(shapely.segmentize(area, area.length / 256), source, target)
    in_degrees = (system := as_crs(target)) is not None and system.is_geographic
    return shapely.make_valid(shapely.transform(area, _unbroken) if in_degrees else area)


def _unbroken(lon_lat: Array) -> Array:
    """Let the longitudes of points on both sides of the antimeridian run on past 180."""
    lon, lat = lon_lat.T
    broken = np.isfinite(lon).all() and np.ptp(lon % 360) < 180 < np.ptp(lon)
    return np.column_stack([lon % 360, lat]) if broken else lon_lat


def fits_degrees(xy: Array) -> bool:
    """Say whether there are points, and all could be longitude and latitude."""
    return bool(len(xy)) and not (np.abs(xy) > (360, 90)).any()


def refuse_degrees(xy: Array, segment: Array) -> None:
    """Refuse lines with no system that are plainly in degrees. `segment` lists where their steps start."""
    if fits_degrees(xy) and np.median(np.hypot(*(xy[segment + 1] - xy[segment]).T)) < _SHORTEST_STEP:
        raise InputError(
            "The roads have no coordinate system, and their numbers look like degrees; "
            'pass crs=4326 if they are, or crs="local" if they are metres.'
        )


def bare_crs(xy: Array, crs: Any, near: Array) -> Any:
    """Give the system of points that declare none: `crs`, unless only as degrees are they by those `near`."""
    if crs is None or not len(near) or not fits_degrees(xy):
        return crs
    low, high, placed = near.min(axis=0), near.max(axis=0), reproject(xy, WGS84, crs)
    far_as_metres = (low > 10_000).any() or (high < -10_000).any()
    return WGS84 if far_as_metres or ((placed >= low) & (placed <= high)).all(axis=1).any() else crs


def in_degree_box(lon_lat: Array, bounds: Any) -> Array:
    """Mark the points within (west, south, east, north), in whichever turn their longitudes are given."""
    (west, south, east, north), (lon, lat) = bounds, lon_lat.T
    inside: Array = (lat >= south) & (lat <= north)
    inside[inside] = (lon[inside] - west) % 360 <= east - west
    return inside


def part_near(area: Any, lon_lat: Array) -> Any:
    """Cut an area in degrees down to the surroundings of some points, where their projection holds."""
    if not len(lon_lat):
        return area
    unbroken = _unbroken(lon_lat)
    low, high = unbroken.min(axis=0) - _UTM_REACH_DEGREES, unbroken.max(axis=0) + _UTM_REACH_DEGREES
    turns = np.array([-360, 0, 360])
    around = shapely.union_all(shapely.box(low[0] + turns, low[1], high[0] + turns, high[1]))
    return area & around if area.overlaps(around) or area.contains(around) else area


def _lon_lat(xy: Array, crs: CRS) -> Array:
    lon_lat = reproject(xy, crs, WGS84)
    wrong = ~np.isfinite(lon_lat).all(axis=1) | (np.abs(lon_lat) > (360, 90)).any(axis=1)
    if wrong.any():
        x, y = xy[wrong.argmax()]
        raise InputError(
            f"The point ({x:.10g}, {y:.10g}) cannot be in {crs.name}. "
            "Check the coordinate system, and that x (longitude) comes before y (latitude)."
        )
    return lon_lat


def is_true_metres(crs: CRS, xy: Array, tolerance: float = SCALE_TOLERANCE) -> bool:
    """Say whether a unit of the system is a metre on the ground, in every direction, amid these points."""
    if crs.is_engineering:
        return bool(crs.axis_info[0].unit_conversion_factor == 1)
    if not crs.is_projected or crs.axis_info[0].unit_conversion_factor != 1:
        return False
    if not len(xy):
        return True
    if "Pseudo-Mercator" in crs.name:  # True nowhere, though at the equator it comes close.
        return False
    centre = xy[:: max(1, len(xy) // 1000)].mean(axis=0)
    origin, *ends = _lon_lat(
        centre + np.array([[0, 0], [100, 0], [0, 100], [60, 80], [-80, 60], [80, 60], [-60, 80]]), crs
    ).tolist()
    ground = [pyproj.Geod(ellps="WGS84").inv(*origin, *end)[2] for end in ends]
    return all(abs(metres / 100 - 1) <= tolerance for metres in ground)


def metric_crs(crs: Any, xy: Array) -> CRS | None:
    """Choose the system in true metres for points given in `crs`.

    That is `crs` itself if it qualifies, else the points' UTM zone, else (near a pole, or for a
    region wider than a zone) an azimuthal equidistant projection about their centre.

    Examples
    --------
    >>> metric_crs(4326, np.array([[179.99, -17.0], [-179.98, -17.0]])).name
    'WGS 84 / UTM zone 1S'
    """
    system = as_crs(crs)
    if system is None or is_true_metres(system, xy):
        return system
    if system.is_engineering:
        raise InputError(f"The local system {system.name} is not in metres; rescale the data to metres.")
    if not len(xy):
        return CRS.from_epsg(32631)
    extremes = xy[np.concatenate([xy.argmin(axis=0), xy.argmax(axis=0)])]
    lon, lat = _lon_lat(np.vstack([extremes, xy[:: max(1, len(xy) // 1000)]]), system).T
    east = (lon - lon[0] + 180) % 360 - 180  # Unbroken at the antimeridian.
    centre_lon = (lon[0] + (east.min() + east.max()) / 2 + 180) % 360 - 180
    centre_lat = (lat.min() + lat.max()) / 2
    zone = int((centre_lon + 180) // 6) % 60 + 1
    reach = np.abs((lon - (zone * 6 - 183) + 180) % 360 - 180) * np.cos(np.radians(lat))
    if -80 < centre_lat < 84 and reach.max() < _UTM_REACH_DEGREES:
        return CRS.from_epsg((32600 if centre_lat >= 0 else 32700) + zone)
    centre = f"+lat_0={centre_lat:.2f} +lon_0={centre_lon:.2f}"
    return CRS.from_proj4(f"+proj=aeqd {centre} +datum=WGS84 +title=local_equidistant")


def as_area(area: Any, crs: Any, *, assume: Any = None, near: Array | None = None) -> Any:
    """Read an area as one polygon in `crs`.

    Parameters
    ----------
    area
        A polygon, ``(west, south, east, north)``, a GeoSeries, a GeoDataFrame or a vector file.
    crs
        The system of the result.
    assume
        The system of an area that declares none. By default `bare_crs` chooses.
    near
        Points of the data, in `crs`. A continent or the whole world is cut down to their surroundings.
    """
    source, near = assume, np.empty((0, 2)) if near is None else near
    if isinstance(area, str | os.PathLike):
        from roadgraph.core.layers import read_layer

        path = existing(area)
        if not isinstance(area := read_layer(path, shape="Polygon"), gpd.GeoDataFrame):
            raise InputError(f"{path.name} has no geometry; an area is a file of polygons.")
    if isinstance(area, gpd.GeoSeries | gpd.GeoDataFrame):
        source = area.crs or source
        area = shapely.union_all(shapely.make_valid(area.geometry.to_numpy()))
    is_bounds = not isinstance(area, shapely.Geometry)
    if is_bounds and np.shape(area) != (4,):
        raise InputError(f"Bounds are (west, south, east, north), not {area!r}.")
    xy = np.asarray(area, float).reshape(2, 2) if is_bounds else shapely.get_coordinates(area)
    source = as_crs(source or bare_crs(xy, crs, near))
    in_degrees = source is not None and source.is_geographic
    area = _box(area, in_degrees) if is_bounds else shapely.make_valid(area)
    if not area.area > 0:
        raise InputError(f"An area must be a polygon with some extent, not {area.wkt[:60]}.")
    if source is not None and in_degrees:
        _lon_lat(xy, source)
        area = part_near(area, reproject(near, crs, source))
    return reproject_area(area, source, crs)


def _box(bounds: Any, in_degrees: bool) -> Any:
    west, south, east, north = map(float, bounds)
    if in_degrees and west - east > 180:
        east += 360  # The box crosses the antimeridian.
    if not (west < east and south < north):
        raise InputError(f"Bounds are (west, south, east, north), but {bounds!r} encloses nothing.")
    return shapely.box(west, south, east, north)
