"""Segmentation masks that came with the photos: found by name, and confirmed by content."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from mosearch.data.collection import spread
from mosearch.data.names import FILLERS, SPLIT_WORDS, is_filler, split_name, words
from mosearch.data.pictures import quiet_pillow, with_file

MARK = "masks?|gt|seg|segmentations?|labels?|annotations?|anno|ground[-_ ]?truths?"
MARKED = re.compile(
    rf"(.+?)(?:[-_. ]|(?<=\d))(?:{MARK})(?:[-_ ]?\d+)?|(?:{MARK})(?:[-_. ]|(?=\d))(.+)", re.I
)
PHOTO_MARK = re.compile(r"^(?:img|image)[-_ ]?|[-_. ](?:img|image|rgb|raw|sat)$", re.I)
SURE_FOLDER = re.compile(".*masks|gt|groundtruths?|segmentations?|segmentation(class|object)")
LIKELY_FOLDER = re.compile(rf"(binary|pixel|seg|segmentation|gt)?({MARK})(maps?)?")
LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif")
SAMPLE = 5  # files of a folder that speak for the rest, if they agree
SIDE = 64


class Suspect(NamedTuple):
    path: str
    photo: str | None  # that it would be the mask of
    named: bool  # its name calls it a mask, so that its photo may be black and white too


def find_masks(root: Path, paths: Sequence[str]) -> set[str]:
    masks = set()
    with quiet_pillow():
        for family in _families(paths):
            paired = [suspect for suspect in family if suspect.photo]
            if len(paired) * 2 < len(family):
                family = paired
            votes = {_is_mask(root, paired[row]) for row in spread(len(paired), SAMPLE)}
            if True in votes:
                sure = len(votes) == 1
                masks |= {s.path for s in family if (sure and s.photo) or _is_mask(root, s)}
    return masks


def _families(paths: Sequence[str]) -> Iterator[list[Suspect]]:
    """The files of one folder that may be masks for the same reason."""
    folders: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        folders[folder].append((name.rpartition(".")[0], path))
    yield from _in_mask_folders(folders)
    for files in folders.values():
        marked = {path: m[1] or m[2] for stem, path in files if (m := MARKED.fullmatch(stem))}
        if marked:
            photos = {_key(stem): path for stem, path in files if path not in marked}
            yield [Suspect(path, photos.get(_key(stem)), True) for path, stem in marked.items()]
        by_suffix: dict[str, dict[str, str]] = defaultdict(dict)
        for stem, path in files:
            if path not in marked:
                by_suffix[path[path.rindex(".") :].lower()][stem] = path
        for suffix in sorted(by_suffix.keys() - LOSSY if len(by_suffix) > 1 else ()):
            twins = {k: v for s, each in by_suffix.items() if s != suffix for k, v in each.items()}
            yield [Suspect(p, twins.get(stem), False) for stem, p in by_suffix[suffix].items()]


def _in_mask_folders(folders: dict[str, list[tuple[str, str]]]) -> Iterator[list[Suspect]]:
    def matching(pattern: re.Pattern[str], folder: str) -> bool:
        names = (words(name) for name in folder.split("/"))
        return any(
            pattern.fullmatch("".join(w for w in name if w not in FILLERS and w not in SPLIT_WORDS))
            for name in names
        )

    likely = {f for f in folders if matching(LIKELY_FOLDER, f) or matching(SURE_FOLDER, f)}
    if not likely:
        return
    photos: dict[str, list[str]] = defaultdict(list)
    for folder, files in folders.items():
        for stem, path in files if folder not in likely else ():
            photos[_key(stem)].append(path)
    # Any photo of an `images` folder, by that folder's parent.
    beside = {
        posixpath.dirname(folder): files[0][1]
        for folder, files in folders.items()
        if is_filler(posixpath.basename(folder))
    }
    for folder in sorted(likely):
        family, own, sure = [], set(folder.split("/")), matching(SURE_FOLDER, folder)
        fallback = beside.get(posixpath.dirname(folder)) if sure else None
        for stem, path in folders[folder]:
            mark = MARKED.fullmatch(stem)
            namesakes = photos.get(_key(mark[1] or mark[2] if mark else stem), [])[:100]
            photo = max(namesakes, key=lambda p: len(own & set(p.split("/"))), default=fallback)
            # `masks` beside `images` holds masks; `mask` beside `no_mask` may be a class.
            apart = set(photo.split("/")[:-1]) - own if photo else set()
            named = bool(mark) or all(is_filler(name) or split_name(name) for name in apart)
            family.append(Suspect(path, photo if named or sure else None, named))
        yield family


def _key(stem: str) -> str:
    return PHOTO_MARK.sub("", stem).lower()


def _is_mask(root: Path, suspect: Suspect) -> bool:
    mask = with_file(root / suspect.path, _sampled)
    if isinstance(mask, str):
        return False
    size, values = mask
    two_tone = np.mean((values < 24) | (values > 231)) >= 0.9  # the edges of a JPEG mask ring
    if _flatness(values) < 0.9 and not (two_tone and suspect.named and values.min() < 8):
        return False
    if not suspect.photo:
        return True
    photo = with_file(root / suspect.photo, _sampled)
    if suspect.named or isinstance(photo, str):
        return suspect.named
    photo_size, photo_values = photo
    if sorted(size) != sorted(photo_size) or _flatness(photo_values) >= 0.9:
        return False
    # A black-and-white picture beside its own JPEG copy is no mask.
    return size != photo_size or not values.std() or np.abs(values - photo_values).mean() > 6


def _sampled(image: Image.Image) -> tuple[tuple[int, int], np.ndarray]:
    size = image.size
    small = image.resize((min(size[0], SIDE), min(size[1], SIDE)), Image.Resampling.NEAREST)
    grey = small if small.mode[0] in "IF" else small.convert("RGBA").convert("L")
    return size, np.asarray(grey, np.float64)


def _flatness(values: np.ndarray) -> float:
    """The share of the pixels that have one of the commonest few values."""
    counts = np.sort(np.unique(values, return_counts=True)[1])
    return float(counts[-8:].sum() / values.size)
