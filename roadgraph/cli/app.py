"""The ``roadgraph`` command: its subcommands, and one line for each error or warning."""

import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from roadgraph.cli import access, compare, demo, extract, grade, maps, score, train
from roadgraph.core.errors import RoadGraphError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
# Each command imports the library inside its function, so that --help stays quick.
app.command()(extract.extract)
app.command()(grade.grade)
app.command()(score.score)
app.command()(compare.compare)
app.command()(access.access)
app.command("map")(maps.draw_map)
app.command()(train.train)
app.command()(demo.demo)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("roadgraph"))
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Routable, graded road graphs from overhead imagery, road masks and GPS tracks."""


def _one_line(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line and exit: 0 on success, 1 for bad input, 2 for bad usage."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: _one_line("Warning", message)
        try:
            app(arguments, prog_name="roadgraph")
        except (RoadGraphError, OSError) as error:
            _one_line("Error", error)
            sys.exit(1)


def run() -> None:
    """Run as a process of its own, in which the garbage collector need not comb the libraries' objects."""
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()
