"""How fast each road is travelled, and in which directions."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.grades import GRADES, grades_from_highway
from roadgraph.core.graph import RoadGraph

_KPH_PER_UNIT = {"mph": 1.609344, "knots": 1.852}
_NOT_ROADS = dict.fromkeys(["proposed", "construction", "abandoned", "razed", "raceway", "bus_guideway"], 0.0)
_MOTORWAYS = dict.fromkeys(["motorway", "motorway_link"], 0.0)
_WELCOME = {"no": -1.0, "yes": 1.0, "designated": 1.0}
_FOR_FEET = ("footway", "pedestrian", "steps", "corridor", "platform", "elevator", "bridleway")


@dataclass(frozen=True)
class Profile:
    """A way of travelling. Speeds are in km/h, and 0 closes a road.

    Attributes
    ----------
    grade_kph
        The speed on each grade.
    default_kph
        The speed on a road about which nothing is known.
    highway_kph
        Speeds for OSM ``highway`` values, which come before the grade.
    road_speeds
        Whether a road's own ``speed_kph``, and then its ``maxspeed``, come before all of those.
    oneway
        Whether one-way roads bind. An ``oneway:<tag>`` of ``no``, for any of `access_tags`, lifts one.
    access_tags
        OSM tags, most specific first. The first that a road has decides: ``no`` closes it, and
        ``yes`` in the very first opens a class that `highway_kph` closes.
    walk_kph, max_walk_m
        The way between a place and its nearest open road is walked in a straight line, at this speed
        and up to this distance.

    Examples
    --------
    >>> rainy = PROFILES["drive"].replace(grade_kph={"low": 15})
    >>> rainy.grade_kph
    {'high': 90.0, 'medium': 50.0, 'low': 15}
    """

    grade_kph: Mapping[str, float]
    default_kph: float
    highway_kph: Mapping[str, float] = field(default_factory=dict)
    road_speeds: bool = False
    oneway: bool = True
    access_tags: tuple[str, ...] = ("access",)
    walk_kph: float = 5.0
    max_walk_m: float = 2000.0

    def __post_init__(self) -> None:
        require_positive(default_kph=self.default_kph, walk_kph=self.walk_kph, max_walk_m=self.max_walk_m)
        if unknown := set(self.grade_kph) - set(GRADES):
            raise InputError(f"The grades are high, medium and low, not {unknown.pop()!r}.")
        for name, kph in (*self.grade_kph.items(), *self.highway_kph.items()):
            if not 0 <= kph < np.inf:
                raise InputError(f"The speed for {name} must be 0 (closed) or more, not {kph}.")

    def replace(self, **changes: Any) -> Self:
        """Give a changed copy. Tables of speeds are updated, so name only the entries that change."""
        for table in {"grade_kph", "highway_kph"} & set(changes):
            changes[table] = {**getattr(self, table), **changes[table]}
        return dataclasses.replace(self, **changes)


PROFILES: Mapping[str, Profile] = {
    "drive": Profile(
        {"high": 90.0, "medium": 50.0, "low": 30.0},
        30.0,
        {"living_street": 10.0, "service": 15.0, "track": 15.0}
        | dict.fromkeys([*_FOR_FEET, "path", "cycleway", "busway"], 0.0)
        | _NOT_ROADS,
        road_speeds=True,
        access_tags=("motorcar", "motor_vehicle", "vehicle", "access"),
    ),
    "cycle": Profile(
        dict.fromkeys(GRADES, 15.0),
        15.0,
        {"track": 12.0, "path": 12.0}
        | dict.fromkeys(_FOR_FEET, 5.0)
        | {"steps": 2.0}
        | _MOTORWAYS
        | _NOT_ROADS,
        access_tags=("bicycle", "vehicle", "access"),
    ),
    "walk": Profile(
        dict.fromkeys(GRADES, 5.0),
        5.0,
        {"steps": 2.5} | _MOTORWAYS | _NOT_ROADS,
        oneway=False,
        access_tags=("foot", "access"),
    ),
}


def as_profile(profile: str | Profile) -> Profile:
    """Look a profile up by name, or take it as it is."""
    if isinstance(profile, Profile):
        return profile
    if profile not in PROFILES:
        raise InputError(f"profile must be one of {', '.join(PROFILES)} or a Profile, not {profile!r}.")
    return PROFILES[profile]


def edge_speeds(graph: RoadGraph, profile: str | Profile = "drive") -> pd.Series:
    """Give each edge its speed in km/h: observed, else ``maxspeed``, else by class or grade.

    Returns
    -------
    pandas.Series
        Indexed like ``graph.edges``; 0 where the road is closed to this profile.

    Examples
    --------
    >>> from shapely import LineString
    >>> graph = RoadGraph.from_lines([LineString([(0, y), (99, y)]) for y in range(3)])
    >>> graph = graph.assign(road_grade="high", speed_kph=[72, None, None], maxspeed=["80", "80", None])
    >>> edge_speeds(graph).tolist()
    [72.0, 80.0, 90.0]
    """
    edges = graph.edges
    return pd.Series(speeds_kph(edges, as_profile(profile)), edges.index, name="speed_kph")


def speeds_kph(edges: pd.DataFrame, profile: Profile) -> Array:
    """Do as `edge_speeds`, in arrays."""
    grade = (
        edges["road_grade"] if "road_grade" in edges else grades_from_highway(first_text(edges, "highway"))
    )
    by_grade = _look_up(_distinct(grade), profile.grade_kph, profile.default_kph)
    by_grade[np.isnan(by_grade)] = profile.default_kph
    kph = known_speeds(edges, profile)
    return np.where(np.isnan(kph) | (by_grade == 0), by_grade, kph)


def known_speeds(edges: pd.DataFrame, profile: Profile) -> Array:
    """Give the speeds that do not rest on a grade, and NaN for the rest."""
    highway = _distinct(first_text(edges, "highway"))
    kph = by_class = _look_up(highway, profile.highway_kph)
    if profile.road_speeds:
        for own in (stated_kph(edges, "maxspeed"), stated_kph(edges, "speed_kph")):
            kph = np.where(np.isnan(own) | (by_class == 0), kph, own)
    closed = np.zeros(len(edges), bool)
    for tag in reversed(profile.access_tags):
        if tag in edges:
            welcome = _look_up(_distinct(first_text(edges, tag)), _WELCOME, 0.0)
            closed = np.where(np.isnan(welcome), closed, welcome < 0)
            if tag == profile.access_tags[0] and tag != "access":
                invited = (welcome > 0) & np.isnan(_look_up(highway, _NOT_ROADS))
                kph = np.where(invited & (kph == 0), np.nan, kph)
    return np.where(closed, 0.0, kph)


def _distinct(column: pd.Series) -> tuple[Array, list[Any]]:
    """Give each row's position among a column's distinct values, or -1, and those values."""
    codes, values = column.array.factorize()
    return codes, values.to_numpy().tolist()


def _look_up(column: tuple[Array, list[Any]], table: Mapping[str, float], other: float = np.nan) -> Array:
    """Give each row of a `_distinct` column its number in the table, or `other`; NaN if it is empty."""
    codes, names = column
    found: Array = np.array([*(table.get(name, other) for name in names), np.nan])[codes]
    return found


def one_way(edges: pd.DataFrame, profile: Profile) -> Array:
    """Mark the edges that this profile may travel only from ``u`` to ``v``."""
    bound: Array = edges["oneway"].to_numpy() & profile.oneway
    for tag in profile.access_tags:
        if f"oneway:{tag}" in edges:
            bound &= (first_text(edges, f"oneway:{tag}") != "no").to_numpy()
    return bound


def implied_one_way(tags: pd.DataFrame) -> Array:
    """Mark the OpenStreetMap ways that are one-way unless their ``oneway`` tag says otherwise."""
    circles = first_text(tags.reset_index(drop=True), "junction").isin(["roundabout", "circular"])
    return np.asarray(circles | (first_text(tags.reset_index(drop=True), "highway") == "motorway"))


def first_text(edges: pd.DataFrame, name: str) -> pd.Series:
    """Read a column as text, taking the first item of a list. A missing column is all NaN."""
    column = edges[name] if name in edges else pd.Series(index=edges.index, dtype="str")
    if column.dtype == object:
        column = column.explode()
        column = column[~column.index.duplicated()]
    return (
        column
        if isinstance(column.dtype, pd.StringDtype) and column.dtype.na_value is np.nan
        else column.astype("str")
    )


def stated_kph(edges: pd.DataFrame, name: str) -> Array:
    """Read a column of speeds, such as ``50``, ``"30 mph"`` or ``"50;70"``; NaN where it gives none."""
    if name not in edges:
        return np.full(len(edges), np.nan)
    column = edges[name]
    if column.dtype.kind in "iuf":
        kph = column.to_numpy(float, na_value=np.nan)
    else:
        codes, texts = _distinct(
            column.map(_joined, na_action="ignore") if column.dtype == object else column
        )
        kph = np.array([*(_parse_speed(str(text)) for text in texts), np.nan])[codes]
    return np.where((kph > 0) & (kph < np.inf), kph, np.nan)


def _joined(cell: Any) -> str:
    return ";".join(map(str, cell)) if isinstance(cell, list | tuple | set | np.ndarray) else str(cell)


def _parse_speed(text: str) -> float:
    """Average the numbers in a ``maxspeed``. Words such as ``none`` or ``DE:urban`` give NaN."""
    pattern = r"(?:zone:?|^|[;|'\"])\s*(\d+(?:[.,]\d+)?)\s*(mph|knots)?"
    found = re.findall(pattern, text.lower())
    speeds = [float(number.replace(",", ".")) * _KPH_PER_UNIT.get(unit, 1.0) for number, unit in found]
    return sum(speeds) / len(speeds) if speeds else np.nan
