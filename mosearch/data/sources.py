"""From a source's name to its labelled images."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from mosearch.data.arrays import resized
from mosearch.data.collection import Collection
from mosearch.data.dataset import Range, Shape
from mosearch.data.folders import label_folder
from mosearch.data.listing import ARCHIVES, SUFFIXES, TABLES, WORKBOOKS
from mosearch.data.named import NAMES, read_named
from mosearch.data.names import data_option
from mosearch.data.npz import read_npz
from mosearch.data.options import Options
from mosearch.data.photos import read_photos
from mosearch.data.sizes import Size, Sizing
from mosearch.data.tables import label_table
from mosearch.errors import InputError, unknown


def read(
    source: str,
    *,
    shape: Shape | None = None,
    image_size: int | Size | None = None,
    longest: int | None = None,
    value_range: Range | None = None,
    classes: Sequence[str] = (),
    skip_unreadable: bool = False,
    prefer_test: bool = False,
    format: int = 2,
    on_progress: Callable[[int, int], None] | None = None,
) -> Collection:
    """Read a named set, a folder, a label table or an .npz.

    Images are resized to `shape`, or else to `image_size`, or else to their typical size shrunk to
    a longer side of `longest`. `value_range` is a trained model's; without it the scale is fitted
    on the training part. That model's `classes` settle which folders or column hold the labels.
    `prefer_test` reads only the test part, if there is one. `format=1`, with the run's `shape` and
    `value_range`, reads a format 1 run's own data as it was read then. `on_progress` is told how
    many files are decoded, and of how many.

    Raises InputError if the source is unusable, ambiguous or plainly on another scale.
    """
    options = Options(
        sizing=Sizing(shape, image_size, longest),
        value_range=(float(value_range[0]), float(value_range[1])) if value_range else None,
        classes=classes or (),
        skip_unreadable=skip_unreadable,
        prefer_test=prefer_test,
        format=format,
        on_progress=on_progress,
    )
    if source in NAMES:
        return resized(read_named(source, prefer_test=prefer_test), options)
    path = Path(os.path.expanduser(source))
    if os.path.isdir(path) and source:
        return read_photos(path, path, *label_folder(path, options), options)
    if os.path.isfile(path):
        return _read_file(path, options)
    if path.suffix or len(path.parts) > 1:
        raise InputError(
            f"{source} doesn't exist: give a folder, a table of labels, an .npz or one of "
            f"{', '.join(NAMES)}"
        )
    raise InputError(f"there is no such folder, and {unknown('data set', source, NAMES)}")


def _read_file(path: Path, options: Options) -> Collection:
    suffix = path.suffix.lower()
    if suffix in TABLES:
        return read_photos(path, path.parent, *label_table(path, options.classes), options)
    if suffix in ARCHIVES:
        raise InputError(f"{path} is an archive: unpack it, and give --data the unpacked folder")
    if suffix in WORKBOOKS:
        raise InputError(
            f"{path} is a workbook: save it as CSV UTF-8, and pass "
            f"{data_option(path.with_suffix('.csv'))}"
        )
    if suffix in SUFFIXES:
        raise InputError(f"{path} is one image: give --data the folder that holds the classes")
    return resized(read_npz(path, options), options)
