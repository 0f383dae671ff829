import pytest

from mosearch.errors import InputError
from mosearch.evolve.study import Study
from mosearch.files import signature, write_guarded

OURS, THEIRS = signature({"front": [1]}), signature({"front": [2]})


@pytest.mark.parametrize("old", ["", "new", f"old, by {OURS}"])
def test_an_empty_equal_or_own_file_is_replaced(old, tmp_path):
    (tmp_path / "a").write_text(old)
    write_guarded({tmp_path / "a": b"new"}, OURS)
    assert (tmp_path / "a").read_text() == "new"


@pytest.mark.parametrize("old", ["old", "new and the user's notes", f"old, by {THEIRS}"])
def test_any_other_file_stops_every_write_unless_forced(old, tmp_path):
    (tmp_path / "b").write_text(old)
    files = {tmp_path / "a": b"new", tmp_path / "b": b"new"}
    with pytest.raises(InputError, match="--force"):
        write_guarded(files, OURS)
    assert [path.read_text() for path in tmp_path.iterdir()] == [old]
    write_guarded(files, OURS, force=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new", "new"]


def test_a_study_lives_under_any_folder_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "why? 50%20 #1" / "study.db"
    Study(file).add({}, {}, [1.0], pruned=False)
    assert len(Study(file)) == 1
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file]
