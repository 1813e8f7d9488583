"""Imports run down the list of packages, never up, and importing does nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import roadgraph

ROOT = Path(roadgraph.__file__).parent
LAYERS = [
    ["__main__", "cli"],
    ["demo", "pipeline", "recipes"],
    ["viz", "simulate"],
    ["nn"],
    ["grading", "routing"],
    ["tracks", "reconnect", "descriptors", "metrics"],
    ["raster", "io", "models"],
    ["core"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FILES = [file for file in sorted(ROOT.rglob("*.py")) if file != ROOT / "__init__.py"]


def imported(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def package(file):
    return file.relative_to(ROOT).parts[0].removesuffix(".py")


def test_imports_run_down():
    upward = [
        f"{file.relative_to(ROOT)} imports {'.'.join(name)}"
        for file in FILES
        for name in imported(file)
        # The top-level names span every layer, so only the pipeline and the command line may use them.
        if name[0] == "roadgraph" and DEPTH.get([*name, ""][1], 1) < DEPTH[package(file)]
    ]
    assert not upward


def test_only_nn_imports_torch():
    heavy = {"torch", "torch_geometric", "transformers"}
    assert {package(file) for file in FILES if any(name[0] in heavy for name in imported(file))} == {"nn"}


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        ("import roadgraph.cli.app", "numpy pandas torch"),
        (
            "import roadgraph as rg; rg.extract(mask=rg.to_mask(rg.sample()))",
            "torch sklearn matplotlib osmnx",
        ),
    ],
)
def test_only_what_is_needed_is_imported(program, absent):
    report = f"import sys; print(*(name for name in {absent.split()} if name in sys.modules), end='')"
    assert subprocess.check_output([sys.executable, "-c", f"{program}; {report}"], text=True) == ""


def test_every_public_name_imports_and_is_documented():
    reference = (ROOT.parent / "docs" / "api.md").read_text("utf-8")
    assert not [
        name for name in roadgraph.__all__ if getattr(roadgraph, name) is None or name not in reference
    ]
