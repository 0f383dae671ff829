"""Which folders are wrappers, which are splits and which are classes."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mosearch.data import ambiguity
from mosearch.data.collection import PART_NAMES, PART_SPELLINGS, TRAIN, Photo, counted, some
from mosearch.data.names import is_extra, is_filler, is_unlabelled, words
from mosearch.data.tree import Folder


@dataclass
class Layout:
    root: Path
    known: set[str]  # a trained model's classes, and then the training folder's
    photos: list[Photo] = field(default_factory=list)
    unlabelled: dict[int, list[Folder]] = field(default_factory=dict)  # splits with no classes
    ignored: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    has_splits: bool = False

    def is_class(self, folder: Folder) -> bool:
        """Whether it is named after a known class, and isn't a split or wrapper of that name."""
        return folder.name in self.known and len(folder.names & self.known) < 2

    def add(self, folder: Folder, part: int, label: str) -> None:
        self.photos += (Photo(path, part, label) for path in folder.images)

    def set_aside(self, folders: Iterable[Folder], what: str) -> None:
        for folder in folders:
            self.ignored[f"in {folder.path}, which is not a {what}"] += len(folder.images)

    def pass_through(self, folder: Folder) -> None:
        self.ignored["outside any class folder"] += len(folder.loose)


def find_layout(root: Path, top: Folder, known: Collection[str]) -> Layout:
    """Raises InputError if the folders could be read in more than one way."""
    layout = Layout(root, set(known))
    while not (splits := _splits(layout, top)) and (inner := _wrapped(layout, top)):
        top = inner
    if splits:
        _read_splits(layout, top, splits)
    elif all(child.holds_splits() and _flat_splits(child) for child in top) and len(top.names) > 1:
        _read_splits_in_classes(layout, top)
    else:
        _read_classes(layout, top)
    if top.path and layout.photos:
        layout.notes.insert(0, f"Found the data in {top.path}")
    return layout


def _splits(layout: Layout, top: Folder) -> list[Folder]:
    """The folders that are splits: none, if names such as `train` are classes, beside `bus`."""
    named = [child for child in top if child.split]
    others = [child for child in top if not child.split and not is_extra(child.name)]
    if all(map(layout.is_class, named)):
        return []
    pairs = [
        (a, b)
        for a in named[:20]
        for b in named[:20]
        if a.split and b.split and a.split.part < b.split.part
        if a.split.rest == b.split.rest or (_share_classes(a, b) and not others)
    ]
    if any(a.children or b.children for a, b in pairs):
        return named
    trains = any(a.split and a.split.part == TRAIN for a, _ in pairs)
    if trains:  # with images straight inside, they are either unlabelled splits or classes
        paired = {folder for pair in pairs for folder in pair}
        unpaired = [child for child in (*named, *others) if child not in paired]
        bare = all(folder.name.lower() in PART_SPELLINGS for folder in paired)
        if not bare or not unpaired or all(is_filler(child.name) for child in unpaired):
            return named
        if len(unpaired) == 1:
            raise ambiguity.split_or_class(layout.root, top, sorted(paired, key=lambda f: f.path))
        return []
    if not others and all(child.children for child in named):
        wrapper = len(named) == 1 and any(inner.holds_splits() for inner in named[0].below())
        plain = all(child.plain_part is not None for child in named)
        return named if not wrapper and (plain or len(named) == 1) else []
    if not others and len(named) == 1 and named[0].plain_part is not None:
        return named
    for child in named:
        divided = child.plain_part == TRAIN and len(child.children) > 1 and not child.loose
        if divided and not (len(others) > 1 and all(other.children for other in others)):
            raise ambiguity.split_or_class(layout.root, top, [child])
    return []


def _share_classes(first: Folder, second: Folder) -> bool:
    return len(first.names & second.names) > 1


def _flat_splits(folder: Folder) -> bool:
    return all(child.plain_part is not None and not child.children for child in folder)


def _wrapped(layout: Layout, folder: Folder) -> Folder | None:
    """The one folder inside that holds the classes, as unpacking an archive leaves it."""
    inside = list(folder)
    kept = [child for child in inside if not is_extra(child.name) or child.name in layout.known]
    if len(kept) == 1:
        extras = [c for c in inside if c is not kept[0] and not is_unlabelled(c.name)]
        if all(len(extra.images) * 2 <= len(kept[0].images) for extra in extras):
            inside = kept  # but a large `samples` is a class
    if len(inside) != 1 or layout.is_class(inner := inside[0]):
        return None
    branches = any(len(each.children) > 1 for each in inner.below())
    named = any(each.name in layout.known for each in inner.below())
    if not (branches or named or (inner.children and (is_filler(inner.name) or inner.split))):
        return None
    layout.pass_through(folder)
    layout.set_aside((child for child in folder if child is not inner), "class")
    return inner


def _read_splits(layout: Layout, top: Folder, splits: list[Folder]) -> None:
    layout.has_splits = True
    layout.pass_through(top)
    layout.set_aside((child for child in top if child not in splits), "split")
    for part, part_name in enumerate(PART_NAMES):
        named = [folder for folder in splits if folder.split and folder.split.part == part]
        # `train` is the split, rather than `train_augmented`; `train1` and `train2` both are.
        best = max(((f.plainness, bool(f.children)) for f in named), default=None)
        chosen = [folder for folder in named if (folder.plainness, bool(folder.children)) == best]
        if len(chosen) > 1 and not chosen[0].plainness and chosen[0].children:
            raise ambiguity.several_for_split(layout.root, chosen, part_name)
        layout.set_aside((folder for folder in named if folder not in chosen), "split")
        for folder in chosen:
            _read_split(layout, folder, part)
        if part == TRAIN:
            layout.known |= {photo.label for photo in layout.photos}


def _read_split(layout: Layout, split: Folder, part: int) -> None:
    folder = split
    while inner := _wrapped(layout, folder):
        folder = inner
    classes = list(folder)
    if not (folder.names & layout.known) and all(_names_nothing(c, split) for c in classes):
        layout.unlabelled.setdefault(part, []).append(folder)
        return
    ambiguity.check_classes(layout.root, folder, classes, explicit=True)
    layout.pass_through(folder)
    for child in classes:
        layout.add(child, part, child.name)
    if split.name.lower() not in PART_SPELLINGS:
        layout.notes.append(f"Read {folder.path} as the {PART_NAMES[part]} split")


def _names_nothing(folder: Folder, split: Folder) -> bool:
    if folder.plain_part is not None or folder.name in (split.name, "unknown"):
        return True
    return is_filler(folder.name) or is_unlabelled(folder.name)


def _without_strays(layout: Layout, folder: Folder) -> list[Folder]:
    """The class folders, less such as `unlabelled` and `test_images` beside them."""
    doubtful = [child for child in folder if child.name not in layout.known]
    splits = [
        child
        for child in doubtful
        if child.plain_part is not None
        and (len(words(child.name)) > 1 or child.name.lower() in ("val", "validation"))
    ]
    strays = [child for child in doubtful if child in splits or is_unlabelled(child.name)]
    if len(folder.children) - len(strays) < 2:
        if splits:
            raise ambiguity.split_or_class(layout.root, folder, splits)
        return list(folder)
    layout.set_aside(strays, "class")
    return [child for child in folder if child not in strays]


def _read_splits_in_classes(layout: Layout, top: Folder) -> None:
    layout.has_splits = True
    layout.pass_through(top)
    for child in top:
        layout.pass_through(child)
        for split in child:
            layout.add(split, split.plain_part or TRAIN, child.name)
    layout.notes.append("Read the splits from inside each class folder")


def _read_classes(layout: Layout, top: Folder) -> None:
    layout.pass_through(top)
    # Class folders, and beside them `test` with folders of the same names.
    held_out = [
        child for child in top if child.plain_part and child.names & top.names - {child.name}
    ]
    top = Folder(
        top.path, top.name, [], {k: v for k, v in top.children.items() if v not in held_out}
    )
    classes = _without_strays(layout, top)
    if len(classes) == 1 and is_filler(classes[0].name) and classes[0].name not in layout.known:
        layout.unlabelled[TRAIN] = classes
        return
    if not layout.known or not {child.name for child in classes} <= layout.known:
        ambiguity.check_classes(layout.root, top, classes, explicit=False)
    for child in classes:
        layout.add(child, TRAIN, child.name)
    layout.known |= {child.name for child in classes}
    for folder in held_out:
        _read_split(layout, folder, folder.plain_part or TRAIN)
    if odd := [child for child in classes if child.plain_part is not None]:
        images = counted(sum(len(child.images) for child in odd), "image")
        layout.notes.append(
            f"Took {some([f.path for f in odd])} ({images}) for a class, not a split"
        )
