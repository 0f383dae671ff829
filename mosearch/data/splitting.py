"""Seeded, stratified splits that never part a group.

Every draw starts from the images' content, not their names or order, so a renamed or converted
copy of the data splits in the same way.
"""

from collections import Counter

import numpy as np

from mosearch.data.collection import PART_NAMES, TEST, TRAIN, VALIDATION, Collection, counted
from mosearch.data.grouping import Grouping
from mosearch.data.manifest import LEFT_OUT, NEW
from mosearch.data.summary import Summary
from mosearch.errors import InputError

DEFAULT_SHARE = 0.2
MOST_TEST_IMAGES = 10_000


def separate(images: Collection, grouping: Grouping, summary: Summary) -> np.ndarray:
    """Each image's part, with no group in two. An earlier run's images keep theirs."""
    groups, given = grouping.groups, images.parts
    parts = np.where(grouping.inherited == NEW, given, grouping.inherited)
    new = grouping.recorded == NEW
    # A new image that the user holds out isn't moved to follow its relatives.
    parts[new & (given != TRAIN) & (parts != given)] = LEFT_OUT
    free = grouping.inherited == NEW
    if count := int((new & (parts == LEFT_OUT)).sum()):
        summary.doubt(
            f"Left out {counted(count, 'new image')} with a copy or a member of its group in "
            "another of the earlier run's splits"
        )
    if not new.all():
        summary.note(f"Kept {counted(int((~new).sum()), 'image')} in the earlier run's splits")
    for part, other in ((TEST, TRAIN), (VALIDATION, TRAIN), (VALIDATION, TEST)):
        leaked = free & (parts == part) & np.isin(groups, groups[parts == other])
        if leaked.any():
            summary.doubt(
                f"Left out {leaked.sum():,} of "
                f"{counted(int((given == part).sum()), f'{PART_NAMES[part]} image')}, for a copy, "
                f"a near copy or a member of the same group in the {PART_NAMES[other]} split"
            )
        parts[leaked] = LEFT_OUT
    return parts


def draw_splits(
    images: Collection,
    groups: np.ndarray,
    parts: np.ndarray,
    free: np.ndarray,
    seed: int,
    validation: float | None,
    summary: Summary,
) -> list[np.ndarray]:
    """The indices of the train, validation and test images.

    A split that the source lacks is drawn from the training images that are `free` to move.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.lexsort((images.labels, images.digests)))
    groups, labels, parts, free = groups[order], images.labels[order], parts[order], free[order]
    for part, most in ((TEST, MOST_TEST_IMAGES), (VALIDATION, images.validation_images)):
        given, name = images.parts[order] == part, PART_NAMES[part]
        # What remains of the source's own split will do if it could hold an image of each class.
        if given.any() and (parts[given] == part).sum() >= len(np.unique(labels[given])):
            if part == VALIDATION and validation is not None:
                summary.note(
                    "The data has its own validation split, so the validation setting is unused"
                )
            continue
        pool = np.flatnonzero((parts == TRAIN) & free)
        if len(pool):
            share = min(DEFAULT_SHARE, most / np.count_nonzero(parts == TRAIN))
            share = validation if validation and part == VALIDATION else share
            drawn = pool[_draw(labels[pool], groups[pool], share)]
            parts[drawn] = part
            if len(drawn):
                origin = "training" if free.all() else "new"
                reason = f", as too little of the given {name} split was left" * bool(given.any())
                summary.note(f"Drew the {name} split from the {origin} images, seed {seed}{reason}")
        if not (parts == part).any():
            raise InputError(_too_few(name, groups, free))
    members = (np.flatnonzero(parts == part) for part in (TRAIN, VALIDATION, TEST))
    return [order[each[_interleave(labels[each], rng)]] for each in members]


def _too_few(name: str, groups: np.ndarray, free: np.ndarray) -> str:
    problem, count = f"too few images to draw a {name} split", len(np.unique(groups))
    if not free.all():
        return f"{problem} that the earlier run hasn't used: add new images, or add --scratch"
    if count == len(groups):
        return f"{problem}: give each class at least 3 different images"
    return (
        f"{problem}: copies, near copies and groups stay together, which leaves "
        f"{counted(count, 'group')} of {len(groups):,} images. Give each class at least 3 groups; "
        "if the images do show different things, unset group or pass --set near_copies=false"
    )


def _draw(labels: np.ndarray, groups: np.ndarray, share: float) -> np.ndarray:
    """A mask of whole groups, with about `share` of each class but never all of one."""
    sizes = np.bincount(labels)
    # Rounding the running total makes the classes' quotas add up to the share of the whole.
    quotas = np.diff(np.round(sizes.cumsum() * share), prepend=0).clip(1).tolist()
    totals, taken = sizes.tolist(), [0] * len(sizes)
    by_group = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[by_group], prepend=-1))
    bounds = np.stack([starts, np.append(starts[1:], len(groups))], axis=1)
    # Groups go in the order of their first images, corrected so that large ones aren't favoured:
    # if u is the least of n uniform draws, -n log(1 - u) is distributed alike for every n.
    lengths = bounds[:, 1] - starts
    bounds = bounds[np.argsort(lengths * -np.log1p(-by_group[starts] / len(groups)), kind="stable")]
    sorted_labels = labels[by_group].tolist()
    drawn = np.zeros(len(groups), bool)

    def offer(start: int, end: int, at_any_size: bool) -> None:
        counts = Counter(sorted_labels[start:end]).items()
        if at_any_size:
            wanted = any(not taken[label] for label, _ in counts)
        else:  # it lowers the squared distance from the quotas
            wanted = sum(n * (2 * (quotas[label] - taken[label]) - n) for label, n in counts) > 0
        if wanted and all(taken[label] + n < totals[label] for label, n in counts):
            drawn[by_group[start:end]] = True
            for label, n in counts:
                taken[label] += n

    for offered, (start, end) in enumerate(bounds.tolist()):
        if offered % 1024 == 0 and np.greater_equal(taken, quotas).all():
            break
        offer(start, end, at_any_size=False)
    if not all(taken):  # a class whose groups are all larger than its quota gives its smallest
        for start, end in sorted(bounds.tolist(), key=lambda pair: pair[1] - pair[0]):
            offer(start, end, at_any_size=True)
    return drawn


def _interleave(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order with one image of each class first, then each class spread evenly."""
    sizes = np.bincount(labels)
    ranks = np.empty(len(labels))
    ranks[np.argsort(labels, kind="stable")] = np.arange(len(labels))
    ranks -= (sizes.cumsum() - sizes)[labels]
    return np.lexsort(((ranks + rng.random(len(labels))) / sizes[labels], ranks > 0))
