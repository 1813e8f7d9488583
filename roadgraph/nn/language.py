"""The language prior, the paper's GPT-v: a sentence and a grade for each road."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from roadgraph.core.arrays import Array
from roadgraph.core.errors import require_positive, warn
from roadgraph.core.files import FilePath
from roadgraph.core.grades import GRADES, PROBABILITY_COLUMNS
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import track
from roadgraph.descriptors.table import describe
from roadgraph.grading.blend import prior_numbers, prior_table
from roadgraph.grading.grader import shipped_grader
from roadgraph.grading.prompts import Prompts
from roadgraph.io.formats import as_graph
from roadgraph.nn.chat import ChatEndpoint, LocalChat
from roadgraph.nn.patches import PATCH_M, cut_patches
from roadgraph.nn.pretrained import Answers, Pretrained
from roadgraph.raster.imagery import open_image

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_PIXELS = 256
#: The probability given to the grade that a sentence names.
_NAMED = 0.8
_OUTRIGHT = re.compile(
    r"\b(high|medium|low)[- ]grade|\bgrade(?: is|:)?\W+(high|medium|low)\b|\b(high|medium|low)\W*$"
)
_BY_KIND = re.compile(
    r"\b(?:(highway|motorway|freeway|expressway)|(main road|arterial)|(local|residential))\b"
)
_WAVERING = re.compile(
    r"\b(high|medium|low)(?:\W+grade)?\W+(?:or|to|and)\b[^,.;]*?\b(?!\1)(?:high|medium|low)\b"
)
_DENIED = re.compile(r"(?:\b(?:not|neither|nor|rather than|instead of)|n['\u2019]t)\b(?:(?!\bbut\b)[^,.;])*")


def grade_in(sentence: str) -> str | None:
    """Find the grade that a sentence ends on, or else the one kind of road that it names.

    Examples
    --------
    >>> grade_in("This is a Medium Grade road."), grade_in("Not a highway but a local street.")
    ('medium', 'low')
    """
    text = _DENIED.sub("", sentence.lower())
    for statement in reversed(re.split(r"[.?!]\s", text)):
        if stated := ["".join(groups) for groups in _OUTRIGHT.findall(statement)]:
            # An answer may only repeat the question, or waver.
            return None if len(set(stated)) == len(GRADES) or _WAVERING.search(statement) else stated[-1]
    kinds = {GRADES[(match.lastindex or 1) - 1] for match in _BY_KIND.finditer(text)}
    return kinds.pop() if len(kinds) == 1 else None


def embed_sentences(sentences: Sequence[str], files: Pretrained) -> Array:
    """Give each sentence the mean of a text encoder's tokens."""
    tokenizer = files.load("AutoTokenizer")
    encoder = files.load_network("AutoModel", torch.device("cpu"), torch.float32)
    with torch.inference_mode():
        found = {
            text: encoder(**tokenizer(text, truncation=True, return_tensors="pt"))
            .last_hidden_state[0]
            .mean(0)
            .numpy()
            for text in set(sentences)
        }
    return np.array([found[text] for text in sentences]).reshape(-1, encoder.config.hidden_size)


def language_prior(
    graph: RoadGraph | FilePath,
    image: Any,
    *,
    chat: LocalChat | ChatEndpoint | None = None,
    scores: pd.DataFrame | None = None,
    edges: int | Sequence[int] = 100,
    prompts: Prompts | None = None,
    embedder: FilePath = EMBEDDER,
    cache: FilePath | bool = True,
    **placing: Any,
) -> pd.DataFrame:
    """Show a language model each road, with its descriptors in words, and ask for its grade.

    Parameters
    ----------
    graph, image, cache, **placing
        As for `vision_prior`. Each answer is cached as it comes, so a run that fails goes on from there.
    chat
        By default SmolVLM, on this machine. Imagery leaves the machine only through a `ChatEndpoint`.
    scores
        A vision prior to quote in the question.
    edges
        The ids to ask about, or how many: those with the most length in doubt. Each takes one call.
    prompts
        The question.
    embedder
        The text encoder, as a folder or a name on the Hugging Face hub.

    Returns
    -------
    pandas.DataFrame
        For each edge asked about, the ``sentence``, the grade in it as ``p_high``, ``p_medium`` and
        ``p_low`` (NaN if it names none), and its embedding. Give it to `grade` as
        ``priors={"language": table}``.
    """
    graph, encoder = as_graph(graph), Pretrained(embedder)  # Before any question is paid for.
    if isinstance(edges, int | np.integer):
        require_positive(edges=edges)
        doubt = (1 - shipped_grader().predict(graph).max(axis=1)) * graph.lines.length
        edges = doubt.nlargest(int(edges)).index.tolist()
    asked = graph.subgraph(edges)
    ids, chat = asked.edges.index, chat or LocalChat()
    scores = None if scores is None else prior_numbers(graph, "scores", scores)
    questions = (prompts or Prompts()).questions(describe(graph).loc[ids], scores).tolist()
    answers, said = Answers(cache, chat.identity), {}
    patches = cut_patches(asked, open_image(image, pixel_m=PATCH_M / _PIXELS, **placing), 1)
    for edge, patch in track(patches, "Asking the language model", len(ids)):
        said[ids[edge]] = _ask(chat, answers, questions[edge], patch)

    sentences = pd.Series(said, dtype="str").reindex(ids).dropna()
    named = np.array([grade_in(text) for text in sentences], object)[:, None] == np.array(GRADES, object)
    chances = np.where(named, _NAMED, np.where(named.any(axis=1, keepdims=True), (1 - _NAMED) / 2, np.nan))
    if unanswered := len(ids) - named.sum():
        warn(f"{unanswered:,} of {len(ids):,} edges lie outside the image, or their answer names no grade.")
    parts = [
        sentences.rename("sentence"),
        pd.DataFrame(chances, sentences.index, PROBABILITY_COLUMNS),
        pd.DataFrame(embed_sentences(sentences.tolist(), encoder), sentences.index).add_prefix("text_"),
    ]
    return prior_table(graph, pd.concat(parts, axis=1))


def _ask(chat: LocalChat | ChatEndpoint, answers: Answers, question: str, patch: Array) -> str:
    [answer] = answers.get(
        [question.encode() + patch.tobytes()], lambda _: [chat.ask(question, patch).encode()]
    )
    return answer.decode()
