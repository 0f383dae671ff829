"""Folders that could be read in two ways, and the refusals that say how to settle it."""

import filecmp
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np

from mosearch.data.collection import counted, some, spread
from mosearch.data.depth import as_seen
from mosearch.data.names import data_option, is_filler
from mosearch.data.pictures import decode, quiet_pillow
from mosearch.data.tree import Folder
from mosearch.errors import InputError

IF_CLASSES = "put all the class folders inside a new folder named train"
BATCH = re.compile(r"(fold|batch|split|part|set|day|session|run|camera|cam|site)[\W_]*\d+", re.I)
SAMPLE = 6
MOST_COMPARED = 12  # a data set has a few versions, where it may have thousands of classes


def found(folders: Sequence[Folder]) -> str:
    """Lines that show what the folders hold."""
    lines = [
        f"{folder.path or './'}  {counted(len(folder.images), 'image')}"
        + (f" in {some(sorted(folder.names))}" if folder.children else "")
        for folder in folders
    ]
    return "\n  " + some(lines, 12, "\n  ") + "\n"


def split_or_class(root: Path, top: Folder, doubtful: Sequence[Folder]) -> InputError:
    nested = [folder for folder in doubtful if folder.children]
    as_split = (
        f"pass {data_option(root / nested[0].path)}"
        if nested
        else "sort its images into a folder for each class"
    )
    return InputError(
        f"{some([f.path for f in doubtful])} in {root} could be a split or a class:"
        f"{found(list(top))}If a split, {as_split}. If a class, {IF_CLASSES}."
    )


def several_for_split(root: Path, folders: Sequence[Folder], part: str) -> InputError:
    return InputError(
        f"{root} has several folders that could be the {part} split:{found(folders)}"
        f"Rename the right one to {part}, or use one alone: {data_option(root / folders[0].path)}"
    )


def check_classes(root: Path, top: Folder, classes: Sequence[Folder], *, explicit: bool) -> None:
    """Refuse class folders among which is a copy, or another data set.

    `explicit` says that they are inside a split, which is how users insist that they are classes.
    """

    def refusal(cause: str, folder: Folder, otherwise: str) -> InputError:
        return InputError(
            f"in {root}, {cause}:{found(classes)}"
            f"To use that folder alone, pass {data_option(root / folder.path)}. {otherwise}"
        )

    if len(classes) < 2:
        return
    names = {folder.name for folder in classes}
    for folder in classes:
        for inner in folder.below():
            if len((inner.names & names) - {folder.name}) > 1:
                cause = f"{inner.path} holds a second copy of the class folders"
                raise refusal(cause, inner, "To use the others, move it away.")
            if inner.holds_splits() and (not explicit or any(child.children for child in inner)):
                cause = f"{inner.path} has splits of its own, so it doesn't look like a class"
                raise refusal(cause, inner, "Or move the other folders away.")
    _check_copies(root, classes)
    if explicit:
        return
    insist = f"If these are the classes, {IF_CLASSES}."
    nested = [folder for folder in classes if len(folder.children) > 1 and not folder.loose]
    for first, second in combinations(nested[:MOST_COMPARED], 2):
        if len(first.names & second.names) < 2:
            continue
        if all(BATCH.fullmatch(f.name) or is_filler(f.name) for f in (first, second)):
            cause = f"{first.path} and {second.path} look like batches of the same classes"
            raise refusal(cause, first, f"To use them all, put each class in one folder. {insist}")
        if _same_scenes(root, _namesakes(first, second)):
            cause = f"{first.path} and {second.path} look like two versions of one data set"
            raise refusal(cause, first, insist)
    largest = max(classes, key=lambda folder: len(folder.images))
    rest = [len(folder.images) for folder in classes if folder is not largest]
    branches = any(len(inner.children) > 1 for inner in largest.below())
    if branches and not largest.loose and max(rest) < 5 and sum(rest) * 10 < len(largest.images):
        raise refusal(f"nearly all the images are in folders of {largest.path}", largest, insist)


def _check_copies(root: Path, classes: Sequence[Folder]) -> None:
    """Refuse `cat copy` beside `cat`."""
    seen: dict[tuple[str, int], Folder] = {}
    for folder in classes:
        with suppress(OSError):  # decoding will name the file
            path = folder.images[0]
            other = seen.setdefault(
                (path[len(folder.path) :], (root / path).stat().st_size), folder
            )
            pairs = _namesakes(other, folder) if other is not folder else []
            if len(pairs) > 1 and all(filecmp.cmp(root / a, root / b, False) for a, b in pairs):
                alone = f", or pass {data_option(root / other.path)}" * (len(other.children) > 1)
                raise InputError(
                    f"in {root}, {folder.path} is a copy of {other.path}:{found(classes)}"
                    f"Move one of them away{alone}."
                )


def _namesakes(first: Folder, second: Folder) -> list[tuple[str, str]]:
    """A sample of the files that have the same place in both, if most of either's do."""
    ours, theirs = (
        {os.path.splitext(path[len(folder.path) :])[0]: path for path in folder.images}
        for folder in (first, second)
    )
    pairs = [(path, theirs[stem]) for stem, path in ours.items() if stem in theirs]
    most = len(pairs) > min(len(ours), len(theirs)) / 2
    return [pairs[row] for row in spread(len(pairs), SAMPLE)] if most else []


def _same_scenes(root: Path, pairs: list[tuple[str, str]]) -> bool:
    """Whether each file looks like its namesake, and more than it looks like the others."""
    with quiet_pillow():
        thumbnails = [decode(root / path, (16, 16, 1), as_seen) for pair in pairs for path in pair]
    if len(pairs) < 4 or any(isinstance(each, str) for each in thumbnails):
        return False
    with np.errstate(invalid="ignore"):  # a blank picture is like no other
        likeness = np.corrcoef(np.reshape(np.array(thumbnails), (len(thumbnails), -1)))[::2, 1::2]
    own = np.diagonal(likeness)
    return bool((own > 0.9).all() and (own >= likeness.max(axis=1)).all())
