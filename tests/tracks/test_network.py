import numpy as np
import pytest

import roadgraph as rg
from roadgraph.tracks import cells, network


def predict(grid):
    """Give every output, in the network's own layout."""
    rows, columns, chances = network.predict(*grid, network.shipped_weights(), 1e-300, rg.Tiling())
    order = np.lexsort((columns, rows, columns // network.FINE, rows // network.FINE))
    return chances[order].reshape(-1, network.FINE**2)


@pytest.fixture
def grid():
    rng = np.random.default_rng(0)
    keys = cells.to_keys(*np.nonzero(rng.random((400, 12)) < 0.6))
    return keys, rng.random((len(keys), 48), np.float32)


def test_bands_leave_no_seam(grid, monkeypatch):
    whole = predict(grid)
    monkeypatch.setattr(network, "_BAND_CELLS", 500)
    assert predict(grid) == pytest.approx(whole, abs=1e-5)


def test_training_runs_the_same_network(grid):
    torch = pytest.importorskip("torch")
    from roadgraph.nn.tracknet import logits

    weights = network.shipped_weights()
    found = logits({name: torch.tensor(w) for name, w in weights.items()}, grid[0], torch.tensor(grid[1]))
    assert found[:, :-1].sigmoid().numpy() == pytest.approx(predict(grid), abs=1e-4)


def test_the_convolution_and_its_gradient_agree_with_torch():
    torch = pytest.importorskip("torch")
    from roadgraph.nn.tracknet import _Convolve

    table = cells.neighbours(cells.to_keys(*np.nonzero(np.ones((3, 4)))))
    x, matrix = (torch.randn(n, 2, dtype=torch.float64, requires_grad=True) for n in (12, 18))
    dense = torch.nn.functional.conv2d(
        x.T.view(1, 2, 3, 4), matrix.view(3, 3, 2, 2).permute(3, 2, 0, 1), padding=1
    )
    assert torch.allclose(_Convolve.apply(x, matrix, table), dense.reshape(2, 12).T)
    assert torch.autograd.gradcheck(lambda a, b: _Convolve.apply(a, b, table), (x, matrix))


def test_the_recipe_learns():
    pytest.importorskip("torch")
    from roadgraph.nn.tracknet import fit
    from roadgraph.recipes.scenes import draw_scene
    from roadgraph.recipes.track_net import scene_patches

    rng, losses = np.random.default_rng(0), []
    patches = list(scene_patches(draw_scene(rg.sample(), rng), rng))
    fit(patches, steps=24, report=lambda _, loss: losses.append(loss))
    assert np.mean(losses[-4:]) < 0.9 * np.mean(losses[:4])
