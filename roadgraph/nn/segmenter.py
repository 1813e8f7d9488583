"""A trained FORCE-Net, and the file that holds it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import FilePath, atomic, existing
from roadgraph.nn.forcenet import Architecture, ForceNet

__all__ = ["Segmenter", "load_segmenter"]

SHIPPED = Path(__file__).parents[1] / "models" / "weights" / "forcenet.safetensors"
_KIND = "roadgraph.forcenet"
_VERSION = 1


@dataclass(frozen=True, eq=False)
class Segmenter:
    """A trained network, with what one must know to use it.

    Attributes
    ----------
    network
        The FORCE-Net. Road is where its probability is above one half.
    resolution_m
        The ground size of the pixels that it was trained on.
    measures_width
        Whether its labels covered the road surface, rather than being lines of one width.
    card
        How it was trained and how it scored.
    """

    network: ForceNet = field(repr=False)
    resolution_m: float
    measures_width: bool
    card: dict[str, Any] = field(default_factory=dict, repr=False)

    def save(self, path: FilePath) -> None:
        """Write a safetensors file, with the kernels as 16-bit floats."""
        with atomic(path) as draft:
            draft.write_bytes(self._to_bytes())

    def _to_bytes(self) -> bytes:
        tensors = {
            name: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous()
            for name, tensor in self.network.state_dict().items()
        }
        notes = {
            "version": _VERSION,
            "architecture": asdict(self.network.architecture),
            "resolution_m": self.resolution_m,
            "measures_width": self.measures_width,
            "card": self.card,
        }
        return save(tensors, {_KIND: json.dumps(notes)})

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes when the model does."""
        return hashlib.sha256(self._to_bytes()).hexdigest()


def load_segmenter(model: FilePath | Segmenter | None = None) -> Segmenter:
    """Read a model that `train` wrote or, by default, the shipped one. No code is run.

    Examples
    --------
    >>> load_segmenter()
    Segmenter(resolution_m=1.0, measures_width=False)
    """
    if isinstance(model, Segmenter):
        return model
    path = existing(SHIPPED if model is None else model).resolve()
    status = path.stat()
    return _read(path, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=2)
def _read(path: Path, _stamp: tuple[int, ...]) -> Segmenter:
    try:
        with safe_open(path, "pt") as file:
            notes = json.loads((file.metadata() or {})[_KIND])
            if notes["version"] > _VERSION:
                raise InputError(f"{path} was saved by a newer roadgraph; upgrade to use it.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        sizes = notes["architecture"]
        sizes |= {name: tuple(sizes[name]) for name in ("depths", "decoder")}
        require_positive(resolution_m=notes["resolution_m"])
        with torch.device("meta"):
            network = ForceNet(Architecture(**sizes))
        weights = {k: v.float() if v.is_floating_point() else v for k, v in tensors.items()}
        network.load_state_dict(weights, assign=True)
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise InputError(f"{path} is damaged: some of its weights are not finite numbers.")
        return Segmenter(network.eval(), notes["resolution_m"], notes["measures_width"], notes["card"])
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a FORCE-Net model; give a .safetensors file from `roadgraph train`."
        ) from error
