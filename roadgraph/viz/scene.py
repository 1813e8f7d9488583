"""What a map shows: styled layers in one coordinate system, for either renderer to draw."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.crs import metric_crs, reproject_geometry
from roadgraph.core.edits import Edits
from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import FilePath, existing
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.noding import single_parts
from roadgraph.viz import styles as look
from roadgraph.viz.backdrop import Backdrop, read_image, read_mask
from roadgraph.viz.styles import Style

Shape = Literal["points", "lines", "areas"]

_SHAPES: tuple[Shape, ...] = ("points", "lines", "areas")
_BREAKS = 8
_MARGIN = 0.03
#: More points than this are a cloud, such as GPS fixes, and not places.
_CLOUD = 300
_TIME_RAMP = ("#4f9fd6", "#6fc0d6", "#9ad8c8", "#cde8b4")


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
    #: Whether points are rings, which hide nothing, beside their row's number from 1.
    numbered: bool = False

    @property
    def marker(self) -> Literal["ring", "diamond", "dot"]:
        """The shape of a point. Named places are diamonds, to stand out among points coloured by value."""
        if self.numbered:
            return "ring"
        return "diamond" if self.is_plain and len(self.table) <= _CLOUD else "dot"

    @property
    def dot(self) -> float:
        """The width of a point, which shrinks as there are more."""
        return float(np.clip(90 / np.sqrt(len(self.table) + 1) + 0.6, 0.9, 9))

    @property
    def opacity(self) -> float:
        """How much an area's fill, or a point in a cloud, hides of what lies beneath."""
        if self.shape == "areas":
            return 0.25 if self.is_plain else 0.6
        return 0.35 if self.is_plain and len(self.table) > _CLOUD else 1.0

    @property
    def is_plain(self) -> bool:
        """Whether the layer's name says all that its legend would."""
        return [style.label for style in self.styles] == [self.name]

    @cached_property
    def length(self) -> Array:
        """The length of each row."""
        return np.asarray(shapely.length(self.table.geometry.to_numpy()))

    def paths(self) -> tuple[Lines, Array]:
        """Pack every point, line or ring, and give the row of each. Outer rings run anticlockwise."""
        parts, row = single_parts(self.table.geometry.to_numpy())
        keep = (shapely.get_dimensions(parts) == _SHAPES.index(self.shape)) & ~shapely.is_empty(parts)
        parts, row = parts[keep], row[keep]
        if self.shape == "areas":
            parts, whole = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
            row = row[whole]
        return Lines.from_shapely(parts), row

    def totals(self) -> list[str]:
        """Sum each class up for the legend: the length of lines, or the number of many points."""
        if self.shape == "lines":
            metres = np.bincount(self.style, self.length, len(self.styles))
            return [f"{m:,.0f} m" if m < 999.5 else f"{m / 1000:,.{int(m < 99_950)}f} km" for m in metres]
        counted = self.shape == "points" and not self.numbered
        return [f"{count:,}" * counted for count in np.bincount(self.style, minlength=len(self.styles))]


@dataclass(frozen=True, eq=False)
class Scene:
    """Layers from the bottom up, the frame that shows them, and the image beneath."""

    layers: list[Layer]
    #: West, south, east and north.
    bounds: tuple[float, float, float, float]
    backdrops: list[Backdrop]
    credit: str
    #: The colour that outlines every line, if any.
    casing: str | None

    @property
    def spacing_m(self) -> float:
        """The frame's area over the length of its lines, from which a renderer judges how thin to draw."""
        west, south, east, north = self.bounds
        lengths = [layer.length.sum() for layer in self.layers if layer.shape == "lines"]
        return float((east - west) * (north - south) / max([1.0, *lengths]))


def compose(
    graph: Any,
    column: str | None,
    edits: Any,
    errors: Any,
    isochrones: Any,
    overlays: Mapping[str, Any] | None,
    image: Any,
    mask: Any,
    resolution_m: float | None,
    side_px: int,
) -> Scene:
    """Turn the arguments of `plot` and `explore` into a scene, with images at most `side_px` across."""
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
    spare = (look.INDIGO, look.GREEN, look.PLUM, look.SKY, look.WINE)
    for k, (name, overlay) in enumerate((overlays or {}).items()):
        layers += _overlay_layers(str(name), overlay, spare[k % len(spare)])
    if not layers:
        raise InputError("There is nothing to draw; give a graph, a report or edits.")

    meta = {} if roads is None else roads.meta
    sources = [meta, *(layer.table.attrs for layer in layers)]
    lead = next((layer for layer in layers if len(layer.table)), layers[0]).table
    crs = metric_crs(lead.crs, shapely.get_coordinates(lead.geometry.to_numpy()))
    layers = [_tidied(layer, crs) for layer in layers if len(layer.table)]
    box = _extent(layers, roads)
    around = box + np.array([-1, -1, 1, 1]) * max(*(box[2:] - box[:2]) / 2, 100)
    backdrops = [
        read(source, crs, around, resolution_m or meta.get("resolution_m"), side_px)
        for source, read in ((image, read_image), (mask, read_mask))
        if source is not None
    ]
    # An image that ends near the roads is shown whole, and a larger one fills the frame.
    whole = [b.bounds for b in backdrops if ((b.bounds - around) * [1, 1, -1, -1] > 0).all()]
    bounds = _framed(_union([box, *whole]), margin=0.0 if whole else _MARGIN)
    for layer in layers:
        if not shapely.intersects(shapely.box(*bounds), shapely.box(*layer.table.total_bounds)):
            warn(f"{layer.name} lies wholly outside the map; check its coordinate system and axis order.")
    credit = next((str(facts["credit"]) for facts in sources if facts.get("credit")), "")
    photo = any(backdrop.name == "Image" for backdrop in backdrops)
    layers = sorted(map(_brightened, layers) if photo else layers, key=_height)
    return Scene(layers, bounds, backdrops, credit, look.INK if photo else None)


def _brightened(layer: Layer) -> Layer:
    styles = [
        style._replace(colour=look.ON_PHOTOGRAPH.get(style.colour, style.colour)) for style in layer.styles
    ]
    return replace(layer, styles=styles) if layer.shape == "lines" else layer


def _height(layer: Layer) -> int:
    """Put areas lowest, then clouds of points, which would hide the roads, then lines, then places."""
    if layer.shape == "points":
        return 1 if len(layer.table) > _CLOUD else 3 + layer.is_plain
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
        style = Style("Costliest breaks", look.INK)
        yield Layer(style.label, "points", worst, [style], np.zeros(len(worst), int), numbered=True)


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
    bound = table["bound"].to_numpy() if "bound" in table else np.full(len(table), "estimate")
    for name, label in (
        ("high", "Travel time, at best"),
        ("low", "Travel time, at worst"),
        ("estimate", "Travel time"),
    ):
        for layer in _by_shape(label, table[bound == name], styles, style[bound == name]):
            yield replace(layer, visible=name == "estimate")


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
        return _read_table(source, layer)
    if isinstance(source, RoadGraph):
        return source.edges
    if isinstance(source, gpd.GeoSeries):
        return gpd.GeoDataFrame(geometry=source.rename("geometry"))
    if not isinstance(source, gpd.GeoDataFrame):
        raise InputError(f"{name} must be a GeoDataFrame or a vector file, not {type(source).__name__}.")
    return source


def _read_table(path: FilePath, layer: str | None) -> gpd.GeoDataFrame:
    """Read a vector file, or a graph's roads. `layer` applies to a GeoPackage."""
    from roadgraph.io.formats import OSM_ENDINGS, read
    from roadgraph.io.vectors import read_vector

    name = existing(path).name.lower()
    if name.endswith((*OSM_ENDINGS, ".graphml")):
        return read(path).edges
    if not name.endswith(".gpkg"):
        return read_vector(path)
    with suppress(RuntimeError):  # `read_vector` says what is wrong with the file.
        if layer is None and {"nodes", "edges"} <= set(gpd.list_layers(existing(path))["name"]):
            layer = "edges"
    return read_vector(path, layer=layer)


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


def _extent(layers: list[Layer], roads: RoadGraph | None) -> Array:
    """Bound the layers. One that reaches far beyond the first does not shrink the picture."""
    boxes = [layer.table.total_bounds for layer in layers]
    if not boxes:
        footprint = None if roads is None else roads.footprint
        return np.array(
            (0, -100, 100, 0) if footprint is None or footprint.is_empty else footprint.bounds, float
        )
    reach = max(*(boxes[0][2:] - boxes[0][:2]), 500.0)
    return _union([box for box in boxes if (np.abs(box - boxes[0]) <= reach).all()])


def _union(boxes: list[Array]) -> Array:
    return np.concatenate([np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]])


def _framed(box: Array, margin: float) -> tuple[float, float, float, float]:
    """Add a margin, and widen a sliver to a third of its length."""
    size, centre = box[2:] - box[:2], (box[:2] + box[2:]) / 2
    side = max(size.max(), 20.0)
    half = np.maximum(size, side / 3) / 2 + side * margin
    west, south, east, north = np.concatenate([centre - half, centre + half]).tolist()
    return west, south, east, north
