"""From labelled files to their pixels, through the cache."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from mosearch.data import format1
from mosearch.data.cache import cached_pixels
from mosearch.data.collection import (
    BYTE_RANGE,
    TEST,
    Collection,
    Photo,
    check_class_count,
    counted,
    digest,
    some,
)
from mosearch.data.dataset import Range
from mosearch.data.depth import BYTES, FLOATS, Scale, extent, kind_of, read_values
from mosearch.data.names import natural_order
from mosearch.data.options import Options
from mosearch.data.pictures import Render, decode, file_range, scale_for, unreadable, with_file
from mosearch.data.scale import fit_range
from mosearch.data.sizes import default_size, typical_size

# What must be known of every file before any is decoded. An unreadable file's is all zeros.
HEADER = np.dtype([("size", "<i8", 2), ("channels", "<i8"), ("kind", "<i8"), ("extent", "<f8", 4)])


def read_photos(
    source: Path, root: Path, photos: list[Photo], notes: list[str], options: Options
) -> Collection:
    """Decode photos whose paths start at `root`."""
    check_class_count(len({photo.label for photo in photos}))
    test_only = options.prefer_test and any(photo.part == TEST for photo in photos)
    photos = [photo for photo in photos if photo.part == TEST or not test_only]
    key = (str(source.resolve()), test_only, options.format)
    files = [os.path.join(root, photo.path) for photo in photos]
    parts = np.array([photo.part for photo in photos])
    stamps = np.fromiter(map(_stamp, files), np.uint64, len(files))

    entry, failures = cached_pixels(
        (key, "headers"), stamps, (1, 1, HEADER.itemsize), lambda i: with_file(files[i], _header)
    )
    if len(failures) == len(files):
        _failed(files, failures, options)
    headers = np.array(entry.pixels).reshape(-1).view(HEADER)
    sizes = headers["size"][headers["channels"] > 0]
    native = typical_size(sizes)
    shape = options.sizing.choose(native, default_size(sizes), int(headers["channels"].max()))

    value_range = options.value_range or _fitted(headers, parts)
    renders: dict[int, Render] = {}
    for part in np.unique(parts).tolist():
        rows = np.flatnonzero(parts == part)
        if options.format == 1:
            renders[part] = format1.render
            continue
        complete = options.expects_all({photos[row].label for row in rows})
        renders[part] = _scale([files[row] for row in rows], headers[rows], value_range, complete)
        stamps[rows] ^= np.uint64(digest(ascii(renders[part]).encode()))
    entry, failures = cached_pixels(
        key,
        stamps,
        shape,
        lambda row: decode(files[row], shape, renders[photos[row].part]),
        options.on_progress,
    )
    notes = [*notes, *_failed(files, failures, options)]

    rows = np.flatnonzero(entry.digests)
    photos = [photos[row] for row in rows]
    order = sorted if options.format == 1 else natural_order
    number = {name: label for label, name in enumerate(order({photo.label for photo in photos}))}
    groups = [photo.group for photo in photos]
    return Collection(
        pixels=entry.pixels,
        rows=rows,
        digests=entry.digests[rows],
        labels=np.array([number[photo.label] for photo in photos], np.int64),
        parts=parts[rows],
        classes=tuple(number),
        paths=[photo.path for photo in photos],
        files=[os.path.abspath(files[row]) for row in rows],
        groups=groups if any(groups) else (),
        native_size=native,
        value_range=value_range,
        notes=tuple(notes),
    )


def _header(image: Image.Image) -> np.ndarray:
    """A row of HEADER, as bytes. Only files of more than 8 bits are decoded for it."""
    width, height = image.size
    # Pillow turns a TIFF's size by itself, and a PNG's own `getexif` would decode the picture.
    if image.format != "TIFF" and "exif" in image.info:
        turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        width, height = (height, width) if turned else (width, height)
    channels, kind = 1 if Image.getmodebase(image.mode) == "L" else 3, kind_of(image)
    found = np.zeros(4) if kind == BYTES else extent(read_values(image)[0])[0]
    return np.array([((height, width), channels, kind, found)], HEADER).view(np.uint8)


def _fitted(headers: np.ndarray, parts: np.ndarray) -> Range:
    """The scale of the training part's commonest kind of file."""
    readable = headers["channels"] > 0
    training = headers[readable & (parts == parts[readable].min())]
    kind = np.bincount(training["kind"]).argmax()
    if kind == BYTES:
        return BYTE_RANGE
    return fit_range(training["extent"][training["kind"] == kind], whole=kind != FLOATS)


def _scale(files: list[str], headers: np.ndarray, trained: Range, complete: bool) -> Scale:
    readable = headers["channels"] > 0
    kinds = np.unique(headers["kind"][readable]).tolist()
    ranges = {}
    for kind in kinds:
        rows = np.flatnonzero(readable & (headers["kind"] == kind))
        if kind != BYTES:
            found, alone = headers["extent"][rows], complete and len(kinds) == 1
            ranges[kind] = file_range(trained, found, kind, files[rows[0]], complete=alone)
        elif trained == BYTE_RANGE:
            ranges[kind] = BYTE_RANGE
        elif isinstance(sampled := scale_for([files[row] for row in rows], trained), Scale):
            ranges |= sampled.ranges
    return Scale(trained, ranges)


def _failed(files: Sequence[str], failures: dict[int, str], options: Options) -> list[str]:
    """A note of the files that are skipped; raises InputError unless they may be."""
    named = [f"{files[row]}: {reason}" for row, reason in failures.items()]
    if len(failures) == len(files):
        raise unreadable(named, "None is readable: convert them to JPEG or PNG.")
    if named and not options.skip_unreadable:
        raise unreadable(named, "Repair or remove them, or pass --set skip_unreadable=true.")
    skipped = f"Skipped {counted(len(named), 'unreadable image')}: {some(named, 5, '; ')}"
    return [skipped] if named else []


def _stamp(path: str) -> int:
    """Changes when the file does. The change time catches edits that restore the modified time."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):  # decoding will name the file
        return 0
    facts = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return digest(ascii((os.path.basename(path), facts)).encode())
