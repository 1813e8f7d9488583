import numpy as np
import pandas as pd
import pytest

import roadgraph as rg
from roadgraph.descriptors.context import Context
from roadgraph.grading.heads import OVERSAMPLING
from roadgraph.grading.sage import neighbours
from roadgraph.grading.softmax import softmax
from roadgraph.nn.gnn import GnnHead, SegmentNet


def test_numpy_on_the_whole_graph_agrees_with_torch_on_a_batch():
    context = Context(rg.sample())
    rows, heard, some = context.table.to_numpy(), neighbours(context), np.array([40, 3, 3, 99])
    network = SegmentNet(rows).eval()
    head = GnnHead(tuple(context.table), network.weights())
    expected = softmax(network(rows, heard, some).detach().numpy() - np.log(OVERSAMPLING))
    assert head.predict(context)[some] == pytest.approx(expected, abs=1e-5)
    assert head.predict_alone(context.table)[some] != pytest.approx(expected, abs=1e-3)


def test_a_gnn_learns_own_labels_and_is_saved(tmp_path):
    town = rg.sample()
    scheme = rg.describe(town).dead_end_m.gt(0).map({True: "high", False: "low"})
    fitted = rg.fit_grader(town, scheme.iloc[::2], head=rg.nn.GnnHead)
    assert (rg.grade(town, grader=fitted).edges.road_grade == scheme).iloc[1::2].mean() > 0.8
    fitted.save(tmp_path / "gnn.npz")
    pd.testing.assert_frame_equal(
        rg.grading.Grader.load(tmp_path / "gnn.npz").predict(town), fitted.predict(town)
    )
