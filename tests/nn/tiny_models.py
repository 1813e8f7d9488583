"""Untrained models of the real architectures, small enough to build in a test, and a scene to show them."""

import json

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import roadgraph as rg
from tests.specimens import lines

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WORDS = ["<pad>", "<unk>", "highway", "main", "small", "road", "street", "long", "short", "high", "low"]


def tiny_model(kind, folder):
    text = SMALL | {"vocab_size": len(WORDS), "max_position_embeddings": 32}
    towers = {
        "text_config": text | {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 0},
        "vision_config": SMALL | {"image_size": 64, "patch_size": 16},
    }
    options = {"dinov2": SMALL | {"patch_size": 14}, "bert": text}.get(kind, towers)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **options)).save_pretrained(
        folder
    )
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )
    words = Tokenizer(models.WordLevel({word: k for k, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", model_max_length=32
    ).save_pretrained(folder)
    return folder


def scene():
    """A wide pale road and a narrow dark one, on noise, at a metre a pixel."""
    image = np.random.default_rng(0).integers(60, 120, (300, 400, 3), dtype=np.uint8)
    image[90:110], image[150:, 198:202] = 220, 20
    return rg.RoadGraph.from_lines(lines([(0, -100), (400, -100)], [(200, -150), (200, -300)])), image
