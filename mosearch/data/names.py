"""What the names of folders, files and classes say."""

import os
import re
import shlex
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mosearch.data.collection import PART_SPELLINGS, TEST, TRAIN, VALIDATION

SPLIT_WORDS = PART_SPELLINGS | {
    "trainval": TRAIN,
    "dev": VALIDATION,
    "eval": VALIDATION,
    "evaluation": VALIDATION,
    "validate": VALIDATION,
    "holdout": TEST,
    "tests": TEST,
}
# Words that name no class.
FILLERS = {
    *("image", "images", "img", "imgs", "photos", "pictures", "pics", "files", "jpg", "jpeg"),
    *("png", "data", "dataset", "datasets", "set", "sets", "split", "folder", "dir", "all"),
}
UNLABELLED = {"unlabeled", "unlabelled", "unsorted", "pred", "predict", "prediction", "predictions"}
BESIDE_UNLABELLED = {"single", "seg", "to", "for", "new", "test"}
# Folders that come with a download and hold none of its data.
EXTRAS = {
    *("doc", "docs", "assets", "figures", "figs", "plots", "sample", "samples", "example"),
    *("examples", "demo", "results", "output", "outputs", "screenshots", "notebooks"),
}
GLUED = re.compile(rf"\b({'|'.join(SPLIT_WORDS)})({'|'.join(sorted(FILLERS))})\b")


class SplitName(NamedTuple):
    part: int
    rest: tuple[str, ...]  # the words that say something more: `seg` in `seg_train_images`


def words(name: str) -> list[str]:
    """`Train Data`, `trainData`, `traindata` and `train_data` have the same words."""
    found = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return GLUED.sub(r"\1 \2", " ".join(found)).split()


@lru_cache(maxsize=4096)
def split_name(name: str) -> SplitName | None:
    """The split that a name could stand for. `bullet_train` could, and `contest` couldn't."""
    found = words(name)
    parts = {SPLIT_WORDS[word] for word in found if word in SPLIT_WORDS}
    if not parts or (len(parts) > 1 and TEST in parts):
        return None
    rest = (w for w in found if w not in SPLIT_WORDS and w not in FILLERS and not w.isdigit())
    return SplitName(min(parts), tuple(rest))


def part_in(path: str) -> int | None:
    """The split that the folders of a path name, if any."""
    names = filter(None, map(split_name, reversed(path.split("/")[:-1])))
    return next((name.part for name in names if not name.rest), None)


def is_filler(name: str) -> bool:
    found = [word for word in words(name) if not word.isdigit()]
    return bool(found) and FILLERS.issuperset(found)


def is_unlabelled(name: str) -> bool:
    """`single_prediction` is, and `unsorted_waste` is a class."""
    found = {word for word in words(name) if not word.isdigit()}
    return bool(found & UNLABELLED) and found - UNLABELLED <= FILLERS | BESIDE_UNLABELLED


def is_extra(name: str) -> bool:
    found = set(words(name))
    return is_unlabelled(name) or bool(found & EXTRAS and found <= EXTRAS | FILLERS)


def as_label(name: str) -> str:
    """A name that prints, and is the same whether macOS or another system spelt its accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorted, with 2 before 10 and class2 before class10."""
    ordered = sorted(names)
    if all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in ordered):
        return sorted(ordered, key=float)
    return sorted(ordered, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name))


def data_option(path: Path) -> str:
    """The option to type for reading this path."""
    text = as_label(str(path))
    return f'--data "{text}"' if os.name == "nt" else f"--data {shlex.quote(text)}"
