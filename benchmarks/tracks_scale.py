"""Measure the time and peak memory of from_tracks on simulated fixes in unordered Parquet files.

python -m benchmarks.tracks_scale 1 5 50    (millions of fixes)

A million simulated fixes are repeated as further vehicles, each copy shifted by a metre or so.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import roadgraph as rg
from benchmarks.common import data_folder, markdown

RUN = """
import sys, time
from pathlib import Path
import roadgraph as rg
rg.from_tracks(rg.simulate.simulate_tracks(rg.sample(), trips=20))  # Compiles and imports.
start, wall = time.process_time(), time.perf_counter()
graph = rg.from_tracks(sys.argv[1], tiling=rg.Tiling(workers=int(sys.argv[2])))
cpu_s, wall_s = time.process_time() - start, time.perf_counter() - wall
peak_kb = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(graph.meta["fixes"], graph.length_km, cpu_s, wall_s, int(peak_kb) / 1e6)
"""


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


def measure(tracks: Path, workers: int) -> dict[str, float]:
    output = subprocess.check_output([sys.executable, "-c", RUN, tracks, str(workers)], text=True)
    names = ["fixes", "road km", "CPU s", "wall s", "peak GB"]
    return dict(zip(names, map(float, output.split()), strict=True))


def main() -> None:
    rows = {
        ("Athens, unclipped", 2): measure(data_folder() / "tracks/athens_large/points_unclipped.parquet", 2)
    }
    city = rg.from_osm(data_folder() / "osm" / "porto_alegre.osm.pbf")
    base = rg.simulate.simulate_tracks(city, trips=9000, interval_s=5).drop(columns="edge_id")[:1_000_000]
    for millions in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            write_fixes(base, millions, Path(folder))
            for workers in (1, 2) if millions <= 10 else (2,):
                rows[f"{millions} million, simulated", workers] = measure(Path(folder), workers)
    print(markdown(pd.DataFrame(rows).T.rename_axis(["tracks", "workers"]), 2))


if __name__ == "__main__":
    main()
