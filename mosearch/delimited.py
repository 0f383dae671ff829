"""CSV files as spreadsheets, scripts and people write them."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mosearch.errors import InputError

SAMPLE_LINES = 200


class Line(NamedTuple):
    number: int
    cells: list[str]


def read_lines(path: Path) -> tuple[list[Line], str]:
    """The lines that aren't blank, with their cells stripped; and the delimiter.

    That is a tab, a semicolon, a comma or a bar, whichever gives most lines the same number of
    cells, or else spaces. Titles and the header are lines like any other.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"can't read {path} ({error.strerror}): check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    sample = [line for line in text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES] if line.strip()]
    agreeing = {delimiter: _agreeing(sample, delimiter) for delimiter in "\t;,|"}
    delimiter = max(agreeing, key=agreeing.__getitem__)
    if agreeing[delimiter] * 4 < _agreeing(sample, " "):
        delimiter, text = " ", re.sub(r"(?m) +$", "", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}): check its quotes") from None
    return [line for line in lines if any(line.cells)], delimiter


def _agreeing(lines: list[str], delimiter: str) -> int:
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return 0
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
