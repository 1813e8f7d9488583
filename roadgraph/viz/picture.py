"""Draw a map for print, with matplotlib."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import patheffects
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation, Transform

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic, check_output
from roadgraph.core.lines import Lines
from roadgraph.viz.scene import Layer, Scene, compose
from roadgraph.viz.styles import INK, MUTED, PAPER, Style, number

_INCHES, _DPI, _PAD_INCHES = 9.0, 170, 0.15
#: Agg refuses a path that is too intricate, so lines are drawn this many at a time.
_CHUNK = 2000
_MARKERS: dict[str, Any] = {"ring": "o", "dot": "o", "diamond": "D"}
_DASHES = (0, (1.6, 1.1))


class _Entry(NamedTuple):
    swatch: Artist
    label: str
    weight: str = "normal"


def plot(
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
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw roads by grade, with a legend and a scale, in colours that colour-blind readers can tell apart.

    Parameters
    ----------
    graph
        A `RoadGraph`, or anything that `score` takes. A `Report` or `Edits` can stand here alone.
    path
        A file to write, such as ``.png``, ``.pdf`` or ``.svg``.
    column
        A column of the edges to colour by, instead of the grade.
    edits
        `Edits`, or their file, drawn by kind.
    errors
        A `Report`: its matched, missed and false roads take the place of the graph, and its
        costliest breaks are numbered. Or the table `Report.errors`.
    isochrones
        The result of `isochrones`, or its file.
    overlays
        Any other points, lines or areas by name: a GeoDataFrame or vector file, or a pair of one and
        a column to colour by.
    image, mask
        The source image or road mask, to draw beneath.
    resolution_m
        Metres per pixel, for an image with no georeference. By default the graph's own.
    title
        A heading.
    legend
        Whether to put a legend below the map.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        In the graph's coordinates, for drawing more.

    Examples
    --------
    >>> import roadgraph as rg
    >>> from matplotlib.figure import Figure
    >>> ax = plot(rg.sample(), ax=Figure().subplots())
    >>> [text.get_text().split()[0] for text in ax.get_legend().get_texts()]
    ['High', 'Medium', 'Low']
    """
    if path is not None:
        if Path(path).suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
            raise InputError(f"Cannot tell the format of {path}; end its name in .png, .pdf or .svg.")
        check_output(path, graph, edits, errors, isochrones, image, mask)
    scene = compose(graph, column, edits, errors, isochrones, overlays, image, mask, resolution_m, 2048)
    is_ours, ax = ax is None, ax or _new_axes(scene, shown=path is None)
    _draw_frame(ax, scene, title)
    layers, thinness = [layer for layer in scene.layers if layer.visible], _thinness(ax, scene)
    for height, layer in enumerate(layers, 1):
        _draw_layer(ax, layer, thinness, height, scene.casing)
    _draw_scale(ax, scene)
    if legend and layers:
        _draw_legend(ax, layers, scene.casing)
    if path is not None:
        figure: Any = ax.get_figure(root=True)
        with atomic(path) as draft:
            if is_ours and draft.suffix.lower() == ".png":
                draft.write_bytes(_png(figure))
            else:
                figure.savefig(draft, dpi=_DPI, bbox_inches="tight", pad_inches=_PAD_INCHES)
    return ax


def _png(figure: Figure) -> bytes:
    """Encode a figure from `_new_axes` with OpenCV, in a third of the time that matplotlib takes."""
    import cv2

    left, bottom, width, height = np.ceil(
        np.multiply(figure.get_tightbbox().padded(_PAD_INCHES).bounds, _DPI)
    )
    box, raw = Bbox.from_bounds(*np.divide([left, bottom, width + 0.01, height + 0.01], _DPI)), io.BytesIO()
    figure.savefig(raw, format="rgba", dpi=_DPI, bbox_inches=box, transparent=False)
    pixels = np.frombuffer(raw.getbuffer(), np.uint8).reshape(int(height), int(width), 4)
    return bytes(cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR))[1])


def _new_axes(scene: Scene, shown: bool) -> Axes:
    """Make a figure in the shape of the map. One to be saved stays out of pyplot, which would keep it."""
    west, south, east, north = scene.bounds
    size = np.array([east - west, north - south]) * _INCHES / max(east - west, north - south)
    if shown:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(size[0], size[1] + 1), layout="compressed")
        return figure.add_subplot()
    return Figure(figsize=tuple(size), dpi=_DPI).add_axes((0, 0, 1, 1))


def _draw_frame(ax: Axes, scene: Scene, title: str | None) -> None:
    west, south, east, north = scene.bounds
    for _, pixels, transform in scene.backdrops:
        rows, columns = pixels.shape[:2]
        placing = Affine2D(np.reshape(transform, (3, 3))) + ax.transData
        ax.imshow(pixels, extent=(0, columns, rows, 0), transform=placing, zorder=0)
    ax.set(xlim=(west, east), ylim=(south, north), aspect="equal", xticks=[], yticks=[], facecolor=PAPER)
    for spine in ax.spines.values():
        spine.set(color="#ddd8cc", linewidth=0.6)
    if title:
        ax.set_title(title, loc="left", color=INK, fontsize=12, fontweight="bold", pad=8, parse_math=False)


def _inches(ax: Axes) -> Any:
    return np.divide(ax.bbox.size, ax.figure.dpi)


def _thinness(ax: Axes, scene: Scene) -> float:
    """Scale line widths by how crowded the page is, so that a city is no blot and a village no cobweb."""
    west, south, east, north = scene.bounds
    points_per_metre = 72 * min(_inches(ax) / (east - west, north - south))
    return float(np.clip((scene.spacing_m * points_per_metre / 30) ** 0.6, 0.22, 1.25))


def _draw_layer(ax: Axes, layer: Layer, thinness: float, height: int, casing: str | None) -> None:
    paths, row = layer.paths()
    if layer.shape == "points":
        _draw_points(ax, layer, paths.coords, row, height)
        return
    for k, style in reversed(list(enumerate(layer.styles))):
        chosen = np.flatnonzero(layer.style[row] == k)
        if layer.shape == "areas":
            fill = to_rgba(style.colour, layer.opacity)
            area = PathCollection([_outline(paths.take(chosen))], facecolors=[fill], edgecolors=style.colour)
            ax.add_collection(area, autolim=False).set(linewidth=0.5, zorder=height, transform=ax.transData)
            continue
        outlines = [
            _outline(paths.take(part)) for part in np.split(chosen, range(_CHUNK, len(chosen), _CHUNK))
        ]
        width = style.width * thinness
        strokes = [(casing, width + 1.2 * thinness, height - 0.5)] * bool(casing) + [
            (style.colour, width, height)
        ]
        for colour, points, zorder in strokes:
            lines = PathCollection(
                outlines, facecolors="none", edgecolors=colour, linewidths=points, zorder=zorder
            )
            lines.set(transform=ax.transData, capstyle="round", joinstyle="round")
            if style.dashed and colour == style.colour:
                lines.set(linestyle=_DASHES, capstyle="butt")
            ax.add_collection(lines, autolim=False)


def _outline(paths: Lines) -> Outline:
    codes = np.full(len(paths.coords), Outline.LINETO)
    codes[paths.offsets[:-1]] = Outline.MOVETO
    return Outline(paths.coords, codes)


def _draw_points(ax: Axes, layer: Layer, xy: Array, row: Array, height: int) -> None:
    (x, y), colours = xy.T, np.array([to_rgba(style.colour) for style in layer.styles])[layer.style[row]]
    if not layer.numbered:
        across = layer.dot * min(max(_inches(ax)) / _INCHES, 1) ** 0.5
        dots = ax.scatter(x, y, across**2, colours, marker=_MARKERS[layer.marker], edgecolors="white")
        dots.set(linewidth=float(across > 5), alpha=layer.opacity, zorder=height, rasterized=len(xy) > 5000)
        return
    halo = {"path_effects": [patheffects.withStroke(linewidth=3, foreground="white")], "zorder": height}
    ax.scatter(x, y, 190, facecolors="none", edgecolors=layer.styles[0].colour, linewidths=1.2).set(**halo)
    for point, rank in zip(xy, row + 1, strict=True):
        label = ax.annotate(str(rank), point, (6.5, 6), textcoords="offset points")
        label.set(color=INK, size=9, weight="bold", **halo)


def _draw_scale(ax: Axes, scene: Scene) -> None:
    """Put the scale and the credit in a strip below the map, where they hide nothing."""
    place = _below(ax, 13)
    bar = Line2D([], [], transform=place, color=INK, linewidth=1.1, marker=2, markersize=4)
    ax.add_artist(bar).set(clip_on=False, in_layout=False)
    label = ax.text(0, 0, "", transform=place, color=INK, size=8)

    def fit(ax: Axes) -> None:
        across = float(np.ptp(ax.get_xlim()))
        power = 10.0 ** np.floor(np.log10(across / 5))
        metres = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= across / 5)
        bar.set_data([0, metres / across], [0, 0])
        text = f"{number(metres / 1000)} km" if metres >= 1000 else f"{number(metres)} m"
        label.set(x=metres / across, text=f"  {text}")

    fit(ax)
    ax.callbacks.connect("xlim_changed", fit)
    ax.text(1, 0, scene.credit, transform=place, color=MUTED, size=6.5, ha="right", parse_math=False)


def _below(ax: Axes, points: float) -> Transform:
    """Give the axes' own coordinates, moved down."""
    return ax.transAxes + ScaledTranslation(0, -points / 72, ax.figure.dpi_scale_trans)


def _draw_legend(ax: Axes, layers: list[Layer], casing: str | None) -> None:
    groups: dict[str, list[_Entry]] = {}
    for layer in sorted(layers, key=lambda layer: layer.is_plain):
        for style, total in zip(layer.styles, layer.totals(), strict=True):
            entry = _Entry(_swatch(layer, style, casing), style.label[:40] + f" ({total})" * bool(total))
            groups.setdefault("" if layer.is_plain else layer.name, []).append(entry)
    entries, columns = _arranged(groups, float(_inches(ax)[0]))
    box = ax.legend(
        [entry.swatch for entry in entries],
        [" "] * len(entries),  # Set below: matplotlib would drop a label that begins with an underscore.
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=_below(ax, 23),
        ncols=columns,
        frameon=False,
        fontsize=9,
        handlelength=1.6,
        columnspacing=1.8,
        borderpad=0.1,
        borderaxespad=0,
    )
    for text, entry in zip(box.get_texts(), entries, strict=True):
        text.set(text=entry.label, color=INK, parse_math=False, fontweight=entry.weight)


def _arranged(groups: dict[str, list[_Entry]], inches: float) -> tuple[list[_Entry], int]:
    """Lay entries out column by column, in as few rows as fit. Grades and errors need no heading."""
    blank = _Entry(Patch(visible=False), "")
    headed = bool(set(groups) - {"", "Road grade", "Errors"})
    if not headed:
        groups = {"": [entry for group in groups.values() for entry in group]}
    for rows in range(1, max(map(len, groups.values())) + 1):
        columns = [
            [_Entry(blank.swatch, name * (not start), "bold")] * headed
            + (group[start:] + [blank] * rows)[:rows]
            for name, group in groups.items()
            for start in range(0, len(group), rows)
        ]
        if sum(0.5 + 0.068 * max(len(entry.label) for entry in column) for column in columns) < inches + 0.2:
            break
    return [entry for column in columns for entry in column], len(columns)


def _swatch(layer: Layer, style: Style, casing: str | None) -> Artist:
    if layer.shape == "areas":
        return Patch(facecolor=to_rgba(style.colour, layer.opacity), edgecolor=style.colour, linewidth=0.5)
    line = Line2D([], [], color=style.colour, linewidth=style.width * 1.2, solid_capstyle="round")
    if layer.shape == "points":
        line.set(
            marker=_MARKERS[layer.marker],
            linestyle="",
            markersize=6,
            fillstyle="none" if layer.numbered else "full",
        )
    elif style.dashed:
        line.set_linestyle(_DASHES)
    elif casing:
        line.set_path_effects([patheffects.withStroke(linewidth=style.width * 1.2 + 1.4, foreground=casing)])
    return line
