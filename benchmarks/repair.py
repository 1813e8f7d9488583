"""Repair and map updating.

``python -m benchmarks.repair [masks] [calibration] [harm] [offsets] [updating]``
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.models.forest import shipped_forest
from roadgraph.recipes.repair_scenes import Scene, bare, make_scenes
from roadgraph.recipes.repair_scorer import HELD_OUT, examples
from roadgraph.reconnect.learned import REMOVAL_CONFIDENCE, learned_edits
from roadgraph.reconnect.proposal import EDIT_KINDS, MAX_GAP_M

PLOT = Path("docs/models/repair-reliability.png")


def real_scenes() -> Iterator[Scene]:
    for file in sorted(data_folder().glob("predicted_masks/*/*_pred.png")):
        mask = rg.open_mask(file, resolution_m=1).load()
        truth = rg.from_mask(str(file).replace("_pred", "_mask"), resolution_m=1)
        yield Scene(file.parent.name, rg.from_mask(mask), mask, truth)


def masks() -> None:
    """Score each method, and each kind of edit added in turn, on the masks of two other networks."""
    rows = []
    for scene in real_scenes():
        graph, mask = scene.graph, scene.evidence
        graphs = {
            "Traced, no repair": graph,
            "The paper's endpoint matching": rg.repair(graph, method="paper"),
        }
        for count, kind in enumerate(EDIT_KINDS, 1):
            name = (
                ("Learned: " if count == 1 else "and ") + f"`{kind}`" + ", on request" * (kind == "fragment")
            )
            graphs[name] = rg.repair(graph, evidence=mask, kinds=EDIT_KINDS[:count])
        graphs["Learned, on the bare graph with no raster"] = rg.repair(bare(graph))
        options = {"max_gap_m": MAX_GAP_M["learned"], "min_confidence": None, "kinds": EDIT_KINDS}
        graphs["Ceiling: the truth picks among the candidates"] = graph.apply(
            learned_edits(graph, mask, scorer=scene.oracle, **options)
        )
        for name, repaired in graphs.items():
            report = rg.score(repaired, scene.truth, metrics=["buffer", "apls"], buffer_m=5)
            rows.append({"Method": name, "masks": scene.style, "APLS": report.apls, "F1 at 5 m": report.f1})
    table = pd.DataFrame(rows)
    means = table.groupby("Method", sort=False)[["APLS", "F1 at 5 m"]].mean()
    print(markdown(means.join(table.pivot_table("APLS", "Method", "masks").add_prefix("APLS, "))))


def calibration() -> None:
    """Plot how often candidates of each confidence are right, on simulated and on real masks."""
    files = [data_folder() / "osm" / f"{place}.osm.pbf" for place in HELD_OUT]
    simulated = (
        scene for file in files for scene in make_scenes(file, 8, seed=100) if scene.style != "intact"
    )
    sets = {"Simulated, unseen cities": simulated, "Real masks": real_scenes()}
    figure, rows = Figure(figsize=(8, 4), layout="constrained"), {}
    axes = figure.subplots(1, 2, sharey=True)
    for name, scenes in sets.items():
        tables = examples(scenes, shipped_forest("repair_links"))
        for ax, what, table in zip(axes, ("links", "fragments"), tables, strict=True):
            table = table.assign(confidence=shipped_forest(f"repair_{what}").predict(table)[:, 1])
            bins = table.groupby((table.confidence * 10).astype(int).clip(upper=9))
            means = bins[["confidence", "label"]].mean()
            error = np.average((means.confidence - means.label).abs(), weights=bins.size())
            rows[f"{name}: {what}"] = {"Candidates": len(table), "Calibration error": error}
            if what == "fragments":
                removed = table.label[table.confidence >= REMOVAL_CONFIDENCE]
                print(f"{name}: {1 - removed.mean():.0%} of {len(removed)} removals are true roads.")
            ax.plot(means.confidence, means.label, marker="o", label=name)
            ax.set(title=what.title(), xlabel="Confidence", xlim=(0, 1), ylim=(0, 1))
    for ax in axes:
        ax.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
    axes[0].set(ylabel="Share that is right")
    axes[0].legend(frameon=False)
    figure.savefig(PLOT, dpi=90)
    print(markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis("Set")))


def harm() -> None:
    """Repair intact OpenStreetMap networks, with their tags and with nothing but their lines."""
    rows = {}
    for place in HELD_OUT:
        graph = rg.from_osm(data_folder() / "osm" / f"{place}.osm.pbf")
        tagged, hidden, paper = (
            rg.propose_repairs(graph),
            rg.propose_repairs(bare(graph).replace(footprint=None), kinds=EDIT_KINDS),
            rg.propose_repairs(graph, method="paper"),
        )
        metres = {
            "Added, %": tagged.added_m,
            "Added, tags hidden, %": hidden.added_m,
            "Removed on request, tags hidden, %": hidden.removed_m,
            "The paper adds, %": paper.added_m,
        }
        rows[place] = {name: m / graph.length_km / 10 for name, m in metres.items()}
    print(markdown(pd.DataFrame(rows).T.rename_axis("Place")))


def offsets() -> None:
    """Fuse each true mask's graph with a real prediction that was shifted, or turned, out of place."""
    warnings.simplefilter("ignore", rg.RoadGraphWarning)
    rng, rows = np.random.default_rng(0), []
    moves = {"None": (0, 0), "30 m": (30, 0), "300 m": (300, 0), "30 m and 1 degree": (30, 1)}
    for scene in real_scenes():
        for name, (metres, degrees) in moves.items():
            shift = metres * np.exp(2j * np.pi * rng.random())
            moved = rg.from_lines(
                scene.graph.edges.rotate(degrees, (750, -750)).translate(shift.real, shift.imag)
            )
            rows.append({"Offset": name})
            for column, register in (("Registered", True), ("`register=False`", False)):
                fused = rg.fuse({"truth": scene.truth, "found": moved}, register=register)
                rows[-1][column] = 100 * (fused.length_km / scene.truth.length_km - 1)
    print(markdown(pd.DataFrame(rows).groupby("Offset", sort=False).mean(), 1))


def share_near(lines: gpd.GeoSeries, others: gpd.GeoSeries, metres: float = 10) -> np.ndarray:
    packed = Lines.from_shapely(lines.to_numpy())
    line, along, _ = packed.sample(2)
    hits = LineIndex(Lines.from_shapely(others.to_numpy())).nearest(packed.interpolate(line, along), metres)
    return np.bincount(line, hits.line >= 0) / np.bincount(line)


def updating() -> None:
    """Hide whole ways that make up 10% of Porto's driven roads, and look for them in the taxis' tracks."""
    folder = data_folder() / "tracks" / "porto"
    found = rg.from_tracks(folder / "points.parquet")
    reference = gpd.read_parquet(folder / "reference.parquet").to_crs(found.crs)
    driven = reference[reference.travelled]
    rows = []
    for seed in range(5):
        ways = driven.length.groupby(driven.osm_id).sum().sample(frac=1, random_state=seed)
        hide = reference.travelled & reference.osm_id.isin(ways.index[ways.cumsum() <= 0.1 * ways.sum()])
        hidden, rest = reference.geometry[hide], reference.geometry[~hide]
        apart = share_near(hidden, rest) < 0.5
        base = rg.RoadGraph.from_lines(rest, join="ends", keep_duplicates=True)
        edits = rg.compare(found, base)
        choices = {
            "Default": edits,
            "Confidence of 0.5 or more": edits.filter(min_confidence=0.5),
            "`min_trips=1`": rg.compare(found, base, min_trips=1),
        }
        for name, chosen in choices.items():
            reported = chosen["geometry"]
            share, false = share_near(hidden, reported), share_near(reported, hidden) < 0.5
            rows.append(
                {
                    "Reports": name,
                    "Hidden length recovered": np.average(share, weights=hidden.length),
                    "Of hidden roads over 10 m from the map": np.average(
                        share[apart], weights=hidden.length[apart]
                    ),
                    "Reported length that was hidden": 1 - np.average(false, weights=reported.length),
                    "False reports per 100 km found": 100 * false.sum() / found.length_km,
                }
            )
    print(markdown(pd.DataFrame(rows).groupby("Reports", sort=False).mean(), 2))


if __name__ == "__main__":
    for part in (masks, calibration, harm, offsets, updating):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__doc__}\n", flush=True)
            part()
