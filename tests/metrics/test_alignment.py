import numpy as np
import pytest
import shapely

import roadgraph as rg
from tests.metrics.maps import moved
from tests.specimens import tangle


def test_a_small_offset_is_measured_and_noted(town):
    report = rg.score(moved(town, lambda xy: xy + np.array([4, -3]), town.crs), town, metrics=["buffer"])
    assert report.offset_m == pytest.approx((4, -3), abs=0.1)
    assert not report.misaligned
    assert "about 5.0 m" in report.notes[0]


def test_a_wrong_datum_is_named_with_its_size(town, broken_town):
    shifted = moved(broken_town, lambda xy: xy + np.array([520, -270]), town.crs)
    with pytest.warns(rg.RoadGraphWarning, match=r"by 586 m \(520 m east, 270 m south\)"):
        assert rg.score(shifted, town, metrics=["buffer"]).misaligned


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (lambda xy: xy * (1, -1), "y is flipped"),
        (lambda xy: xy * (1, -1) - (0, 2400), "y is flipped"),
        (lambda xy: xy[:, ::-1], "x and y are swapped"),
        (lambda xy: -xy[:, ::-1], "rows and columns are swapped"),
        (lambda xy: xy + np.array([30_000, 0]), r"do not overlap: 27,\d+ m lie between them"),
    ],
)
def test_mirrors_and_gaps_are_named(town, move, message):
    frame = moved(town, lambda xy: xy - (town.xy[:, 0].min(), town.xy[:, 1].max()))
    with pytest.warns(rg.RoadGraphWarning, match=message):
        rg.score(moved(frame, move), frame, metrics=["buffer"])


def test_swapped_longitude_and_latitude(town):
    lines = town.edges.geometry.to_crs(4326)
    swapped = rg.from_lines(shapely.transform(lines.to_numpy(), lambda xy: xy[:, ::-1]), crs=4326)
    with pytest.warns(rg.RoadGraphWarning, match="4,509 km apart. Longitude and latitude are swapped"):
        report = rg.score(swapped, town)
    assert (report.f1, report.apls, report.topo_f1) == (0, 0, 0)


def test_a_map_that_is_merely_wrong_is_not_called_offset():
    report = rg.score(tangle(1, edges=12), tangle(2, edges=12), metrics=["buffer"])
    assert not report.misaligned
    assert report.offset_m is None
