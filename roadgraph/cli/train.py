"""The ``train`` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from roadgraph.cli.common import AsJson, Output, Resolution, numbers, progress_bar, show


def train(
    data: Annotated[Path, Argument(help="A folder of images and masks, or one image with --labels.")],
    output: Output,
    labels: Annotated[Path | None, Option(help="Road lines, an OSM file or a mask for the image.")] = None,
    labelled_area: Annotated[
        str | None,
        Option(help="Where the labels are complete: WEST,SOUTH,EAST,NORTH in degrees, or a vector file."),
    ] = None,
    resolution: Resolution = None,
    crs: Annotated[str | None, Option(help="The system of an image that has only a world file.")] = None,
    bands: Annotated[str | None, Option(help="The red, green and blue bands, as 3,2,1.")] = None,
    pixel: Annotated[
        float | None, Option(help="Metres per pixel for the model; by default those of --start, or 1.")
    ] = None,
    line_width: Annotated[float | None, Option(help="Metres across drawn road lines; by default 7.")] = None,
    preset: Annotated[str, Option(help="compact or paper.")] = "compact",
    start: Annotated[
        str | None,
        Option(help="shipped or a model file to fine-tune; imagenet (a download) or scratch for a new one."),
    ] = None,
    minutes: Annotated[float | None, Option(help="How long to train; by default at most 10.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps, which is repeatable.")] = None,
    batch: Annotated[int | None, Option(help="Crops in each step.")] = None,
    crop: Annotated[int | None, Option(help="The side of a crop in pixels.")] = None,
    rate: Annotated[float | None, Option(help="The highest learning rate.")] = None,
    seed: Annotated[int, Option(help="Seed of the first weights and of the crops.")] = 0,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Fine-tune or train the road segmenter, for extract --model. Repeat a stopped command to resume it."""
    from roadgraph.nn import training

    with progress_bar():
        model = training.train(
            data,
            output,
            preset=preset,
            start=start,
            device=device,
            labels=labels,
            labelled_area=labelled_area and (numbers(labelled_area, float) or Path(labelled_area)),
            resolution_m=resolution,
            crs=crs,
            bands=bands and (numbers(bands, int) or bands),
            pixel_m=pixel,
            line_width_m=line_width,
            minutes=minutes,
            steps=steps,
            batch=batch,
            crop=crop,
            rate=rate,
            seed=seed,
        )
    show(f"{training.card_text(model)}\nWrote {output}", {"model": output, **model.card}, as_json)
