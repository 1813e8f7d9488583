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
