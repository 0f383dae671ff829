"""Whether an image's mirror image still belongs to its class.

Each image of a sample takes the label of its nearest neighbour in another group, as it is and
mirrored. If mirrored images get their labels wrong more often, classes depend on direction.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from mosearch.data.dataset import Split
from mosearch.data.neighbours import unit
from mosearch.data.thumbnails import SIDE, resampling, thumbnails

SAMPLE = 900
CLASS_IMAGES = 20  # the sample has at least this many of each class, where there are as many
MAX_CLASSES = 100
SIGNIFICANCE = 0.01
SET_LOSS, CLASS_LOSS = 0.25, 0.35  # the share of the images that mirroring must make wrong
RECOGNISABLE = 0.8  # the share of unmirrored images that get their labels right
AS_NEAR = 1.5  # a ratio of distances
DIRECTIONS = 8
UPRIGHT_GROUPS = 100  # fewer can't show that there is no "up"
UPRIGHT_SHARE = 0.6  # of nearest neighbours; with no "up", half of them are upside down


class Neighbours(NamedTuple):
    """Of each image's nearest neighbour, by feature: whether its label is right, and how far."""

    right: np.ndarray
    distance: np.ndarray


def allowed_flips(train: Split) -> tuple[bool, bool]:
    """Whether to mirror left to right, and whether also top to bottom."""
    classes = int(train.labels.max()) + 1
    each = max(CLASS_IMAGES, SAMPLE // classes)
    chosen = range(min(classes, MAX_CLASSES))
    sample = np.concatenate([np.flatnonzero(train.labels == label)[:each] for label in chosen])
    images = thumbnails(train.pixels, train.rows[sample]).astype(np.float32)
    labels, groups = train.labels[sample], train.groups[sample]
    references, related = _features(images), groups[:, None] == groups

    def nearest(queries: list[np.ndarray]) -> Neighbours:
        apart = [
            np.where(related, 2, 1 - q @ r.T) for q, r in zip(queries, references, strict=True)
        ]
        right = [labels[matrix.argmin(axis=1)] == labels for matrix in apart]
        return Neighbours(np.array(right), np.array([matrix.min(axis=1) for matrix in apart]))

    plain = nearest(references)
    if _loses_labels(plain, nearest(_features(images[:, :, ::-1])), labels):
        return False, False
    inverted = nearest(_features(images[:, ::-1]))
    upright = (plain.distance <= inverted.distance).mean(axis=1).max()
    count = len(np.unique(groups))
    no_up = count >= UPRIGHT_GROUPS and upright + 0.5 / np.sqrt(count) < UPRIGHT_SHARE
    return True, bool(no_up) and not _loses_labels(plain, inverted, labels, leniency=0.3)


def _features(images: np.ndarray) -> list[np.ndarray]:
    """Coarse pixels, and histograms of gradient directions by region and for the whole image."""
    dy, dx = np.gradient(images, axis=(1, 2))
    angles = np.arange(DIRECTIONS, dtype=np.float32)[:, None, None] * (2 * np.pi / DIRECTIONS)
    along = dx[:, None] * np.cos(angles) + dy[:, None] * np.sin(angles)
    # Each gradient counts only towards the directions next to its own.
    along -= np.hypot(dx, dy)[:, None] * 0.7
    np.maximum(along, 0, out=along)
    coarse, regions = resampling(SIDE, 8), resampling(SIDE, 4)
    features = (
        coarse @ (images - images.mean(axis=(1, 2), keepdims=True)) @ coarse.T,
        np.sqrt(regions @ along @ regions.T),
        np.sqrt(along.sum(axis=(2, 3))),
    )
    return [unit(each.reshape(len(images), -1)) for each in features]


def _loses_labels(
    plain: Neighbours, mirrored: Neighbours, labels: np.ndarray, leniency: float = 1
) -> bool:
    """Whether the whole set has a direction, as digits do, or one class mirrors another."""
    lost, gained = plain.right & ~mirrored.right, mirrored.right & ~plain.right
    # A small class also loses when its neighbours were shots of the same object. But then the
    # mirror image is far from everything, and doesn't pass for a member of another class.
    convincing = lost & (mirrored.distance < AS_NEAR * plain.distance)
    # Shots of the same object help in a whole set too, but rarely as far as this.
    telling = plain.right.mean(axis=1, keepdims=True) > leniency * RECOGNISABLE
    trials = [(lost & telling, gained, SET_LOSS)] + [
        (convincing[:, labels == label], gained[:, labels == label], CLASS_LOSS)
        for label in np.unique(labels)
    ]
    return any(
        a - b > leniency * least * losses.shape[1] and _sign_test(a, b) < SIGNIFICANCE / len(trials)
        for losses, gains, least in trials
        for a, b in zip(losses.sum(axis=1).tolist(), gains.sum(axis=1).tolist(), strict=True)
    )


def _sign_test(losses: int, gains: int) -> float:
    """The chance of so few gains from a fair coin."""
    return sum(comb(losses + gains, k) for k in range(gains + 1)) / 2 ** (losses + gains)
