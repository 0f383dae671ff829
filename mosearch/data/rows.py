"""A label table's header, rows and column of images."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mosearch.data.collection import spread
from mosearch.data.columns import IMAGE, Column, is_heading, key
from mosearch.data.labels import ONE_LABEL
from mosearch.data.lookup import Finder, is_file_name
from mosearch.data.names import part_in, split_name
from mosearch.delimited import Line, read_lines
from mosearch.errors import InputError

SAMPLE = 50


@dataclass(frozen=True)
class Table:
    """A table's rows, of which one column names images."""

    name: str  # its path from the finder's root
    finder: Finder
    lines: list[int]
    images: Column
    others: list[Column]

    @property
    def path(self) -> Path:
        return self.finder.root / self.name

    @property
    def part(self) -> int | None:
        """The split that the table's name or folder stands for."""
        named = split_name(self.path.stem)
        return named.part if named else part_in(self.name)

    def sample(self) -> list[list[str]]:
        """For some rows, the files that each could mean."""
        folder = self.name[: self.name.rfind("/") + 1]
        rows = spread(len(self.lines), SAMPLE)
        return [self.finder.candidates(self.images.cells[row], folder) for row in rows]


def open_table(name: str, finder: Finder) -> Table:
    """Raises InputError unless the file is a table with a column of images."""
    path, folder = finder.root / name, name[: name.rfind("/") + 1]
    lines, _ = read_lines(path)

    def is_image(cell: str) -> bool:
        return is_file_name(cell) or bool(cell and finder.candidates(cell, folder))

    if len(lines) < 2 and not any(is_file_name(cell) for line in lines for cell in line.cells):
        raise InputError(f"{path} has no rows: add a line for each image, as photos/1.jpg,cat")
    header, body = _header(lines, is_image)
    index = _image_column(header, body, is_image)
    if index is None:
        raise InputError(
            f"no column of {path} names the images in or below its folder: give it a header "
            "such as image,label and then lines such as photos/1.jpg,cat"
        )

    # Titles, comments and footnotes name no image, and have nothing in the other columns.
    def is_data(line: Line) -> bool:
        cell = _cell(line, index)
        if line.cells[0].startswith("#"):
            return bool(finder.candidates(cell, folder))
        return sum(map(bool, line.cells)) > 1 or is_image(cell)

    body = [line for line in body if is_data(line)]
    if not body:
        raise InputError(f"{path} has only comments: add lines such as photos/1.jpg,cat")
    width = len(header) or max(len(line.cells) for line in body)
    for line in body:
        if any(line.cells[width:]):
            raise InputError(
                f"line {line.number} of {path} has {len(line.cells)} cells for {width} columns: "
                f"quote any cell that holds the delimiter, and as {ONE_LABEL}, don't give "
                "an image several labels"
            )
    columns = [
        Column(header[n] if header else "", n + 1, [_cell(line, n) for line in body])
        for n in range(width)
    ]
    images = columns.pop(index)
    others = [column for column in columns if not _is_image_list(column)]
    return Table(name, finder, [line.number for line in body], images, others)


def _cell(line: Line, index: int) -> str:
    return line.cells[index] if index < len(line.cells) else ""


def _is_image_list(column: Column) -> bool:
    return is_file_name(column.cells[0]) and is_file_name(column.cells[-1])


def _header(lines: list[Line], is_image: Callable[[str], bool]) -> tuple[list[str], list[Line]]:
    """The headings, if there are any, and the lines below them."""
    top = lines[:SAMPLE]
    named = (n for n, line in enumerate(top) if any(map(is_file_name, line.cells[:20])))
    found = (n for n, line in enumerate(top) if any(map(is_image, line.cells[:3])))
    with_names = any(is_file_name(cell) for line in lines[-SAMPLE:] for cell in line.cells)
    first = next(named if with_names else found, len(top))
    above = [n for n in range(first) if sum(map(bool, lines[n].cells)) > 1]
    # The line with most known headings; of equals, the nearest to the data.
    scores = {n: sum(map(is_heading, lines[n].cells)) for n in range(min(first + 1, len(top)))}
    if (
        first in scores
        and not with_names
        and any(IMAGE.fullmatch(key(c)) for c in top[first].cells[:1])
    ):
        above.append(first)  # one-hot headings may be numbers, as ids are
    if not above:
        return [], lines[first:] if first < len(top) else lines
    best = max(reversed(above), key=scores.__getitem__)
    header = lines[best].cells
    return header, [line for line in lines[best + 1 :] if line.cells != header]


def _image_column(
    header: list[str], body: list[Line], is_image: Callable[[str], bool]
) -> int | None:
    sample = [body[row] for row in spread(len(body), SAMPLE)]
    width = len(header) or max((len(line.cells) for line in sample), default=0)
    cells = [{_cell(line, n) for line in sample} for n in range(width)]
    headings = [key(heading) for heading in header] or [""] * width
    named = [n for n in range(width) if IMAGE.fullmatch(headings[n])]
    if files := [
        n for n in range(width) if sum(map(is_file_name, cells[n])) * 2 > len(cells[n] - {""})
    ]:
        return min(files, key=lambda n: ("mask" in headings[n], n not in named))
    # Ids. A bare `id` beside `image_id` numbers the rows, as does a column with no heading.
    options = named or [n for n in range(width) if not header or header[n]]
    options = [n for n in options if sum(map(is_image, cells[n])) * 2 > len(sample)]
    return min(options, key=lambda n: headings[n] == "id", default=None)
