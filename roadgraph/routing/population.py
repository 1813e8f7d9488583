"""Where people live, from points, polygons or a raster, as points that keep the total."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import Transformer

from roadgraph.core.arrays import Array, expand
from roadgraph.core.crs import as_crs, in_degree_box, reproject
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.io.tables import find_column
from roadgraph.routing.places import amounts, read_places, with_results

MAX_PLACES = 25_000_000
_RASTER_ENDINGS = (".tif", ".tiff", ".vrt", ".asc", ".img", ".nc")
_COUNT_NAMES = (
    "population",
    "people",
    "pop",
    "persons",
    "residents",
    "inhabitants",
    "total_pop",
    "pop_total",
)
_ID_NAMES = ("id", "fid", "objectid", "osm_id")
_SPREAD_M, _MOST_STEPS = 100.0, 64
_BLOCK_CELLS = 4_000_000
_WIDEST_M = 2e6


@dataclass(frozen=True, eq=False)
class People:
    """Points with people at them."""

    #: Users' own rows; for polygons, the id of each point's polygon as ``zone``.
    rows: pd.DataFrame
    #: Users' own shapes, if there is one for each point.
    shapes: Array | None
    xy: Array
    count: Array
    #: Whether each point lies outside the graph's footprint, where nothing is known of the roads.
    outside: Array
    #: The people in raster cells so far from the graph that they were only added up.
    beyond: float

    def table(self, graph: RoadGraph, results: dict[str, Any]) -> gpd.GeoDataFrame:
        """Put results beside the people."""
        shapes = shapely.points(self.xy) if self.shapes is None else self.shapes
        if self.shapes is None:
            shapes[np.isnan(self.xy).any(axis=1)] = None
        return with_results(self.rows, shapes, graph.crs, {"people": self.count, **results})


def read_people(source: Any, graph: RoadGraph, column: str | None, reach_m: float) -> People:
    """Read a population. Raster cells that lie more than `reach_m` beyond the graph are only added up."""
    beyond, shapes, noun = 0.0, None, "people's places"
    if is_raster(source):
        xy, count, beyond = _raster_cells(source, graph, reach_m)
        rows = pd.DataFrame(index=pd.RangeIndex(len(xy)))
    else:
        rows, shapes, xy = read_places(source, graph, noun, shape="")
        column = column or _count_column(rows)
        count = np.ones(len(rows)) if column is None else amounts(rows, column, noun)
        if column is not None and find_column(rows, column) == "people":
            rows = rows.drop(columns="people")
        if (shapely.area(shapes) > 0).any():
            (zone, xy), shapes = _spread(shapes, xy), None
            rows, count = pd.DataFrame({"zone": rows.index[zone]}), (count / np.bincount(zone))[zone]
    known = graph.footprint
    outside = np.zeros(len(xy), bool) if known is None else ~shapely.intersects_xy(known, xy)
    return People(rows, shapes, xy, count, outside, beyond)


def is_raster(source: Any) -> bool:
    """Say whether this is the path of a raster."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _RASTER_ENDINGS


def _count_column(table: pd.DataFrame) -> str | None:
    if table.columns.empty:
        return None
    if (found := find_column(table, *_COUNT_NAMES)) is not None:
        return str(found)
    ids = [find_column(table, name) for name in _ID_NAMES]
    texts = table.select_dtypes(["object", "string"]).items()  # One "n/a" makes text of a column of counts.
    written = [name for name, text in texts if text.astype("str").str.fullmatch(r"\d[\d., ]*").mean() >= 0.5]
    if others := [name for name in (*table.select_dtypes("number"), *written) if name not in ids]:
        raise InputError(
            f"Name the column that counts the people with people=; the numeric ones are {others[:12]}."
        )
    return None


def _spread(shapes: Array, fallback: Array) -> tuple[Array, Array]:
    """Cover each polygon with an even grid of points; give each point's row, and its place."""
    bounds = np.nan_to_num(shapely.bounds(shapes))
    size = bounds[:, 2:] - bounds[:, :2]
    steps = (
        np.ceil(size / _SPREAD_M).clip(1, _MOST_STEPS).astype(np.int64) * (shapely.area(shapes) > 0)[:, None]
    )
    steps = np.ceil(steps * np.sqrt(min(1, MAX_PLACES / 5 / steps.prod(axis=1).sum()))).astype(np.int64)
    zone, rank = expand(steps.prod(axis=1))
    cell = np.column_stack([rank % steps[zone, 0], rank // steps[zone, 0]])
    xy = bounds[zone, :2] + (cell + 0.5) * size[zone] / steps[zone]
    shapely.prepare(shapes)
    inside = shapely.intersects_xy(shapes[zone], xy)
    missed = np.flatnonzero(np.bincount(zone[inside], minlength=len(shapes)) == 0)
    zone, xy = np.concatenate([zone[inside], missed]), np.vstack([xy[inside], fallback[missed]])
    order = np.argsort(zone, kind="stable")
    return zone[order], xy[order]


def _raster_cells(path: Any, graph: RoadGraph, reach_m: float) -> tuple[Array, Array, float]:
    covered = graph.lines.coords
    if graph.footprint is not None:
        covered = np.vstack([covered, shapely.get_coordinates(graph.footprint)])
    low, high = covered.min(axis=0, initial=np.inf) - reach_m, covered.max(axis=0, initial=-np.inf) + reach_m
    places, counts, beyond = [np.empty((0, 2))], [np.empty(0)], 0.0
    for xy, count, crs in _filled_cells(Path(path), graph):
        near = _roughly_within(xy, crs, (*low, *high), graph.crs)  # Projecting a whole country takes minutes.
        xy = reproject(xy[near], crs, graph.crs)
        near[near] = inside = ((xy >= low) & (xy <= high)).all(axis=1)
        places.append(xy[inside])
        counts.append(count[near])
        beyond += float(count[~near].sum())
        if sum(map(len, counts)) > MAX_PLACES:
            raise InputError(f"{path} has over {MAX_PLACES:,} peopled cells here; sum it into larger cells.")
    return np.concatenate(places), np.concatenate(counts), beyond


def _roughly_within(xy: Array, crs: Any, bounds: Any, bounds_crs: Any) -> Array:
    """Mark at least the points that lie within bounds of another system."""
    if crs is None or not crs.is_geographic or not 0 < bounds[2] - bounds[0] < _WIDEST_M:
        return np.ones(len(xy), bool)
    west, south, east, north = Transformer.from_crs(bounds_crs, crs, always_xy=True).transform_bounds(*bounds)
    width = east - west + 360 * (east < west)
    return in_degree_box(xy, (west - 0.1, south - 0.1, west + width + 0.1, north + 0.1))


def _filled_cells(path: Path, graph: RoadGraph) -> Iterator[tuple[Array, Array, Any]]:
    """Yield, strip by strip, the centres and the counts of the cells that hold people, and their system."""
    with open_raster(path, graph) as raster:
        if raster.count != 1:
            raise InputError(f"{path.name} has {raster.count} bands; a population raster has one.")
        rows = max(1, _BLOCK_CELLS // raster.width)
        for top in range(0, raster.height, rows):
            window = (top, min(top + rows, raster.height)), (0, raster.width)
            band = raster.read(1, window=window, masked=True, out_dtype="float64")
            values = (band * raster.scales[0] + raster.offsets[0]).filled(0)
            if (wrong := (values < 0) | np.isinf(values)).any():
                raise InputError(
                    f"{path.name} counts {values[wrong][0]:g} people in a cell; declare that as no-data."
                )
            row, column = np.nonzero(values > 0)
            centres = np.column_stack(raster.transform @ (column + 0.5, row + top + 0.5))
            yield centres, values[row, column], as_crs(raster.crs)


@contextmanager
def open_raster(path: FilePath, graph: RoadGraph) -> Iterator[Any]:
    """Open a raster that can be laid over the graph."""
    from roadgraph.raster.sources import RasterSource

    with RasterSource(path).open() as raster:
        if raster.transform.is_identity or (raster.crs is None) != (graph.crs is None):
            raise InputError(f"{path} and the graph must both be georeferenced, or both be in plain metres.")
        yield raster
