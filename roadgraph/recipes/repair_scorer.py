"""Fit the repair scorer: ``python -m roadgraph.recipes.repair_scorer OSM_FOLDER OUTPUT_FOLDER``.

Repair works in rounds, and later rounds see graphs that earlier ones changed. So a first scorer is
fitted on the graphs as they come, and the shipped one on all that the first met while repairing.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from sklearn.ensemble import HistGradientBoostingClassifier

from roadgraph.core.arrays import Array
from roadgraph.models.forest import Forest
from roadgraph.recipes.repair_scenes import Scene, make_scenes
from roadgraph.reconnect.learned import Scorer, learned_edits
from roadgraph.reconnect.links import Links
from roadgraph.reconnect.proposal import EDIT_KINDS, MAX_GAP_M, MIN_CONFIDENCE
from roadgraph.reconnect.roads import Roads

PLACES = (
    "aleppo",
    "auckland",
    "bucaramanga",
    "liege",
    "malta",
    "porto_alegre",
    "rhine_neckar",
    "salt_lake_city",
)
#: Never fitted on, and so left to judge calibration and harm.
HELD_OUT = ("baltimore", "douala", "porto", "wuhan")


def examples(scenes: Iterable[Scene], links: Forest | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Repair scenes with a link model, or not at all; give every link and dead end met, with its ``label``."""
    met: tuple[list[pd.DataFrame], list[pd.DataFrame]] = [], []
    for scene in scenes:

        def note_links(roads: Roads, found: Links, table: pd.DataFrame, scene: Scene = scene) -> Array:
            met[0].append(table.assign(label=scene.true_links(roads, found, table)))
            return np.zeros(len(table)) if links is None else links.predict(table)[:, 1]

        def note_roads(roads: Roads, road: Array, table: pd.DataFrame, scene: Scene = scene) -> Array:
            met[1].append(table.assign(label=scene.false_roads(roads, road, table)))
            return np.zeros(len(table))

        learned_edits(
            scene.graph,
            scene.evidence,
            max_gap_m=MAX_GAP_M["learned"],
            min_confidence=MIN_CONFIDENCE,
            kinds=EDIT_KINDS,
            scorer=Scorer(note_links, note_roads),
        )
    return pd.concat(met[0], ignore_index=True), pd.concat(met[1], ignore_index=True)


def fit(table: pd.DataFrame, trees: int, leaves: int) -> Forest:
    """Boost trees by log loss, which leaves their output calibrated."""
    model = HistGradientBoostingClassifier(
        max_iter=trees,
        learning_rate=min(16 / trees, 0.2),
        max_leaf_nodes=leaves,
        min_samples_leaf=60,
        l2_regularization=10,
        max_features=0.3,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    return Forest.from_sklearn(model.fit(table.drop(columns="label"), table["label"] > 0))


def train(scenes: Sequence[Scene]) -> tuple[Forest, Forest]:
    """Fit the model of links and the model of false fragments."""
    first = fit(examples(scenes[::3], None)[0], trees=60, leaves=31)
    links, fragments = examples(scenes, first)
    return fit(links, trees=200, leaves=48), fit(fragments, trees=150, leaves=15)


def main(osm_folder: Path, output: Path, scenes_per_place: int = 60) -> None:
    """Write repair_links.npz and repair_fragments.npz, from the PLACES' .osm.pbf files."""
    scenes = [
        scene
        for seed, place in enumerate(PLACES)
        for scene in make_scenes(osm_folder / f"{place}.osm.pbf", scenes_per_place, seed=seed)
    ]
    for name, model in zip(("repair_links", "repair_fragments"), train(scenes), strict=True):
        model.save(output / f"{name}.npz")


if __name__ == "__main__":
    typer.run(main)
