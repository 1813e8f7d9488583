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


def _fixes(trips: int, folder: Path) -> tuple[rg.RoadGraph, Path, int]:
    town = rg.from_osm(data_folder() / "osm" / "baltimore.osm.pbf")
    fixes = rg.simulate.simulate_tracks(town, trips=trips, interval_s=10)
    fixes.to_parquet(file := folder / "fixes.parquet")
    return town, file, len(fixes)


def from_tracks(large: bool, folder: Path) -> Job:
    _, file, count = _fixes(10_000 if large else 1000, folder)
    return Job(
        size=count,
        unit="fixes",
        ours=lambda: rg.from_tracks(file),
        peers={"density script": lambda: density_map(file)},
        command=["extract", "--tracks", file, "-o", folder / "roads.gpkg", "--no-grade"],
    )


def key_grids(large: bool, folder: Path) -> Job:
    _, file, count = _fixes(1000 if large else 100, folder)
    return Job(size=count, unit="fixes", ours=lambda: rg.from_tracks(file, method="paper_filled"))


def fit_key_grids(large: bool, folder: Path) -> Job:
    town, file, count = _fixes(200 if large else 20, folder)
    return Job(
        size=count,
        unit="fixes",
        ours=lambda: rg.tracks.fit_key_grids(rg.tracks.key_grid_table(file, town), trees=20),
    )


def simulate_tracks(large: bool, folder: Path) -> Job:
    town, trips = rg.sample(), 3000 if large else 300
    return Job(size=trips, unit="trips", ours=lambda: rg.simulate.simulate_tracks(town, trips=trips))


CASES = {
    "from_tracks": from_tracks,
    "from_tracks, key grids": key_grids,
    "fit_key_grids": fit_key_grids,
    "simulate_tracks": simulate_tracks,
}
