"""``roadgraph compare``."""

from pathlib import Path
from typing import Annotated

import typer

from roadgraph.cli.common import AsJson, show


def compare(
    found: Annotated[Path, typer.Argument(help="The roads that were seen: a saved graph or any lines.")],
    base: Annotated[Path, typer.Argument(help="The map to update: an OpenStreetMap file or any lines.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the edits: .gpkg, .geojson, or .osm for JOSM."),
    ] = None,
    tolerance: Annotated[float, typer.Option(help="Metres within which two roads are the same.")] = 10.0,
    min_length: Annotated[float, typer.Option(help="The shortest new road to report, in metres.")] = 40.0,
    min_trips: Annotated[int, typer.Option(help="For roads from tracks, the fewest trips that count.")] = 3,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Also list mapped roads that were not seen.")
    ] = False,
    register: Annotated[
        bool, typer.Option(help="Move the found roads onto the base map if they are offset from it.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """List the roads that a base map lacks, as edits joined to it."""
    from roadgraph.io.edits import check_edits_path, write_edits
    from roadgraph.reconnect import updating

    if output is not None:
        check_edits_path(output, found, base)
    edits = updating.compare(
        found,
        base,
        tolerance_m=tolerance,
        min_length_m=min_length,
        min_trips=min_trips,
        unseen=unseen,
        register=register,
    )
    if output is not None:
        write_edits(edits, output)
    text = (
        f"The base map lacks {len(edits.filter(kinds='new_road')):,} roads ({edits.added_m / 1000:,.2f} km)."
    )
    if unseen:
        ways = len(edits.filter(kinds="unseen"))
        text += f" {ways:,} of its ways ({edits.removed_m / 1000:,.2f} km) were not seen."
    show(text, edits.summary(), as_json)
