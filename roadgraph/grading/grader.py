"""Grade a graph with the shipped model or one's own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath
from roadgraph.core.grades import GRADES, PROBABILITY_COLUMNS
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import report
from roadgraph.descriptors.context import Context, workers_for
from roadgraph.grading.blend import Blend, Priors, blended
from roadgraph.grading.forest import ForestHead
from roadgraph.grading.heads import Example, Head, Learner, draw_rows, prefixed, take_rows, unprefixed
from roadgraph.grading.labels import by_grader
from roadgraph.grading.sage import SageHead
from roadgraph.io.formats import as_graph
from roadgraph.models.forest import WEIGHTS
from roadgraph.models.storage import load_arrays, save_arrays

_TYPICAL_ROWS = 32
_UNPACK: dict[str, Callable[..., Head]] = {"forest": ForestHead.unpack, "gnn": SageHead.unpack}


@dataclass(frozen=True, eq=False, repr=False)
class Grader:
    """A fitted model of road grades, made by `fit_grader` and used by `grade`."""

    head: Head
    blend: Blend
    #: The descriptors of a few typical roads, which `explain` compares a road with.
    typical: pd.DataFrame

    @classmethod
    def fit(
        cls,
        examples: Sequence[Example],
        head: "Learner | Grader",
        priors: Sequence[Priors] = (),
        *,
        seed: int = 0,
        base: Blend | None = None,
    ) -> Self:
        """Fit a kind of head and then the blend, or keep another grader's head and fit only the blend."""
        if isinstance(head, Grader):
            guesses = [head.head.predict(example.context) for example in examples]
            return cls(
                head.head, Blend.fit(examples, guesses, priors, base=head.blend, shift=True), head.typical
            )
        fitted, guesses = head.fit(examples, seed=seed)
        rows, _ = draw_rows(
            [example.targets for example in examples], _TYPICAL_ROWS, np.random.default_rng(seed)
        )
        typical = take_rows([example.context.table for example in examples], rows)
        return cls(fitted, Blend.fit(examples, guesses, priors, base=base, shift=False), typical)

    def contributions(
        self, graph: RoadGraph, priors: Priors | None, trust: Mapping[str, float] | None
    ) -> tuple[Context, dict[str, Array]]:
        """Describe a graph, and give what each source adds to each segment's scores."""
        priors, trust = {} if priors is None else priors, trust or {}
        self.blend.check(priors, trust)
        report("Grading")
        context = Context(graph)
        with workers_for(graph):
            guess = self.head.predict(context)
        return context, self.blend.contributions(graph, context.network, guess, priors, trust)

    def predict(
        self, graph: RoadGraph, *, priors: Priors | None = None, trust: Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """Give ``p_high``, ``p_medium`` and ``p_low``, indexed by edge id; `grade` has the parameters."""
        chances = np.empty((0, len(GRADES)))
        if not graph.is_empty:
            context, parts = self.contributions(graph, priors, trust)
            chances = blended(parts)[context.network.of_edge]
        return pd.DataFrame(chances, graph.edges.index, PROBABILITY_COLUMNS)

    def save(self, path: FilePath) -> None:
        """Write one ``.npz`` file of plain arrays."""
        (head, head_arrays), (blend, blend_arrays) = self.head.pack(), self.blend.pack()
        header = {"grader": self.head.kind, "head": head, "blend": blend, "descriptors": list(self.typical)}
        arrays = prefixed("head", head_arrays) | prefixed("blend", blend_arrays)
        save_arrays(path, header, arrays | {"typical": self.typical.to_numpy()})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote. No code in the file can run."""
        header, arrays = load_arrays(path)
        if "grader" not in header:
            raise InputError(f"{path} is a roadgraph model, but not a grader.")
        try:
            head = _UNPACK[header["grader"]](header["head"], unprefixed("head", arrays))
            blend = Blend.unpack(header["blend"], unprefixed("blend", arrays))
            return cls(head, blend, pd.DataFrame(arrays["typical"], columns=header["descriptors"]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The grader {path} is damaged.") from error

    def __repr__(self) -> str:
        return f"<Grader: {self.head.kind} head; priors: {', '.join(self.blend.priors) or 'none'}>"


@cache
def shipped_grader(head: Literal["gnn", "forest"] = "gnn") -> Grader:
    """Load a grader fitted on OpenStreetMap. Neither head needs an extra, and the GNN is the default.

    Examples
    --------
    >>> shipped_grader("forest")
    <Grader: forest head; priors: language, probe, zero_shot>
    """
    if head not in _UNPACK:
        raise InputError(f"head must be 'gnn' or 'forest', not {head!r}.")
    return Grader.load(WEIGHTS / f"grader_{head}.npz")


def as_grader(grader: Grader | FilePath | None) -> Grader:
    """Take a grader as it is, load one from a file, or give the shipped one for None."""
    if grader is None:
        return shipped_grader()
    return grader if isinstance(grader, Grader) else Grader.load(grader)


def grade(
    graph: RoadGraph | FilePath,
    *,
    grader: Grader | FilePath | None = None,
    priors: Priors | None = None,
    trust: Mapping[str, float] | None = None,
    keep_known: bool = False,
) -> RoadGraph:
    """Grade every road as high, medium or low.

    Grades come from the shape of the network, and from ``width_m``, ``speed_kph`` and ``trips`` where
    edges have them. No other column is read, so tags and earlier grades play no part.

    Parameters
    ----------
    graph
        The roads, or their file.
    grader
        A `Grader` or its file. By default ``shipped_grader()``, whichever extras are installed.
    priors
        Tables indexed by edge id, by name. The shipped graders know ``probe`` and ``zero_shot``, from
        `roadgraph.nn.vision_prior`, and ``language``, from `roadgraph.nn.language_prior`. Edges that
        a table lacks are graded without it.
    trust
        Weights for priors' probabilities, in place of fitted ones. 1 counts as much as the geometry.
    keep_known
        Keep the grades that edges already have, and fill in only the rest.

    Returns
    -------
    RoadGraph
        With ``road_grade``, ``p_high``, ``p_medium`` and ``p_low``. Replaced grades that did not come
        from a grader are kept in ``given_grade``.

    Examples
    --------
    >>> import roadgraph as rg
    >>> edges = grade(rg.sample()).edges
    >>> bool(edges.length_m[edges.road_grade == edges.given_grade].sum() > 0.7 * edges.length_m.sum())
    True
    """
    graph = as_graph(graph)
    edges = graph.edges
    table = as_grader(grader).predict(graph, priors=priors, trust=trust)
    table.insert(
        0, "road_grade", pd.Series(np.take(GRADES, table.to_numpy().argmax(axis=1)), table.index, "str")
    )
    if "road_grade" in edges:
        held = edges.reindex(columns=table.columns)
        known = held["road_grade"].notna()
        given = known & ~by_grader(graph)
        if keep_known:
            held.loc[given, PROBABILITY_COLUMNS] = np.nan
            table = table.where(~known, held.astype(table.dtypes), axis=0)
        elif given.any():
            table["given_grade"] = held["road_grade"].astype("str").where(given, edges.get("given_grade"))
    return graph.assign(**dict(table.items()))
