"""How far two thumbnails' details differ, once one is shifted and scaled onto the other."""

import numpy as np

from mosearch.data.neighbours import unit
from mosearch.data.thumbnails import SIDE, blurring, interpolation, resampling

PAIRS_A_PASS = 128
SUBPIXELS = 16
LIMITS = np.array([0.2, 0.3], np.float32)  # of the shift and the zoom, as shares of the side
FAINT = 0.3  # of an image's mean contrast: fainter details are amplified no further
SMOOTH, BACKGROUND, NEIGHBOURHOOD = blurring(0.6), blurring(1.5), blurring(2)
HALVE = resampling(SIDE, SIDE // 2)


def details(thumbnails: np.ndarray) -> np.ndarray:
    """Local contrast normalisation, so that faint texture counts nearly as much as an outline."""
    x = thumbnails.astype(np.float32)
    x = transformed(SMOOTH, x) - transformed(BACKGROUND, x)
    energy = transformed(NEIGHBOURHOOD, x * x)
    return x / np.sqrt(energy + FAINT**2 * energy.mean(axis=(1, 2), keepdims=True) + 0.01)


def transformed(matrix: np.ndarray, images: np.ndarray) -> np.ndarray:
    """`matrix` applied to both axes of each image."""
    return matrix @ images @ np.ascontiguousarray(matrix.T)


def distances(
    thumbnails: np.ndarray, first: np.ndarray, second: np.ndarray, *, mirrored: bool = False
) -> np.ndarray:
    """For each pair of rows, 1 minus the correlation of their aligned details."""
    result = np.empty(len(first), np.float32)
    for start in range(0, len(first), PAIRS_A_PASS):
        part = slice(start, start + PAIRS_A_PASS)
        fixed = details(thumbnails[first[part]])
        moving = details(thumbnails[second[part], :, :: -1 if mirrored else 1])
        warp = np.zeros((len(fixed), 2, 2), np.float32)  # by axis, the shift and the zoom
        warp, _ = _align(transformed(HALVE, fixed), transformed(HALVE, moving), warp, steps=3)
        _, result[part] = _align(fixed, moving, warp, steps=1)
    return result


def unaligned_distances(thumbnails: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The same with no shift or scaling, from each of `rows` to each in its row of `others`."""
    result = np.empty(others.shape, np.float32)
    step = PAIRS_A_PASS // others.shape[1]
    for start in range(0, len(rows), step):
        both = np.column_stack([rows[start : start + step], others[start : start + step]])
        vectors = unit(details(thumbnails[both.ravel()]).reshape(*both.shape, -1))
        result[start : start + step] = 1 - np.vecdot(vectors[:, :1], vectors[:, 1:])
    return result


def _align(
    fixed: np.ndarray, moving: np.ndarray, warp: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lucas-Kanade steps from `warp`: the last warp, and the least distance on the way."""
    count, side, _ = fixed.shape
    axis = (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5
    sampling = interpolation(np.arange(side * SUBPIXELS) / SUBPIXELS, side)
    slope = np.asarray(np.gradient(np.eye(side, dtype=np.float32), 1 / side, axis=0))
    dy, dx = slope @ fixed, fixed @ slope.T
    jacobian = np.stack([dy, dy * axis[:, None], dx, dx * axis], axis=1).reshape(count, 4, -1)
    inverse = np.linalg.inv(jacobian @ jacobian.mT + np.eye(4, dtype=np.float32))
    least = np.ones(count, np.float32)
    for _ in range(steps + 1):
        at = warp[..., :1] + (1 + warp[..., 1:]) * axis
        index = (((at + 0.5) * side - 0.5) * SUBPIXELS).round().astype(np.intp)
        weights = sampling.take(index, axis=0, mode="clip")
        inside = (abs(at) < 0.5).astype(np.float32)
        overlap = inside[:, 0, :, None] * inside[:, 1, None, :]
        a = (fixed * overlap).reshape(count, -1)
        b = (weights[:, 0] @ moving @ weights[:, 1].mT * overlap).reshape(count, -1)
        norm_a, norm_b = np.sqrt(np.vecdot(a, a)) + 1e-3, np.sqrt(np.vecdot(b, b)) + 1e-3
        least = np.minimum(least, 1 - np.vecdot(a, b) / (norm_a * norm_b))
        error = a - b * (norm_a / norm_b)[:, None]
        change = inverse @ (jacobian @ error[..., None])
        warp = (warp + change.reshape(count, 2, 2)).clip(-LIMITS, LIMITS)
    return warp, least
