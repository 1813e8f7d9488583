"""Fit the repair scorer: ``python -m roadgraph.recipes.repair_scorer OSM TILES OUTPUT``.

Repair works in rounds, and later rounds see graphs that earlier ones changed. So a first scorer is
fitted on the graphs as they come, and the shipped one on all that the first met while repairing.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from sklearn.ensemble import HistGradientBoostingClassifier

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.workers import workers
from roadgraph.models.forest import Forest
from roadgraph.recipes.repair_scenes import Scene, make_scenes, segmented_scenes
from roadgraph.reconnect.learned import Scorer, learned_edits
from roadgraph.reconnect.links import Links
from roadgraph.reconnect.proposal import EDIT_KINDS, MAX_GAP_M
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
#: A real network's mistakes are fewer than the simulated ones, and teach more.
SEGMENTED_WEIGHT = 3.0
#: What can only count for a link or against it, whatever the source of the mask.
LINK_TRENDS = {
    **dict.fromkeys(["mean", "middle", "least", "low", "ridge", "centred", "detour_m", "detour_ratio"], 1),
    **dict.fromkeys(["aim", "aim_long", "their_aim", "their_aim_long", "offset", "their_offset"], -1),
    **dict.fromkeys(["dark_m", "rank", "cost_over_least"], -1),
    **dict.fromkeys(["joins_pieces", "own_near6_facing", "own_near32_facing"], 1),
}


def examples(scenes: Iterable[Scene], links: Forest | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Repair scenes with a link model, if any; give every link and dead end met, with its ``label``."""
    met: tuple[list[pd.DataFrame], list[pd.DataFrame]] = [], []
    for scene in scenes:

        def note_links(roads: Roads, found: Links, table: pd.DataFrame, scene: Scene = scene) -> Array:
            met[0].append(table.assign(label=scene.true_links(roads, found, table)))
            return np.zeros(len(table)) if links is None else links.predict(table)[:, 1]

        def note_roads(roads: Roads, road: Array, table: pd.DataFrame, scene: Scene = scene) -> Array:
            met[1].append(table.assign(label=scene.false_roads(roads, road, table)))
            return np.zeros(len(table))

        with workers(1):  # Keeps the rows in one order.
            learned_edits(
                scene.graph,
                scene.evidence,
                max_gap_m=MAX_GAP_M["learned"],
                min_confidence=None,
                kinds=EDIT_KINDS,
                scorer=Scorer(note_links, note_roads),
            )
    return pd.concat(met[0], ignore_index=True), pd.concat(met[1], ignore_index=True)


def fit(table: pd.DataFrame, trees: int, leaves: int, trends: Mapping[str, int] | None = None) -> Forest:
    """Boost trees by log loss, which leaves their output calibrated. A column ``weight`` weighs rows."""
    model = HistGradientBoostingClassifier(
        max_iter=trees,
        learning_rate=min(14 / trees, 0.2),
        max_leaf_nodes=leaves,
        min_samples_leaf=60,
        l2_regularization=10,
        max_features=0.25,
        max_bins=63,
        monotonic_cst=trends,
        early_stopping=False,
        random_state=0,
    )
    features = table.drop(columns=["label", "weight"], errors="ignore")
    return Forest.from_sklearn(model.fit(features, table["label"] > 0, sample_weight=table.get("weight")))


def training_tables(simulated: Sequence[Scene], segmented: Sequence[Scene]) -> list[pd.DataFrame]:
    """Give the examples of links and of dead ends."""
    first = fit(examples([*simulated[::4], *segmented[::5]], None)[0], trees=60, leaves=31)
    return [
        pd.concat([made_up.assign(weight=1.0), real.assign(weight=SEGMENTED_WEIGHT)])
        for made_up, real in zip(examples(simulated, first), examples(segmented, first), strict=True)
    ]


def main(osm: Path, tiles: Path, output: Path, scenes_per_place: int = 30) -> None:
    """Write repair_links.npz and repair_fragments.npz.

    OSM is a folder with a .osm.pbf file for each of PLACES, and TILES holds the Massachusetts
    training tiles.
    """
    if not (images := sorted(tiles.glob("*_sat.jpg"))):
        raise InputError(f"{tiles} has no *_sat.jpg tiles.")
    output.mkdir(parents=True, exist_ok=True)
    simulated = [
        scene
        for seed, place in enumerate(PLACES)
        for scene in make_scenes(osm / f"{place}.osm.pbf", scenes_per_place, seed=seed)
    ]
    links, fragments = training_tables(simulated, list(segmented_scenes(images, seed=0)))
    fit(links, 250, 40, LINK_TRENDS).save(output / "repair_links.npz")
    fit(fragments, 150, 15).save(output / "repair_fragments.npz")


if __name__ == "__main__":
    typer.run(main)
