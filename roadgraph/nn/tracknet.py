"""Training of the network in `roadgraph.tracks.network`, which runs without torch once trained."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.nn import functional

from roadgraph.core.arrays import Array
from roadgraph.tracks import cells, network

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    Patch = tuple[Array, Array, Array]

_BATCH_CELLS = 12_288
_ROUND = 256


def _gather(x: torch.Tensor, table: Array) -> torch.Tensor:
    padded = functional.pad(x, (0, 0, 1, 0))
    return padded.index_select(0, torch.from_numpy(table.ravel() + 1)).view(len(table), -1)


class _Convolve(torch.autograd.Function):
    """A 3 x 3 convolution. Neighbourhood is mutual, so its gradient gathers too, and never scatters."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: torch.Tensor, table: Any) -> torch.Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.table = table
        return _gather(x, table) @ matrix

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        x, matrix = ctx.saved_tensors
        width = x.shape[1]
        around = _gather(gradient, ctx.table)
        mirrored = matrix.view(9, width, width).flip(0).transpose(1, 2).reshape(-1, width)
        of_matrix = (around.T @ x).view(9, width, width).flip(0).transpose(1, 2)
        return around @ mirrored, of_matrix.reshape(-1, width), None


def logits(weights: Mapping[str, torch.Tensor], keys: Array, features: torch.Tensor) -> torch.Tensor:
    """Run the network with gradients, in the precision of `features`."""

    def layer(name: str, x: torch.Tensor, table: Array | None) -> torch.Tensor:
        matrix, bias = weights[name].to(x.dtype), weights[f"{name}_bias"].to(x.dtype)
        if table is None:
            return torch.addmm(bias, x, matrix)
        if table.shape[1] == 9:
            return x + (_Convolve.apply(x, matrix, table) + bias).relu()  # type: ignore[no-any-return,no-untyped-call]
        return torch.addmm(bias, _gather(x, table), matrix).relu()

    levels = [
        network.Level(_padded(level.around, -1), _padded(level.children, -1), _padded(level.slot, 0))
        for level in network.pyramid(keys)
    ]
    features = functional.pad(features, (0, 0, 0, -len(keys) % _ROUND))
    return network.forward(features, levels, layer)[: len(keys)]  # type: ignore[no-any-return]


def _padded(table: Array, value: int) -> Array:
    """Add rows that nothing refers to, since torch prepares and keeps a routine for each new shape."""
    return np.concatenate([table, np.full((-len(table) % _ROUND, *table.shape[1:]), value, table.dtype)])


def fit(
    patches: Sequence[Patch],
    *,
    steps: int,
    seed: int = 0,
    report: Callable[[int, float], None] | None = None,
) -> dict[str, Array]:
    """Train on patches of keys, features and targets (0 to 255), and return the weights."""
    rng = np.random.default_rng(seed)
    weights = {
        name: torch.tensor(value, dtype=torch.float32, requires_grad=True)
        for name, value in _initial(rng).items()
    }
    hidden = [name for name in network.layer_shapes() if name != "head"]
    optimisers = [
        torch.optim.Muon([weights[name] for name in hidden], lr=0.008, weight_decay=0.02),
        torch.optim.Adam([w for name, w in weights.items() if name not in hidden], lr=0.003),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda i: min((i + 1) / 30, 1, 1.4 * (1 - i / steps)))
        for o in optimisers
    ]
    for step in range(steps):
        keys, features, targets = _batch(patches, rng)
        found = logits(weights, keys, torch.from_numpy(features).bfloat16()).float()
        loss = functional.binary_cross_entropy_with_logits(found, torch.from_numpy(targets) / 255)
        loss.backward()  # type: ignore[no-untyped-call]
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        if report:
            report(step, loss.item())
    return {name: value.detach().numpy() for name, value in weights.items()}


def _initial(rng: np.random.Generator) -> dict[str, Array]:
    weights = {}
    for name, (inputs, outputs) in network.layer_shapes().items():
        weights[name] = rng.normal(0, 0.6 / np.sqrt(inputs), (inputs, outputs))
        weights[f"{name}_bias"] = np.full(outputs, -1.5 if name == "head" else 0.0)
    return weights


def _batch(patches: Sequence[Patch], rng: np.random.Generator) -> Patch:
    """Stack patches down one grid, too far apart to see each other."""
    chosen: list[Patch] = []
    count = 0
    while count < _BATCH_CELLS:
        keys, features, targets = patches[int(rng.integers(len(patches)))]
        chosen.append((keys + 2 * network.PATCH_CELLS * cells.ROW * len(chosen), features, targets))
        count += len(keys)
    keys, features, targets = (np.concatenate(part)[:_BATCH_CELLS] for part in zip(*chosen, strict=True))
    return keys, features, targets
