"""Start-up time, very large masks, and what a second worker gains: ``python -m benchmarks.scale``.

The large mask is simulated: a square of Liège's OSM roads, drawn at 1 m per pixel and repeated.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from benchmarks.speed.harness import run_python
from benchmarks.speed.masks import city_square
from roadgraph.raster.evidence import Evidence, Patch, Window


class Repeated(Evidence):
    """A square raster, mirrored again and again so that its roads join up."""

    def __init__(self, raster: rg.Raster, side: int) -> None:
        self.levels, self.shape, self.transform, self.crs = (
            raster.levels,
            (side, side),
            raster.transform,
            raster.crs,
        )

    def read(self, window: Window) -> Patch:
        period = 2 * len(self.levels)
        rows, columns = (np.arange(*span) % period for span in window.ranges)
        return Patch(
            self.levels[np.minimum(rows, period - 1 - rows)][:, np.minimum(columns, period - 1 - columns)]
        )

    def identity(self) -> str:
        return str(self.shape)


def measured(*arguments: object) -> tuple[float, float]:
    """Run a command; give its seconds and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "roadgraph", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def start_up() -> pd.DataFrame:
    programs = {
        "`import roadgraph`": ["-c", "import roadgraph"],
        "`roadgraph --help`": ["-m", "roadgraph", "--help"],
        "`import geopandas`": ["-c", "import geopandas"],
    }
    seconds = {name: min(run_python(*program) for _ in range(5)) for name, program in programs.items()}
    return pd.Series(seconds, name="Seconds").rename_axis("New process").to_frame()


def large_masks(folder: Path, square: rg.Raster) -> pd.DataFrame:
    rows = {}
    for side in (16_000, 50_000):
        rg.write_mask(Repeated(square, side), folder / f"{side}.tif")
        command = ["extract", "--mask", folder / f"{side}.tif", "-o", folder / "roads.parquet"]
        for job, options in {"traced": ["--repair", "none", "--no-grade"], "repaired and graded": []}.items():
            seconds, peak = measured(*command, *options)
            rows[f"{side:,} px square, {job}"] = {
                "Seconds": seconds,
                "Seconds per 1,000 km²": seconds / side**2 * 1e9,
                "Peak, GB": peak,
            }
    return pd.DataFrame(rows).T.rename_axis("Mask")


def workers(folder: Path) -> pd.DataFrame:
    def seconds(job, count: int) -> float:
        start = time.perf_counter()
        job(tiling=rg.Tiling(workers=count))
        return time.perf_counter() - start

    import cv2
    import torch

    torch.set_num_threads(1)  # Otherwise one worker would use both cores too.
    scene = cv2.imread(str(data_folder() / "imagery/massachusetts/test/valid02_sat.jpg"))[..., ::-1]
    image = np.tile(scene, (6, 6, 1))[:8192, :8192]
    rg.from_image(scene, resolution_m=1)
    jobs = {
        "`from_mask`, 16,000 px square": lambda **options: rg.from_mask(folder / "16000.tif", **options),
        "`from_image`, 8,192 px square": lambda **options: rg.from_image(image, resolution_m=1, **options),
    }
    rows = {}
    for name, job in jobs.items():
        one, two = (min(seconds(job, count) for _ in range(2)) for count in (1, 2))
        rows[name] = {"One worker, s": one, "Two workers, s": two, "Times as fast": one / two}
    return pd.DataFrame(rows).T.rename_axis("Job")


if __name__ == "__main__":
    print(markdown(start_up(), 2), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as name:
        print(markdown(large_masks(Path(name), rg.to_mask(city_square(8192), resolution_m=1)), 1), end="\n\n")
        print(markdown(workers(Path(name)), 2))
