"""``roadgraph extract``."""

import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import roadgraph as rg
from roadgraph.cli.common import AsJson, Resolution, graph_facts, numbers, progress_bar, show
from roadgraph.core.errors import InputError, require, warn


class Repair(StrEnum):
    """How gaps are closed."""

    learned = "learned"
    paper = "paper"
    none = "none"


def extract(
    output: Annotated[Path, Option("--output", "-o", help="The graph to write; with --each, a folder.")],
    image: Annotated[Path | None, Option(help="Overhead imagery: a file, a VRT or a folder.")] = None,
    mask: Annotated[Path | None, Option(help="A road mask: a file, a VRT or a folder.")] = None,
    tracks: Annotated[Path | None, Option(help="GPS tracks: a file or a folder.")] = None,
    resolution: Resolution = None,
    crs: Annotated[str | None, Option(help="The system of an input that declares none.")] = None,
    within: Annotated[
        str | None, Option(help="Keep one area: WEST,SOUTH,EAST,NORTH in degrees, or a vector file.")
    ] = None,
    repair: Annotated[Repair, Option(help="How gaps are closed.")] = Repair.learned,
    grade: Annotated[bool, Option(help="Grade the roads high, medium or low.")] = True,
    register: Annotated[bool, Option(help="Several sources: undo an offset between them.")] = True,
    threshold: Annotated[
        float | None, Option(help="Rasters: the probability from which a pixel is road.")
    ] = None,
    full_scale: Annotated[float | None, Option(help="Masks: the value that means certain road.")] = None,
    model: Annotated[Path | None, Option(help="Images: a model made by `roadgraph train`.")] = None,
    bands: Annotated[str | None, Option(help="Images: the red, green and blue bands, as 3,2,1.")] = None,
    device: Annotated[str | None, Option(help="Images: auto, cpu or cuda.")] = None,
    probabilities: Annotated[Path | None, Option(help="Images: also write this GeoTIFF.")] = None,
    column: Annotated[
        list[str] | None,
        Option(help="Tracks: name a column, as x=east; also y, time, trip, vehicle, heading and speed."),
    ] = None,
    datum: Annotated[str | None, Option(help="Tracks: gcj02 for Chinese data.")] = None,
    min_vehicles: Annotated[int | None, Option(help="Tracks: drop roads that fewer vehicles used.")] = None,
    method: Annotated[str | None, Option(help="Tracks: learned, paper or paper_filled.")] = None,
    classifier: Annotated[Path | None, Option(help="Tracks: a saved key-grid classifier.")] = None,
    each: Annotated[bool, Option("--each", help="Treat a folder as independent chips.")] = False,
    suffix: Annotated[str, Option(help="With --each: the format to write.")] = ".gpkg",
    tile_size: Annotated[int, Option(help="The side of a tile in pixels.")] = 2048,
    workers: Annotated[int | None, Option(help="Threads; by default one per core.")] = None,
    scheduler: Annotated[
        str | None, Option(help="Run the tiles on the Dask scheduler at this address.")
    ] = None,
    resume: Annotated[Path | None, Option(help="Keep finished tiles in this folder, and reuse them.")] = None,
    as_json: AsJson = False,
) -> None:
    """Turn imagery, a road mask or GPS tracks into a repaired, graded road graph."""
    from roadgraph.io.formats import check_writable

    area = None if within is None else numbers(within, float) or Path(within)
    options: dict[str, Any] = {
        "image": image,
        "mask": mask,
        "resolution_m": resolution,
        "within": area,
        "repair": None if repair == Repair.none else repair.value,
        "grade": grade,
        "register": register,
        "model": model,
        "mask_options": _given(threshold=threshold, full_scale=full_scale, crs=crs),
        "image_options": _given(
            threshold=threshold,
            bands=bands and (numbers(bands, int) or bands),
            device=device,
            output=probabilities,
            crs=crs,
        ),
    }
    track_options = _given(
        crs=crs, datum=datum, min_vehicles=min_vehicles, method=method, classifier=classifier
    ) | {"columns": {role: name for role, _, name in (pair.partition("=") for pair in column or ())}}
    if each and (tracks or probabilities):
        raise InputError("--each takes neither --tracks nor --probabilities.")
    if not each:
        check_writable(output, image, mask, tracks, area, model, classifier)
    with _cluster(scheduler) as executor, progress_bar():
        options["tiling"] = rg.Tiling(tile_size, executor, workers, resume)
        if each:
            chips = rg.extract_each(output, suffix=suffix, **options)
        else:
            graph = rg.extract(tracks=tracks, track_options=track_options, **options)
            rg.write(graph, output)
    if not each:
        show(f"Wrote {output}: {graph.summary()}", {"output": output, **graph_facts(graph)}, as_json)
        return
    failed = int(chips["error"].notna().sum())
    rows = chips.astype(object).where(chips.notna(), None).to_dict("index")
    show(f"Wrote {len(chips) - failed:,} of {len(chips):,} graphs to {output}.", rows, as_json)
    if failed:
        raise typer.Exit(1)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    distributed = require("distributed", extra="cluster")
    try:
        client = distributed.Client(address, set_as_default=False)
    except ValueError as error:
        raise InputError(f"{address} is not a scheduler's address, such as tcp://host:8786.") from error
    with client:
        warnings.filterwarnings("ignore", "Sending large graph")  # Batches of fixes have no other way to go.
        if not client.nthreads():
            warn(f"The scheduler has no workers yet; waiting for one (`dask worker {address}`).")
        yield client.get_executor(pure=False)
