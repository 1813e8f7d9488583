"""Fit the two shipped key-grid forests, with and without filling, on simulated tracks alone.

Run ``python -m roadgraph.recipes.key_grids OSM_FOLDER OUTPUT_FOLDER``.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from roadgraph.recipes.scenes import scenes
from roadgraph.tracks.keygrids import fit_key_grids, key_grid_table

_CELLS_A_SCENE = 2000


def main() -> None:
    """Simulate, fit and save."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("osm", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--scenes", type=int, default=60)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    tables: dict[str, list[pd.DataFrame]] = {"key_grids": [], "key_grids_filled": []}
    for scene in scenes(options.osm, options.scenes, np.random.default_rng(1)):
        for fill, parts in enumerate(tables.values()):
            table = key_grid_table(scene.fixes, scene.roads, fill=bool(fill))
            parts.append(table.sample(min(len(table), _CELLS_A_SCENE), random_state=0))
    for name, parts in tables.items():
        fit_key_grids(pd.concat(parts), trees=50).save(options.output / f"{name}.npz")


if __name__ == "__main__":
    main()
