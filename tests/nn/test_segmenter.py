import json
import pickle
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from roadgraph import InputError
from roadgraph.nn import load_segmenter
from roadgraph.nn.segmenter import SHIPPED

VERSION_1 = Path(__file__).parents[1] / "saved" / "forcenet_v1.safetensors"


def test_the_shipped_model_is_within_10_mb():
    assert SHIPPED.stat().st_size < 10_000_000


def test_a_version_1_file_still_gives_its_answers(tmp_path):
    model = load_segmenter(VERSION_1)
    ramp = torch.linspace(0, 1, 3 * 16 * 16).reshape(1, 3, 16, 16)
    assert model.network(ramp)[0, 0, 8].tolist() == pytest.approx(model.card["answer"], abs=1e-4)
    model.save(tmp_path / "copy.safetensors")
    assert load_segmenter(tmp_path / "copy.safetensors").fingerprint == model.fingerprint


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with safe_open(VERSION_1, "pt") as file:
        ((key, notes),) = file.metadata().items()
    save_file(load_file(VERSION_1), tmp_path / "m", {key: json.dumps(json.loads(notes) | {"version": 99})})
    with pytest.raises(InputError, match="upgrade"):
        load_segmenter(tmp_path / "m")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps({"weights": 1}))
    (tmp_path / "cut").write_bytes(VERSION_1.read_bytes()[:-99])
    save_file({"a": torch.ones(1)}, tmp_path / "foreign")
    for path in (*tmp_path.iterdir(), tmp_path):
        with pytest.raises(InputError, match="not a FORCE-Net model"):
            load_segmenter(path)
