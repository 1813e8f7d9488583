"""The GNN head at work: GraphSAGE over segments, in NumPy. `roadgraph.nn.GnnHead` trains it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.jit import kernel
from roadgraph.core.workers import spread
from roadgraph.descriptors.context import Context
from roadgraph.grading.heads import OVERSAMPLING
from roadgraph.grading.softmax import softmax

#: The columns of `neighbours` that each kind of message comes from: along, across and beside the road.
RELATIONS = (slice(0, 4), slice(4, 6), slice(6, 7))
LAYERS = 2
#: Rows go through a layer this many at a time, which keeps them in the processor's cache.
_BLOCK = 2048
#: Abramowitz and Stegun's formula 7.1.28 for erf, good to 3e-7. Unlike `math.erf` it runs in vector units.
_ERF = (0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784, 1.0)


def neighbours(context: Context) -> Array:
    """List whom each segment hears from; where there is nobody, itself.

    The columns are the segments 2 and 8 steps along its route each way, the busiest side road at each
    end, and its parallel carriageway.
    """
    network, walks = context.network, np.arange(2 * len(context.network))
    step = context.route[walks ^ 1]
    jumps = [np.where(step >= 0, step, walks)]
    for _ in range(3):
        jumps.append(jumps[-1][jumps[-1]])
    turns, traffic = network.turns, context.table["road_betweenness_4km"].to_numpy()
    side = network.best_turn(traffic[turns.target >> 1] * (turns.target != network.partner[turns.source]))
    twin, beside = np.arange(len(network)), context.beside.twin >= 0
    order = np.argsort(traffic[context.beside.twin[beside]], kind="stable")
    twin[network.samples.segment[beside][order]] = context.beside.twin[beside][order]
    by_end = (jumps[1], jumps[3], np.where(side >= 0, side, walks))
    return np.column_stack([*((ends >> 1).reshape(-1, 2) for ends in by_end), twin])


def standardise(rows: Array, scaling: Array) -> Array:
    """Scale descriptors, given each one's typical size, and the mean and deviation of asinh(value / size)."""
    size, mean, deviation = scaling
    scaled: Array = ((np.arcsinh(rows / size) - mean) / deviation).clip(-5, 5)
    np.copyto(scaled, 0, where=np.isnan(scaled))
    return scaled


@dataclass(frozen=True, eq=False)
class SageHead:
    """A trained GNN as plain arrays, so that its grades do not depend on whether torch is installed."""

    kind: ClassVar[str] = "gnn"
    features: tuple[str, ...]
    #: The ``scaling`` for `standardise`, and the torch network's parameters by name.
    weights: Mapping[str, Array]

    def predict(self, context: Context) -> Array:
        """Give each segment's probabilities."""
        return self._forward(context.table, neighbours(context))

    def predict_alone(self, table: pd.DataFrame) -> Array:
        """Give the probabilities of segments whose neighbours are all like themselves."""
        return self._forward(table, np.repeat(np.arange(len(table))[:, None], RELATIONS[-1].stop, axis=1))

    def _forward(self, table: pd.DataFrame, heard: Array) -> Array:
        if absent := [name for name in self.features if name not in table]:
            raise InputError(f"The grader reads the descriptor {absent[0]}, which this roadgraph lacks.")
        rows, weights = table[list(self.features)].to_numpy(np.float32), self.weights
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK)]

        def linear(name: str, values: Array) -> Array:
            matrix = np.ascontiguousarray(weights[f"{name}.weight"].T)
            return np.asarray(_product(values, matrix) + weights.get(f"{name}.bias", 0))

        def embed(block: slice) -> Array:
            return _gelu(
                linear("embed.1", np.ascontiguousarray(standardise(rows[block], weights["scaling"])))
            )

        def listen(state: Array, first: int, block: slice) -> Array:
            messages = linear(f"layers.{first}.lin_r", state[block])
            for k, part in enumerate(RELATIONS, first):
                messages += linear(f"layers.{k}.lin_l", state.take(heard[block, part].T, axis=0).mean(axis=0))
            return np.asarray(state[block] + _gelu(messages))

        state = np.concatenate(spread(embed, blocks))
        *earlier, last = range(0, LAYERS * len(RELATIONS), len(RELATIONS))
        for first in earlier:
            state = np.concatenate(spread(partial(listen, state, first), blocks))
        scores = spread(lambda block: linear("output", listen(state, last, block)), blocks)
        return softmax(np.concatenate(scores) - np.log(OVERSAMPLING))

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the model as a JSON header and named arrays."""
        return {"features": self.features}, dict(self.weights)

    @classmethod
    def unpack(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undo `pack`."""
        head = cls(
            tuple(header["features"]), {name: part.astype(np.float32) for name, part in arrays.items()}
        )
        # These fail unless the arrays fit together.
        arrays["scaling"].reshape(3, len(head.features))
        head.predict_alone(pd.DataFrame(0.0, [0], head.features))
        return head


@kernel
def _product(values: Array, matrix: Array) -> Array:
    """Multiply matrices without BLAS, whose own threads stall ours and vary the last bits."""
    if values.shape[1] != len(matrix):
        raise ValueError("the matrices do not fit together")
    result, whole = np.zeros((len(values), matrix.shape[1]), np.float32), len(matrix) // 4 * 4
    for row in range(len(values)):
        for k in range(0, whole, 4):
            a, b, c, d = values[row, k], values[row, k + 1], values[row, k + 2], values[row, k + 3]
            for j in range(matrix.shape[1]):
                result[row, j] += (a * matrix[k, j] + b * matrix[k + 1, j]) + (
                    c * matrix[k + 2, j] + d * matrix[k + 3, j]
                )
        for k in range(whole, len(matrix)):
            for j in range(matrix.shape[1]):
                result[row, j] += values[row, k] * matrix[k, j]
    return result


@kernel
def _gelu(values: Array) -> Array:
    result = np.empty(values.shape, np.float32)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            x, series = values[row, column], 0.0
            for term in _ERF:
                series = series * abs(x) * 0.5**0.5 + term
            result[row, column] = max(x, 0) - abs(x) / (2 * series**16)
    return result
