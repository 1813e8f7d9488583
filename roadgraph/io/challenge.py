"""The road benchmarks' own files: graph pickles, SpaceNet's submission CSV, tile ids and splits."""

import json
import pickle
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, in_bulk
from roadgraph.core.crs import metric_crs, reproject
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import FilePath, atomic, existing
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.topology import merge_chains

Layout = Literal["cityscale", "spacenet"]

PICKLE_SUFFIXES = (".p", ".pickle", ".pkl")
#: Metres per pixel in SpaceNet's own scorer.
SPACENET_RESOLUTION_M = 0.31
#: SpaceNet's pickles count rows up from the bottom of a tile this many pixels high.
_SPACENET_ROWS = 400
_MAX_PICKLE_BYTES, _MAX_LINKS = 100_000_000, 2_000_000
_ROLE = r"(?:pred(?:iction|icted)?|prop(?:osal)?|gt|truth|labels?|mask|graph|roads?)"


@in_bulk()
def read_graph_pickle(
    path: FilePath, *, layout: Layout = "cityscale", resolution_m: float = 1.0
) -> RoadGraph:
    """Read a City-scale or SpaceNet graph, ``{(row, column): [neighbours]}``, without running any code.

    Parameters
    ----------
    path
        The pickle. Only dicts, lists, tuples, sets and numbers (NumPy's too) are admitted.
    layout
        ``"spacenet"`` files hold ``400 - row`` in place of the row.
    resolution_m
        Metres per pixel.

    Returns
    -------
    RoadGraph
        In the frame that `from_mask` gives the tile's image, with no coordinate system.
    """
    require_positive(resolution_m=resolution_m)
    file = existing(path)
    if file.stat().st_size > _MAX_PICKLE_BYTES:
        raise InputError(f"{file.name} is over {_MAX_PICKLE_BYTES // 10**6} MB, too large for one tile.")
    try:
        with file.open("rb") as stream:
            neighbours = _DataOnly(stream, encoding="latin1").load()
        if sum(map(len, neighbours.values())) > _MAX_LINKS:
            raise InputError(f"{file.name} has over {_MAX_LINKS:,} links, too many for one tile.")
        links = [(*_pixel(node), *_pixel(other)) for node, near in neighbours.items() for other in near]
    except InputError:
        raise
    except Exception as error:  # Unpickling damaged bytes can raise anything.
        raise InputError(
            f"{file.name} is not a pickle of {{(row, column): [neighbours]}}: {error}"
        ) from error
    row, column = np.array(links, float).reshape(-1, 2).T
    xy = np.column_stack([column + 0.5, -_flipped(row, layout) - 0.5]) * resolution_m
    return _from_segments(xy.reshape(-1, 2, 2), {}, None, file.name)


@in_bulk()
def write_graph_pickle(
    graph: RoadGraph,
    path: FilePath,
    *,
    layout: Layout = "cityscale",
    resolution_m: float = 1.0,
    image: FilePath | None = None,
) -> None:
    """Write a graph as `read_graph_pickle` reads it, for the benchmarks' own programs.

    A georeferenced graph needs its tile's `image`, a GeoTIFF, to be put into pixels.
    """
    column, row = (_to_pixels(graph, image, resolution_m) - 0.5).T
    points = np.column_stack([_flipped(row, layout), column]).round(3).tolist()
    keys = [tuple(int(value) if value.is_integer() else value for value in point) for point in points]
    neighbours: dict[Any, list[Any]] = {}
    for vertex in graph.lines.segments():
        a, b = keys[vertex], keys[vertex + 1]
        if a != b and b not in neighbours.setdefault(a, []):
            neighbours[a].append(b)
            neighbours.setdefault(b, []).append(a)
    with atomic(path) as draft:
        draft.write_bytes(pickle.dumps(neighbours, protocol=2))  # Sat2Graph's scripts run on Python 2.


def read_submission(
    path: FilePath, *, images: FilePath | None = None, resolution_m: float = SPACENET_RESOLUTION_M
) -> dict[str, RoadGraph]:
    """Read SpaceNet's CSV of ``ImageId`` and ``WKT_Pix``, giving a graph for each image.

    Lines join where they share a vertex. ``length_m`` and ``travel_time_s``, if there, give ``speed_kph``.

    Parameters
    ----------
    path
        The CSV file.
    images
        A folder of the tiles' GeoTIFFs, to put the graphs on the ground.
    resolution_m
        Metres per pixel, without `images`. The graphs then have no coordinate system.
    """
    from roadgraph.io.tables import find_column, numbers, read_table

    require_positive(resolution_m=resolution_m)
    file = existing(path)
    table = read_table(file)
    name, wkt = find_column(table, "ImageId"), find_column(table, "WKT_Pix")
    if name is None or wkt is None:
        raise InputError(f"{file.name} needs the columns ImageId and WKT_Pix, but has {list(table.columns)}.")
    text = table[wkt].astype("str").fillna("").str.strip()
    shapes = shapely.from_wkt(text.to_numpy(object), on_invalid="ignore")
    if (wrong := (shapely.get_dimensions(shapes) != 1) | table[name].isna().to_numpy()).any():
        row = int(wrong.argmax())
        raise InputError(
            f"Row {row + 1} of {file.name} needs an ImageId and a LINESTRING (in quotes, or EMPTY), "
            f"but has {table[name].iloc[row]} and {text.iloc[row][:50]!r}."
        )
    metres, seconds = find_column(table, "length_m"), find_column(table, "travel_time_s", "time_s")
    speed = None
    if metres is not None and seconds is not None:
        speed = 3.6 * numbers(table, metres) / np.where((time := numbers(table, seconds)) > 0, time, np.nan)
    tiles, graphs = _images(images), {}
    for tile, rows in table.groupby(table[name].astype("str").str.strip(), sort=False).indices.items():
        parts, part_row = shapely.get_parts(shapes[rows], return_index=True)
        drawn = ~shapely.is_empty(parts)
        lines = Lines.from_shapely(parts[drawn])
        xy, crs = _from_pixels(lines.coords, _image_of(tile, tiles), resolution_m)
        vertex = lines.segments()
        columns = {} if speed is None else {"speed_kph": speed[rows[part_row[drawn][lines.owner[vertex]]]]}
        graphs[tile] = _from_segments(np.stack([xy[vertex], xy[vertex + 1]], axis=1), columns, crs, file.name)
    return graphs


def write_submission(
    graphs: Mapping[str, RoadGraph],
    path: FilePath,
    *,
    images: FilePath | None = None,
    resolution_m: float = SPACENET_RESOLUTION_M,
    travel_times: bool = False,
) -> None:
    """Write graphs, by ``ImageId``, as `read_submission` reads them.

    Georeferenced graphs need `images`. With `travel_times`, each road also gets SpaceNet 5's
    ``length_m`` and ``travel_time_s``.
    """
    from roadgraph.core.speeds import edge_speeds

    tiles = _images(images)
    rows: list[tuple[Any, ...]] = []
    for tile, graph in graphs.items():
        if not re.fullmatch(r"\w[\w .-]*", str(tile)):
            raise InputError(f"{tile!r} is not an ImageId; use letters, digits and underscores.")
        pixels = Lines(_to_pixels(graph, _image_of(str(tile), tiles), resolution_m), graph.lines.offsets)
        kph = edge_speeds(graph).to_numpy()
        seconds = 3.6 * graph.lines.length / np.where(kph > 0, kph, np.nan)
        roads = zip(shapely.to_wkt(pixels.to_shapely(), 3), graph.lines.length, seconds, strict=True)
        rows += [(tile, *road) for road in roads] or [(tile, "LINESTRING EMPTY", 0.0, 0.0)]
    table = pd.DataFrame(rows, columns=["ImageId", "WKT_Pix", "length_m", "travel_time_s"])
    with atomic(path) as draft:
        table.iloc[:, : 4 if travel_times else 2].to_csv(draft, index=False, float_format="%.4f")


def is_submission(path: FilePath) -> bool:
    """Say whether a file is a SpaceNet submission, and not some other table."""
    if Path(path).suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with existing(path).open("rb") as file:
        return re.search(rb"wkt[_ ]?pix", file.read(4096), re.IGNORECASE) is not None


def tile_id(name: object) -> str:
    """Reduce a file's stem, an ``ImageId`` or an entry of a split to the id that pairs it with others.

    Examples
    --------
    >>> [tile_id(name) for name in ("region_8_graph_gt", 8, "SN3_roads_AOI_2_Vegas_PS-RGB_img51", "x3_pred")]
    ['8', '8', 'AOI_2_Vegas_51', 'x3']
    """
    text = str(name).strip()
    if chip := re.search(r"(AOI_\d+_\D+?)(?:_(?:geojson|PS-|MS|PAN).*?)?_(?:img|chip)?(\d+)(?:_\D*)?$", text):
        return f"{chip[1]}_{chip[2]}"
    if region := re.fullmatch(r"region_(\d+)(?:_\D*)?", text):
        return region[1]
    return re.sub(rf"^(?:{_ROLE}[_-]+)+|(?:[_-]+{_ROLE})+$", "", text, flags=re.IGNORECASE)


def by_tile(named: Iterable[tuple[object, Any]]) -> dict[str, Any]:
    """Key items by the `tile_id` of their names, refusing two for one tile."""
    items: dict[str, Any] = {}
    names: dict[str, object] = {}
    for name, item in named:
        tile, shown = tile_id(name), item.name if isinstance(item, Path) else name
        if tile in items:
            raise InputError(
                f"{names[tile]} and {shown} both stand for tile {tile}; "
                "pick one kind with a pattern such as 'folder/*_pred.png'."
            )
        items[tile], names[tile] = item, shown
    return items


def read_split(path: FilePath, subset: str = "test") -> list[str]:
    """List the tile ids of one subset of a ``data_split.json``."""
    file = existing(path)
    try:
        split = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file.name} is not JSON: {error}") from error
    if not isinstance(split, dict) or not isinstance(split.get(subset), list):
        has = f"; it has {', '.join(split)}" if isinstance(split, dict) and split else ""
        raise InputError(f"{file.name} has no list of tiles called {subset!r}{has}.")
    return [tile_id(name) for name in split[subset]]


class _NumberType:
    """Stands in for a pickled NumPy dtype, and admits only integers and floats."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[iuf][1248]", code):
            raise pickle.UnpicklingError(f"it holds NumPy values of type {code}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _DataOnly(pickle.Unpickler):
    """An unpickler that imports nothing: the few names that data needs are answered by stand-ins."""

    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core.", ".core.").replace("__builtin__", "builtins"), name:
            case "numpy", "dtype":
                return lambda *arguments: _NumberType(*arguments)
            case "numpy.core.multiarray", "scalar":
                return lambda kind, raw: np.frombuffer(_bytes(raw), kind.dtype).item()
            case "_codecs", "encode":
                return lambda text, _: _bytes(text)
            case "builtins", "set" | "list":
                return lambda items=(): [*items]
            case "collections", "defaultdict" | "OrderedDict":
                return lambda items=(): {} if callable(items) else dict(items)
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and only plain data is admitted")


def _bytes(raw: str | bytes) -> bytes:
    return raw.encode("latin1") if isinstance(raw, str) else raw


def _pixel(node: Any) -> tuple[float, float]:
    row, column = node
    return row + 0.0, column + 0.0


def _flipped(row: Array, layout: str) -> Array:
    if layout not in ("cityscale", "spacenet"):
        raise InputError(f"layout must be 'cityscale' or 'spacenet', not {layout!r}.")
    return _SPACENET_ROWS - row if layout == "spacenet" else row


def _from_segments(segments: Array, columns: Mapping[str, Array], crs: Any, source: str) -> RoadGraph:
    """Join (n, 2, 2) segments at the vertices that they share exactly. One listed twice counts once."""
    if not np.isfinite(segments).all():
        raise InputError(f"{source} has coordinates that are NaN or infinite.")
    xy, ends = np.unique(segments.reshape(-1, 2), axis=0, return_inverse=True)
    ends, first = np.unique(np.sort(ends.reshape(-1, 2), axis=1), axis=0, return_index=True)
    ends, first = ends[ends[:, 0] != ends[:, 1]], first[ends[:, 0] != ends[:, 1]]
    lines = Lines.straight(xy[ends[:, 0]], xy[ends[:, 1]])
    table = {name: values[first] for name, values in columns.items()}
    graph = RoadGraph.from_arrays(xy, ends, lines, table, crs=crs, meta={"source": "lines"})
    return merge_chains(graph, same=list(columns))


def _images(folder: FilePath | None) -> dict[str, Path] | None:
    if folder is None:
        return None
    files = sorted(file for file in existing(folder).iterdir() if file.suffix.lower() in (".tif", ".tiff"))
    return by_tile((file.stem, file) for file in files)


def _image_of(tile: str, images: Mapping[str, Path] | None) -> Path | None:
    if images is not None and tile_id(tile) not in images:
        raise InputError(f"The folder of images has no GeoTIFF for {tile}.")
    return None if images is None else images[tile_id(tile)]


def _georeference(image: FilePath) -> tuple[Any, Any]:
    import rasterio

    with rasterio.open(existing(image)) as raster:
        if raster.crs is None:
            raise InputError(f"{image} has no coordinate system; give resolution_m instead of the image.")
        return raster.transform, raster.crs.to_wkt()


def _from_pixels(pixels: Array, image: FilePath | None, resolution_m: float) -> tuple[Array, Any]:
    """Give metres and their coordinate system for columns and rows counted from the image's corner."""
    if image is None:
        return pixels * (resolution_m, -resolution_m), None
    transform, crs = _georeference(image)
    target = metric_crs(crs, np.array([transform @ (0, 0)]))
    return reproject(np.column_stack(transform @ tuple(pixels.T)), crs, target), target


def _to_pixels(graph: RoadGraph, image: FilePath | None, resolution_m: float) -> Array:
    """Give the column and row of each vertex, counted from the image's corner."""
    require_positive(resolution_m=resolution_m)
    if image is not None:
        transform, crs = _georeference(image)
        return np.column_stack(~transform @ tuple(reproject(graph.lines.coords, graph.crs, crs).T))
    if graph.crs is not None and not graph.is_empty:
        raise InputError("A georeferenced graph needs its tile's image to be written in pixels.")
    return graph.lines.coords / (resolution_m, -resolution_m)
