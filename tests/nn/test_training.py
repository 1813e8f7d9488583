import json

import cv2
import numpy as np
import pytest
import torch

import roadgraph as rg
from roadgraph.core.progress import on_progress
from roadgraph.nn import Architecture, ForceNet, fitting, load_segmenter, read_training_set, train
from roadgraph.nn.fitting import SETTINGS, THRESHOLDS, Trainer, pixel_scores
from tests.aerial import TINY, photograph, streets

QUICK = {"architecture": Architecture(**TINY), "batch": 2, "crop": 64, "device": "cpu"}
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    for seed in range(5):
        road = streets(96, 96, spacing=40 + 3 * seed)
        cv2.imwrite(str(folder / f"{seed}_sat.png"), photograph(road, seed))
        cv2.imwrite(str(folder / f"{seed}_mask.png"), road * np.uint8(255))
    return folder


@pytest.fixture(scope="module")
def tiles(folder):
    return read_training_set(folder, resolution_m=1)


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
    ],
)
def test_a_new_network_learns_and_its_card_is_true(tiles, tmp_path, device):
    model = train(tiles, tmp_path / "m.safetensors", steps=80, rate=0.01, **QUICK | {"device": device})
    (held_out,) = tiles.held_out
    found = rg.nn.segment(held_out.image, resolution_m=1, model=tmp_path / "m.safetensors")
    iou = rg.metrics.score_masks(found, held_out.road).iou
    assert iou > 0.8
    assert iou == pytest.approx(model.card["after"]["iou"], abs=0.02)
    assert f"| after training | {model.card['after']['iou']:.3f} |" in (tmp_path / "m.card.md").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.card.md", "m.safetensors"]


def test_a_default_run_on_little_data_ends_after_sixty_passes():
    road = streets(64, 64, spacing=30)
    assert train(photograph(road), labels=road, resolution_m=1, **QUICK).card["steps"] == 30


def test_numpy_numbers_as_settings_do_not_lose_the_model(tiles, tmp_path):
    train(tiles, tmp_path / "m.safetensors", steps=np.int64(1), rate=np.float32(0.25), **QUICK)
    assert load_segmenter(tmp_path / "m.safetensors").card["settings"]["rate"] == 0.25


def weights(model):
    return torch.cat([tensor.flatten() for tensor in model.network.state_dict().values()])


def test_a_stopped_run_resumes_to_the_same_weights(tiles, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_CHECKPOINT_SECONDS", -1)
    output, shares = tmp_path / "m.safetensors", []

    def interrupt(stage, done, total):
        if done >= total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), on_progress(interrupt):
        train(tiles, output, steps=10, **QUICK)
    assert not output.exists()
    with pytest.raises(rg.InputError, match="other data or settings"):
        train(tiles, output, steps=10, seed=1, **QUICK)
    with on_progress(lambda stage, done, total: shares.append(done)):
        resumed = train(tiles, output, steps=10, **QUICK)
    assert shares == [600, 700, 800, 900, 1000]
    assert torch.equal(weights(resumed), weights(train(tiles, steps=10, **QUICK)))
    assert torch.equal(weights(resumed), weights(load_segmenter(output)))
    assert not torch.equal(weights(resumed), weights(train(tiles, steps=10, seed=1, **QUICK)))


def test_the_paper_divides_the_rate_by_five_after_three_stale_epochs_and_stops():
    trainer, rates = Trainer(ForceNet(QUICK["architecture"]), SETTINGS["paper"], CPU), []
    while trainer.spent < 1:
        rates.append(trainer.rate)
        trainer.position.step += 1
        trainer._follow_plateau(max(3 - trainer.position.step, 1), epoch=1)
    assert rates == pytest.approx([2e-4] * 5 + [4e-5] * 3 + [8e-6] * 3 + [1.6e-6] * 3)


def test_the_paper_preset_trains(tiles):
    model = train(tiles, preset="paper", steps=1, crop=64)
    assert model.network.architecture.depths == (3, 4, 6, 3)
    assert rg.nn.segment(tiles.samples[0].image[:70], resolution_m=1, model=model).shape == (70, 96)


def test_pixel_scores_count_as_a_plain_threshold_does(tiles):
    (sample,), network = tiles.held_out, load_segmenter().network
    found = rg.nn.segment(sample.image, resolution_m=1, device="cpu")
    for threshold, iou in zip(THRESHOLDS[::4], pixel_scores(network, [sample], CPU)["iou"][::4], strict=True):
        road = found.values >= threshold
        assert iou == pytest.approx((road & sample.road).sum() / (road | sample.road).sum(), abs=0.02)


@pytest.mark.filterwarnings("ignore:Held-out IoU fell")
def test_the_command_tunes_the_shipped_model_for_extract(cli, folder, tmp_path):
    shipped, output = weights(load_segmenter()), tmp_path / "m.safetensors"
    done = cli("train", folder, "-o", output, "--resolution", 1, "--steps", 2, "--batch", 2, "--json")
    card = json.loads(done.out)
    assert (done.code, card["start"], card["steps"]) == (0, "shipped", 2)
    assert card["before"]["iou"] > 0.3
    assert torch.equal(weights(load_segmenter()), shipped)
    image = folder / "0_sat.png"
    done = cli("extract", "--image", image, "--resolution", 1, "--model", output, "-o", tmp_path / "g.gpkg")
    assert done.code == 0
    assert not rg.read(tmp_path / "g.gpkg").is_empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "Unknown preset"),
        ({"output": "model.pt"}, "safetensors"),
        ({"start": "absent.safetensors"}, "does not exist"),
        ({"preset": "paper", "start": "shipped"}, "another architecture"),
        ({"minutes": 0}, "above 0"),
        ({"crop": 100}, "multiple of 32"),
        ({"schedule": "cosine"}, "anneal"),
        ({"batch": 10**6}, "at most"),
        ({"epochs": 3}, "epochs"),
    ],
)
def test_bad_options_are_named(tiles, options, message):
    with pytest.raises(rg.InputError, match=message):
        train(tiles, **options)


@pytest.mark.hub
def test_the_encoder_starts_from_imagenet(tiles):
    model = train(tiles, start="imagenet", steps=1, batch=2, crop=64)
    # Random kernels of this size stay below 0.09.
    assert model.network.encoder.conv1.weight.abs().max() > 0.5
