"""A run never scores the images that it learnt from, wherever they have gone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY
from scenes import compressed, cropped, darker, scene, scenes, write

import mosearch
from mosearch import datasets
from mosearch.data import load
from mosearch.data.manifest import Manifest, pair_off
from mosearch.errors import InputError
from mosearch.runs import Run

QUICK = {"epochs": 1, "device": "cpu", "quiet": True}
GROUP = r"part\d+"
FORMAT_1 = Path(__file__).parent / "stored" / "format-1" / "gadnet"


def parts(numbers):
    """Two unlike views of each part."""
    return {
        f"{'ab'[n % 2]}/{n + view}_part{n}.png": scene(n + view)
        for n in numbers
        for view in (0, 500)
    }


def names(loaded):
    dataset, test = loaded
    return [{Path(p).stem for p in s.paths} for s in (dataset.train, dataset.validation, test)]


def scored(run, source):
    found = datasets.evaluation_images(run, source and str(source))
    return {Path(path).stem for path in found.split.paths}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run, the names in its splits, and its data, which has since moved."""
    folder = tmp_path_factory.mktemp("provenance")
    data = write(folder / "data", parts(range(30)))
    tiny = TINY | {"base_epochs": 1, "evaluations": 2, "finalists": 1, "objectives": "acc,params"}
    run = mosearch.search(
        "gadnet", data=data, group=GROUP, image_size=16, out=folder / "run", **tiny | QUICK
    )
    return run, names(datasets.reload(run)), Path(shutil.move(data, folder / "moved"))


def test_a_run_has_a_sheet_of_its_groups(trained):
    assert trained[0].picture_file("groups").exists()


def test_moved_data_scores_the_same_test_split(trained):
    run, (_, _, test), moved = trained
    with pytest.raises(InputError, match="no longer at"):
        mosearch.evaluate(run)
    (row,) = mosearch.evaluate(run, moved, pick="best")
    assert row["images"] == len(test) == 12
    assert row["acc"] == pytest.approx(run.pick()["test_acc"], abs=1e-3)
    assert datasets.evaluation_images(run, str(moved)).left_out == 48


def test_added_images_are_scored_unless_related_to_seen_ones(trained, tmp_path):
    run, (train, validation, test), moved = trained
    first, second = (int(min(split).split("part")[1]) for split in (train, validation))
    added = {
        "a/new.png": scene(900),
        "a/crop.png": cropped(scene(first)),
        "b/dark.png": darker(scene(second)),
        f"a/third_view_part{first}.png": scene(901),
    }
    assert scored(run, write(tmp_path / "alone", added)) == {"new"}
    grown = write(shutil.copytree(moved, tmp_path / "grown"), added)
    assert scored(run, grown) == test | {"new"}
    assert names(datasets.reload(run, grown)) == [train, validation, test]


def test_a_renamed_and_recompressed_set_is_recognised(trained, tmp_path):
    run, (_, _, test), _ = trained
    converted = {
        path.replace("part", "x"): compressed(image.repeat(2, 0).repeat(2, 1))
        for path, image in parts(range(30)).items()
    }
    assert scored(run, write(tmp_path, converted)) == {name.replace("part", "x") for name in test}
    with pytest.raises(InputError, match="has changed"):
        datasets.reload(run, str(tmp_path))


def test_only_seen_images_are_refused(trained, tmp_path):
    run, (train, _, _), _ = trained
    seen = {path: image for path, image in parts(range(30)).items() if Path(path).stem in train}
    with pytest.raises(InputError, match="every image to score"):
        mosearch.evaluate(run, write(tmp_path, seen))


@pytest.mark.slow
def test_splits_last_through_a_chain_of_trainings(trained, tmp_path):
    run, before, moved = trained
    # The middle run sees none of the first one's images, and the last sees everything.
    other = write(tmp_path / "other", parts(range(30, 50)))
    second = mosearch.train(run, data=other, out=tmp_path / "second", **QUICK)
    assert second.settings.group == GROUP
    assert scored(second, moved) == before[2]
    between = names(datasets.reload(second))
    everything = write(tmp_path / "all", parts(range(60)))
    third = mosearch.train(second, data=everything, out=tmp_path / "third", **QUICK)
    after = names(datasets.reload(third))
    assert all(a | b < c for a, b, c in zip(before, between, after, strict=True))
    assert sum(map(len, after)) == 120


@pytest.mark.parametrize("size", [32, 20])
def test_old_images_keep_their_splits_whatever_folder_they_are_in(tmp_path, size):
    first = load(write(tmp_path / "old", scenes(range(40))))
    regrouped = scenes(range(20), "train") | scenes(range(20, 50), "test")
    regrouped |= scenes(range(40), "train", darker, "dark{}.png")
    earlier = Manifest.from_bytes(first[0].manifest)
    later = names(load(write(tmp_path / "new", regrouped), earlier=earlier, image_size=size))
    expected = [old | {f"dark{name}" for name in old} for old in names(first)]
    expected[2] |= set(map(str, range(40, 50)))
    assert all(found <= allowed for found, allowed in zip(later, expected, strict=True))
    for old, found in zip(names(first), later, strict=True):
        assert old <= {name.removeprefix("dark") for name in found}
    assert len(later[2]) > len(names(first)[2]) + 9


def test_equal_values_are_paired_off_in_order():
    assert pair_off(np.array([7, 3, 7, 9, 7]), np.array([3, 7, 1, 7])).tolist() == [1, 0, 3, -1, -1]


def test_a_damaged_record_is_named():
    with pytest.raises(InputError, match="damaged"):
        Manifest.from_bytes(b"PK\x03\x04 cut short")


@pytest.fixture
def old_run(tmp_path):
    """The configuration of a format 1 run on a folder with copies, with 6fb0500's fingerprint."""
    images = scenes(range(30), "train") | scenes([0, 1, *range(30, 36)], "val")
    data = write(tmp_path / "data", images | scenes(range(30), "train", darker, "dark{}.png"))
    config = json.loads((FORMAT_1 / "config.json").read_text())
    config["settings"] |= {"data": data, "max_train": None}
    config["data"] |= {"classes": ["a", "b"], "shape": [32, 32, 3], "value_range": [0, 255]}
    config["data"] |= {"fingerprint": "eee7bbbb53d7f223"}
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "config.json").write_text(json.dumps(config))
    return Run(tmp_path / "run"), Path(data)


def test_a_format_1_run_gets_its_old_splits_and_is_told_of_their_leaks(old_run, tmp_path):
    run, data = old_run
    train, _, test = names(datasets.reload(run))
    assert not {"0", "1"} & train  # format 1 dropped the training side of a copy
    assert "flatter" in " ".join(datasets.evaluation_images(run).notes)
    seen = min(int(name) for name in train if name.isdigit())
    assert scored(run, write(tmp_path / "new", scenes([seen, 100, 101]))) == {"100", "101"}
    assert scored(run, shutil.move(data, tmp_path / "moved")) == test


def test_without_its_data_a_format_1_run_scores_only_a_declared_test_split(old_run, tmp_path):
    run, data = old_run
    write(data, scenes([100], "train"))
    with pytest.raises(InputError, match="give them as a test split"):
        datasets.evaluation_images(run, str(data))
    with pytest.raises(InputError, match="--scratch"):
        datasets.inherited_manifest(run, str(data))
    assert scored(run, write(tmp_path / "new", scenes([100, 101], "test"))) == {"100", "101"}
