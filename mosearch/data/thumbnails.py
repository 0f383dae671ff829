"""Small grey thumbnails, which hardly depend on an image's stored size or exposure."""

from math import prod

import numpy as np

from mosearch.data.collection import BATCH_BYTES

SIDE = 24
ENOUGH_ROWS = 128  # taller images are read with a stride


def thumbnails(pixels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The images `pixels[rows]` as uint8 N×SIDE×SIDE, each stretched to fill 0 to 255."""
    _, height, width, channels = pixels.shape
    stride = max(1, height // ENOUGH_ROWS)
    pixels = np.asarray(pixels)[:, stride // 2 :: stride]
    down = resampling(height, SIDE)[:, stride // 2 :: stride]
    down = down / down.sum(axis=1, keepdims=True)
    luma = np.array([0.299, 0.587, 0.114] if channels == 3 else [1], np.float32)
    across = np.kron(resampling(width, SIDE), luma).T
    result = np.empty((len(rows), SIDE, SIDE), np.uint8)
    step = max(1, BATCH_BYTES // (16 * max(prod(pixels.shape[1:]), SIDE**2)))
    for start in range(0, len(rows), step):
        batch = pixels[rows[start : start + step]].astype(np.float32)
        small = down @ batch.reshape(len(batch), -1, width * channels) @ across
        small -= small.min(axis=(1, 2), keepdims=True)
        # At least one grey level, or a blank image would show its rounding errors.
        small *= 255 / small.max(axis=(1, 2), keepdims=True).clip(1)
        result[start : start + step] = small.round()
    return result


def resampling(source: int, target: int) -> np.ndarray:
    """The target×source matrix that resizes one axis, bilinearly and with antialiasing."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    return interpolation(centres, source, max(1, source / target))


def interpolation(positions: np.ndarray, length: int, radius: float = 1) -> np.ndarray:
    """Weights that sample an axis at `positions` with a triangular filter, repeating its ends."""
    distances = abs(positions.clip(0, length - 1)[..., None] - np.arange(length))
    weights = (radius - distances).clip(0)
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)


def blurring(sigma: float, length: int = SIDE) -> np.ndarray:
    """The matrix `m` for which `m @ image @ m.T` is a Gaussian blur."""
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(length), np.arange(length)) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # subnormal numbers would slow every product
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
