import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import roadgraph as rg
from roadgraph.grading import Prompts
from roadgraph.nn.pretrained import Pretrained
from tests.nn.tiny_models import scene, tiny_model
from tests.specimens import lines


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    return tiny_model("dinov2", tmp_path_factory.mktemp("dino"))


def test_features_are_cached_by_what_the_model_sees(dino, tmp_path, monkeypatch):
    graph, image = scene()
    options = {"model": dino, "resolution_m": 1, "cache": tmp_path}
    first = rg.nn.image_features(graph, image, **options)
    assert first.shape == (2, 32)
    assert not np.allclose(first.iloc[0], first.iloc[1], atol=0.05)
    assert not rg.nn.image_features(graph, 255 - image, **options).equals(first)
    monkeypatch.delattr(Pretrained, "load")
    pd.testing.assert_frame_equal(rg.nn.image_features(graph, image, **options), first)


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_zero_shot_scores_follow_the_captions(kind, tmp_path):
    graph, image = scene()
    options = {"method": "zero_shot", "model": tiny_model(kind, tmp_path), "resolution_m": 1, "cache": False}
    one, swapped = (
        rg.nn.vision_prior(graph, image, prompts=Prompts(("{length} {road}",), roads), **options)
        for roads in (
            {"high": "highway", "medium": "main", "low": "street"},
            {"high": "street", "medium": "main", "low": "highway"},
        )
    )
    assert one.sum(axis=1).tolist() == pytest.approx([1, 1])
    assert (one.p_high != one.p_low).all()
    assert one.p_high.tolist() == pytest.approx(swapped.p_low.tolist(), abs=1e-3)
    assert rg.grade(graph, priors={"zero_shot": one}).edges.road_grade.notna().all()
    assert rg.nn.vision_prior(rg.RoadGraph.empty(), image, **options).empty


def test_roads_off_the_image_are_counted_and_left_out(dino):
    graph = rg.RoadGraph.from_lines(lines([(0, -100), (400, -100)], [(900, 0), (990, 0)]))
    with pytest.warns(rg.RoadGraphWarning, match="1 of 2 edges lie outside"):
        features = rg.nn.image_features(graph, scene()[1], model=dino, resolution_m=1, cache=False)
    assert features.index.tolist() == [0]


def test_unfit_models_and_caches_are_named(dino, tmp_path):
    (tmp_path / "answers-1.sqlite").write_text("not a database, but long enough to be read as one")
    for call, options, message in (
        (rg.nn.vision_prior, {"model": dino}, "has other weights"),
        (rg.nn.vision_prior, {"model": dino, "method": "zero_shot"}, "reads no text"),
        (rg.nn.vision_prior, {"method": "guess"}, "method must be"),
        (rg.nn.image_features, {"model": tmp_path}, "no .safetensors"),
        (rg.nn.image_features, {"model": tmp_path / "absent"}, "is not a folder; give"),
        (rg.nn.image_features, {"model": dino}, "Cannot use the cache"),
    ):
        with pytest.raises(rg.InputError, match=message):
            call(*scene(), resolution_m=1, cache=tmp_path, **options)


def test_imagery_too_coarse_to_show_a_grade_is_refused(dino):
    with pytest.raises(rg.InputError, match="pixels of 10 m"):
        rg.nn.image_features(*scene(), model=dino, resolution_m=10, cache=False)


def test_a_model_gets_no_random_weights_no_pickle_and_no_code_of_its_choice(tmp_path):
    files, cpu = Pretrained(tiny_model("dinov2", tmp_path)), torch.device("cpu")
    config = files.read_json("config.json") | {"attn_implementation": "paged|nonsense"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert files.load_network("AutoModel", cpu).config._attn_implementation == "sdpa"

    weights = load_file(tmp_path / "model.safetensors")
    save_file({k: v for k, v in weights.items() if k != "layernorm.weight"}, tmp_path / "part.safetensors")
    torch.save(weights, tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").rename(tmp_path / "other.safetensors")
    with pytest.raises(rg.InputError, match="cannot be loaded"):
        files.load_network("AutoModel", cpu)
    (tmp_path / "part.safetensors").rename(tmp_path / "model.safetensors")
    with pytest.raises(rg.InputError, match="lacks 1 of its weights"):
        files.load_network("AutoModel", cpu)


@pytest.mark.hub
@pytest.mark.realdata
def test_the_shipped_probe_knows_the_streets_of_another_country(data):
    chip = data / "graded_imagery/spacenet/paris_img1447.tif"
    graph = rg.from_lines(chip.with_suffix(".geojson"))
    prior = rg.nn.vision_prior(graph, chip, cache=False)
    assert np.average(prior.p_low, weights=graph.edges.length_m[prior.index]) > 0.5
