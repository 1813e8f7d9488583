import pytest
import shapely

import roadgraph as rg
from tests.metrics.maps import roads
from tests.specimens import tangle


def test_hand_worked_lengths():
    truth = roads([(0, 0), (400, 0)])
    proposal = roads([(0, 6), (100, 6)], [(300, -50), (300, 50)])
    report = rg.score(proposal, truth, metrics=["buffer"])
    assert report.correct_km == pytest.approx(0.100 + 0.020)
    assert report.found_km == pytest.approx(0.108 + 0.020)  # A 6-8-10 triangle past the first road's end.
    assert (report.precision, report.recall) == pytest.approx((0.6, 0.32))
    assert report.f1 == pytest.approx(2 * 0.6 * 0.32 / 0.92)


@pytest.mark.parametrize(("buffer_m", "expected"), [(10, 1), (9.99, 0)])
def test_the_buffers_border_is_inside(buffer_m, expected):
    report = rg.score(roads([(0, 10), (90, 10)]), roads([(0, 0), (90, 0)]), buffer_m=buffer_m)
    assert report.f1 == expected


@pytest.mark.parametrize(("seed", "buffer_m"), [(0, 0.5), (1, 10), (2, 60)])
def test_equals_shapelys_dissolved_buffer(seed, buffer_m):
    proposal, truth = tangle(seed, edges=8), tangle(seed + 10, edges=8)
    report = rg.score(proposal, truth, metrics=["buffer"], buffer_m=buffer_m)
    for km, lines, other in ((report.correct_km, proposal, truth), (report.found_km, truth, proposal)):
        zone = shapely.union_all(other.edges.buffer(buffer_m, quad_segs=128))
        assert km == pytest.approx(lines.edges.intersection(zone).length.sum() / 1000, rel=2e-4)
