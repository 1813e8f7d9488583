"""Fit the shipped graders and the vision probe.

Run ``python -m roadgraph.recipes.grading OSM_FOLDER SCENE_FOLDER OUTPUT_FOLDER``.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from roadgraph.grading.forest import ForestHead
from roadgraph.grading.grader import Grader
from roadgraph.grading.heads import Example
from roadgraph.grading.softmax import Probe
from roadgraph.io.osm import from_osm
from roadgraph.models.storage import save_arrays
from roadgraph.recipes.grading_data import examples_of
from roadgraph.recipes.grading_scenes import (
    Scene,
    add_features,
    add_zero_shot_and_language,
    read_scenes,
    scene_examples,
)


def place_examples(folder: Path) -> dict[str, list[Example]]:
    """Make the examples of every ``.osm.pbf`` file in a folder."""
    files = sorted(folder.glob("*.osm.pbf"))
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


def save_all(graders: Sequence[Grader], scene_folder: Path, output: Path) -> None:
    """Teach graders the priors, and write them and the probe under their shipped names."""
    from roadgraph.nn.pretrained import Pretrained
    from roadgraph.nn.vision import PROBE_MODEL

    scenes = read_scenes(scene_folder)
    add_features(scenes, "probe", PROBE_MODEL)
    add_zero_shot_and_language(scenes)
    for grader in graders:
        grader, probe = with_priors(grader, scenes)
        grader.save(output / f"grader_{grader.head.kind}.npz")
    header, arrays = probe.pack()
    save_arrays(
        output / "vision_probe.npz", header | {"encoder": Pretrained(PROBE_MODEL).fingerprint}, arrays
    )


def main() -> None:
    """Fit and save."""
    from roadgraph.nn.gnn import GnnHead

    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("osm", "scenes", "output"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    examples = [example for place in place_examples(options.osm).values() for example in place]
    save_all(
        [Grader.fit(examples, ForestHead), Grader.fit(examples, GnnHead)], options.scenes, options.output
    )


if __name__ == "__main__":
    main()
