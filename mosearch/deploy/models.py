"""Using a run's delivered models: loading, scoring on new data, and predicting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mosearch import data as images
from mosearch import datasets, spaces
from mosearch.data import Split
from mosearch.deploy.formats import Classifier, torch_runner
from mosearch.errors import InputError
from mosearch.learn.batches import Batches, Normalise
from mosearch.learn.device import choose_device
from mosearch.learn.scoring import score
from mosearch.learn.weights import load_weights
from mosearch.reporting.console import Monitor
from mosearch.reporting.statistics import interval
from mosearch.runs import Row, Run

FILES_A_PASS = 256


@dataclass(frozen=True)
class Prediction:
    path: Path
    label: str
    confidence: float
    probabilities: dict[str, float]


class Models:
    """The models of a finished run."""

    def __init__(self, run: Run, monitor: Monitor, device: str = "cpu") -> None:
        self.run, self.settings = run, run.settings
        self.data = run.data
        monitor.announce_code(run.space)
        self.classes: list[str] = self.data["classes"]
        self.shape: tuple[int, int, int] = tuple(self.data["shape"])
        self.space = spaces.make(run.spec.space, self.shape, len(self.classes))
        self.device = choose_device(device)

    def classifier(self, row: Row) -> Classifier:
        network, path = (
            self.space.build(self.space.parse(row["genome"])),
            self.run.weights_file(row["id"]),
        )
        try:
            network.load_state_dict(load_weights(path))
        except RuntimeError:
            raise InputError(
                f"{path} doesn't hold this model's weights: restore the file"
            ) from None
        return Classifier(Normalise(self.data["mean"], self.data["std"]), network, self.shape).to(
            self.device
        )

    def own_data(self, source: str | None = None) -> tuple[images.Dataset, Split]:
        """The run's data in the run's splits, from where it was or from `source`."""
        return datasets.reload(self.run, source)

    def labelled(self, source: str | None, skip_unreadable: bool) -> Split:
        """New labelled images; or, of the run's own data, the test split alone."""
        if source is None or datasets.located(source) == self.settings.data:
            return self.own_data()[1]
        value_range = tuple(self.data["value_range"])
        return images.load_labelled(
            source, self.classes, self.shape, value_range, skip_unreadable=skip_unreadable
        )

    def evaluate(self, row: Row, split: Split) -> Row:
        classifier = self.classifier(row)
        scored = score(
            classifier.network, Batches(split, classifier.normalise, self.device), exact=True
        )
        low, high = interval(scored.confusion)
        return {
            "id": row["id"],
            "flops": row["flops"],
            "params": row["params"],
            "images": len(split),
            "acc": scored.metrics["acc"],
            "acc_low": low,
            "acc_high": high,
            "balanced_acc": scored.metrics["balanced_acc"],
        }

    def predict(self, row: Row, paths: Sequence[Path]) -> Iterator[Prediction]:
        run, files = torch_runner(self.classifier(row), self.device), images.find_images(paths)
        size = int(
            np.clip(FILES_A_PASS * 64**2 // (self.shape[0] * self.shape[1]), 8, FILES_A_PASS)
        )
        for start in range(0, len(files), size):
            some = files[start : start + size]
            for path, chances in zip(some, run(images.read_images(some, self.shape)), strict=True):
                named = dict(zip(self.classes, chances.tolist(), strict=True))
                yield Prediction(path, self.classes[chances.argmax()], float(chances.max()), named)
