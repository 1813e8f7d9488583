"""GeoPackage and GeoParquet files that hold a whole graph, and lose nothing."""

import base64
import json
import shutil
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio

from roadgraph.core.crs import PART_TOLERANCE, as_crs, reproject_area
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic
from roadgraph.core.graph import RoadGraph
from roadgraph.io.columns import loads, pack_table, to_json, unpack_table

FORMAT_VERSION = 1
_KEY = "roadgraph"
_GDAL_SETTINGS, _SYNC = threading.Lock(), "OGR_SQLITE_SYNCHRONOUS"
_MAX_FIELDS = 1990  # SQLite holds 2,000 columns.
_FOOTER_CHUNK = 1 << 24  # Parquet readers refuse any one footer entry of 100 MB.


def write_geopackage(graph: RoadGraph, path: Path) -> None:
    """Write the layers ``nodes`` and ``edges``, keeping any others that the file has."""
    tables, header = _pack(graph)
    layers = {
        "edges": (tables["edges"], "LineString" + " Z" * bool(graph.edges.has_z.any()), {_KEY: header}),
        "nodes": (tables["nodes"], "Point" + " Z" * bool(graph.nodes.has_z.any()), None),
    }
    write_layers(path, layers, graph.crs)


def write_tables(path: FilePath, tables: Mapping[str, gpd.GeoDataFrame], crs: Any) -> None:
    """Write results as layers of a GeoPackage, with their ids as the first column."""
    layers = {}
    for name, table in tables.items():
        kinds = table.geom_type.dropna().unique()
        table = table.set_axis(table.index.to_flat_index()).rename_axis(table.index.name or "row")
        layers[name] = (pack_table(table)[0], kinds[0] if len(kinds) == 1 else "Unknown", None)
    write_layers(path, layers, crs)


def write_layers(
    path: FilePath, layers: Mapping[str, tuple[pa.Table, str, dict[str, str] | None]], crs: Any
) -> None:
    """Put packed tables, each with its kind of geometry and its metadata, in a GeoPackage: all or none."""
    path = Path(path).expanduser()
    if max(table.num_columns for table, *_ in layers.values()) > _MAX_FIELDS:
        raise InputError(f"A GeoPackage holds {_MAX_FIELDS:,} columns; write a .parquet file instead.")
    log = path.with_name(path.name + "-wal")
    if path.exists() and log.exists() and log.stat().st_size:
        raise InputError(f"Another program is editing {path}; close it there first.")
    with atomic(path) as draft, quiet_gdal():
        if path.is_file():
            shutil.copy(path, draft)
        for layer, (table, kind, metadata) in layers.items():
            try:
                pyogrio.write_arrow(
                    table,
                    draft,
                    layer=layer,
                    driver="GPKG",
                    geometry_name="geometry",
                    geometry_type=kind,
                    crs=crs and (crs.srs if crs.srs.startswith("EPSG:") else crs.to_wkt()),
                    layer_metadata=metadata,
                )
                written = pyogrio.read_info(draft, layer=layer)
            except RuntimeError as error:  # How GDAL reports a full disk.
                raise OSError(f"Cannot write {path}: {error}") from error
            # GDAL adds the index and the metadata on closing, and says nothing if that fails.
            whole = written["features"] == len(table) and written["capabilities"]["fast_spatial_filter"]
            if not whole or (metadata or {}).items() - (written["layer_metadata"] or {}).items():
                raise OSError(f"Cannot write {path}; the disk may be full.")


@contextmanager
def quiet_gdal() -> Iterator[None]:
    """Write a draft without needless warnings, or SQLite's syncs: `atomic` syncs once, at the end."""
    with _GDAL_SETTINGS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|.*non conformant file ext|NaN of Infinity")
        before = pyogrio.get_gdal_config_option(_SYNC)
        pyogrio.set_gdal_config_options({_SYNC: False})
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options({_SYNC: before})


def read_geopackage(path: Path) -> RoadGraph | None:
    """Read a saved graph, or give None if the file is not one."""
    try:
        info = pyogrio.read_info(path, layer="edges")
    except pyogrio.errors.DataLayerError:
        if pyogrio.list_layers(path)[:, 0].tolist() == ["edits"]:
            raise InputError(f"{path.name} holds edits, not a graph; open it with `read_edits`.") from None
        return None
    if _KEY not in (info["layer_metadata"] or {}):
        return None
    header, tables = _header(info["layer_metadata"][_KEY], path), {}
    rows = min(max(info["features"], 1024), 65_536)  # GDAL sets a whole batch aside for every column.
    for layer in ("nodes", "edges"):
        try:
            about, table = pyogrio.read_arrow(path, layer=layer, batch_size=rows)
        except pyogrio.errors.DataLayerError:  # A GIS has copied the edges alone, with their metadata.
            return None
        shapes = table[about["geometry_name"]].cast(pa.binary())
        tables[layer] = table.drop_columns(about["geometry_name"]).append_column("geometry", shapes)
    return _unpack(tables, header, info["crs"])


def write_geoparquet(graph: RoadGraph, path: Path) -> None:
    """Write the edges as GeoParquet 1.1, with the node table in the file's footer."""
    tables, header = _pack(graph)
    column: dict[str, Any] = {
        "encoding": "WKB",
        "geometry_types": [],
        "crs": graph.crs and graph.crs.to_json_dict(),
    }
    if not graph.is_empty and not graph.edges.has_z.any():
        x, y = graph.lines.coords.T
        column |= {"geometry_types": ["LineString"], "bbox": [x.min(), y.min(), x.max(), y.max()]}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    edges = tables["edges"].replace_schema_metadata({"geo": json.dumps(geo)})
    buffer = pa.BufferOutputStream()
    pq.write_table(tables["nodes"], buffer, compression="zstd", use_dictionary=False)
    nodes = base64.b64encode(buffer.getvalue())
    chunks = [nodes[start : start + _FOOTER_CHUNK] for start in range(0, len(nodes), _FOOTER_CHUNK)]
    with atomic(path) as draft, pq.ParquetWriter(draft, edges.schema, compression="zstd") as writer:
        writer.write_table(edges)
        writer.add_key_value_metadata(
            {_KEY: header} | {f"{_KEY}:nodes:{i:04}": c for i, c in enumerate(chunks)}
        )


def read_geoparquet(path: Path) -> RoadGraph | None:
    """Read a saved graph, or give None if the file is not one."""
    footer = (pq.read_metadata(path).metadata or {}) if path.is_file() else {}
    if _KEY.encode() not in footer:
        return None
    header = _header(footer[_KEY.encode()].decode(), path)
    nodes = b"".join(footer[key] for key in sorted(footer) if key.startswith(f"{_KEY}:nodes:".encode()))
    files = {"nodes": pa.BufferReader(base64.b64decode(nodes)), "edges": path}
    tables = {name: pq.ParquetFile(file).read() for name, file in files.items()}
    return _unpack(tables, header, json.loads(footer[b"geo"])["columns"]["geometry"]["crs"])


def _pack(graph: RoadGraph) -> tuple[dict[str, pa.Table], str]:
    points = graph.nodes
    (nodes, node_notes), (edges, edge_notes) = pack_table(points), pack_table(graph.edges)
    header = {
        "format_version": FORMAT_VERSION,
        "crs": graph.crs and graph.crs.srs,
        "footprint": graph.footprint,
        "meta": graph.meta,
        "columns": {"nodes": node_notes, "edges": edge_notes},
        "node_geometry_at": points.columns.get_loc("geometry"),
    }
    return {"nodes": nodes, "edges": edges}, json.dumps(to_json(header))


def _header(text: str, path: Path) -> Any:
    version = json.loads(text)["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path.name} is in format {version}, but this roadgraph reads up to {FORMAT_VERSION}; upgrade."
        )
    return loads(text)


def _unpack(tables: dict[str, pa.Table], header: Any, crs: Any) -> RoadGraph:
    written, crs, footprint = as_crs(header["crs"]), as_crs(crs), header["footprint"]
    if written is not None and (crs is None or written.equals(crs, ignore_axis_order=True)):
        crs = written
    elif written is not None and footprint is not None:  # Another program has reprojected the layers.
        footprint = reproject_area(footprint, written, crs)
    nodes, edges = (unpack_table(tables[name], header["columns"][name], crs) for name in ("nodes", "edges"))
    order = list(nodes.columns[:-1])
    order.insert(header["node_geometry_at"], "geometry")
    nodes = nodes if order[-1] == "geometry" else nodes[order]
    return RoadGraph(nodes, edges, footprint=footprint, meta=header["meta"], scale_tolerance=PART_TOLERANCE)
