"""Folders of images, and the cache behind them."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scenes import load_labelled

from mosearch.data import load, photos, read_images
from mosearch.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MOSEARCH_CACHE", str(folder))
    return folder


@pytest.fixture
def decoded(monkeypatch):
    """The paths decoded so far."""
    paths, decode = [], photos.decode
    monkeypatch.setattr(photos, "decode", lambda p, *how: paths.append(p) or decode(p, *how))
    return paths


def write(root, names, count=10, shape=(6, 9, 3), seed=0):
    rng = np.random.default_rng(seed)
    for name in names:
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.fromarray(rng.integers(0, 256, shape, np.uint8)).save(
                root / name / f"{number}.png"
            )
    return str(root)


def everything(split):
    return split.take(np.arange(len(split)))


def test_a_messy_copy_gives_the_same_tensors(tmp_path):
    clean, clean_test = load(write(tmp_path / "clean", ["caf\u00e9", "<b>"]))
    for number, path in enumerate((tmp_path / "clean").glob("*/*")):
        mode, suffix = [("RGBA", "PNG"), ("CMYK", "tiff"), ("RGB", "bmp")][number % 3]
        name = path.parent.name.replace("\u00e9", "e\u0301")
        folder = tmp_path / "messy" / "TRAIN" / name / ("深/い" * (number % 2))
        folder.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            image.convert(mode).save(folder / f"ü{-number}.{suffix}")
    for junk in ("._1.png", "Thumbs.db", "__MACOSX"):
        (folder / junk).touch()
    shutil.copy(path, tmp_path / "messy")
    messy, messy_test = load(str(tmp_path / "messy"))
    assert (messy.fingerprint, messy.classes) == (clean.fingerprint, ("<b>", "caf\u00e9"))
    assert np.array_equal(everything(messy.train), everything(clean.train))
    assert np.array_equal(everything(messy_test), everything(clean_test))
    assert (
        "Ignored files: 2 hidden or system, 1 not images, 1 outside any class folder" in messy.notes
    )


def test_own_splits_are_kept_and_matched_by_name(tmp_path):
    source = write(tmp_path, ["Train/a", "Train/b", "VALID/a", "VALID/b", "test/b"], count=3)
    dataset, test = load(source, image_size=4)
    assert (len(dataset.train), len(dataset.validation), test.labels.tolist()) == (6, 6, [1, 1, 1])
    scored = load_labelled(source, ["b", "z"], (4, 4, 3), (0, 255))
    assert scored.labels.tolist() == [0, 0, 0]
    predicted = read_images(sorted((tmp_path / "test/b").iterdir()), (4, 4, 3))
    assert np.array_equal(everything(scored), predicted)
    assert sorted(map(bytes, everything(test))) == sorted(map(bytes, predicted))
    with pytest.raises(InputError, match="doesn't know b"):
        load_labelled(source, ["a", "z"], (4, 4, 3), (0, 255))


def test_train_can_be_a_class(tmp_path):
    assert load(write(tmp_path, ["bus", "train"]))[0].classes == ("bus", "train")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([""], "no images in class folders"),
        (["train", "test"], "no images in class folders"),
        (["a"], "only one class"),
        (["test/a", "test/b"], "no training images"),
        (["train/a", "train/b", "test/B"], "images of B, but no training"),
        (["train/a", "train/b", "other"], "a split or a class"),
        (["a", "b"], "too few images"),
    ],
)
def test_bad_layouts(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, names, count=2))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((6, 9), (6, 9), (6, 9, 1)),
        ((6, 9), (6, 9, 3), (6, 9, 3)),
        ((6, 9), (12, 5), (12, 12, 1)),
        ((70, 90), (6, 9, 3), (64, 64, 3)),
    ],
)
def test_default_shape(tmp_path, first, second, expected):
    write(tmp_path, ["a"], 3, first)
    assert load(write(tmp_path, ["b"], 3, second, seed=1))[0].shape == expected


def test_unreadable_images_stop_the_load_unless_skipped(tmp_path):
    source = write(tmp_path, ["a", "b"])
    clean, _ = load(source)
    (tmp_path / "a" / "0-bad.jpg").write_text("<html>")
    for _ in range(2):  # the second time from the cache
        with pytest.raises(InputError, match=r"(?s)0-bad\.jpg.*skip_unreadable"):
            load(source)
    skipped, _ = load(source, skip_unreadable=True)
    assert skipped.fingerprint == clean.fingerprint
    assert np.array_equal(everything(skipped.train), everything(clean.train))
    assert any("0-bad.jpg" in note for note in skipped.notes)


@pytest.mark.parametrize("seed", range(3))
def test_groups_stay_together_even_when_a_copy_joins_them(tmp_path, seed):
    source = write(tmp_path, [f"{label}/part{n}" for label in "ab" for n in range(6)], count=2)
    shutil.copy(tmp_path / "a/part0/0.png", tmp_path / "a/part1/copy.png")
    dataset, test = load(source, group=r"part(\d)", seed=seed)
    splits = (dataset.train, dataset.validation, test)
    home = {bytes(image): n for n, split in enumerate(splits) for image in everything(split)}
    for parts in ("[01]", "2", "3", "4", "5"):
        images = read_images(list(tmp_path.glob(f"*/part{parts}/*")), dataset.shape)
        assert len({home[bytes(image)] for image in images}) == 1
    assert all(set(split.labels) == {0, 1} for split in splits)
    with pytest.raises(InputError, match="matches no path"):
        load(source, group="patient")


def test_only_changed_files_are_decoded_again(tmp_path, cache, decoded):
    source = write(tmp_path, ["a", "b"])
    before, _ = load(source)
    pixels = everything(before.train)
    assert load(source)[0].fingerprint == before.fingerprint
    assert len(decoded) == 20
    path = tmp_path / "a" / "0.png"
    status = path.stat()
    write(tmp_path, ["a"], count=1, seed=1)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load(source)[0].fingerprint != before.fingerprint
    assert decoded[20:] == [str(path)]
    assert np.array_equal(everything(before.train), pixels), "a running search keeps its images"
    assert len(list(cache.rglob("*.pixels"))) == 2, "one of headers and one of pixels"


def test_a_full_disk_is_explained_and_leaves_nothing(tmp_path, cache, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    source = write(tmp_path, ["a", "b"])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"No space left.*MOSEARCH_CACHE"):
        load(source, shape=(4, 4, 3))
    assert {path.suffix for path in cache.rglob("*.*")} <= {".lock"}


def test_after_a_kill_two_processes_build_the_cache_once(tmp_path, cache):
    source = write(tmp_path, ["a", "b"])
    program = """if True:
        import os, sys, time
        from mosearch.data import load, photos
        decode = photos.decode
        def spy(path, *how):
            if sys.argv[2] == "die" and path.endswith("9.png"):
                os.kill(os.getpid(), 9)
            time.sleep(0.02)
            os.write(1, b"decoded ")
            return decode(path, *how)
        photos.decode = spy
        print(load(sys.argv[1])[0].fingerprint)
    """

    def start(fate):
        command = [sys.executable, "-c", program, source, fate]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    killed = start("die")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    words = [word for p in [start("live"), start("live")] for word in p.communicate()[0].split()]
    assert (words.count("decoded"), words.count(load(source)[0].fingerprint)) == (20, 2)
    assert not list(cache.rglob("*.partial"))
