"""Decoded images on disk, so that each is decoded once and a set needn't fit in memory.

An entry is one file: every image's pixels, then every image's stamp and digest. A new version
appears whole and under the next number, because Windows won't replace a file that is mapped.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import PIL
from filelock import FileLock
from platformdirs import user_cache_path

from mosearch.data.collection import digest
from mosearch.data.dataset import Shape
from mosearch.data.pictures import Outcome, in_parallel
from mosearch.errors import InputError

VERSION = 3  # raise it when the same file would decode to other pixels
INDEX = np.dtype([("stamp", "<u8"), ("digest", "<u8")])  # a digest of 0 marks an unreadable image
REMEDY = "free some space, or set MOSEARCH_CACHE to another folder"


class Entry(NamedTuple):
    pixels: np.ndarray
    stamps: np.ndarray
    digests: np.ndarray


def cache_folder() -> Path:
    return Path(os.environ.get("MOSEARCH_CACHE") or user_cache_path("mosearch")).expanduser()


def entry_path(key: object, suffix: str) -> Path:
    name = digest(ascii((VERSION, PIL.__version__, key)).encode())
    return cache_folder() / "images" / f"{name:016x}{suffix}"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The sole right to build this cache file. The system frees it if the process is killed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f"{path.name}.lock")):
            yield
    except OSError as error:
        raise InputError(
            f"can't write the cache in {path.parent} ({error.strerror or error}): {REMEDY}"
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Stream a new version of a locked file."""
    # One fixed name, so that the next writer reclaims what a killed one left.
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cached_pixels(
    key: object,
    stamps: np.ndarray,
    shape: Shape,
    make: Callable[[int], Outcome],
    on_progress: Callable[[int, int], None] | None = None,
) -> tuple[Entry, dict[int, str]]:
    """An image for each stamp, calling `make(row)` only for new stamps; and why any rows failed."""
    folder = entry_path((key, shape), "")
    with locked(folder):
        folder.mkdir(exist_ok=True)
        versions = sorted(folder.glob("*.pixels"))
        old = _open(versions[-1], shape) if versions else None
        if old and np.array_equal(old.stamps, stamps):
            # Failures are tried again: the cause may have been a passing one.
            retried = np.flatnonzero(old.digests == 0).tolist()
            outcomes = in_parallel(lambda i: make(retried[i]), len(retried))
            failures = {r: o for r, o in zip(retried, outcomes, strict=True) if isinstance(o, str)}
            if len(failures) == len(retried):
                _remove(versions[:-1])
                return old, failures
        path = folder / f"{int(versions[-1].stem) + 1 if versions else 0:09}.pixels"
        failures = _write(
            path, stamps, shape, _reusing(old, stamps, make) if old else make, on_progress
        )
        del old  # which unmaps it
        _remove(versions)
        new = _open(path, shape)
        assert new
        return new, failures


def _remove(versions: list[Path]) -> None:
    for path in versions:
        with suppress(PermissionError):  # another run has it mapped, on Windows: next time
            path.unlink()


def _open(path: Path, shape: Shape) -> Entry | None:
    count, extra = divmod(path.stat().st_size, prod(shape) + INDEX.itemsize)
    if extra or not count:
        return None
    index = np.fromfile(path, INDEX, offset=count * prod(shape))
    pixels = np.memmap(path, np.uint8, "r", shape=(count, *shape))
    return Entry(pixels, index["stamp"], index["digest"])


def _reusing(
    old: Entry, stamps: np.ndarray, make: Callable[[int], Outcome]
) -> Callable[[int], Outcome]:
    readable = np.flatnonzero(old.digests)
    known = dict(zip(old.stamps[readable].tolist(), readable.tolist(), strict=True))

    def reuse(row: int) -> Outcome:
        found = known.get(int(stamps[row]))
        return make(row) if found is None else old.pixels[found]

    return reuse


def _write(
    path: Path,
    stamps: np.ndarray,
    shape: Shape,
    make: Callable[[int], Outcome],
    on_progress: Callable[[int, int], None] | None,
) -> dict[int, str]:
    index = np.zeros(len(stamps), INDEX)
    index["stamp"] = stamps
    failures = {}
    # Plain writes: a full disk is then an error, where a memory map would die of SIGBUS.
    with replacing(path) as file:
        needed, free = len(stamps) * prod(shape), shutil.disk_usage(path.parent).free
        if needed > free:
            raise InputError(
                f"the decoded images need {needed / 1e9:.1f} GB and {path.parent} has "
                f"{free / 1e9:.1f} GB free: lower --image-size, {REMEDY}"
            )
        for row, outcome in enumerate(in_parallel(make, len(stamps))):
            if isinstance(outcome, str):
                failures[row] = outcome
                file.write(bytes(prod(shape)))
            else:
                index["digest"][row] = digest(outcome.data)
                file.write(outcome.data)
            if on_progress:
                on_progress(row + 1, len(stamps))
        file.write(index.tobytes())
    return failures
