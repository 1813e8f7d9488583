import numpy as np
import pytest

import roadgraph as rg
from roadgraph.simulate import simulate_mask
from tests.specimens import village


def lost_share(graph, mask):
    edge, along, _ = graph.lines.sample(3)
    return np.mean(mask.sample(graph.lines.interpolate(edge, along)) < 0.5)


def test_damage_grows_from_none():
    town = rg.sample()
    none, some, much = (
        lost_share(town, simulate_mask(town, seed=1, resolution_m=2, damage=d)) for d in (0, 1, 3)
    )
    assert none == 0
    assert 0.05 < some < 0.35 < much


def test_an_undamaged_mask_traces_back_to_its_roads_and_widths():
    graph = village().assign(width_m=10.0)
    traced = rg.from_mask(simulate_mask(graph, seed=0, damage=0))
    assert traced.crs == graph.crs
    assert rg.score(traced, graph, buffer_m=3, metrics=["buffer"]).f1 > 0.9
    assert traced.edges.width_m.median() == pytest.approx(10, abs=1)


def test_the_seed_fixes_the_mask():
    a, b, c = (simulate_mask(village(), seed=seed, binary=True).values for seed in (5, 5, 6))
    assert (a == b).all()
    assert (a != c).any()
    assert set(np.unique(a)) == {0, 1}


def test_empty_graphs_and_refusals():
    assert not simulate_mask(rg.RoadGraph.empty(), seed=0).values.any()
    with pytest.raises(rg.InputError, match="raise resolution_m"):
        simulate_mask(village(), seed=0, resolution_m=0.001)
    with pytest.raises(rg.InputError, match="damage"):
        simulate_mask(village(), seed=0, damage=-1)
