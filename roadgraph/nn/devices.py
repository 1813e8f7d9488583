"""Where a network runs, and at what precision."""

import copy
from contextlib import AbstractContextManager
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from roadgraph.core.errors import InputError

__all__ = ["choose_device", "for_inference", "mixed_precision", "one_thread"]


def choose_device(device: str = "auto") -> torch.device:
    """Return the named device; ``"auto"`` is CUDA where there is one, and else the CPU.

    Examples
    --------
    >>> choose_device("cpu").type
    'cpu'
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise InputError(f"Unknown device {device!r}; use 'auto', 'cpu' or 'cuda'.") from error
    if chosen.type == "cpu":
        return chosen
    # Cards are counted even where the driver is too old to run them.
    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if chosen.type != "cuda" or (chosen.index or 0) >= usable:
        raise InputError(f"Device {device!r} is not available here; use 'auto' or 'cpu'.")
    return chosen


def mixed_precision(device: torch.device) -> torch.autocast:
    """Compute in bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16 if native else None, enabled=native)


def one_thread() -> AbstractContextManager[object]:
    """Hold torch to one thread inside the block. Unlike ``torch.set_num_threads``, it touches no other."""
    torch.get_num_threads()  # A thread's first call resets its limit.
    limit: AbstractContextManager[object] = _openmp().limit(limits=1)
    return limit


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def for_inference(network: nn.Module, device: torch.device) -> nn.Module:
    """Copy a network to a device, channels last, with each batch norm folded into the layer before it."""
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        for (first, convolution), (second, norm) in pairwise(list(module.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, first, fuse_conv_bn_eval(convolution, norm))
                setattr(module, second, nn.Identity())
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.requires_grad_(False)
