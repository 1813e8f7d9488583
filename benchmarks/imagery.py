"""Score FORCE-Net: ``python -m benchmarks.imagery massachusetts|sensors|elsewhere|ablation``."""

import dataclasses
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import typer

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from roadgraph.metrics import score_masks

app = typer.Typer(add_completion=False)
EPFL_M = 0.3


def pairs(folder: str) -> list[tuple[Path, Path]]:
    images = sorted((data_folder() / "imagery" / folder).glob("*_sat.jpg"))
    return [(image, image.with_name(image.name.replace("sat.jpg", "mask.png"))) for image in images]


def pixel_scores(found: Any, mask: Path, resolution_m: float = 1) -> dict[str, float]:
    scores = score_masks(found, mask, resolution_m=resolution_m)
    return {"Recall": scores.recall, "Precision": scores.precision, "IoU": scores.iou, "F1": scores.f1}


@app.command()
def massachusetts(model: Path | None = None, views: int = 1) -> None:
    """Score the eight test scenes, as pixels and as the graph that `extract` returns."""
    rows = {}
    for image, mask in pairs("massachusetts/test"):
        source = rg.nn.image_evidence(image, model=model, resolution_m=1, views=views)
        found, truth = source.load(), rg.from_mask(mask, resolution_m=1)
        graphs = {
            "APLS, traced": rg.nn.trace_probabilities(found, source),
            "APLS, extract": rg.extract(
                image=image, model=model, resolution_m=1, image_options={"views": views}
            ),
        }
        apls = {name: rg.score(graph, truth, metrics=["apls"]).apls for name, graph in graphs.items()}
        rows[image.stem.removesuffix("_sat")] = pixel_scores(found, mask) | apls
    table = pd.DataFrame(rows).T.rename_axis("Scene")
    table.loc["Mean"] = table.mean()
    print(markdown(table))


def shrunk(photo: np.ndarray, metres: float) -> tuple[np.ndarray, float]:
    return cv2.resize(photo, None, fx=1 / metres, fy=1 / metres, interpolation=cv2.INTER_AREA), metres


def hazy_counts(photo: np.ndarray) -> np.ndarray:
    return (photo / 255) ** 2.2 * (1500, 1400, 1100) + (250, 450, 750)


@app.command()
def sensors(model: Path | None = None) -> None:
    """Score the test scenes after changes that simulate other cameras."""
    changes = {
        "Unchanged": lambda photo: (photo, 1),
        "Red and blue swapped": lambda photo: (photo[..., ::-1], 1),
        "Grey": lambda photo: (cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), 1),
        "Half as bright": lambda photo: (photo // 2, 1),
        "Haze: half the contrast": lambda photo: (photo // 2 + 100, 1),
        "Linear 11-bit counts": lambda photo: (((photo / 255) ** 2.2 * 1800 + 150).astype(np.uint16), 1),
        "11-bit counts under blue haze": lambda photo: (hazy_counts(photo).astype(np.uint16), 1),
        "The same in 8 bits": lambda photo: ((hazy_counts(photo) / 8).astype(np.uint8), 1),
        "2 m pixels": lambda photo: shrunk(photo, 2),
        "3 m pixels": lambda photo: shrunk(photo, 3),
        "5 m pixels": lambda photo: shrunk(photo, 5),
    }
    rows = []
    for image, mask in pairs("massachusetts/test"):
        photo = cv2.imread(str(image), cv2.IMREAD_COLOR_RGB)
        for name, change in changes.items():
            changed, metres = change(photo)
            found = rg.nn.segment(changed, model=model, resolution_m=metres)
            rows.append({"Change": name, **pixel_scores(found, mask)})
    print(markdown(pd.DataFrame(rows).groupby("Change", sort=False).mean()))


def line_scores(found: rg.RoadGraph, truth: rg.RoadGraph) -> dict[str, float]:
    report = rg.score(found, truth, buffer_m=5, metrics=["buffer"])
    return {"Line precision": report.precision, "Line recall": report.recall, "Line F1": report.f1}


def score_epfl(model: Any) -> dict[str, float]:
    rows = []
    for image, mask in pairs("epfl/test"):
        source = rg.nn.image_evidence(image, model=model, resolution_m=EPFL_M)
        found = source.load()
        lines = line_scores(rg.nn.trace_probabilities(found, source), rg.from_mask(mask, resolution_m=EPFL_M))
        rows.append({"IoU": pixel_scores(found, mask, EPFL_M)["IoU"], **lines})
    return pd.DataFrame(rows).fillna(0).mean().to_dict()


def score_chip(model: Any, chip: Path) -> dict[str, float]:
    source = rg.nn.image_evidence(chip.with_suffix(".tif"), model=model)
    found, truth = source.load(), rg.read(chip.with_suffix(".geojson"))
    iou = score_masks(found, rg.to_mask(truth, like=found)).iou
    return {"IoU": iou, **line_scores(rg.nn.trace_probabilities(found, source), truth)}


@app.command()
def elsewhere(model: Path | None = None, steps: int = 150) -> None:
    """Score other places before and after fine-tuning. SpaceNet's cities are tuned on each other."""
    tuned = rg.nn.train(data_folder() / "imagery" / "epfl", start=model, resolution_m=EPFL_M, steps=steps)
    rows = {("EPFL", "shipped"): score_epfl(model), ("EPFL", "tuned"): score_epfl(tuned)}
    chips = data_folder() / "graded_imagery" / "spacenet"
    for learn, scored in (("vegas_img0", ["paris_img1447"]), ("paris_img1447", ["vegas_img0", "vegas_pan"])):
        image, labels = chips / f"{learn}.tif", chips / f"{learn}.geojson"
        tuned = rg.nn.train(image, labels=labels, start=model, crop=128)
        for name in scored:
            rows[name, "shipped"] = score_chip(model, chips / name)
            rows[name, f"tuned on {learn}"] = score_chip(tuned, chips / name)
    print(markdown(pd.DataFrame(rows).T.rename_axis(["Data", "Model"])))


@app.command()
def ablation(preset: str = "compact", steps: int = 200, batch: int = 6, seeds: int = 2) -> None:
    """Repeat the paper's Table 4: the same steps and crops, with each block on or off."""
    data = rg.nn.read_training_set(data_folder() / "imagery" / "massachusetts" / "train", resolution_m=1)
    blocks = {"Baseline": (0, 0), "PMSE": (1, 0), "FDE": (0, 1), "PMSE and FDE": (1, 1)}
    rows = []
    for seed in range(seeds):
        for name, (pmse, fde) in blocks.items():
            sizes = dataclasses.replace(rg.nn.ARCHITECTURES[preset], pmse=bool(pmse), fde=bool(fde))
            model = rg.nn.train(
                data, preset=preset, architecture=sizes, start="imagenet", steps=steps, batch=batch, seed=seed
            )
            scenes = [
                pixel_scores(rg.nn.segment(image, model=model, resolution_m=1), mask)
                for image, mask in pairs("massachusetts/test")
            ]
            rows.append({"Blocks": name, **pd.DataFrame(scenes).mean()})
            typer.echo(rows[-1], err=True)
    runs = pd.DataFrame(rows).groupby("Blocks", sort=False)
    each = runs["IoU"].agg(lambda scores: ", ".join(f"{score:.3f}" for score in scores))
    print(markdown(runs.mean().assign(**{"IoU by seed": each})))


if __name__ == "__main__":
    app()
