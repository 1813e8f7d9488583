import dataclasses

import numpy as np
import pytest
import torch

from roadgraph import InputError
from roadgraph.nn import forcenet
from roadgraph.nn.devices import for_inference
from roadgraph.nn.forcenet import (
    ARCHITECTURES,
    Architecture,
    ForceNet,
    FrequencyEnhancement,
    MultiScaleBridge,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_paper_preset_has_a_resnet_34_and_four_fde_blocks():
    with torch.device("meta"):
        network = ForceNet(ARCHITECTURES["paper"])
    assert network.encoder.widths == [64, 64, 128, 256, 512]
    assert sum(weight.numel() for weight in network.encoder.parameters()) == 21_284_672
    assert sum(isinstance(module, FrequencyEnhancement) for module in network.modules()) == 4


@pytest.mark.parametrize("fde", [False, True])
@pytest.mark.parametrize("pmse", [False, True])
def test_blocks_switch_off_and_every_weight_learns(fde, pmse):
    network = ForceNet(dataclasses.replace(Architecture(), fde=fde, pmse=pmse))
    kinds = {type(module) for module in network.modules()}
    assert (FrequencyEnhancement in kinds, MultiScaleBridge in kinds) == (fde, pmse)
    with torch.autocast("cpu"):
        logits, direction = network.heads(torch.rand(2, 3, 48, 80))
    assert (logits.shape, direction.shape) == ((2, 1, 48, 80), (2, 2, 12, 20))
    (logits.square().mean() + direction.square().mean()).backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in network.parameters())


@pytest.mark.parametrize("sizes", [{"depths": (2, 2)}, {"depths": (2, 2, 10**9)}, {"decoder": (8, 0, 8)}])
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(InputError, match="stages"):
        Architecture(**sizes)


def test_fde_is_a_complex_product_with_a_residual():
    block, x = FrequencyEnhancement(4), torch.randn(1, 4, 9, 14)
    for attention, gain in ((block.real, 0.3), (block.imaginary, -0.2)):
        for gate in attention.gates:
            gate[2].weight.data.zero_()
            gate[2].bias.data.fill_(20)
        attention.scale.data.fill_(gain / 2)
    centred = (x - x.mean((2, 3), keepdim=True)).numpy()
    expected = x.numpy() + np.fft.irfft2(np.fft.rfft2(centred) * (0.3 - 0.2j))
    assert block(x).detach().numpy() == pytest.approx(expected, abs=1e-5)


def test_pmse_reaches_along_four_directions_at_three_dilations():
    block, x = MultiScaleBridge(64).eval(), torch.randn(1, 64, 13, 13, requires_grad=True)
    block.rows.weight.data.zero_()
    block.columns.weight.data.zero_()
    block(x)[0, :, 6, 6].sum().backward()
    reached = {(row - 6, column - 6) for row, column in x.grad[0].any(0).nonzero().tolist()}
    assert reached == {(a * rate, b * rate) for a in (-1, 0, 1) for b in (-1, 0, 1) for rate in (1, 2, 4)}


def test_folding_batch_norms_changes_no_output():
    network, image = ForceNet(Architecture()), torch.rand(2, 3, 32, 32)
    network(image)
    folded = for_inference(network, torch.device("cpu"))
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    assert torch.allclose(folded(image), network.eval()(image), atol=1e-4)


@pytest.mark.parametrize("width", [7, 8])
def test_the_inverse_transform_is_given_only_what_a_real_signal_has(width, monkeypatch):
    spectrum = torch.randn(2, 3, 6, width // 2 + 1, dtype=torch.cfloat, generator=torch.Generator())
    expected, inverse = torch.fft.irfft2(spectrum, (6, width), norm="ortho"), torch.fft.irfft2

    def strict(rows, *arguments, **options):
        signal = inverse(rows, *arguments, **options)
        torch.testing.assert_close(torch.fft.rfft2(signal, **options), rows)
        return signal

    monkeypatch.setattr(torch.fft, "irfft2", strict)
    torch.testing.assert_close(forcenet._real_inverse(spectrum, width), expected)


def test_pooling_without_gradients_is_max_pooling():
    x = torch.randn(2, 3, 8, 6, generator=torch.Generator())
    assert torch.equal(forcenet._pool(x), torch.nn.functional.max_pool2d(x, 3, 2, 1))
