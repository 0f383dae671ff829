"""From a source's name to its labelled images."""

import os
from collections.abc import Callable
from pathlib import Path

from mosearch.data.arrays import resized
from mosearch.data.collection import Collection
from mosearch.data.dataset import Range, Shape
from mosearch.data.folders import read_folder
from mosearch.data.named import NAMES, read_named
from mosearch.data.npz import read_npz
from mosearch.errors import InputError, unknown


def read(
    source: str,
    *,
    shape: Shape | None = None,
    image_size: int | tuple[int, int] | None = None,
    longest: int | None = None,
    value_range: Range | None = None,
    skip_unreadable: bool = False,
    prefer_test: bool = False,
    format: int = 2,
    on_progress: Callable[[int, int], None] | None = None,
) -> Collection:
    """Read a named set, a folder, a label table or an .npz."""
    shape = (shape[0], shape[1], shape[2]) if shape else None  # from JSON it is a list
    side = image_size if isinstance(image_size, int | None) else max(image_size)
    if source in NAMES:
        return resized(read_named(source, prefer_test=prefer_test), shape, side)
    path = Path(os.path.expanduser(source))
    if os.path.isdir(path) and source:
        return read_folder(
            path, shape, side, skip_unreadable=skip_unreadable, prefer_test=prefer_test
        )
    if os.path.isfile(path):
        return resized(read_npz(path, value_range, prefer_test=prefer_test), shape, side)
    if path.suffix or len(path.parts) > 1:
        raise InputError(
            f"{source} doesn't exist: give a folder, an .npz or one of {', '.join(NAMES)}"
        )
    raise InputError(f"there is no such folder, and {unknown('data set', source, NAMES)}")
