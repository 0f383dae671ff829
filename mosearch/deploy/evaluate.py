"""Scoring delivered models on labelled images, as `predict` would label them."""

import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mosearch.data import Split, take_at
from mosearch.deploy.models import Model
from mosearch.files import write_guarded
from mosearch.reporting.outcomes import Outcomes
from mosearch.reporting.tables import write_csv_row
from mosearch.runs import Row

CHUNK_BYTES, CHUNK_IMAGES = 32 << 20, 1024
FAILURES = {"recall": "misses", "specificity": "false_alarms"}


def chunks(
    split: Split, models: Sequence[Model], count: int | None = None
) -> Iterator[list[np.ndarray]]:
    """A split's first `count` images, some at a time, as each of one run's models takes them."""
    stored, count = split.pixels.shape[1:], min(count or len(split), len(split))
    others = list({model.shape for model in models} - {stored})
    size = int(np.clip(CHUNK_BYTES // sum(map(math.prod, [stored, *others])), 1, CHUNK_IMAGES))
    scale = models[0].scale_for(split.paths) if others and len(split.paths) else None
    for start in range(0, count, size):
        positions = np.arange(start, min(start + size, count))
        yield take_at(split, positions, [model.shape for model in models], scale)


def answers(models: Sequence[Model], split: Split) -> list[Outcomes]:
    """Each model's label and confidence for each image; no more, since classes may be many."""
    found: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in models]
    for chunk in chunks(split, models):
        for model, pixels, kept in zip(models, chunk, found, strict=True):
            for chances in map(model.probabilities, model.passes(pixels)):
                labels = model.classifier.labels(chances)
                kept.append((labels, chances[np.arange(len(labels)), labels]))
    return [
        outcomes(model, split, *map(np.concatenate, zip(*kept, strict=True)))
        for model, kept in zip(models, found, strict=True)
    ]


def outcomes(
    model: Model, split: Split, predicted: np.ndarray, confidence: np.ndarray | None = None
) -> Outcomes:
    point = model.classifier.operating_point
    normal = point.normal if point else None
    return Outcomes(split.labels, predicted, split.groups, normal, confidence)


def measures(model: Model) -> list[str]:
    """The run's own measure and, at an operating point, the two that it trades."""
    traded = FAILURES if model.classifier.operating_point else ()
    return list(dict.fromkeys([model.run.objectives.quality, *traded]))


def scores(model: Model, found: Outcomes) -> Row:
    """`evaluate`'s row. A measure that no image counts for is None, with its interval."""
    row = {key: model.row[key] for key in ("id", "flops", "params")} | {"images": len(found)}
    for measure in dict.fromkeys([*measures(model), "acc", "balanced_acc"]):
        score = found.score(measure)
        low, high = (None, None) if score is None else found.interval(measure)
        row |= {measure: score, f"{measure}_low": low, f"{measure}_high": high}
        if measure in FAILURES:
            row[FAILURES[measure]] = found.count(measure)[0]
    return row


def write_answers(
    path: Path, models: Sequence[Model], found: Sequence[Outcomes], split: Split, force: bool
) -> None:
    """A line for each image and model. An image from an array goes by its index."""
    names = list(split.paths) or split.rows.tolist()
    text, order = io.StringIO(), sorted(range(len(split)), key=names.__getitem__)
    write_csv_row(["path", "true", "label", "confidence", "correct", "id"], text)
    for model, each in zip(models, found, strict=True):
        assert each.confidence is not None
        for i in order:
            true, label = model.classes[each.labels[i]], model.classes[each.predicted[i]]
            chance, right = round(float(each.confidence[i]), 6), int(true == label)
            write_csv_row([names[i], true, label, chance, right, model.row["id"]], text)
    write_guarded({path: text.getvalue().encode(errors="surrogateescape")}, force=force)
