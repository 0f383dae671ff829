"""The images that a page shows: each model's mistakes, and the likeliest wrong labels."""

import base64
import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mosearch.data import Split
from mosearch.data.pictures import as_image
from mosearch.errors import InputError
from mosearch.files import write_atomically
from mosearch.reporting.confusion import Confusion
from mosearch.reporting.outcomes import Outcomes
from mosearch.reporting.text import shared_start
from mosearch.runs import Run

WRONG_A_CELL, RIGHT_A_CELL, EXAMPLES = 60, 6, 600  # the last for a model
SUSPECTS = 50
PICTURES, PICTURE_BYTES = 900, 2_400_000  # for a page, as base 64
SIDES = {250: 192, 450: 160, PICTURES: 128}  # a thumbnail's, by how many there are
LOSSLESS_SIDE = 48  # JPEG would smear so small an image


@dataclass(frozen=True)
class Suspects:
    """Training images, likeliest to be mislabelled first, and the class that each looks like."""

    positions: np.ndarray
    suggested: np.ndarray
    confidence: np.ndarray
    checked: int
    held_out: bool  # whether each was judged by a model that hadn't trained on it


def find_suspects(log_probabilities: np.ndarray, labels: np.ndarray, held_out: bool) -> Suspects:
    """Rank by how far another class is ahead of the given one. Rows are the first images'."""
    rows = np.arange(len(log_probabilities))
    suggested = log_probabilities.argmax(1)
    top = log_probabilities[rows, suggested]
    margins = top - log_probabilities[rows, labels[rows]]
    first = np.argsort(-margins, kind="stable")[:SUSPECTS]
    first = first[margins[first] > 0]
    return Suspects(first, suggested[first], np.exp(top[first]), len(rows), held_out)


@dataclass(frozen=True)
class Gallery:
    """`names` has an entry an image, most wanted first, and `pictures` has the first ones' URIs.

    An example or a suspect is `[image, true class, predicted class, confidence]`. An example may
    add its activation map: the width, and a byte for each cell in base 64.
    """

    names: list[str] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)
    examples: dict[str, list[list[Any]]] = field(default_factory=dict)  # by model
    suspects: list[list[Any]] = field(default_factory=list)
    checked: int = 0
    held_out: bool = False

    def save(self, run: Run) -> None:
        write_atomically(_file(run), json.dumps(asdict(self), separators=(",", ":")).encode())

    @classmethod
    def load(cls, run: Run) -> "Gallery":
        """Empty for a run that has none."""
        path = _file(run)
        try:
            return cls(**json.loads(path.read_bytes())) if path.exists() else cls()
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"can't read {path} ({error}): restore it, or remove it") from None

    def within(self, share: float) -> "Gallery":
        """With only the pictures that fit this share of a page, and only their maps."""
        count = int((np.cumsum([len(p) for p in self.pictures]) <= share * PICTURE_BYTES).sum())
        examples = {
            model: [example if example[0] < count else example[:4] for example in examples]
            for model, examples in self.examples.items()
        }
        return replace(self, pictures=self.pictures[:count], examples=examples)


def _file(run: Run) -> Path:
    return run.picture_file("gallery", "json")


def collect(
    train: Split,
    test: Split,
    classes: int,
    tested: Mapping[int, tuple[Outcomes, np.ndarray | None]],
    recommended: int,
    suspects: Suspects,
    pictures: bool,
) -> Gallery:
    """`tested` has each model's outcomes and, if it has them, a uint8 map for each test image."""
    chosen = {model: _examples(outcomes, classes) for model, (outcomes, _) in tested.items()}
    wanted = sorted(
        (turn * (1 if model == recommended else 4), position)
        for model, turns in chosen.items()
        for position, turn in turns.items()
    )
    images = [(train, position) for position in suspects.positions.tolist()]
    first = len(images)
    numbers = {p: first + n for n, p in enumerate(dict.fromkeys(p for _, p in wanted))}
    images += [(test, position) for position in numbers]

    def example(position: int, outcomes: Outcomes, maps: np.ndarray | None) -> list[Any]:
        assert outcomes.confidence is not None
        entry = [numbers[position], *_answer(position, outcomes.labels, outcomes.predicted)]
        entry.append(round(float(outcomes.confidence[position]), 3))
        if maps is not None:
            entry += [maps.shape[2], base64.b64encode(maps[position].tobytes()).decode()]
        return entry

    doubted = train.labels[suspects.positions], suspects.suggested
    return Gallery(
        _names(images),
        _thumbnails(images[:PICTURES]) if pictures else [],
        {str(m): [example(p, *tested[m]) for p in turns] for m, turns in chosen.items()},
        [[n, *_answer(n, *doubted), round(float(suspects.confidence[n]), 3)] for n in range(first)],
        suspects.checked,
        suspects.held_out,
    ).within(1)


def _answer(index: int, true: np.ndarray, predicted: np.ndarray) -> list[Any]:
    return [int(true[index]), int(predicted[index])]


def _examples(outcomes: Outcomes, classes: int) -> dict[int, int]:
    """Positions, each with its turn: every cell gets an image before any gets a second."""
    assert outcomes.confidence is not None
    right, labels, predicted = outcomes.right, outcomes.labels, outcomes.predicted
    # Confident mistakes first. Right answers go by position, so that models share their pictures.
    order = np.lexsort((np.where(right, 0, -outcomes.confidence), predicted, labels))
    cells = labels[order].astype(int) * classes + predicted[order]
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - cells.searchsorted(cells)
    in_matrix = np.isin(labels, Confusion(outcomes, classes).shown())
    turns = (ranks + 1) * np.where(in_matrix & ~right, 1, 2)
    kept = np.flatnonzero(np.where(right, in_matrix & (ranks < RIGHT_A_CELL), ranks < WRONG_A_CELL))
    kept = kept[np.argsort(turns[kept], kind="stable")][:EXAMPLES]
    return dict(zip(kept.tolist(), turns[kept].tolist(), strict=True))


def _names(images: Sequence[tuple[Split, int]]) -> list[str]:
    """Each file's path from the folder that holds them all; an array's image has its number."""
    paths = [str(split.paths[position]) for split, position in images if len(split.paths)]
    if len(paths) < len(images):
        return [f"image {split.rows[position]}" for split, position in images]
    shared = shared_start(paths)
    return [path[path.rfind(os.sep, 0, shared) + 1 :] for path in paths]


def _thumbnails(images: Sequence[tuple[Split, int]]) -> list[str]:
    side = next(side for most, side in SIDES.items() if len(images) <= most)
    uris = []
    for split, position in images:
        pixels = split.take(np.array([position]))[0]
        uris.append(data_uri(as_image(pixels), side))
    return uris


def data_uri(image: Image.Image, side: int) -> str:
    """The image, shrunk to fit a square, as the source of an `img`."""
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    content, kind = io.BytesIO(), "png" if max(image.size) <= LOSSLESS_SIDE else "jpeg"
    image.save(content, kind, quality=75, optimize=kind == "jpeg")
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
