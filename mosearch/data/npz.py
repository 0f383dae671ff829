"""Finding the images and labels in an .npz, without unpickling anything."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mosearch.data.arrays import as_text, from_arrays
from mosearch.data.collection import PART_SPELLINGS, TEST, TRAIN, Collection
from mosearch.data.options import Options
from mosearch.errors import InputError

MAX_BYTES = 32 * 10**9  # an .npz is read into memory
KEYS = [  # (part, images, labels), in lower case
    (part, form.format(images, word), form.format(labels, word))
    for word, part in PART_SPELLINGS.items()
    for form in ("{0}_{1}", "{1}_{0}")
    for images, labels in (("x", "y"), ("images", "labels"))
] + [(TRAIN, "x", "y"), (TRAIN, "images", "labels")]


def read_npz(path: Path, options: Options) -> Collection:
    try:
        with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as file:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"it unpacks to over {MAX_BYTES // 10**9} GB: use a folder of images instead"
                )
            spelling = {key.lower(): key for key in file.files}
            keys = _keys(spelling)
            if options.prefer_test and TEST in keys:
                keys = {TEST: keys[TEST]}
            pairs = {
                part: (np.asarray(file[spelling[x]]), np.asarray(file[spelling[y]]))
                for part, (x, y) in sorted(keys.items())
            }
            names = None
            if "classes" in spelling:
                names = as_text(np.ravel(file[spelling["classes"]])).tolist()
        return from_arrays(pairs, names, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path} doesn't fit in memory: use a folder of images instead") from None
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"can't read {path} as an .npz ({error}): write it with numpy.savez, from arrays of "
            "numbers or text, not of Python objects"
        ) from error


def _keys(found: Iterable[str]) -> dict[int, tuple[str, str]]:
    found = sorted(found)
    keys: dict[int, tuple[str, str]] = {}
    for part, images, labels in KEYS:
        if images in found and labels not in found:
            raise InputError(f"it has {images} but no {labels}: add the labels")
        if images in found:
            keys.setdefault(part, (images, labels))
    if not keys:
        raise InputError(
            f"its arrays are {', '.join(found) or 'none'}: name them x_train and y_train "
            "(optionally x_val, y_val, x_test, y_test), x and y, or images and labels"
        )
    return keys
