"""Exchange with networkx, and so with osmnx, momepy and sknw."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadgraph.core.arrays import Array, in_bulk, offsets_of
from roadgraph.core.crs import (
    LOCAL,
    PART_TOLERANCE,
    as_crs,
    check_declared,
    metric_crs,
    refuse_degrees,
    reproject,
    reproject_area,
)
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


@in_bulk()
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

    facts, nodes, arcs = network_tables(graph, as_profile(profile))
    network = nx.MultiDiGraph(**facts)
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
        forwards, backwards, shapely.reverse(arcs["geometry"].to_numpy()), strict=True
    ):
        if back is not None:
            back.update(facts, reversed=True, geometry=line)
    return network


def network_tables(graph: RoadGraph, profile: Profile) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    """Give what osmnx expects of the whole graph, of each node, and of each road's forward arc."""
    edges, kph = graph.edges, edge_speeds(graph, profile)
    ids = edges.index.to_series()
    osmid = edges.get("osmid", ids)
    if osmid.dtype != np.int64:
        osmid = (
            osmid.astype(object)
            .where(osmid.notna(), ids)
            .map(lambda v: int(v) if isinstance(v, float) else v)
        )
    arcs = set_aside(edges, _ARC_FACTS).assign(
        edge_id=ids,
        osmid=osmid,
        highway=highway_classes(edges).infer_objects(),
        length=edges["length_m"],
        speed_kph=kph,
        travel_time=(edges["length_m"] * 3.6 / kph).fillna(np.inf),
        oneway=one_way(edges, profile),
        reversed=False,
    )
    nodes = set_aside(graph.nodes, ("x", "y", "street_count")).drop(columns="geometry")
    nodes = nodes.assign(x=graph.xy[:, 0], y=graph.xy[:, 1], street_count=graph.degree)
    facts = {"crs": PLAIN_FRAME if graph.crs is None else graph.crs.to_string(), "simplified": True}
    return facts | ({} if graph.footprint is None else {"footprint": graph.footprint.wkt}), nodes, arcs


def set_aside(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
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


@in_bulk()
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
    xy = np.array([_place(*node) for node in network.nodes(data=True)], np.float64).reshape(-1, 2)
    position = {label: i for i, label in enumerate(network)}
    nodes = _table([facts for _, facts in network.nodes(data=True)])
    arcs = list(network.edges(data=True))
    ends = np.array([(position[u], position[v]) for u, v, _ in arcs], np.int64).reshape(-1, 2)
    table = _table([facts for *_, facts in arcs])
    lines = arc_lines(table.pop("geometry") if "geometry" in table else None, xy, ends)
    nodes = nodes.set_axis(pd.Index(list(network), tupleize_cols=False))
    check_declared("The network", _system(network.graph.get("crs")), crs)
    facts = network.graph | ({} if crs is None else {"crs": crs})
    return graph_of_arcs(nodes, xy, ends, lines, table, network.is_directed(), facts)


def graph_of_arcs(
    nodes: pd.DataFrame,
    xy: Array,
    ends: Array,
    lines: Lines,
    table: pd.DataFrame,
    is_directed: bool,
    facts: Mapping[str, Any],
) -> RoadGraph:
    """Build a graph from a network in tables.

    `nodes` is indexed by their labels, and `ends` holds positions among them. Each arc has a row of `table`
    and a line, which may be drawn from either end. `facts` may hold a ``crs`` and a ``footprint``.
    """
    if facts.get("crs") is None:
        refuse_degrees(lines.coords, lines.segments())
    source = _system(facts.get("crs"))
    tips = np.stack([lines.first, lines.last], axis=1)
    gap, turned_gap = (np.linalg.norm(t - xy[ends], axis=2).sum(axis=1) for t in (tips, tips[:, ::-1]))
    backwards, keep = turned_gap < gap, np.ones(len(ends), bool)
    oneway = table["oneway"].isin([True, "yes", "True"]).to_numpy() if "oneway" in table else ~keep
    if not is_directed:  # Then only osmnx's `from`, or else the line, tells the direction.
        turn = backwards
        if "from" in table and (start := nodes.index.get_indexer(table["from"])).min(initial=0) >= 0:
            turn, table = start != ends[:, 0], table.drop(columns=["from", "to"], errors="ignore")
        ends, backwards = np.where(turn[:, None], ends[:, ::-1], ends), backwards ^ turn
    lines = lines.take(np.arange(len(lines)), backwards).with_ends(xy[ends[:, 0]], xy[ends[:, 1]])
    if is_directed:
        keep, oneway = _pair_arcs(lines, ends, oneway, table)

    target, footprint = metric_crs(source, xy), facts.get("footprint")
    nodes = _node_table(nodes, shapely.points(reproject(xy, source, target)), target)
    lines = Lines(reproject(lines.coords, source, target), lines.offsets).take(keep)
    u, v = nodes.index.to_numpy()[ends[keep]].T
    edges = _edge_table(table[keep]).assign(u=u, v=v, oneway=oneway[keep])
    return RoadGraph(
        nodes,
        gpd.GeoDataFrame(edges, geometry=gpd.array.GeometryArray(lines.to_shapely(), target)),
        footprint=reproject_area(shapely.from_wkt(footprint), source, target)
        if isinstance(footprint, str)
        else None,
        meta={"source": "networkx"},
        scale_tolerance=PART_TOLERANCE,
    )


def _system(declared: Any) -> Any:
    return None if isinstance(declared, str) and declared == PLAIN_FRAME else as_crs(declared)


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


def arc_lines(shapes: pd.Series | None, xy: Array, ends: Array) -> Lines:
    """Give each arc its shape, or else a straight line."""
    if shapes is None:
        return Lines.straight(xy[ends[:, 0]], xy[ends[:, 1]])
    drawn, bare = shapes.to_numpy(object, copy=True), shapes.isna().to_numpy()
    drawn[bare] = arc_lines(None, xy, ends[bare]).to_shapely()
    if not shapely.is_geometry(drawn).all() or (shapely.get_num_points(drawn) < 2).any():
        raise InputError("Each edge's geometry must be one shapely LineString.")
    return Lines.from_shapely(drawn)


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


def _node_table(table: pd.DataFrame, points: Array, crs: Any) -> gpd.GeoDataFrame:
    table = table.drop(columns=["x", "y", "pos", "street_count", "geometry"], errors="ignore")
    table = table.rename(columns={f"source_{name}": name for name in ("x", "y", "street_count")})
    if table.index.dtype.kind != "i":
        table = table.assign(source_id=table.index).reset_index(drop=True)
    return gpd.GeoDataFrame(table, geometry=gpd.array.GeometryArray(points, crs))


def _edge_table(table: pd.DataFrame) -> pd.DataFrame:
    ours = "edge_id" in table and table["edge_id"].dtype == np.int64 and table["edge_id"].is_unique
    table = table.set_index("edge_id") if ours else table.reset_index(drop=True)
    table = table.drop(columns=["length", "reversed", *(["travel_time"] if ours else [])], errors="ignore")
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
    require_positive(resolution_m=resolution_m)
    if (resolution_m is None) == (transform is None):
        raise InputError("Give either resolution_m, or the raster's transform and crs.")
    a, b, c, d, e, f = (
        tuple(transform)[:6] if resolution_m is None else (resolution_m, 0, 0, 0, -resolution_m, 0)
    )

    def place(pixels: list[Array]) -> Array:
        row, column = np.vstack([np.empty((0, 2)), *pixels]).T + 0.5
        return np.column_stack([a * column + b * row + c, d * column + e * row + f])

    nodes, edges = pd.DataFrame(index=list(network)), list(network.edges(data="pts"))
    ends = nodes.index.get_indexer([node for edge in edges for node in edge[:2]]).reshape(-1, 2)
    lines = Lines(place([pixels for *_, pixels in edges]), offsets_of([len(pixels) for *_, pixels in edges]))
    xy, table = (
        place([pixel for _, pixel in network.nodes(data="o")]),
        pd.DataFrame({"origin": ["mask"] * len(edges)}),
    )
    facts = {"crs": LOCAL if crs is None and transform is None else crs}
    return graph_of_arcs(nodes, xy, ends, lines, table, False, facts).replace(meta={"source": "sknw"})
