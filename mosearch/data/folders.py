"""The labels of a folder's images: from the folders inside it, or from its tables."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mosearch.data import format1
from mosearch.data.ambiguity import IF_CLASSES, found
from mosearch.data.collection import PART_NAMES, TRAIN, Photo, counted, some
from mosearch.data.columns import LABEL
from mosearch.data.layout import Layout, find_layout
from mosearch.data.listing import ARCHIVES, TABLES, WORKBOOKS, Listing, walk
from mosearch.data.lookup import Finder
from mosearch.data.masks import find_masks
from mosearch.data.names import data_option
from mosearch.data.options import Options
from mosearch.data.rows import Table, open_table
from mosearch.data.tables import Labelled, label_rows, label_tables
from mosearch.data.tree import Folder, as_tree
from mosearch.errors import InputError

LAYOUT = "arrange the images as FOLDER/CLASS/image.jpg or FOLDER/train/CLASS/image.jpg"
MOST_TABLES = 20  # more in one folder are annotations, one for each image
LONGEST_ROW = 10_000  # bytes for each image: a larger file is about something else


def label_folder(root: Path, options: Options) -> tuple[list[Photo], list[str]]:
    """The labelled photos, and notes on what was left out."""
    listing = walk(root, skip_runs=options.format != 1)
    if options.format == 1 and (photos := format1.label(listing.images)):
        return photos, []
    masks = find_masks(root, listing.images)
    images = [path for path in listing.images if path not in masks]
    top, finder = as_tree(images), Finder(root, images)
    try:
        layout = find_layout(root, top, options.classes)
    except InputError as error:
        listed = [t for t in _tables(listing, finder) if len(t.lines) * 2 > len(images)]
        if not listed:
            raise
        raise InputError(f"{error}\nOr use the table: {data_option(listed[0].path)}") from None

    if tabled := _from_tables(layout, listing, finder, options.classes):
        photos, notes = tabled.photos, tabled.notes
        unlisted = len(set(images).difference(photo.path for photo in photos))
        ignored = listing.ignored + Counter({"not in a table": unlisted})
    elif any(photo.part == TRAIN for photo in layout.photos) or (
        layout.photos and TRAIN not in layout.unlabelled
    ):
        _label_held_out(layout, listing, finder)
        photos, notes, ignored = layout.photos, layout.notes, listing.ignored + layout.ignored
    else:
        raise _no_labels(root, top, listing)
    if masks:
        notes.append(f"Left out {counted(len(masks), 'mask')}, such as {min(masks)}")
    if listing.runs:
        notes.append(f"Left out mosearch's own output: {some(listing.runs)}")
    if ignored:
        kinds = [f"{count:,} {kind}" for kind, count in ignored.items()]
        notes.append(f"Ignored files: {some(kinds, 8)}")
    return photos, notes


def _table_names(listing: Listing) -> list[str]:
    names = [name for name in listing.others if name.lower().endswith(TABLES)]
    crowds = Counter(map(posixpath.dirname, names))
    names = [name for name in names if crowds[posixpath.dirname(name)] <= MOST_TABLES]
    names = [name for name in names if "submission" not in posixpath.basename(name).lower()]
    return sorted(names, key=lambda name: name.count("/"))[:MOST_TABLES]


def _tables(listing: Listing, finder: Finder) -> list[Table]:
    """The tables that list this folder's images."""
    tables = []
    for name in _table_names(listing):
        with suppress(InputError, OSError):  # a README, or a table of something else
            if (finder.root / name).stat().st_size > 2**20 + LONGEST_ROW * len(listing.images):
                continue
            table = open_table(name, finder)
            if any(column.key == "confidence" for column in table.others):  # a model's guesses
                continue
            if sum(map(bool, sample := table.sample())) * 2 > len(sample):
                tables.append(table)
    return tables


def _from_tables(
    layout: Layout, listing: Listing, finder: Finder, known: Sequence[str]
) -> Labelled | None:
    """The tables' labels, where the folders give none or can't be the classes."""
    classes = {photo.path: photo.label for photo in layout.photos}
    several = len(set(classes.values())) > 1 and TRAIN not in layout.unlabelled
    if several and layout.has_splits:
        return None
    tables = _tables(listing, finder)
    if not several:
        return label_tables(tables, known)
    for table in tables:
        if len(table.lines) * 2 <= len(classes):
            continue
        if len({classes.get(path) for paths in table.sample() for path in paths}) == 1:
            others = Counter(classes.values()).most_common(2)[1][1]
            if others * 20 < len(table.lines):  # a repository, with a few pictures in its docs
                return label_tables([table], known)
        _check_agreement(layout, table, classes)
    return None


def _check_agreement(layout: Layout, table: Table, classes: dict[str, str]) -> None:
    """Refuse if a table's labels cut across the folders, which may then be batches or sites."""
    try:
        labelled = label_rows(table, TRAIN, ())
    except InputError:
        return
    folders: dict[str, Counter[str]] = defaultdict(Counter)
    for photo in labelled.photos:
        folders[photo.label][classes.get(photo.path, "")] += 1
    agreeing = sum(max(counts.values()) for counts in folders.values())
    if agreeing < 0.9 * len(labelled.photos) and any(map(LABEL.fullmatch, labelled.headings)):
        raise InputError(
            f"in {layout.root}, {table.name} gives the labels {some(sorted(folders))}, but the "
            f"folders are {some(sorted(set(classes.values())))}. To use the table, pass "
            f"{data_option(table.path)}. To use the folders, {IF_CLASSES}."
        )
    layout.notes.append(
        f"The classes are the folders; for a table's, pass {data_option(table.path)}"
    )


def _label_held_out(layout: Layout, listing: Listing, finder: Finder) -> None:
    """Label validation and test images that have no class folders, or else set them aside."""
    for part, folders in layout.unlabelled.items():
        images = {path for folder in folders for path in folder.images}
        for table in _tables(listing, finder):
            with suppress(InputError):
                labelled = label_rows(table, part, layout.known) if table.part == part else None
                if labelled and all(
                    photo.path in images and photo.label in layout.known
                    for photo in labelled.photos
                ):
                    layout.photos += labelled.photos
                    layout.notes += labelled.notes
                    images.difference_update(photo.path for photo in labelled.photos)
        if images:
            layout.notes.append(
                f"Set aside {counted(len(images), f'unlabelled {PART_NAMES[part]} image')} in "
                f"{some([folder.path for folder in folders])}"
            )


def _no_labels(root: Path, top: Folder, listing: Listing) -> InputError:
    def having(suffixes: tuple[str, ...]) -> list[str]:
        return [name for name in listing.others if name.lower().endswith(suffixes)]

    if len(top.images) < 10 and (archives := having(ARCHIVES)):
        return InputError(f"{root} holds {some(archives)}, still packed: unpack it, and try again")
    if len(top.images) < 10 and (arrays := having((".npz",))):
        return InputError(f"{root} holds {some(arrays)}: pass {data_option(root / arrays[0])}")
    if not top.images:
        return InputError(f"{root} has no images: {LAYOUT}")
    remedy = f"To label them, {LAYOUT}, or list them in a CSV file with the header image,label"
    if tables := having((".csv", ".tsv")):
        remedy = f"If the labels are in a table, pass {data_option(root / tables[0])}. {remedy}"
    elif workbooks := having(WORKBOOKS):
        remedy = f"If the labels are in {workbooks[0]}, save it there as CSV UTF-8. {remedy}"
    holding = [Folder(f.path, f.name, f.loose) for f in top.below() if f.loose]
    example = max(holding, key=lambda folder: len(folder.loose)).loose[0]
    return InputError(
        f"{root} has no images in class folders, and a name such as {example} is not read as a "
        f"label:{found(holding)}{remedy}."
    )
