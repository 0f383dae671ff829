"""Confidence intervals and per-class results, from a card's confusion triples."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Z = 1.959964  # standard deviations that hold 95% of a normal distribution


def interval(confusion: list[list[int]], balanced: bool = False) -> tuple[float, float]:
    """The 95% Wilson interval, in percent, of accuracy or of balanced accuracy.

    `confusion` holds `[true, predicted, count]` triples. Balanced accuracy is the mean recall of
    the classes that have images. Its interval uses an effective number of images, which a rare
    class makes small.
    """
    images, _, right = _totals(confusion)
    images, right = images[images > 0], right[images > 0]
    if not len(images):
        return 0.0, 100.0
    share, size = right.sum() / images.sum(), images.sum()
    if balanced:
        recall = right / images
        share, size = recall.mean(), len(images) ** 2 / (1 / images).sum()  # Kish's size
        # Kish's size assumes equal recalls, and is too hopeful when the rare classes are hard.
        variance = (recall * (1 - recall) / images).sum() / len(images) ** 2
        if variance > 0:
            size = min(size, share * (1 - share) / variance)
    centre = share * size + Z**2 / 2
    margin = Z * math.sqrt(share * (1 - share) * size + Z**2 / 4)
    low, high = np.clip(100 * np.array([centre - margin, centre + margin]) / (size + Z**2), 0, 100)
    return float(low), float(high)


def per_class(confusion: list[list[int]], classes: Sequence[str]) -> list[dict[str, Any]]:
    """Each class's `class`, `images`, `recall` and `precision`, in the order of `classes`.

    Both rates are in percent. Recall is None for a class without images, and precision is None
    for a class that was never predicted.
    """
    totals = _totals(confusion, len(classes)).T.tolist()
    return [
        {
            "class": name,
            "images": int(images),
            "recall": 100 * right / images if images else None,
            "precision": 100 * right / predicted if predicted else None,
        }
        for name, (images, predicted, right) in zip(classes, totals, strict=True)
    ]


def _totals(confusion: list[list[int]], classes: int = 0) -> np.ndarray:
    """Three rows, a column a class: its images, its predictions and its right predictions."""
    true, predicted, count = np.array(confusion, dtype=int).reshape(-1, 3).T
    classes = max(classes, true.max(initial=-1) + 1, predicted.max(initial=-1) + 1)
    tallies = (true, count), (predicted, count), (true, count * (true == predicted))
    return np.array([np.bincount(index, weights, classes) for index, weights in tallies])
