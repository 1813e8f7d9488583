"""The offline demo: simulated tracks and a simulated mask of a real town, extracted and scored."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import roadgraph as rg
from roadgraph.core.crs import WGS84, reproject
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic
from roadgraph.core.progress import report

CREDIT = "Kotka, Finland, © OpenStreetMap contributors. The mask and the tracks are simulated from that map."
_FILES = (
    "simulated_mask.tif",
    "simulated_tracks.csv",
    "openstreetmap.gpkg",
    "roads.gpkg",
    "roads.html",
    "demo.png",
)
_MARKER = "ABOUT.txt"


def run_demo(folder: FilePath, *, seed: int = 0) -> pd.DataFrame:
    """Write the inputs, the graph, a map and ``demo.png`` into a folder; return the scores by source.

    The folder must be new, empty, or that of an earlier demo.
    """
    folder = Path(folder).expanduser()
    if not (folder / _MARKER).exists() and (taken := [name for name in _FILES if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds a {taken[0]} that is not the demo's; choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_text(f"Written by `roadgraph demo`, which overwrites it. {CREDIT}\n", "utf-8")
    mask, tracks, truth, roads, page, picture = (folder / name for name in _FILES)

    report("Simulating")
    town = rg.sample()
    rg.write(town, truth)
    rg.write_mask(rg.simulate.simulate_mask(town, seed=seed), mask)
    with atomic(tracks) as draft:
        rg.simulate.simulate_tracks(town, trips=400, seed=seed).to_csv(draft, index=False)

    graphs = {
        "mask, not repaired": rg.extract(mask=mask, repair=None, grade=False),
        "mask": rg.extract(mask=mask),
        "tracks": rg.extract(tracks=tracks),
        "mask and tracks": rg.extract(mask=mask, tracks=tracks),
    }
    rg.write(graphs["mask and tracks"], roads)
    report("Scoring")
    reports = {name: rg.score(graph, town, metrics=["buffer", "apls"]) for name, graph in graphs.items()}
    scores = pd.DataFrame(
        [
            {key: getattr(each, key) for key in ("precision", "recall", "f1", "apls")}
            for each in reports.values()
        ],
        pd.Index(reports, name="source"),
    )
    report("Drawing")
    rg.explore(graphs["mask and tracks"], page, mask=mask)
    _draw(picture, mask, tracks, graphs["mask and tracks"], scores.loc["mask and tracks"])
    return scores


def _draw(path: Path, mask: Path, tracks: Path, graph: rg.RoadGraph, scores: pd.Series) -> None:
    figure = Figure(figsize=(15, 6), layout="constrained")
    left, middle, right = figure.subplots(1, 3, sharex=True, sharey=True)
    fixes = reproject(pd.read_csv(tracks)[["lon", "lat"]].to_numpy(), WGS84, graph.crs)
    middle.scatter(*fixes.T, s=1.2, color="#333333", alpha=0.35, linewidths=0)
    raster = rg.open_mask(mask).load()
    (west, north), (east, south) = raster.transform @ (0, 0), raster.transform @ raster.shape[::-1]
    left.imshow(raster.values, cmap="Greys", extent=(west, east, south, north))
    rg.plot(graph, ax=right)
    titles = (
        "Road mask with gaps (simulated)",
        "GPS tracks (simulated)",
        f"One graded graph: F1 {scores['f1']:.2f}, APLS {scores['apls']:.2f}",
    )
    for axes, title in zip((left, middle, right), titles, strict=True):
        axes.set(aspect="equal", title=title)
        axes.set_axis_off()
    figure.supxlabel(CREDIT, x=0.01, ha="left", fontsize=9, color="#555555")
    with atomic(path) as draft:
        figure.savefig(draft, dpi=110, bbox_inches="tight")
