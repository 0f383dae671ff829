"""Arrays of any common layout and type, as uint8 images with numbered labels."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from mosearch.data.cache import cached_pixels
from mosearch.data.collection import (
    BATCH_BYTES,
    BYTE_RANGE,
    MAX_SIDE,
    Collection,
    check_class_count,
    digest,
    digest_each,
)
from mosearch.data.dataset import Range, Shape
from mosearch.data.pictures import as_image, fit
from mosearch.errors import InputError

Pair = tuple[np.ndarray, np.ndarray]  # images and labels


def from_arrays(
    pairs: dict[int, Pair], names: Sequence[str] | None, trained_range: Range | None
) -> Collection:
    """`pairs` is keyed by part. The first sets the scale, so that test images have no say in it."""
    images = [_channels_last(x) for x, _ in pairs.values()]
    labels = [_flat_labels(y, len(x)) for x, y in pairs.values()]
    if len(shapes := {x.shape[1:] for x in images}) > 1:
        raise InputError(f"the splits' images differ in shape, {sorted(shapes)}: make them alike")
    numbers, classes = _number(labels, names)
    value_range = _value_range(images[0], trained_range)
    pixels = np.empty((len(numbers), *images[0].shape[1:]), np.uint8)
    counts = [len(x) for x in images]
    for x, out in zip(images, np.split(pixels, np.cumsum(counts)[:-1]), strict=True):
        _to_bytes(x, value_range, out)
    return Collection(
        pixels=pixels,
        rows=np.arange(len(pixels), dtype=np.int64),
        digests=digest_each(pixels),
        labels=numbers,
        parts=np.repeat(list(pairs), counts),
        classes=classes,
        value_range=value_range,
    )


def resized(images: Collection, shape: Shape | None, side: int | None) -> Collection:
    height, width, channels = own = images.pixels.shape[1:]
    target = shape or (side or height, side or width, channels)
    if max(target[:2]) > MAX_SIDE:
        raise InputError(
            f"the images are {height}×{width} and the limit is {MAX_SIDE} a side: pass --image-size"
        )
    if target == own:
        return images
    # Through the cache, because enlarged images may not fit in memory: CIFAR at 224 is 9 GB.
    entry, _ = cached_pixels(
        (digest(images.digests.tobytes()), own),
        images.digests,
        target,
        lambda row: fit(as_image(images.pixels[row]), target),
    )
    return replace(images, pixels=entry.pixels, digests=entry.digests)


def _channels_last(x: np.ndarray) -> np.ndarray:
    if x.dtype.kind not in "biuf":
        raise InputError(f"the images are of type {x.dtype}: save them as uint8 or float")
    if x.size and x.ndim == 3:
        return x[..., None]
    if x.size and x.ndim == 4 and x.shape[3] in (1, 3):
        return x
    if x.size and x.ndim == 4 and x.shape[1] in (1, 3):
        return x.transpose(0, 2, 3, 1)
    raise InputError(
        f"the images have shape {x.shape}: save them as N×H×W, N×H×W×C or N×C×H×W, "
        "with 1 or 3 channels"
    )


def _flat_labels(y: np.ndarray, count: int) -> np.ndarray:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.size and np.count_nonzero(y) == (y == 1).any(axis=1).sum() == len(y):
        y = y.argmax(axis=1)  # one-hot
    if y.shape != (count,):
        raise InputError(f"{count:,} images have labels of shape {y.shape}: give each one label")
    if y.dtype.kind in "SU":
        return as_text(y)
    if y.dtype.kind in "biu":
        return y.astype(np.int64)
    if y.dtype.kind == "f" and (np.abs(y) < np.float64(2**53)).all() and (y == y.round()).all():
        return y.astype(np.int64)
    raise InputError("the labels are not whole numbers or text: give each image a class")


def as_text(names: np.ndarray) -> np.ndarray:
    if names.dtype.kind == "S":
        return np.char.decode(names, "utf-8", "backslashreplace")
    return names.astype(str)


def _number(
    labels: list[np.ndarray], names: Sequence[str] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    values, numbers = np.unique(np.concatenate(labels), return_inverse=True)
    check_class_count(len(values))
    if names is None or values.dtype.kind == "U":
        return numbers.astype(np.int64), tuple(map(str, values.tolist()))
    if values[0] < 0 or values[-1] >= len(names):
        raise InputError(
            f"the labels run from {values[0]} to {values[-1]}, but `classes` has {len(names)} "
            f"names: number the labels from 0 to {len(names) - 1}"
        )
    if len(set(names)) < len(names):
        raise InputError("`classes` has a name twice: give each class its own")
    return numbers.astype(np.int64), tuple(names[value] for value in values)


def _extremes(x: np.ndarray) -> Range:
    low, high = float(x.min()), float(x.max())
    if not np.isfinite(high - low):
        raise InputError("the images hold NaN or infinite values: replace them (numpy.nan_to_num)")
    return low, high


def _value_range(x: np.ndarray, trained_range: Range | None) -> Range:
    low, high = _extremes(x)
    # New data keeps a model's scale, unless it is plainly on another: 0-1 against 0-255.
    if trained_range and 1 / 4 <= (high - low) / (trained_range[1] - trained_range[0]) <= 4:
        return trained_range
    if low >= 0 and 1 / 4 < high <= 1:
        return 0.0, 1.0
    if low >= 0 and high <= 255 and (x.dtype.kind != "f" or high > 255 / 4):
        return BYTE_RANGE
    return low, high if high > low else low + 1


def _to_bytes(x: np.ndarray, value_range: Range, out: np.ndarray) -> None:
    if x.dtype == np.uint8 and value_range == BYTE_RANGE:
        out[:] = x
        return
    low, high = value_range
    step = max(1, BATCH_BYTES // (8 * prod(x.shape[1:])))
    for start in range(0, len(x), step):
        batch = x[start : start + step].astype(np.float64)
        _extremes(batch)
        out[start : start + step] = ((batch - low) * (255 / (high - low))).clip(0, 255).round()
