"""Reading and writing graphs, with the format chosen by the file's ending."""

import os
from pathlib import Path
from typing import Any

from shapely.errors import ShapelyError

from roadgraph.core.edits import Edits
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, check_output, existing
from roadgraph.core.graph import RoadGraph
from roadgraph.core.layers import PARQUET_ENDINGS
from roadgraph.io import exports, graphml, saved
from roadgraph.io.networks import from_networkx
from roadgraph.io.vectors import from_lines

OSM_ENDINGS = (".pbf", ".osm", ".osm.gz", ".osm.bz2", ".osm.xml", ".xml")
_WRITERS = {
    ".gpkg": saved.write_geopackage,
    **dict.fromkeys(PARQUET_ENDINGS, saved.write_geoparquet),
    ".geojson": exports.write_geojson,
    ".json": exports.write_geojson,
    ".graphml": graphml.write_graphml,
    ".csv": exports.write_pgrouting,
    ".pbf": exports.write_osm,
    ".osm": exports.write_osm,
}


def write(graph: RoadGraph | Edits, path: FilePath) -> None:
    """Save or export a graph. The file is replaced only once the new one is whole.

    Parameters
    ----------
    graph
        The graph; or `Edits`, which go to `write_edits`.
    path
        ``.gpkg`` and ``.parquet`` keep everything, and a GeoPackage keeps its other layers.
        ``.geojson``, ``.graphml``, ``.csv`` (a pgRouting edge table), ``.osm.pbf`` and ``.osm`` are
        for other programs.
    """
    if isinstance(graph, Edits):
        from roadgraph.io.edits import write_edits

        write_edits(graph, path)
        return
    if not isinstance(graph, RoadGraph):
        raise InputError(f"write takes a RoadGraph and then a path, not a {type(graph).__name__} first.")
    check_writable(path)
    path = Path(path).expanduser()
    try:
        _WRITERS[path.suffix.lower()](graph, path)
    except RuntimeError as error:  # How GDAL and osmium report a failure.
        raise OSError(f"Cannot write {path}: {error}") from error


def check_writable(path: FilePath, *inputs: object) -> None:
    """Refuse, before any work, a path that `write` cannot use or that is one of the inputs."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise InputError(f"Cannot tell the format of {path}; end its name in one of {', '.join(_WRITERS)}.")
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; give the name of a file.")
    check_output(path, *inputs)


def read(path: FilePath) -> RoadGraph:
    """Open a graph that `write` saved, exactly as it was.

    Any other file is read with the defaults of `from_osm`, `from_networkx` (GraphML) or `from_lines`.
    """
    path = existing(path)
    name, graph = path.name.lower(), None
    if name.endswith(OSM_ENDINGS):
        from roadgraph.io.osm import from_osm

        return from_osm(path)
    try:
        if name.endswith(".gpkg"):
            graph = saved.read_geopackage(path)
        elif name.endswith(PARQUET_ENDINGS):
            graph = saved.read_geoparquet(path)
        elif name.endswith(".graphml"):
            graph = graphml.read_graphml(path)
    except InputError:
        raise
    except (RuntimeError, ValueError, LookupError, TypeError, OSError, SyntaxError, ShapelyError) as error:
        raise InputError(f"Cannot read {path}, which may be damaged: {str(error).split(';')[0]}") from error
    return from_lines(path) if graph is None else graph


def as_graph(roads: Any) -> RoadGraph:
    """Take a RoadGraph as it is, and make one of a file, a networkx graph or lines in memory."""
    if isinstance(roads, RoadGraph):
        return roads
    if isinstance(roads, str | os.PathLike):
        return read(roads)
    return from_networkx(roads) if hasattr(roads, "is_multigraph") else from_lines(roads)


def sample() -> RoadGraph:
    """Load a small real road network with all three grades: part of Kotka, Finland.

    The data is © OpenStreetMap contributors, under the Open Database License 1.0.

    Examples
    --------
    >>> sorted(sample().edges.road_grade.unique())
    ['high', 'low', 'medium']
    """
    from roadgraph.io.osm import from_osm

    return from_osm(SAMPLE_FILE)


#: The OpenStreetMap file behind `sample`, which also has service roads and paths.
SAMPLE_FILE = Path(__file__).with_name("data") / "kotka.osm.pbf"
