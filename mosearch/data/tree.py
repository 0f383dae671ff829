"""Image paths as a tree of folders."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from mosearch.data.collection import PART_SPELLINGS, TRAIN
from mosearch.data.names import SplitName, as_label, split_name


@dataclass(eq=False)
class Folder:
    """A folder with images somewhere below it."""

    path: str  # from the data folder, with a final slash; empty for that folder itself
    name: str
    loose: list[str] = field(default_factory=list)  # the paths of the images directly inside
    children: dict[str, "Folder"] = field(default_factory=dict)

    def __iter__(self) -> Iterator["Folder"]:
        return iter(self.children.values())

    @cached_property
    def images(self) -> list[str]:
        return [*self.loose, *(path for child in self for path in child.images)]

    @cached_property
    def names(self) -> set[str]:
        return {child.name for child in self}

    @property
    def split(self) -> SplitName | None:
        return split_name(self.name)

    @property
    def plain_part(self) -> int | None:
        """The split that the name stands for, if it says nothing else."""
        return self.split.part if self.split and not self.split.rest else None

    @property
    def plainness(self) -> int:
        return (self.name.lower() in PART_SPELLINGS) + (self.plain_part is not None)

    def below(self) -> Iterator["Folder"]:
        """This folder and all those inside it, each before its own."""
        yield self
        for child in self:
            yield from child.below()

    def holds_splits(self) -> bool:
        parts = {child.plain_part for child in self} - {None}
        return TRAIN in parts and len(parts) > 1


def as_tree(paths: Iterable[str]) -> Folder:
    root = Folder("", "")
    for path in paths:
        folder = root
        for name in path.split("/")[:-1]:
            if name not in folder.children:
                folder.children[name] = Folder(f"{folder.path}{name}/", as_label(name))
            folder = folder.children[name]
        folder.loose.append(path)
    return root
