"""``roadgraph score``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from roadgraph.cli.common import AsJson, Resolution, progress_bar, show
from roadgraph.core.errors import InputError

_MAP = "a graph, vector, OSM, mask or pickle file; or tiles: a folder, a quoted pattern or a SpaceNet CSV."


def score(
    proposal: Annotated[Path, typer.Argument(help=f"The map to judge: {_MAP}")],
    truth: Annotated[Path, typer.Argument(help="The true map, in any of the same forms.")],
    metrics: Annotated[
        str | None,
        typer.Option(help="Any of buffer, geo, topo, junctions, apls, apls_time, grades, mask, with commas."),
    ] = None,
    buffer: Annotated[
        float | None, typer.Option(help="Metres within which a road counts; 10 if not given.")
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(help="Use the settings of spacenet, spacenet-sat2graph or cityscale.")
    ] = None,
    clip: Annotated[
        bool | None,
        typer.Option(help="Score only inside the maps' footprints; on, unless for a benchmark."),
    ] = None,
    within: Annotated[Path | None, typer.Option(help="Score only inside the polygons of this file.")] = None,
    recall_on: Annotated[
        str | None, typer.Option(help="A true-or-false column of the truth: only those roads can be missed.")
    ] = None,
    split: Annotated[
        Path | None, typer.Option(help="A data_split.json that lists the tiles to score.")
    ] = None,
    subset: Annotated[str, typer.Option(help="Which of the split's lists to score.")] = "test",
    images: Annotated[Path | None, typer.Option(help="The tiles' GeoTIFFs, to place a SpaceNet CSV.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the scores as .json or .csv.")
    ] = None,
    errors: Annotated[
        Path | None, typer.Option(help="Draw the errors in a .html, .png, .pdf or .svg file.")
    ] = None,
    resolution: Resolution = None,
    seed: Annotated[int, typer.Option(min=0, help="For the samples drawn on large graphs.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Score a road map, or a benchmark's tiles, against the truth."""
    import roadgraph as rg
    from roadgraph.core.files import check_output
    from roadgraph.metrics.tiles import is_tiled

    inputs = [path for path in (proposal, truth, within, split) if path and path.exists()]
    for path, endings in ((output, (".json", ".csv")), (errors, (".html", ".png", ".pdf", ".svg"))):
        if path is not None:
            if path.suffix.lower() not in endings:
                raise InputError(f"Cannot tell the format of {path}; end its name in {' or '.join(endings)}.")
            check_output(path, *inputs)
    tiled = is_tiled(proposal)
    if tiled != is_tiled(truth):
        raise InputError("Give two single maps, or two sets of tiles (folders, patterns or SpaceNet CSVs).")
    if (errors if tiled else split or images) is not None:
        raise InputError("--errors is for two single maps; --split and --images are for sets of tiles.")
    options: dict[str, Any] = {
        "metrics": None if metrics is None else metrics.split(","),
        "buffer_m": buffer,
        "benchmark": benchmark,
        "clip": within or clip,
        "recall_on": recall_on,
        "resolution_m": resolution,
        "seed": seed,
    }
    report: rg.Report | rg.TileReport
    with progress_bar():
        if tiled:
            report = rg.score_tiles(proposal, truth, split=split, subset=subset, images=images, **options)
        else:
            report = rg.score(proposal, truth, **options)
        if errors is not None:
            draw = rg.explore if errors.suffix.lower() == ".html" else rg.plot
            draw(report, errors, title=f"{proposal.name} against {truth.name}")
    if output is not None:
        report.save(output)
    show(report, report.to_dict(), as_json)
