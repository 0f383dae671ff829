"""A folder for each class, with or without a level of train, validation and test above."""

import json
import os
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mosearch.data.cache import cached_pixels, entry_path, locked, replacing
from mosearch.data.collection import (
    PART_SPELLINGS,
    TEST,
    TRAIN,
    Collection,
    check_class_count,
    counted,
    digest,
    some,
)
from mosearch.data.dataset import Shape
from mosearch.data.listing import walk
from mosearch.data.pictures import decode, natural_shape, unreadable
from mosearch.errors import InputError

LAYOUT = "arrange the images as FOLDER/CLASS/image.jpg or FOLDER/train/CLASS/image.jpg"


class Photo(NamedTuple):
    path: str  # relative to the data folder
    part: int
    label: str


def read_folder(
    root: Path, shape: Shape | None, side: int | None, *, skip_unreadable: bool, prefer_test: bool
) -> Collection:
    ignored: Counter[str] = Counter()
    photos = _label(root, list(walk(root, ignored)), ignored)
    if not photos:
        raise InputError(f"{root} has no images in class folders: {LAYOUT}")
    check_class_count(len({photo.label for photo in photos}))
    test_only = prefer_test and any(photo.part == TEST for photo in photos)
    photos = [photo for photo in photos if photo.part == TEST or not test_only]

    key = (str(root.resolve()), test_only)
    files = [os.path.join(root, photo.path) for photo in photos]
    stamps = np.fromiter(map(_stamp, files), np.uint64, len(files))
    target = shape or _remembered_shape(key, stamps, files, side)
    entry, failures = cached_pixels(key, stamps, target, lambda row: decode(files[row], target))

    notes = []
    if ignored:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in ignored.items())
        notes.append(f"Ignored files: {kinds}")
    if failures:
        named = [f"{files[row]}: {reason}" for row, reason in failures.items()]
        if len(failures) == len(files):
            raise unreadable(named, "None is readable: convert them to JPEG or PNG.")
        if not skip_unreadable:
            raise unreadable(named, "Repair or remove them, or pass --set skip_unreadable=true.")
        notes.append(f"Skipped {counted(len(named), 'unreadable image')}: {some(named, 5, '; ')}")
    rows = np.flatnonzero(entry.digests)
    photos = [photos[row] for row in rows]
    classes = tuple(sorted({photo.label for photo in photos}))
    number = {name: label for label, name in enumerate(classes)}
    return Collection(
        pixels=entry.pixels,
        rows=rows,
        digests=entry.digests[rows],
        labels=np.array([number[photo.label] for photo in photos], np.int64),
        parts=np.array([photo.part for photo in photos]),
        classes=classes,
        paths=[photo.path for photo in photos],
        files=[os.path.abspath(files[row]) for row in rows],
        notes=tuple(notes),
    )


def _label(root: Path, paths: list[str], ignored: Counter[str]) -> list[Photo]:
    depth = int(_has_splits(root, paths))  # of the class folders
    photos = []
    for path in paths:
        folders = path.split("/")[:-1]
        if len(folders) <= depth:
            ignored["outside any class folder"] += 1
        elif depth and folders[0].lower() not in PART_SPELLINGS:
            ignored[f"in {_text(folders[0])}/, which is not a split"] += 1
        else:
            part = PART_SPELLINGS[folders[0].lower()] if depth else TRAIN
            photos.append(Photo(path, part, _text(folders[depth])))
    return photos


def _has_splits(root: Path, paths: list[str]) -> bool:
    """Whether the top folders are splits. One named `train` may be a class, beside `bus`."""
    branches = {tuple(path.split("/")[:-1][:2]) for path in paths} - {()}
    tops = {branch[0] for branch in branches}
    splits = {top for top in tops if top.lower() in PART_SPELLINGS}
    nested = [branch for branch in branches if branch[0] in splits and len(branch) == 2]
    if splits == tops or len(splits) > 1:
        # Folders `valid` and `test` with images straight inside can only be classes.
        return bool(nested) or any(PART_SPELLINGS[top.lower()] == TRAIN for top in splits)
    if len(nested) > 1 and (nested[0][0],) not in branches:
        raise InputError(
            f"{root / nested[0][0]} could be a split or a class: if a split, move "
            f"{some(sorted(tops - splits))} away; if a class, put all the class folders inside a "
            "new folder named train"
        )
    return False


def _text(name: str) -> str:
    """A name that prints, and is the same whether macOS or another system spelt its accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _stamp(path: str) -> int:
    """Changes when the file does. The change time catches edits that restore the modified time."""
    try:
        status = os.stat(path)
    except OSError:  # decoding will name the file
        return 0
    facts = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return digest(ascii((os.path.basename(path), facts)).encode())


def _remembered_shape(key: object, stamps: np.ndarray, files: list[str], side: int | None) -> Shape:
    """Cached, because finding that all the files are small, or grey, means opening them all."""
    path, state = entry_path((key, side), ".json"), digest(stamps.data)
    with locked(path):
        known, shape = json.loads(path.read_bytes()) if path.exists() else (None, ())
        if known != state:
            shape = natural_shape(files, side)
            with replacing(path) as file:
                file.write(json.dumps([state, shape]).encode())
    return tuple(shape)
