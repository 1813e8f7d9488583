"""The loss and the optimisers that train FORCE-Net."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

__all__ = ["Optimiser", "road_loss"]


def road_loss(
    outputs: tuple[Tensor, Tensor | None], targets: list[Tensor], *, dice: float, centreline: float
) -> Tensor:
    """Add Dice, centreline and orientation terms to the paper's binary cross-entropy.

    The centreline term is the cross-entropy of centreline pixels alone. A gap costs
    little area, but it always costs centreline.
    """
    logits, direction = outputs[0][:, 0], outputs[1]
    road, centre, known, true_direction = targets
    entropy = functional.binary_cross_entropy_with_logits(logits, road, reduction="none")
    loss = (entropy * known * (1 + centreline * centre)).sum() / (known.sum() + 1)
    if dice:
        found = logits.sigmoid() * known
        overlap = (2 * (found * road).sum() + 1) / (found.sum() + (road * known).sum() + 1)
        loss = loss + dice * (1 - overlap)
    if direction is not None:
        weight = true_direction.square().sum(1) * known[:, 2::4, 2::4]
        error = (direction - true_direction).square().sum(1)
        loss = loss + 0.1 * (error * weight).sum() / (weight.sum() + 1)
    return loss


class Optimiser:
    """Adam for every weight or, with `muon`, Muon for the convolutions' kernels.

    Muon makes each kernel's update orthogonal, which learns more in a short run.
    """

    def __init__(self, network: nn.Module, *, muon: bool, weight_decay: float) -> None:
        self._weights = list(network.parameters())
        self._kernels = [w for w in self._weights if muon and w.ndim == 4 and len(w) > 2]
        # Muon takes matrices. These share their memory with the channels-last kernels.
        self._matrices = [w.detach().permute(0, 2, 3, 1).view(len(w), -1) for w in self._kernels]
        taken = {id(kernel) for kernel in self._kernels}
        rest = [w for w in self._weights if id(w) not in taken]
        self._parts: list[torch.optim.Optimizer] = [torch.optim.Adam(rest, fused=True)]
        if muon:
            self._parts.append(
                torch.optim.Muon(
                    self._matrices,
                    weight_decay=weight_decay,
                    momentum=0.9,
                    adjust_lr_fn="match_rms_adamw",
                )
            )

    def step(self, rate: float) -> None:
        """Move the weights against their gradients, and clear those."""
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for part in self._parts:
            part.param_groups[0]["lr"] = rate
            part.step()
        for weight in self._weights:
            weight.grad = None

    def state(self) -> dict[str, Tensor]:
        """Return the momenta, named so that they can be stored beside the weights."""
        return {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self._parts)
            for index, values in part.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        """Continue from what `state` returned."""
        saved: list[dict[str, Any]] = [part.state_dict() for part in self._parts]
        for key, value in state.items():
            number, index, name = key.split(".")
            saved[int(number)]["state"].setdefault(int(index), {})[name] = value
        for part, values in zip(self._parts, saved, strict=True):
            part.load_state_dict(values)
        # A fused step needs each momentum laid out in memory as its weight is.
        for weight, values in self._parts[0].state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                values[name] = torch.empty_like(weight).copy_(values[name])
