"""Edits as files: to keep and apply later, or to review in a GIS or in JOSM."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio

from roadgraph.core.crs import WGS84, as_crs, reproject
from roadgraph.core.edits import ADDING, Edits
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic, check_output, existing
from roadgraph.core.lines import Lines
from roadgraph.io.columns import loads, pack_table, to_json, unpack_table
from roadgraph.io.exports import MAX_TAG_LENGTH, MAX_WAY_NODES, NOT_IN_XML
from roadgraph.io.saved import write_layers

FORMAT_VERSION = 1
_KEY, _LAYER = "roadgraph_edits", "edits"
_ENDINGS = (".gpkg", ".geojson", ".osm")


def check_edits_path(path: FilePath, *inputs: object) -> None:
    """Refuse, before any work, a path that `write_edits` cannot use or that is one of the inputs."""
    if Path(path).suffix.lower() not in _ENDINGS or Path(path).is_dir():
        raise InputError(f"Cannot write edits to {path}; name a file that ends in {', '.join(_ENDINGS)}.")
    check_output(path, *inputs)


def write_edits(edits: Edits, path: FilePath) -> None:
    """Save or export edits. The file is replaced only once the new one is whole.

    Parameters
    ----------
    edits
        The edits.
    path
        ``.gpkg`` keeps everything in the layer ``edits``, beside the file's other layers, for
        `read_edits`. ``.osm`` is for review in JOSM: every id is negative, and JOSM
        warns against uploading the layer. ``.geojson`` is for other programs.
    """
    check_edits_path(path)
    path = Path(path).expanduser()
    table, ending = edits.table, path.suffix.lower()
    if ending == ".gpkg":
        stored, notes = pack_table(table)
        header = {
            "format_version": FORMAT_VERSION,
            "fingerprint": edits.fingerprint,
            "crs": table.crs and table.crs.srs,
            "columns": notes,
        }
        write_layers(path, {_LAYER: (stored, "LineString", {_KEY: json.dumps(to_json(header))})}, table.crs)
        return
    if table.crs is None or table.crs.is_engineering:
        raise InputError(
            f"A {ending} file needs longitude and latitude, and these edits have no CRS; use .gpkg."
        )
    with atomic(path) as draft:
        if ending == ".osm":
            draft.write_text("\n".join(_osm_lines(edits)) + "\n", encoding="utf-8")
        else:
            draft.write_text(table.to_json(to_wgs84=True, default=str), encoding="utf-8")


def read_edits(path: FilePath) -> Edits:
    """Open edits that `write_edits` saved as a GeoPackage.

    Rows may have been deleted or reshaped in a GIS meanwhile.
    """
    path = existing(path)
    try:
        saved = path.suffix.lower() == ".gpkg" and _LAYER in pyogrio.list_layers(path)[:, 0]
        text = (pyogrio.read_info(path, layer=_LAYER)["layer_metadata"] or {}).get(_KEY) if saved else None
        if text is None:
            raise InputError(f"{path.name} holds no saved edits; `write_edits` saves them to a .gpkg file.")
        if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path.name} holds edits in format {version}; upgrade roadgraph to read them.")
        header = loads(text)
        about, stored = pyogrio.read_arrow(path, layer=_LAYER)
        shapes = stored[about["geometry_name"]].cast(pa.binary())
        stored = stored.drop_columns(about["geometry_name"]).append_column("geometry", shapes)
        crs = as_crs(header["crs"] and (about["crs"] or header["crs"]))
        return Edits(unpack_table(stored, header["columns"], crs), header["fingerprint"])
    except InputError:
        raise
    except (RuntimeError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot read {path}, which may be damaged: {str(error).split(';')[0]}") from error


def _osm_lines(edits: Edits) -> Iterator[str]:
    """Lay the edits out as new ways. Those that share a point share its node."""
    table = edits.table
    lines = Lines.from_shapely(table.geometry.to_numpy())
    node, places = pd.factorize(np.round(reproject(lines.coords, table.crs, WGS84), 7) @ [1, 1j])
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6" generator="roadgraph" upload="false">'
    for number, place in enumerate(places.tolist(), 1):
        yield f'  <node id="{-number}" lat="{place.imag:.7f}" lon="{place.real:.7f}"/>'
    ways = 0
    for row, edit in enumerate(table[["kind", "confidence", "reason"]].itertuples()):
        tags = {
            "roadgraph:kind": edit.kind,
            "roadgraph:confidence": f"{edit.confidence:.2f}",
            "note": edit.reason,
        }
        if edit.kind in ADDING:
            tags |= {"highway": "road", "fixme": "Check this road, classify it and join its ends to the map"}
        refs = [ref for ref, _ in groupby(node[lines.offsets[row] : lines.offsets[row + 1]].tolist())]
        for start in range(0, len(refs) - 1, MAX_WAY_NODES - 1):
            ways += 1
            yield f'  <way id="{-ways}">'
            yield from (f'    <nd ref="{-ref - 1}"/>' for ref in refs[start : start + MAX_WAY_NODES])
            for key, value in tags.items():
                if isinstance(value, str) and value:
                    yield f'    <tag k="{key}" v={quoteattr(NOT_IN_XML.sub("", value)[:MAX_TAG_LENGTH])}/>'
            yield "  </way>"
    yield "</osm>"
