"""Segmenting an image, against a ResNet-34 U-Net."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import roadgraph as rg
from benchmarks.speed.harness import Job
from roadgraph.nn.devices import choose_device, for_inference, mixed_precision
from roadgraph.nn.forcenet import Encoder
from roadgraph.raster.evidence import tile_grid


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


def segmenting(large: bool, folder: Path) -> Job:
    side = 3072 if large else 1024
    noise = np.random.default_rng(0).integers(40, 120, (side // 8, side // 8, 3), np.uint8)
    photo = cv2.resize(noise, (side, side))
    for at in range(100, side, 200):
        photo[at : at + 7], photo[:, at : at + 7] = 150, 150
    cv2.imwrite(str(folder / "photo.tif"), photo)
    device = choose_device()
    unet = for_inference(UNet(), device)

    def run_unet() -> Tensor:
        """Run with every speed-up that ours has, and with no overlap between tiles."""
        found = torch.empty(side, side)
        with torch.inference_mode(), mixed_precision(device):
            for window in tile_grid((side, side), 512, 512):
                tile = torch.from_numpy(photo[window.slices].copy()).to(device)[None].permute(0, 3, 1, 2)
                found[window.slices] = unet(tile / 255)[0, 0].sigmoid().cpu()
        return found

    return Job(
        size=side**2 / 1e6,
        unit="megapixels",
        ours=lambda: rg.nn.segment(photo, resolution_m=1),
        peers={"ResNet-34 U-Net": run_unet},
        command=["extract", "--image", folder / "photo.tif", "--resolution", 1, "-o", folder / "roads.gpkg"],
    )


CASES = {"Segment an image": segmenting}
