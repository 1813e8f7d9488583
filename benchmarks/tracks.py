"""Score the maps made from real GPS tracks. No shipped model was fitted on any of these cities.

python -m benchmarks.tracks
"""

import warnings

import geopandas as gpd
import numpy as np
import pandas as pd

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from roadgraph.core.lines import Lines
from roadgraph.core.nearest import LineIndex
from roadgraph.io.tracks import TrackFormat
from roadgraph.tracks.attributes import strong_pieces
from roadgraph.tracks.drawing import SPACING_M
from roadgraph.tracks.loading import open_fleet
from roadgraph.tracks.refining import survey
from roadgraph.tracks.roads import Roads

CITIES = ("chicago", "porto", "athens_large", "blaesheim")
WELL_DRIVEN_TRACKS = 10


def reference(city: str) -> gpd.GeoDataFrame:
    return gpd.read_parquet(data_folder() / "tracks" / city / "reference.parquet")


def scores(graph: rg.RoadGraph, truth: gpd.GeoDataFrame) -> dict[str, float]:
    report = rg.score(graph, truth, metrics=["buffer", "geo"], recall_on="travelled", clip=False)
    return {"precision": report.precision, "recall": report.recall, "F1": report.f1, "GEO": report.geo_f1}


def largest_piece(graph: rg.RoadGraph, connection: str) -> float:
    """Give the share of the length in the largest weakly or strongly connected piece."""
    u, v = graph.ends.T
    piece = strong_pieces(graph.ends, graph.edges.oneway.to_numpy() & (connection == "strong"), len(graph.xy))
    length = graph.lines.length * (piece[u] == piece[v])
    return np.bincount(piece[u], length, 1).max() / max(graph.lines.length.sum(), 1)


def directions(graph: rg.RoadGraph, truth: gpd.GeoDataFrame) -> pd.DataFrame:
    """Compare points along the well-driven roads with the nearest edge that runs alongside, within 15 m."""
    truth = truth[truth.n_tracks >= WELL_DRIVEN_TRACKS].to_crs(graph.crs)
    lines = Lines.from_shapely(truth.geometry.to_numpy())
    road, along, metres = lines.sample(5.0)
    xy = lines.interpolate(road, along)
    hits = LineIndex(graph.lines).within(xy, 15.0)
    cosine = (graph.lines.tangent(hits.line, hits.along) * lines.tangent(road, along)[hits.point]).sum(axis=1)
    found = pd.DataFrame({"cosine": cosine, "oneway": graph.edges.oneway.to_numpy()[hits.line]}, hits.point)
    found = found.iloc[np.argsort(hits.distance)].query("abs(cosine) > 0.7")
    found = found[~found.index.duplicated()].reindex(range(len(road)))
    oneway = truth.oneway.to_numpy(bool)[road]
    outcome = np.select(
        [found.cosine.isna(), found.oneway != oneway, oneway & (found.cosine < 0)],
        ["not found", "wrong status", "wrong direction"],
        "right",
    )
    kind = pd.Series(np.where(oneway, "one-way", "two-way"), name="reference")
    return pd.crosstab(kind, outcome, metres / metres.sum(), aggfunc="sum", margins=True).fillna(0)


def main() -> None:
    rows, maps = {}, {}
    for method in ("learned", "paper_filled", "paper"):
        for city in CITIES:
            with warnings.catch_warnings(action="ignore", category=rg.RoadGraphWarning):
                graph = rg.from_tracks(data_folder() / "tracks" / city / "points.parquet", method=method)
            maps[method, city] = graph
            rows[method, city] = scores(graph, reference(city)) | {
                "joined": largest_piece(graph, "weak"),
                "drivable": largest_piece(graph, "strong"),
            }
        rows[method, "mean"] = pd.DataFrame([rows[method, city] for city in CITIES]).mean().to_dict()
    print(markdown(pd.DataFrame(rows).T.rename_axis(["method", "city"])), end="\n\n")
    truth = reference("porto")
    print(markdown(directions(maps["learned", "porto"], truth)), end="\n\n")
    print("With the reference's own lines in place of the extracted ones:")
    with open_fleet(data_folder() / "tracks" / "porto" / "points.parquet", TrackFormat(), SPACING_M) as fleet:
        roads, table = survey(Roads.of(rg.from_lines(truth[["geometry"]])), fleet, 1, rg.Tiling())
    graph = rg.RoadGraph.from_arrays(roads.xy, roads.ends, roads.lines, table, crs=fleet.crs)
    print(markdown(directions(graph, truth)))


if __name__ == "__main__":
    main()
