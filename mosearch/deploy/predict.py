"""Labelling image files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mosearch.data import find_images
from mosearch.data.pictures import Render, decode, in_parallel, unreadable
from mosearch.deploy.models import Model
from mosearch.errors import InputError

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Prediction:
    """`confidence` is the label's probability. An operating point may choose an unlikely label."""

    path: Path
    label: str
    confidence: float
    probabilities: dict[str, float]


def predictions(
    model: Model, paths: Sequence[Path], skip: Warn | None = None
) -> Iterator[Prediction]:
    """An unreadable file raises InputError; with `skip`, it is named there and left out."""
    files, labelled = find_images(paths), 0
    scale = model.scale_for(files)
    for start in range(0, len(files), model.pass_size):
        images = _read(files[start : start + model.pass_size], model, scale, skip)
        if not images:
            continue
        labelled += len(images)
        chances = model.probabilities(np.stack([pixels for _, pixels in images]))
        labels = model.classifier.labels(chances)
        for (path, _), label, row in zip(images, labels, chances, strict=True):
            named = dict(zip(model.classes, row.tolist(), strict=True))
            yield Prediction(path, model.classes[label], float(row[label]), named)
    if not labelled:
        raise InputError("none of the images can be read: repair or convert them")


def _read(
    files: Sequence[Path], model: Model, scale: Render, skip: Warn | None
) -> list[tuple[Path, np.ndarray]]:
    decoded = in_parallel(lambda i: decode(files[i], model.shape, scale), len(files))
    outcomes = list(zip(files, decoded, strict=True))
    if failures := [f"{path}: {why}" for path, why in outcomes if isinstance(why, str)]:
        if not skip:
            raise unreadable(failures, "Repair or remove them, or add --skip-unreadable.")
        for failure in failures:
            skip(f"Skipped {failure}")
    return [(path, pixels) for path, pixels in outcomes if not isinstance(pixels, str)]
