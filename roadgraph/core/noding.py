"""Turn loose lines into a graph by finding where they meet."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, offsets_of, run_starts
from roadgraph.core.crs import (
    as_crs,
    check_declared,
    is_local,
    metric_crs,
    refuse_degrees,
    reproject,
    reproject_area,
)
from roadgraph.core.draft import cut_edges
from roadgraph.core.errors import InputError, warn
from roadgraph.core.grades import GRADES
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.paths import label_components
from roadgraph.core.speeds import implied_one_way

Join = Literal["ends", "vertices", "crossings"]

#: Spellings of ``oneway`` in OSM, Geofabrik's shapefiles (F, T, B) and ArcGIS (FT, TF): 1 is along
#: the line, -1 against it and 0 both ways.
_DIRECTIONS = (
    dict.fromkeys(["true", "yes", "y", "1", "1.0", "f", "ft", "forward"], 1)
    | dict.fromkeys(["-1", "-1.0", "t", "tf", "reverse", "backward"], -1)
    | dict.fromkeys(["false", "no", "n", "0", "0.0", "b", "both", "", "reversible", "alternating"], 0)
)
_ROUTING_TAGS = (
    *("oneway", "junction", "maxspeed", "oneway:bicycle"),
    *("access", "vehicle", "motor_vehicle", "motorcar", "bicycle", "foot"),
)
_SAME_PLACE_M, _MAX_SNAP_M = 1e-6, 100


def node_lines(
    lines: Any,
    crs: Any = None,
    *,
    join: Join = "vertices",
    snap_m: float = 0.01,
    keep_duplicates: bool = False,
    footprint: Any = None,
    meta: Mapping[str, Any] | None = None,
) -> RoadGraph:
    """Build a graph from lines, splitting them at junctions and keeping their columns.

    Multi-part lines are taken apart and heights dropped. Edges keep the rows' integer ids when each
    row gives one edge. Input columns ``u`` and ``v`` are kept as ``source_u`` and ``source_v``.

    Parameters
    ----------
    lines
        A GeoDataFrame, a GeoSeries or a sequence of shapely lines.
    crs
        Their coordinate system, if they declare none. Without either, or with ``"local"``, they are metres.
    join
        Where lines meet. ``"vertices"``: at shared vertices and where an end touches another line,
        so that a bridge is no junction. ``"ends"``: only end to end. ``"crossings"``: also wherever
        they cross.
    snap_m
        How near an end must come to touch.
    keep_duplicates
        Keep a road that is drawn twice. By default the first copy stays, with a warning.
    footprint
        The polygon that the lines' source covered, in their coordinate system.
    meta
        Facts about the source.

    Examples
    --------
    >>> cross = [shapely.LineString([(0, 5), (10, 5)]), shapely.LineString([(5, 0), (5, 10)])]
    >>> len(node_lines(cross).edges), len(node_lines(cross, join="crossings").edges)
    (2, 4)
    """
    if join not in ("ends", "vertices", "crossings"):
        raise InputError(f"join must be 'ends', 'vertices' or 'crossings', not {join!r}.")
    if not 0 <= snap_m <= _MAX_SNAP_M:
        raise InputError(f"snap_m must be from 0 to {_MAX_SNAP_M}, not {snap_m}; `repair` closes wider gaps.")
    table, shapes, source = _as_table(lines, crs)
    packed, row = _line_parts(shapes)
    if source is None and not is_local(crs):
        refuse_degrees(packed.coords, packed.segments())
    target = metric_crs(source, packed.coords)
    packed = Lines(reproject(packed.coords, source, target), packed.offsets)
    direction = _directions(table)[row]
    packed = packed.take(np.arange(len(row)), direction < 0)

    edge, along = (np.empty(0, np.int64), np.empty(0)) if join == "ends" else _meetings(packed, join, snap_m)
    _, parent, start, stop, _ = cut_edges(np.zeros((len(row), 2), np.int64), packed, 0, edge, along)
    pieces = packed.cut(parent, start, stop)
    xy, ends = merge_ends(pieces, max(snap_m, _SAME_PLACE_M))
    pieces = pieces.with_ends(xy[ends[:, 0]], xy[ends[:, 1]])
    keep = (ends[:, 0] != ends[:, 1]) | (pieces.length > 2 * max(snap_m, _SAME_PLACE_M))
    if not keep_duplicates and (twice := keep & _duplicates(pieces, ends, direction[parent] != 0)).any():
        warn(f"Dropped {twice.sum():,} roads that were drawn twice; keep_duplicates=True keeps them.")
        keep &= ~twice

    columns = _edge_columns(table, row[parent][keep]).assign(oneway=direction[parent][keep] != 0)
    return RoadGraph.from_arrays(
        xy,
        ends[keep],
        pieces.take(keep),
        columns,
        crs=target,
        footprint=None if footprint is None else reproject_area(footprint, source, target),
        meta={"source": "lines"} if meta is None else meta,
    )


def _as_table(lines: Any, crs: Any) -> tuple[pd.DataFrame, Array, Any]:
    if isinstance(lines, gpd.GeoSeries):
        lines = gpd.GeoDataFrame(geometry=lines.rename("geometry"))
    elif not isinstance(lines, gpd.GeoDataFrame):
        try:
            shapes = [lines] if isinstance(lines, shapely.Geometry) else list(lines)
            lines = gpd.GeoDataFrame(geometry=gpd.array.from_shapely(shapes))
        except (TypeError, ValueError) as error:
            raise InputError("Lines must be a GeoDataFrame, a GeoSeries or shapely LineStrings.") from error
    if lines.active_geometry_name is None:
        raise InputError("The table has no geometry column.")
    check_declared("The table of lines", lines.crs, crs)
    table = pd.DataFrame(lines.drop(columns=lines.active_geometry_name))
    return _with_standard_names(table), lines.geometry.to_numpy(), lines.crs or as_crs(crs)


def single_parts(shapes: Array) -> tuple[Array, Array]:
    """Take collections apart, however deeply nested, and give the row that each part came from."""
    row = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, whole = shapely.get_parts(shapes, return_index=True)
        row = row[whole]
    return shapes, row


def _line_parts(shapes: Array) -> tuple[Lines, Array]:
    """Pack every line that has a length, and give the row that each came from."""
    parts, row = single_parts(shapes)
    if not np.isfinite(shapely.get_coordinates(parts)).all():
        raise InputError("Some lines have NaN or infinite coordinates; remove those rows.")
    kind = shapely.get_dimensions(parts)
    usable = (kind == 1) & (shapely.length(parts) > 0)
    other = ((kind == 0) | (kind == 2)) & ~shapely.is_empty(parts)
    if other.any() and not usable.any():
        raise InputError(f"There are no lines, only shapes such as a {parts[other][0].geom_type}.")
    if dropped := len(shapes) - len(np.unique(row[usable])):
        warn(f"Dropped {dropped:,} rows that are empty or are not lines.")
    lines = Lines.from_shapely(parts[usable])
    moved = run_starts(lines.owner, *lines.coords.T)
    counts = np.bincount(lines.owner[moved], minlength=len(lines))
    return Lines(lines.coords[moved], offsets_of(counts)), row[usable]


def spelled(table: pd.DataFrame, name: str) -> Any:
    """Find the column of this name, in any letter case and with or without spaces and underscores."""
    plain = {re.sub("[ _]", "", str(label).lower()): label for label in table}
    return name if name in table else plain.get(name.replace("_", ""))


def _with_standard_names(table: pd.DataFrame) -> pd.DataFrame:
    """Copy the columns that set a road's speed and width to the names that later steps use; tidy grades."""
    if "other_tags" in table:  # Where GDAL, and so QGIS, puts most of an OSM way's tags.
        tags = table["other_tags"].astype("str")
        for key in _ROUTING_TAGS:
            if key not in table and (values := tags.str.extract(f'"{key}"=>"([^"]*)"')[0]).notna().any():
                if key == "oneway":  # As in `from_osm`, a value such as "unknown" leaves a road two-way.
                    values = values.where(values.isna() | values.isin(_DIRECTIONS), "no")
                table = table.assign(**{key: values})
    found = {name: spelled(table, name) for name in ("highway", "maxspeed", "speed_kph", "width_m")}
    table = table.assign(**{name: table[label] for name, label in found.items() if label is not None})
    if "highway" not in table and (label := spelled(table, "fclass")) is not None:  # Geofabrik's name.
        table = table.assign(highway=table[label].astype("str").str.replace(r"_grade\d$", "", regex=True))
    if (label := spelled(table, "road_grade")) is not None:
        grades = table[label].astype("str").str.strip().str.lower().replace("", None)
        if label == "road_grade" or grades.dropna().isin(GRADES).all():  # "Road Grade" may be a slope.
            table = table.assign(road_grade=grades)
    return table


def _directions(table: pd.DataFrame) -> Array:
    is_osm = "junction" in table or "other_tags" in table
    implied = implied_one_way(table) if is_osm else np.zeros(len(table), bool)
    if (name := spelled(table, "oneway")) is None:
        return implied.astype(np.int64)
    column = table[name]
    if column.dtype == bool:
        return np.asarray(column, np.int64)
    words = column.astype(object).where(column.notna(), "").map(str).astype("str").str.strip().str.lower()
    direction = words.map(_DIRECTIONS)
    if words.isin(["f", "t"]).any() and not (words == "b").any() and spelled(table, "fclass") is None:
        raise InputError(
            f"F and T in the column {name} may be false and true, or directions of travel; use yes, no or -1."
        )
    if direction.isna().any():
        raise InputError(
            f"Cannot read {words[direction.isna()].iloc[0]!r} in the column {name}: "
            "use yes, no or -1, or rename the column."
        )
    return np.asarray(direction.mask(implied & (words == ""), 1), np.int64)


def _meetings(lines: Lines, join: Join, snap_m: float) -> tuple[Array, Array]:
    """List the places, as line and metres along it, at which a line meets another or itself."""
    place = pd.factorize(np.round(lines.coords, 6) @ np.array([1, 1j]))[0]
    shared = np.bincount(place)[place] > 1
    tips = np.concatenate([lines.offsets[:-1], lines.offsets[1:] - 1])
    points = lines.coords[tips[np.unique(place[tips], return_index=True)[1]]]
    if join == "crossings":
        shapes = lines.to_shapely()
        a, b = shapely.STRtree(shapes).query(shapes, "intersects")
        crossings = shapely.intersection(shapes[a[a < b]], shapes[b[a < b]])
        points = np.vstack([points, shapely.get_coordinates(crossings)])
    reach = max(snap_m, _SAME_PLACE_M)
    hits = LineIndex(lines).within(points, reach)
    inside = (hits.along > reach) & (hits.along < lines.length[hits.line] - reach)
    return (
        np.concatenate([lines.owner[shared], hits.line[inside]]),
        np.concatenate([lines.along[shared], hits.along[inside]]),
    )


def merge_ends(lines: Lines, reach: float) -> tuple[Array, Array]:
    """Make one node of line ends within reach of each other; give the nodes and each line's two."""
    from scipy.spatial import KDTree

    place, places = pd.factorize(np.stack([lines.first, lines.last], axis=1).reshape(-1, 2) @ [1, 1j])
    xy = np.column_stack([places.real, places.imag])
    pairs = KDTree(xy, balanced_tree=False).query_pairs(reach * (1 + 1e-9), output_type="ndarray")
    node = label_components(pairs.astype(np.int64), len(xy))
    order = np.lexsort((xy[:, 1], xy[:, 0], node))  # The westernmost stands for all, whatever the row order.
    return xy[order[run_starts(node[order])]], node[place].reshape(-1, 2)


def _duplicates(lines: Lines, ends: Array, oneway: Array) -> Array:
    index = np.arange(len(lines))
    quarters = lines.interpolate(index, lines.length / 4) + lines.interpolate(index, lines.length * 3 / 4)
    shape = np.column_stack([lines.length, lines.interpolate(index, lines.length / 2), quarters])
    nodes = np.where(oneway[:, None], ends, np.sort(ends, axis=1))
    return np.asarray(pd.DataFrame(np.column_stack([nodes, oneway, shape.round(3)])).duplicated())


def _edge_columns(table: pd.DataFrame, row: Array) -> pd.DataFrame:
    """Give each edge its row's columns, and its row's id where that still names one edge."""
    index = table.index
    keeps_ids = pd.api.types.is_integer_dtype(index) and index[row].is_unique
    named = [name for name in index.names if name not in (None, "edge_id", *table)]
    if named:
        table = table.reset_index(named)
    elif not pd.api.types.is_integer_dtype(index) and index.nlevels == 1 and "source_id" not in table:
        table = table.assign(source_id=index)
    taken = {name: f"source_{name}" for name in ("u", "v", "geometry", "edge_id") if name in table}
    table = table.drop(columns=list(taken.values()), errors="ignore").rename(columns=taken)
    return table.iloc[row].set_axis(index[row] if keeps_ids else pd.RangeIndex(len(row)))
