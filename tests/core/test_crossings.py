import numpy as np
import pytest
import shapely

from roadgraph import RoadGraph
from roadgraph.core.draft import Draft
from roadgraph.core.nearest import LineIndex
from tests.specimens import lines, tangle


@pytest.mark.parametrize("seed", range(3))
def test_crossings_agree_with_shapely(seed):
    a, b = tangle(seed, edges=15).lines, tangle(seed + 10, edges=15).lines
    found = LineIndex(b).crossings(a)
    expected = shapely.get_coordinates(shapely.intersection(a.to_shapely()[:, None], b.to_shapely()))
    for points in (a.interpolate(found.line, found.along), b.interpolate(found.other, found.other_along)):
        assert np.sort(points, axis=0) == pytest.approx(np.sort(expected, axis=0))


def test_only_the_stretch_near_an_overpass_is_separated():
    graph = RoadGraph.from_lines(lines([(0, 0), (500, 0)], [(100, -50), (100, 50)], [(500, 0), (500, 90)]))
    separated = Draft.of(graph).grade_separated(np.array([0, 0, 0, 1, 2]), np.array([110.0, 300, 499, 60, 1]))
    assert separated.tolist() == [True, False, False, True, False]
