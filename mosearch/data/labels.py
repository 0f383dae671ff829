"""Each row's one label, from a column of classes or from one-hot columns."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from mosearch.data.collection import some
from mosearch.data.columns import BLANKS, LABEL, Column, as_flag, whole_number
from mosearch.errors import InputError

ONE_LABEL = "mosearch learns one class an image"


class NoLabels(InputError):
    """The table lists images, but gives them no classes."""


def find_labels(
    path: Path, columns: Sequence[Column], lines: Sequence[int], known: Collection[str]
) -> tuple[list[Column], list[str]]:
    """The columns of labels, and each row's label, which is empty if it has none."""
    named = [column for column in columns if LABEL.fullmatch(column.key)]
    headless = not any(column.heading for column in columns)
    filled = [column for column in columns if column.values]
    flags = [column for column in filled if column.flags]
    if len(filled) > 1 and not named and not headless:
        _check_flags(path, filled, lines)
    if len(flags) > 1 and set(named) <= set(flags) and (not headless or flags == filled):
        hot = [[c.title for c in flags if c.flags[row]] for row in range(len(lines))]
        exact = all(len(each) == 1 for each in hot)
        # Beside other columns, flags that leave some rows out may be facts and not classes.
        sure = flags == filled or any(len(each) > 1 for each in hot)
        if exact or (sure and not (named or headless)):
            return flags, _one_hot(path, hot, lines, filled)
    # Row numbers and notes differ on every line.
    options = [c for c in named or filled if c.values and (named or len(c.values) < len(lines))]
    if len(lines) < 4:
        options = options or filled
    if not options:
        raise NoLabels(f"{path} has no labels: name the column of classes label, or add one")
    column = _choose(path, options, known, headless)
    labels = _tidied(path, column.cells)
    _check_single(path, column, labels, lines)
    words_used = {label for label in set(labels) if not _is_number(label)}
    numbered = [c for c in filled if re.fullmatch(r"(label|class|tag)\d", c.key)]
    for other in options if headless else numbered:
        for line, ours, theirs in zip(lines, column.cells, other.cells, strict=True):
            if theirs != ours and theirs not in BLANKS and (numbered or theirs in words_used):
                raise _several(path, line, f"{ours}, {theirs}")
    return [column], labels


def _check_flags(path: Path, columns: Sequence[Column], lines: Sequence[int]) -> None:
    """Name the slip in a table that is one-hot but for a cell here and there."""
    slips = [
        [
            (line, c.title, cell)
            for line, cell in zip(lines, c.cells, strict=True)
            if as_flag(cell) is None
        ]
        for c in columns
        if not c.flags
    ]
    if slips and all(len(each) <= 1 + len(lines) // 50 for each in slips):
        line, title, cell = min(each[0] for each in slips)
        raise InputError(f"line {line} of {path} has {cell} under {title}: write 0 or 1 there")


def _one_hot(
    path: Path, hot: list[list[str]], lines: Sequence[int], columns: Sequence[Column]
) -> list[str]:
    for line, names in zip(lines, hot, strict=True):
        if len(names) > 1:
            titles = some([column.title for column in columns], 12)
            raise _several(path, line, some(names), f"name the one column to learn label: {titles}")
    if hot.count([]) * 10 > len(hot) and any(hot):
        raise InputError(
            f"{hot.count([]):,} lines of {path}, from line {lines[hot.index([])]}, have no 1: if "
            "those images are a class, give it a column; if they are unlabelled, remove them"
        )
    labels = [unicodedata.normalize("NFC", names[0]) if names else "" for names in hot]
    return ["" if label == "Unlabeled" else label for label in labels]  # Roboflow's word


def _choose(path: Path, options: list[Column], known: Collection[str], headless: bool) -> Column:
    if fitting := [column for column in options if column.values <= set(known)]:
        return fitting[0]
    plain = [column for column in options if column.key in ("label", "labels")]
    first = plain[0] if len(plain) == 1 else options[0]
    # `class_id` and `class_name` say the same, and the name is the better label.
    alike = [
        column
        for column in options
        if len(set(zip(first.cells, column.cells, strict=True)))
        == len(set(first.cells))
        == len(set(column.cells))
    ]
    if len(alike) < len(options) and len(plain) != 1 and not headless:
        shown = [f"{c.title} ({some(sorted(c.values), 3)})" for c in options]
        raise InputError(
            f"{path} has several columns that could hold the labels: {some(shown, 12, '; ')}. "
            f"As {ONE_LABEL}, name one of them, and no other, label"
        )
    return min([first, *alike], key=lambda column: all(map(_is_number, column.values)))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+([.,]\d*)?", cell))


def _tidied(path: Path, cells: list[str]) -> list[str]:
    names = {
        cell: unicodedata.normalize("NFC", " ".join(cell.split())) for cell in set(cells) - BLANKS
    }
    numbers = {cell: whole_number(name) for cell, name in names.items()}
    if all(numbers.values()):
        names = numbers
    spellings: dict[str, str] = {}
    for name in sorted(set(names.values())):
        # Single letters are left alone: a and A are two classes of handwriting.
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if len(name) > 1 and (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"{path} has the labels {other} and {name}: spell them alike if they are one "
                "class, and more differently if they are two"
            )
    return [names.get(cell, "") for cell in cells]


def _check_single(path: Path, column: Column, labels: list[str], lines: Sequence[int]) -> None:
    """Refuse lists such as `cat;dog`, but not names such as `hot dog`."""
    distinct = set(labels)
    for label in dict.fromkeys(labels):
        items = [item for item in re.split(r"[\s,;|/+\[\]'\"]+", label) if item]
        listed = re.search(r"[;|]|^\[.*,", label) or column.key.startswith("tag")
        numbers = " " in label and all(item.isdigit() for item in items)
        pieces = {piece.strip() for piece in re.split("[,+/]", label)}
        combined = distinct.issuperset(items) or (len(pieces) > 1 and pieces <= distinct)
        if len(items) > 1 and (listed or numbers or combined):
            raise _several(path, lines[labels.index(label)], label)


def _several(path: Path, line: int, labels: str, advice: str = "") -> InputError:
    return InputError(
        f"line {line} of {path} gives its image several labels ({labels}), and {ONE_LABEL}: keep "
        f"one label each, or {advice or 'make a combination a class, as in cat_dog'}"
    )
