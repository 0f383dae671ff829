"""Where runs and data meet: reading the images for a new run, and again for a stored one."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mosearch import data as images
from mosearch.config import Settings
from mosearch.data import Dataset, Split, provenance
from mosearch.data.collection import TEST, Collection
from mosearch.data.manifest import Manifest
from mosearch.data.named import NAMES
from mosearch.data.sources import read
from mosearch.errors import InputError
from mosearch.runs import Run

SEEN = "in the run's training or validation split, or a copy or group member of an image there"


class EvaluationImages(NamedTuple):
    split: Split
    left_out: int  # because the run has seen them, or their like
    notes: tuple[str, ...]


def located(source: str) -> str:
    """A name as it is, and a path in full, so that it means the same from another folder."""
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() and source not in NAMES else source


def with_located_files(s: Settings) -> Settings:
    return s.changed(data=located(s.data), weights=[*map(located, s.weights)])


def load(s: Settings, **how: Any) -> tuple[Dataset, Split]:
    """The data and its test split. `how` is passed on to `data.load`."""
    return images.load(
        s.data,
        image_size=s.image_size,
        seed=s.split_seed,
        validation=s.validation,
        group=s.group,
        near_copies=s.near_copies,
        skip_unreadable=s.skip_unreadable,
        max_train=s.max_train,
        **how,
    )


def load_like(run: Run, s: Settings, **how: Any) -> tuple[Dataset, Split]:
    """Any data, in a run's shape and scale."""
    like = run.data
    how |= {"shape": tuple(like["shape"]), "classes": like["classes"]}
    try:
        data, test = load(s, value_range=like["value_range"], **how)
    except InputError:
        data, test = load(s, **how)  # another task may have another scale
        if sorted(data.classes) == sorted(like["classes"]):
            raise
    return replace(data, mean=tuple(like["mean"]), std=tuple(like["std"])), test


def reload(run: Run, source: str | None = None) -> tuple[Dataset, Split]:
    """A run's own data in its own splits, from where it was or from `source`."""
    source, like = located(source or run.settings.data), run.data
    if source == run.settings.data and source not in NAMES and not Path(source).exists():
        raise InputError(f"{run.path}'s data is no longer at {source}: give its place with --data")
    found = _read(run, source, run.settings.skip_unreadable, format=run.format)
    recorded = _redrawn(run, source, found) if run.format == 1 else manifest(run)
    restored = recorded and provenance.restore(source, found, recorded, like["classes"])
    if not restored:
        raise InputError(
            f"the data in {source} has changed since {run.path} began: point --data at the original"
        )
    data, test = restored
    data = replace(
        data,
        mean=tuple(like["mean"]),
        std=tuple(like["std"]),
        notes=tuple(like.get("notes", data.notes)),
        doubts=tuple(like.get("doubts", data.doubts)),
    )
    return data, test


def manifest(run: Run, source: str | None = None) -> Manifest | None:
    """The record of a run's images. Format 1 needs its data, where it was or at `source`."""
    if run.format > 1:
        return Manifest.from_bytes(run.manifest() or b"")
    for place in dict.fromkeys([run.settings.data, source or run.settings.data]):
        with suppress(InputError):
            found = _read(run, place, run.settings.skip_unreadable, format=1)
            if redrawn := _redrawn(run, place, found):
                return redrawn
    return None


def evaluation_images(
    run: Run, source: str | None = None, skip_unreadable: bool = False
) -> EvaluationImages:
    """The run's test split, or the images of `source` that the run hasn't learnt from."""
    s, source = run.settings, source and located(source)
    if not source or source == s.data in NAMES:
        return _own_test(run, None)
    if run.format == 1:  # today's reading of its own data may find other images
        with suppress(InputError):
            return _own_test(run, source)
    found = _read(run, source, skip_unreadable or s.skip_unreadable, prefer_test=True)
    recorded, notes = manifest(run), []
    if not recorded:
        if not (found.parts == TEST).all():
            raise InputError(
                f"{_unknown_images(run)}, so {source} may hold some. Put the original back; or, if "
                "these images are new, give them as a test split, such as DATA/test/CLASS/1.jpg"
            )
        notes.append(f"Took the test split on trust: {_unknown_images(run)}")
    near_copies = s.near_copies and source not in NAMES
    split = provenance.unseen(
        found, run.data["classes"], recorded, s.group, near_copies=near_copies
    )
    if not len(split):
        with suppress(InputError):  # the run may have drawn a test split in this one's place
            return _own_test(run, source)
        raise InputError(f"every image to score in {source} is {SEEN}: give images that are new")
    if left_out := len(found.rows) - len(split):
        notes.append(f"Left out {left_out:,} of {len(found.rows):,} images as {SEEN}")
    return EvaluationImages(split, left_out, (*found.notes, *notes))


def inherited_manifest(run: Run, source: str) -> Manifest:
    """The record that further training on a run's weights must respect."""
    if recorded := manifest(run, source):
        return recorded
    raise InputError(
        f"{_unknown_images(run)}, so new splits might test the model on them: put the original "
        "back, or add --scratch"
    )


def save_groups(run: Run, data: Dataset) -> None:
    if data.sample_groups and run.settings.pictures:
        from mosearch.reporting.groups import groups_sheet  # matplotlib is slow to import

        groups_sheet(data.train.pixels, data.sample_groups, run.picture_file("groups"))


def has_files(source: str) -> bool:
    """Whether the source is image files, not arrays."""
    return source not in NAMES and (Path(source).is_dir() or Path(source).suffix.lower() != ".npz")


def _read(run: Run, source: str, skip_unreadable: bool, **how: Any) -> Collection:
    like = run.data
    return read(
        source,
        shape=tuple(like["shape"]),
        value_range=like["value_range"],
        classes=like["classes"],
        skip_unreadable=skip_unreadable,
        **how,
    )


def _redrawn(run: Run, source: str, found: Collection) -> Manifest | None:
    s = run.settings
    return provenance.redraw_format_1(
        found,
        run.data["classes"],
        run.data["fingerprint"],
        seed=s.split_seed,
        validation=s.validation,
        group=s.group,
        max_train=s.max_train,
        named=source in NAMES,
    )


def _own_test(run: Run, source: str | None) -> EvaluationImages:
    data, test = reload(run, source)
    return EvaluationImages(test, 0, data.doubts)


def _unknown_images(run: Run) -> str:
    return (
        f"{run.path} is of format 1, which doesn't record its training images, and its data is no "
        f"longer at {run.settings.data} as it was"
    )
