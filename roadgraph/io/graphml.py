"""GraphML, written as osmnx expects it and read from any program, a column at a time."""

import ast
import re
from collections import defaultdict
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from roadgraph.core.arrays import in_bulk, run_starts
from roadgraph.core.errors import InputError
from roadgraph.core.files import atomic
from roadgraph.core.graph import RoadGraph
from roadgraph.core.speeds import PROFILES
from roadgraph.io.exports import NOT_IN_XML
from roadgraph.io.networks import arc_lines, graph_of_arcs, network_tables, plain, set_aside
from roadgraph.io.vectors import unknown_units

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}
_TYPE_OF_KIND = {"b": "boolean", "i": "long", "f": "double"}
#: osmnx declares every value a string, and knows these by their names.
_OSMNX_TYPES = (
    dict.fromkeys(
        ["x", "y", "elevation", "bearing", "grade", "grade_abs", "speed_kph", "travel_time"], "double"
    )
    | dict.fromkeys(["width_m", "confidence", "p_high", "p_medium", "p_low"], "double")
    | dict.fromkeys(["osmid", "edge_id", "from", "to"], "long")
    | dict.fromkeys(["oneway", "reversed"], "boolean")
)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_ROWS = 50_000


def write_graphml(graph: RoadGraph, path: Path) -> None:
    """Write `to_networkx` as osmnx does: every value is a string. A key's ``desc`` names its true type."""
    facts, nodes, edges = network_tables(graph, PROFILES["drive"])
    both = np.repeat(np.arange(len(edges)), 2 - edges["oneway"].to_numpy())
    back, arcs = ~run_starts(both), edges.iloc[both]
    u, v, lines = (arcs[name].to_numpy() for name in ("u", "v", "geometry"))
    lines = shapely.to_wkt(np.where(back, shapely.reverse(lines), lines), rounding_precision=-1)
    tables = {
        "graph": pd.DataFrame([facts]).astype("str"),
        "node": _safe_for_osmnx(nodes),
        "edge": _safe_for_osmnx(arcs.drop(columns=["u", "v"]).assign(reversed=back, geometry=lines)),
    }
    openings = {
        "graph": [],
        "node": ['<node id="', nodes.index.to_numpy(), '">'],
        "edge": ['<edge source="', np.where(back, v, u), '" target="', np.where(back, u, v), '">'],
    }
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(f'<?xml version="1.0" encoding="utf-8"?>\n<graphml xmlns="{_NAMESPACE}">\n')
        for noun, table in tables.items():
            names = _escaped(pd.Series(table.columns)).to_pylist()
            for i, (name, dtype) in enumerate(zip(names, table.dtypes, strict=True)):
                file.write(f'<key id="{noun[0]}{i}" for="{noun}" attr.name="{name}" attr.type="string">')
                file.write(f"<desc>{_TYPE_OF_KIND.get(dtype.kind, 'string')}</desc></key>\n")
        file.write('<graph edgedefault="directed">\n')
        for noun, table in tables.items():
            for start in range(0, len(table), _ROWS):
                rows = slice(start, start + _ROWS)
                opening = [
                    part if isinstance(part, str) else _escaped(pd.Series(part[rows]))
                    for part in openings[noun]
                ]
                file.writelines(_elements(noun, opening, table.iloc[rows]))
        file.write("</graph>\n</graphml>\n")


def _safe_for_osmnx(table: pd.DataFrame) -> pd.DataFrame:
    """Set aside the columns that osmnx would drop, or fail to read as numbers."""
    numeric = ("bearing", "grade", "grade_abs", "elevation", "elevation_res")
    return set_aside(
        table, ("id", *(name for name in numeric if name in table and table[name].dtype.kind not in "if"))
    )


def _elements(noun: str, opening: list[Any], table: pd.DataFrame) -> Any:
    cells = [
        pc.binary_join_element_wise(f'<data key="{noun[0]}{i}">', _escaped(column), "</data>", "")
        for i, (_, column) in enumerate(table.items())
    ]
    closing = f"</{noun}>\n" if opening else "\n"
    return pc.binary_join_element_wise(*opening, *cells, closing, "", null_handling="skip").to_pylist()


def _escaped(column: pd.Series) -> pa.Array:
    """Spell each cell as Python does, for XML."""
    if column.dtype.kind in "if" and not isinstance(column.dtype, pd.SparseDtype):
        return pa.array(column).cast(pa.string())
    if not isinstance(column.dtype, pd.StringDtype) and column.dtype != bool:
        column = column.astype(object).map(
            lambda cell: NOT_IN_XML.sub("", str(plain(cell))), na_action="ignore"
        )
    text = pa.array(column.astype("str")).cast(pa.string())
    if pc.any(pc.match_substring_regex(text, r'[&<>"\x00-\x1f\x{fffe}\x{ffff}]')).as_py():
        text = pc.replace_substring_regex(text, r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]", "")
        for character, entity in _ESCAPES.items():
            text = pc.replace_substring(text, character, entity)
    return text


@in_bulk()
def read_graphml(path: Path) -> RoadGraph:
    """Read GraphML whose nodes have ``x`` and ``y``, and whose graph has a ``crs``."""
    keys: dict[str, ElementTree.Element] = {}
    rows: dict[str, list[dict[Any, Any]]] = {"graph": [], "node": [], "edge": []}
    for _, element in ElementTree.iterparse(path):
        if element.tag.endswith("data"):
            continue
        noun = element.tag.rpartition("}")[2]
        if noun == "key":
            keys[element.get("id", "")] = element
        elif noun in rows:
            # Attributes are told apart from keys, which may have the same names, by their leading @.
            rows[noun].append({f"@{name}": value for name, value in element.items()})
            rows[noun][-1].update({key: data.text or "" for data in element if (key := data.get("key"))})
            element.clear()
    if len(rows["graph"]) != 1:
        raise InputError(f"Cannot read {path} as GraphML: it holds {len(rows['graph'])} graphs, not one.")
    head, nodes, arcs = (_table(rows[noun], keys, noun, path) for noun in ("graph", "node", "edge"))
    facts = head.iloc[0].dropna().to_dict()
    if not facts.get("crs"):
        raise unknown_units(path, "`from_networkx` with the graph that networkx reads")
    is_directed = facts.get("@edgedefault") == "directed"
    if "@directed" in arcs and (arcs["@directed"].map(_FLAGS) == (not is_directed)).any():
        raise InputError(f"{path.name} mixes directed and undirected edges; save all of them as directed.")
    labels, places = pd.Index(nodes.get("@id", [])), nodes.reindex(columns=["x", "y"])
    if labels.has_duplicates:
        raise InputError(f"{path.name} has two nodes with the id {labels[labels.duplicated()][0]!r}.")
    if (lost := places.isna().any(axis=1)).any():
        raise InputError(f"Node {labels[lost][0]!r} has no place; give every node x and y.")
    ends = np.column_stack([labels.get_indexer(arcs.get(side, [])) for side in ("@source", "@target")])
    if (ends < 0).any():
        raise InputError(f"{path.name} has an edge whose source or target is not among its nodes.")
    shapes = None
    if "geometry" in arcs:
        shapes = pd.Series(shapely.from_wkt(arcs.pop("geometry").to_numpy(object, na_value=None)))
    if len(labels) and labels.str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        labels = labels.astype(np.int64)
    nodes, arcs = (
        table.drop(columns=[name for name in table if name.startswith("@")]).rename(
            columns={
                f"source_{name}": name for name in ("id", *_OSMNX_TYPES) if name not in (*table, "x", "y")
            }
        )
        for table in (nodes.set_axis(labels), arcs)
    )
    xy = places.to_numpy(float)
    return graph_of_arcs(nodes, xy, ends, arc_lines(shapes, xy, ends), arcs, is_directed, facts)


def _table(
    rows: list[dict[Any, Any]], keys: dict[str, ElementTree.Element], noun: str, path: Path
) -> pd.DataFrame:
    """Tabulate the data of one kind of element, under its keys' names and with their types and defaults."""
    text = pd.DataFrame(rows, dtype="str")
    if unknown := [name for name in text if not name.startswith("@") and name not in keys]:
        raise InputError(f"Cannot read {path} as GraphML: the key {unknown[0]} is not declared.")
    columns = {name: column for name, column in text.items() if name.startswith("@")}
    named = defaultdict(list)  # networkx gives a name one key for each type among its values.
    for key, element in keys.items():
        used = key in text or element.findtext("{*}default")
        if used and element.get("for", "all") in (noun, "all") and (name := element.get("attr.name")):
            named[name].append(key)
    for name, own in named.items():
        parts = [text[key] for key in own if key in text] or [pd.Series(index=text.index, dtype="str")]
        defaults = [default for key in own if (default := keys[key].findtext("{*}default"))]
        kinds = {_kind(keys[key], name) for key in own}
        if len(kinds) > 1:
            kinds = {"double" if kinds <= {"int", "long", "float", "double"} else "string"}
        column = reduce(pd.Series.fillna, [*parts, *defaults])
        columns[name] = _typed(column, kinds.pop())
    return pd.DataFrame(columns, text.index)


def _kind(key: ElementTree.Element, name: str) -> str:
    kind, own = key.get("attr.type", "string"), key.findtext("{*}desc", "")
    if kind != "string":
        return kind
    return own if own in _TYPE_OF_KIND.values() else _OSMNX_TYPES.get(name, kind)


def _typed(text: pd.Series, kind: str) -> pd.Series:
    """Give a column its type, if every cell has it. osmnx's lists become lists."""
    try:
        if kind == "boolean":
            flags = text.str.strip().str.lower().map(_FLAGS.__getitem__, na_action="ignore")
            return flags.astype("boolean" if text.hasnans else bool)
        if kind in ("int", "long"):
            return text.astype("Int64" if text.hasnans else np.int64)
        if kind in ("float", "double"):
            return text.astype(np.float64)
    except (KeyError, ValueError, OverflowError):
        pass
    if not text.str.startswith("[").any():
        return text
    return text.astype(object).map(lambda cell: _literal(cell, kind), na_action="ignore")


def _literal(cell: str, kind: str) -> Any:
    try:
        return ast.literal_eval(cell) if kind != "string" or re.fullmatch(r"\[.*\]", cell) else cell
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return cell
