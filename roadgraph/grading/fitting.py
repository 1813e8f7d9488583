"""Fit a grader on one's own labels."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import track
from roadgraph.grading.blend import Priors, check_priors
from roadgraph.grading.forest import ForestHead
from roadgraph.grading.grader import Grader, shipped_grader
from roadgraph.grading.heads import FOLDS, Example, Learner
from roadgraph.grading.labels import by_edge, by_grader, grade_codes, labels_from
from roadgraph.io.formats import as_graph

Labels: TypeAlias = str | pd.Series | pd.DataFrame

MIN_LABELLED = 20


def fit_grader(
    graphs: RoadGraph | FilePath | Sequence[RoadGraph | FilePath],
    labels: Labels | Sequence[Labels] = "road_grade",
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
        One graph or its file, or one for each place.
    labels
        The column that holds ``high``, ``medium``, ``low`` or nothing; or, one for each graph, a Series
        indexed by edge id or a table of ``edge_id`` and ``road_grade``.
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
    if not hasattr(head, "fit"):
        raise InputError(
            f"head must be ForestHead, nn.GnnHead or a grader such as shipped_grader(), not {head!r}."
        )
    given = [graphs] if isinstance(graphs, RoadGraph | pd.DataFrame | str | os.PathLike) else graphs
    places = [as_graph(graph) for graph in given]
    if reference is not None:
        reference = _not_machine_graded(as_graph(reference))
        labels = [labels_from(graph, reference) for graph in places]
    if isinstance(labels, str):
        labels = [labels] * len(places)
    columns = _listed(labels, (pd.Series, pd.DataFrame, Mapping), places, "labels")
    tables = (
        [{}] * len(places) if priors is None else _listed(priors, (Mapping, pd.DataFrame), places, "priors")
    )
    for named in tables:
        check_priors(named)
    codes = [_codes(graph, column) for graph, column in zip(places, columns, strict=True)]
    used = [k for k, code in enumerate(codes) if (code >= 0).any()]
    examples = [
        Example.of(places[k], codes[k], fold=rank if len(used) >= FOLDS else None)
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


def _codes(graph: RoadGraph, labels: Labels) -> Array:
    if isinstance(labels, str):
        return grade_codes(_not_machine_graded(graph) if labels == "road_grade" else graph, labels)
    if not isinstance(labels, pd.Series | pd.DataFrame):
        raise InputError("Labels are a column's name, a Series indexed by edge id, or a table.")
    table = by_edge(graph, pd.DataFrame(labels), "Labels")
    if table.shape[1] != 1:
        table = table.loc[:, [str(name).strip().lower() == "road_grade" for name in table]]
    if table.shape[1] != 1:
        raise InputError("A table of labels needs the columns edge_id and road_grade.")
    return grade_codes(graph.assign(label=table.iloc[:, 0]), "label")


def _not_machine_graded(graph: RoadGraph) -> RoadGraph:
    if count := int(by_grader(graph).sum()):
        raise InputError(
            f"{count:,} of the grades to learn from were given by a grader. Use your own labels or map; "
            "or, if you have checked these, delete the column p_high."
        )
    return graph
