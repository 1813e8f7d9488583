"""Fit a grader on one's own labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import track
from roadgraph.grading.blend import Priors, check_priors
from roadgraph.grading.forest import ForestHead
from roadgraph.grading.grader import Grader, shipped_grader
from roadgraph.grading.heads import FOLDS, Example, Learner
from roadgraph.grading.labels import grade_codes, labels_from
from roadgraph.io.formats import as_graph

MIN_LABELLED = 20


def fit_grader(
    graphs: RoadGraph | Sequence[RoadGraph],
    labels: str | pd.Series | Sequence[pd.Series] = "road_grade",
    *,
    reference: Any = None,
    head: Learner | Grader = ForestHead,
    priors: Priors | Sequence[Priors] | None = None,
    seed: int = 0,
) -> Grader:
    """Learn to grade from roads whose grades are known. Unlabelled roads serve as context.

    Parameters
    ----------
    graphs
        One graph, or one for each place.
    labels
        The column that holds ``high``, ``medium``, ``low`` or nothing; or a Series indexed by edge id,
        one for each graph.
    reference
        In place of `labels`, a graded map such as an OSM extract. Roads that it covers take its grades.
    head
        `ForestHead` or `roadgraph.nn.GnnHead`, to fit from scratch. Or a `Grader`, such as
        ``shipped_grader()``, to keep its head and learn only the calibration and the priors' weights,
        which suits a few hundred labels.
    priors
        Named tables indexed by edge id, one mapping for each graph. A table holds ``p_high``,
        ``p_medium`` and ``p_low``, or any numeric columns such as an embedding. The grader will take
        any subset of them.
    seed
        Fixes the result.

    Examples
    --------
    >>> import roadgraph as rg
    >>> fit_grader(rg.sample(), head=rg.grading.shipped_grader())
    <Grader: gnn head; priors: none>
    """
    graphs = [graphs] if isinstance(graphs, RoadGraph) else list(graphs)
    if reference is not None:
        reference = as_graph(reference)
        labels = [labels_from(graph, reference) for graph in graphs]
    columns = (
        [labels] * len(graphs) if isinstance(labels, str) else _listed(labels, pd.Series, graphs, "labels")
    )
    tables = (
        [{}] * len(graphs) if priors is None else _listed(priors, (Mapping, pd.DataFrame), graphs, "priors")
    )
    for named in tables:
        check_priors(named)
    codes = [_codes(graph, column) for graph, column in zip(graphs, columns, strict=True)]
    used = [k for k, code in enumerate(codes) if (code >= 0).any()]
    examples = [
        Example.of(graphs[k], codes[k], fold=rank if len(used) >= FOLDS else None)
        for rank, k in enumerate(track(used, "Describing"))
    ]
    roads = sum(example.targets.any(axis=1).sum() for example in examples)
    grades = np.count_nonzero(sum(example.targets.sum(axis=0) for example in examples))
    if roads < MIN_LABELLED or grades < 2:
        raise InputError(
            f"Fitting needs at least {MIN_LABELLED} labelled roads between junctions, of 2 grades or more; "
            f"there are {roads}, of {grades}."
        )
    base = None if isinstance(head, Grader) else shipped_grader().blend
    return Grader.fit(examples, head, [tables[k] for k in used], seed=seed, base=base)


def _listed(value: Any, single: Any, graphs: Sequence[RoadGraph], name: str) -> list[Any]:
    values = [value] if isinstance(value, single) else list(value)
    if len(values) != len(graphs):
        raise InputError(f"Give {name} for each of the {len(graphs)} graphs, in a list.")
    return values


def _codes(graph: RoadGraph, labels: str | pd.Series) -> Array:
    if isinstance(labels, str):
        return grade_codes(graph, labels)
    ids = graph.edges.index
    if not isinstance(labels, pd.Series) or labels.index.has_duplicates or not labels.index.isin(ids).all():
        raise InputError("Labels must be a Series indexed by the graph's edge ids, each at most once.")
    return grade_codes(graph.assign(road_grade=labels), "road_grade")
