"""Data for a run that exists: its own splits again, or other images that it hasn't seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mosearch.data.assembly import assemble, fingerprint, relabelled, subset
from mosearch.data.collection import TEST, TRAIN, Collection, digest
from mosearch.data.dataset import Dataset, Split
from mosearch.data.grouping import find_groups, group_names, join_equal
from mosearch.data.manifest import LEFT_OUT, NEW, Manifest, pair_off
from mosearch.data.splitting import draw_splits
from mosearch.data.summary import Summary
from mosearch.errors import InputError


def restore(
    source: str, images: Collection, manifest: Manifest, classes: Sequence[str]
) -> tuple[Dataset, Split] | None:
    """The recorded splits, or None if an image is gone or has another class."""
    used = manifest.sizes.sum()
    wanted = manifest.digests[:used] ^ _digests(manifest.classes)[manifest.labels[:used]]
    found = pair_off(wanted, images.digests ^ _digests(images.classes)[images.labels])
    if (found == NEW).any():
        return None
    groups = np.zeros(len(images.rows), np.int64)
    groups[found] = manifest.groups[:used]
    # Classes added since come last, and no image of theirs is used.
    added = sorted(set(images.classes) - set(classes))
    images = replace(relabelled(images, [*classes, *added]), classes=tuple(classes))
    members = np.split(found, manifest.sizes.cumsum()[:-1])
    return assemble(source, images, groups, members, Summary())


def unseen(
    images: Collection,
    classes: Sequence[str],
    manifest: Manifest | None,
    group: str | None = None,
    *,
    near_copies: bool = True,
) -> Split:
    """The images that are in no group with the recorded training and validation images.

    Classes are matched by name. One that isn't among the model's `classes` raises InputError.
    """
    images = relabelled(images, classes)
    grouping = find_groups(images, group, near_copies=near_copies, earlier=manifest)
    fair = np.isin(grouping.inherited, (NEW, TEST))
    return subset(images, grouping.groups, np.flatnonzero(fair))


def redraw_format_1(
    images: Collection,
    classes: Sequence[str],
    expected: str,
    *,
    seed: int,
    validation: float | None,
    group: str | None,
    max_train: int | None,
    named: bool,
) -> Manifest | None:
    """The manifest that a format 1 run lacks, if these images give its `expected` fingerprint.

    That format joined only copies and `group`, and kept a group in the last split that had it.
    """
    if sorted(classes) != sorted(images.classes):
        return None
    groups = join_equal(np.arange(len(images.rows)), images.digests)
    groups = join_equal(groups, group_names(images, group)[:, 0])
    last = np.zeros(groups.max() + 1, images.parts.dtype)
    np.maximum.at(last, groups, images.parts)
    parts = np.where(images.parts < last[groups], LEFT_OUT, images.parts)
    # A split that kept even one image wasn't drawn again.
    kept = replace(images, parts=parts)
    try:
        members = draw_splits(kept, groups, parts, parts == TRAIN, seed, validation, Summary())
    except InputError:
        return None
    for part, each in enumerate(members):
        parts[each] = part
    members[TRAIN] = members[TRAIN][:max_train]
    if fingerprint(relabelled(images, classes), members) != expected:
        return None
    return find_groups(images, group, near_copies=True, named=named).manifest(parts, members)


def _digests(names: Sequence[str] | np.ndarray) -> np.ndarray:
    return np.array([digest(ascii(str(name)).encode()) for name in names], np.uint64)
