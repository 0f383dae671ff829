"""A label table's columns, and which hold its groups and splits."""

import re
import unicodedata
from collections.abc import Sequence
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
        meaning = {cell: as_flag(cell) for cell in set(self.cells)}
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


def as_flag(cell: str) -> bool | None:
    return FLAGS.get(cell if cell in FLAGS else whole_number(cell) or cell.lower())


def whole_number(cell: str) -> str:
    """`1.0` and `1.00E+00` are `1`, and `01` stays. Empty for anything else, such as `1.000`."""
    text = unicodedata.normalize("NFKC", cell).replace(",", ".")
    if re.fullmatch(r"-?\d(\.\d+)?[eE][-+]\d\d?", text) and float(text).is_integer():
        return str(int(float(text)))
    return match[1] if (match := re.fullmatch(r"(-?\d+)(\.00?)?", text)) else ""
