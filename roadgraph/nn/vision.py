"""Vision priors (section 4.2.1): what a pretrained image encoder makes of the patches along each road."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, require_positive, warn
from roadgraph.core.files import FilePath
from roadgraph.core.grades import GRADES, PROBABILITY_COLUMNS
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import report
from roadgraph.descriptors.table import describe
from roadgraph.grading.blend import prior_table
from roadgraph.grading.prompts import Prompts
from roadgraph.grading.softmax import Probe, softmax
from roadgraph.io.formats import as_graph
from roadgraph.models.forest import WEIGHTS
from roadgraph.models.storage import load_arrays
from roadgraph.nn.devices import choose_device
from roadgraph.nn.patches import PATCH_M, cut_patches
from roadgraph.nn.pretrained import Answers, Pretrained
from roadgraph.raster.imagery import open_image

PROBE_MODEL = "facebook/dinov2-small"
ZERO_SHOT_MODEL = "google/siglip-base-patch16-224"
_BATCH = 16
#: The distances from the centre line of the road's own strip, and of its verges.
_BANDS_M = ((0, 7), (7, 21))


class Encoder:
    """A DINOv2, CLIP or SigLIP model, loaded only when the cache lacks an answer."""

    def __init__(self, model: FilePath, device: str = "auto", cache: FilePath | bool = True) -> None:
        self.files, self._device = Pretrained(model), choose_device(device)
        config = self.files.read_json("config.json")
        if config.get("model_type") not in ("dinov2", "dinov2_with_registers", "clip", "siglip"):
            raise InputError(f"{model} is a {config.get('model_type')} model; use DINOv2, CLIP or SigLIP.")
        self.reads_text = "vision_config" in config
        # DINOv2 takes any size, and a metre a pixel is as good for roads as more.
        self.pixels: int = (
            config["vision_config"].get("image_size", 224) if self.reads_text else round(PATCH_M)
        )
        self._answers = Answers(cache, self.files.fingerprint)

    @cached_property
    def _model(self) -> Any:
        return self.files.load_network("AutoModel", self._device)

    def embed_patches(self, patches: Sequence[Array]) -> Array:
        """Give each patch's mean token on the road and on its verges, then its whole-image embedding."""

        def compute(new: list[int]) -> list[bytes]:
            colours = self.files.read_json("preprocessor_config.json")
            scaled = (np.stack([patches[k] for k in new]) / 255 - colours["image_mean"]) / colours[
                "image_std"
            ]
            model = self._model
            pixels = torch.from_numpy(scaled).permute(0, 3, 1, 2).to(self._device, model.dtype)
            with torch.inference_mode():
                found = (model.get_image_features if self.reads_text else model)(pixel_values=pixels)
            side = self.pixels // getattr(model.config, "vision_config", model.config).patch_size
            tokens = found.last_hidden_state[:, -side * side :].float().cpu().numpy()
            columns = tokens.reshape(len(new), side, side, -1).mean(axis=1)
            bands = (_band_weights(side) @ columns).reshape(len(new), -1)
            return _as_bytes(np.hstack([bands, found.pooler_output.float().cpu().numpy()]))

        return _as_rows(self._answers.get([patch.tobytes() for patch in patches], compute))

    def embed_captions(self, captions: Sequence[str]) -> Array:
        """Give each caption's direction, scaled by the model's own sharpness."""

        def compute(new: list[int]) -> list[bytes]:
            longest = self._model.config.text_config.max_position_embeddings
            tokens = self._tokenizer(
                [captions[k] for k in new],
                padding="max_length",
                max_length=longest,
                truncation=True,
                return_tensors="pt",
            )
            with torch.inference_mode():
                found = self._model.get_text_features(**tokens.to(self._device)).pooler_output.float()
                return _as_bytes(
                    (torch.nn.functional.normalize(found) * self._model.logit_scale.float().exp())
                    .cpu()
                    .numpy()
                )

        return _as_rows(self._answers.get([caption.encode() for caption in captions], compute))

    @cached_property
    def _tokenizer(self) -> Any:
        return self.files.load("AutoTokenizer")

    def embed_edges(self, graph: RoadGraph, image: Any, per_edge: int, **placing: Any) -> pd.DataFrame:
        """Average `embed_patches` along each edge that lies on the image."""
        require_positive(per_edge=per_edge)
        patches = cut_patches(graph, open_image(image, pixel_m=PATCH_M / self.pixels, **placing), per_edge)
        edges: list[int] = []
        rows = [np.empty((0, 0), np.float32)] if graph.is_empty else []
        while batch := list(islice(patches, _BATCH)):
            edges += [edge for edge, _ in batch]
            rows.append(self.embed_patches([patch for _, patch in batch]))
            report("Looking at the roads", len(edges))
        means = pd.DataFrame(np.concatenate(rows)).groupby(graph.edges.index[edges]).mean()
        if missed := len(graph.ends) - len(means):
            warn(f"{missed:,} of {len(graph.ends):,} edges lie outside the image, and get no vision prior.")
        return means

    def road_features(self, embedded: pd.DataFrame) -> pd.DataFrame:
        """Keep the road's and the verges' parts of `embed_edges`."""
        config = self.files.read_json("config.json")
        width = config.get("vision_config", config).get("hidden_size", 768)
        return embedded.reindex(columns=range(len(_BANDS_M) * width)).add_prefix(
            f"{self.files.fingerprint[:6]}_"
        )


def _band_weights(side: int) -> Array:
    """Weigh each column of tokens by its overlap with each band."""
    borders = np.linspace(-PATCH_M / 2, PATCH_M / 2, side + 1)
    weights = np.array(
        [np.diff(borders.clip(-far, far) - borders.clip(-near, near)) for near, far in _BANDS_M]
    )
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _as_bytes(rows: Array) -> list[bytes]:
    return [row.astype("<f2").tobytes() for row in rows]


def _as_rows(answers: list[bytes]) -> Array:
    return np.array([np.frombuffer(answer, "<f2") for answer in answers], np.float32)


def image_features(
    graph: RoadGraph | FilePath,
    image: Any,
    *,
    model: FilePath = PROBE_MODEL,
    per_edge: int = 3,
    cache: FilePath | bool = True,
    device: str = "auto",
    **placing: Any,
) -> pd.DataFrame:
    """Embed each road and its verges, as a prior on which `fit_grader` fits a probe of one's own.

    `vision_prior` has the parameters.
    """
    graph, encoder = as_graph(graph), Encoder(model, device, cache)
    return prior_table(graph, encoder.road_features(encoder.embed_edges(graph, image, per_edge, **placing)))


def vision_prior(
    graph: RoadGraph | FilePath,
    image: Any,
    *,
    method: Literal["probe", "zero_shot"] = "probe",
    model: FilePath | None = None,
    prompts: Prompts | None = None,
    per_edge: int = 3,
    cache: FilePath | bool = True,
    device: str = "auto",
    **placing: Any,
) -> pd.DataFrame:
    """Grade each road from the imagery along it. The image never leaves the machine.

    Parameters
    ----------
    graph
        The roads.
    image
        A file, folder or array, as for `from_image`.
    method
        ``"probe"`` reads DINOv2's features with the shipped linear probe. ``"zero_shot"`` is the paper's
        VLM prior: CLIP or SigLIP matches each patch with captions made from the road's descriptors.
    model
        A folder, or a name on the Hugging Face hub, which is downloaded once.
    prompts
        The captions, for ``"zero_shot"``.
    per_edge
        The most patches on one edge.
    cache
        A folder for embeddings; True for one beside the downloaded models, and False for none.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    **placing
        ``resolution_m``, ``bands``, ``transform`` and ``crs``, as for `from_image`.

    Returns
    -------
    pandas.DataFrame
        ``p_high``, ``p_medium`` and ``p_low`` for each edge on the image. Give it to `grade` as
        ``priors={method: table}``.
    """
    graph = as_graph(graph)
    if method == "probe":
        header, arrays = load_arrays(WEIGHTS / "vision_probe.npz")
        probe, encoder = Probe.unpack(header, arrays), Encoder(model or PROBE_MODEL, device, cache)
        if encoder.files.fingerprint != header["encoder"]:
            raise InputError(
                f"The shipped probe reads {PROBE_MODEL}, and {encoder.files.name} has other weights. "
                "Fit a probe for it with image_features and fit_grader."
            )
        features = encoder.road_features(encoder.embed_edges(graph, image, per_edge, **placing))
        return prior_table(graph, pd.DataFrame(probe.predict(features), features.index, PROBABILITY_COLUMNS))
    if method != "zero_shot":
        raise InputError(f"method must be 'probe' or 'zero_shot', not {method!r}.")
    encoder = Encoder(model or ZERO_SHOT_MODEL, device, cache)
    if not encoder.reads_text:
        raise InputError(f"{model} reads no text; zero-shot grading needs CLIP or SigLIP.")
    captions = (prompts or Prompts()).captions(describe(graph))
    return prior_table(
        graph, zero_shot(encoder, encoder.embed_edges(graph, image, per_edge, **placing), captions)
    )


def zero_shot(encoder: Encoder, embedded: pd.DataFrame, captions: pd.DataFrame) -> pd.DataFrame:
    """Match each edge's image with its own captions, averaging over the templates."""
    scores = np.zeros((len(embedded), len(GRADES)))
    if len(embedded):
        codes, texts = pd.factorize(captions.loc[embedded.index].to_numpy().ravel())
        batches = (texts[start : start + _BATCH].tolist() for start in range(0, len(texts), _BATCH))
        directions = np.concatenate([encoder.embed_captions(batch) for batch in batches])
        seen = embedded.to_numpy()[:, -directions.shape[1] :]
        matches = seen @ directions.T / np.linalg.norm(seen, axis=1, keepdims=True)
        own = np.take_along_axis(matches, codes.reshape(len(seen), -1), axis=1)
        scores = own.reshape(len(seen), -1, len(GRADES)).mean(axis=1, dtype=np.float64)
    return pd.DataFrame(softmax(scores), embedded.index, PROBABILITY_COLUMNS)
