"""Where a network runs, and at what precision."""

import torch

from roadgraph.core.errors import InputError

__all__ = ["choose_device", "mixed_precision"]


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
    if chosen.type != "cuda" or (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"Device {device!r} is not available here; use 'auto' or 'cpu'.")
    return chosen


def mixed_precision(device: torch.device) -> torch.autocast:
    """Compute in bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16 if native else None, enabled=native)
