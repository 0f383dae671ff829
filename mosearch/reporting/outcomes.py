"""What a model answered for each image of a split, and the figures that follow from that."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from mosearch.errors import InputError
from mosearch.reporting.statistics import paired_margin, share_interval, weights

OUTCOMES_FILE = "outcomes.npz"


@dataclass(frozen=True)
class Difference:
    """One score less another, and half of that difference's 95% interval, both in points."""

    points: float
    margin: float

    @property
    def is_noise(self) -> bool:
        return abs(self.points) <= self.margin


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Arrays with an entry an image. Without `groups` they were rebuilt from counts, in no order.

    A measure is `acc` or `balanced_acc` or, given the `normal` class, `specificity` (the normal
    images that pass) or `recall` (the others that are flagged, as whichever class).
    """

    labels: np.ndarray
    predicted: np.ndarray
    groups: np.ndarray | None = None
    normal: int | None = None
    confidence: np.ndarray | None = None  # the predicted class's probability
    abnormal: np.ndarray | None = None  # 1 − P(normal)

    @classmethod
    def from_confusion(cls, confusion: list[list[int]]) -> "Outcomes":
        true, predicted, count = np.array(confusion, dtype=int).reshape(-1, 3).T
        return cls(true.repeat(count), predicted.repeat(count))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def right(self) -> np.ndarray:
        return self.labels == self.predicted

    def confusion(self) -> list[list[int]]:
        """`[true, predicted, count]` triples, without the zeros."""
        base = int(self.predicted.max(initial=0)) + 1
        codes = self.labels.astype(int) * base + self.predicted
        cells, counts = np.unique(codes, return_counts=True)
        return np.column_stack([*np.divmod(cells, base), counts]).tolist()

    def count(self, measure: str) -> tuple[int, int]:
        """The images that a measure counts as failures, and all that it counts."""
        hits = self._sample(measure)[0]
        return int((~hits).sum()), len(hits)

    def score(self, measure: str) -> float | None:
        """In percent; None if the split has no image that the measure counts."""
        hits, _, strata = self._sample(measure)
        return round(100 * float(weights(strata) @ hits), 4) if len(hits) else None

    def interval(self, measure: str) -> tuple[float, float]:
        """The score's 95% interval, counting groups."""
        return share_interval(*self._sample(measure))

    def minus(self, other: "Outcomes", measure: str) -> Difference:
        """The lead over another model on the same split, image by image where both allow it."""
        points = (self.score(measure) or 0) - (other.score(measure) or 0)
        hits, groups, strata = self._sample(measure)
        if self.groups is None or other.groups is None or not len(hits):
            widths = (np.ptp(each.interval(measure)) / 2 for each in (self, other))
            return Difference(points, math.hypot(*widths))
        changes = hits.astype(int) - other._sample(measure)[0]
        return Difference(points, paired_margin(changes, groups, strata))

    def _sample(self, measure: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each image that counts: whether it is a hit, its group and its stratum."""
        groups = np.arange(len(self)) if self.groups is None else self.groups
        if measure in ("acc", "balanced_acc"):
            return self.right, groups, self.labels * (measure == "balanced_acc")
        is_normal = self.labels == self.normal
        counted = {"specificity": is_normal, "recall": ~is_normal}[measure]
        hits = (self.predicted == self.normal) == is_normal
        return hits[counted], groups[counted], np.zeros(counted.sum(), int)


def packed(splits: Mapping[str, Outcomes]) -> bytes:
    """An .npz file with an array named `SPLIT_FIELD` for each field that is set."""
    content = io.BytesIO()
    arrays = {
        f"{split}_{name}": value
        for split, outcomes in splits.items()
        for name, value in vars(outcomes).items()
        if value is not None
    }
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def unpacked(path: Path) -> dict[str, Outcomes]:
    splits: dict[str, dict[str, Any]] = {}
    try:
        with np.load(path) as arrays:
            for key, value in arrays.items():
                split, name = key.split("_")
                splits.setdefault(split, {})[name] = value if value.ndim else value.item()
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"can't read {path} ({error}): restore it") from None
    return {split: Outcomes(**fields) for split, fields in splits.items()}
