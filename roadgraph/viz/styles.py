"""Colours and classes. Hues come from Okabe and Ito, Tol and viridis, all made for colour-blind readers."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array

PAPER, INK, MUTED = "#f8f6f1", "#22303c", "#6b7680"
VERMILION, ORANGE, BLUE, SKY, GREEN, PURPLE = "#c9400c", "#e69f00", "#0072b2", "#56b4e9", "#009e73", "#cc79a7"
SLATE, GREY, _MATCHED = "#66778a", "#b4b9bf", "#98a1aa"
INDIGO, PLUM, WINE, OLIVE = "#332288", "#aa4499", "#882255", "#999933"


class Style(NamedTuple):
    """How one class of a layer is drawn. Widths are in points, on a map of a small town."""

    label: str
    colour: str
    width: float = 1.4
    dashed: bool = False


GRADE_STYLES = {
    "high": Style("High", VERMILION, 2.8),
    "medium": Style("Medium", ORANGE, 2.1),
    "low": Style("Low", SLATE, 1.05),
}
ERROR_STYLES = {
    "false": Style("False", VERMILION, 1.9),
    "missed": Style("Missed", BLUE, 1.9),
    "matched": Style("Matched", _MATCHED, 1.3),
}
EDIT_STYLES = {
    "end_to_end": Style("Gap closed", GREEN, 3.0),
    "end_to_side": Style("End joined to a road", SKY, 3.0),
    "junction": Style("Junction restored", INDIGO, 3.0),
    "path": Style("Faint road followed", OLIVE, 3.0),
    "new_road": Style("New road", BLUE, 2.6),
    "fragment": Style("Fragment removed", PURPLE, 2.4, dashed=True),
    "unseen": Style("Road not seen", WINE, 2.0, dashed=True),
}
CATEGORY_COLOURS = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, INK)
_VIRIDIS = ("#440154", "#443983", "#31688e", "#21918c", "#35b779", "#8fcf3c", "#e3c000")
_CLASSES = 6
#: Over a photograph, lines get a dark casing, and colours that would vanish in it are lightened.
ON_PHOTOGRAPH = {
    SLATE: "#ffffff",
    _MATCHED: "#ffffff",
    VERMILION: "#f0561d",
    BLUE: "#2a9df4",
    INDIGO: "#8f7cff",
}


def by_name(values: pd.Series, styles: Mapping[str, Style], other: str) -> tuple[list[Style], Array]:
    """Give the styles for a column of known names, and each row's position among them."""
    codes = pd.Index(list(styles)).get_indexer(values.astype(object))
    return [*styles.values(), Style(other, GREY, 1.0)], np.where(codes < 0, len(styles), codes)


def by_value(values: pd.Series) -> tuple[list[Style], Array]:
    """Class any column: numbers into ranges of about equal count, anything else by its commonest values."""
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        return _by_range(values.to_numpy(float, na_value=np.nan))
    text = values.astype(object).map(str, na_action="ignore")
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    styles = {name: Style(name, colour) for name, colour in zip(counts.index, CATEGORY_COLOURS, strict=False)}
    return by_name(text, styles, "Other" if len(counts) > len(styles) else "No value")


def ramp(count: int, colours: tuple[str, ...] = _VIRIDIS) -> list[str]:
    """Spread so many colours evenly along a ramp."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    at = np.linspace(0, len(stops) - 1, count) if count > 1 else [len(stops) / 3]
    channels = [np.interp(at, np.arange(len(stops)), channel) for channel in stops.T]
    return ["#" + bytes(colour).hex() for colour in np.column_stack(channels).round().astype(int).tolist()]


def number(value: float) -> str:
    """Write a number in full, with no trailing zeros.

    Examples
    --------
    >>> number(12500.0), number(0.25)
    ('12,500', '0.25')
    """
    return f"{value:,.12g}"


def _by_range(values: Array) -> tuple[list[Style], Array]:
    finite = values[np.isfinite(values)]
    distinct = np.unique(finite)
    if len(distinct) <= len(_VIRIDIS):
        labels, cuts = [number(_rounded(value, 6)) for value in distinct], distinct[1:]
    else:
        cuts = _cuts(finite)
        labels = [f"{number(low)} to {number(high)}" for low, high in pairwise(cuts)]
        labels = [f"Under {number(cuts[0])}", *labels, f"{number(cuts[-1])} and over"]
    styles = [Style(label, colour) for label, colour in zip(labels, ramp(len(labels)), strict=False)]
    codes = np.where(
        np.isfinite(values), np.searchsorted(cuts, values, "right"), len(styles) + np.isnan(values)
    )
    return [*styles, Style("Infinite", VERMILION), Style("No value", GREY, 1.0)], codes


def _cuts(values: Array) -> Array:
    """Give quantiles, rounded as far as they can be while they stay apart."""
    cuts = np.unique(np.quantile(values, np.arange(1, _CLASSES) / _CLASSES))
    if len(cuts) < _CLASSES - 2:  # One value dominates.
        cuts = np.quantile(np.unique(values), np.arange(1, _CLASSES) / _CLASSES)
    for digits in range(2, 12):
        rounded = np.unique([_rounded(cut, digits) for cut in cuts])
        if len(rounded) == len(cuts):
            return rounded
    return cuts


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
