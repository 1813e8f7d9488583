"""Segmenting an image, against a ResNet-34 U-Net; training; and the vision prior."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import roadgraph as rg
from benchmarks.speed.harness import Job
from roadgraph.core.workers import spread
from roadgraph.nn.devices import choose_device, for_inference, mixed_precision, one_thread
from roadgraph.nn.forcenet import Encoder
from roadgraph.raster.evidence import Window, tile_grid


class UNet(nn.Module):
    """The usual U-Net on ResNet-34, of 24.4 M parameters. Speed does not depend on their values."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.levels = Encoder((3, 4, 6, 3)), nn.ModuleList()
        for inputs, width in ((768, 256), (384, 128), (192, 64), (128, 32), (32, 16)):
            level = nn.Sequential()
            for channels in (inputs, width):
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                level += nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True))
            self.levels.append(level)
        self.head = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        *skips, x = self.encoder(image)
        for level in self.levels:
            x = functional.interpolate(x, scale_factor=2)
            x = level(torch.cat([x, skips.pop()], 1) if skips else x)
        return self.head(x)


def scene(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a photograph of a grid of streets, and its mask."""
    noise = np.random.default_rng(0).integers(40, 120, (side // 8, side // 8, 3), np.uint8)
    photo, across = cv2.resize(noise, (side, side)), (np.arange(side) - 100) % 200 < 7
    road = across[:, None] | across
    photo[road] = 150
    return photo, road


def segmenting(large: bool, folder: Path) -> Job:
    side = 3072 if large else 1024
    photo, _ = scene(side)
    cv2.imwrite(str(folder / "photo.tif"), photo)
    device = choose_device()
    unet = for_inference(UNet(), device)

    found, windows = np.empty((side, side), np.float32), tile_grid((side, side), 512, 512)

    def run_unet(window: Window) -> None:
        """Run with every speed-up that ours has, and with no overlap between tiles."""
        with torch.inference_mode(), mixed_precision(device):
            tile = torch.from_numpy(photo[window.slices].copy()).to(device)[None].permute(0, 3, 1, 2)
            found[window.slices] = unet(tile / 255)[0, 0].sigmoid().float().cpu().numpy()

    def on_one_thread(window: Window) -> None:
        with one_thread():
            run_unet(window)

    return Job(
        size=side**2 / 1e6,
        unit="megapixels",
        ours=lambda: rg.nn.segment(photo, resolution_m=1),
        peers={
            "ResNet-34 U-Net": lambda: [run_unet(window) for window in windows],
            "ResNet-34 U-Net, a tile a core": lambda: spread(on_one_thread, windows),
        },
        command=["extract", "--image", folder / "photo.tif", "--resolution", 1, "-o", folder / "roads.gpkg"],
    )


def training(large: bool, folder: Path) -> Job:
    """Fine-tune on batches of two crops, from reading the data to the finished model."""
    (photo, road), steps = scene(512), 20 if large else 2
    cv2.imwrite(str(folder / "photo.tif"), photo)
    cv2.imwrite(str(folder / "mask.tif"), road * np.uint8(255))
    command = ["train", folder / "photo.tif", "--labels", folder / "mask.tif", "--resolution", 1]
    command += ["--steps", steps, "--batch", 2, "-o", folder / "model.safetensors"]
    return Job(
        steps,
        "steps",
        lambda: rg.nn.train(photo, labels=road, resolution_m=1, steps=steps, batch=2),
        command=command,
    )


def vision_prior(large: bool, folder: Path) -> Job:
    """Load DINOv2, which is downloaded once, and look at every road with no cache of answers."""
    photo, road = scene(1200 if large else 320)
    graph = rg.from_mask(road, resolution_m=1)
    return Job(
        len(graph.ends), "edges", lambda: rg.nn.vision_prior(graph, photo, resolution_m=1, cache=False)
    )


CASES = {"Segment an image": segmenting, "train": training, "vision_prior": vision_prior}
