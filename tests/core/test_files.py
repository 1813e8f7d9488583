import pytest

from roadgraph import InputError
from roadgraph.core.files import atomic, check_output, existing


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    target = tmp_path / "roads.txt"
    target.write_text("old")
    with pytest.raises(type(failure)), atomic(target) as draft:
        draft.write_text("half")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_input_is_refused_as_output_under_any_name(tmp_path):
    (tmp_path / "a").write_text("")
    (tmp_path / "link").symlink_to(tmp_path / "a")
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / "link", None, tmp_path / "a")


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match="absent does not exist"):
        existing(tmp_path / "absent")


def test_a_private_file_stays_private(tmp_path):
    target = tmp_path / "roads.txt"
    target.touch(0o600)
    with atomic(target) as draft:
        draft.write_text("new")
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["day=1/part.parquet", "day=1/new.PARQUET", "roads.parquet"])
def test_an_output_may_not_join_or_replace_a_folder_of_inputs(tmp_path, name):
    (tmp_path / "day=1").mkdir()
    (tmp_path / "day=1/part.parquet").touch()
    (tmp_path / "README.md").touch()
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / name, tmp_path)


def test_a_graph_may_be_written_again_beside_its_tiles(tmp_path):
    for name in ("a.tif", "b.tif", "roads.gpkg"):
        (tmp_path / name).touch()
    assert check_output(tmp_path / "roads.gpkg", tmp_path) is None


def test_an_output_may_not_replace_a_file_behind_a_vrt(tmp_path):
    (tmp_path / "a.tif").touch()
    (tmp_path / "all.vrt").write_text("<VRTDataset><SourceFilename>a.tif</SourceFilename></VRTDataset>")
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / "a.tif", tmp_path / "all.vrt")
