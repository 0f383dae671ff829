"""From a source's name to splits that are ready for training."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mosearch.data.assembly import assemble, relabelled
from mosearch.data.collection import TRAIN, Collection, some
from mosearch.data.dataset import Dataset, Range, Shape, Split
from mosearch.data.folders import LAYOUT
from mosearch.data.grouping import check_pattern, find_groups
from mosearch.data.manifest import NEW, Manifest
from mosearch.data.named import NAMES
from mosearch.data.sources import read
from mosearch.data.splitting import draw_splits, separate
from mosearch.data.summary import Summary, note_groups, sample_groups
from mosearch.errors import InputError


def load(
    source: str,
    *,
    image_size: int | tuple[int, int] | None = None,
    longest: int | None = None,
    seed: int = 0,
    validation: float | None = None,
    group: str | None = None,
    near_copies: bool = True,
    skip_unreadable: bool = False,
    max_train: int | None = None,
    classes: Sequence[str] | None = None,
    shape: Shape | None = None,
    value_range: Range | None = None,
    earlier: Manifest | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> tuple[Dataset, Split]:
    """Read a named set, a folder, a label table or an .npz; return the dataset and its test split.

    Splits that the source lacks are drawn with `seed`; `validation` is the share of the training
    images to draw. Copies, `near_copies`, and images whose paths give the same match for the
    regular expression `group` stay in one split. The images that an `earlier` run recorded stay
    in theirs. `max_train` keeps a stratified subset of the training split. Images are resized to
    `shape` (height, width, channels), or else to `image_size`, or else shrunk to a side of
    `longest`. `classes` sets the labels' order, if the source has exactly those classes, and
    `value_range` the values that become 0 and 255. `on_progress(done, total)` follows decoding.

    Raises InputError if an option or the data is unusable.
    """
    _check_options(seed, validation, group)
    images = read(
        source,
        shape=shape,
        image_size=image_size,
        longest=longest,
        value_range=value_range,
        classes=classes or (),
        skip_unreadable=skip_unreadable,
        on_progress=on_progress,
    )
    _check_classes(source, images, max_train)
    summary, named = Summary(), source in NAMES
    if group:
        try:
            check_pattern(images, group)
        except InputError:
            # A pattern that an earlier run handed down needn't suit other data.
            if not (earlier and earlier.group_names[:, 0].any()):
                raise
            summary.doubt(f"group={group} joins none of these images")
    grouping = find_groups(images, group, near_copies=near_copies, earlier=earlier, named=named)
    free = grouping.inherited == NEW
    if named and free.all():
        parts = images.parts.copy()
    else:
        note_groups(images, grouping, summary)
        parts = separate(images, grouping, summary)
    if missing := _absent(images, parts == TRAIN):
        raise InputError(
            f"every image of {some(missing)} is held out by the earlier run, or is a copy of one "
            "that is: add new images, or add --scratch"
        )

    # Drawn with the source's own labels, so that `classes` can't move a test image into training.
    members = draw_splits(images, grouping.groups, parts, free, seed, validation, summary)
    for part, each in enumerate(members):
        parts[each] = part
    members[TRAIN] = members[TRAIN][:max_train]
    if classes is not None and sorted(classes) == sorted(images.classes):
        images = relabelled(images, classes)
    dataset, test = assemble(source, images, grouping.groups, members, summary)
    shown = () if named else sample_groups(images, grouping.groups, parts)
    manifest = grouping.manifest(parts, members).to_bytes()
    return replace(dataset, manifest=manifest, sample_groups=shown), test


def _check_options(seed: int, validation: float | None, group: str | None) -> None:
    if validation is not None and not 0 < validation < 1:
        raise InputError(f"validation is {validation}: give a share between 0 and 1, such as 0.1")
    if seed < 0:
        raise InputError(f"--seed is {seed}: choose 0 or more")
    try:
        re.compile(group or "")
    except re.error as error:
        raise InputError(f"group={group} is not a regular expression: {error}") from error


def _check_classes(source: str, images: Collection, max_train: int | None) -> None:
    if not (images.parts == TRAIN).any():
        raise InputError(f"{source} has no training images: add a train split")
    if strays := _absent(images, images.parts == TRAIN):
        trained = sorted(set(images.classes) - set(strays))
        raise InputError(
            f"{source} has validation or test images of {some(strays)}, but no training images: "
            f"add some, or use the training split's names ({some(trained)})"
        )
    if len(images.classes) < 2:
        remedy = LAYOUT if images.paths else "give images of two or more"
        raise InputError(f"{source} has only one class, {images.classes[0]}: {remedy}")
    if max_train is not None and max_train < len(images.classes):
        raise InputError(
            f"max_train is {max_train}: allow at least {len(images.classes)}, one a class"
        )


def _absent(images: Collection, chosen: np.ndarray) -> list[str]:
    counts = np.bincount(images.labels[chosen], minlength=len(images.classes))
    return [images.classes[label] for label in np.flatnonzero(counts == 0)]
