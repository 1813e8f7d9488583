"""The GNN head at work: GraphSAGE over segments, in NumPy. `roadgraph.nn.GnnHead` trains it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.jit import kernel
from roadgraph.descriptors.context import Context
from roadgraph.grading.heads import OVERSAMPLING
from roadgraph.grading.softmax import softmax

#: The columns of `neighbours` that each kind of message comes from: along, across and beside the road.
RELATIONS = (slice(0, 4), slice(4, 6), slice(6, 7))
LAYERS = 2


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
    scaled: Array = np.nan_to_num((np.arcsinh(rows / size) - mean) / deviation).clip(-5, 5)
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
        def linear(name: str, values: Array) -> Array:
            return np.asarray(values @ self.weights[f"{name}.weight"].T + self.weights.get(f"{name}.bias", 0))

        rows = standardise(table[list(self.features)].to_numpy(np.float32), self.weights["scaling"])
        state = _gelu(linear("embed.1", rows))
        for first in range(0, LAYERS * len(RELATIONS), len(RELATIONS)):
            messages = linear(f"layers.{first}.lin_r", state)
            for k, part in enumerate(RELATIONS, first):
                messages += linear(f"layers.{k}.lin_l", state[heard[:, part].T].mean(axis=0))
            state += _gelu(messages)
        return softmax(linear("output", state) - np.log(OVERSAMPLING))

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
def _gelu(values: Array) -> Array:
    result = np.empty(values.shape, np.float32)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            x = values[row, column]
            result[row, column] = x * (1 + math.erf(x / math.sqrt(2))) / 2
    return result
