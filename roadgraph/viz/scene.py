"""What a map shows: styled layers in one coordinate system, for either renderer to draw."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.crs import metric_crs, reproject_geometry
from roadgraph.core.edits import Edits
from roadgraph.core.errors import InputError
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.viz import styles as look
from roadgraph.viz.styles import Style

Shape = Literal["points", "lines", "areas"]

_SHAPES: tuple[Shape, ...] = ("points", "lines", "areas")
_BREAKS = 8
_MARGIN = 0.03
_TIME_RAMP = ("#1f6fa8", "#4fa3c4", "#97d0cb", "#dcefd0")


@dataclass(frozen=True, eq=False)
class Layer:
    """Shapes of one kind. The first of the `styles` heads the legend, and is drawn on top."""

    name: str
    shape: Shape
    table: gpd.GeoDataFrame
    styles: list[Style]
    #: Each row's position in `styles`.
    style: Array
    visible: bool = True
    #: Whether points carry their row's number, from 1.
    numbered: bool = False

    @property
    def dot(self) -> float:
        """The width of a point, which shrinks as there are more."""
        return float(np.clip(90 / np.sqrt(len(self.table) + 1) + 0.6, 0.9, 9))

    def paths(self) -> tuple[Lines, Array]:
        """Pack every point, line or ring, and give the row of each. Outer rings run anticlockwise."""
        parts, row = self.table.geometry.to_numpy(), np.arange(len(self.table))
        while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
            parts, whole = shapely.get_parts(parts, return_index=True)
            row = row[whole]
        keep = (shapely.get_dimensions(parts) == _SHAPES.index(self.shape)) & ~shapely.is_empty(parts)
        parts, row = parts[keep], row[keep]
        if self.shape == "areas":
            parts, whole = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
            row = row[whole]
        return Lines(shapely.get_coordinates(parts), offsets_of(shapely.get_num_coordinates(parts))), row

    def totals(self) -> list[str]:
        """Sum each class up for the legend: the length of lines, or the number of many points."""
        if self.shape == "lines":
            metres = np.bincount(self.style, shapely.length(self.table.geometry.to_numpy()), len(self.styles))
            return [f"{m:,.0f} m" if m < 999.5 else f"{m / 1000:,.{int(m < 99_950)}f} km" for m in metres]
        counted = self.shape == "points" and not self.numbered
        return [f"{count:,}" * counted for count in np.bincount(self.style, minlength=len(self.styles))]


@dataclass(frozen=True, eq=False)
class Scene:
    """Layers from the bottom up, the frame that shows them, and the image beneath."""

    layers: list[Layer]
    crs: Any
    #: West, south, east and north.
    bounds: tuple[float, float, float, float]
    #: RGBA pixels, north up, and their bounds.
    image: tuple[Array, tuple[float, float, float, float]] | None
    credit: str
    #: Metres of line that are shown, from which a renderer judges how thin to draw.
    length_m: float


def compose(
    graph: Any,
    *,
    column: str | None,
    edits: Any,
    errors: Any,
    isochrones: Any,
    overlays: Mapping[str, Any] | None,
    image: Any,
    resolution_m: float | None,
    image_px: int,
) -> Scene:
    """Turn the arguments of `plot` and `explore` into a scene."""
    if hasattr(type(graph), "breaks"):
        graph, errors = None, graph
    elif isinstance(graph, Edits):
        graph, edits = None, graph
    roads = None if graph is None else _as_roads(graph, resolution_m)
    layers = [
        *([] if roads is None else [replace(_road_layer(roads, column), visible=errors is None)]),
        *([] if errors is None else _error_layers(errors)),
        *([] if edits is None else [_edit_layer(edits)]),
        *([] if isochrones is None else _isochrone_layers(isochrones)),
    ]
    spare = (look.BLUE, look.GREEN, look.PURPLE, look.INK, look.SKY)
    for k, (name, overlay) in enumerate((overlays or {}).items()):
        layers += _overlay_layers(str(name), overlay, spare[k % len(spare)])
    if not layers:
        raise InputError("There is nothing to draw; give a graph, a report or edits.")

    crs = metric_crs(layers[0].table.crs, shapely.get_coordinates(layers[0].table.geometry.to_numpy()))
    layers = [_tidied(layer, crs) for layer in layers if len(layer.table)]
    bounds = _frame(layers, roads)
    backdrop = None
    if image is not None:
        from roadgraph.viz.backdrop import read_backdrop

        known = resolution_m or (roads.meta.get("resolution_m") if roads else None)
        backdrop = read_backdrop(image, crs, bounds, known, image_px)
    return Scene(
        sorted(layers, key=_height),
        crs,
        bounds,
        backdrop,
        "© OpenStreetMap contributors" * (roads is not None and roads.meta.get("source") == "osm"),
        max([0.0, *(shapely.length(la.table.geometry.array).sum() for la in layers if la.shape == "lines")]),
    )


def _height(layer: Layer) -> int:
    """Put areas lowest, then clouds of points, which would hide the roads, then lines, then places."""
    if layer.shape == "points":
        return 1 if len(layer.table) > 300 else 3
    return 2 * (layer.shape == "lines")


def _as_roads(graph: Any, resolution_m: float | None) -> RoadGraph:
    if isinstance(graph, RoadGraph):
        return graph
    from roadgraph.metrics.sources import load_map

    return load_map(graph, resolution_m, None)[0]


def _road_layer(graph: RoadGraph, column: str | None) -> Layer:
    edges = graph.edges
    if column is None and not ("road_grade" in edges and edges["road_grade"].notna().any()):
        return Layer("Roads", "lines", edges, [Style("Roads", look.SLATE)], np.zeros(len(edges), int))
    if column in (None, "road_grade"):
        return Layer(
            "Road grade",
            "lines",
            edges,
            *look.by_name(_column(edges, "road_grade"), look.GRADE_STYLES, "No grade"),
        )
    return Layer(str(column), "lines", edges, *look.by_value(_column(edges, column)))


def _error_layers(errors: Any) -> Iterator[Layer]:
    is_report = hasattr(type(errors), "breaks")
    table = errors.errors if is_report else _as_table(errors, "errors")
    yield Layer("Errors", "lines", table, *look.by_name(_column(table, "status"), look.ERROR_STYLES, "Other"))
    if is_report and errors.apls is not None:
        worst = errors.breaks[errors.breaks["apls_loss"] >= 0.001].head(_BREAKS)
        worst = worst.set_geometry(worst.interpolate(0.5, normalized=True))
        style = Style("Costliest for APLS", look.INK)
        yield Layer("Breaks", "points", worst, [style], np.zeros(len(worst), int), numbered=True)


def _edit_layer(edits: Any) -> Layer:
    table = edits.table if isinstance(edits, Edits) else _as_table(edits, "edits", layer="edits")
    return Layer("Edits", "lines", table, *look.by_name(_column(table, "kind"), look.EDIT_STYLES, "Other"))


def _isochrone_layers(isochrones: Any) -> Iterator[Layer]:
    table = _as_table(isochrones, "isochrones")
    limits, style = np.unique(_column(table, "minutes").to_numpy(float), return_inverse=True)
    colours = look.ramp(len(limits), _TIME_RAMP)
    styles = [
        Style(f"{look.number(limit)} min", colour, 2.2) for limit, colour in zip(limits, colours, strict=True)
    ]
    return _by_shape("Travel time", table, styles, style)


def _overlay_layers(name: str, overlay: Any, colour: str) -> Iterator[Layer]:
    source, column = overlay if isinstance(overlay, tuple) else (overlay, None)
    table = _as_table(source, name)
    if column is None:
        return _by_shape(name, table, [Style(name, colour, 1.0)], np.zeros(len(table), int))
    return _by_shape(name, table, *look.by_value(_column(table, column)))


def _by_shape(name: str, table: gpd.GeoDataFrame, styles: list[Style], style: Array) -> Iterator[Layer]:
    shapes = table.geometry.to_numpy()
    dimension = np.where(shapely.is_empty(shapes), -1, shapely.get_dimensions(shapes))
    for k in np.unique(dimension[dimension >= 0]) if (dimension >= 0).any() else [0]:
        yield Layer(name, _SHAPES[k], table[dimension == k], styles, style[dimension == k])


def _as_table(source: Any, name: str, layer: str | None = None) -> gpd.GeoDataFrame:
    if isinstance(source, str | os.PathLike):
        from roadgraph.io.vectors import read_vector

        return read_vector(source, layer=layer if str(source).lower().endswith(".gpkg") else None)
    if isinstance(source, RoadGraph):
        return source.edges
    if isinstance(source, gpd.GeoSeries):
        return gpd.GeoDataFrame(geometry=source.rename("geometry"))
    if not isinstance(source, gpd.GeoDataFrame):
        raise InputError(f"{name} must be a GeoDataFrame or a vector file, not {type(source).__name__}.")
    return source


def _column(table: pd.DataFrame, name: Any) -> pd.Series:
    if name not in table:
        have = ", ".join(str(column) for column in table if column != "geometry")
        raise InputError(f"There is no column {name!r} to colour by; there are: {have or 'none'}.")
    return table[name]


def _tidied(layer: Layer, crs: Any) -> Layer:
    """Move a layer into the map's coordinate system, and drop the styles that it does not use."""
    table = layer.table
    if (table.crs is None) != (crs is None):
        raise InputError(f"{layer.name} and the roads must both have a coordinate system, or neither.")
    if table.crs != crs:
        shapes = reproject_geometry(table.geometry.to_numpy(), table.crs, crs)
        table = table.set_geometry(gpd.array.GeometryArray(shapes, crs), crs=crs)
    if not np.isfinite(table.total_bounds).all():
        raise InputError(f"{layer.name} cannot be placed on this map; check its coordinate system.")
    used, style = np.unique(layer.style, return_inverse=True)
    return replace(layer, table=table, styles=[layer.styles[k] for k in used], style=style)


def _frame(layers: list[Layer], roads: RoadGraph | None) -> tuple[float, float, float, float]:
    """Frame the layers with a margin. One that lies far from the first does not shrink the picture."""
    boxes = np.array([layer.table.total_bounds for layer in layers]).reshape(-1, 4)
    if not len(boxes):
        known = roads is not None and roads.footprint is not None and not roads.footprint.is_empty
        boxes = np.array([roads.footprint.bounds if roads and known else (0, 0, 100, 100)], float)
    reach = max(np.ptp(boxes[0].reshape(2, 2), axis=0).max(), 500.0)
    boxes = boxes[(np.abs(boxes - boxes[0]) <= reach).all(axis=1)]
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    side = max((high - low).max(), 20.0)
    half = np.maximum(high - low, side / 3) / 2 + side * _MARGIN
    (west, south), (east, north) = ((low + high) / 2 - half).tolist(), ((low + high) / 2 + half).tolist()
    return west, south, east, north
