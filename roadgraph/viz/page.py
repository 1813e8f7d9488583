"""Write a map as one HTML file that needs no network."""

import base64
import gzip
import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic, check_output
from roadgraph.viz.backdrop import Backdrop
from roadgraph.viz.scene import Layer, Scene, compose

MAX_VERTICES = 20_000_000
#: Coordinates are stored as whole multiples of this.
_UNIT_M = 0.05
_LONGEST_TEXT = 300
_LEADING = ("name", "road_grade", "kind", "status", "confidence", "reason", "length_m")


@dataclass(frozen=True)
class Map:
    """A map as one HTML page. As a cell's value, it shows in a notebook."""

    html: str = field(repr=False)

    def save(self, path: FilePath) -> None:
        """Write the page. The file is replaced only once the new one is whole."""
        _check_path(path)
        with atomic(path) as draft:
            draft.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width:100%;height:560px;border:0" title="Road map"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def explore(
    graph: Any = None,
    path: FilePath | None = None,
    *,
    column: str | None = None,
    edits: Any = None,
    errors: Any = None,
    isochrones: Any = None,
    overlays: Mapping[str, Any] | None = None,
    image: Any = None,
    mask: Any = None,
    resolution_m: float | None = None,
    title: str | None = None,
    details: Sequence[str] | None = None,
) -> Map:
    """Make a map to pan, zoom and hover over, as one HTML file that works offline.

    Parameters
    ----------
    graph, column, edits, errors, isochrones, overlays, image, mask, resolution_m, title
        As for `plot`. Each becomes a layer that can be switched on and off.
    path
        An ``.html`` file to write.
    details
        The columns to show on hover. By default all but ``u`` and ``v``. No other is put in the page.

    Examples
    --------
    >>> import roadgraph as rg
    >>> explore(rg.sample(), title="Kotka").html[:15]
    '<!doctype html>'
    """
    if path is not None:
        _check_path(path, graph, edits, errors, isochrones, image, mask)
    scene = compose(graph, column, edits, errors, isochrones, overlays, image, mask, resolution_m, 4096)
    details = [details] if isinstance(details, str) else details
    for name in details or ():
        if scene.layers and not any(name in layer.table for layer in scene.layers):
            raise InputError(f"No layer has a column {name!r} to show in the details.")
    folder = files("roadgraph.viz") / "assets"
    parts = {name: (folder / f"map.{name}").read_text("utf-8") for name in ("html", "css", "js")}
    packed = gzip.compress(json.dumps(_data(scene, details), separators=(",", ":")).encode(), 3, mtime=0)
    # All of the user's text but the title travels as base64, and is only ever set as textContent.
    page = Template(parts.pop("html")).substitute(
        parts, title=html.escape(title or "Road map"), data=_base64(packed)
    )
    if path is not None:
        Map(page).save(path)
    return Map(page)


def _check_path(path: FilePath, *inputs: object) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A map is a web page; end {path} in .html, or use `plot` for a picture.")
    check_output(path, *inputs)


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _data(scene: Scene, details: Sequence[str] | None) -> dict[str, Any]:
    """Describe a scene in metres east and north of its south-west corner."""
    origin = np.array(scene.bounds[:2])
    return {
        "size": (scene.bounds[2:] - origin).tolist(),
        "unit": _UNIT_M,
        "spacing": scene.spacing_m,
        "credit": scene.credit,
        "casing": scene.casing,
        "backdrops": [_backdrop(backdrop, origin) for backdrop in scene.backdrops],
        "layers": [_layer(layer, origin, details) for layer in scene.layers],
    }


def _backdrop(backdrop: Backdrop, origin: Array) -> dict[str, Any]:
    import cv2

    webp = cv2.imencode(
        ".webp", cv2.cvtColor(backdrop.pixels, cv2.COLOR_RGBA2BGRA), [cv2.IMWRITE_WEBP_QUALITY, 82]
    )
    a, b, c, d, e, f = backdrop.transform[:6]
    matrix = [a, d, b, e, c - origin[0], f - origin[1]]
    return {
        "name": backdrop.name,
        "matrix": matrix,
        "url": f"data:image/webp;base64,{_base64(webp[1].tobytes())}",
    }


def _layer(layer: Layer, origin: Array, details: Sequence[str] | None) -> dict[str, Any]:
    paths, row = layer.paths()
    if len(paths.coords) > MAX_VERTICES:
        raise InputError(
            f"{layer.name} has over {MAX_VERTICES:,} vertices, too many for a browser; clip it first."
        )
    steps = np.diff(np.rint((paths.coords - origin) / _UNIT_M).astype(np.int64), axis=0, prepend=0)
    table = pd.DataFrame(layer.table.drop(columns=layer.table.active_geometry_name))
    shown = set(table) - {"u", "v"} if details is None else set(details)
    columns = [(name, values) for name, values in table.items() if name in shown]
    columns.sort(key=lambda item: _LEADING.index(item[0]) if item[0] in _LEADING else len(_LEADING))
    if table.index.name is not None and details is None:
        columns.append((table.index.name, table.index.to_series()))
    return {
        "name": layer.name,
        "shape": layer.shape,
        "visible": layer.visible,
        "marker": layer.marker,
        "plain": layer.is_plain,
        "opacity": layer.opacity,
        "dot": layer.dot,
        "styles": [
            style._asdict() | {"total": total}
            for style, total in zip(layer.styles, layer.totals(), strict=True)
        ],
        "style": layer.style.tolist(),
        "steps": steps.ravel().tolist(),
        "counts": paths.counts.tolist(),
        "rows": np.diff(row, prepend=0).tolist(),
        "columns": [_column(str(name), values) for name, values in columns if values.notna().any()],
    }


def _column(name: str, values: pd.Series) -> dict[str, Any]:
    """Store a column as its distinct texts, and each row's position among them or -1."""
    if values.dtype.kind == "f":
        numbers = values.astype(float)
        values = numbers.round(1).where(
            numbers.abs() >= 10, numbers.round(3).where(numbers.abs() >= 0.01, numbers)
        )
    elif values.dtype == object:
        values = values.map(_text, na_action="ignore")
    codes, distinct = pd.factorize(values)
    return {"name": name, "texts": [_text(value) for value in distinct.tolist()], "codes": codes.tolist()}


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        value = ", ".join(map(_text, value))
    elif isinstance(value, float):
        value = f"{value:.15g}" if abs(value) >= 0.01 else f"{value:.3g}"
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
