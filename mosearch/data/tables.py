"""Tables that give each image a label, and perhaps a group and a split."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from mosearch.data.collection import TRAIN, Photo, counted, some
from mosearch.data.columns import BLANKS, find_group, find_parts
from mosearch.data.labels import ONE_LABEL, NoLabels, find_labels
from mosearch.data.lookup import Finder
from mosearch.data.names import data_option, part_in
from mosearch.data.rows import Table, open_table
from mosearch.errors import InputError


@dataclass(frozen=True)
class Labelled:
    photos: list[Photo]
    headings: set[str]  # of the columns of labels
    notes: list[str]


def label_table(path: Path, known: Collection[str]) -> tuple[list[Photo], list[str]]:
    """The photos of the table given as the source, with paths from its folder; and notes."""
    table = open_table(path.name, Finder(path.parent))
    if not any(table.sample()):
        raise InputError(
            f"none of the images in {path}, such as {table.images.cells[0]}, is in or below its "
            "folder: put the table beside the images' folder, or write their full paths"
        )
    labelled = label_rows(table, None, known)
    return labelled.photos, labelled.notes


def label_rows(table: Table, part: int | None, known: Collection[str]) -> Labelled:
    """`part` is the split of rows for which the table names none; None goes by their folders."""
    path, columns = table.path, table.others
    split_column, parts = find_parts(path, columns) or (None, None)
    columns = [column for column in columns if column is not split_column]
    group = find_group(columns)
    columns = [column for column in columns if column is not group]
    used, labels = find_labels(path, columns, table.lines, known)
    rows = [row for row, label in enumerate(labels) if label]
    if not rows:
        raise NoLabels(f"{path} has no labels: give each image a class")
    if blank := [table.lines[row] for row in rows if not table.images.cells[row]]:
        raise InputError(f"line {blank[0]} of {path} names no image: fill it in, or remove it")

    cells = [table.images.cells[row] for row in rows]
    sought = [parts[row] if parts else table.part or TRAIN for row in rows]
    files = table.finder.locate(table.name, cells, sought, [labels[row] for row in rows])
    # A file that isn't there is named later, with those that can't be decoded.
    folder = posixpath.dirname(table.name)
    paths = [file or posixpath.join(folder, cell) for file, cell in zip(files, cells, strict=True)]
    roles = [f"labels from {some([column.title for column in used], 3)}"]
    if parts is None and part is None:
        sought = [part_in(each) or TRAIN for each in paths]
        if TRAIN not in sought:
            sought = [TRAIN] * len(rows)
        roles += ["splits from the images' folders"] * any(sought)
    elif parts is None:
        sought = [part or TRAIN] * len(rows)

    photos: dict[tuple[str, int], Photo] = {}
    first: dict[str, int] = {}
    for row, file, its_part in zip(rows, paths, sought, strict=True):
        if labels[earlier := first.setdefault(file, row)] != labels[row]:
            raise InputError(
                f"lines {table.lines[earlier]} and {table.lines[row]} of {path} give {file} "
                f"several labels ({labels[earlier]}, {labels[row]}), and {ONE_LABEL}: keep one"
            )
        its_group = group.cells[row] if group and group.cells[row] not in BLANKS else ""
        photos.setdefault((file, its_part), Photo(file, its_part, labels[row], its_group))

    roles += [
        f"{role} from {c.title}" for role, c in (("groups", group), ("splits", split_column)) if c
    ]
    if unused := [column.title for column in columns if column not in used and column.values]:
        roles.append(f"unused: {some(unused)}")
    notes = [f"Read {table.name}: {'; '.join(roles)}"]
    for count, what in (
        (len(labels) - len(rows), "unlabelled"),
        (len(rows) - len(photos), "repeated"),
    ):
        notes += [f"Left out {counted(count, f'{what} row')} of {table.name}"] * bool(count)
    return Labelled(list(photos.values()), {column.key for column in used}, notes)


def label_tables(tables: Sequence[Table], known: Collection[str]) -> Labelled | None:
    """The tables found in a folder, as one; None if none has labels."""
    if any(table.part == TRAIN for table in tables):  # then all.csv only repeats them
        tables = [table for table in tables if table.part is not None]
    results: list[tuple[Table, Labelled]] = []
    for table in sorted(tables, key=lambda table: table.part or TRAIN):
        # Kaggle's test.csv has the columns of train.csv, all but the label.
        expected = results[0][1].headings - {""} if results and table.part else set()
        if expected and expected.isdisjoint(column.key for column in table.others):
            continue
        classes = {photo.label for photo in results[0][1].photos} if results else known
        part = table.part if len(tables) > 1 else None
        try:
            results.append((table, label_rows(table, part, classes)))
        except NoLabels:
            continue
    owners: dict[tuple[str, int], Table] = {}
    for table, labelled in results:
        for photo in labelled.photos:
            if (other := owners.setdefault((photo.path, photo.part), table)) is not table:
                raise InputError(
                    f"{other.name} and {table.name} both label {photo.path}: choose one, with "
                    f"{data_option(other.path)} or {data_option(table.path)}"
                )
    photos = [photo for _, labelled in results for photo in labelled.photos]
    notes = [note for _, labelled in results for note in labelled.notes]
    return Labelled(photos, results[0][1].headings, notes) if results else None
