"""``roadgraph demo``."""

from pathlib import Path
from typing import Annotated

import typer

from roadgraph.cli.common import AsJson, progress_bar, show


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")] = Path(
        "roadgraph-demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Fixes the simulation.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Extract, grade and score a small town from a simulated mask and simulated tracks, offline."""
    from roadgraph.demo import CREDIT, run_demo

    with progress_bar():
        scores = run_demo(output, seed=seed)
    table = scores.rename_axis(None).to_string(float_format="{:.3f}".format)
    text = f"{CREDIT}\n\n{table}\n\nSee {output / 'demo.png'}, or open {output / 'roads.html'}."
    show(text, {"simulated": True, "folder": output, "scores": scores.to_dict("index")}, as_json)
