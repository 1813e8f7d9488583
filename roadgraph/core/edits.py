"""Proposed changes to one graph, as a table that can be reviewed before it is applied."""

from collections.abc import Iterable, Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.crossings import is_inside
from roadgraph.core.draft import Draft, cut_edges
from roadgraph.core.errors import InputError
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.core.noding import merge_ends

#: Kinds of edit that add a road, and kinds that remove the edge named in the column ``edge``.
ADDING = ("end_to_end", "end_to_side", "junction", "path", "new_road")
REMOVING = ("fragment", "unseen")
#: An added road is attached to whatever lies this near its end.
TOUCH_M = 0.05

#: Columns that describe an edit, and are not copied to the edge that it adds.
ABOUT_THE_EDIT = ("kind", "reason", "length_m", "edge", "meets", "trim_m")
_COLUMNS: dict[str, tuple[Any, Any]] = {
    "kind": ("str", None),
    "confidence": (float, 1.0),
    "reason": ("str", ""),
    "length_m": (float, 0.0),
    "edge": ("Int64", None),
    "meets": ("boolean", True),
    "trim_m": (float, 0.0),
}


class Edits:
    """Roads to add to one graph and edges to remove from it. Edits never change in place.

    They come from `propose_repairs`, `compare` or `read_edits`, and `RoadGraph.apply` makes them.
    Any subset can be applied.

    Parameters
    ----------
    table
        One LineString per edit, with its ``kind``. Optional columns are ``confidence`` (0 to 1),
        ``reason``, ``edge`` (the id that a removal removes), ``meets`` (whether an added road
        forms a junction with what it crosses; by default it does) and ``trim_m`` (a dead end that
        runs at most this far past an end of the added road is cut back to it; by default 0). Any
        other column is copied to the added edge.
    fingerprint
        The `RoadGraph.fingerprint` of the graph that the edits are for.

    Examples
    --------
    >>> roads = [shapely.LineString([(0, 0), (100, 0)]), shapely.LineString([(40, 20), (40, 90)])]
    >>> graph = RoadGraph.from_lines(roads)
    >>> link = shapely.LineString([(40, 20), (40, 0)])
    >>> edits = Edits.for_graph(graph, [link], kind="end_to_side", confidence=0.9)
    >>> edits
    <Edits: 1 end_to_side; adds 20 m, removes 0 m>
    >>> graph.apply(edits).edges.origin.tolist()
    ['lines', 'lines', 'lines', 'repair']
    >>> len(edits.filter(min_confidence=0.95))
    0
    """

    def __init__(self, table: gpd.GeoDataFrame, fingerprint: str) -> None:
        self._table = _checked(table)
        self.fingerprint = fingerprint

    @classmethod
    def for_graph(cls, graph: RoadGraph, lines: Any = (), **columns: Any) -> "Edits":
        """Build edits for a graph from LineStrings in its coordinates, and the table's columns."""
        shapes = gpd.GeoSeries(list(lines), crs=graph.crs, dtype="geometry")
        table = gpd.GeoDataFrame({"kind": "new_road", **columns}, shapes.index, geometry=shapes)
        return cls(table, graph.fingerprint)

    @property
    def table(self) -> gpd.GeoDataFrame:
        """The edits, one a row. Changing the returned table does not change them."""
        return self._table.copy()

    @property
    def added_m(self) -> float:
        """The length of road that the edits add."""
        return float(self._table["length_m"][self._table["kind"].isin(ADDING)].sum())

    @property
    def removed_m(self) -> float:
        """The length of road that the edits remove."""
        return float(self._table["length_m"][self._table["kind"].isin(REMOVING)].sum())

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, rows: Any) -> Any:
        """Give a column by name; or the edits picked by a boolean mask or a slice."""
        if isinstance(rows, str):
            return self.table[rows]
        if not isinstance(rows, slice) and np.asarray(rows).dtype != bool:
            raise TypeError("Pick edits with a boolean mask or a slice; their rows are in `table`.")
        return Edits(self._table[rows], self.fingerprint)

    def filter(
        self,
        *,
        min_confidence: float | None = None,
        max_length_m: float | None = None,
        kinds: str | Iterable[str] | None = None,
    ) -> "Edits":
        """Keep the edits that meet every given condition."""
        keep = np.ones(len(self), bool)
        if min_confidence is not None:
            keep &= self._table["confidence"].to_numpy() >= min_confidence
        if max_length_m is not None:
            keep &= self._table["length_m"].to_numpy() <= max_length_m
        if kinds is not None:
            wanted = [kinds] if isinstance(kinds, str) else list(kinds)
            _check_kinds(wanted)
            keep &= self._table["kind"].isin(wanted).to_numpy()
        return Edits(self._table[keep], self.fingerprint)

    def summary(self) -> Mapping[str, Any]:
        """Count the edits by kind, and sum their lengths."""
        counts = {str(kind): int(count) for kind, count in self._table["kind"].value_counts().items()}
        return {"edits": len(self), "kinds": counts, "added_m": self.added_m, "removed_m": self.removed_m}

    def check_for(self, graph: RoadGraph) -> None:
        """Refuse a graph other than the one that the edits were proposed for."""
        if graph.fingerprint != self.fingerprint:
            raise InputError(
                "These edits were made for another graph, or for this one before it changed. "
                "Apply them to the graph that they were proposed for, or propose them again."
            )

    def apply_to(self, graph: RoadGraph, /) -> RoadGraph:
        """Make the edits. Edges keep their ids; the first piece of one that is split keeps its id."""
        self.check_for(graph)
        table = self._table
        if not len(graph.xy) and graph.footprint is None and len(table):
            graph = RoadGraph.empty(table.crs, meta=graph.meta)
        if graph.crs is not None and table.crs is not None:
            table = table.to_crs(graph.crs)
        adding, draft = table["kind"].isin(ADDING), Draft.of(graph)
        doomed, ids = table["edge"][~adding].to_numpy(np.int64), draft.table.index
        if len(unknown := doomed[ids.get_indexer(doomed) < 0]):
            raise InputError(f"An edit removes edge {unknown[0]}, which the graph does not have.")
        roads = pd.DataFrame(table)[adding]
        lines = Lines.from_shapely(roads["geometry"].to_numpy())
        draft = _trimmed(draft, lines, roads["trim_m"].to_numpy()).keep(~ids.isin(doomed))
        columns = roads.drop(columns=list(ABOUT_THE_EDIT))
        return add_roads(draft, lines, columns, roads["meets"].to_numpy()).finish()

    def __repr__(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.summary()["kinds"].items())
        return f"<Edits: {kinds or 'none'}; adds {self.added_m:,.0f} m, removes {self.removed_m:,.0f} m>"


def _check_kinds(kinds: Iterable[Any]) -> None:
    for kind in kinds:
        if kind not in (*ADDING, *REMOVING):
            raise InputError(f"{kind!r} is no kind of edit; use one of {', '.join((*ADDING, *REMOVING))}.")


def _checked(table: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    if not isinstance(table, gpd.GeoDataFrame) or "kind" not in table or "geometry" not in table:
        raise InputError("Edits need a GeoDataFrame with the columns kind and geometry.")
    _check_kinds(table["kind"].unique())
    shapes = table.geometry.to_numpy()
    length = shapely.length(shapes)
    wrong = (shapely.get_type_id(shapes) != shapely.GeometryType.LINESTRING) | ~np.isfinite(length)
    if (wrong := wrong | shapely.is_empty(shapes)).any():
        raise InputError(f"Edit {table.index[wrong.argmax()]} is not one LineString with finite coordinates.")
    given = pd.DataFrame(table)
    try:
        columns = {
            name: pd.Series(given.get(name, default), given.index).astype(dtype)
            for name, (dtype, default) in _COLUMNS.items()
        }
    except (TypeError, ValueError) as error:
        raise InputError(
            f"confidence must be a number, edge an id, and meets true or false: {error}"
        ) from error
    if (wrong := (columns["confidence"] < 0) | (columns["confidence"] > 1)).any():
        raise InputError(f"Edit {wrong.idxmax()} has a confidence outside 0 to 1.")
    if (wrong := columns["kind"].isin(REMOVING) & columns["edge"].isna()).any():
        raise InputError(f"Edit {wrong.idxmax()} is a removal, but its column edge names no edge.")
    columns["meets"] = columns["meets"].fillna(True).astype(bool)
    columns["length_m"] = pd.Series(length, given.index)
    columns |= {name: given[name] for name in given if name not in (*columns, "geometry")}
    checked = gpd.GeoDataFrame(columns, geometry=table.geometry.array.copy())
    checked.index = checked.index.rename("edit_id")
    return checked


def _trimmed(draft: Draft, lines: Lines, trim_m: Array) -> Draft:
    """Cut back the dead ends that just overshoot the places where new roads leave them."""
    lines, trim_m = lines.take(trim_m > 0), trim_m[trim_m > 0]
    if not len(lines):
        return draft
    dead = draft.degree[draft.ends] == 1
    loose = np.flatnonzero(dead.any(axis=1))
    hits = LineIndex(draft.lines.take(loose)).within(np.vstack([lines.first, lines.last]), TOUCH_M)
    edge, reach = loose[hits.line], np.tile(trim_m, 2)[hits.point] + TOUCH_M
    past = np.column_stack([hits.along, draft.lines.length[edge] - hits.along])
    metres = np.full(dead.shape, np.inf)
    np.minimum.at(metres, edge, np.where(past <= np.minimum(reach[:, None], past[:, ::-1] / 2), past, np.inf))
    return draft.shortened(np.where(dead & np.isfinite(metres), metres, 0))


def _cut_at_crossings(draft: Draft, lines: Lines, meets: Array) -> tuple[Lines, Array]:
    """Cut new roads where they meet the graph or one another; give the pieces and their parents."""
    found = draft.index.crossings(lines)
    found = found.where(meets[found.line] & is_inside(lines, found.line, found.along))
    found = found.where(~draft.grade_separated(found.other, found.other_along))
    index = LineIndex(lines)
    mutual = index.crossings(lines)
    mutual = mutual.where((mutual.line != mutual.other) & meets[mutual.line] & meets[mutual.other])
    touched = index.within(np.vstack([lines.first, lines.last]), TOUCH_M)
    line = np.concatenate([found.line, mutual.line, touched.line])
    along = np.concatenate([found.along, mutual.along, touched.along])
    _, parent, start, stop, _ = cut_edges(np.zeros((len(lines), 2), np.int64), lines, 0, line, along, TOUCH_M)
    return lines.cut(parent, start, stop), parent


def add_roads(draft: Draft, lines: Lines, columns: pd.DataFrame, meets: Array) -> Draft:
    """Add roads with their columns, joined to the edges that their ends touch.

    Those marked in `meets` also form junctions with what they cross at grade.
    """
    if not len(lines):
        return draft
    pieces, parent = _cut_at_crossings(draft, lines, meets)
    xy, ends = merge_ends(pieces, TOUCH_M / 10)
    hits = draft.index.nearest(xy, TOUCH_M)
    attached, node = hits.line >= 0, np.empty(len(xy), np.int64)
    draft, node[attached] = draft.split(hits.line[attached], hits.along[attached], TOUCH_M)
    xy[attached] = draft.xy[node[attached]]
    node[~attached] = len(draft.xy) + np.arange((~attached).sum())
    real = (node[ends[:, 0]] != node[ends[:, 1]]) | (pieces.length > 4 * TOUCH_M)
    pieces = pieces.with_ends(xy[ends[:, 0]], xy[ends[:, 1]]).take(real)
    columns = columns.assign(
        origin=columns["origin"].fillna("repair") if "origin" in columns else "repair",
        oneway=columns["oneway"].eq(True).fillna(False).astype(bool) if "oneway" in columns else False,
    )
    return draft.extended(xy[~attached], node[ends[real]], pieces, columns, parent[real])
