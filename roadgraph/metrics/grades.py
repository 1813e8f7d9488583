"""How well grades agree: the measures of the imagery paper's section 5.2.4, and macro-F1 by length."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.errors import InputError
from roadgraph.core.grades import GRADES, check_grades
from roadgraph.core.graph import RoadGraph
from roadgraph.metrics.estimates import ratio
from roadgraph.metrics.network import Network

_STEP_M = 5.0
_SAME_WAY_DEGREES = 45.0


@dataclass(frozen=True, kw_only=True)
class GradeScores:
    """Agreement between predicted and true grades. Means are over the grades that the truth has.

    Attributes
    ----------
    overall_accuracy, kappa, mean_iou, weighted_f1, mean_dice
        The paper's pixel measures. On a graph, a road counts by its length times its ``width_m``
        where the proposal has widths, and otherwise by its length.
    segment_accuracy
        The share of segments whose grade is right at their middle.
    macro_f1
        The mean F1 of the grades, by length.
    confusion
        True grades in rows and predicted ones in columns: kilometres for graphs, else the weights.
    by_grade
        Each grade's precision, recall, F1, IoU and segment accuracy.
    """

    overall_accuracy: float
    kappa: float
    mean_iou: float
    weighted_f1: float
    mean_dice: float
    segment_accuracy: float
    macro_f1: float
    confusion: pd.DataFrame = field(repr=False, compare=False)
    by_grade: pd.DataFrame = field(repr=False, compare=False)


def score_grades(
    predicted: ArrayLike,
    truth: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    classes: Sequence[Any] = GRADES,
) -> GradeScores:
    """Score grades that are already paired: one a road, or one a pixel.

    To score two maps whose roads differ, use `score`.

    Parameters
    ----------
    predicted, truth
        Grades in the same order, or two Series, which are paired by index. A pair with a missing
        grade is left out. Two 2D arrays are class images, whose segments are their connected
        regions of one predicted grade.
    weights
        What each pair counts for, usually ``length_m``. By default 1.
    classes
        The values that stand for high, medium and low, such as ``(3, 2, 1)``. Any other value is
        then background.

    Examples
    --------
    >>> scores = score_grades(["high", "low", "low"], ["high", "high", "low"], weights=[300, 100, 600])
    >>> scores.overall_accuracy, round(scores.macro_f1, 3), round(scores.segment_accuracy, 3)
    (0.9, 0.89, 0.667)
    """
    if isinstance(predicted, pd.Series):
        truth, weights = (_like(predicted, values) for values in (truth, weights))
    if len(set(classes)) != len(GRADES):
        raise InputError(f"classes must be three values, for high, medium and low, not {classes!r}.")
    found, real = _codes(predicted, classes), _codes(truth, classes)
    weight = np.ones(found.shape) if weights is None else np.asarray(weights, float)
    if not found.shape == real.shape == weight.shape:
        raise InputError(
            f"The grades and weights differ in shape: {found.shape}, {real.shape}, {weight.shape}."
        )
    if not ((weight >= 0) & np.isfinite(weight))[(found >= 0) & (real >= 0)].all():
        raise InputError("Weights must be numbers of 0 or more.")
    table = _confusion(found, real, weight)
    middles = _region_middles(found) if found.ndim == 2 else np.arange(found.size)
    return _summarise(table, table, _confusion(found.ravel()[middles], real.ravel()[middles]))


def match_grades(proposal: RoadGraph, truth: Network, buffer_m: float) -> GradeScores:
    """Score each stretch of the proposal against the true road that runs beside it."""
    lines, edges = proposal.lines, proposal.edges
    found, real = (
        _codes(table.get("road_grade", [None] * len(table)), GRADES) for table in (edges, truth.graph.edges)
    )
    real = np.append(real[truth.edge], -1)  # By segment; the last stands for none.

    def true_grade(edge: Array, along: Array) -> Array:
        xy, heading = lines.interpolate(edge, along), lines.tangent(edge, along)
        return real[truth.aligned(xy, heading, buffer_m, _SAME_WAY_DEGREES)[0]]

    edge, along, length = lines.sample(_STEP_M)
    beside = true_grade(edge, along)
    by_length = by_area = _confusion(found[edge], beside, length / 1000)
    if "width_m" in edges and (width := pd.to_numeric(edges["width_m"], errors="coerce")).gt(0).any():
        width = width.where(width > 0, width[width > 0].median()).to_numpy(float)
        by_area = _confusion(found[edge], beside, length * width[edge])
    segments = _confusion(found, true_grade(np.arange(len(lines)), lines.length / 2))
    return _summarise(by_length, by_area, segments)


def _like(series: pd.Series, values: Any) -> Any:
    if not isinstance(values, pd.Series) or values.index.equals(series.index):
        return values
    if values.index.has_duplicates or not series.index.isin(values.index).any():
        raise InputError(
            "Series are paired by index, but theirs differ; pass arrays to pair them by position."
        )
    return values.reindex(series.index)


def _codes(grades: ArrayLike, classes: Sequence[Any]) -> Array:
    """Number grades from 0, with -1 for none."""
    values = np.asarray(grades, object if tuple(classes) == GRADES else None)
    if tuple(classes) == GRADES:
        check_grades(pd.Series(values.ravel()))
    codes: Array = pd.Index(list(classes)).get_indexer(values.ravel())
    return codes.reshape(values.shape)


def _region_middles(codes: Array) -> Array:
    """Give the pixel of each connected region of one grade that is nearest its centroid."""
    from scipy import ndimage

    middles = []
    for code in range(len(GRADES)):
        regions = ndimage.label(codes == code, np.ones((3, 3)))[0].ravel()
        pixel = np.flatnonzero(regions)
        region = regions[pixel] - 1
        off = sum(
            (axis - (np.bincount(region, axis) / np.bincount(region))[region]) ** 2
            for axis in np.divmod(pixel, codes.shape[1])
        )
        order = np.lexsort((off, region))
        middles.append(pixel[order[run_starts(region[order])]])
    return np.concatenate(middles)


def _confusion(found: Array, real: Array, weight: Array | None = None) -> Array:
    both, size = (found >= 0) & (real >= 0), len(GRADES)
    cells = real[both] * size + found[both]
    return np.bincount(cells, None if weight is None else weight[both], size * size).reshape(size, size)


def _f1(table: Array) -> Array:
    return ratio(2 * table.diagonal(), table.sum(axis=0) + table.sum(axis=1))


def _summarise(by_length: Array, by_area: Array, segments: Array) -> GradeScores:
    hit, true, predicted = by_area.diagonal(), by_area.sum(axis=1), by_area.sum(axis=0)
    present, f1, iou = true > 0, _f1(by_area), ratio(hit, true + predicted - hit)
    accuracy = float(ratio(hit.sum(), true.sum()))
    chance = float(ratio(true @ predicted, true.sum() ** 2))
    by_grade = {
        "precision": ratio(hit, predicted),
        "recall": ratio(hit, true),
        "f1": f1,
        "iou": iou,
        "segment_accuracy": ratio(segments.diagonal(), segments.sum(axis=1)),
    }
    return GradeScores(
        overall_accuracy=accuracy,
        kappa=(accuracy - chance) / (1 - chance) if chance < 1 - 1e-12 else accuracy,
        mean_iou=float(ratio(iou[present].sum(), present.sum())),
        weighted_f1=float(ratio(f1 @ true, true.sum())),
        mean_dice=float(ratio(f1[present].sum(), present.sum())),
        segment_accuracy=float(ratio(segments.trace(), segments.sum())),
        macro_f1=float(ratio(_f1(by_length)[present].sum(), present.sum())),
        confusion=pd.DataFrame(by_length, pd.Index(GRADES, name="true"), pd.Index(GRADES, name="predicted")),
        by_grade=pd.DataFrame(by_grade, pd.Index(GRADES, name="grade")),
    )
