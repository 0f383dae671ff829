"""Drawing seeded, stratified splits that never part identical or grouped images.

A unit is a set of images that must stay together. Every draw starts from the images' content,
not their names or order, so a renamed or converted copy of the data splits in the same way.
"""

import re
from collections import Counter

import numpy as np

from mosearch.data.collection import (
    PART_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    Collection,
    counted,
    some,
)
from mosearch.errors import InputError

DEFAULT_SHARE = 0.2
MOST_TEST_IMAGES = 10_000


def draw_splits(
    images: Collection, seed: int, validation: float | None, group: re.Pattern[str] | None
) -> tuple[list[np.ndarray], np.ndarray, list[str]]:
    """The indices of the train, validation and test images, each image's group, and notes."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.lexsort((images.labels, images.digests)))
    groups, notes = _units(images, group)
    units, labels, parts = groups[order], images.labels[order], images.parts[order]

    last_part = np.zeros(units.max() + 1, parts.dtype)
    np.maximum.at(last_part, units, parts)
    leaked = parts < last_part[units]
    for part, count in sorted(Counter(parts[leaked].tolist()).items()):
        notes.append(
            f"Dropped {counted(count, f'{PART_NAMES[part]} image')} with a copy"
            f"{' or a member of its group' if group else ''} in a later split"
        )
    parts[leaked] = -1
    if missing := _absent(images, labels[parts == TRAIN]):
        raise InputError(
            f"every training image of {some(missing)} has a copy, or a member of its group, in "
            "validation or test: keep the splits apart, or give only the training images"
        )

    if validation is not None and (parts == VALIDATION).any():
        notes.append("The data has its own validation split, so the validation setting is unused")
    for part, most in ((TEST, MOST_TEST_IMAGES), (VALIDATION, images.validation_images)):
        if not (parts == part).any():
            pool = np.flatnonzero(parts == TRAIN)
            share = min(DEFAULT_SHARE, most / len(pool))
            share = validation if validation and part == VALIDATION else share
            drawn = pool[_draw(labels[pool], units[pool], share)]
            if not len(drawn):
                raise InputError(
                    f"too few images to draw a {PART_NAMES[part]} split: "
                    f"give each class at least 3 {'groups' if group else 'different images'}"
                )
            parts[drawn] = part
            notes.append(f"Drew the {PART_NAMES[part]} split from the training images, seed {seed}")
        if missing := _absent(images, labels[parts == part]):
            notes.append(f"No {PART_NAMES[part]} images of {some(missing)}")
    members = (np.flatnonzero(parts == part) for part in (TRAIN, VALIDATION, TEST))
    return [order[each[_interleave(labels[each], rng)]] for each in members], groups, notes


def _absent(images: Collection, labels: np.ndarray) -> list[str]:
    counts = np.bincount(labels, minlength=len(images.classes))
    return [images.classes[label] for label in np.flatnonzero(counts == 0)]


def _units(images: Collection, group: re.Pattern[str] | None) -> tuple[np.ndarray, list[str]]:
    _, first, units = np.unique(images.digests, return_index=True, return_inverse=True)
    notes = []
    if copies := len(units) - len(first):
        notes.append(f"Found {counted(copies, 'duplicate image')}; copies never straddle splits")
    if disputed := len(np.unique(units[images.labels != images.labels[first][units]])):
        notes.append(f"Found {counted(disputed, 'image')} filed under more than one class")
    if group is None:
        return units, notes

    from scipy.sparse import coo_array, csgraph

    leaders: dict[object, int] = {}
    matched = {
        row: leaders.setdefault(match.groups() or match.group(), row)
        for row, path in enumerate(images.paths)
        if (match := group.search(path))
    }
    if not matched:
        raise InputError(
            f"group={group.pattern} matches no path: it is searched for in paths such as "
            f"{images.paths[0]}"
        )
    notes.append(
        f"Kept {counted(len(matched), 'image')} together in {counted(len(leaders), 'group')}"
    )
    # A copy can tie two groups together, so units are the components of a graph.
    edges = units[list(matched)], units[list(matched.values())]
    graph = coo_array((np.ones(len(matched)), edges), shape=(len(first), len(first)))
    return csgraph.connected_components(graph, directed=False)[1][units], notes


def _draw(labels: np.ndarray, units: np.ndarray, share: float) -> np.ndarray:
    """A mask of whole units, with about `share` of each class but never all of one."""
    sizes = np.bincount(labels)
    # Rounding the running total makes the classes' quotas add up to the share of the whole.
    quotas = np.diff(np.round(sizes.cumsum() * share), prepend=0).clip(1).tolist()
    totals, taken = sizes.tolist(), [0] * len(sizes)
    by_unit = np.argsort(units, kind="stable")
    starts = np.flatnonzero(np.diff(units[by_unit], prepend=-1))
    bounds = np.stack([starts, np.append(starts[1:], len(units))], axis=1)
    # Units go in the order of their first images, corrected so that large ones aren't favoured:
    # if u is the least of n uniform draws, -n log(1 - u) is distributed alike for every n.
    lengths = bounds[:, 1] - starts
    bounds = bounds[np.argsort(lengths * -np.log1p(-by_unit[starts] / len(units)), kind="stable")]
    sorted_labels = labels[by_unit].tolist()
    drawn = np.zeros(len(units), bool)

    def offer(start: int, end: int, at_any_size: bool) -> None:
        counts = Counter(sorted_labels[start:end]).items()
        if at_any_size:
            wanted = any(not taken[label] for label, _ in counts)
        else:  # it lowers the squared distance from the quotas
            wanted = sum(n * (2 * (quotas[label] - taken[label]) - n) for label, n in counts) > 0
        if wanted and all(taken[label] + n < totals[label] for label, n in counts):
            drawn[by_unit[start:end]] = True
            for label, n in counts:
                taken[label] += n

    for offered, (start, end) in enumerate(bounds.tolist()):
        if offered % 1024 == 0 and np.greater_equal(taken, quotas).all():
            break
        offer(start, end, at_any_size=False)
    if not all(taken):  # a class whose units are all larger than its quota gives its smallest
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
