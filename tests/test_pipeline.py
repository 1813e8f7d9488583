import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import roadgraph as rg


@pytest.fixture(scope="module")
def town():
    return rg.sample()


@pytest.fixture(scope="module")
def mask(town, tmp_path_factory):
    path = tmp_path_factory.mktemp("inputs") / "näytteen maski.tif"
    rg.write_mask(rg.simulate.simulate_mask(town, seed=1), path)
    return path


@pytest.fixture(scope="module")
def tracks(town):
    return rg.simulate.simulate_tracks(town, trips=150, seed=1)


def apls(graph, town):
    return rg.score(graph, town, metrics=["apls"]).apls


def test_each_stage_improves_a_simulated_mask(town, mask, tracks):
    plain, repaired, fused = (
        rg.extract(mask=mask, repair=None),
        rg.extract(mask=mask),
        rg.extract(mask=mask, tracks=tracks),
    )
    assert apls(plain, town) + 0.1 < apls(repaired, town)
    assert set(repaired.edges.origin) == {"mask", "repair"}
    assert {"mask", "mask,tracks"} <= set(fused.edges.sources)
    assert (
        rg.score(fused, town, metrics=["buffer"]).recall > rg.score(repaired, town, metrics=["buffer"]).recall
    )
    assert fused.length_km < 1.15 * town.length_km
    assert fused.edges[["p_high", "p_medium", "p_low"]].sum(axis=1).to_numpy() == pytest.approx(1)


def test_tiles_change_neither_repairs_nor_grades(mask):
    tiled = rg.extract(mask=mask, tiling=rg.Tiling(333))
    pd.testing.assert_frame_equal(tiled.edges, rg.extract(mask=mask).edges, check_exact=True)


def test_within_gives_the_part_of_the_whole(town, mask, tracks):
    area = gpd.GeoSeries([town.footprint.centroid.buffer(300)], crs=town.crs).to_crs(4326)
    for source in ({"mask": mask}, {"tracks": tracks}):
        expected = rg.extract(**source, repair=None).clip(area)
        part = rg.extract(**source, repair=None, within=area.item())
        assert part.length_km == pytest.approx(expected.length_km, rel=0.01)
    with pytest.raises(rg.InputError, match="outside"):
        rg.extract(mask=mask, within=(20, 50, 20.1, 50.1))
    with pytest.warns(rg.RoadGraphWarning, match="outside the area"):
        assert rg.extract(tracks=tracks, within=(20, 50, 20.1, 50.1)).is_empty


def test_no_roads_give_an_empty_graph_that_every_step_takes(tmp_path, town):
    with pytest.warns(rg.RoadGraphWarning, match="No roads"):
        graph = rg.extract(mask=np.zeros((64, 64)), resolution_m=1)
    rg.write(graph, tmp_path / "empty.gpkg")
    assert rg.read(tmp_path / "empty.gpkg").footprint.equals(shapely.box(0, -64, 64, 0))


def test_the_command_extracts_and_scores(cli, town, mask, tmp_path):
    rg.write(town, tmp_path / "truth.gpkg")
    result = cli("extract", "--mask", mask, "-o", tmp_path / "roads.gpkg", "--json")
    graph = rg.read(tmp_path / "roads.gpkg")
    assert (result.code, result.err) == (0, "")
    assert json.loads(result.out)["edges"] == len(graph.edges)
    assert graph.fingerprint == rg.extract(mask=mask).fingerprint
    assert cli("score", tmp_path / "roads.gpkg", tmp_path / "truth.gpkg").code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "at least one source"),
        (["--mask", "absent.tif"], "absent.tif does not exist"),
        (["--mask", __file__], "as a raster"),
        (["--mask", "MASK", "--threshold", 128], "probabilities"),
        (["--mask", "MASK", "--within", "1,2,3"], "west, south, east, north"),
        (["--mask", "MASK", "--resolution", "nan"], "above 0"),
        (["--mask", "MASK", "--each"], "one folder"),
        (["--mask", "MASK", "--workers", 0], "1 worker"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(cli, mask, tmp_path, arguments, message):
    result = cli("extract", "-o", tmp_path / "roads.gpkg", *[mask if a == "MASK" else a for a in arguments])
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert not list(tmp_path.iterdir())


def test_each_chip_gets_its_own_graph_and_a_bad_one_is_reported(cli, tmp_path):
    chips = tmp_path / "chips"
    chips.mkdir()
    for length in (100, 200):
        road = rg.from_lines([shapely.LineString([(0, 0), (length, 0)])])
        rg.write_mask(rg.to_mask(road), chips / f"road {length}.tif")
    (chips / "broken.png").write_text("not a picture")
    result = cli("extract", "--mask", chips, "--each", "-o", tmp_path / "out", "--json")
    assert result.code == 1
    assert "broken.png" in result.err
    assert json.loads(result.out)["broken.png"]["edges"] is None
    lengths = {path.name: rg.read(path).length_km for path in (tmp_path / "out").iterdir()}
    assert lengths == pytest.approx({"road 100.gpkg": 0.1, "road 200.gpkg": 0.2}, abs=0.025)


def test_the_demo(cli, tmp_path):
    result = cli("demo", "-o", tmp_path, "--json")
    scores = json.loads(result.out)["scores"]
    assert scores["mask, not repaired"]["apls"] < scores["mask"]["apls"]
    assert scores["mask and tracks"]["f1"] > 0.85
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_overwrites_only_its_own_files(cli, tmp_path):
    (tmp_path / "roads.gpkg").write_text("mine")
    assert cli("demo", "-o", tmp_path).code == 1
    assert (tmp_path / "roads.gpkg").read_text() == "mine"
