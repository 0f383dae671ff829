"""The well-known sets. torchvision fetches each once, and it is then kept as an .npz."""

import gzip
import shutil
import tarfile
from dataclasses import replace
from http.client import HTTPException
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mosearch.data.arrays import from_arrays
from mosearch.data.cache import cache_folder, locked, replacing
from mosearch.data.collection import TRAIN, Collection
from mosearch.data.npz import read_npz
from mosearch.data.options import Options
from mosearch.data.scale import DIGITS_RANGE
from mosearch.errors import InputError


class Known(NamedTuple):
    reader: str  # the class in torchvision.datasets
    archives: str  # where that class keeps its downloads, as a pattern under its root
    flips: bool
    validation_images: int = 5000


KNOWN = {
    "mnist": Known("MNIST", "MNIST/raw/*-ubyte.gz", flips=False),
    "fashion-mnist": Known("FashionMNIST", "FashionMNIST/raw/*-ubyte.gz", flips=True),
    "cifar10": Known("CIFAR10", "cifar-10-python.tar.gz", flips=True),
    "cifar100": Known("CIFAR100", "cifar-100-python.tar.gz", flips=True),
    "svhn": Known("SVHN", "*_32x32.mat", flips=False),
    "svhn-extra": Known("SVHN", "*_32x32.mat", flips=False, validation_images=6000),
}
NAMES = ("digits", *KNOWN)
USUAL_ROOT = Path("data")
SYSTEM_DATASETS = Path("/usr/share/datasets")  # Debian's dataset-* packages


def read_named(name: str, *, prefer_test: bool) -> Collection:
    if name == "digits":
        return _digits()
    path = cache_folder() / "named" / f"{name}.npz"
    with locked(path):
        if not path.exists():
            arrays = _fetch(name, path.with_suffix(".download"))
            with replacing(path) as file:
                np.savez(file, **arrays)
            del arrays
    images = read_npz(path, Options(prefer_test=prefer_test))
    known = KNOWN[name]
    return replace(images, flips=known.flips, validation_images=known.validation_images)


def _digits() -> Collection:
    # scikit-learn's own file, read directly: importing the package takes a second.
    package = find_spec("sklearn")
    assert package and package.origin
    file = Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"
    table = np.loadtxt(file, delimiter=",", dtype=np.float32)
    pair = table[:, :-1].reshape(-1, 8, 8), table[:, -1]
    return replace(from_arrays({TRAIN: pair}, None, Options(value_range=DIGITS_RANGE)), flips=False)


def _fetch(name: str, scratch: Path) -> dict[str, Any]:
    try:
        return _read(name, USUAL_ROOT, download=False)
    except RuntimeError:  # torchvision's word for "not there"
        pass
    # Start clean: torchvision would trust a file that a killed process had half unpacked.
    shutil.rmtree(scratch, ignore_errors=True)
    pattern = KNOWN[name].archives
    folder = scratch / Path(pattern).parent
    try:
        folder.mkdir(parents=True)
        # torchvision downloads no archive that is already there with the right checksum.
        for archive in USUAL_ROOT.glob(pattern):
            shutil.copyfile(archive, folder / archive.name)
        # Debian recompresses its copies, so they would fail that checksum; unpacked, they pass.
        for archive in (SYSTEM_DATASETS / name).glob("*-ubyte.gz"):
            (folder / archive.stem).write_bytes(gzip.decompress(archive.read_bytes()))
        return _read(name, scratch, download=True)
    except (OSError, RuntimeError, EOFError, HTTPException, tarfile.TarError) as error:
        raise InputError(
            f"can't download {name} ({' '.join(str(error).split())}): check the network and the "
            f"space in {scratch.parent}, or put the official files at {USUAL_ROOT / pattern}, or "
            "use --data digits, which needs no download"
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _read(name: str, root: Path, *, download: bool) -> dict[str, Any]:
    from torchvision import datasets

    reader = getattr(datasets, KNOWN[name].reader)
    if reader is datasets.SVHN:
        splits = ("test", "train", "extra") if name == "svhn-extra" else ("test", "train")
        test, *rest = (reader(root, split=split, download=download) for split in splits)
        return {
            "x_train": np.concatenate([part.data for part in rest]),
            "y_train": np.concatenate([part.labels for part in rest]),
            "x_test": test.data,
            "y_test": test.labels,
        }
    train, test = (reader(root, train=flag, download=download) for flag in (True, False))
    arrays = {
        "x_train": train.data,
        "y_train": train.targets,
        "x_test": test.data,
        "y_test": test.targets,
    }
    # MNIST's own names are "0 - zero" and so on, which would match no other set of digits.
    return arrays if name == "mnist" else {**arrays, "classes": train.classes}
