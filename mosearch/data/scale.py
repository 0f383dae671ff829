"""Which of a source's values become 0 and 255: one rule for files and arrays."""

import numpy as np

from mosearch.data.collection import BATCH_BYTES, BYTE_RANGE
from mosearch.data.dataset import Range
from mosearch.errors import InputError

UNIT_RANGE, SIGNED_RANGE, WORD_RANGE = (0.0, 1.0), (-1.0, 1.0), (0.0, 65535.0)
DIGITS_RANGE = (0.0, 16.0)
MANY = 8  # fewer images than this may all be dark or bright by chance


def extents(images: np.ndarray) -> np.ndarray:
    """N×4: each image's least value, its least and greatest but for a few, and its greatest."""
    size = images[0].size
    few = min(max(3, size // 1000), size // 16)
    step = max(1, BATCH_BYTES // (8 * size))
    found = np.empty((len(images), 4))
    for start in range(0, len(images), step):
        batch = images[start : start + step].reshape(-1, size)
        # With vector instructions a sort is quicker than a partition at two places.
        ordered = np.sort(batch.astype(np.promote_types(batch.dtype, np.float32)), axis=1)
        found[start : start + step] = ordered[:, [0, few, -1 - few, -1]]
    return found


def fit_range(found: np.ndarray, *, whole: bool) -> Range:
    """The range for training images with these extents; `whole` if their type is an integer."""
    low, high = _bounds(found)
    return _standard(low, high, whole) or (low, high if high > low else low + 1)


def range_for(trained: Range, found: np.ndarray, dtype: np.dtype, *, complete: bool) -> Range:
    """The range that puts new images on a model's scale. Raises InputError if none is sure to.

    `complete` says that every class is among the images, so they should fill the model's range.
    """
    low, high = _bounds(found)
    whole = dtype.kind != "f"
    own = _standard(low, high, whole)
    if dtype == np.uint8 and own != UNIT_RANGE and _black_to_white(trained):
        as_trained = trained == DIGITS_RANGE and high <= trained[1]
        return trained if as_trained else BYTE_RANGE
    storable = dtype != np.uint8 or trained[1] <= 255
    if own == trained or (storable and _agrees(trained, found, complete)):
        return trained
    if whole and low >= 0 and 2**14 <= high < 2**16:  # too bright for a sensor of 14 bits
        own = WORD_RANGE
    # Values of 0 to 1 may be the bright half of a signed scale, and so can't be converted to it.
    signed = own == SIGNED_RANGE or (own == UNIT_RANGE and trained[0] < 0)
    if own and not signed and _black_to_white(trained):
        return own
    raise InputError(
        f"these images have values from {low:g} to {high:g}, but the training images' scale is "
        f"{trained[0]:g} to {trained[1]:g}: save them on that scale, in a type that holds it"
        + (", or if they are only dark, give them with brighter ones" * (high < trained[1] / 4))
    )


def to_bytes(values: np.ndarray, value_range: Range) -> np.ndarray:
    low, high = value_range
    scaled = (values.astype(np.float64) - low) * (255 / (high - low))
    return scaled.clip(0, 255).round().astype(np.uint8)


def _bounds(found: np.ndarray) -> Range:
    """The least and greatest values, but for hot pixels and spoilt frames far from the rest."""
    spoilt = max(1, len(found) // 200) if len(found) >= 20 else 0
    low, high = np.sort(found[:, 1])[spoilt], np.sort(found[:, 2])[-1 - spoilt]
    reach = (high - low) / 2 if high > low else np.inf
    near = found[(found >= low - reach) & (found <= high + reach)]
    return float(near.min()), float(near.max())


def _standard(low: float, high: float, whole: bool) -> Range | None:
    """The usual scale from black to white that these values fill, if any."""
    span = high - low
    if low >= 0 and high <= 1 and span > 1 / 4:
        return UNIT_RANGE
    if low >= 0 and high <= 255 and (whole or span > 255 / 4):
        return BYTE_RANGE
    if low >= -1 and high <= 1 and span > 1:
        return SIGNED_RANGE
    if low >= 0 and high <= 65535 and span > 65535 / 2:
        return WORD_RANGE
    return None


def _black_to_white(trained: Range) -> bool:
    """Whether this is a scale of ordinary pictures, perhaps normalised, and not of a sensor."""
    normalised = -16 < trained[0] < -1 / 4 and 1 / 4 < trained[1] < 16
    return normalised or trained in (UNIT_RANGE, BYTE_RANGE, WORD_RANGE, DIGITS_RANGE)


def _agrees(trained: Range, found: np.ndarray, complete: bool) -> bool:
    # From here on the model's range is 0 to 1.
    span = trained[1] - trained[0]
    low, high = ((bound - trained[0]) / span for bound in _bounds(found))
    usual_low, usual_high = (np.median(found[:, 1:3], axis=0) - trained[0]) / span
    margin = 1 / 2 if len(found) < MANY else 1 / 4
    if usual_low < -margin or usual_high > 1 + margin:
        return False
    if len(found) < MANY:
        return not 0 < high - low < 1 / 200 or high > 1 / 200
    if trained[0] >= 0 and low < -3 / 4:
        return False
    if trained[0] < -span / 4 and _standard(*_bounds(found), whole=False) == UNIT_RANGE:
        return False
    if trained[0] > span / 100 and low >= -1 / 200:  # dim, but on the sensor's own black level
        return True
    filled = complete and trained not in (UNIT_RANGE, BYTE_RANGE)
    return high == low or high - low >= (0.3 if filled else 0.1)
