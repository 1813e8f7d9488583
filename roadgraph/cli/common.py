"""What the commands share: options, and how results and progress are shown."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roadgraph.core.progress import on_progress

if TYPE_CHECKING:
    from roadgraph.core.graph import RoadGraph

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, for programs.")]
Resolution = Annotated[
    float | None, typer.Option("--resolution", help="Metres per pixel, for a raster with no georeference.")
]


def numbers(text: str, kind: type) -> tuple[Any, ...]:
    """Read numbers with commas between them; anything else gives none."""
    try:
        return tuple(kind(part) for part in text.split(","))
    except ValueError:
        return ()


def show(text: object, facts: Mapping[str, Any], as_json: bool) -> None:
    """Print a command's result: `text` for people, or `facts` for programs."""
    print(json.dumps(facts, indent=2, default=str) if as_json else text)


def graph_facts(graph: "RoadGraph") -> dict[str, Any]:
    """Sum a graph up for ``--json``."""
    edges = graph.edges
    facts: dict[str, Any] = {
        "nodes": len(graph.xy),
        "edges": len(edges),
        "length_km": graph.length_km,
        "crs": None if graph.crs is None else graph.crs.to_string(),
    }
    for column in ("origin", "road_grade"):
        if column in edges:
            facts[f"km_by_{column}"] = (edges.groupby(column)["length_m"].sum() / 1000).to_dict()
    return facts


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the library's progress on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        current: dict[str, TaskID] = {}

        def update(stage: str, done: int, total: int | None) -> None:
            if stage not in current:
                while current:
                    bar.remove_task(current.popitem()[1])
                current[stage] = bar.add_task(stage, total=total)
            bar.update(current[stage], completed=done, total=total)

        with on_progress(update):
            yield
