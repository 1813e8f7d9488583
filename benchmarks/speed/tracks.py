"""Tracks to a graph, beside the script that users write: rasterise, blur, threshold, thin and trace."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job
from roadgraph.core.crs import metric_crs, reproject


def density_map(file: Path, cell_m: float = 3.0) -> list[shapely.LineString]:
    import cv2
    import sknw
    from skimage.morphology import skeletonize

    fixes = pd.read_parquet(file)
    degrees = fixes[["lon", "lat"]].to_numpy()
    xy = reproject(degrees, 4326, metric_crs(4326, degrees))
    corner = xy.min(axis=0) - 50
    pixels = (xy - corner) / cell_m
    length = np.hypot(*np.diff(pixels, axis=0).T)
    steps = np.flatnonzero((np.diff(fixes.iloc[:, 0]) == 0) & (length * cell_m < 400))
    step = steps.repeat(np.ceil(2 * length[steps]).astype(int))
    share = np.random.default_rng(0).random((len(step), 1))
    column, row = (pixels[step] * (1 - share) + pixels[step + 1] * share).astype(int).T
    width, height = pixels.max(axis=0).astype(int) + 17
    passes = np.bincount(row * width + column, minlength=width * height).astype(np.float32) / 2
    road = cv2.GaussianBlur(passes.reshape(height, width), (0, 0), 1) > 0.25
    traced = sknw.build_sknw(skeletonize(road).astype(np.uint8), multi=True)
    paths = (edge["pts"][:, ::-1] * cell_m + corner for *_, edge in traced.edges(data=True))
    return [shapely.LineString(path).simplify(cell_m) for path in paths]


def from_tracks(large: bool, folder: Path) -> Job:
    town = rg.from_osm(data_folder() / "osm" / "baltimore.osm.pbf")
    fixes = rg.simulate.simulate_tracks(town, trips=10_000 if large else 1000, interval_s=10)
    fixes.to_parquet(file := folder / "fixes.parquet")
    return Job(
        size=len(fixes),
        unit="fixes",
        ours=lambda: rg.from_tracks(file),
        peers={"density script": lambda: density_map(file)},
        command=["extract", "--tracks", file, "-o", folder / "roads.gpkg", "--no-grade"],
    )


CASES = {"from_tracks": from_tracks}
