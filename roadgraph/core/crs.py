"""Coordinate systems: every graph is in true metres."""

import os
from functools import lru_cache
from pathlib import Path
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
#: A projection is kept when a metre on it is within this share of a metre on the ground.
SCALE_TOLERANCE = 0.005
_UTM_REACH_DEGREES = 5.0


def as_crs(crs: Any) -> CRS | None:
    """Read anything that names a coordinate system. None stays None: a plain frame in metres."""
    if crs is None or isinstance(crs, CRS):
        return crs
    try:
        return CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"{crs!r} is not a known coordinate system; try a code like EPSG:4326.") from error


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
    return shapely.make_valid(reproject_geometry(shapely.segmentize(area, area.length / 256), source, target))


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


def is_true_metres(crs: CRS, xy: Array) -> bool:
    """Say whether a unit of the system is a metre on the ground, both ways, amid these points."""
    if crs.is_engineering:
        return bool(crs.axis_info[0].unit_conversion_factor == 1)
    if not crs.is_projected or crs.axis_info[0].unit_conversion_factor != 1:
        return False
    if not len(xy):
        return True
    centre = xy[:: max(1, len(xy) // 1000)].mean(axis=0)
    origin, *ends = _lon_lat(centre + np.array([[0, 0], [100, 0], [0, 100]]), crs).tolist()
    ground = [pyproj.Geod(ellps="WGS84").inv(*origin, *end)[2] for end in ends]
    return all(abs(metres / 100 - 1) <= SCALE_TOLERANCE for metres in ground)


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
    return CRS.from_proj4(f"+proj=aeqd +lat_0={centre_lat:.2f} +lon_0={centre_lon:.2f} +datum=WGS84")


def as_area(area: Any, crs: Any, *, assume: Any = None) -> Any:
    """Read an area as one polygon in `crs`.

    Parameters
    ----------
    area
        A polygon, ``(west, south, east, north)``, a GeoSeries, a GeoDataFrame or a vector file.
    crs
        The system of the result.
    assume
        The system of an area that declares none. By default, `crs`.
    """
    source = crs if assume is None else assume
    if isinstance(area, str | os.PathLike):
        reader = gpd.read_parquet if Path(area).suffix.lower() == ".parquet" else gpd.read_file
        try:
            area = reader(existing(area))
        except RuntimeError as error:
            raise InputError(f"Cannot read {area} as an area: {error}") from error
    if isinstance(area, gpd.GeoSeries | gpd.GeoDataFrame):
        source = area.crs or source
        area = shapely.union_all(shapely.make_valid(area.geometry.to_numpy()))
    elif not isinstance(area, shapely.Geometry):
        area = _box(area, as_crs(source))
    if not area.area > 0:
        raise InputError(f"An area must be a polygon with some extent, not {area.wkt[:60]}.")
    if (system := as_crs(source)) is not None and system.is_geographic:
        _lon_lat(shapely.get_coordinates(area), system)
    return reproject_area(shapely.make_valid(area), source, crs)


def _box(bounds: Any, crs: CRS | None) -> Any:
    if np.shape(bounds) != (4,):
        raise InputError(f"Bounds are (west, south, east, north), not {bounds!r}.")
    west, south, east, north = map(float, bounds)
    if crs is not None and crs.is_geographic and west - east > 180:
        east += 360  # The box crosses the antimeridian.
    if not (west < east and south < north):
        raise InputError(f"Bounds are (west, south, east, north), but {bounds!r} encloses nothing.")
    return shapely.box(west, south, east, north)
