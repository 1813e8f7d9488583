import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from tests.specimens import lines, tangle

RING = rg.from_lines(
    lines([(0, 0), (4000, 0)], [(0, 0), (0, 1000), (4000, 1000), (4000, 0)], [(4000, 0), (5000, 0)])
).assign(speed_kph=60)
HOMES = pd.DataFrame({"x": [1000, 4000, 5000], "y": 0, "people": [1, 10, 100]})


def test_critical_links_of_a_ring_with_a_spur():
    links = rg.critical_links(RING, HOMES, [(0, 0)])
    assert links.people_using.tolist() == [111, 0, 100]
    assert links.people_cut_off.tolist() == [1, 0, 100]
    assert links.person_minutes.tolist() == pytest.approx([220, 0, 0])


def test_a_flood_closes_only_what_it_covers():
    loss = rg.closure(RING, HOMES, [(0, 0)], shapely.box(2000, -10, 2500, 10))
    assert loss.places.minutes_after.tolist() == pytest.approx([1, 6, 7])
    assert [loss.summary[k] for k in ("closed_km", "people_cut_off", "people_delayed")] == [0.5, 0, 110]
    with pytest.warns(rg.RoadGraphWarning, match="wholly outside"):
        assert rg.closure(RING, HOMES, [(0, 0)], shapely.box(0, 5000, 9, 5009)).summary["person_minutes"] == 0


def test_roads_are_named_by_id_mask_or_table():
    for closed in (2, [2], RING.edges.length_m < 2000, RING.edges[2:]):
        assert rg.closure(RING, HOMES, [(0, 0)], closed).places.cut_off.tolist() == [False, False, True]
    with pytest.raises(rg.InputError, match="no edge 9"):
        rg.closure(RING, HOMES, [(0, 0)], [9])


@pytest.mark.parametrize("seed", range(4))
def test_critical_links_equal_closing_each_road_in_turn(seed):
    graph, rng = tangle(seed, nodes=18, edges=28), np.random.default_rng(seed)
    homes = pd.DataFrame(np.vstack([graph.xy, rng.uniform(0, 1000, (30, 2))]), columns=["x", "y"])
    homes["people"] = rng.integers(0, 50, len(homes))
    sites = np.vstack([homes[["x", "y"]][-1:], rng.uniform(0, 1000, (seed, 2)), graph.xy[:1]])
    links = rg.critical_links(graph, homes, sites)
    assert links.person_minutes.max() > 0
    for edge in links.index:
        loss = rg.closure(graph, homes, sites, [edge]).summary
        assert links.people_cut_off[edge] == loss["people_cut_off"]
        assert links.person_minutes[edge] == pytest.approx(loss["person_minutes"], abs=1e-9)


def test_an_empty_graph():
    with pytest.warns(rg.RoadGraphWarning):
        assert rg.critical_links(rg.RoadGraph.empty(), HOMES, [(0, 0)]).empty
    with pytest.warns(rg.RoadGraphWarning):
        assert not rg.closure(
            rg.RoadGraph.empty(), HOMES, [(0, 0)], shapely.box(0, 0, 1, 1)
        ).places.cut_off.any()
