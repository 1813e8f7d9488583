import numpy as np
import pytest
import rasterio
import shapely

import roadgraph as rg
from tests.specimens import lines, tangle

STREET = rg.from_lines(lines([(0, 0), (9000, 0)])).assign(speed_kph=60)


@pytest.mark.parametrize(
    ("oneway", "direction", "span"),
    [(False, "from", (3000, 5000)), (True, "from", (4000, 5000)), (True, "to", (3000, 4000))],
)
def test_edges_are_cut_partway(oneway, direction, span):
    reach = rg.isochrones(STREET.assign(oneway=oneway), (4000, 0), 1, direction=direction, buffer_m=0)
    assert reach.total_bounds[::2].tolist() == pytest.approx(span)


@pytest.mark.parametrize("seed", range(3))
def test_the_roads_reached_are_those_whose_travel_time_is_within_the_limit(seed):
    graph = tangle(seed)
    origin = graph.xy[graph.degree.argmax()]
    reach = rg.isochrones(graph, origin, 3, buffer_m=0)
    edge, along, weight = graph.lines.sample(20)
    points = graph.lines.interpolate(edge, along)
    within = rg.travel_times(graph, origin, points).iloc[0].to_numpy() <= 180
    assert 0 < within.mean() < 1
    assert (shapely.dwithin(reach.geometry[0], shapely.points(points), 1e-6) == within).all()
    assert reach.road_km[0] == pytest.approx(weight[within].sum() / 1000, rel=0.03)


def test_areas_are_valid_nested_buffers_of_the_roads():
    graph, origin = rg.sample(), (26.95, 60.53)
    areas, roads = (rg.isochrones(graph, origin, [1.5, 3], buffer_m=m).geometry for m in (50, 0))
    assert areas.is_valid.all()
    assert areas[0].buffer(10).contains(areas[1])
    assert (areas.symmetric_difference(roads.buffer(50)).area < 0.06 * areas.area).all()


def test_origins_keep_their_ids_or_are_combined():
    origins = {"west": (0, 0), "east": (9000, 0)}
    assert rg.isochrones(STREET, origins, 2).origin.tolist() == ["west", "east"]
    assert rg.isochrones(STREET, origins, 2, combine=True).road_km.tolist() == pytest.approx([4])
    assert rg.isochrones(STREET, []).empty
    with pytest.warns(rg.RoadGraphWarning):
        assert rg.isochrones(rg.RoadGraph.empty(), (0, 0)).is_empty.all()
    with pytest.raises(rg.InputError, match="minutes"):
        rg.isochrones(STREET, origins, -5)


def test_the_raster_holds_the_time_from_each_cell_centre(tmp_path):
    graph = rg.from_lines(lines([(0, 50), (6000, 50)], [(0, 6050), (90, 6050)])).assign(speed_kph=60)
    rg.travel_time_raster(graph, (0, 50), tmp_path / "t.tif")
    with rasterio.open(tmp_path / "t.tif") as raster:
        values = np.ravel(list(raster.sample([(3050, 50), (3050, 550), (3050, 3050), (50, 6050)])))
    np.testing.assert_allclose(values, [3.05, 9.05, np.nan, np.inf], rtol=1e-6)
    with pytest.raises(rg.InputError, match="cells"):
        rg.travel_time_raster(graph, (0, 50), tmp_path / "t.tif", resolution_m=0.01)
