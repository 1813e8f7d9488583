"""Edits and key-grid classifiers of the first format. Other saved files are tested in their areas."""

from pathlib import Path

import pytest

import roadgraph as rg
from tests.specimens import village

SAVED = Path(__file__).with_name("saved")


def test_saved_edits_still_apply_to_their_graph():
    added = village().apply(rg.read_edits(SAVED / "edits_v1.gpkg")).edges.dropna(subset="confidence")
    assert added[["length_m", "confidence"]].to_numpy().tolist() == [pytest.approx([316.228, 0.7], abs=1e-3)]


def test_a_saved_key_grid_classifier_still_finds_roads():
    tracks = rg.simulate.simulate_tracks(rg.sample(), trips=60, interval_s=1, seed=1)
    graph = rg.from_tracks(tracks, classifier=SAVED / "key_grids_v1.npz")
    assert graph.length_km > 5
    assert rg.score(graph, rg.sample(), metrics=["buffer"]).precision > 0.9
