"""Train the shipped FORCE-Net: ``python -m roadgraph.recipes.forcenet TRAIN_FOLDER OUTPUT.safetensors``."""

from pathlib import Path

import typer

import roadgraph as rg

STEPS = 5346


def main(folder: Path, output: Path, steps: int = STEPS, start: str = "imagenet") -> None:
    """Train the compact network on the Massachusetts tiles in a folder, holding out every ninth scene."""
    rg.nn.train(folder, output, start=start, resolution_m=1.0, steps=steps, taper=0.4)


if __name__ == "__main__":
    typer.run(main)
