"""Arrays of any common layout and type, as uint8 images with numbered labels."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from mosearch.data.cache import cached_pixels
from mosearch.data.collection import (
    BATCH_BYTES,
    BYTE_RANGE,
    Collection,
    check_class_count,
    digest,
    digest_each,
)
from mosearch.data.dataset import Range
from mosearch.data.names import natural_order
from mosearch.data.options import Options
from mosearch.data.pictures import as_image, fit
from mosearch.data.scale import extents, fit_range, range_for, to_bytes
from mosearch.errors import InputError

Pair = tuple[np.ndarray, np.ndarray]  # images and labels


def from_arrays(
    pairs: dict[int, Pair], names: Sequence[str] | None, options: Options | None = None
) -> Collection:
    """`pairs` is keyed by part. The first sets the scale, so that test images have no say in it."""
    options = options or Options()
    images = [_channels_last(x) for x, _ in pairs.values()]
    labels = [_flat_labels(y, len(x)) for x, y in pairs.values()]
    if len(shapes := {x.shape[1:] for x in images}) > 1:
        raise InputError(f"the splits' images differ in shape, {sorted(shapes)}: make them alike")
    numbers, classes = _number(labels, names, options.format)
    found = [_extents(x, options.value_range) for x in images]
    value_range = options.value_range or fit_range(found[0], whole=images[0].dtype.kind != "f")
    pixels = np.empty((len(numbers), *images[0].shape[1:]), np.uint8)
    counts = [len(x) for x in images]
    for index, (start, x) in enumerate(zip(np.cumsum([0, *counts]), images, strict=False)):
        rows, own = slice(start, start + len(x)), value_range
        if options.format != 1 and (index or options.value_range):
            complete = options.expects_all([classes[n] for n in np.unique(numbers[rows])])
            own = range_for(value_range, found[index], x.dtype, complete=complete)
        _to_bytes(x, own, pixels[rows])
    return Collection(
        pixels=pixels,
        rows=np.arange(len(pixels), dtype=np.int64),
        digests=digest_each(pixels),
        labels=numbers,
        parts=np.repeat(list(pairs), counts),
        classes=classes,
        native_size=(pixels.shape[1], pixels.shape[2]),
        value_range=value_range,
    )


def resized(images: Collection, options: Options) -> Collection:
    height, width, channels = own = images.pixels.shape[1:]
    target = options.sizing.choose((height, width), (height, width), channels)
    if target == own:
        return images
    # Through the cache, because enlarged images may not fit in memory: CIFAR at 224 is 9 GB.
    entry, _ = cached_pixels(
        (digest(images.digests.tobytes()), own),
        images.digests,
        target,
        lambda row: fit(as_image(images.pixels[row]), target),
        options.on_progress,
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
    labels: list[np.ndarray], names: Sequence[str] | None, format: int
) -> tuple[np.ndarray, tuple[str, ...]]:
    values, numbers = np.unique(np.concatenate(labels), return_inverse=True)
    check_class_count(len(values))
    if values.dtype.kind == "U" and format != 1:
        place = {name: label for label, name in enumerate(natural_order(values.tolist()))}
        return np.array([place[name] for name in values], np.int64)[numbers], tuple(place)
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


def _extents(x: np.ndarray, trained: Range | None) -> np.ndarray:
    if x.dtype == np.uint8 and trained in (None, BYTE_RANGE):  # bytes have no hot pixels
        return np.repeat([[x.min(), x.max()]], 2, axis=1).astype(float)
    found = extents(x)
    if not np.isfinite(found).all():
        raise InputError("the images hold NaN or infinite values: replace them (numpy.nan_to_num)")
    return found


def _to_bytes(x: np.ndarray, value_range: Range, out: np.ndarray) -> None:
    if x.dtype == np.uint8 and value_range == BYTE_RANGE:
        out[:] = x
        return
    step = max(1, BATCH_BYTES // (8 * prod(x.shape[1:])))
    for start in range(0, len(x), step):
        out[start : start + step] = to_bytes(x[start : start + step], value_range)
