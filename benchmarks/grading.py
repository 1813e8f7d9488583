"""Grades from geometry alone, on OSM places that the head was not fitted on.

Run ``python -m benchmarks.grading [forest] [gnn] [paper]``. The places are held out three at a time,
in alphabetical order.
"""

import sys
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

import roadgraph as rg
from benchmarks.common import data_folder, markdown
from roadgraph.core.grades import GRADES, PROBABILITY_COLUMNS
from roadgraph.grading.forest import boost
from roadgraph.grading.heads import Example
from roadgraph.grading.labels import grade_codes
from roadgraph.recipes.grading import place_examples
from roadgraph.recipes.grading_data import untagged

HELD_OUT = 3
#: A grade with less road than this in a place is left out of that place's macro-F1.
LEAST_KM = 5
Places = Mapping[str, Sequence[Example]]


def paired(graph: rg.RoadGraph, chances: pd.DataFrame) -> pd.DataFrame:
    edges = graph.edges
    table = chances.assign(truth=edges.road_grade, km=edges.length_m / 1000)
    return table.assign(found=np.take(GRADES, chances.to_numpy().argmax(axis=1))).dropna(subset="truth")


def calibration_error(table: pd.DataFrame) -> float:
    """The mean gap, by length and in ten bins, between the winning probability and how often it is right."""
    confidence = table[list(PROBABILITY_COLUMNS)].max(axis=1)
    gap = ((table.found == table.truth) - confidence) * table.km
    return float(gap.groupby(np.minimum(10 * confidence, 9).astype(int)).sum().abs().sum() / table.km.sum())


def scores(table: pd.DataFrame) -> dict[str, float]:
    f1 = rg.metrics.score_grades(table.found, table.truth.to_numpy(), weights=table.km.to_numpy()).by_grade[
        "f1"
    ]
    f1 = f1.where(table.groupby("truth").km.sum().reindex(f1.index) >= LEAST_KM)
    return {"macro-F1": f1.mean(), **f1, "calibration error": calibration_error(table)}


def changes_per_100km(example: Example, grades: pd.Series) -> float:
    """Count how often the grade changes along a stroke."""
    network, edges = example.context.network, example.graph.edges
    longest = np.argsort(edges.length_m.to_numpy())
    of_segment = np.empty(len(network), object)
    of_segment[network.of_edge[longest]] = grades.reindex(edges.index).fillna("low").to_numpy()[longest]
    end = np.flatnonzero(network.partner >= 0)
    return (
        50 * (of_segment[end >> 1] != of_segment[network.partner[end] >> 1]).sum() / example.graph.length_km
    )


def hold_outs(places: Places) -> list[list[str]]:
    return [list(places)[k : k + HELD_OUT] for k in range(0, len(places), HELD_OUT)]


def graded(grader: rg.grading.Grader, example: Example) -> pd.DataFrame:
    return paired(example.graph, grader.predict(example.graph))


def report(places: Places, graders: Sequence[rg.grading.Grader]) -> None:
    """Print every place's scores as mapped and as traced, given a grader for each hold-out."""
    grader_of = {
        name: grader for names, grader in zip(hold_outs(places), graders, strict=True) for name in names
    }
    for k, title in enumerate(("OSM geometry, tags hidden", "Traced from a mask")):
        tables = {name: graded(grader_of[name], examples[k]) for name, examples in places.items()}
        rows = pd.DataFrame({name: scores(table) for name, table in tables.items()}).T
        rows.loc["mean of places"] = rows.mean()
        rows.loc["all roads together"] = scores(pd.concat(tables.values(), ignore_index=True))
        print(f"\n{title}\n\n{markdown(rows.rename_axis('place'))}\n")
        for column in ("found", "truth"):
            changes = np.mean([changes_per_100km(places[name][k], tables[name][column]) for name in places])
            print(f"Changes of grade per 100 km of stroke, {column}: {changes:.1f}")
    scenes = [graded(grader_of[name], scene) for name, examples in places.items() for scene in examples[3:]]
    print(
        "\nSmall scenes, together:",
        pd.Series(scores(pd.concat(scenes, ignore_index=True))).round(3).to_dict(),
    )
    report_tracks(grader_of["porto"])


def report_tracks(grader: rg.grading.Grader) -> None:
    """Score the graph of Porto's real taxi tracks, with and without its speeds and trip counts."""
    graph = rg.from_tracks(data_folder() / "tracks/porto/points.parquet")
    graph = graph.assign(road_grade=rg.grading.labels_from(graph, data_folder() / "osm/porto.osm.pbf"))
    for title, roads in (("with speeds and trips", graph), ("geometry alone", untagged(graph))):
        print(f"Porto's tracks, {title}: {scores(paired(roads, grader.predict(roads)))['macro-F1']:.3f}")


def fit_held_out(places: Places, head: type) -> list[rg.grading.Grader]:
    return [
        rg.grading.Grader.fit([each for name in places if name not in names for each in places[name]], head)
        for names in hold_outs(places)
    ]


def report_paper(places: Places) -> None:
    """Score the same trees on only the descriptors of the paper's Table 5."""
    for k, title in enumerate(("OSM geometry", "traced")):
        graphs = {name: examples[k].graph for name, examples in places.items()}
        rows = {name: rg.describe(graph, context=False) for name, graph in graphs.items()}
        tables = []
        for names in hold_outs(places):
            others = [graphs[name] for name in places if name not in names]
            targets = [
                (grade_codes(g, "road_grade")[:, None] == range(3)) * g.lines.length[:, None] / g.length_km
                for g in others
            ]
            forest = boost([rows[name] for name in places if name not in names], targets, seed=0)
            for name in names:
                chances = pd.DataFrame(forest.predict(rows[name]), rows[name].index, PROBABILITY_COLUMNS)
                tables.append(paired(graphs[name], chances))
        mean = np.mean([scores(table)["macro-F1"] for table in tables])
        together = scores(pd.concat(tables, ignore_index=True))["macro-F1"]
        print(
            f"The paper's descriptors, {title}: mean of places {mean:.3f}, all roads together {together:.3f}"
        )


def main() -> None:
    places = place_examples(data_folder() / "osm")
    for name in sys.argv[1:] or ["forest", "gnn", "paper"]:
        print(f"\n## {name}")
        if name == "paper":
            report_paper(places)
        else:
            report(places, fit_held_out(places, rg.nn.GnnHead if name == "gnn" else rg.grading.ForestHead))


if __name__ == "__main__":
    main()
