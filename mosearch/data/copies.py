"""Finding near copies: other exposures, crops, compressions or mirror images of one scene.

A coarse descriptor proposes pairs, and aligning their thumbnails measures them. A close pair is
not enough, since two sevens or two parts in a fixture are close too. Copies must be several times
closer to each other than to their look-alikes, which are their neighbours further down the list.
"""

import numpy as np

from mosearch.data.alignment import distances, unaligned_distances
from mosearch.data.descriptors import CROPS, MIRROR, Descriptor
from mosearch.data.neighbours import Index

MAX_DISTANCE = 0.17
NOISE = 0.0015  # a distance that resampling alone can cause
LOOK_ALIKE_RATIO = 0.26  # a copy's distance over the look-alikes'
LOOK_ALIKE_RANK = 64  # or half of the image's class; a longer burst passes for look-alikes
LOOK_ALIKES = 4
OUTSIDER_RATIO = 0.38  # a copy's distance over that of any image outside its group
BURST, DISTINCTIVE = 12, 0.35  # images in a group, and the distance of their look-alikes
BORDERING = 0.75  # the most of a burst's images that may have an outsider close by
CANDIDATES = 16
MISSES = 3  # an image's candidates are tried until this many were no copy
MIN_COSINE = 0.6
TWIN_COSINE, TWIN_CANDIDATES = 0.9, 8  # these and the next are for pairs that need no aligning
TWIN_DISTANCE, TWIN_NOISE, TWIN_RATIO = 0.003, 0.0001, 0.22
IMAGES_A_PASS = 8192


def find_copies(thumbnails: np.ndarray, class_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's group, and whether it was in a chain of close images too long to be one.

    `class_sizes` has the size of each image's class.
    """
    everyone = np.arange(len(thumbnails))
    if len(everyone) < 2:
        return everyone, np.zeros(len(everyone), bool)
    describe = Descriptor(thumbnails)
    index = Index(describe(thumbnails))
    pairs = _Pairs(thumbnails, index, class_sizes)
    near, cosines = index.search(index.points, CANDIDATES, skip=everyone)
    misses = np.zeros(len(everyone), int)
    for rank in range(CANDIDATES):
        rows = np.flatnonzero((misses < MISSES) & (cosines[:, rank] > MIN_COSINE))
        misses[pairs.measure(rows, near[rows, rank])] += 1

    for views, mirrored in ((CROPS, False), ([MIRROR], True)):
        # A view's neighbour is worth measuring if it is nearer than the whole image's next one.
        other, best = everyone.copy(), cosines[:, MISSES].clip(MIN_COSINE)
        for view in views:
            nearest, cosine = index.search(describe(thumbnails, view), 1, skip=everyone)
            better = cosine[:, 0] > best
            other[better], best[better] = nearest[better, 0], cosine[better, 0]
        pairs.measure(everyone, other, mirrored=mirrored)
    groups = pairs.isolated_groups()
    # A dial's positions shade into each other. Kept whole, they would leave nothing to test on.
    largest_class = np.zeros(len(everyone), int)
    np.maximum.at(largest_class, groups, class_sizes)
    chained = np.bincount(groups)[groups] > np.maximum(largest_class[groups] // 2 + 1, BURST)
    groups = np.where(chained, len(everyone) + everyone, groups)
    return joined(groups, *_twins(thumbnails, near, cosines)), chained


def _twins(
    thumbnails: np.ndarray, near: np.ndarray, cosines: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that agree without alignment, far better than either does with any further image.

    Aligned, parts in a fixture are as close as copies are. As they lie, their poses differ.
    """
    rows = np.flatnonzero(cosines[:, 0] > TWIN_COSINE)
    others = near[rows, :TWIN_CANDIDATES]
    apart = unaligned_distances(thumbnails, rows, others)
    ranked = np.sort(apart, axis=1)
    gaps = (ranked[:, :-1] < TWIN_DISTANCE) & (
        ranked[:, :-1] + TWIN_NOISE < TWIN_RATIO * ranked[:, 1:]
    )
    reach = np.full(len(thumbnails), -1.0)
    reach[rows] = np.where(gaps, ranked[:, 1:] * TWIN_RATIO, -1).max(axis=1)
    first, rank = np.nonzero(apart < np.minimum(reach[rows, None], reach[others]))
    return rows[first], others[first, rank]


def joined(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`groups`, renumbered after merging those of each pair of rows."""
    if (groups[first] == groups[second]).all():
        return groups
    from scipy.sparse import coo_array, csgraph  # slow to import, and most data has no pairs

    size = int(groups.max()) + 1
    graph = coo_array((np.ones(len(first)), (groups[first], groups[second])), shape=(size, size))
    return csgraph.connected_components(graph, directed=False)[1][groups].astype(np.int64)


class _Pairs:
    """The pairs measured so far, and the groups that the close ones form."""

    def __init__(self, thumbnails: np.ndarray, index: Index, class_sizes: np.ndarray) -> None:
        self.thumbnails, self.index = thumbnails, index
        self.ranks = (class_sizes // 2).clip(2, LOOK_ALIKE_RANK)
        self.groups = np.arange(len(thumbnails))
        self.look_alike = np.full(len(thumbnails), np.nan)  # measured only where a pair is close
        self.measured: list[tuple[np.ndarray, ...]] = []

    def measure(
        self, first: np.ndarray, second: np.ndarray, *, mirrored: bool = False
    ) -> np.ndarray:
        """Join the pairs that are copies, and return the first rows of those that aren't."""
        parted = self.groups[first] != self.groups[second]
        first, second = first[parted], second[parted]
        apart = distances(self.thumbnails, first, second, mirrored=mirrored)
        close = apart < MAX_DISTANCE
        for rows in (first, second):
            self._measure_look_alikes(np.unique(rows[close & np.isnan(self.look_alike[rows])]))
            close &= apart + NOISE < LOOK_ALIKE_RATIO * self.look_alike[rows]
        self.measured.append((first, second, apart, close))
        self.groups = joined(self.groups, first[close], second[close])
        return first[~close]

    def isolated_groups(self) -> np.ndarray:
        """The groups, without the pairs that an outsider is nearly as close to."""
        first, second, apart, close = map(np.concatenate, zip(*self.measured, strict=True))
        outsider, parted = np.ones(len(self.groups)), self.groups[first] != self.groups[second]
        for rows in (first, second):
            np.minimum.at(outsider, rows[parted], apart[parted])
        # The outsiders of a long burst of a distinctive scene are just frames that were missed.
        sizes = np.bincount(self.groups)
        bordering = np.bincount(self.groups, outsider < MAX_DISTANCE)
        burst = ((sizes >= BURST) & (bordering < BORDERING * sizes))[self.groups]
        outsider[burst & (self.look_alike > DISTINCTIVE)] = 1
        close &= apart + NOISE < OUTSIDER_RATIO * np.minimum(outsider[first], outsider[second])
        return joined(np.arange(len(self.groups)), first[close], second[close])

    def _measure_look_alikes(self, wanted: np.ndarray) -> None:
        for start in range(0, len(wanted), IMAGES_A_PASS):
            rows = wanted[start : start + IMAGES_A_PASS]
            near, _ = self.index.search(
                self.index.points[rows], LOOK_ALIKE_RANK + LOOK_ALIKES, rows
            )
            others = np.take_along_axis(near, self.ranks[rows, None] + np.arange(LOOK_ALIKES), 1)
            apart = distances(self.thumbnails, rows.repeat(LOOK_ALIKES), others.ravel())
            self.look_alike[rows] = apart.reshape(-1, LOOK_ALIKES).min(axis=1)
