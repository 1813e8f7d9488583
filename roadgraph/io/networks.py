"""Exchange with networkx, and so with osmnx, momepy and sknw."""

from collections import defaultdict
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.crs import as_crs, is_local, metric_crs, refuse_degrees, reproject, reproject_area
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.grades import grades_from_highway
from roadgraph.core.graph import RoadGraph
from roadgraph.core.lines import Lines
from roadgraph.core.speeds import Profile, as_profile, edge_speeds, one_way

#: The OSM class that stands for each grade where a road has none of its own.
HIGHWAY_OF_GRADE = {"high": "trunk", "medium": "secondary", "low": "residential"}
#: What osmnx is told about a graph in plain metres: it takes anything but a projection for degrees.
PLAIN_FRAME = "+proj=eqc +units=m +title=plain_metres"
_ARC_FACTS = ("length", "travel_time", "reversed", "edge_id", "key")


def highway_classes(edges: pd.DataFrame) -> pd.Series:
    """Give each edge an OSM ``highway`` value: its own, or one that stands for its grade."""
    known = edges.reindex(columns=["highway", "road_grade"]).astype(object)
    standing = known["road_grade"].map(HIGHWAY_OF_GRADE).astype(object).fillna("unclassified")
    return known["highway"].where(known["highway"].notna(), standing)


def to_networkx(graph: RoadGraph, *, profile: str | Profile = "drive") -> Any:
    """Export as a ``MultiDiGraph`` that osmnx can measure, route on and plot.

    A two-way road becomes two arcs with one ``edge_id``. Arcs have the edges' columns, less empty
    cells, and ``length``, ``highway``, ``speed_kph`` and ``travel_time`` in seconds. A road that is
    closed to the `profile` takes infinite time.

    Examples
    --------
    >>> graph = RoadGraph.from_lines([shapely.LineString([(0, 0), (500, 0)])]).assign(road_grade="high")
    >>> list(to_networkx(graph).edges(data="travel_time"))
    [(0, 1, 20.0), (1, 0, 20.0)]
    """
    import networkx as nx

    edges, kph = graph.edges, edge_speeds(graph, profile)
    ids = edges.index.to_series()
    osmid = edges.get("osmid", ids)
    if osmid.dtype != np.int64:
        osmid = (
            osmid.astype(object)
            .where(osmid.notna(), ids)
            .map(lambda v: int(v) if isinstance(v, float) else v)
        )
    arcs = _set_aside(edges, _ARC_FACTS).assign(
        edge_id=ids,
        osmid=osmid,
        highway=highway_classes(edges).infer_objects(),
        length=edges["length_m"],
        speed_kph=kph,
        travel_time=(edges["length_m"] * 3.6 / kph).fillna(np.inf),
        oneway=one_way(edges, as_profile(profile)),
        reversed=False,
    )
    nodes = _set_aside(graph.nodes, ("x", "y", "street_count")).drop(columns="geometry")
    nodes = nodes.assign(x=graph.xy[:, 0], y=graph.xy[:, 1], street_count=graph.degree)

    network = nx.MultiDiGraph(
        crs=PLAIN_FRAME if graph.crs is None else graph.crs.to_string(), simplified=True
    )
    if graph.footprint is not None:
        network.graph["footprint"] = graph.footprint.wkt
    network.add_nodes_from(nodes.index.tolist())
    _fill(list(network.nodes.values()), nodes)

    def new_arc(u: int, v: int) -> Any:
        return network.get_edge_data(u, v, network.add_edge(u, v))

    forwards, backwards = [], []
    for u, v, oneway in zip(*(arcs[name].tolist() for name in ("u", "v", "oneway")), strict=True):
        forwards.append(new_arc(u, v))
        backwards.append(None if oneway else new_arc(v, u))
    _fill(forwards, arcs.drop(columns=["u", "v"]))
    for facts, back, line in zip(
        forwards, backwards, shapely.reverse(edges.geometry.to_numpy()), strict=True
    ):
        if back is not None:
            back.update(facts, reversed=True, geometry=line)
    return network


def _set_aside(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """Keep users' columns whose names osmnx gives another meaning."""
    return pd.DataFrame(table).rename(columns={name: f"source_{name}" for name in names})


def _fill(records: list[dict[Any, Any]], table: pd.DataFrame) -> None:
    """Put each row in its dictionary as plain Python values, without its empty cells."""
    for name, column in table.items():
        filled = np.flatnonzero(column.notna())
        cells = column.to_numpy(object)[filled] if name == "geometry" else column.iloc[filled].tolist()
        cells = map(plain, cells) if column.dtype == object else cells
        for row, cell in zip(filled.tolist(), cells, strict=True):
            records[row][name] = cell


def plain(cell: Any) -> Any:
    """Replace NumPy values, in lists too, by Python's own."""
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    return [plain(item) for item in cell] if isinstance(cell, list) else cell


def from_networkx(network: Any, crs: Any = None) -> RoadGraph:
    """Import any networkx graph whose nodes have places. Reciprocal arcs become one two-way road.

    Parameters
    ----------
    network
        Nodes have ``x`` and ``y`` or ``pos``, or are themselves ``(x, y)``. An edge without a
        ``geometry`` is straight. Integer node ids are kept; others go to ``source_id``.
    crs
        The coordinate system, if ``network.graph["crs"]`` does not give it; ``"local"`` for plain metres.

    Examples
    --------
    >>> import networkx as nx
    >>> arcs = nx.DiGraph([((0, 0), (90, 0)), ((90, 0), (0, 0)), ((90, 0), (90, 40))])
    >>> from_networkx(arcs).edges.oneway.tolist()
    [False, True]
    """
    declared = network.graph.get("crs")
    source = as_crs(crs if crs is not None or declared == PLAIN_FRAME else declared)
    xy = np.array([_place(*node) for node in network.nodes(data=True)], np.float64).reshape(-1, 2)
    position = {label: i for i, label in enumerate(network)}
    arcs = list(network.edges(data=True))
    ends = np.array([(position[u], position[v]) for u, v, _ in arcs], np.int64).reshape(-1, 2)
    table = _table([facts for *_, facts in arcs])
    lines, backwards = _arc_lines(table.pop("geometry") if "geometry" in table else None, xy, ends)
    flagged = (
        table["oneway"].isin([True, "yes", "True"]).to_numpy()
        if "oneway" in table
        else np.zeros(len(ends), bool)
    )
    if not network.is_directed():  # Then only osmnx's `from`, or else the line, tells the direction.
        turn = (table["from"] != [u for u, *_ in arcs]).to_numpy() if "from" in table else backwards
        ends[turn], backwards = ends[turn, ::-1], backwards ^ turn
    lines = lines.take(np.arange(len(lines)), backwards).with_ends(xy[ends[:, 0]], xy[ends[:, 1]])
    keep, oneway = (
        _pair_arcs(lines, ends, flagged, table)
        if network.is_directed()
        else (np.ones(len(ends), bool), flagged)
    )

    if source is None and declared is None and not is_local(crs):
        refuse_degrees(lines.coords, lines.segments())
    target = metric_crs(source, xy)
    nodes = _node_table(network, shapely.points(reproject(xy, source, target)), target)
    lines = Lines(reproject(lines.coords, source, target), lines.offsets).take(keep)
    u, v = nodes.index.to_numpy()[ends[keep]].T
    edges = _edge_table(table[keep]).assign(u=u, v=v, oneway=oneway[keep])
    footprint = network.graph.get("footprint")
    return RoadGraph(
        nodes,
        gpd.GeoDataFrame(edges, geometry=gpd.array.GeometryArray(lines.to_shapely(), target)),
        footprint=reproject_area(shapely.from_wkt(footprint), source, target)
        if isinstance(footprint, str)
        else None,
        meta={"source": "networkx"},
    )


def _place(label: Any, facts: dict[str, Any]) -> Any:
    place = (facts["x"], facts["y"]) if "x" in facts and "y" in facts else facts.get("pos", label)
    if np.shape(place) not in ((2,), (3,)):
        hint = "use `from_sknw`" if "o" in facts else "give every node x and y"
        raise InputError(f"Node {label!r} has no place; {hint}.")
    return place[:2]


def _table(records: list[dict[Any, Any]]) -> pd.DataFrame:
    """Tabulate attributes. Integers with gaps stay exact, which they would not as floats."""
    table = pd.DataFrame(records, index=pd.RangeIndex(len(records)), dtype=object)
    for name in table:
        kind = pd.api.types.infer_dtype(table[name])
        gaps = kind in ("integer", "integer-na", "boolean") and table[name].hasnans
        table[name] = table[name].convert_dtypes() if gaps else table[name].infer_objects()
    return table


def _arc_lines(shapes: pd.Series | None, xy: Array, ends: Array) -> tuple[Lines, Array]:
    """Give each arc its line, and mark the lines that are drawn from its second node."""
    lines = Lines.straight(xy[ends[:, 0]], xy[ends[:, 1]])
    if shapes is not None:
        drawn = np.where(shapes.notna(), shapes.to_numpy(object), lines.to_shapely())
        if not shapely.is_geometry(drawn).all() or (shapely.get_num_points(drawn) < 2).any():
            raise InputError("Each edge's geometry must be one shapely LineString.")
        lines = Lines.from_shapely(drawn)
    tips = np.stack([lines.first, lines.last], axis=1)
    gap, turned_gap = (np.linalg.norm(t - xy[ends], axis=2).sum(axis=1) for t in (tips, tips[:, ::-1]))
    return lines, turned_gap < gap


def _pair_arcs(lines: Lines, ends: Array, flagged: Array, table: pd.DataFrame) -> tuple[Array, Array]:
    """Match each arc with one that retraces it; mark the arcs to keep, and those left single."""
    keep, single = np.ones(len(ends), bool), np.ones(len(ends), bool)
    labels = table.reindex(columns=["edge_id", "reversed"])
    road, is_return = pd.factorize(labels["edge_id"])[0].tolist(), labels["reversed"].isin([True]).tolist()
    waiting: dict[Any, list[int]] = defaultdict(list)
    offsets, nodes = lines.offsets.tolist(), ends.tolist()
    for arc in np.flatnonzero(~flagged).tolist():
        (u, v), bends = nodes[arc], lines.coords[offsets[arc] + 1 : offsets[arc + 1] - 1]
        if partners := waiting.get((v, u, road[arc], bends[::-1].tobytes())):
            other = partners.pop(0)
            single[arc] = single[other] = False
            keep[other if is_return[other] and not is_return[arc] else arc] = False
        else:
            waiting[u, v, road[arc], bends.tobytes()].append(arc)
    return keep, single


def _node_table(network: Any, points: Array, crs: Any) -> gpd.GeoDataFrame:
    table = _table([facts for _, facts in network.nodes(data=True)])
    table = table.drop(columns=["x", "y", "pos", "street_count", "geometry"], errors="ignore")
    table = table.rename(columns={f"source_{name}": name for name in ("x", "y", "street_count")})
    labels = pd.Index(list(network), tupleize_cols=False)
    table = table.set_axis(labels) if labels.dtype.kind == "i" else table.assign(source_id=labels)
    return gpd.GeoDataFrame(table, geometry=gpd.array.GeometryArray(points, crs))


def _edge_table(table: pd.DataFrame) -> pd.DataFrame:
    ours = "edge_id" in table and table["edge_id"].dtype == np.int64 and table["edge_id"].is_unique
    table = table.set_index("edge_id") if ours else table.reset_index(drop=True)
    table = table.drop(
        columns=["length", "reversed", "from", "to", *(["travel_time"] if ours else [])], errors="ignore"
    )
    table = table.rename(columns={f"source_{name}": name for name in _ARC_FACTS if name not in table})
    if "highway" in table and "road_grade" not in table and not ours:
        table = table.assign(road_grade=grades_from_highway(table["highway"]))
    return table if "origin" in table else table.assign(origin="networkx")


def from_sknw(
    network: Any, *, resolution_m: float | None = None, transform: Any = None, crs: Any = None
) -> RoadGraph:
    """Import the result of ``sknw.build_sknw``, whose places are rows and columns of pixels.

    Parameters
    ----------
    network
        The graph. Build it with ``multi=True``, or sknw drops parallel roads.
    resolution_m
        Metres per pixel, for a skeleton with no georeference.
    transform, crs
        The raster's affine transform and coordinate system, for one that has them.
    """
    import networkx as nx

    require_positive(resolution_m=resolution_m)
    if (resolution_m is None) == (transform is None):
        raise InputError("Give either resolution_m, or the raster's transform and crs.")
    a, b, c, d, e, f = (
        tuple(transform)[:6] if resolution_m is None else (resolution_m, 0, 0, 0, -resolution_m, 0)
    )

    def place(pixels: Any) -> Array:
        xy: Array = (np.asarray(pixels, np.float64) + 0.5) @ np.array([[b, e], [a, d]]) + (c, f)
        return xy

    placed = nx.MultiGraph(crs=None if resolution_m is None else PLAIN_FRAME)
    placed.add_nodes_from((node, {"pos": place(pixel)}) for node, pixel in network.nodes(data="o"))
    for u, v, pixels in network.edges(data="pts"):
        placed.add_edge(u, v, geometry=shapely.linestrings(place(pixels)), origin="mask")
    return from_networkx(placed, crs).replace(meta={"source": "sknw"})
