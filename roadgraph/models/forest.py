"""Tree ensembles as plain arrays: fitted with scikit-learn, saved and run without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array, offsets_of
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath
from roadgraph.core.jit import kernel
from roadgraph.core.workers import shares, spread
from roadgraph.models.storage import load_arrays, save_arrays

WEIGHTS = Path(__file__).with_name("weights")

_ARRAYS = ("roots", "output", "children", "feature", "threshold", "missing_right", "value", "baseline")
_LANES, _BLOCK = 8, 512
#: Trees of up to this many nodes are quicker to try node by node on all rows than to walk row by row.
_SMALL_TREE = 160
#: The fewest walks of a row down a tree that are worth a thread.
_SHARE = 250_000


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """A random forest or boosted trees, for classes or for a number.

    Tree ``t`` starts at node ``roots[t]`` and adds its leaf's row of `value` to the outputs from
    ``output[t]`` on. A row goes to ``children[node, 0]`` when its feature, as float32, is at most
    the threshold. A leaf is its own child.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> table = pd.DataFrame({"width_m": [3.0, 4, 5, 20, 22, 25]})
    >>> fitted = RandomForestClassifier(bootstrap=False).fit(table, ["low"] * 3 + ["high"] * 3)
    >>> forest = Forest.from_sklearn(fitted)
    >>> forest.classes, forest.predict(pd.DataFrame({"width_m": [21.0]})).tolist()
    (('high', 'low'), [[1.0, 0.0]])
    """

    roots: Array
    output: Array
    children: Array
    feature: Array
    threshold: Array
    missing_right: Array
    value: Array
    baseline: Array
    link: Literal["identity", "softmax"]
    features: tuple[str, ...]
    #: The class of each column that `predict` returns; empty for a regression.
    classes: tuple[Any, ...]
    #: Whatever the model's owner needs beside the trees, as JSON.
    meta: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_sklearn(
        cls, model: Any, features: Sequence[str] | None = None, meta: Mapping[str, Any] | None = None
    ) -> Self:
        """Convert a fitted random forest, extra trees or histogram gradient boosting model."""
        classes = tuple(model.classes_.tolist()) if hasattr(model, "classes_") else ()
        boosted = hasattr(model, "_predictors")
        trees, output, baseline = _boosted_trees(model) if boosted else _bagged_trees(model)
        if boosted and len(classes) == 2:  # One logit is a softmax against zero.
            output, baseline = output + 1, np.concatenate([[0], baseline])
        roots = offsets_of([len(tree[0]) for tree in trees])
        leaf, children, feature, threshold, missing_left, value = map(
            np.concatenate, zip(*trees, strict=True)
        )
        children = children + np.repeat(roots[:-1], np.diff(roots))[:, None]
        children[leaf] = np.flatnonzero(leaf)[:, None]
        with np.errstate(over="ignore"):
            rounded = threshold.astype(np.float32)
        rounded = np.where(rounded > threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        return cls(
            roots[:-1],
            output,
            children.astype(np.uint32),
            np.where(leaf, 0, feature).astype(np.uint16),
            np.where(leaf, 0, rounded).astype(np.float32),
            ~leaf & (missing_left == 0),
            np.where(leaf[:, None], value, 0).astype(np.float32),
            baseline.astype(np.float64),
            "softmax" if boosted and classes else "identity",
            tuple(model.feature_names_in_ if features is None else features),
            classes,
            dict(meta or {}),
        )

    def predict(self, rows: pd.DataFrame | Array) -> Array:
        """Give each row's class probabilities, or its one predicted number, as columns.

        A table's columns are found by name; an array's must be in the order of `features`.
        """
        if isinstance(rows, pd.DataFrame):
            if absent := [name for name in self.features if name not in rows]:
                raise InputError(f"The model needs columns that the table lacks: {', '.join(absent)}.")
            rows = rows[list(self.features)].to_numpy(np.float32, na_value=np.nan)
        if rows.ndim != 2 or rows.shape[1] != len(self.features):
            raise InputError(f"The model takes {len(self.features)} features, not shape {rows.shape}.")
        scores = np.tile(self.baseline, (len(rows), 1))
        arrays = [getattr(self, name) for name in _ARRAYS[:-1]]
        rows = np.asarray(rows, np.float32)
        small = len(self.children) <= _SMALL_TREE * len(self.roots)

        def add(part: slice) -> None:
            if small:
                _sweep_trees(np.require(rows[part].T, None, ["C", "W"]), scores[part], *arrays)
            else:
                _walk_trees(np.require(rows[part], None, ["C", "W"]), scores[part], *arrays)

        spread(add, shares(len(rows), 1 + _SHARE // max(len(self.roots), 1)))
        if self.link == "softmax":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        return scores / scores.sum(axis=1, keepdims=True) if self.classes else scores

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the model as a JSON header and named arrays, for `save_arrays`."""
        header = {"link": self.link, "features": self.features, "classes": self.classes}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["children"] = self.children - np.arange(len(self.children), dtype=np.uint32)[:, None]
        return header | {"meta": dict(self.meta)}, arrays

    @classmethod
    def unpack(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undo `pack`, refusing parts that do not make a sound model."""
        try:
            steps = arrays["children"]
            forest = cls(
                children=steps + np.arange(len(steps), dtype=np.uint32)[:, None],
                link=header["link"],
                features=tuple(header["features"]),
                classes=tuple(header["classes"]),
                meta=header["meta"],
                **{name: arrays[name] for name in _ARRAYS if name != "children"},
            )
            forest._check()
        except (KeyError, TypeError, ValueError) as error:
            raise InputError("The file is not a roadgraph tree model, or is damaged.") from error
        return forest

    def save(self, path: FilePath) -> None:
        """Write a compressed ``.npz`` of arrays and one JSON header."""
        save_arrays(path, *self.pack())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote. No code in the file can run."""
        return cls.unpack(*load_arrays(path))

    def _check(self) -> None:
        """Make sure that every walk stays inside the arrays and ends, since the kernel does not."""
        count = len(self.children)
        own = np.arange(count)[:, None]
        sound = (
            self.children.shape == (count, 2)
            and self.feature.shape == self.threshold.shape == self.missing_right.shape == (count,)
            and self.value.shape[:-1] == (count,)
            and self.roots.shape == self.output.shape
            and (self.children >= own).all()
            and self.roots[:1].tolist() == [0]
            and ((sizes := np.diff(self.roots, append=count)) > 0).all()
            and (self.children < np.repeat(self.roots + sizes, sizes)[:, None]).all()
            and ((self.feature >= 0) & (self.feature < len(self.features))).all()
            and ((self.output >= 0) & (self.output + self.value.shape[1] <= len(self.baseline))).all()
        )
        if not sound:
            raise ValueError("inconsistent arrays")

    def __repr__(self) -> str:
        return f"<Forest: {len(self.roots)} trees, {len(self.features)} features>"


@cache
def shipped_forest(name: str) -> Forest:
    """Load ``weights/<name>.npz`` from the package, once."""
    return Forest.load(WEIGHTS / f"{name}.npz")


def _bagged_trees(model: Any) -> tuple[Sequence[tuple[Array, ...]], Array, Array]:
    trees = [
        (
            tree.children_left < 0,
            np.column_stack([tree.children_left, tree.children_right]),
            tree.feature,
            tree.threshold,
            tree.missing_go_to_left,
            tree.value.reshape(tree.node_count, -1) / len(model.estimators_),
        )
        for tree in (estimator.tree_ for estimator in model.estimators_)
    ]
    return trees, np.zeros(len(trees), np.int64), np.zeros(trees[0][-1].shape[1])


def _boosted_trees(model: Any) -> tuple[Sequence[tuple[Array, ...]], Array, Array]:
    if model.is_categorical_ is not None:
        raise InputError("Boosted trees with categorical features cannot be stored; encode them as numbers.")
    trees = [
        (
            nodes["is_leaf"] > 0,
            np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64),
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["missing_go_to_left"],
            nodes["value"][:, None],
        )
        for nodes in (tree.nodes for iteration in model._predictors for tree in iteration)
    ]
    return trees, np.arange(len(trees)) % model.n_trees_per_iteration_, model._baseline_prediction.ravel()


@kernel
def _sweep_trees(
    columns: Array,
    scores: Array,
    roots: Array,
    output: Array,
    children: Array,
    feature: Array,
    threshold: Array,
    missing_right: Array,
    value: Array,
) -> None:
    """Try each node on a block of rows at once, which vectorises. Children follow their parents."""
    at = np.empty(_BLOCK, np.uint32)
    for block in range(0, len(scores), _BLOCK):
        count = min(_BLOCK, len(scores) - block)
        for tree in range(len(roots)):
            for row in range(count):
                at[row] = roots[tree]
            for node in range(roots[tree], roots[tree + 1] if tree + 1 < len(roots) else len(children)):
                own, left, right = np.uint32(node), children[node, 0], children[node, 1]
                if left == own:
                    continue
                x, limit, missing = columns[feature[node], block:], threshold[node], missing_right[node]
                for row in range(count):
                    child = right if (x[row] > limit) | ((x[row] != x[row]) & missing) else left
                    here = at[row]
                    at[row] = child if here == own else here
            for column in range(value.shape[1]):
                for row in range(count):
                    scores[block + row, output[tree] + column] += value[at[row], column]


@kernel
def _walk_trees(
    rows: Array,
    scores: Array,
    roots: Array,
    output: Array,
    children: Array,
    feature: Array,
    threshold: Array,
    missing_right: Array,
    value: Array,
) -> None:
    """Walk several rows down a tree side by side without branching, so that their loads overlap."""
    at, row = np.empty(_LANES, np.uint32), np.empty(_LANES, np.uint64)
    for block in range(0, len(rows), _BLOCK):
        stop = min(block + _BLOCK, len(rows))
        for tree in range(len(roots)):
            for first in range(block, stop, _LANES):
                for lane in range(_LANES):
                    at[lane], row[lane] = roots[tree], min(first + lane, stop - 1)
                moving = True
                while moving:
                    moving = False
                    for lane in range(_LANES):
                        node = at[lane]
                        x = rows[row[lane], feature[node]]
                        right = (x > threshold[node]) | ((x != x) & missing_right[node])
                        at[lane] = children[node, np.uint8(right)]
                        moving |= at[lane] != node
                for lane in range(min(_LANES, stop - first)):
                    for column in range(value.shape[1]):
                        scores[first + lane, output[tree] + column] += value[at[lane], column]
