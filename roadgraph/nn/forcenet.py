"""FORCE-Net, the road segmentation network of RoadReasoner (section 4.1)."""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadgraph.core.errors import InputError

__all__ = ["ARCHITECTURES", "Architecture", "ForceNet"]

_STEM_WIDTH = 64
_HARMONICS = 4
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_DILATIONS = (1, 2, 4)


@dataclass(frozen=True)
class Architecture:
    """The sizes of a FORCE-Net, and which of its blocks are on.

    Parameters
    ----------
    depths
        Residual blocks in each encoder stage. The stages are 64, 128, 256 and 512 wide.
    decoder
        Channels of each decoder level, from half resolution downwards; one per stage.
    decoder_convolutions
        3 x 3 convolutions in each decoder level.
    fde
        Whether skip connections pass through frequency domain enhancement.
    fde_from
        The finest decoder level that has an FDE block; 0 is half resolution.
    pmse
        Whether the bridge is a parallel multi-scale feature extraction block.
    orientation
        Whether the network also predicts the direction of roads, as an aid to training.

    Examples
    --------
    >>> Architecture().stride
    16
    """

    depths: tuple[int, ...] = (2, 2, 2)
    decoder: tuple[int, ...] = (16, 48, 96)
    decoder_convolutions: int = 2
    fde: bool = True
    fde_from: int = 2
    pmse: bool = True
    orientation: bool = True

    def __post_init__(self) -> None:
        sized = all(0 < depth <= 64 for depth in self.depths) and 0 < self.decoder_convolutions <= 8
        if not (sized and 0 < len(self.depths) == len(self.decoder) <= 4 and min(self.decoder) > 0):
            raise InputError(
                "An architecture has 1 to 4 stages of 1 to 64 blocks, and for each stage a decoder level "
                f"of 1 to 8 convolutions, unlike {self}."
            )
        if self.orientation and len(self.depths) < 2:
            raise InputError("The orientation head needs two stages or more.")

    @property
    def stride(self) -> int:
        """Pixels of input per cell of the bridge. Input sides are multiples of this."""
        return 2 << len(self.depths)


ARCHITECTURES = {
    "compact": Architecture(),
    "paper": Architecture(
        depths=(3, 4, 6, 3),
        decoder=(64, 64, 128, 256),
        fde_from=0,
        orientation=False,
    ),
}


def _unit(inputs: int, outputs: int, size: int) -> nn.Sequential:
    """Convolve, normalise and rectify."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _enlarge(x: Tensor, factor: int) -> Tensor:
    return functional.interpolate(x, scale_factor=factor, mode="bilinear")


def _pool(x: Tensor) -> Tensor:
    """Do ResNet's max pooling of even sides without noting each maximum's place, which takes most of it."""
    rows = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
    rows[:, :, 1:].clamp_(min=x[:, :, 1:-1:2])
    cells = torch.maximum(rows[..., ::2], rows[..., 1::2])
    cells[..., 1:].clamp_(min=rows[..., 1:-1:2])
    return cells


class _Residual(nn.Module):
    """ResNet's basic block, with the parameter names of published ResNet weights."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class Encoder(nn.Module):
    """A ResNet that returns the features of its stem and of every stage."""

    def __init__(self, depths: tuple[int, ...]) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, _STEM_WIDTH, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(_STEM_WIDTH)
        self.widths = [_STEM_WIDTH]
        for stage, depth in enumerate(depths):
            width = _STEM_WIDTH << stage
            blocks = [_Residual(self.widths[-1], width, 2 if stage else 1)]
            blocks += [_Residual(width, width, 1) for _ in range(depth - 1)]
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
            self.widths.append(width)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return x1, x2, ... of the paper, at strides 2, 4, ..."""
        features = [self.bn1(self.conv1(x)).relu_()]
        x = functional.max_pool2d(features[0], 3, 2, 1) if torch.is_grad_enabled() else _pool(features[0])
        for stage in range(1, len(self.widths)):
            x = self.get_submodule(f"layer{stage}")(x)
            features.append(x)
        return features


class _SelectiveAttention(nn.Module):
    """Frequency selective attention: a gain for every row and column of a spectrum.

    A gain depends on the energy at its frequency, and on that frequency in cycles per
    pixel, so that what was learned on small crops holds on tiles of any size.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(width // 4, 8)
        self.gates = nn.ModuleList(
            nn.Sequential(
                nn.Linear(width + 2 * _HARMONICS, hidden),
                nn.ReLU(),
                nn.Linear(hidden, width),
                nn.Tanh(),
            )
            for _ in range(2)
        )
        # The paper's (alpha_h, alpha_w), or (beta_h, beta_w).
        self.scale = nn.Parameter(torch.full((2, width), 0.1))

    def forward(self, part: Tensor, frequencies: tuple[Tensor, Tensor]) -> Tensor:
        energy = part.abs()
        harmonics = 2 * math.pi * torch.arange(1, _HARMONICS + 1, device=part.device)
        gains = []
        for axis, gate in enumerate(self.gates):
            pooled = energy.mean(3 - axis).log1p().transpose(1, 2)
            phase = (frequencies[axis][:, None] * harmonics).expand(len(part), -1, -1)
            gain = gate(torch.cat([pooled, phase.cos(), phase.sin()], 2)) * self.scale[axis]
            gains.append(gain.transpose(1, 2).unsqueeze(3 - axis))
        total: Tensor = gains[0] + gains[1]
        return total


class FrequencyEnhancement(nn.Module):
    """The FDE block (section 4.1.1): a filter, chosen by attention, applied by FFT."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.real = _SelectiveAttention(width)
        self.imaginary = _SelectiveAttention(width)

    def forward(self, x: Tensor) -> Tensor:
        """Add the filtered features to `x`."""
        height, width = x.shape[2:]
        # FFTs of 16-bit floats are missing on CPUs and need powers of two on GPUs.
        with torch.autocast(x.device.type, enabled=False):
            signal = x.float()
            # Unlike all other terms, the constant one grows with the size of the tile.
            signal = signal - signal.mean((2, 3), keepdim=True)
            spectrum = torch.fft.rfft2(signal, norm="ortho")
            frequencies = (
                torch.fft.fftfreq(height, device=x.device),
                torch.fft.rfftfreq(width, device=x.device),
            )
            response = torch.complex(
                self.real(spectrum.real, frequencies), self.imaginary(spectrum.imag, frequencies)
            )
            filtered = _real_inverse(spectrum * response, width)
        return x + filtered.to(x.dtype)


def _real_inverse(spectrum: Tensor, width: int) -> Tensor:
    """Drop, in place, the parts that no real signal has, and invert. A CPU ignores them; a GPU may not."""
    for column in [0] if width % 2 else [0, -1]:
        part = spectrum[..., column]
        spectrum[..., column] = (part + part.flip(2).roll(1, 2).conj()) / 2
    signal: Tensor = torch.fft.irfft2(spectrum, (spectrum.shape[2], width), norm="ortho")
    return signal


def _along(x: Tensor, step: tuple[int, int]) -> list[Tensor]:
    """Return each cell's two neighbours at plus and minus `step`, with zeros outside."""
    reach = max(map(abs, step))
    height, width = x.shape[2:]
    padded = functional.pad(x, (reach,) * 4)
    corners = [(reach + sign * step[0], reach + sign * step[1]) for sign in (-1, 1)]
    return [padded[:, :, row : row + height, col : col + width] for row, col in corners]


class MultiScaleBridge(nn.Module):
    """The PMSE block (section 4.1.2): directional dilated convolutions and strip pooling."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = width // 4
        taps = 1 + 2 * len(_DILATIONS)
        self.reduce = _unit(width, inner, 1)
        # A convolution along a line is a 1 x 1 convolution of the cells on that line.
        self.directional = nn.ModuleList(_unit(taps * inner, inner, 1) for _ in _DIRECTIONS)
        self.square = _unit(inner, inner, 3)
        self.rows = nn.Conv2d(inner, inner, (3, 1), padding=(1, 0))
        self.columns = nn.Conv2d(inner, inner, (1, 3), padding=(0, 1))
        self.fuse = _unit((len(_DIRECTIONS) + 2) * inner, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        """Add the fused branches to `x`."""
        y = self.reduce(x)
        strips = self.rows(y.mean(3, keepdim=True)) + self.columns(y.mean(2, keepdim=True))
        branches = [self.square(y), y * strips.sigmoid()]
        for (down, right), convolve in zip(_DIRECTIONS, self.directional, strict=True):
            line = [tap for rate in _DILATIONS for tap in _along(y, (rate * down, rate * right))]
            branches.append(convolve(torch.cat([y, *line], 1)))
        fused: Tensor = self.fuse(torch.cat(branches, 1))
        return x + fused


class _Level(nn.Module):
    """One decoder level: enlarge the coarser features and join the encoder's to them."""

    def __init__(self, coarser: int, skips: list[int], width: int, depth: int, fde: bool) -> None:
        super().__init__()
        self.reduce = _unit(coarser, width, 1)
        self.skips = nn.ModuleList(nn.Conv2d(skip, width, 1) for skip in skips)
        self.enhance = FrequencyEnhancement(width) if fde else nn.Identity()
        self.refine = nn.Sequential(*(_unit(width, width, 3) for _ in range(depth)))

    def gather(self, features: list[Tensor]) -> Tensor:
        """Bring the encoder's features, from this level's downwards, to this level's size and width."""
        fused: Tensor = self.skips[0](features[0])
        for below in range(1, len(self.skips)):
            fused = fused + _enlarge(self.skips[below](features[below]), 1 << below)
        return fused

    def forward(self, x: Tensor, fused: Tensor) -> Tensor:
        refined: Tensor = self.refine(_enlarge(self.reduce(x), 2).add_(self.enhance(fused)))
        return refined


class ForceNet(nn.Module):
    """A ResNet encoder, a PMSE bridge, FDE skip connections and a bilinear decoder.

    Examples
    --------
    >>> ForceNet(Architecture())(torch.rand(2, 3, 32, 48)).shape
    torch.Size([2, 1, 32, 48])
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.encoder = Encoder(architecture.depths)
        widths = self.encoder.widths
        self.bridge = MultiScaleBridge(widths[-1]) if architecture.pmse else nn.Identity()
        coarser = [*architecture.decoder[1:], widths[-1]]
        self.levels = nn.ModuleList()
        for level, width in enumerate(architecture.decoder):
            fde = architecture.fde and level >= architecture.fde_from
            skips = widths[level:] if fde else [widths[level]]
            depth = architecture.decoder_convolutions
            self.levels.append(_Level(coarser[level], skips, width, depth, fde))
        self.head = nn.Conv2d(architecture.decoder[0], 1, 3, padding=1)
        # Roads cover about a twentieth of the ground.
        self.head.bias = nn.Parameter(torch.tensor([-3.0]))
        self.compass = nn.Conv2d(coarser[0], 2, 1) if architecture.orientation else None

    def forward(self, image: Tensor) -> Tensor:
        """Return road logits for RGB images scaled from 0 to 1."""
        return self.heads(image)[0]

    def heads(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return road logits and, at quarter resolution, twice the road's angle as a vector."""
        features = self.encoder((image - 0.45).div_(0.225))
        skips = [cast(_Level, level).gather(features[k:]) for k, level in enumerate(self.levels)]
        x = features[-1]
        del features  # The stem's are a third of all the memory in use.
        x = self.bridge(x)
        for level in range(len(self.levels) - 1, 0, -1):
            x = self.levels[level](x, skips.pop())
        direction = self.compass(x).float() if self.compass and self.training else None
        return _enlarge(self.head(self.levels[0](x, skips.pop())).float(), 2), direction
