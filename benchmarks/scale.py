"""Start-up time, very large inputs, and what a second worker gains: ``python -m benchmarks.scale``.

The large inputs are simulated. The mask is a square of Liège's OSM roads, drawn at 1 m per pixel and
repeated. The tracks are a million fixes, repeated as further vehicles, each copy shifted by a metre or so.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from benchmarks.speed.harness import run_python
from benchmarks.speed.masks import city_square
from roadgraph.raster.evidence import Evidence, Patch, Window

#: The process reports its own peak, since the figure that its parent can ask for includes the parent's.
COMMAND = """
from roadgraph.cli.app import run
try:
    run()
finally:
    print(open("/proc/self/status").read())
"""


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
    output = subprocess.check_output([sys.executable, "-c", COMMAND, *map(str, arguments)], text=True)
    return time.perf_counter() - start, int(output.split("VmHWM:")[1].split()[0]) / 1e6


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


def write_fixes(base: pd.DataFrame, copies: int, folder: Path) -> None:
    """Scatter every trip over all the files, in no order."""
    rng = np.random.default_rng(0)
    shifts = rng.normal(0, 1e-5, (copies, 2))
    for number, rows in enumerate(np.array_split(rng.permutation(len(base)), copies)):
        copy = rng.permutation(len(rows) * copies)
        part, copy = base.iloc[rows[copy % len(rows)]], copy // len(rows)
        part = part.assign(vehicle_id=part.vehicle_id * copies + copy)
        part[["lon", "lat"]] += shifts[copy]
        part.to_parquet(folder / f"part-{number}.parquet", index=False)


def large_tracks(folder: Path) -> pd.DataFrame:
    city = rg.from_osm(data_folder() / "osm" / "porto_alegre.osm.pbf")
    base = rg.simulate.simulate_tracks(city, trips=9000, interval_s=5).drop(columns="edge_id")[:1_000_000]
    files = {
        "Athens, 72,439 real fixes over 149 by 98 km": data_folder()
        / "tracks/athens_large/points_unclipped.parquet"
    }
    for millions in (5, 50):
        (parts := folder / f"{millions} million").mkdir()
        write_fixes(base, millions, parts)
        files[f"{millions} million fixes"] = parts
    output = ["-o", folder / "roads.parquet"]
    rows = {name: measured("extract", "--tracks", file, *output) for name, file in files.items()}
    return pd.DataFrame(rows, ["Seconds", "Peak, GB"]).T.rename_axis("Tracks")


def workers(folder: Path) -> pd.DataFrame:
    def seconds(job, count: int) -> float:
        start = time.perf_counter()
        with rg.workers(count):
            job()
        return time.perf_counter() - start

    scene = cv2.imread(str(data_folder() / "imagery/massachusetts/test/valid02_sat.jpg"))[..., ::-1]
    image = np.tile(scene, (6, 6, 1))[:8192, :8192]
    rg.from_image(scene, resolution_m=1)
    jobs = {
        "`from_image`, 8,192 px square": lambda: rg.from_image(image, resolution_m=1),
        "`from_mask`, 16,000 px square": lambda: rg.from_mask(folder / "16000.tif"),
        "`extract`, the same mask": lambda: rg.extract(mask=folder / "16000.tif"),
        "`from_tracks`, 5 million fixes": lambda: rg.from_tracks(folder / "5 million"),
    }
    rows = {}
    for name, job in jobs.items():
        times = [[seconds(job, count) for count in (1, 2)]]
        while np.sum(times) < 40:  # By turns, so that a slow spell of the machine falls on both.
            times.append([seconds(job, count) for count in (1, 2)])
        one, two = np.min(times, axis=0)
        rows[name] = {"One worker, s": one, "Two workers, s": two, "Times as fast": one / two}
    return pd.DataFrame(rows).T.rename_axis("Job")


if __name__ == "__main__":
    print(markdown(start_up(), 2), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as name:
        print(markdown(large_masks(Path(name), rg.to_mask(city_square(8192), resolution_m=1)), 1), end="\n\n")
        print(markdown(large_tracks(Path(name)), 1), end="\n\n")
        print(markdown(workers(Path(name)), 2))
