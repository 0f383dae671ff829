"""Which images aren't independent, of each other or of an earlier run's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from mosearch.data.collection import TEST, TRAIN, VALIDATION, Collection, digest
from mosearch.data.copies import find_copies, joined
from mosearch.data.manifest import LEFT_OUT, NEW, Manifest
from mosearch.data.thumbnails import SIDE, thumbnails
from mosearch.errors import InputError

MIN_PIXELS = 36  # unrelated images with fewer often look like copies
NAMED_THUMBNAILS = 10_000  # a larger named set is recorded by its digests alone


@dataclass(frozen=True, eq=False)
class Grouping:
    """`entries` has the images, then the earlier run's that aren't among them. The rest is per
    image: its part in that run, and the part that its group ties it to; NEW if there is none.
    """

    entries: Manifest
    recorded: np.ndarray
    inherited: np.ndarray
    near_copies: int  # how many different images have one
    chained: int  # how many were left apart, as links of too long a chain

    @property
    def groups(self) -> np.ndarray:
        return self.entries.groups[: len(self.recorded)]

    def manifest(self, parts: np.ndarray, members: list[np.ndarray]) -> Manifest:
        """The record of a run that uses `members`, with each image in its entry of `parts`."""
        entries, used = self.entries, np.concatenate(members)
        order = np.append(used, np.setdiff1d(np.arange(len(entries.parts)), used))
        return replace(
            entries,
            digests=entries.digests[order],
            parts=np.append(parts, entries.parts[len(parts) :])[order].astype(np.int8),
            labels=entries.labels[order],
            groups=entries.groups[order],
            group_names=entries.group_names[order],
            thumbnails=entries.thumbnails[order] if len(entries.thumbnails) else entries.thumbnails,
            sizes=np.array([len(each) for each in members]),
        )


def group_names(images: Collection, pattern: str | None) -> np.ndarray:
    """N×2: digests of what `pattern` matches in each path and of the table's group, or 0."""
    names = np.zeros((len(images.rows), 2), np.uint64)
    if pattern and images.paths:
        matches = map(re.compile(pattern).search, images.paths)
        names[:, 0] = _digests(match and (match.groups() or match.group()) for match in matches)
    if images.groups:
        names[:, 1] = _digests(name or None for name in images.groups)
    return names


def check_pattern(images: Collection, pattern: str) -> None:
    if not images.paths:
        raise InputError("group matches paths, and this data has none: use a folder, or unset it")
    names = group_names(images, pattern)[:, 0]
    matched = np.flatnonzero(names)
    if not len(matched):
        raise InputError(
            f"group={pattern} matches no path: it is searched for in paths such as "
            f"{images.paths[0]}"
        )
    if len(np.unique(names[matched])) == len(matched):
        path = images.paths[matched[0]]
        raise InputError(
            f"group={pattern} joins no images, as it matches other text in each path, such as "
            f"{path}: put parentheses around only the part that related images share"
        )


def find_groups(
    images: Collection,
    pattern: str | None,
    *,
    near_copies: bool,
    earlier: Manifest | None = None,
    named: bool = False,
) -> Grouping:
    """Join identical images, named groups, the earlier run's groups, and near copies.

    A `named` set isn't searched for near copies.
    """
    count = len(images.rows)
    too_small = prod(images.pixels.shape[1:3]) < MIN_PIXELS
    pictured = 0 if too_small or (named and count > NAMED_THUMBNAILS) else count
    entries = Manifest(
        digests=images.digests,
        parts=np.full(count, NEW),
        labels=images.labels,
        groups=np.arange(count),
        group_names=group_names(images, pattern),
        thumbnails=thumbnails(images.pixels, images.rows[:pictured]),
        classes=np.array(images.classes),
        sizes=np.zeros(3, int),
    )
    if earlier:
        entries = _with_earlier(entries, images.parts, earlier)
    groups = entries.groups
    for keys in (entries.digests, *entries.group_names.T):
        groups = join_equal(groups, keys)

    found = chained = 0
    if near_copies and not named and (entries.parts == NEW).any():
        # In the order of their digests, so that neither names nor duplicates sway the result.
        rows = np.unique(entries.digests[: len(entries.thumbnails)], return_index=True)[1]
        rows = rows[entries.thumbnails.max(axis=(1, 2))[rows] > 0]
        labels = entries.labels[rows]
        copies = np.zeros(len(groups), np.int64)
        numbers, in_chain = find_copies(entries.thumbnails[rows], np.bincount(labels)[labels])
        copies[rows], chained = numbers + 1, int(in_chain[rows < count].sum())
        found = int((np.bincount(copies)[copies[rows[rows < count]]] > 1).sum())
        groups = join_equal(groups, copies)

    tied = np.full(groups.max() + 1, NEW)
    for part in (TRAIN, VALIDATION, TEST):
        holding = np.unique(groups[entries.parts == part])
        tied[holding] = np.where(tied[holding] == NEW, part, LEFT_OUT)
    recorded = entries.parts[:count]
    inherited = np.where(recorded == NEW, tied[groups[:count]], recorded)
    return Grouping(replace(entries, groups=groups), recorded, inherited, found, chained)


def join_equal(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`groups`, after merging those of rows with the same key, unless that is 0."""
    rows = np.flatnonzero(keys)
    _, first, same = np.unique(keys[rows], return_index=True, return_inverse=True)
    return joined(groups, rows, rows[first[same]])


def _digests(names: Iterable[object]) -> list[int]:
    return [0 if name is None else digest(ascii(name).encode()) for name in names]


def _with_earlier(entries: Manifest, given: np.ndarray, earlier: Manifest) -> Manifest:
    found = earlier.identify(entries.digests, given, entries.thumbnails)
    absent = np.setdiff1d(np.arange(len(earlier.parts)), found)
    classes, labels = np.unique(np.append(entries.classes, earlier.classes), return_inverse=True)
    old_labels = labels[len(entries.classes) :][earlier.labels[absent]]
    fresh = entries.groups + earlier.groups.max() + 1
    # Entries without a thumbnail get a blank one, which is a copy of nothing.
    pictures = np.zeros((len(found) + len(absent), SIDE, SIDE), np.uint8)
    pictures[: len(entries.thumbnails)] = entries.thumbnails
    if len(earlier.thumbnails):
        pictures[len(found) :] = earlier.thumbnails[absent]
    return Manifest(
        digests=np.append(entries.digests, earlier.digests[absent]),
        parts=np.append(np.where(found == NEW, NEW, earlier.parts[found]), earlier.parts[absent]),
        labels=np.append(labels[entries.labels], old_labels),
        groups=np.append(
            np.where(found == NEW, fresh, earlier.groups[found]), earlier.groups[absent]
        ),
        group_names=np.concatenate([entries.group_names, earlier.group_names[absent]]),
        thumbnails=pictures if len(entries.thumbnails) or len(earlier.thumbnails) else pictures[:0],
        classes=classes,
        sizes=entries.sizes,
    )
