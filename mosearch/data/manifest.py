"""A record of which images were in which split, by content."""

import io
from dataclasses import dataclass, fields
from zipfile import BadZipFile

import numpy as np

from mosearch.data.descriptors import Descriptor
from mosearch.data.neighbours import Index
from mosearch.errors import InputError

LEFT_OUT, NEW = 3, -1  # beside TRAIN, VALIDATION and TEST
CLEAR_RATIO = 0.25  # a clear match's distance over the next best's
CLEAR_MATCHES = 5
MIN_COSINE = 0.7


@dataclass(frozen=True, eq=False)
class Manifest:
    """The first entries are the train, validation and test splits, in order and of `sizes`.

    The rest are images that weren't used, and those of the runs that this one started from.
    """

    digests: np.ndarray
    parts: np.ndarray
    labels: np.ndarray  # positions in `classes`
    groups: np.ndarray
    group_names: np.ndarray  # N×2: digests of the pattern's match and the table's group, or 0
    thumbnails: np.ndarray  # one an entry; none for tiny images or a large named set
    classes: np.ndarray
    sizes: np.ndarray

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Manifest":
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
                return cls(*(arrays[field.name] for field in fields(cls)))
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise InputError(
                f"the run's record of its images is damaged ({error}): restore it"
            ) from None

    def identify(
        self, digests: np.ndarray, parts: np.ndarray, thumbnails: np.ndarray
    ) -> np.ndarray:
        """Each image's entry, or NEW. Identical images are paired off in the order of `parts`."""
        by_part, entries_by_part = (np.argsort(p, kind="stable") for p in (parts, self.parts))
        found = pair_off(digests[by_part], self.digests[entries_by_part])
        entries = np.full(len(digests), NEW)
        entries[by_part] = np.where(found == NEW, NEW, entries_by_part[found])
        new = np.flatnonzero(entries == NEW)
        absent = np.setdiff1d(np.arange(len(self.thumbnails)), entries)
        if min(len(new), len(absent), len(thumbnails)) >= CLEAR_MATCHES:
            found = _converted(thumbnails[new], self.thumbnails[absent])
            entries[new] = np.where(found == NEW, NEW, absent[found])
        return entries


def pair_off(wanted: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """For the n-th occurrence of a value in `wanted`, its n-th position in `offered`, or NEW."""
    want, offer = np.argsort(wanted, kind="stable"), np.argsort(offered, kind="stable")
    values = wanted[want]
    occurrence = np.arange(len(values)) - np.searchsorted(values, values)
    places = np.searchsorted(offered[offer], values) + occurrence
    present = places < np.searchsorted(offered[offer], values, side="right")
    found = np.full(len(wanted), NEW)
    found[want[present]] = offer[places[present]]
    return found


def _converted(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Which old thumbnail each new one is, or NEW, if the set was resized or saved again.

    Among look-alikes one clear match may be chance, but not most of a set's.
    """
    describe = Descriptor(old)
    near, cosines = Index(describe(old)).search(describe(new), 2)
    best_first = np.argsort(-cosines[:, 0], kind="stable")
    rows = best_first[np.unique(near[best_first, 0], return_index=True)[1]]
    rows = rows[cosines[rows, 0] > MIN_COSINE]
    nearest, next_nearest = (1 - cosines[rows].astype(np.float32)).T
    clear = np.count_nonzero(nearest < CLEAR_RATIO * next_nearest)
    found = np.full(len(new), NEW)
    if clear >= max(CLEAR_MATCHES, min(len(new), len(old)) / 2):
        found[rows] = near[rows, 0]
    return found
