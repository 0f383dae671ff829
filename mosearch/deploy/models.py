"""A run's delivered models, each rebuilt from its card and weights."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mosearch import spaces
from mosearch.data import scale_for
from mosearch.data.pictures import Render
from mosearch.deploy.classifier import Classifier, OperatingPoint, torch_runner
from mosearch.errors import InputError
from mosearch.learn import layers
from mosearch.learn.batches import PASS_BYTES, PIXELS_A_PASS, Normalise
from mosearch.runs import Row, Run
from mosearch.weights import load_weights

IMAGES_A_PASS = 256


@dataclass(frozen=True, eq=False)
class Model:
    run: Run
    row: Row
    card: dict[str, Any]
    classifier: Classifier
    device: torch.device

    @property
    def classes(self) -> list[str]:
        return self.card["classes"]

    @property
    def shape(self) -> tuple[int, int, int]:
        return tuple(self.card["preprocessing"]["shape"])

    @cached_property
    def pass_size(self) -> int:
        """As many images as stay in the cache, and whose activations fit the allowance."""
        network = self.classifier.network
        peak = layers.memory(network.cpu(), self.shape).peak
        network.to(self.device)
        cached = max(8, PIXELS_A_PASS // math.prod(self.shape[:2]))
        return max(1, min(IMAGES_A_PASS, cached, PASS_BYTES // peak))

    def scale_for(self, files: Sequence[Path] | Sequence[str]) -> Render:
        """How to bring these files to the model's scale. Files on another are refused."""
        value_range = self.card["preprocessing"]["value_range"]
        return scale_for(files, value_range, format=self.run.format)

    def passes(self, pixels: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(pixels), self.pass_size):
            yield pixels[start : start + self.pass_size]

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """For at most `pass_size` images."""
        return torch_runner(self.classifier, self.device)(pixels)


def load_models(run: Run, rows: Sequence[Row], device: torch.device) -> list[Model]:
    space = spaces.make(run.spec.space, tuple(run.data["shape"]), len(run.data["classes"]))
    models = []
    for row in rows:
        card, path = run.card(row["id"]), run.weights_file(row["id"])
        network = space.build(space.parse(row["genome"]))
        try:
            network.load_state_dict(load_weights(path))
        except RuntimeError:
            raise InputError(
                f"{path} doesn't hold this model's weights: restore the file"
            ) from None
        pixels, point = card["preprocessing"], card.get("operating_point")
        classifier = Classifier(
            Normalise(pixels["mean"], pixels["std"]),
            network,
            tuple(pixels["shape"]),
            card.get("temperature", 1.0),
            point and OperatingPoint(card["classes"].index(point["normal"]), point["threshold"]),
        )
        models.append(Model(run, row, card, classifier.to(device), device))
    return models
