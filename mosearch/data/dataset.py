"""What the rest of mosearch sees of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, int, int]  # height, width, channels
Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Split:
    """Labelled images: image `i` is `pixels[rows[i]]` and its class is `labels[i]`.

    `pixels` is uint8, N×H×W×C. It may be a read-only memory map, and other splits may share it.
    In a split made by `load`, any prefix is a seeded and roughly stratified sample.
    Images with the same number in `groups` are not independent; by default each has its own.
    `paths` has each image's file, as an absolute path, and is empty for arrays.
    """

    pixels: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    paths: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not len(self.groups):
            object.__setattr__(self, "groups", np.arange(len(self), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray) -> np.ndarray:
        """The images at these positions in the split, as a fresh, writable N×H×W×C batch."""
        return np.asarray(self.pixels).take(self.rows[positions], axis=0)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        # A worker gets this split's images alone: the shared array also holds the test split.
        positions = np.arange(len(self), dtype=np.int64)
        return Split, (self.take(positions), positions, self.labels, self.groups)


class Group(NamedTuple):
    """Related images, to show: each one's row in the pixels, and its split's name or "left out"."""

    rows: tuple[int, ...]
    splits: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The training and validation images. The test split is kept out, so search can't reach it.

    `mean` and `std` are per channel, on the 0-255 scale, of training images. `value_range` holds
    the source's values that became 0 and 255. `fingerprint` covers pixels, labels and splits, but
    no path. `flips` says whether a mirrored image keeps its class, and `vertical_flips` whether
    one turned upside down does too. `native_size` is the median height and width before resizing.
    `notes` summarise the data, and `doubts` are those that should make a user doubt the figures.
    `manifest` records the splits by content, for `Manifest.from_bytes`.
    """

    source: str
    train: Split
    validation: Split
    test_images: int
    classes: tuple[str, ...]
    shape: Shape
    mean: tuple[float, ...]
    std: tuple[float, ...]
    value_range: Range
    fingerprint: str
    flips: bool
    imbalanced: bool
    notes: tuple[str, ...]
    doubts: tuple[str, ...] = ()
    vertical_flips: bool = False
    native_size: tuple[int, int] = (0, 0)
    sample_groups: tuple[Group, ...] = ()
    manifest: bytes = field(default=b"", repr=False)

    def __getstate__(self) -> dict[str, Any]:
        # Workers have no use for these two, which describe test images as well.
        return vars(self) | {"manifest": b"", "sample_groups": ()}

    def describe(self) -> dict[str, Any]:
        """The `data` section of a run's config.json."""
        return {
            "source": self.source,
            "fingerprint": self.fingerprint,
            "classes": list(self.classes),
            "shape": list(self.shape),
            "mean": list(self.mean),
            "std": list(self.std),
            "value_range": list(self.value_range),
            "images": {
                "train": len(self.train),
                "validation": len(self.validation),
                "test": self.test_images,
            },
            "flips": self.flips,
            "vertical_flips": self.vertical_flips,
            "notes": list(self.notes),
            "doubts": list(self.doubts),
        }
