"""Fit the shipped graders and the vision probe.

Run ``python -m roadgraph.recipes.grading OSM_FOLDER SCENE_FOLDER OUTPUT_FOLDER``.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import typer

from roadgraph.core.errors import InputError
from roadgraph.grading.forest import ForestHead
from roadgraph.grading.grader import Grader
from roadgraph.grading.heads import FOLDS, Example
from roadgraph.grading.softmax import Probe
from roadgraph.io.osm import from_osm
from roadgraph.models.storage import save_arrays
from roadgraph.recipes.grading_data import examples_of
from roadgraph.recipes.grading_scenes import (
    LANGUAGE_EDGES,
    ZERO_SHOT_EDGES,
    Scene,
    add_features,
    add_zero_shot_and_language,
    read_scenes,
    scene_examples,
)


def place_examples(folder: Path) -> dict[str, list[Example]]:
    """Make the examples of every ``.osm.pbf`` file in a folder."""
    files = sorted(folder.glob("*.osm.pbf"))
    if len(files) < FOLDS:
        raise InputError(f"{FOLDS} .osm.pbf files or more are needed, and {folder} holds {len(files)}.")
    return {
        file.name.removesuffix(".osm.pbf"): examples_of(from_osm(file), k) for k, file in enumerate(files)
    }


def with_priors(grader: Grader, scenes: Sequence[Scene]) -> tuple[Grader, Probe]:
    """Add the priors' weights, leaving the grades without priors as they were; also give the vision probe."""
    learned = Grader.fit(scene_examples(scenes), grader, [scene.priors for scene in scenes]).blend
    probes = dict(learned.probes)
    probe = probes.pop("probe")  # It ships by itself, and `vision_prior` applies it.
    blend = replace(grader.blend, mixes={**learned.mixes, **grader.blend.mixes}, probes=probes)
    return replace(grader, blend=blend), probe


def main(
    osm: Path,
    scenes: Path,
    output: Path,
    every: int = 1,
    zero_shot_edges: int = ZERO_SHOT_EDGES,
    language_edges: int = LANGUAGE_EDGES,
) -> None:
    """Fit both graders and the probe, and write them under their shipped names.

    For a quick trial, read only one in every few scenes, and show the slow models fewer edges.
    """
    from roadgraph.nn.gnn import GnnHead
    from roadgraph.nn.pretrained import Pretrained
    from roadgraph.nn.vision import PROBE_MODEL

    output.mkdir(parents=True, exist_ok=True)
    aerial = read_scenes(scenes, every)
    examples = [example for place in place_examples(osm).values() for example in place]
    add_features(aerial, "probe", PROBE_MODEL)
    add_zero_shot_and_language(aerial, zero_shot_edges, language_edges)
    for head in (ForestHead, GnnHead):
        grader, probe = with_priors(Grader.fit(examples, head), aerial)
        grader.save(output / f"grader_{grader.head.kind}.npz")
    header, arrays = probe.pack()
    save_arrays(
        output / "vision_probe.npz", header | {"encoder": Pretrained(PROBE_MODEL).fingerprint}, arrays
    )


if __name__ == "__main__":
    typer.run(main)
