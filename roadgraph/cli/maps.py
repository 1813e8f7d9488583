"""``roadgraph map``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from roadgraph.cli.common import AsJson, Resolution, progress_bar, show


def draw_map(
    graph: Annotated[Path, typer.Argument(help="A graph, or any vector, OSM or mask file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .html map to explore, or a .png, .pdf or .svg picture.")
    ],
    column: Annotated[str | None, typer.Option(help="Colour the roads by this column, not by grade.")] = None,
    truth: Annotated[Path | None, typer.Option(help="Show the errors against this true map.")] = None,
    edits: Annotated[Path | None, typer.Option(help="Show the edits in this file.")] = None,
    isochrones: Annotated[Path | None, typer.Option(help="Show the isochrones in this file.")] = None,
    overlay: Annotated[
        list[Path] | None, typer.Option(help="Show this vector file too; may be repeated.")
    ] = None,
    image: Annotated[Path | None, typer.Option(help="Show this image beneath the roads.")] = None,
    mask: Annotated[Path | None, typer.Option(help="Show this road mask beneath the roads.")] = None,
    title: Annotated[str | None, typer.Option(help="A heading; the graph's file name if not given.")] = None,
    resolution: Resolution = None,
    as_json: AsJson = False,
) -> None:
    """Draw a graph as one HTML file that works offline, or as a picture."""
    import roadgraph as rg
    from roadgraph.core.files import check_output
    from roadgraph.metrics.sources import load_map

    check_output(output, graph, truth, edits, isochrones, image, mask, *overlay or ())
    with progress_bar():
        roads = load_map(graph, resolution, None)[0]
        stems = [path.stem for path in overlay or ()]
        layers: dict[str, Any] = {
            "errors": truth and rg.score(roads, truth, metrics=["apls"], resolution_m=resolution),
            "edits": edits,
            "isochrones": isochrones,
            "overlays": {
                path.stem if stems.count(path.stem) == 1 else str(path): path for path in overlay or ()
            },
            "image": image,
            "mask": mask,
        }
        draw = rg.explore if output.suffix.lower() in (".html", ".htm") else rg.plot
        draw(roads, output, column=column, resolution_m=resolution, title=title or graph.stem, **layers)
    show(f"Wrote {output}", {"output": output, "edges": len(roads.ends)}, as_json)
