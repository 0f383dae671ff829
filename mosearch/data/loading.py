"""From a source's name to splits that are ready for training or for scoring."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from mosearch.data.arrays import resized
from mosearch.data.collection import BATCH_BYTES, BYTE_RANGE, MAX_SIDE, TRAIN, Collection, some
from mosearch.data.dataset import Dataset, Range, Shape, Split
from mosearch.data.folders import LAYOUT, read_folder
from mosearch.data.named import NAMES, read_named
from mosearch.data.npz import read_npz
from mosearch.data.pictures import as_image
from mosearch.data.splitting import draw_splits
from mosearch.errors import InputError, unknown

IMBALANCE = 2  # the largest class over the smallest
STATISTICS_IMAGES = 2000
STATISTICS_PIXELS = 10**7  # fewer images will do when they are large


def load(
    source: str,
    *,
    image_size: int | None = None,
    seed: int = 0,
    validation: float | None = None,
    group: str | None = None,
    skip_unreadable: bool = False,
    max_train: int | None = None,
    classes: Sequence[str] | None = None,
    shape: Shape | None = None,
) -> tuple[Dataset, Split]:
    """Read a named set, a folder or an .npz, and return the dataset and its test split.

    Splits that the source lacks are drawn with `seed`; `validation` is the share of the training
    images to draw. Images whose paths give the same match for the regular expression `group` stay
    in one split. `max_train` keeps a stratified subset of the training split. Images are resized
    to a square of `image_size`, or to `shape` (height, width, channels), which overrides it.
    `classes` sets the labels' order, if the source has exactly those classes.

    Raises InputError if an option or the data is unusable.
    """
    if image_size is not None and not 1 <= image_size <= MAX_SIDE:
        raise InputError(f"--image-size is {image_size}: choose from 1 to {MAX_SIDE}")
    if validation is not None and not 0 < validation < 1:
        raise InputError(f"validation is {validation}: give a share between 0 and 1, such as 0.1")
    if seed < 0:
        raise InputError(f"--seed is {seed}: choose 0 or more")
    try:
        pattern = re.compile(group) if group else None
    except re.error as error:
        raise InputError(f"group={group} is not a regular expression: {error}") from error

    images = _read(source, shape, image_size, None, skip_unreadable, prefer_test=False)
    if pattern and not images.paths:
        raise InputError(f"group matches paths, and {source} has none: use a folder, or unset it")
    _check_classes(source, images)
    if classes is not None and sorted(classes) == sorted(images.classes):
        ordered = _relabelled(images, classes)
    else:
        ordered = images
    if max_train is not None and max_train < len(images.classes):
        raise InputError(
            f"max_train is {max_train}: allow at least {len(images.classes)}, one a class"
        )

    # Drawn with the source's own labels, so that `classes` can't move a test image into training.
    members, groups, drawing_notes = draw_splits(images, seed, validation, pattern)
    members[TRAIN] = members[TRAIN][:max_train]
    train, held_out, test = (_split(source, ordered, groups, m) for m in members)
    height, width, channels = images.pixels.shape[1:]
    colour = "grey" if channels == 1 else "colour"
    notes = [
        f"{len(images.classes):,} classes, {height}×{width} {colour}: "
        f"{len(train):,} training, {len(held_out):,} validation and {len(test):,} test images",
        *images.notes,
        *drawing_notes,
    ]
    if images.value_range != BYTE_RANGE:
        notes.append("Scaled values of {:g} to {:g} to 0 to 255".format(*images.value_range))
    sizes = np.bincount(train.labels)
    # The difference of 1 is what stratified rounding alone can leave.
    imbalanced = bool(sizes.max() >= max(IMBALANCE * sizes.min(), sizes.min() + 2))
    if imbalanced:
        notes.append(
            f"Imbalanced: {sizes.max():,} training images of {ordered.classes[sizes.argmax()]}, "
            f"{sizes.min():,} of {ordered.classes[sizes.argmin()]}"
        )
    mean, std = _statistics(train)
    dataset = Dataset(
        source=source,
        train=train,
        validation=held_out,
        test_images=len(test),
        classes=ordered.classes,
        shape=(height, width, channels),
        mean=mean,
        std=std,
        value_range=images.value_range,
        fingerprint=_fingerprint(ordered, members),
        flips=images.flips,
        imbalanced=imbalanced,
        notes=tuple(notes),
    )
    return dataset, test


def load_labelled(
    source: str,
    classes: Sequence[str],
    shape: Shape,
    value_range: Range,
    *,
    skip_unreadable: bool = False,
) -> Split:
    """Images to score a trained model on: the source's own test split, or else all of it.

    `classes`, `shape` and `value_range` are the model's. Classes are matched by name. The source
    may lack some; one that the model doesn't know raises InputError.
    """
    low, high = value_range
    images = _read(source, shape, None, (low, high), skip_unreadable, prefer_test=True)
    groups = np.unique(images.digests, return_inverse=True)[1]
    return _split(source, _relabelled(images, classes), groups, np.arange(len(groups)))


def _split(source: str, images: Collection, groups: np.ndarray, members: np.ndarray) -> Split:
    root = os.path.abspath(os.path.expanduser(source))
    paths = [os.path.join(root, images.paths[m]) for m in members] if images.paths else []
    return Split(
        images.pixels, images.rows[members], images.labels[members], groups[members], paths
    )


def _read(
    source: str,
    shape: Shape | None,
    side: int | None,
    trained_range: Range | None,
    skip_unreadable: bool,
    *,
    prefer_test: bool,
) -> Collection:
    shape = (shape[0], shape[1], shape[2]) if shape else None  # from JSON it is a list
    if source in NAMES:
        return resized(read_named(source, prefer_test=prefer_test), shape, side)
    path = Path(os.path.expanduser(source))
    if os.path.isdir(path) and source:
        return read_folder(
            path, shape, side, skip_unreadable=skip_unreadable, prefer_test=prefer_test
        )
    if os.path.isfile(path):
        return resized(read_npz(path, trained_range, prefer_test=prefer_test), shape, side)
    if path.suffix or len(path.parts) > 1:
        raise InputError(
            f"{source} doesn't exist: give a folder, an .npz or one of {', '.join(NAMES)}"
        )
    raise InputError(f"there is no such folder, and {unknown('data set', source, NAMES)}")


def _check_classes(source: str, images: Collection) -> None:
    trained = {images.classes[label] for label in np.unique(images.labels[images.parts == TRAIN])}
    if not trained:
        raise InputError(f"{source} has no training images: add a train split")
    if strays := [name for name in images.classes if name not in trained]:
        raise InputError(
            f"{source} has validation or test images of {some(strays)}, but no training images: "
            f"add some, or use the training split's names ({some(sorted(trained))})"
        )
    if len(trained) < 2:
        remedy = LAYOUT if images.paths else "give images of two or more"
        raise InputError(f"{source} has only one class, {images.classes[0]}: {remedy}")


def _relabelled(images: Collection, classes: Sequence[str]) -> Collection:
    number = {name: label for label, name in enumerate(classes)}
    if strays := [name for name in images.classes if name not in number]:
        raise InputError(
            f"the model doesn't know {some(strays)}: name the classes as it does "
            f"({some(list(classes), 20)}), or leave them out"
        )
    labels = np.array([number[name] for name in images.classes], np.int64)[images.labels]
    return replace(images, labels=labels, classes=tuple(classes))


def _statistics(train: Split) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each channel's mean and standard deviation, over a stratified sample."""
    _, height, width, channels = train.pixels.shape
    enough = int(np.clip(STATISTICS_PIXELS // (height * width), 200, STATISTICS_IMAGES))
    sample = np.arange(min(len(train), enough))
    step = max(1, BATCH_BYTES // prod(train.pixels.shape[1:]))
    counts = np.zeros((channels, 256))
    for start in range(0, len(sample), step):
        sheet = train.take(sample[start : start + step]).reshape(-1, width, channels)
        counts += np.reshape(as_image(sheet).histogram(), counts.shape)
    shares, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256)
    mean = (shares * levels).sum(axis=1)
    std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)).clip(1)
    return tuple(mean.round(4).tolist()), tuple(std.round(4).tolist())


def _fingerprint(images: Collection, members: list[np.ndarray]) -> str:
    header = [images.classes, images.pixels.shape[1:], [len(each) for each in members]]
    content = hashlib.sha256(json.dumps(header).encode())
    for each in members:
        content.update(images.digests[each].astype("<u8").tobytes())
        content.update(images.labels[each].astype("<i8").tobytes())
    return content.hexdigest()[:16]
