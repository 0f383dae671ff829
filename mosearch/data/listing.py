"""Which files under a folder are images."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mosearch.errors import InputError
from mosearch.runs import Run

# HEIC and JPEG XL can't be decoded. They are listed so that they are named, not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".heic", ".heif", ".jxl"),
)
TABLES = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
SYSTEM = ("__MACOSX", "@eaDir", "node_modules", "site-packages", "$RECYCLE.BIN")
HIDDEN, NOT_IMAGES = "hidden or system", "not images"
REPORT_PLOTS = 10  # a report has fewer pictures than this


@dataclass
class Listing:
    """A folder's files, as paths below it with forward slashes, in a fixed order."""

    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # tables, archives and arrays
    ignored: Counter[str] = field(default_factory=Counter)
    runs: list[str] = field(default_factory=list)  # folders that mosearch wrote


def walk(root: Path, *, skip_runs: bool = True) -> Listing:
    listing = Listing()
    pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(root),))]
    while pending:
        prefix, ancestors = pending.pop()
        try:
            with os.scandir(root / prefix) as found:
                entries = sorted(found, key=lambda entry: entry.name)
            if prefix and skip_runs and _is_ours(root / prefix, [e.name for e in entries]):
                listing.runs.append(prefix)
                continue
            folders = []
            for entry in entries:
                name = entry.name.lower()
                if name.startswith(".") or entry.name in SYSTEM:
                    listing.ignored[HIDDEN] += 1
                elif entry.is_dir():
                    real = os.path.realpath(entry)
                    if real not in ancestors:  # links are followed, but not in circles
                        folders.append((f"{prefix}{entry.name}/", (*ancestors, real)))
                # A broken link is an unreadable image; a pipe would block its reader for ever.
                elif name.endswith(SUFFIXES) and (entry.is_file() or not os.path.exists(entry)):
                    listing.images.append(prefix + entry.name)
                else:
                    listing.ignored[NOT_IMAGES] += 1
                    if name.endswith((*TABLES, *WORKBOOKS, *ARCHIVES, ".npz")) and entry.is_file():
                        listing.others.append(prefix + entry.name)
        except OSError as error:
            raise InputError(
                f"can't list {error.filename} ({error.strerror}): make it readable or move it away"
            ) from error
        pending.extend(reversed(folders))
    return listing


def _is_ours(folder: Path, names: list[str]) -> bool:
    """Whether this is a run, or a report that was written on its own."""
    pictures = [name for name in names if name.lower().endswith(SUFFIXES)]
    few_plots = len(pictures) < REPORT_PLOTS and all(name.endswith(".png") for name in pictures)
    if "report.html" in names and pictures and few_plots:
        return True
    try:
        Run(folder)
    except InputError:
        return False
    return True


def find_images(paths: Sequence[Path]) -> list[Path]:
    """The files among `paths`, and the images at any depth in the folders among them.

    Raises InputError for a path that doesn't exist and for a folder without images.
    """
    images = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} doesn't exist: give an image or a folder of images")
        found = [path / name for name in walk(path).images] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} has no images: the suffixes read are {' '.join(SUFFIXES)}")
        images += found
    return images
