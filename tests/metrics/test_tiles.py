import json

import pytest

import roadgraph as rg
from roadgraph.io import write_graph_pickle, write_submission
from tests.metrics.maps import roads

CROSS = roads([(40, -200), (200, -200), (310, -200)], [(200, -90), (200, -200), (200, -350)])
HALF = roads([(40, -200), (310, -200)])


@pytest.fixture
def cityscale(tmp_path):
    (tmp_path / "truth").mkdir(), (tmp_path / "found").mkdir()
    for tile, truth, found in (
        (8, CROSS, CROSS),
        (9, CROSS, HALF),
        (19, CROSS, None),
        (20, rg.RoadGraph.empty(), HALF),
    ):
        write_graph_pickle(truth, tmp_path / f"truth/region_{tile}_graph_gt.pickle")
        write_graph_pickle(HALF, tmp_path / f"truth/region_{tile}_refine_gt_graph.p")
        (tmp_path / f"truth/region_{tile}_sat.png").touch()
        if found is not None:
            write_graph_pickle(found, tmp_path / f"found/{tile}.p")
    write_graph_pickle(HALF, tmp_path / "found/77.p")
    (tmp_path / "data_split.json").write_text(json.dumps({"test": [8, 19], "valid": [8, 5]}))
    return tmp_path


def test_folders_pair_by_tile(cityscale):
    report = rg.score_tiles(cityscale / "found", cityscale / "truth", benchmark="cityscale")
    assert (report.missing, report.empty, report.extra) == (("19",), ("20",), ("77",))
    assert report.table.index.tolist() == ["8", "9", "19"]
    assert report.table.recall.tolist() == pytest.approx([1, 290 / 530, 0])
    assert report.summary.loc["recall"].tolist() == pytest.approx([(1 + 290 / 530) / 3, 0, 1])
    assert "No proposal, scored 0: 19" in repr(report)
    assert json.loads(report.to_json())["settings"]["apls"]["rules"] == "sat2graph"


def test_a_split_chooses_the_tiles(cityscale):
    folders, split = (cityscale / "found", cityscale / "truth"), cityscale / "data_split.json"
    assert rg.score_tiles(*folders, split=split).table.apls.to_dict() == {"8": 1, "19": 0}
    with pytest.raises(rg.InputError, match="1 tiles that the truth lacks, such as 5"):
        rg.score_tiles(*folders, split=split, subset="valid")
    with pytest.raises(rg.InputError, match="called 'val'; it has test, valid"):
        rg.score_tiles(*folders, split=split, subset="val")


def test_patterns_choose_among_files(cityscale):
    report = rg.score_tiles(cityscale / "found", cityscale / "truth/*refine*", metrics=["buffer"])
    assert report.table.f1["9"] == 1
    with pytest.raises(rg.InputError, match="both stand for tile 19"):
        rg.score_tiles(cityscale / "found", cityscale / "truth/*.p*")


def test_a_submission_against_a_mapping(tmp_path):
    write_submission(
        {"AOI_2_Vegas_img1": CROSS, "AOI_2_Vegas_img2": rg.RoadGraph.empty()}, tmp_path / "a.csv"
    )
    report = rg.score_tiles(tmp_path / "a.csv", {"AOI_2_Vegas_1": CROSS, "AOI_2_Vegas_2": CROSS})
    assert (report.table.apls.round(4).tolist(), report.missing) == ([1, 0], ())


def test_a_missing_tile_scores_zero_on_grades_too():
    graded = CROSS.assign(road_grade="low")
    for options in ({}, {"metrics": ["grades"]}):
        report = rg.score_tiles({1: graded}, {1: graded, 2: graded}, **options)
        assert report.table.grade_macro_f1.tolist() == [1, 0]


def test_faults_name_their_tile(cityscale):
    with pytest.raises(rg.InputError, match="their first ids are 'a' and 'b'"):
        rg.score_tiles({"a": HALF}, {"b": HALF})
    with pytest.warns(
        rg.RoadGraphWarning, match="1 tiles have warnings, the first of them a: The maps do not"
    ):
        rg.score_tiles({"a": roads([(5000, 0), (5100, 0)])}, {"a": HALF})
    (cityscale / "found/9.p").write_bytes(b"half a file")
    with pytest.raises(rg.InputError, match=r"Tile 9: 9\.p is not a pickle"):
        rg.score_tiles(cityscale / "found", cityscale / "truth")


def test_tiles_with_no_true_road_at_all_are_refused(town):
    with pytest.raises(rg.InputError, match="None of the 1 true tiles"):
        rg.score_tiles({"a": town}, {"a": rg.RoadGraph.empty(town.crs)})
