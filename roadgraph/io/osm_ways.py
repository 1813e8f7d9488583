"""Highway ways of an OpenStreetMap file, as flat arrays.

pyosmium filters the file and writes the ways that pass, with their nodes' places, as OPL text.
Arrow splits that text. No Python object is made per way or per node.
"""

import ctypes
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import osmium
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError

_BLOCK_BYTES = 1 << 22
_OPL = "opl,add_metadata=false,locations_on_ways=true"


@dataclass(frozen=True)
class Ways:
    """Ways and their nodes, in the order of the file.

    Attributes
    ----------
    tags
        One row a way: ``osmid``, and a text column for each tag.
    way, node
        For each mention of a node: the row of its way, and its OSM id.
    lonlat
        For each mention, degrees; NaN where the file lacks the node.
    """

    tags: pd.DataFrame
    way: Array
    node: Array
    lonlat: Array


def read_ways(path: Path, *, highways: Collection[str] | None, keys: Collection[str] | None) -> Ways:
    """Read the ways whose ``highway`` is in `highways`, with the tags in `keys` (None: all)."""
    try:
        ways = _filtered_ways(path, highways, keys, [_node_places(path)])
        if len(ways.node) and np.isnan(ways.lonlat).mean() > 0.1 and _has_placed_ways(path):
            ways = _filtered_ways(path, highways, keys, [])
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"Cannot read {path} as OpenStreetMap data: {error}") from error
    if (ways.node < 0).any():
        _locate_new_nodes(path, ways)
    if len(ways.node) and np.isnan(ways.lonlat).all():
        raise InputError(f"{path.name} lists roads but none of their nodes; export it with its nodes.")
    # Extracts that were joined end to end repeat the ways on their border.
    ways.lonlat[ways.tags["osmid"].duplicated(keep="last").to_numpy()[ways.way]] = np.nan
    return ways


def read_bounds(path: Path) -> Any:
    """Give the box, in degrees, that the file says it covers, or None."""
    with osmium.io.Reader(_source(path), osmium.osm.NOTHING) as reader:
        box = reader.header().box()
    if not box.valid() or not box.size():
        return None
    return shapely.box(box.bottom_left.lon, box.bottom_left.lat, box.top_right.lon, box.top_right.lat)


@contextmanager
def osm_writer(path: Path, kind: str, header: osmium.io.Header) -> Iterator[osmium.SimpleWriter]:
    """Open a writer whose failure, as on a full disk, is an OSError."""
    writer = osmium.SimpleWriter(osmium.io.File(str(path), kind), header=header)
    try:
        yield writer
    finally:
        try:
            writer.close()
        except RuntimeError as error:
            # Freeing a writer that has failed aborts the process, so this one is never freed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(writer))
            raise OSError(
                f"Cannot write {path.name} under {path.parents[1]}; the disk may be full."
            ) from error


def _source(path: Path) -> osmium.io.File:
    """Name the format ourselves: osmium knows only lower-case endings."""
    endings = path.name.lower().split(".")
    return osmium.io.File(
        str(path.resolve()), ".".join(endings[-2 if endings[-1] in {"gz", "bz2"} else -1 :])
    )


def _node_places(path: Path) -> osmium.NodeLocationsForWays:
    """Index the nodes in a pass of their own, because Overpass can put ways before them."""
    places = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    places.ignore_errors()
    with osmium.io.Reader(_source(path), osmium.osm.NODE) as reader:
        if reader.header().has_multiple_object_versions:
            raise ValueError("it holds history or changes; take one date from it with `osmium time-filter`")
        osmium.apply(reader, places)
    return places


def _has_placed_ways(path: Path) -> bool:
    """Say whether ways carry their places, as after ``out geom`` or ``osmium add-locations-to-ways``."""
    for way in osmium.FileProcessor(_source(path), osmium.osm.WAY):
        if isinstance(way, osmium.osm.Way) and len(way.nodes):
            return any(node.location.valid() for node in way.nodes)
    return False


def _filtered_ways(
    path: Path, highways: Collection[str] | None, keys: Collection[str] | None, handlers: list[Any]
) -> Ways:
    wanted: osmium.BaseFilter = (
        osmium.filter.KeyFilter("highway")
        if highways is None
        else osmium.filter.TagFilter(*(("highway", value) for value in highways))
    )
    with tempfile.TemporaryDirectory(prefix="roadgraph-") as folder:
        text = Path(folder, "ways.opl")
        with (
            osmium.io.Reader(_source(path), osmium.osm.WAY) as reader,
            osm_writer(text, _OPL, osmium.io.Header()) as writer,
        ):
            osmium.apply(reader, wanted, *handlers, writer)
        return _parse_opl(text, keys)


def _parse_opl(text: Path, keys: Collection[str] | None) -> Ways:
    """Parse lines such as ``w7 Thighway=primary,ref=N1 Nn1x8.5y47.1,n2x8.6y47.2``."""
    if text.stat().st_size == 0:
        none = np.empty(0, np.int64)
        tags = pd.DataFrame({"osmid": none, "highway": pd.Series(dtype="str")})
        return Ways(tags, none, none, np.empty((0, 2)))
    with pyarrow.csv.open_csv(
        text,
        pyarrow.csv.ReadOptions(column_names=["id", "tags", "nodes"], block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
    ) as blocks:
        parts = [(_parse_tags(block, keys), *_parse_nodes(block["nodes"])) for block in blocks]
    tables, counts, nodes, lonlats = zip(*parts, strict=True)
    tags = pa.concat_tables(tables, promote_options="default").to_pandas()
    way = np.repeat(np.arange(len(tags)), np.concatenate(counts))
    return Ways(tags, way, np.concatenate(nodes), np.concatenate(lonlats))


def _items(column: pa.Array) -> pa.ListArray:
    """Drop each field's leading letter and split it at commas."""
    return pc.split_pattern(pc.utf8_replace_slice(column, 0, 1, ""), ",")


def _parse_tags(block: pa.RecordBatch, keys: Collection[str] | None) -> pa.Table:
    items = _items(block["tags"])
    way = pc.list_parent_indices(items).to_numpy()
    pairs = pc.split_pattern(items.flatten(), "=", max_splits=1)
    names, values = (_unescape(pc.list_element(pairs, i)) for i in (0, 1))
    codes = names.indices.to_numpy()
    columns = {"osmid": pc.utf8_replace_slice(block["id"], 0, 1, "").cast(pa.int64())}
    for code, key in enumerate(names.dictionary.to_pylist()):
        if keys is None or key in keys:
            source = np.full(len(block), -1)
            source[way[codes == code]] = np.flatnonzero(codes == code)
            column = values.take(pa.array(source, mask=source < 0)).cast(pa.string())
            columns["osmid_tag" if key == "osmid" else key] = column
    return pa.table(columns)


def _unescape(column: pa.Array) -> pa.DictionaryArray:
    """Undo OPL's ``%20%`` escapes, once for each distinct text."""

    def character(match: re.Match[str]) -> str:
        return chr(int(match[1], 16))

    escape = re.compile("%([0-9a-f]+)%")
    encoded = column.dictionary_encode()
    texts = [escape.sub(character, text) for text in encoded.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(texts, pa.string()))


def _parse_nodes(column: pa.Array) -> tuple[Array, Array, Array]:
    """Return each way's node count, then the nodes' ids and places."""
    counts = pc.count_substring(column, "n").to_numpy()
    if not counts.any():
        return counts, np.empty(0, np.int64), np.empty((0, 2))
    # Respelled as one "id lon lat" line a node, the text is a table for Arrow's own parser.
    listed = column.filter(pa.array(counts > 0))
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(listed)], listed), ",")[0]
    lines = whole.as_buffer().to_pybytes().translate(bytes.maketrans(b",xy", b"\n  "), b"Nn")
    types = {"id": pa.int64(), "lon": pa.float64(), "lat": pa.float64()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(lines + b"\n"),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=types),
    )
    node, lon, lat = (table[name].to_numpy() for name in types)
    return counts, node, np.column_stack([lon, lat])


def _locate_new_nodes(path: Path, ways: Ways) -> None:
    """Fill in the nodes that an editor gave negative ids, which osmium does not index."""
    places = {
        node.id: (node.lon, node.lat)
        for node in osmium.FileProcessor(_source(path), osmium.osm.NODE)
        if isinstance(node, osmium.osm.Node) and node.id < 0 and node.location.valid()
    }
    new = ways.node < 0
    ways.lonlat[new] = [places.get(node, (np.nan, np.nan)) for node in ways.node[new].tolist()]
