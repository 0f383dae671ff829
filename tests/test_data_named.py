"""The named sets, with small local files in place of the downloads."""

import gzip
import hashlib
import shutil
import struct
import subprocess
import sys
from urllib.request import urlretrieve

import numpy as np
import pytest
from scenes import load_labelled
from scipy.io import savemat
from sklearn.datasets import load_digits
from torchvision.datasets import SVHN, FashionMNIST

from mosearch.data import load, named
from mosearch.errors import InputError

X = np.random.default_rng(0).integers(0, 256, (50, 28, 28), np.uint8)
Y = (np.arange(50) % 10).astype(np.uint8)


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOSEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(named, "SYSTEM_DATASETS", tmp_path / "system")
    monkeypatch.setattr(FashionMNIST, "mirrors", [f"{(tmp_path / 'mirror').as_uri()}/"])
    # torchvision's own can't read a file: address.
    monkeypatch.setattr("torchvision.datasets.utils._urlretrieve", urlretrieve)


def test_digits_are_scikit_learns():
    digits = load_digits()
    split = load_labelled("digits", list("0123456789"), (8, 8, 1), (0, 16))
    assert np.array_equal(split.pixels[..., 0], np.round(digits.images * 255 / 16))
    assert np.array_equal(split.labels, digits.target)
    assert not load("digits")[0].flips


def test_digits_import_nothing_slow():
    program = "import sys, mosearch.data; mosearch.data.load('digits'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "sklearn", "scipy"} & set(modules)


@pytest.mark.parametrize("place", ["mirror", "system/fashion-mnist", "data/FashionMNIST/raw"])
def test_a_set_is_fetched_once_from_wherever_it_is(tmp_path, monkeypatch, place):
    (tmp_path / place).mkdir(parents=True)
    resources = []
    for (name, _), array in zip(
        FashionMNIST.resources, (X[:40], Y[:40], X[40:], Y[40:]), strict=True
    ):
        header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
        content = gzip.compress(header + array.tobytes())
        (tmp_path / place / name).write_bytes(content)
        resources.append((name, hashlib.md5(content).hexdigest()))
    if not place.startswith("system"):  # Debian's archives don't have the official checksums
        monkeypatch.setattr(FashionMNIST, "resources", resources)
    dataset, test = load("fashion-mnist")
    assert dataset.flips and dataset.classes[9] == "Ankle boot"
    assert np.array_equal(test.take(np.argsort(test.labels))[..., 0], X[40:])
    shutil.rmtree(tmp_path / place)
    assert load("fashion-mnist")[0].fingerprint == dataset.fingerprint


def test_svhn_extra_joins_the_training_images(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    for split, rows in {"train": slice(20), "extra": slice(20, 40), "test": slice(40, 50)}.items():
        path = tmp_path / "data" / f"{split}_32x32.mat"
        savemat(path, {"X": np.stack([X[rows]] * 3).transpose(2, 3, 0, 1), "y": Y[rows, None] + 1})
        facts = [path.as_uri(), path.name, hashlib.md5(path.read_bytes()).hexdigest()]
        monkeypatch.setitem(SVHN.split_list, split, facts)
    for name, count in (("svhn", 20), ("svhn-extra", 40)):
        dataset, _ = load(name)
        assert len(dataset.train) + len(dataset.validation) == count
        assert (dataset.shape, dataset.flips) == ((28, 28, 3), False)


def test_a_failed_download_says_what_to_do():
    with pytest.raises(InputError, match=r"can't download fashion-mnist.*FashionMNIST.*digits"):
        load("fashion-mnist")
