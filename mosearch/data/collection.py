"""What every kind of source is read into, before the splits are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from mosearch.data.dataset import Range
from mosearch.errors import InputError

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("train", "validation", "test")
PART_SPELLINGS = {
    "train": TRAIN,
    "training": TRAIN,
    "val": VALIDATION,
    "valid": VALIDATION,
    "validation": VALIDATION,
    "test": TEST,
    "testing": TEST,
}
BYTE_RANGE = (0.0, 255.0)
MAX_CLASSES = 25_000  # ImageNet-21k fits
MAX_SIDE = 1024
BATCH_BYTES = 8 << 20  # a pass over many images holds this much at a time


class Photo(NamedTuple):
    path: str  # from the data folder or the table's, with forward slashes
    part: int
    label: str
    group: str = ""


@dataclass(frozen=True, eq=False)
class Collection:
    """A source's images. The fields from `rows` to `groups`, but `classes`, are per image."""

    pixels: np.ndarray
    rows: np.ndarray
    digests: np.ndarray
    labels: np.ndarray
    parts: np.ndarray  # the split that the source puts the image in; TRAIN if it has none
    classes: tuple[str, ...]
    paths: Sequence[str] = ()  # below the data folder, with forward slashes; empty for arrays
    files: Sequence[str] = ()  # the same, as absolute paths
    groups: Sequence[str] = ()  # a label table's group column, if any; "" stands alone
    native_size: tuple[int, int] = (0, 0)  # the median height and width before resizing
    value_range: Range = BYTE_RANGE
    flips: bool = True
    validation_images: int = 5000  # the most that are drawn by default
    notes: tuple[str, ...] = ()


def digest(content: bytes | memoryview) -> int:
    """A 64-bit hash that is never 0."""
    return xxhash.xxh3_64_intdigest(content) or 1


def digest_each(pixels: np.ndarray) -> np.ndarray:
    return np.fromiter((digest(image.data) for image in pixels), np.uint64, len(pixels))


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"the data has {count:,} classes and the limit is {MAX_CLASSES:,}: "
            "check that the labels are classes, and merge or leave out the rare ones"
        )


def spread(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    more = [f"and {len(names) - most:,} more"] if len(names) > most else []
    return separator.join([*names[:most], *more])
