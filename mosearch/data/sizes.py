"""The shape that images are stored at."""

from dataclasses import dataclass

import numpy as np

from mosearch.data.collection import MAX_SIDE
from mosearch.data.dataset import Shape
from mosearch.errors import InputError

DEFAULT_SIDE = 64

Size = tuple[int, int]  # height, width


@dataclass(frozen=True)
class Sizing:
    """What was asked for. Each field overrides those below it."""

    shape: Shape | None = None
    image_size: int | Size | None = None
    longest: int | None = None

    def __post_init__(self) -> None:
        sides = np.ravel(() if self.image_size is None else self.image_size).tolist()
        if not all(1 <= side <= MAX_SIDE for side in sides):
            raise InputError(
                f"--image-size is {'x'.join(map(str, sides))}: choose from 1 to {MAX_SIDE}"
            )

    def choose(self, native: Size, default: Size, channels: int) -> Shape:
        height, width = default
        if self.shape:
            height, width, channels = self.shape
        elif self.image_size is not None:
            height, width = np.broadcast_to(self.image_size, 2).tolist()
        elif self.longest:
            ratio = min(1, self.longest / max(native))
            height, width = (max(1, round(side * ratio)) for side in native)
        if max(height, width) > MAX_SIDE:
            raise InputError(
                f"the images are {height}×{width} and the limit is {MAX_SIDE} a side: "
                "pass --image-size"
            )
        return height, width, channels


def typical_size(sizes: np.ndarray) -> Size:
    """The median area at the median proportions: a mix of upright and level photos has both."""
    area, ratio = (
        np.quantile(each, 0.5, method="lower")
        for each in (sizes.prod(axis=1), sizes[:, 0] / sizes[:, 1])
    )
    return max(1, round(np.sqrt(area * ratio))), max(1, round(np.sqrt(area / ratio)))


def default_size(sizes: np.ndarray) -> Size:
    """Files keep their size if they are small and all alike, and are otherwise made square."""
    longest = int(sizes.max())
    if longest <= DEFAULT_SIDE and (sizes == sizes[0]).all():
        return int(sizes[0, 0]), int(sizes[0, 1])
    return min(longest, DEFAULT_SIDE), min(longest, DEFAULT_SIDE)
