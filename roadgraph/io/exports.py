"""Files for other programs: GeoJSON, pgRouting and OpenStreetMap."""

import io
import json
import re
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyogrio
import shapely

from roadgraph.core.arrays import Array, expand
from roadgraph.core.crs import WGS84, reproject
from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import atomic
from roadgraph.core.graph import RoadGraph
from roadgraph.core.layers import PLAIN_LAYER
from roadgraph.core.speeds import edge_speeds, first_text, stated_kph
from roadgraph.io.networks import highway_classes, plain
from roadgraph.io.saved import quiet_gdal

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_IN_OPL = re.compile(r"[\x00-\x20,=@%\x7f]")
MAX_WAY_NODES = 2000
MAX_TAG_LENGTH = 255


def write_geojson(graph: RoadGraph, path: Path) -> None:
    """Write the edges in longitude and latitude, to about a centimetre."""
    edges = gpd.GeoDataFrame(_flat(graph.edges, ("edge_id",)), geometry=graph.edges.geometry).reset_index()
    if graph.crs is None:
        warn(f"The graph has no coordinate system, so {path.name} is in metres; a GIS will expect degrees.")
    text = io.BytesIO()  # GDAL can close a file on a full disk without an error.
    with atomic(path) as draft, quiet_gdal():
        pyogrio.write_dataframe(
            edges if graph.crs is None else edges.to_crs(WGS84),
            text,
            driver="GeoJSON",
            layer=PLAIN_LAYER if graph.crs is None else "edges",
            use_arrow=True,
            layer_options={} if graph.crs is None else {"RFC7946": "YES"},
        )
        draft.write_bytes(text.getbuffer())


def write_pgrouting(graph: RoadGraph, path: Path) -> None:
    """Write a pgRouting edge table. Costs are seconds of driving, and -1 closes a direction."""
    edges = graph.edges
    seconds = (edges["length_m"] * 3.6 / edge_speeds(graph)).replace(np.inf, np.nan).fillna(-1)
    routing = {
        "id": edges.index,
        "source": edges["u"],
        "target": edges["v"],
        "cost": seconds,
        "reverse_cost": seconds.mask(edges["oneway"], -1),
        **dict(
            zip(("x1", "y1", "x2", "y2"), np.hstack([graph.lines.first, graph.lines.last]).T, strict=True)
        ),
        "geom": shapely.to_wkt(edges.geometry.to_numpy(), rounding_precision=3),
    }
    others = _flat(edges.drop(columns=["u", "v"]), tuple(routing))
    write_csv(pd.concat([pd.DataFrame(routing, index=edges.index), others], axis=1), path)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index, so that no spreadsheet takes text in it for a formula."""

    def guarded(text: pd.Series) -> pd.Series:
        risky = text[text.str.match(r"\s*[=+\-@]|[\t\r]")]
        if len(risky):
            text = text.mask(text.isin(risky[pd.to_numeric(risky, errors="coerce").isna()]), "'" + text)
        return text

    columns = [
        cells
        if cells.dtype.kind in "biuf" and not isinstance(cells.dtype, pd.SparseDtype)
        else guarded(cells.astype("str"))
        for _, cells in table.items()
    ]
    names = guarded(pd.Series(table.columns).astype("str")).tolist()
    with atomic(path) as draft:
        pyarrow.csv.write_csv(pa.table([pa.array(cells) for cells in columns], names), draft)


def _flat(edges: pd.DataFrame, reserved: tuple[str, ...]) -> pd.DataFrame:
    """Give the columns other than the geometry as numbers, flags and text, with lists as JSON."""

    def text(cell: Any) -> str:
        nested = isinstance(cell, list | tuple | dict | np.ndarray)
        return (
            json.dumps(plain(cell), default=str, skipkeys=True, ensure_ascii=False) if nested else str(cell)
        )

    columns = {}
    for name, cells in pd.DataFrame(edges).drop(columns="geometry").items():
        simple = cells.dtype.kind in "bif" and not isinstance(cells.dtype, pd.SparseDtype)
        if not simple and not isinstance(cells.dtype, pd.StringDtype):
            cells = cells.astype(object).map(text, na_action="ignore").astype("str")
        label = f"source_{name}" if name in reserved else str(name)
        while label in columns:
            label += "_"
        columns[label] = cells
    return pd.DataFrame(columns, index=edges.index)


def write_osm(graph: RoadGraph, path: Path) -> None:
    """Write OpenStreetMap data for a router: one way an edge, with ids counted from 1."""
    import osmium

    from roadgraph.io.osm_ways import osm_writer

    if graph.crs is None:
        raise InputError("OpenStreetMap files are in degrees, and this graph has no coordinate system.")
    lines = graph.lines
    is_bend = np.ones(len(lines.coords), bool)
    is_bend[lines.offsets[:-1]] = is_bend[lines.offsets[1:] - 1] = False
    node = len(graph.xy) + np.cumsum(is_bend)
    node[lines.offsets[:-1]], node[lines.offsets[1:] - 1] = graph.ends.T + 1
    lonlat = reproject(np.vstack([graph.xy, lines.coords[is_bend]]), graph.crs, WGS84)

    edge, part = expand(-(-(lines.counts - 1) // (MAX_WAY_NODES - 1)))
    start = lines.offsets[edge] + part * (MAX_WAY_NODES - 1)
    stop = np.minimum(start + MAX_WAY_NODES, lines.offsets[edge + 1])
    refs, tags = [f"n{ref}" for ref in node.tolist()], _osm_tags(graph)[edge]
    text = [f"n{i} v1 x{lon:.7f} y{lat:.7f}\n" for i, (lon, lat) in enumerate(lonlat.tolist(), 1)]
    for i, (way_tags, a, b) in enumerate(zip(tags, start.tolist(), stop.tolist(), strict=True), 1):
        text.append(f"w{i} v1 T{way_tags} N{','.join(refs[a:b])}\n")

    header = osmium.io.Header()
    header.set("generator", "roadgraph")
    header.set("sorting", "Type_then_ID")
    with (
        atomic(path) as draft,
        osm_writer(draft, path.suffix[1:].lower(), header) as writer,
        osmium.io.Reader(osmium.io.FileBuffer("".join(text).encode() or b"\n", "opl")) as reader,
    ):
        osmium.apply(reader, writer)


def _osm_tags(graph: RoadGraph) -> Array:
    """Spell each edge's tags in OPL. ``maxspeed`` is the speed that roadgraph itself would drive."""
    from roadgraph.io.osm import TAGS

    def escaped(text: str) -> str:
        return _NOT_IN_OPL.sub(
            lambda match: f"%{ord(match[0]):x}%", NOT_IN_XML.sub("", text)[:MAX_TAG_LENGTH]
        )

    edges, kph = graph.edges, edge_speeds(graph)
    driven = kph.round().clip(lower=1).astype(int).astype("str").where(kph > 0)
    as_mapped = np.isnan(stated_kph(edges, "speed_kph")) & ~np.isnan(stated_kph(edges, "maxspeed"))
    edges = edges.assign(
        highway=highway_classes(edges), maxspeed=first_text(edges, "maxspeed").where(as_mapped, driven)
    )
    spelled = pd.Series(np.where(edges["oneway"], "oneway=yes", "oneway=no"), edges.index, "str")
    for key in TAGS:
        if key not in edges or edges[key].isna().all():
            continue
        values = first_text(edges, key).replace({"True": "yes", "False": "no"})
        if edges[key].dtype.kind == "f":
            values = values.str.removesuffix(".0")
        spelled += (
            values.map({v: f",{key}={escaped(v)}" for v in values.dropna().unique()}).astype("str").fillna("")
        )
    return np.asarray(spelled.to_numpy(object))
