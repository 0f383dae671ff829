"""Where runs and data meet: reading the images for a new run, and again for a stored one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mosearch import data as images
from mosearch.config import Settings
from mosearch.data import Dataset, Split
from mosearch.data.named import NAMES
from mosearch.errors import InputError
from mosearch.runs import Run


def located(source: str) -> str:
    """A name as it is, and a path in full, so that it means the same from another folder."""
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() and source not in NAMES else source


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


def load_like(run: Run, s: Settings) -> tuple[Dataset, Split]:
    """Any data, in a run's shape and scale."""
    like = run.data
    data, test = load(s, shape=tuple(like["shape"]), classes=like["classes"])
    return replace(data, mean=tuple(like["mean"]), std=tuple(like["std"])), test


def reload(run: Run, source: str | None = None) -> tuple[Dataset, Split]:
    """A run's own data in its own splits, from where it was or from `source`."""
    s = run.settings.changed(data=located(source)) if source else run.settings
    data, test = load_like(run, s)
    if data.fingerprint != run.data["fingerprint"]:
        raise InputError(
            f"the data in {s.data} has changed since {run.path} began: point --data at the original"
        )
    return data, test


def has_files(source: str) -> bool:
    """Whether the source is image files, not arrays."""
    return source not in NAMES and (Path(source).is_dir() or Path(source).suffix.lower() != ".npz")
