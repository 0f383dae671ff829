"""From images and the members of each split to a `Dataset`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from mosearch.data.collection import BATCH_BYTES, Collection, some
from mosearch.data.dataset import Dataset, Split
from mosearch.data.mirroring import allowed_flips
from mosearch.data.named import NAMES
from mosearch.data.pictures import as_image
from mosearch.data.summary import Summary, flips_note, headline, note_held_out, note_leaks
from mosearch.errors import InputError

IMBALANCE = 2  # the largest class over the smallest
STATISTICS_IMAGES = 2000
STATISTICS_PIXELS = 10**7  # fewer images will do when they are large


def assemble(
    source: str, images: Collection, groups: np.ndarray, members: list[np.ndarray], summary: Summary
) -> tuple[Dataset, Split]:
    """The dataset and its test split."""
    train, validation, test = splits = [subset(images, groups, each) for each in members]
    note_held_out(images.classes, splits, summary)
    if source not in NAMES:
        note_leaks(splits, summary)
    sizes = np.bincount(train.labels, minlength=len(images.classes))
    # The difference of 1 is what stratified rounding alone can leave.
    imbalanced = bool(sizes.max() >= max(IMBALANCE * sizes.min(), sizes.min() + 2))
    if imbalanced:
        summary.note(
            f"Imbalanced: {sizes.max():,} training images of {images.classes[sizes.argmax()]}, "
            f"{sizes.min():,} of {images.classes[sizes.argmin()]}"
        )
    flips, vertical_flips = (images.flips, False) if source in NAMES else allowed_flips(train)
    summary.note(flips_note(flips, vertical_flips))
    mean, std = _statistics(train)
    height, width, channels = images.pixels.shape[1:]
    dataset = Dataset(
        source=source,
        train=train,
        validation=validation,
        test_images=len(test),
        classes=images.classes,
        shape=(height, width, channels),
        mean=mean,
        std=std,
        value_range=images.value_range,
        fingerprint=fingerprint(images, members),
        flips=flips,
        imbalanced=imbalanced,
        notes=(*headline(images, splits), *summary.notes),
        doubts=tuple(summary.doubts),
        vertical_flips=vertical_flips,
        native_size=images.native_size,
    )
    return dataset, test


def subset(images: Collection, groups: np.ndarray, members: np.ndarray) -> Split:
    paths = [images.files[member] for member in members] if images.files else []
    return Split(
        images.pixels, images.rows[members], images.labels[members], groups[members], paths
    )


def relabelled(images: Collection, classes: Sequence[str]) -> Collection:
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


def fingerprint(images: Collection, members: list[np.ndarray]) -> str:
    header = [images.classes, images.pixels.shape[1:], [len(each) for each in members]]
    content = hashlib.sha256(json.dumps(header).encode())
    for each in members:
        content.update(images.digests[each].astype("<u8").tobytes())
        content.update(images.labels[each].astype("<i8").tobytes())
    return content.hexdigest()[:16]
