"""Choosing edges and areas in the ways that users give them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg
from roadgraph.core.crs import as_area
from roadgraph.io.formats import SAMPLE_FILE
from tests.specimens import lines

TOWN = rg.sample()
BAND = shapely.box(26.93, 60.529, 26.97, 60.531)
DECLARED = gpd.GeoSeries([BAND], crs=4326)


def test_a_column_of_flags_is_a_mask_and_not_the_ids_0_and_1():
    long = TOWN.edges.length_m > 100
    spellings = [long.astype(int), long.to_numpy(float), long.where(long), long.astype(object)[::-1]]
    for flags in [*spellings, long.astype("Int8").replace(0, pd.NA), TOWN.edges[long]]:
        assert TOWN.subgraph(flags).edges.index.equals(long.index[long])
    assert TOWN.subgraph([0, 1]).edges.index.tolist() == [0, 1]


def test_bare_areas_in_degrees_are_read_as_bare_points_are():
    homes, clinic = TOWN.nodes.geometry, (26.95, 60.535)
    assert TOWN.clip(BAND.bounds).length_km == pytest.approx(TOWN.clip(DECLARED).length_km)
    bare, declared = (rg.closure(TOWN, homes, clinic, area).summary for area in (BAND, DECLARED))
    assert bare == declared
    assert bare["closed_km"] > 1
    assert rg.rural_access_index(TOWN, homes, rural=BAND)["near_road"] > 0


def test_bare_degrees_on_a_graph_that_is_centred_on_its_origin():
    graph = rg.from_lines(lines([(10, 88), (10, 88.1), (11, 88.1)], crs=4326))
    assert rg.route(graph, (10, 88), (10, 88.1)).length_m == pytest.approx(11_169, abs=5)


@pytest.mark.parametrize("area", [(26, 60, 27.5, 61), (-10, 35, 40, 70), (-180, -90, 180, 90)])
def test_an_area_far_larger_than_the_data_changes_nothing(area):
    found = rg.from_osm(SAMPLE_FILE, within=area)
    assert (found.fingerprint, found.crs) == (TOWN.fingerprint, TOWN.crs)
    assert found.footprint.area == pytest.approx(TOWN.footprint.area)
    assert TOWN.clip(area).fingerprint == TOWN.fingerprint
    mask = rg.to_mask(TOWN, resolution_m=4)
    part = rg.extract(mask=mask, within=area, repair=None, grade=False)
    assert part.length_km == pytest.approx(rg.from_mask(mask).length_km)


def test_a_projected_area_stays_whole_across_the_antimeridian():
    fiji = gpd.GeoSeries([shapely.box(170_000, 8_100_000, 200_000, 8_130_000)], crs=32701)
    assert np.round(as_area(fiji, 4326).bounds, 1).tolist() == [179.9, -17.2, 180.2, -16.9]


def test_a_chosen_projection_must_be_true_where_the_roads_are():
    with pytest.raises(rg.InputError, match="true metres"):
        rg.from_osm(SAMPLE_FILE, crs=32632)
