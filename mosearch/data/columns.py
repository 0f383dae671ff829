"""What the columns of a label table hold."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mosearch.data.collection import TRAIN, VALIDATION, some
from mosearch.data.names import split_name, words
from mosearch.errors import InputError

# Headings, in lower case and without spaces or punctuation.
IMAGE = re.compile(
    r"(image|img|file|photo|picture)s?(file|id)?(name|path|id|code)?|(file)?path|f?name|id(code)?"
)
LABEL = re.compile(
    r"(true|class|image)?(labels?|class|category|target|diagnosis|dx|species|breed|tags?|y)"
    r"(name|id|idx|index|text)?"
)
GROUP = re.compile(r"(group|patient|subject|person|lesion|specimen|case|study|video|part)(id)?")
SPLIT = re.compile(r"(data|dataset|traintest)?(split|subset|partition)|set")
BLANKS = {"", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NULL", "null"}
FLAGS = {"1": True, "true": True, "0": False, "false": False, "": False}
ONE_LABEL = "mosearch learns one class an image"


class NoLabels(InputError):
    """The table lists images, but gives them no classes."""


@dataclass(frozen=True, eq=False)
class Column:
    heading: str  # empty if the table has no header
    number: int  # from 1
    cells: list[str]

    @property
    def key(self) -> str:
        return key(self.heading)

    @property
    def title(self) -> str:
        return self.heading or f"column {self.number}"

    @cached_property
    def values(self) -> set[str]:
        return set(self.cells) - BLANKS

    @cached_property
    def flags(self) -> list[bool]:
        """The cells as truth values; empty unless they all are."""
        meaning = {cell: FLAGS.get(_whole_number(cell) or cell.lower()) for cell in set(self.cells)}
        return [] if None in meaning.values() else [bool(meaning[cell]) for cell in self.cells]


def key(heading: str) -> str:
    """`Image ID`, `image_id` and `Image ID (text)` are one heading."""
    return "".join(words(re.sub(r"\s[(\[].*", "", heading)))


def is_heading(cell: str) -> bool:
    return any(pattern.fullmatch(key(cell)) for pattern in (IMAGE, LABEL, GROUP, SPLIT))


def find_parts(path: Path, columns: Sequence[Column]) -> tuple[Column, list[int]] | None:
    """The column of splits, if there is one, and each row's split."""
    for column in columns:
        flagged = re.fullmatch("is(.+)", column.key)  # fastai's is_valid
        if flagged and (name := split_name(flagged[1])) and column.flags:
            yes, no = (name.part, TRAIN) if name.part else (TRAIN, VALIDATION)
            if column.heading == "is_valid" or name.part != VALIDATION:
                return column, [yes if flag else no for flag in column.flags]
        values = column.values
        if not values or LABEL.fullmatch(column.key) or (len(values) > 9 and not column.heading):
            continue
        names = {value: split_name(value) for value in sorted(values)[:10]}
        odd = [value for value, name in names.items() if not name]
        if odd and column.key != "set" and SPLIT.fullmatch(column.key):
            raise InputError(
                f"the column {column.title} of {path} has {some(odd)}: write train, validation "
                "or test there, or rename the column to have the splits drawn"
            )
        parts = {value: name.part for value, name in names.items() if name}
        evident = len(columns) > 1 and len(values) < 10 and TRAIN in parts.values()
        if not odd and (evident or SPLIT.fullmatch(column.key)):
            return column, [parts.get(cell, TRAIN) for cell in column.cells]
    return None


def find_group(columns: Sequence[Column]) -> Column | None:
    """The column named `group`, or else the coarsest of those such as `patient_id`."""
    named = [column for column in columns if GROUP.fullmatch(column.key) and column.values]
    return min(named, key=lambda c: (not c.key.startswith("group"), len(c.values)), default=None)


def find_labels(
    path: Path, columns: Sequence[Column], lines: Sequence[int], known: Collection[str]
) -> tuple[list[Column], list[str]]:
    """The columns of labels, and each row's label, which is empty if it has none."""
    named = [column for column in columns if LABEL.fullmatch(column.key)]
    headless = not any(column.heading for column in columns)
    filled = [column for column in columns if column.values]
    flags = [column for column in filled if column.flags]
    if len(flags) > 1 and set(named) <= set(flags) and (not headless or flags == filled):
        hot = [[c.title for c in flags if c.flags[row]] for row in range(len(lines))]
        exact = all(len(each) == 1 for each in hot)
        # A row with no 1 may have it in a column that a slip of the pen keeps from being flags.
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


def _whole_number(cell: str) -> str:
    """`1.0` and `1.00E+00` are `1`, and `01` stays. Empty for anything else, such as `1.000`."""
    text = unicodedata.normalize("NFKC", cell).replace(",", ".")
    if re.fullmatch(r"-?\d(\.\d+)?[eE][-+]\d\d?", text) and float(text).is_integer():
        return str(int(float(text)))
    return match[1] if (match := re.fullmatch(r"(-?\d+)(\.00?)?", text)) else ""


def _tidied(path: Path, cells: list[str]) -> list[str]:
    names = {
        cell: unicodedata.normalize("NFC", " ".join(cell.split())) for cell in set(cells) - BLANKS
    }
    numbers = {cell: _whole_number(name) for cell, name in names.items()}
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
