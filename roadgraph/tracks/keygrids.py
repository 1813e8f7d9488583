"""Steps 6 to 10 of the paper: a forest picks the key cells, which are then thinned and traced."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.crs import reproject
from roadgraph.core.errors import InputError, require_positive
from roadgraph.core.files import FilePath
from roadgraph.core.graph import RoadGraph
from roadgraph.core.nearest import LineIndex
from roadgraph.io.formats import as_graph
from roadgraph.io.tracks import TrackFormat
from roadgraph.models.forest import Forest
from roadgraph.raster.masks import from_skeleton
from roadgraph.raster.tiles import Tiling
from roadgraph.tracks import cells, morphology
from roadgraph.tracks.cleaning import Trips
from roadgraph.tracks.features import FEATURES, cell_features, check_size, grid_points
from roadgraph.tracks.loading import open_fleet
from roadgraph.tracks.roads import Roads
from roadgraph.tracks.smoothing import smooth

CELL_M = 6.0
ROAD_BUFFER_M = 10.0
_SPUR_M = 20.0
_KIND = "key_grids"


def describe_cells(batches: Iterable[Trips], cell_m: float, fill: bool) -> pd.DataFrame:
    """Give the features of every visited cell; `fill` adds a point every half cell between fixes."""
    points = [np.empty((0, 4))]
    for trips in batches:
        points.append(grid_points(trips, cell_m / 2 if fill else None))
        points[-1][:, 3] += sum(map(len, points))  # Keeps the batches' trips distinct.
        check_size(sum(map(len, points)))
    return cell_features(np.concatenate(points), cell_m)


def key_grid_table(
    tracks: Any,
    roads: Any,
    *,
    cell_m: float = CELL_M,
    fill: bool = True,
    road_buffer_m: float = ROAD_BUFFER_M,
    **reading: Any,
) -> pd.DataFrame:
    """Describe and label each cell that tracks visit, to fit or study a key-grid classifier.

    Parameters
    ----------
    tracks, **reading
        The tracks, and ``crs``, ``datum``, ``columns`` and ``within``, as for `from_tracks`.
    roads
        The reference: a graph, an OSM file or any lines. It should hold every road and path that
        the tracks follow, since cells along the others are labelled as not road.
    cell_m
        The side of a cell.
    fill
        Add points between fixes. The paper does not, and so needs a fix every second or so.
    road_buffer_m
        A cell is a key cell if its centre is this close to a road (equation 7).

    Returns
    -------
    pandas.DataFrame
        The paper's 18 features, ``hmr`` and the label ``key``.
    """
    require_positive(cell_m=cell_m, road_buffer_m=road_buffer_m)
    reference = as_graph(roads)
    with open_fleet(tracks, TrackFormat(**reading), spacing_m=0.0) as fleet:
        if not len(fleet):
            raise InputError(f"There are no trips to learn from: {fleet.summary()}.")
        table = describe_cells(fleet, cell_m, fill)
    centres = reproject(cells.centres(table.index.to_numpy(), cell_m), fleet.crs, reference.crs)
    table["key"] = LineIndex(reference.lines).nearest(centres, road_buffer_m).line >= 0
    table.attrs = {"cell_m": cell_m, "fill": fill}
    return table


def fit_key_grids(table: pd.DataFrame, *, trees: int = 100, leaves: int = 512, seed: int = 0) -> Forest:
    """Fit the paper's random forest on a `key_grid_table`.

    The result has ``save(path)``. Pass it, or that path, as the `classifier` of `from_tracks`.

    Examples
    --------
    >>> import roadgraph as rg
    >>> town = rg.sample()
    >>> table = key_grid_table(rg.simulate.simulate_tracks(town, trips=20), town)
    >>> fit_key_grids(table, trees=5)
    <Forest: 5 trees, 18 features>
    """
    from sklearn.ensemble import RandomForestClassifier

    if not {"cell_m", "fill"} <= set(table.attrs):
        raise InputError("The table must come from key_grid_table, with one cell_m and fill throughout.")
    if table.key.nunique() < 2:
        raise InputError(
            f"{'All' if table.key.any() else 'None'} of the visited cells lie on a reference road, so there "
            "is nothing to learn. Check that the tracks and the roads share a place and a datum."
        )
    forest = RandomForestClassifier(
        trees, max_leaf_nodes=leaves, max_samples=min(len(table), 100_000), random_state=seed
    )
    return Forest.from_sklearn(
        forest.fit(table[list(FEATURES)], table.key), meta={"kind": _KIND, **table.attrs}
    )


def as_classifier(classifier: Forest | FilePath) -> Forest:
    """Load a key-grid classifier, refusing any other kind of model."""
    forest = classifier if isinstance(classifier, Forest) else Forest.load(classifier)
    if forest.meta.get("kind") != _KIND:
        raise InputError(f"{classifier} is not a key-grid classifier; fit one with fit_key_grids.")
    return forest


def trace_key_grids(batches: Iterable[Trips], forest: Forest, tiling: Tiling) -> Roads:
    """Run steps 2 to 10."""
    cell_m = forest.meta["cell_m"]
    table = describe_cells(batches, cell_m, forest.meta["fill"])
    keys: Array = table.index.to_numpy()[forest.predict(table)[:, 1] > 0.5]
    keys = morphology.thin(morphology.close(morphology.drop_specks(keys)))
    if len(keys) < 2:
        return Roads.of(RoadGraph.empty())
    skeleton = cells.as_evidence(*cells.from_keys(keys), np.ones(len(keys), bool), cell_m)
    roads = Roads.of(from_skeleton(skeleton, smooth=False, tiling=tiling))
    roads = roads.keep((roads.end_degree > 1).all(axis=1) | (roads.lines.length >= _SPUR_M)).fused()
    return roads._replace(lines=smooth(roads.lines, cell_m))
