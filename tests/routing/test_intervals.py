import numpy as np
import pytest
import rasterio

import roadgraph as rg
from roadgraph.routing.intervals import draw_roads
from tests.specimens import lines


def bridged(confidence):
    """Two roads of 3 km, and a guessed link of 1 km between them."""
    table = lines(
        [(0, 0), (3000, 0)], [(3000, 0), (4000, 0)], [(4000, 0), (7000, 0)], origin=["mask", "repair", "mask"]
    )
    return rg.from_lines(table).assign(confidence=[np.nan, confidence, np.nan], speed_kph=60)


def unsure():
    """One straight road of 3 km in 30 edges, probably low but possibly high."""
    graph = rg.from_lines(lines(*([(x, 0), (x + 100, 0)] for x in range(0, 3000, 100))))
    return graph.assign(road_grade="low", p_high=0.3, p_medium=0.0, p_low=0.7)


def test_a_route_says_that_it_rests_on_a_guess():
    way = rg.route(bridged(0.7), (0, 0), (7000, 0), interval=0.9)
    assert (way.seconds_low, way.seconds, way.seconds_high, way.confidence) == (420, 420, np.inf, 0.7)
    assert rg.route(bridged(0.99), (0, 0), (7000, 0), interval=0.9).seconds_high == 420
    assert rg.route(bridged(0.7), (0, 0), (7000, 0), interval=0.2).seconds_high == 420


def test_a_whole_road_changes_grade_together():
    times = rg.travel_times(unsure(), [(0, 0)], [(3000, 0)], interval=0.9)
    assert [times[name].iloc[0, 0] for name in ("seconds_low", "seconds", "seconds_high")] == pytest.approx(
        [120, 360, 360]
    )


def test_an_observed_speed_is_not_redrawn():
    assert rg.route(
        unsure().assign(speed_kph=36), (0, 0), (3000, 0), interval=0.9
    ).seconds_low == pytest.approx(300)


def test_people_on_a_link_that_is_not_there_walk_to_another_road():
    times = rg.travel_times(bridged(0.5), [(3250, 0)], [(0, 0)], interval=0.9)
    assert times["seconds_high"].iloc[0, 0] == pytest.approx(180 + 180)


def test_every_study_takes_an_interval(tmp_path):
    graph, homes, clinic = bridged(0.6), [(1000, 0), (3500, 1990), (7000, 0)], [(0, 0)]
    summary = rg.accessibility(graph, homes, clinic, measures="cumulative", interval=0.9).summary
    assert (summary["reached_low"], summary["reached"], summary["disconnected_high"]) == (1, 3, 1)
    links = rg.critical_links(graph, homes, clinic, interval=0.9)
    assert links.loc[2, ["people_cut_off_low", "people_cut_off"]].tolist() == [0, 1]
    assert rg.closure(graph, homes, clinic, [2], interval=0.9).summary["people_cut_off_low"] == 0
    assert rg.rural_access_index(graph, homes, interval=0.9)[["rai_low", "rai"]].tolist() == [2 / 3, 1]
    assert rg.rural_access_index(unsure(), homes[:1], roads="high", interval=0.9)[
        ["rai", "rai_high"]
    ].tolist() == [0, 1]
    reach = rg.isochrones(graph, clinic, 5, interval=0.9).set_index("bound").road_km
    assert reach.to_dict() == pytest.approx({"high": 5, "estimate": 5, "low": 3})
    rg.travel_time_raster(graph, clinic, tmp_path / "t.tif", interval=0.9)
    with rasterio.open(tmp_path / "t.tif") as raster:
        assert next(raster.sample([(6050, 50)])).tolist() == pytest.approx([6.65, 6.65, np.inf])


def test_an_unlikely_grade_is_drawn_more_often_than_the_grader_says():
    road = rg.from_lines(lines([(0, 0), (100, 0)])).assign(p_high=1 / 9, p_medium=0.0, p_low=8 / 9)
    drawn = [grade[0] for grade, _ in draw_roads(road, rg.Interval(draws=100))]
    assert drawn.count(0) == pytest.approx(20, abs=6)  # Odds of 1 to 8 become 1 to 4.
    assert drawn.count(1) == 0
