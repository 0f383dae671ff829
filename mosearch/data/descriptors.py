"""Short vectors whose cosine says which thumbnails may show the same scene."""

import numpy as np

from mosearch.data.alignment import details
from mosearch.data.neighbours import unit
from mosearch.data.thumbnails import SIDE, interpolation

COARSE_SIDE, DIMENSIONS = 10, 64
FIT_IMAGES = 4096
IMAGES_A_PASS = 256
CROP = 0.84

View = tuple[np.ndarray, np.ndarray]  # the matrices that crop and shrink the rows and the columns


def _axis(share: float = 1, place: float = 0.5) -> np.ndarray:
    centres = (np.arange(COARSE_SIDE) + 0.5) / COARSE_SIDE * share + (1 - share) * place
    return interpolation(centres * SIDE - 0.5, SIDE, share * SIDE / COARSE_SIDE)


WHOLE = _axis(), _axis()
MIRROR = _axis(), _axis()[:, ::-1]
CROPS = [(_axis(CROP, y), _axis(CROP, x)) for y, x in ((0.5, 0.5), (0, 0), (0, 1), (1, 0), (1, 1))]


class Descriptor:
    """Coarse details, partly whitened so that what a whole set shares counts for little."""

    def __init__(self, thumbnails: np.ndarray) -> None:
        sample = _coarse(thumbnails[:: 1 + len(thumbnails) // FIT_IMAGES], WHOLE)
        self.mean = sample.mean(axis=0)
        variances, axes = np.linalg.eigh((sample - self.mean).T @ (sample - self.mean))
        scales = (variances + 0.3 * variances.mean() + 1e-6) ** -0.25
        self.projection = (axes * scales)[:, -DIMENSIONS:]

    def __call__(self, thumbnails: np.ndarray, view: View = WHOLE) -> np.ndarray:
        result = np.empty((len(thumbnails), DIMENSIONS), np.float32)
        for start in range(0, len(result), IMAGES_A_PASS):
            part = slice(start, start + IMAGES_A_PASS)
            result[part] = unit((_coarse(thumbnails[part], view) - self.mean) @ self.projection)
        return result


def _coarse(thumbnails: np.ndarray, view: View) -> np.ndarray:
    down, across = view
    return unit((down @ details(thumbnails) @ across.T.copy()).reshape(len(thumbnails), -1))
