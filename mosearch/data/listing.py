"""Which files under a folder are images."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from mosearch.errors import InputError

# HEIC and JPEG XL can't be decoded. They are listed so that they are named, not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".heic", ".heif", ".jxl"),
)
HIDDEN, NOT_IMAGES = "hidden or system", "not images"


def walk(root: Path, ignored: Counter[str]) -> Iterator[str]:
    """The images' paths relative to `root`, with forward slashes, in a fixed order."""
    pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(root),))]
    while pending:
        prefix, ancestors = pending.pop()
        try:
            with os.scandir(root / prefix) as found:
                entries = sorted(found, key=lambda entry: entry.name)
            folders = []
            for entry in entries:
                if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                    ignored[HIDDEN] += 1
                elif entry.is_dir():
                    real = os.path.realpath(entry)
                    if real not in ancestors:  # links are followed, but not in circles
                        folders.append((f"{prefix}{entry.name}/", (*ancestors, real)))
                # A broken link is an unreadable image; a pipe would block its reader for ever.
                elif entry.name.lower().endswith(SUFFIXES) and (
                    entry.is_file() or not os.path.exists(entry)
                ):
                    yield prefix + entry.name
                else:
                    ignored[NOT_IMAGES] += 1
        except OSError as error:
            raise InputError(
                f"can't list {error.filename} ({error.strerror}): make it readable or move it away"
            ) from error
        pending.extend(reversed(folders))


def find_images(paths: Sequence[Path]) -> list[Path]:
    """The files among `paths`, and the images at any depth in the folders among them.

    Raises InputError for a path that doesn't exist and for a folder without images.
    """
    images = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} doesn't exist: give an image or a folder of images")
        found = [path / name for name in walk(path, Counter())] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} has no images: the suffixes read are {' '.join(SUFFIXES)}")
        images += found
    return images
