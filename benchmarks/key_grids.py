"""Repeat the trajectory paper's Tables 1 to 4 and its feature importances on public tracks.

python -m benchmarks.key_grids

As in the paper, classifiers are compared on dense tracks made on foot. Its random split puts
neighbouring cells on both sides, so here a fifth of the 200 m blocks is held out instead.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import precision_recall_fscore_support
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVC

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from benchmarks.tracks import CITIES, reference, scores
from roadgraph.tracks import cells, fit_key_grids, key_grid_table
from roadgraph.tracks.features import DIRECTIONAL, FEATURES, INTERNAL, NEIGHBOUR

WALKED = "blaesheim"
#: Within the default 10 m nearly every visited cell is a key cell, which tells no two models apart.
PATH_M = 4.0


def points(city: str):
    return data_folder() / "tracks" / city / "points.parquet"


def forest() -> RandomForestClassifier:
    return RandomForestClassifier(50, max_leaf_nodes=512, random_state=0)


def held_out(model, table: pd.DataFrame, features=FEATURES) -> dict[str, float]:
    blocks, block = cells.coarsen(table.index.to_numpy(), round(200 / table.attrs["cell_m"]))
    test = (np.random.default_rng(0).random(len(blocks)) < 0.2)[block]
    train = table[~test].sample(min((~test).sum(), 10_000), random_state=0)
    found = model.fit(train[list(features)], train.key).predict(table.loc[test, list(features)])
    precision, recall, f1, _ = precision_recall_fscore_support(table.key[test], found, zero_division=0)
    return {"precision": precision[1], "recall": recall[1], "F1": f1[1], "F1 of other cells": f1[0]}


def show(title: str, rows: dict) -> None:
    print(markdown(pd.DataFrame(rows).T.rename_axis(title), 2), end="\n\n", flush=True)


def main() -> None:
    tables = {
        size: key_grid_table(points(WALKED), reference(WALKED), cell_m=size, fill=False, road_buffer_m=PATH_M)
        for size in (12, 6, 4, 3, 2)
    }
    show("cell (m)", {size: held_out(forest(), table) for size, table in tables.items()})

    table = tables[6]
    models = {
        "random forest": forest(),
        "SVM": make_pipeline(QuantileTransformer(output_distribution="normal", random_state=0), SVC()),
        "gradient boosting": HistGradientBoostingClassifier(random_state=0),
    }
    show("classifier", {name: held_out(model, table) for name, model in models.items()})

    rows = {}
    for source in (WALKED, "chicago"):
        fitted = fit_key_grids(key_grid_table(points(source), reference(source)), trees=20)
        for city in (city for city in CITIES if city != source):
            with warnings.catch_warnings(action="ignore", category=rg.RoadGraphWarning):
                graph = rg.from_tracks(points(city), classifier=fitted)
            found = scores(graph, reference(city))
            lengths = {"correct km": found["precision"] * graph.length_km, "found km": graph.length_km}
            rows[f"{source} to {city}"] = lengths | found
    show("transfer, with filling", rows)

    groups = {
        "internal": INTERNAL,
        "neighbourhood (8 + 4)": NEIGHBOUR + DIRECTIONAL,
        "internal and 8 differences": INTERNAL + NEIGHBOUR,
        "all": FEATURES,
    }
    show("features", {name: held_out(forest(), table, group) for name, group in groups.items()})

    importance = pd.Series(models["random forest"].feature_importances_, FEATURES)
    parts = {name: [name] for name in INTERNAL} | {"8 differences": NEIGHBOUR, "4 across": DIRECTIONAL}
    show("feature", {name: {"importance": importance[list(part)].sum()} for name, part in parts.items()})


if __name__ == "__main__":
    main()
