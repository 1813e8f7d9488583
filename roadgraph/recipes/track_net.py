"""Train the network that finds centrelines in GPS tracks, on simulated tracks alone.

Run ``python -m roadgraph.recipes.track_net OSM_FOLDER OUTPUT.npz``.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.io.tracks import Fixes
from roadgraph.models.storage import save_arrays
from roadgraph.recipes.scenes import Scene, scenes
from roadgraph.tracks import cells, drawing, network
from roadgraph.tracks.cleaning import clean
from roadgraph.tracks.traffic import Traffic

_PATCHES_A_SCENE = 4

Patch = tuple[Array, Array, Array]


def scene_patches(scene: Scene, rng: np.random.Generator) -> Iterator[Patch]:
    """Turn one scene, rotated and perhaps mirrored, into patches of keys, features and targets."""
    roads, fixes, driven = scene
    angle, mirror = rng.uniform(0, 2 * np.pi), rng.choice([1, 1, -1])
    turn = np.array([[np.cos(angle), np.sin(angle)], [-mirror * np.sin(angle), mirror * np.cos(angle)]])
    lines = Lines(roads.lines.coords @ turn, roads.lines.offsets)

    seconds = (fixes.time - fixes.time.min()).dt.total_seconds().to_numpy()
    ids = fixes.trip_id.to_numpy()
    trips, _ = clean(
        Fixes(fixes[["x", "y"]].to_numpy() @ turn, seconds, ids, ids), spacing_m=drawing.SPACING_M
    )
    if not len(trips):
        return
    counts = Traffic()
    counts.add(**drawing.draw(trips))
    keys, features = counts.features()
    rows, columns = cells.from_keys(keys)
    used, every_road = LineIndex(lines.take(driven)), LineIndex(lines)
    _, patch = cells.coarsen(keys, network.PATCH_CELLS)
    for number in np.unique(rng.choice(patch, _PATCHES_A_SCENE)):
        inside = patch == number
        centres = cells.centres(keys[inside], drawing.CELL_M)
        offsets = (np.indices((network.FINE,) * 2).reshape(2, -1).T - 1)[:, ::-1] * [1, -1] * network.FINE_M
        off_m = used.nearest(centres[:, None] + offsets, 10).distance.reshape(len(centres), -1)
        near = every_road.nearest(centres, 10).line >= 0
        targets = np.column_stack([np.exp(-0.5 * (off_m / 2.7) ** 2), near])
        local = cells.to_keys(rows[inside] % network.PATCH_CELLS, columns[inside] % network.PATCH_CELLS)
        yield local, features[inside].astype(np.float16), np.rint(targets * 255).astype(np.uint8)


def make_patches(folder: Path, count: int, seed: int = 0) -> list[Patch]:
    """Simulate about this many scenes over a folder of OSM files, and cut patches from them."""
    rng = np.random.default_rng(seed)
    return [patch for scene in scenes(folder, count, rng) for patch in scene_patches(scene, rng)]


def save(weights: dict[str, Array], path: Path) -> None:
    """Write weights as half-precision arrays."""
    save_arrays(path, {"kind": "track_net"}, {name: w.astype(np.float16) for name, w in weights.items()})


def main() -> None:
    """Simulate, train and save."""
    from roadgraph.nn.tracknet import fit

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("osm", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--scenes", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=9000)
    options = parser.parse_args()
    save(fit(make_patches(options.osm, options.scenes), steps=options.steps), options.output)


if __name__ == "__main__":
    main()
