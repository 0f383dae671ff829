"""Finding the files that a label table names, by path, by name or by id."""

import os
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from mosearch.data.collection import TEST, some
from mosearch.data.listing import SUFFIXES, walk
from mosearch.data.masks import find_masks
from mosearch.data.names import part_in, words
from mosearch.errors import InputError

# A table in a folder of such a name has its images in the folders beside that one.
ANNEXES = {"annotations", "labels", "meta", "metadata", "csv", "csvs", "splits", "lists", "tables"}


def is_file_name(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


class Finder:
    """The images around `root`, as paths from it. It is listed only if a plain path fails."""

    def __init__(self, root: Path, images: Sequence[str] | None = None) -> None:
        self.root, self.images = root, images

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        images = self.images
        if images is None:
            here = Path(os.path.abspath(self.root))
            top = here.parent if ANNEXES.intersection(words(here.name)) else here
            images = walk(top).images
            masks = find_masks(top, images)
            images = [("../" * (top != here)) + path for path in images if path not in masks]
        found = defaultdict(list)
        for path in images:
            found[_stem_key(path)].append(path)
        return found

    def candidates(self, cell: str, folder: str) -> list[str]:
        """The files that a cell could mean, in a table that is in `folder`."""
        cell = posixpath.normpath(cell.replace("\\", "/"))
        if is_file_name(cell):
            for base in (folder, *([posixpath.join(folder, "..")] if "/" in cell else [])):
                path = posixpath.normpath(posixpath.join(base, cell))
                if os.path.isfile(os.path.join(self.root, path)):
                    return [path]
        found = self._by_stem.get(_stem_key(cell), [])
        inside = [path for path in found if path.startswith(folder)]
        # The first way of comparing that finds anything, from the strictest.
        for form in (str, _folded, _unpadded):
            wanted = f"/{form(cell)}"
            for paths in (inside, found):
                ends = (path if is_file_name(cell) else path.rpartition(".")[0] for path in paths)
                if matches := [
                    path
                    for path, end in zip(paths, (f"/{form(end)}" for end in ends), strict=True)
                    if end.endswith(wanted) or wanted.endswith(end.removeprefix("/.."))
                ]:
                    return matches
        return []

    def locate(
        self, table: str, cells: Sequence[str], parts: Sequence[int], labels: Sequence[str]
    ) -> list[str | None]:
        """Each row's file, or None. Names may repeat in `train_images` and `test_images`."""
        folder = table[: table.rfind("/") + 1]
        options = [self.candidates(cell, folder) for cell in cells]
        hits = Counter(
            (part, _folder(path))
            for paths, part in zip(options, parts, strict=True)
            for path in paths
        )
        chosen: list[str | None] = []
        passed_over: Counter[tuple[int, str]] = Counter()
        for cell, paths, part, label in zip(cells, options, parts, labels, strict=True):

            def rank(path: str, part: int = part, label: str = label) -> tuple[int, ...]:
                its = part_in(path)
                return (
                    its == part,
                    (its == TEST) == (part == TEST),
                    label in path.split("/")[:-1],
                    hits[part, _folder(path)],
                )

            ranked = sorted(paths, key=rank, reverse=True) if len(paths) > 1 else paths
            if len(ranked) > 1 and rank(ranked[0]) == rank(ranked[1]):
                raise InputError(
                    f"{cell} in {self.root / table} could be {some(ranked, 5, ' or ')}: write each "
                    "image's folder and suffix in the table, or move the other images away"
                )
            passed_over.update((part, _folder(path)) for path in ranked[1:])
            chosen.append(ranked[0] if ranked else None)
        # A missing image's namesake, in a folder that the other rows didn't mean, is not it.
        wrong = {key for key, count in passed_over.items() if count > 0.9 * (hits[key] - 1)}
        return [
            None if path and len(paths) == 1 and _mistaken(path, part, label, wrong) else path
            for path, paths, part, label in zip(chosen, options, parts, labels, strict=True)
        ]


def _mistaken(path: str, part: int, label: str, wrong: set[tuple[int, str]]) -> bool:
    return (part, _folder(path)) in wrong and label not in path.split("/")[:-1]


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _unpadded(path: str) -> str:
    """A spreadsheet turns the id 0042 into 42, and pandas into 42.0."""
    folder, slash, name = _folded(path).rpartition("/")
    name = name.removesuffix(".0")
    return folder + slash + ((name.lstrip("0") or "0") if name.isdigit() else name)


def _stem_key(path: str) -> str:
    name = path.rpartition("/")[2]
    return _unpadded(name.rpartition(".")[0] if is_file_name(name) else name)
