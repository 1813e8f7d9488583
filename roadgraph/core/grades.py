"""The three road grades, and how OpenStreetMap's classes map to them."""

from collections.abc import Mapping
from types import MappingProxyType

import pandas as pd

from roadgraph.core.errors import InputError

GRADES = ("high", "medium", "low")
PROBABILITY_COLUMNS = tuple(f"p_{grade}" for grade in GRADES)

OSM_GRADES: Mapping[str, str] = MappingProxyType(
    {
        "motorway": "high",
        "trunk": "high",
        "primary": "medium",
        "secondary": "medium",
        "tertiary": "low",
        "unclassified": "low",
        "residential": "low",
        "living_street": "low",
    }
)


def check_grades(values: pd.Series) -> None:
    """Refuse values that are neither a grade nor missing."""
    wrong = values[values.notna() & ~values.isin(GRADES)]
    if len(wrong):
        raise InputError(f"road_grade must be high, medium or low, not {wrong.iloc[0]!r}.")


def grades_from_highway(highway: pd.Series, grades: Mapping[str, str] = OSM_GRADES) -> pd.Series:
    """Grade OSM ``highway`` values. Links go with their road, and a list takes its first value.

    Examples
    --------
    >>> grades_from_highway(pd.Series(["trunk_link", ["primary", "trunk"], "footway"])).tolist()
    ['high', 'medium', nan]
    """
    check_grades(pd.Series(dict(grades), dtype=object))
    lookup = {f"{name}_link": grade for name, grade in grades.items()} | dict(grades)
    if highway.dtype == object:
        first = highway.reset_index(drop=True).explode()
        highway = first[~first.index.duplicated()].set_axis(highway.index)
    return highway.map(lookup).astype("str").rename("road_grade")
