"""Near copies, groups, flips and the summary."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import compressed, cropped, darker, figures, scene, scenes, write

from mosearch.data import load, neighbours
from mosearch.data.sources import read
from mosearch.data.thumbnails import thumbnails
from mosearch.errors import InputError
from mosearch.reporting.groups import groups_sheet


@pytest.fixture
def arrays(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "set.npz", **arrays)
        return str(tmp_path / "set.npz")

    return save


def splits(source, **options):
    dataset, test = load(source, **options)
    return dataset.train, dataset.validation, test


def numbers(split):
    return {int(Path(path).stem.split("_")[0]) for path in split.paths}


def with_copies(count, *changes):
    images = [change(scene(n)) for change in (np.asarray, *changes) for n in range(count)]
    return {"x": np.stack(images), "y": np.arange(len(images)) % 2}


@pytest.mark.parametrize("change", [compressed, darker, cropped, np.fliplr])
def test_near_copies_share_a_split_and_a_group(arrays, change):
    for split in splits(arrays(**with_copies(60, change))):
        assert set(np.bincount(split.rows % 60)) == {0, 2}
        assert len(set(split.groups)) == len(set(split.rows % 60))


def test_near_copies_can_be_switched_off(arrays):
    train, _, test = splits(arrays(**with_copies(60, darker)), near_copies=False)
    assert set(train.rows % 60) & set(test.rows % 60)
    assert len(set(train.groups)) == len(train)


def test_groups_depend_on_neither_the_stored_size_nor_the_order(arrays):
    data = with_copies(40, cropped, darker)
    for order, size in ((np.arange(120), 20), (np.arange(120)[::-1], 260)):
        found = splits(arrays(x=data["x"][order], y=data["y"][order]), image_size=size)
        pairs = {pair for s in found for pair in zip(s.groups, order[s.rows] % 40, strict=True)}
        assert len(pairs) == len(dict(pairs)) == 40


def test_a_burst_stays_together(arrays):
    rng = np.random.default_rng(0)
    corners = rng.integers(5, size=(240, 2))
    x = [scene(i % 12, 68)[y : y + 64, x : x + 64] for i, (y, x) in enumerate(corners)]
    found = splits(arrays(x=np.stack(x), y=np.arange(240) % 2))
    assert sum(len(set(split.rows % 12)) for split in found) == 12


@pytest.mark.parametrize(
    "options", [{}, {"background": scene(0, 128), "jitter": 2}], ids=["figures", "fixture"]
)
def test_look_alikes_stay_in_the_users_test_split(arrays, options):
    x, y = figures(["disc", "square", "up"], 50, **options)
    dataset, test = load(arrays(x_train=x[:105], y_train=y[:105], x_test=x[105:], y_test=y[105:]))
    assert len(test) == len(set(test.groups)) == 45
    assert len(dataset.train) + len(dataset.validation) == 105


def test_exposures_of_look_alikes_are_told_from_each_other(arrays):
    x, y = figures(["square", "up"], 40, background=scene(0, 128), jitter=3)
    found = splits(arrays(x=np.concatenate([x, darker(x)]), y=np.tile(y, 2)))
    assert sum(len(set(split.rows % 80)) for split in found) == 80
    assert sum(len(set(split.groups)) for split in found) == 80


def test_positions_of_a_dial_still_split_but_are_doubted(arrays):
    face = Image.fromarray(scene(0, 48))
    x = np.stack(
        [np.asarray(face.rotate(angle, Image.Resampling.BILINEAR)) for angle in range(0, 360, 2)]
    )
    dataset, test = load(arrays(x=x, y=np.arange(180) // 60))
    assert len(test) == len(set(test.groups)) == 36
    assert "shade into each other" in dataset.doubts[0]


@pytest.mark.parametrize("side", [1, 2])
def test_tiny_images_are_never_near_copies(arrays, side):
    x = np.random.default_rng(0).integers(256, size=(100, side, side, 3), dtype=np.uint8)
    assert len(set(load(arrays(x=x, y=np.arange(100) % 2))[1].groups)) == 20


@pytest.mark.slow
def test_handwritten_digits_still_split_and_are_not_flipped(arrays):
    digits = read("digits")
    dataset, test = load(arrays(x=digits.pixels, y=digits.labels))
    groups = np.concatenate([dataset.train.groups, dataset.validation.groups, test.groups])
    assert len(set(groups)) > 0.97 * len(groups)
    assert not dataset.flips and not dataset.vertical_flips


def test_digits_keeps_its_splits():
    assert load("digits")[0].fingerprint == "41efdf1453ad784b"


def test_given_splits_keep_their_training_images_and_lose_the_copies(tmp_path):
    source = write(
        tmp_path,
        scenes(range(40), "train")
        | scenes(range(40, 52), "val")
        | scenes([0, 1], "val", darker)
        | scenes(range(50, 70), "test")
        | scenes([2, 3], "test", cropped)
        | scenes([4], "test"),
    )
    dataset, test = load(source)
    assert numbers(dataset.train) == set(range(40))
    assert numbers(dataset.validation) == set(range(40, 50))
    assert numbers(test) == set(range(50, 70))
    left_out = [doubt.split(",")[0] for doubt in dataset.doubts if doubt.startswith("Left out")]
    assert left_out == ["Left out 3 of 23 test images", *["Left out 2 of 14 validation images"] * 2]
    assert dataset.describe()["doubts"] == list(dataset.doubts)
    assert ("train", "left out") in [group.splits for group in dataset.sample_groups]
    groups_sheet(dataset.train.pixels, dataset.sample_groups, tmp_path / "groups.png")
    assert np.asarray(Image.open(tmp_path / "groups.png")).std() > 20


@pytest.mark.parametrize("change", [np.asarray, darker])
def test_a_test_split_copied_from_training_is_drawn_anew(tmp_path, change):
    dataset, test = load(
        write(tmp_path, scenes(range(40), "train") | scenes(range(10), "test", change))
    )
    assert len(test) == 8 and all("/train/" in Path(path).as_posix() for path in test.paths)
    assert len(numbers(dataset.train) | numbers(dataset.validation) | numbers(test)) == 40
    assert "Left out 10 of 10 test images" in dataset.doubts[0]


def test_a_group_member_in_training_leaves_the_test_split(tmp_path):
    images = scenes(range(30), "train", name="{0}_part{0}.png") | scenes(range(30, 40), "test")
    source = write(tmp_path, images | {"test/a/99_part4.png": scene(99)})
    assert numbers(load(source, group=r"part\d+")[1]) == set(range(30, 40))


def test_a_pattern_that_joins_nothing_is_an_error(tmp_path):
    with pytest.raises(InputError, match="joins no images"):
        load(write(tmp_path, scenes(range(12))), group=r"\d+")


def test_too_few_scenes_are_refused_with_the_way_out(arrays):
    with pytest.raises(InputError, match=r"2 groups of 40 images.*near_copies=false"):
        load(arrays(x=np.stack([scene(n % 2) for n in range(40)]), y=np.arange(40) % 2))


@given(
    sizes=st.lists(st.integers(3, 40), min_size=2, max_size=5),
    copies=st.lists(st.integers(0, 999), max_size=30),
    seed=st.integers(0, 99),
)
def test_splits_cover_every_image_and_class_and_share_none(tmp_path_factory, sizes, copies, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = np.append(np.arange(len(labels)), np.array(copies, int) % len(labels))
    x = np.random.default_rng(0).integers(256, size=(len(labels), 12, 12), dtype=np.uint8)
    np.savez(path := tmp_path_factory.mktemp("set") / "set.npz", x=x[rows], y=labels[rows])
    found = splits(str(path), seed=seed)
    assert sorted(np.concatenate([split.rows for split in found])) == list(range(len(rows)))
    assert sum(len(set(rows[split.rows])) for split in found) == len(labels)
    assert all(set(split.labels) == set(labels) for split in found)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        (["left", "right", "disc"], (False, False)),
        (["up", "down", "disc"], (True, False)),
        (["up", "square", "disc"], (True, False)),
    ],
)
def test_flips_are_decided_from_the_data(arrays, kinds, expected):
    x, y = figures(kinds, 60)
    dataset, _ = load(arrays(x=x, y=y))
    assert (dataset.flips, dataset.vertical_flips) == expected
    assert ("off" in dataset.notes[-1]) != dataset.flips


def test_scenes_with_no_up_are_flipped_both_ways(arrays):
    dataset, _ = load(arrays(**with_copies(700)))
    assert dataset.flips and dataset.vertical_flips


def test_the_summary_lists_classes_and_doubts(arrays):
    x = np.stack([scene(n) for n in [*range(30), 0]])
    dataset, _ = load(arrays(x=x, y=["cat"] * 20 + ["dog"] * 11))
    assert dataset.notes[1] == "Classes: cat (20), dog (11)"
    assert dataset.doubts[0] == "Found 1 image filed under more than one class."
    assert "test split has only" in dataset.doubts[1]
    many = np.random.default_rng(0).integers(256, size=(300, 12, 12), dtype=np.uint8)
    assert load(arrays(x=many, y=np.arange(300) % 60))[0].notes[1].endswith("19 (5), and 40 more")


def test_a_worker_gets_groups_and_no_trace_of_the_test_split(arrays):
    dataset, _ = load(arrays(**with_copies(20, darker)))
    sent = pickle.loads(pickle.dumps(dataset))
    assert np.array_equal(sent.train.groups, dataset.train.groups)
    assert dataset.manifest and not sent.manifest and not sent.sample_groups


@pytest.mark.parametrize("side", [9, 48, 300])
def test_thumbnails_match_pillows(side):
    image = scene(0, side)
    plain = Image.fromarray(image).convert("F").resize((24, 24), Image.Resampling.BILINEAR)
    plain = (np.asarray(plain) - np.min(plain)) * 255 / np.ptp(plain)
    assert abs(thumbnails(image[None], np.arange(1))[0] - plain).max() < 3


@pytest.mark.parametrize(("exact_up_to", "least"), [(4096, 1), (1500, 0.95)])
def test_the_index_finds_what_comparing_all_pairs_does(monkeypatch, exact_up_to, least):
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(neighbours, "CELL_POINTS", 100)
    rng = np.random.default_rng(0)
    points = np.tile(rng.normal(size=(1000, 64)), (2, 1)) + rng.normal(0, 0.3, (2000, 64))
    points = neighbours.unit(points)
    found, _ = neighbours.Index(points).search(points, 3, skip=np.arange(2000))
    plain = (points @ points.T - 2 * np.eye(2000)).argmax(axis=1)
    # A pair needs finding from only one of its ends.
    assert (found[:, 0] == plain).reshape(2, -1).any(axis=0).mean() >= least
