"""What the user is told about the data, and which of it should make them doubt the figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mosearch.data.collection import (
    BYTE_RANGE,
    PART_NAMES,
    TEST,
    VALIDATION,
    Collection,
    counted,
    some,
)
from mosearch.data.dataset import Group, Split
from mosearch.data.grouping import Grouping
from mosearch.data.manifest import LEFT_OUT

LISTED_CLASSES = 50
FEW_GROUPS = 30
SHOWN_GROUPS = 24


@dataclass
class Summary:
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(text)

    def doubt(self, text: str) -> None:
        self.notes.append(text)
        self.doubts.append(f"{text}.")


def headline(images: Collection, splits: Sequence[Split]) -> list[str]:
    """The first notes: the sizes, the classes and how the source was read."""
    height, width, channels = images.pixels.shape[1:]
    train, validation, test = map(len, splits)
    counts = np.bincount(images.labels, minlength=len(images.classes))
    listed = [f"{name} ({count:,})" for name, count in zip(images.classes, counts, strict=True)]
    notes = [
        f"{len(images.classes):,} classes, {height}×{width} {'grey' if channels == 1 else 'colour'}"
        f": {train:,} training, {validation:,} validation and {test:,} test images",
        f"Classes: {some(listed, LISTED_CLASSES if len(listed) <= LISTED_CLASSES else 20)}",
        *images.notes,
    ]
    if images.value_range != BYTE_RANGE:
        notes.append("Scaled values of {:g} to {:g} to 0 to 255".format(*images.value_range))
    return notes


def note_groups(images: Collection, grouping: Grouping, summary: Summary) -> None:
    _, first, same = np.unique(images.digests, return_index=True, return_inverse=True)
    if copies := len(same) - len(first):
        summary.note(f"Found {counted(copies, 'duplicate image')}")
    if disputed := len(np.unique(same[images.labels != images.labels[first][same]])):
        summary.doubt(f"Found {counted(disputed, 'image')} filed under more than one class")
    if grouping.near_copies:
        summary.note(
            f"Found {counted(grouping.near_copies, 'image')} with a near copy; "
            "--set near_copies=false treats them as unrelated"
        )
    if grouping.chained:
        summary.doubt(
            f"Treated {counted(grouping.chained, 'image')} as unrelated that shade into each "
            "other across most of a class. If they are frames of one video, the figures flatter: "
            "film more scenes, and name them with group"
        )
    sizes = np.bincount(grouping.groups)
    if len(sizes := sizes[sizes > 1]):
        summary.note(
            f"Kept {counted(int(sizes.sum()), 'image')} together in "
            f"{counted(len(sizes), 'group')}, the largest of {sizes.max():,}"
        )


def note_held_out(classes: Sequence[str], splits: Sequence[Split], summary: Summary) -> None:
    for part in (TEST, VALIDATION):
        split, name = splits[part], PART_NAMES[part]
        counts = np.bincount(split.labels, minlength=len(classes))
        if missing := [classes[label] for label in np.flatnonzero(counts == 0).tolist()]:
            summary.doubt(f"No {name} images of {some(missing)}")
        if (groups := len(np.unique(split.groups))) < FEW_GROUPS:
            what = counted(groups, "image" if groups == len(split) else "independent group")
            summary.doubt(f"The {name} split has only {what}, so its figures are rough")


def note_leaks(splits: Sequence[Split], summary: Summary) -> None:
    """Only splits that come from a format 1 run can have any."""
    train, _, test = splits
    if count := np.isin(test.groups, train.groups).sum():
        summary.doubt(
            f"The test figures flatter: {count:,} of the {len(test):,} test images have a near "
            "copy in training, as format 1 drew these splits. A new search would keep them together"
        )


def flips_note(flips: bool, vertical: bool) -> str:
    if vertical:
        return "Flips: mirroring keeps the labels, left to right and top to bottom"
    if flips:
        return "Flips: mirroring left to right keeps the labels"
    return "Flips: off by default, as the classes depend on direction"


def sample_groups(images: Collection, groups: np.ndarray, parts: np.ndarray) -> tuple[Group, ...]:
    """Groups of several images, evenly spaced from the largest to the smallest."""
    sizes = np.bincount(groups)
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1)]
    places = np.linspace(0, len(ranked) - 1, min(len(ranked), SHOWN_GROUPS)).astype(int)
    names = {**dict(enumerate(PART_NAMES)), LEFT_OUT: "left out"}
    shown = []
    for number in ranked[places]:
        members = np.flatnonzero(groups == number)
        members = members[np.argsort(parts[members], kind="stable")]
        splits = tuple(names[part] for part in parts[members].tolist())
        shown.append(Group(tuple(images.rows[members].tolist()), splits))
    return tuple(shown)
