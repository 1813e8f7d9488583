"""Draw a map for print, with matplotlib."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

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

from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic, check_output
from roadgraph.core.lines import Lines
from roadgraph.viz.scene import Layer, Scene, compose
from roadgraph.viz.styles import INK, MUTED, PAPER, Style, number

_INCHES, _DPI = 9.0, 170
#: Agg refuses a path that is too intricate, so lines are drawn this many at a time.
_CHUNK = 2000
_AREA_OPACITY = 0.6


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
    image
        The source image or mask, to draw beneath.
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
        check_output(path, graph, edits, errors, isochrones, image)
    scene = compose(
        graph,
        column=column,
        edits=edits,
        errors=errors,
        isochrones=isochrones,
        overlays=overlays,
        image=image,
        resolution_m=resolution_m,
        image_px=2048,
    )
    ax = ax or _new_axes(scene, shown=path is None)
    _draw_frame(ax, scene, title)
    layers, thinness = [layer for layer in scene.layers if layer.visible], _thinness(ax, scene)
    for height, layer in enumerate(layers, 1):
        _draw_layer(ax, layer, thinness, height, cased=scene.image is not None)
    _draw_scale(ax, scene)
    if legend and layers:
        _draw_legend(ax, layers)
    if path is not None:
        figure: Any = ax.get_figure(root=True)
        with atomic(path) as draft:
            figure.savefig(draft, dpi=_DPI, bbox_inches="tight", pad_inches=0.15)
    return ax


def _new_axes(scene: Scene, shown: bool) -> Axes:
    """Make a figure in the shape of the map. One that is only saved stays out of pyplot, which would keep it."""
    west, south, east, north = scene.bounds
    size = np.array([east - west, north - south]) * _INCHES / max(east - west, north - south)
    if shown:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(size[0], size[1] + 0.8), layout="constrained")
        return figure.add_subplot()
    return Figure(figsize=tuple(size)).add_axes((0, 0, 1, 1))


def _draw_frame(ax: Axes, scene: Scene, title: str | None) -> None:
    west, south, east, north = scene.bounds
    if scene.image is not None:
        pixels, (left, bottom, right, top) = scene.image
        ax.imshow(pixels, extent=(left, right, bottom, top), zorder=0, alpha=0.88)
    ax.set(xlim=(west, east), ylim=(south, north), aspect="equal", xticks=[], yticks=[], facecolor=PAPER)
    for spine in ax.spines.values():
        spine.set(color="#ddd8cc", linewidth=0.6)
    if title:
        ax.set_title(title, loc="left", color=INK, fontsize=12, fontweight="bold", pad=8, parse_math=False)
    if scene.credit:
        ax.annotate(
            scene.credit, (1, 0), (-5, 5), "axes fraction", "offset points", ha="right", **_lettering(6.5)
        )


def _lettering(size: float) -> dict[str, Any]:
    halo = [patheffects.withStroke(linewidth=2.5, foreground=PAPER)]
    return {"fontsize": size, "color": INK if size > 7 else MUTED, "path_effects": halo, "zorder": 100}


def _thinness(ax: Axes, scene: Scene) -> float:
    """Scale line widths by how crowded the page is, so that a city is no blot and a village no cobweb."""
    west, south, east, north = scene.bounds
    inches = ax.bbox.size / ax.figure.dpi
    points_per_metre = 72 * min(inches / (east - west, north - south))
    spacing = (east - west) * (north - south) / max(scene.length_m, 1) * points_per_metre
    return float(np.clip((spacing / 30) ** 0.6, 0.22, 1.25))


def _draw_layer(ax: Axes, layer: Layer, thinness: float, height: int, cased: bool) -> None:
    paths, row = layer.paths()
    if layer.shape == "points":
        _draw_points(ax, layer, paths.coords, row, height)
        return
    for k, style in reversed(list(enumerate(layer.styles))):
        chosen = np.flatnonzero(layer.style[row] == k)
        if layer.shape == "areas":
            fill = to_rgba(style.colour, _AREA_OPACITY if len(layer.styles) > 1 else 0.25)
            area = PathCollection([_outline(paths.take(chosen))], facecolors=[fill], edgecolors=style.colour)
            ax.add_collection(area, autolim=False).set(linewidth=0.5, zorder=height, transform=ax.transData)
            continue
        outlines = [
            _outline(paths.take(part)) for part in np.split(chosen, range(_CHUNK, len(chosen), _CHUNK))
        ]
        width = style.width * thinness
        strokes = [("white", width + 1.3 * thinness, height - 0.5)] * cased + [(style.colour, width, height)]
        for colour, points, zorder in strokes:
            lines = PathCollection(
                outlines, facecolors="none", edgecolors=colour, linewidths=points, zorder=zorder
            )
            lines.set(transform=ax.transData, capstyle="round", joinstyle="round")
            if style.dashed and colour == style.colour:
                lines.set(linestyle=(0, (1.6, 1.1)), capstyle="butt")
            ax.add_collection(lines, autolim=False)


def _outline(paths: Lines) -> Outline:
    codes = np.full(len(paths.coords), Outline.LINETO)
    codes[paths.offsets[:-1]] = Outline.MOVETO
    return Outline(paths.coords, codes)


def _draw_points(ax: Axes, layer: Layer, xy: Any, row: Any, height: int) -> None:
    across = 13.0 if layer.numbered else layer.dot
    colours = np.array([to_rgba(style.colour) for style in layer.styles])[layer.style[row]]
    rim = 1.0 if across > 5 else 0.0
    ax.scatter(
        *xy.T,
        across**2,
        colours,
        edgecolors="white",
        linewidths=rim,
        zorder=height,
        rasterized=len(xy) > 5000,
    )
    if layer.numbered:
        for (x, y), rank in zip(xy, row + 1, strict=True):
            ax.text(
                x,
                y,
                str(rank),
                color="white",
                size=7,
                weight="bold",
                ha="center",
                va="center_baseline",
                zorder=height,
            )


def _draw_scale(ax: Axes, scene: Scene) -> None:
    west, _, east, _ = scene.bounds
    most = (east - west) / 5
    power = 10.0 ** np.floor(np.log10(most))
    metres = max(step * power for step in (1, 2, 5) if step * power <= most)
    left, right = 0.03, 0.03 + metres / (east - west)
    bar = Line2D([left, left, right, right], [0.036, 0.028, 0.028, 0.036], transform=ax.transAxes, color=INK)
    bar.set(linewidth=1.1, zorder=100, path_effects=[patheffects.withStroke(linewidth=3.2, foreground=PAPER)])
    ax.add_artist(bar)
    label = f"{number(metres / 1000)} km" if metres >= 1000 else f"{number(metres)} m"
    ax.annotate(
        label,
        ((left + right) / 2, 0.028),
        (0, 4),
        "axes fraction",
        "offset points",
        ha="center",
        **_lettering(8),
    )


def _draw_legend(ax: Axes, layers: list[Layer]) -> None:
    """Lay a few entries out in a row, and more in columns under their layers' names."""
    groups = [
        [
            (_swatch(layer, style), f"{style.label[:40]}  {total}".strip())
            for style, total in zip(layer.styles, layer.totals(), strict=True)
        ]
        for layer in layers
    ]
    per_row = max(2, int(ax.bbox.width / ax.figure.dpi / 1.55))
    entries, columns, headings = [entry for group in groups for entry in group], per_row, set()
    named = [
        layer for layer in layers if len(layer.styles) > 1 and layer.name not in ("Road grade", "Errors")
    ]
    if len(layers) > 1 and (named or len(entries) > per_row):
        rows = min(max(map(len, groups)), 4 if sum(-(-len(group) // 4) for group in groups) <= per_row else 8)
        entries, blank = [], Patch(visible=False)
        for layer, group in zip(layers, groups, strict=True):
            for start in range(0, len(group), rows):
                headings.add(len(entries))
                part = group[start : start + rows]
                entries += [(blank, layer.name * (not start)), *part, *[(blank, "")] * (rows - len(part))]
        columns = len(entries) // (rows + 1)
    handles, labels = zip(*entries, strict=True)
    box = ax.legend(
        handles,
        [" "] * len(labels),  # Set below, since matplotlib would drop a label that begins with an underscore.
        loc="upper left",
        bbox_to_anchor=(0, 0),
        ncols=columns,
        title=named[0].name if named and not headings else None,
        title_fontproperties={"weight": "bold", "size": 9},
        alignment="left",
        frameon=False,
        fontsize=9,
        handlelength=1.6,
        columnspacing=1.8,
        borderaxespad=0.3,
    )
    box.get_title().set(color=INK, parse_math=False)
    for k, (text, label) in enumerate(zip(box.get_texts(), labels, strict=True)):
        text.set(text=label, color=INK, parse_math=False, fontweight="bold" if k in headings else "normal")


def _swatch(layer: Layer, style: Style) -> Artist:
    if layer.shape == "areas":
        return Patch(facecolor=to_rgba(style.colour, _AREA_OPACITY), edgecolor=style.colour, linewidth=0.5)
    if layer.shape == "points":
        return Line2D(
            [], [], color=style.colour, marker="o", linestyle="", markersize=7, markeredgecolor="white"
        )
    dashes = (0, (1.6, 1.1)) if style.dashed else "-"
    return Line2D(
        [], [], color=style.colour, linewidth=style.width * 1.2, linestyle=dashes, solid_capstyle="round"
    )
