"""Train or fine-tune FORCE-Net on labelled imagery, and describe the result in a model card."""

import copy
import dataclasses
import hashlib
import inspect
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from roadgraph.core.errors import InputError, warn
from roadgraph.core.files import FilePath, atomic, check_output
from roadgraph.core.progress import report
from roadgraph.nn.devices import choose_device
from roadgraph.nn.fitting import SETTINGS, THRESHOLDS, Settings, Trainer, pixel_scores
from roadgraph.nn.forcenet import ARCHITECTURES, Architecture, ForceNet
from roadgraph.nn.labels import TrainingSet, read_training_set
from roadgraph.nn.pretrained import download
from roadgraph.nn.segmenter import Segmenter, load_segmenter
from roadgraph.raster.imagery import open_image

__all__ = ["train"]

DEFAULT_MINUTES = 10
#: By default a run also ends after covering its data this often, before it learns a small set by heart.
DEFAULT_PASSES = 60
#: A trained network is tuned at this share of the preset's learning rate.
_TUNING_RATE = 0.5
_SETTING_NAMES = {field.name for field in dataclasses.fields(Settings)}
_DATA_NAMES = {*inspect.signature(read_training_set).parameters, *inspect.signature(open_image).parameters}
_HALF = THRESHOLDS.tolist().index(0.5)


def train(
    data: Any,
    output: FilePath | None = None,
    *,
    preset: str = "compact",
    start: FilePath | Segmenter | None = None,
    architecture: Architecture | None = None,
    device: str = "auto",
    **options: Any,
) -> Segmenter:
    """Fine-tune FORCE-Net on your imagery, or train a new one.

    Parameters
    ----------
    data
        A folder of images and masks, or one image with ``labels=``; see `read_training_set`. Or what
        that function returned.
    output
        The ``.safetensors`` file to write, with its card beside it as ``.card.md``. While training, a
        checkpoint lies there too, and the same call continues from it after an interruption.
    preset
        ``"compact"``, or ``"paper"`` for the published sizes, loss, schedule and augmentation.
    start
        ``"shipped"``, a model file or a `Segmenter` to fine-tune; ``"imagenet"`` for a new network
        with a pretrained encoder, which is downloaded; ``"scratch"`` for random weights. By default
        the shipped model if it has the right architecture, and else ``"scratch"``.
    architecture
        Other sizes than the preset's, or blocks switched off.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    **options
        Fields of `Settings`, such as ``minutes``, ``steps`` and ``seed``; and options
        of `read_training_set`, such as ``labels``, ``labelled_area`` and ``resolution_m``. By default
        a run ends after 10 minutes or 60 passes over the data.

    Returns
    -------
    Segmenter
        For ``model=``. Its ``card`` has the scores on the held-out data, before and after.

    Examples
    --------
    >>> photo, road = np.full((128, 128, 3), 80, np.uint8), np.zeros((128, 128), bool)
    >>> photo[60:67], road[60:67] = 170, True
    >>> train(photo, labels=road, resolution_m=1, steps=2, batch=2, crop=64).card["steps"]
    2
    """
    if preset not in SETTINGS:
        raise InputError(f"Unknown preset {preset!r}; choose from {', '.join(SETTINGS)}.")
    options = {name: value for name, value in options.items() if value is not None}
    changes = {name: options.pop(name) for name in _SETTING_NAMES & set(options)}
    if unknown := set(options) - _DATA_NAMES:
        raise InputError(f"{min(unknown)} is neither a training setting nor an option for reading the data.")
    if start is None:
        start = "shipped" if preset == "compact" and architecture is None else "scratch"
    if output is not None:
        output = _checked_output(output, None if start in ("shipped", "imagenet", "scratch") else start)
    base = None if start in ("imagenet", "scratch") else load_segmenter(None if start == "shipped" else start)
    if architecture is None:
        architecture = base.network.architecture if base and preset == "compact" else ARCHITECTURES[preset]
    if base and base.network.architecture != architecture:
        raise InputError("The model to start from has another architecture; start from imagenet or scratch.")
    settings, chosen = _settings(preset, changes, tuning=base is not None), choose_device(device)

    if isinstance(data, TrainingSet) and options:
        raise InputError(f"{next(iter(options))} is not a training setting, and the data is already read.")
    if not isinstance(data, TrainingSet):
        data = read_training_set(data, **({"pixel_m": base.resolution_m} if base else {}) | options)
    side = max(max(sample.known.shape) for sample in data.samples)
    if "crop" not in changes and side < settings.crop:  # A larger crop would only repeat the tile.
        settings = dataclasses.replace(settings, crop=max(math.ceil(side / 32) * 32, 64))
    if settings.schedule == "anneal" and not {"steps", "minutes"} & set(changes):
        pixels = DEFAULT_PASSES * data.area_km2(data.samples) * 1e6 / data.pixel_m**2
        steps = math.ceil(pixels / (settings.batch * settings.crop**2))
        settings = dataclasses.replace(settings, steps=steps, minutes=DEFAULT_MINUTES)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        network = copy.deepcopy(base.network) if base else ForceNet(architecture)
    if start == "imagenet":
        _load_imagenet(network)
    origin = start if start in ("shipped", "imagenet", "scratch") else "another model"
    trainer = Trainer(network, settings, chosen)
    card = {"start": origin, "before": _scores(trainer, data, _HALF) if base else None}

    checkpoint = None if output is None else output.with_suffix(".checkpoint")
    run = repr((data.digest, data.pixel_m, architecture, settings, base.fingerprint if base else origin))
    _run(trainer, data, checkpoint, hashlib.sha256(run.encode()).hexdigest())
    model = finish(trainer, data, card)
    if output is not None and checkpoint is not None:
        model.save(output)
        with atomic(output.with_suffix(".card.md")) as draft:
            draft.write_text(card_text(model), encoding="utf-8")
        checkpoint.unlink(missing_ok=True)
    return model


def _checked_output(output: FilePath, start: object) -> Path:
    check_output(output, start)
    path = Path(output).expanduser()
    if path.suffix != ".safetensors" or path.is_dir():
        raise InputError(f"A model is written as one file whose name ends in .safetensors, not as {output}.")
    return path


def _settings(preset: str, changes: dict[str, Any], *, tuning: bool) -> Settings:
    settings = SETTINGS[preset]
    if tuning:
        changes.setdefault("rate", settings.rate * _TUNING_RATE)
    return dataclasses.replace(settings, **changes)


def _load_imagenet(network: ForceNet) -> None:
    """Start the encoder from the smallest published ResNet that contains it."""
    name = f"timm/resnet{18 if max(network.architecture.depths) <= 2 else 34}.tv_in1k"
    weights = load_file(download(name, ["model.safetensors"]) / "model.safetensors")
    if network.encoder.load_state_dict(weights, strict=False).missing_keys:
        raise InputError("No published ResNet is as deep as this encoder; start from scratch.")


def _run(trainer: Trainer, data: TrainingSet, checkpoint: Path | None, run: str) -> None:
    if checkpoint is not None and checkpoint.exists():
        try:
            trainer.restore(checkpoint, run)
        except SafetensorError as error:
            raise InputError(f"{checkpoint} is damaged; delete it to start again.") from error

    def save() -> None:
        if checkpoint is not None:
            trainer.save(checkpoint, run)

    for share in trainer.run(data.samples, data.held_out, line_width=data.line_width, checkpoint=save):
        history = trainer.position.history
        score = f" (held-out IoU {history[-1]['iou']:.3f})" if history else ""
        report(f"Training{score}", int(1000 * share), 1000)


def _scores(trainer: Trainer, data: TrainingSet, level: int | None = None) -> dict[str, float] | None:
    """Score the held-out data at one of the thresholds; by default at the best."""
    if not data.held_out:
        return None
    scores = {"threshold": THRESHOLDS, **pixel_scores(trainer.result, data.held_out, trainer.device)}
    if level is None:
        # IoU is flat near its peak, and of thresholds that tie the lowest leaves the fewest gaps.
        level = int(np.argmax(scores["iou"] >= scores["iou"].max() - 0.002)) if scores["iou"].any() else _HALF
    return {name: round(float(values[level]), 4) for name, values in scores.items()}


def finish(trainer: Trainer, data: TrainingSet, card: dict[str, Any]) -> Segmenter:
    """Shift the output so that one half is the best threshold on the held-out data, and fill in the card."""
    after = _scores(trainer, data, _HALF if trainer.settings.schedule == "plateau" else None)
    network = copy.deepcopy(trainer.result).cpu().eval()
    with torch.no_grad():
        assert network.head.bias is not None
        network.head.bias -= math.log(after["threshold"] / (1 - after["threshold"])) if after else 0
        for weight in network.parameters():
            if weight.ndim == 4:  # As they will be stored, so that saving changes no result.
                weight.copy_(weight.half())
    if after and (before := card.get("before")) and after["iou"] < before["iou"]:
        warn(f"Held-out IoU fell from {before['iou']} to {after['iou']}; check the labels, or train longer.")
    position = trainer.position
    facts = {
        "after": after,
        "training_km2": round(data.area_km2(data.samples), 3),
        "held_out_km2": round(data.area_km2(data.held_out), 3),
        "steps": position.step,
        "megapixels": round(position.pixels / 1e6),
        "minutes": round(position.seconds / 60, 1),
        "device": trainer.device.type,
        "settings": dataclasses.asdict(trainer.settings),
        "history": position.history,
    }
    return Segmenter(network, data.pixel_m, data.line_width is None, card | facts)


def card_text(model: Segmenter) -> str:
    """Write out a trained model's card as Markdown."""
    card, count = model.card, sum(weight.numel() for weight in model.network.parameters())
    labels = "the road surface" if model.measures_width else "lines of one width, so it reports no widths"
    lines = [
        "# FORCE-Net model card",
        "",
        f"- Input: RGB, resampled to {model.resolution_m:g} m per pixel. Output: the probability of road.",
        f"- Network: {count:,} parameters; `{model.network.architecture}`.",
        f"- Started from: {card['start']}.",
        f"- Labels: {labels}. {card['training_km2']} km2 for training, {card['held_out_km2']} km2 held out.",
        f"- Training: {card['steps']:,} steps in {card['minutes']} minutes on {card['device']}; "
        f"`{card['settings']}`.",
        "",
    ]
    if card["after"] is None:
        lines.append("There was too little data to hold any out, so this model has not been scored.")
    else:
        names = ("iou", "precision", "recall", "f1")
        lines += ["| Held-out pixels | IoU | Precision | Recall | F1 |", "|---|---|---|---|---|"]
        for when in ("before", "after"):
            if scores := card.get(when):
                lines.append(f"| {when} training | {' | '.join(f'{scores[name]:.3f}' for name in names)} |")
        lines += ["", "The held-out data also chose the threshold. Expect lower scores on other imagery."]
    if card["start"] == "shipped":
        lines += ["", "The shipped model credits Volodymyr Mnih, MassGIS and OpenStreetMap contributors."]
    return "\n".join(lines) + "\n"
