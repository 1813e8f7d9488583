"""The road graph: two validated tables that never change."""

import copy
import hashlib
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Protocol

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from roadgraph.core.arrays import Array, in_bulk
from roadgraph.core.crs import PART_TOLERANCE, SCALE_TOLERANCE, as_area, as_crs, is_true_metres
from roadgraph.core.errors import InputError
from roadgraph.core.grades import GRADES, check_grades
from roadgraph.core.lines import Lines

#: Columns that follow from the graph's shape, and so cannot be assigned.
STRUCTURE = ("u", "v", "length_m", "geometry")
_END_TOLERANCE_M = 1e-3


class Applicable(Protocol):
    """Anything that turns a graph into another, such as `Edits`."""

    def apply_to(self, graph: "RoadGraph", /) -> "RoadGraph":
        """Return the changed graph."""


class RoadGraph:
    """A road network in metres. One edge is one road; loops and parallel roads are kept.

    Most graphs come from `extract`, `from_lines`, `from_osm` or `read`. A graph is checked once,
    here, and never changes: every method and function returns a new one.

    Parameters
    ----------
    nodes
        Points, indexed by unique integer ids.
    edges
        LineStrings, indexed by unique integer ids, that run from node ``u`` to node ``v``.
        ``length_m`` is measured here; ``oneway`` defaults to False and ``origin`` to ``"lines"``.
    footprint
        The polygon that the source covered, in the tables' coordinate system, if known.
    meta
        Facts about the source that can be written as JSON, such as ``resolution_m``.
    scale_tolerance
        The share by which a metre of the coordinate system may differ from one on the ground.

    Examples
    --------
    >>> road, side = shapely.LineString([(0, 0), (200, 0)]), shapely.LineString([(80, 0), (80, 100)])
    >>> RoadGraph.from_lines([road, side])
    <RoadGraph: 4 nodes, 3 edges, 0.3 km, no CRS>
    """

    def __init__(
        self,
        nodes: gpd.GeoDataFrame,
        edges: gpd.GeoDataFrame,
        *,
        footprint: Any = None,
        meta: Mapping[str, Any] | None = None,
        scale_tolerance: float = SCALE_TOLERANCE,
    ) -> None:
        self._nodes = _checked_table(nodes, "node", shapely.GeometryType.POINT)
        edges = _checked_table(edges, "edge", shapely.GeometryType.LINESTRING)
        self._footprint, self._meta = footprint, copy.deepcopy(dict(meta or {}))
        #: The (n, 2) coordinates of the nodes, in the order of `nodes`.
        self.xy: Array = shapely.get_coordinates(self._nodes.geometry.to_numpy())
        #: The (n, 2) positions in `nodes` of each edge's ``u`` and ``v``.
        self.ends: Array = _node_positions(self._nodes, edges)
        #: The edges' geometry as packed arrays, in the order of `edges`.
        self.lines: Lines = Lines.from_shapely(edges.geometry.to_numpy())
        self._check_geometry(edges, scale_tolerance)
        edges["u"], edges["v"] = self._nodes.index.to_numpy()[self.ends].T
        edges["length_m"] = self.lines.length
        self._edges = _checked_columns(edges)

    def _check_geometry(self, edges: gpd.GeoDataFrame, scale_tolerance: float) -> None:
        if self._nodes.crs != edges.crs:
            raise InputError("Nodes and edges are in different coordinate systems.")
        if not (np.isfinite(self.lines.coords).all() and np.isfinite(self.xy).all()):
            raise InputError("Some coordinates are NaN or infinite; remove those rows.")
        if edges.crs is not None and not is_true_metres(edges.crs, self.xy, scale_tolerance):
            raise InputError(f"{edges.crs.name} is not in true metres here; `from_lines` reprojects it.")
        if self._footprint is not None and not isinstance(self._footprint, shapely.Geometry):
            raise InputError("The footprint must be a shapely polygon.")
        for side, tips in enumerate((self.lines.first, self.lines.last)):
            gap = np.hypot(*(tips - self.xy[self.ends[:, side]]).T)
            if len(gap) and gap.max() > _END_TOLERANCE_M:
                worst = gap.argmax()
                raise InputError(
                    f"Edge {edges.index[worst]} {('starts', 'ends')[side]} {gap[worst]:.3g} m from node "
                    f"{self._nodes.index[self.ends[worst, side]]}; build with `from_lines` to snap it."
                )

    @classmethod
    def from_lines(cls, lines: Any, crs: Any = None, **options: Any) -> "RoadGraph":
        """Build a graph from lines in memory; `roadgraph.core.noding.node_lines` has the options."""
        from roadgraph.core.noding import node_lines

        return node_lines(lines, crs, **options)

    @classmethod
    def from_arrays(
        cls,
        xy: Array,
        ends: Array,
        lines: Lines,
        columns: Mapping[str, Any] | pd.DataFrame | None = None,
        *,
        crs: Any = None,
        footprint: Any = None,
        meta: Mapping[str, Any] | None = None,
    ) -> "RoadGraph":
        """Build a graph from node coordinates, each edge's two positions among them, and its line.

        Nodes that no edge uses are dropped and the rest numbered from 0. Edges take the index of
        `columns` if that is a DataFrame, and are otherwise numbered from 0.
        """
        used = np.bincount(ends.ravel(), minlength=len(xy)) > 0
        u, v = (np.cumsum(used) - 1)[ends].T
        table = pd.DataFrame(columns, None if isinstance(columns, pd.DataFrame) else pd.RangeIndex(len(ends)))
        crs = as_crs(crs)
        with in_bulk():
            points, shapes = shapely.points(xy[used]), lines.to_shapely()
        nodes = gpd.GeoDataFrame(geometry=gpd.array.GeometryArray(points, crs))
        edges = gpd.GeoDataFrame(table.assign(u=u, v=v), geometry=gpd.array.GeometryArray(shapes, crs))
        return cls(nodes, edges, footprint=footprint, meta=meta, scale_tolerance=PART_TOLERANCE)

    @classmethod
    def empty(cls, crs: Any = None, **options: Any) -> "RoadGraph":
        """Build a graph with no roads, optionally with a `footprint` and `meta`."""
        nowhere = np.empty((0, 2))
        lines = Lines.straight(nowhere, nowhere)
        return cls.from_arrays(nowhere, np.empty((0, 2), np.int64), lines, crs=crs, **options)

    @property
    def nodes(self) -> gpd.GeoDataFrame:
        """Junctions and road ends. Changing the returned table does not change the graph."""
        return _detached(self._nodes)

    @property
    def edges(self) -> gpd.GeoDataFrame:
        """Roads. Changing the returned table does not change the graph."""
        return _detached(self._edges)

    @property
    def crs(self) -> CRS | None:
        """The coordinate system, in true metres; None for a plain frame in metres."""
        return as_crs(self._edges.crs)

    @property
    def footprint(self) -> Any:
        """The polygon that the source covered, or None if unknown."""
        return self._footprint

    @property
    def meta(self) -> Mapping[str, Any]:
        """Facts about the source, such as ``source`` and ``resolution_m``."""
        return MappingProxyType(self._meta)

    @property
    def length_km(self) -> float:
        """The total length of the roads."""
        return float(self.lines.length.sum() / 1000)

    @property
    def is_empty(self) -> bool:
        """Whether the graph has no roads."""
        return not len(self.ends)

    @cached_property
    def degree(self) -> Array:
        """The number of edge ends at each node, in the order of `nodes`. A loop counts twice."""
        return np.bincount(self.ends.ravel(), minlength=len(self.xy))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the ids and the shape, to the millimetre. Other columns and row order play no part."""
        ids = self._edges.index.to_numpy()
        order = np.argsort(ids)
        millimetres = np.rint(self.lines.take(order).coords * 1000)
        digest = hashlib.blake2b(digest_size=16)
        for part in (ids[order], self._edges[["u", "v"]].to_numpy()[order], millimetres):
            digest.update(part.astype("<i8").tobytes())
        return digest.hexdigest()

    def replace(self, **parts: Any) -> "RoadGraph":
        """Swap any of `nodes`, `edges`, `footprint` and `meta`, and check the result."""
        held = {"nodes": self._nodes, "edges": self._edges, "footprint": self._footprint, "meta": self._meta}
        held |= parts
        same = getattr(held["edges"], "crs", None) == self._edges.crs
        return RoadGraph(**held, scale_tolerance=PART_TOLERANCE if same else SCALE_TOLERANCE)

    def assign(self, **columns: Any) -> "RoadGraph":
        """Add or replace edge columns, as `pandas.DataFrame.assign` does.

        Examples
        --------
        >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (50, 0)])])
        >>> graph.assign(paved=lambda edges: edges.length_m > 20).edges.paved.tolist()
        [True]
        """
        if fixed := [name for name in columns if name in STRUCTURE]:
            raise InputError(f"{fixed[0]} follows from the graph's shape; use `from_lines` to reshape it.")
        graph = copy.copy(self)
        graph._edges = _checked_columns(self._edges.assign(**columns))
        return graph

    def subgraph(self, edges: Any) -> "RoadGraph":
        """Keep the edges with these ids, or where a mask is true or 1, and their nodes. Ids stay."""
        keep = self.select(edges)
        used = np.bincount(self.ends[keep].ravel(), minlength=len(self.xy)) > 0
        return self.replace(nodes=self._nodes[used], edges=self._edges[keep])

    def select(self, edges: Any) -> Array:
        """Turn edge ids, a table of edges, or a mask that may have gaps, into one boolean for each edge."""
        ids = self._edges.index
        if isinstance(edges, set | pd.DataFrame):
            edges = list(edges) if isinstance(edges, set) else edges.index
        given = edges if isinstance(edges, pd.Series) else pd.Series(np.ravel(edges))
        # Ids are distinct, so more than two values that are all 0 or 1 are a column of flags.
        if pd.api.types.infer_dtype(given) != "boolean" and not (
            len(given) == len(ids) > 2 and given.dropna().isin([0, 1]).all()
        ):
            if len(unknown := given[~given.isin(ids)]):
                raise InputError(f"The graph has no edge {unknown.iloc[0]}.")
            return np.asarray(ids.isin(given))
        if isinstance(edges, pd.Series):
            given = given.reindex(ids)
        elif len(given) != len(ids):
            raise InputError(f"The mask has {len(given)} values for {len(ids)} edges.")
        return np.asarray(given.to_numpy(float, na_value=0) == 1)

    def clip(self, area: Any) -> "RoadGraph":
        """Keep what lies in an area, cutting roads at its border, and narrow the footprint to it.

        Parameters
        ----------
        area
            A polygon or ``(west, south, east, north)`` in the graph's coordinates, unless it can only
            be in degrees; or a GeoSeries, GeoDataFrame or vector file in any coordinate system.

        Examples
        --------
        >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (500, 0)])])
        >>> graph.clip((100, -10, 300, 10)).edges.length_m.tolist()
        [200.0]
        """
        from roadgraph.core.topology import clip_graph

        return clip_graph(self, as_area(area, self.crs, near=self.xy))

    def apply(self, edits: Applicable) -> "RoadGraph":
        """Make the edits, which must have been proposed for this graph."""
        return edits.apply_to(self)

    def summary(self) -> str:
        """Say in one line how large the graph is, by grade, and in which coordinate system."""
        facts = [f"{len(self.xy):,} nodes", f"{len(self.ends):,} edges", f"{self.length_km:,.1f} km"]
        if "road_grade" in self._edges and not self.is_empty:
            km = self._edges.groupby("road_grade")["length_m"].sum() / 1000
            facts[-1] += " (" + ", ".join(f"{km.get(grade, 0):,.1f} {grade}" for grade in GRADES) + ")"
        facts.append("no CRS" if self.crs is None else self.crs.name)
        return ", ".join(facts)

    def __repr__(self) -> str:
        return f"<RoadGraph: {self.summary()}>"


def _detached(table: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Copy a table lazily. The geometry array is new, since geopandas sets a CRS on it in place."""
    view = table.copy(deep=False)
    view["geometry"] = table.geometry.array.copy()
    return view


def _checked_table(table: gpd.GeoDataFrame, noun: str, kind: Any) -> gpd.GeoDataFrame:
    if not isinstance(table, gpd.GeoDataFrame) or table.active_geometry_name is None:
        raise InputError(f"The {noun}s must be a GeoDataFrame with a geometry column.")
    if table.active_geometry_name != "geometry":
        table = table.rename_geometry("geometry")
    if table.columns.has_duplicates:
        raise InputError(f"Two {noun} columns are called {table.columns[table.columns.duplicated()][0]!r}.")
    if len(table) and not pd.api.types.is_integer_dtype(table.index):
        raise InputError(f"The {noun}s must be indexed by integer ids, not {table.index.dtype}.")
    if table.index.has_duplicates:
        raise InputError(f"Two {noun}s have the id {table.index[table.index.duplicated()][0]}.")
    shapes = table.geometry.to_numpy()
    wrong = (shapely.get_type_id(shapes) != kind) | shapely.is_empty(shapes)
    if wrong.any():
        raise InputError(
            f"{noun.title()} {table.index[wrong.argmax()]} is not one {kind.name.lower()}; "
            "`from_lines` builds a graph from any lines."
        )
    table = _detached(table)
    table.index = pd.Index(table.index.to_numpy(np.int64), name=f"{noun}_id")
    return table


def _node_positions(nodes: gpd.GeoDataFrame, edges: gpd.GeoDataFrame) -> Array:
    if "u" not in edges or "v" not in edges:
        raise InputError("The edges need columns u and v; `from_lines` works them out from the lines.")
    ends = np.column_stack([nodes.index.get_indexer(edges[side]) for side in "uv"]).astype(np.int64)
    if (ends < 0).any():
        row, side = np.argwhere(ends < 0)[0]
        name = edges["uv"[side]].iloc[row]
        raise InputError(f"Edge {edges.index[row]} names node {name}, which is not among the nodes.")
    return ends


def _checked_columns(edges: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Fill in and check the columns that have a meaning, and put the standard ones first."""
    if "oneway" not in edges:
        edges["oneway"] = False
    elif edges["oneway"].dtype != bool:
        if not edges["oneway"].dropna().isin([True, False]).all():
            raise InputError("oneway must be True or False; `from_lines` reads spellings such as yes or -1.")
        edges["oneway"] = edges["oneway"].astype("boolean").fillna(False).astype(bool)
    if "origin" not in edges:
        edges["origin"] = "lines"
    if "road_grade" in edges:
        check_grades(edges["road_grade"])
    first = ["u", "v", "length_m", "oneway", "origin"]
    order = [*first, *(name for name in edges if name not in (*first, "geometry")), "geometry"]
    return edges if list(edges) == order else edges[order]
