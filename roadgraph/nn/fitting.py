"""The training loop of FORCE-Net: schedules, weight averaging, validation, checkpoints."""

import copy
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import atomic
from roadgraph.nn.augment import Augmentation, Sample, random_crop
from roadgraph.nn.devices import mixed_precision
from roadgraph.nn.forcenet import ForceNet
from roadgraph.nn.optimise import Optimiser, road_loss

__all__ = ["SETTINGS", "THRESHOLDS", "Settings", "Trainer", "pixel_scores"]

THRESHOLDS = np.arange(4, 17) / 20
#: More than fits on any one card.
MAX_BATCH_PIXELS = 2**27
_VALIDATIONS = 20
#: Checks during a run use about this much of the held-out data.
_CHECKED_PIXELS = 5_000_000
_CHECKPOINT_SECONDS = 60
_WARM_UP_STEPS = 20
# Section 5.1: after 3 epochs without a lower loss divide the rate by 5; stop below 5e-7.
_PATIENCE, _DECAY, _LOWEST_RATE = 3, 5, 5e-7


@dataclass(frozen=True)
class Settings:
    """How a network is trained.

    Parameters
    ----------
    steps, minutes
        Training ends when either is spent, and the schedule is fitted to them. Only
        a run limited by `steps` alone is repeatable from its seed.
    batch, crop
        Crops in a step, and their side in pixels.
    rate, weight_decay, muon
        The highest learning rate; whether kernels are trained by Muon, and their decay.
    schedule
        ``"anneal"`` falls in a line to zero, and ends on larger crops; ``"plateau"``
        is the paper's rule.
    dice, centreline
        Weights of the loss terms that are added to binary cross-entropy.
    average
        Whether the result is a running average of the weights.
    augmentation
        How far crops are distorted.
    taper
        The share of crops that are still strongly recoloured or blurred in the last fifth of an
        annealed run. Less than 1 fits the training imagery more closely.
    seed
        Seed of the first weights and of every crop.
    """

    steps: int | None = None
    minutes: float | None = None
    batch: int = 8
    crop: int = 256
    rate: float = 8e-4
    weight_decay: float = 0.05
    muon: bool = True
    schedule: Literal["anneal", "plateau"] = "anneal"
    dice: float = 0.5
    centreline: float = 1.0
    average: bool = True
    augmentation: Augmentation = field(default_factory=Augmentation)
    taper: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(steps=self.steps, minutes=self.minutes, batch=self.batch, rate=self.rate)
        if self.schedule not in ("anneal", "plateau"):
            raise InputError(f"schedule must be 'anneal' or 'plateau', not {self.schedule!r}.")
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # The model's card is JSON, and is written only at the end.
                object.__setattr__(self, name, value.item())
        if self.batch * self.crop**2 > MAX_BATCH_PIXELS:
            raise InputError(f"A batch holds at most {MAX_BATCH_PIXELS:,} pixels; lower batch or crop.")
        if self.crop < 64 or self.crop % 32 or self.seed < 0:
            raise InputError("crop must be a multiple of 32 from 64 up, and seed must not be negative.")


SETTINGS = {
    "compact": Settings(),
    "paper": Settings(
        batch=2,
        crop=1024,
        rate=2e-4,
        muon=False,
        schedule="plateau",
        dice=0,
        centreline=0,
        average=False,
        augmentation=Augmentation(zoom=1.1, sensor=0, occlusion=0),
    ),
}


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    pixels: int = 0
    epoch_loss: float = 0.0
    lowest_loss: float = math.inf
    stale_epochs: int = 0
    decays: int = 0
    history: list[dict[str, float]] = field(default_factory=list)


def pixel_scores(network: ForceNet, samples: Sequence[Sample], device: torch.device) -> dict[str, Array]:
    """Return precision, recall, IoU and F1 over all known pixels, at each of `THRESHOLDS`."""
    counts = np.zeros((2, len(THRESHOLDS) + 1))
    stride = network.architecture.stride
    network.eval()
    for sample in samples:
        height, width = sample.image.shape[:2]
        image = torch.tensor(sample.image, device=device)[None].permute(0, 3, 1, 2) / 255
        image = functional.pad(image, (0, -width % stride, 0, -height % stride), mode="replicate")
        with torch.no_grad(), mixed_precision(device):
            found = network(image)[0, 0, :height, :width].sigmoid().cpu().numpy()
        for row, chosen in enumerate((sample.road, ~sample.road)):
            counts[row] += np.histogram(found[chosen & sample.known], [0, *THRESHOLDS, 1])[0]
    right, wrong = counts[:, ::-1].cumsum(1)[:, -2::-1]
    road = max(counts[0].sum(), 1)
    return {
        "precision": right / np.maximum(right + wrong, 1),
        "recall": right / road,
        "iou": right / (road + wrong),
        "f1": 2 * right / (road + right + wrong),
    }


class Trainer:
    """A network, its optimiser and its place in the schedule."""

    def __init__(self, network: ForceNet, settings: Settings, device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.result: ForceNet = copy.deepcopy(self.network) if settings.average else self.network
        self.settings, self.device = settings, device
        self.optimiser = Optimiser(network, muon=settings.muon, weight_decay=settings.weight_decay)
        self.position = Position()

    @property
    def spent(self) -> float:
        """The share of the run that is over."""
        settings, position = self.settings, self.position
        shares = [position.step / (settings.steps or math.inf)]
        shares.append(position.seconds / (60 * (settings.minutes or math.inf)))
        if settings.schedule == "plateau":
            needed = math.floor(math.log(settings.rate / _LOWEST_RATE, _DECAY)) + 1
            shares.append(position.decays / max(needed, 1))
        return min(max(shares), 1.0)

    @property
    def rate(self) -> float:
        """The learning rate of the next step."""
        if self.settings.schedule == "plateau":
            return self.settings.rate * math.pow(_DECAY, -self.position.decays)
        warm = (self.position.step + 1) / _WARM_UP_STEPS
        return self.settings.rate * min(warm, 1, 1.25 * (1 - self.spent))

    def run(
        self,
        samples: Sequence[Sample],
        held_out: Sequence[Sample],
        *,
        line_width: float | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> Iterator[float]:
        """Train to the end of the schedule, yielding the share that is done after each step."""
        known, road = np.array([(s.known.sum(), (s.road & s.known).sum()) for s in samples]).T
        # Half of the crops are placed by area and half by road, so that towns are seen more.
        chances = (known / known.sum() + road / road.sum()) / 2
        settings, position = self.settings, self.position
        epoch = math.ceil(known.sum() / (settings.batch * settings.crop**2))
        checked = held_out[:: math.ceil(sum(s.known.size for s in held_out) / _CHECKED_PIXELS) or 1]
        # Checks are far enough apart to take under a tenth of the time.
        pause = 4 * sum(s.known.size for s in checked) / (settings.batch * settings.crop**2)
        clock = saved = time.monotonic()
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._batch, samples, chances, line_width, position.step)
            while (before := self.spent) < 1:
                batch = coming.result()
                coming = reader.submit(self._batch, samples, chances, line_width, position.step + 1)
                self._follow_plateau(self._step(batch), epoch)
                now = time.monotonic()
                position.seconds, clock = position.seconds + now - clock, now
                due = int(self.spent * _VALIDATIONS) > int(before * _VALIDATIONS)
                last = position.history[-1]["step"] if position.history else 0
                if checked and due and position.step - last >= pause:
                    iou = pixel_scores(self.result, checked, self.device)["iou"].max()
                    position.history.append({"step": position.step, "iou": round(float(iou), 4)})
                if now - saved > _CHECKPOINT_SECONDS:
                    checkpoint()
                    saved = now
                yield self.spent

    def _batch(
        self,
        samples: Sequence[Sample],
        chances: Array,
        line_width: float | None,
        step: int,
    ) -> list[Tensor]:
        settings = self.settings
        rng = np.random.default_rng([settings.seed, step])
        count, size = settings.batch, settings.crop
        late = max(step / (settings.steps or math.inf), self.spent if settings.minutes else 0)
        ending = settings.schedule == "anneal" and late > 0.8
        if ending and step % 2:
            # Strip pooling and the FFT see a whole tile, and tiles in use are larger than crops.
            count, size = math.ceil(count / 2), size * 3 // 64 * 32
        mild = replace(settings.augmentation, colour=settings.augmentation.colour / 3, sensor=0)
        tapered = np.random.default_rng([settings.seed, step, 1]).random(count) >= settings.taper
        crops = [
            random_crop(
                samples[index], size, mild if ending and calm else settings.augmentation, rng, line_width
            )
            for index, calm in zip(rng.choice(len(samples), count, p=chances), tapered, strict=True)
        ]
        return [torch.from_numpy(np.stack(arrays)) for arrays in zip(*crops, strict=True)]

    def _step(self, batch: list[Tensor]) -> float:
        images, *targets = (tensor.to(self.device, non_blocking=True) for tensor in batch)
        self.network.train()
        with mixed_precision(self.device):
            outputs = self.network.heads(images.permute(0, 3, 1, 2) / 255)
        settings = self.settings
        loss = road_loss(outputs, targets, dice=settings.dice, centreline=settings.centreline)
        if not math.isfinite(value := loss.item()):
            raise InputError("Training diverged; lower the learning rate.")
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimiser.step(self.rate)
        self.position.step += 1
        self.position.pixels += targets[0].numel()
        if settings.average:
            # The average reaches back over about a twenty-fifth of the run so far.
            share = min(25 / self.position.step, 1)
            pairs = zip(self.result.state_dict().values(), self.network.state_dict().values(), strict=True)
            for mean, latest in pairs:
                if mean.is_floating_point():
                    mean.lerp_(latest, share)
        return value

    def _follow_plateau(self, loss: float, epoch: int) -> None:
        position = self.position
        position.epoch_loss += loss
        if position.step % epoch:
            return
        improved = position.epoch_loss < position.lowest_loss
        position.stale_epochs = 0 if improved else position.stale_epochs + 1
        position.lowest_loss = min(position.lowest_loss, position.epoch_loss)
        position.epoch_loss = 0.0
        if position.stale_epochs == _PATIENCE:
            position.decays, position.stale_epochs = position.decays + 1, 0

    def save(self, path: Path, run: str) -> None:
        """Write a checkpoint. `run` identifies the data and settings."""
        parts = {
            "network": self.network.state_dict(),
            "result": self.result.state_dict(),
            "optimiser": self.optimiser.state(),
        }
        tensors = {
            f"{part}/{name}": tensor.to("cpu", copy=True).contiguous()
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        with atomic(path) as partial:
            notes = {"run": run, "position": json.dumps(asdict(self.position))}
            partial.write_bytes(save(tensors, notes))

    def restore(self, path: Path, run: str) -> None:
        """Continue from a checkpoint of the same data and settings."""
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "result": {}, "optimiser": {}}
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            if notes.get("run") != run:
                raise InputError(
                    f"{path} is from a run with other data or settings. "
                    "Repeat that run's command, or delete the checkpoint to start again."
                )
            for key in file.keys():  # noqa: SIM118
                part, name = key.split("/")
                parts[part][name] = file.get_tensor(key)
        self.network.load_state_dict(parts["network"])
        self.result.load_state_dict(parts["result"])
        self.optimiser.restore(parts["optimiser"])
        self.position = Position(**json.loads(notes["position"]))
