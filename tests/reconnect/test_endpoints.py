import numpy as np
import pytest
import shapely

import roadgraph as rg
from tests.specimens import lines


def matched(*paths, footprint=None, turn=0, **options):
    table = lines(*paths)
    table.geometry = table.rotate(turn, origin=(0, 0))
    return rg.propose_repairs(rg.RoadGraph.from_lines(table, footprint=footprint), method="paper", **options)


@pytest.mark.parametrize("turn", [0, 45, 90, 180, 270])
def test_a_gap_closes_at_any_heading(turn):
    assert matched([(-100, 0), (0, 0)], [(30, 0), (100, 0)], turn=turn)["length_m"].tolist() == pytest.approx(
        [30]
    )


@pytest.mark.parametrize(("degrees", "links"), [(28, 1), (32, 0)])
def test_both_angle_limits_of_equation_3(degrees, links):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    assert len(matched([(-100, 0), (0, 0)], [(20, 0), (20 + 90 * c, 90 * s)])) == links
    assert len(matched([(-100, 0), (0, 0)], [(20 * c, 20 * s), (200, 20 * s)])) == links


def test_equation_4_prefers_a_straight_match_to_a_slightly_nearer_bent_one():
    bent = [(30, 10), (30 + 90, 10 + 45)]  # 31.6 m at 0.46 rad scores 28.2; 34 m straight on scores 27.2.
    edits = matched([(-100, 0), (0, 0)], [(34, 0), (100, 0)], bent)
    from_left = edits.table[shapely.get_coordinates(shapely.get_point(edits["geometry"].array, 0))[:, 0] == 0]
    assert from_left.length_m.tolist() == [34]


def test_longest_gap_and_border():
    halves = [(-100, 0), (0, 0)], [(70, 0), (200, 0)]
    assert (len(matched(*halves)), len(matched(*halves, max_gap_m=80))) == (0, 1)
    holed = shapely.box(-300, -99, 300, 99) - shapely.box(0, -20, 70, 20)
    assert len(matched(*halves, max_gap_m=80, footprint=holed)) == 0
