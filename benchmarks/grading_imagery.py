"""Grades from geometry, vision and language, on aerial scenes held out by area.

Run ``python -m benchmarks.grading_imagery``. It repeats Tables 6 and 7 of the imagery paper. The head is
the shipped GNN, which has seen no road of these scenes; probes and weights are fitted on three of
four strips of land and scored on the fourth.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import typer

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from benchmarks.grading import calibration_error, paired
from roadgraph.core.grades import PROBABILITY_COLUMNS
from roadgraph.grading.heads import FOLDS
from roadgraph.nn.vision import PROBE_MODEL, ZERO_SHOT_MODEL
from roadgraph.recipes import grading_scenes as recipe
from roadgraph.recipes.grading_scenes import LANGUAGE_EDGES, ZERO_SHOT_EDGES, Scene

VARIANTS = {
    "G": (),
    "G + I": ("probe",),
    "G + V": ("zero_shot",),
    "G + L": ("language",),
    "All": ("probe", "zero_shot", "language"),
}
BACKBONES = {
    "DINOv2-small": PROBE_MODEL,
    "DINOv2-base": "facebook/dinov2-base",
    "SigLIP-base": ZERO_SHOT_MODEL,
}


def held_out(
    scenes: Sequence[Scene], variants: dict[str, tuple[str, ...]], head: object
) -> dict[str, pd.DataFrame]:
    """Grade every scene with each subset of priors, by a grader fitted on the other areas."""
    areas, tables = recipe.areas(len(scenes)), {name: [] for name in variants}
    used = {name for names in variants.values() for name in names}

    def pick(scene: Scene, names: object) -> dict[str, pd.DataFrame]:
        return {name: table for name, table in scene.priors.items() if name in names}

    for area in range(FOLDS):
        others = [scene for scene, its in zip(scenes, areas, strict=True) if its != area]
        grader = rg.grading.Grader.fit(
            recipe.scene_examples(others), head, [pick(scene, used) for scene in others]
        )
        for scene in (scene for scene, its in zip(scenes, areas, strict=True) if its == area):
            for variant, names in variants.items():
                chances = grader.predict(scene.graph, priors=pick(scene, names))
                tables[variant].append(paired(scene.graph, chances).assign(draw=scene.draw))
    return {variant: pd.concat(parts, ignore_index=True) for variant, parts in tables.items()}


def alone(scenes: Sequence[Scene], name: str) -> pd.DataFrame:
    """Take a prior's own probabilities as the grades."""
    parts = [
        paired(scene.graph, scene.priors[name][list(PROBABILITY_COLUMNS)].fillna(0)).assign(draw=scene.draw)
        for scene in scenes
        if name in scene.priors
    ]
    return pd.concat(parts, ignore_index=True)


def measure(table: pd.DataFrame, sample: int | None) -> rg.metrics.GradeScores:
    """Score all edges by length, or a sample, which was drawn by length, with each edge counting once."""
    if sample is None:
        return rg.metrics.score_grades(table.found, table.truth, weights=table.km)
    table = table[table.draw < sample]
    return rg.metrics.score_grades(table.found, table.truth)


def table_6(tables: dict[str, pd.DataFrame], sample: int | None) -> str:
    rows = {}
    for variant, table in tables.items():
        found = measure(table, sample)
        rows[variant] = {
            "OA": found.overall_accuracy,
            "kappa": found.kappa,
            "mIoU": found.mean_iou,
            "wF1": found.weighted_f1,
            "mDice": found.mean_dice,
            "SegAcc": found.segment_accuracy,
        } | ({"calibration error": calibration_error(table)} if sample is None else {})
    return markdown(pd.DataFrame(rows).T.rename_axis("variant"))


def table_7(tables: dict[str, pd.DataFrame], sample: int) -> str:
    rows = {}
    for variant, table in tables.items():
        found = measure(table, sample).by_grade
        columns = {"SegAcc": "segment_accuracy", "F1": "f1", "IoU": "iou"}
        rows[variant] = {
            title: " / ".join(f"{value:.2f}" for value in found[name]) for title, name in columns.items()
        }
        rows[variant]["macro-F1"] = float(np.mean(found["f1"]))
    return markdown(pd.DataFrame(rows).T.rename_axis("high / medium / low"))


def main(
    every: int = 1, zero_shot_edges: int = ZERO_SHOT_EDGES, language_edges: int = LANGUAGE_EDGES
) -> None:
    """For a quick trial, read only one in every few scenes, and show the slow models fewer edges."""
    scenes = recipe.read_scenes(data_folder() / "graded_imagery" / "massachusetts", every)
    shipped = rg.grading.shipped_grader()
    recipe.add_features(scenes, "probe", PROBE_MODEL)
    recipe.add_zero_shot_and_language(scenes, zero_shot_edges, language_edges)
    tables = held_out(scenes, VARIANTS, shipped)
    as_shipped = [paired(scene.graph, shipped.predict(scene.graph)) for scene in scenes]
    whole = {
        "G, as shipped": pd.concat(as_shipped, ignore_index=True),
        "G": tables["G"],
        "G + I": tables["G + I"],
    }
    print(f"All {len(tables['G']):,} edges, by length (mDice is macro-F1)\n\n{table_6(whole, None)}")
    unaided = {"V alone": alone(scenes, "zero_shot"), "L alone": alone(scenes, "language")}
    print(f"\nTable 6, on {language_edges} edges\n\n{table_6(tables | unaided, language_edges)}")

    sampled = [replace(scene, priors={}) for scene in scenes]
    for name, model in BACKBONES.items():
        recipe.add_features(sampled, name, model, sample=zero_shot_edges)
    backbones = held_out(sampled, {f"G + {name} probe": (name,) for name in BACKBONES}, shipped)
    others = {"G": tables["G"], "G + SigLIP-base zero-shot": tables["G + V"]}
    print(f"\nTable 7, on {zero_shot_edges} edges\n\n{table_7(others | backbones, zero_shot_edges)}")


if __name__ == "__main__":
    typer.run(main)
