"""Choosing a model's int8 version by what it loses on validation data, or refusing them all."""

import math
from dataclasses import dataclass

import numpy as np

from mosearch.data import Dataset, Split
from mosearch.deploy import formats, quantise, stopwatch
from mosearch.deploy.evaluate import chunks, measures, outcomes
from mosearch.deploy.latency import CAREFUL_SECONDS
from mosearch.deploy.models import Model
from mosearch.errors import InputError
from mosearch.runs import Row

LIMIT = 2.0  # points of quality that a file may lose on validation data
AIM = 0.75  # points; a margin, since new data will differ
CALIBRATION_IMAGES, CALIBRATION_PIXELS = (16, 512), 128 * 96 * 96


@dataclass(frozen=True)
class Comparison:
    """A float file and an int8 one, on the same images."""

    scores: dict[str, tuple[float, float]]  # by measure
    expected_loss: float  # points of accuracy, if the float file's probabilities are true
    difference: float  # the largest in any probability

    @property
    def loss(self) -> float:
        return round(max((before - after for before, after in self.scores.values()), default=0), 3)

    def columns(self, prefix: str) -> Row:
        return {
            f"{kind}{prefix}{measure}": score
            for measure, pair in self.scores.items()
            for kind, score in zip(("", "int8_"), pair, strict=True)
        }


def to_int8(model: Model, content: bytes, data: Dataset, test: Split) -> tuple[bytes, Row]:
    """The first version that is within the aim, or else the best; and its figures."""
    count = int(np.clip(CALIBRATION_PIXELS // math.prod(model.shape[:2]), *CALIBRATION_IMAGES))
    images = np.concatenate([pixels for (pixels,) in chunks(data.train, [model], count)])
    best = None
    for version in quantise.versions(content, images):
        compared = _compare(model, content, version.content, data.validation, measures(model))
        # The expected loss is the less noisy, so a version can't pass by lucky mistakes.
        loss = max(compared.loss, compared.expected_loss)
        if not best or loss < best[0]:
            best = loss, version, compared
        if loss <= AIM:
            break
    if not best:
        raise InputError(f"model {model.row['id']} has no layer to quantise: leave out --int8")
    loss, version, compared = best
    if not loss <= LIMIT:
        measure, (before, after) = max(compared.scores.items(), key=lambda s: s[1][0] - s[1][1])
        cause = f"validation {measure} falls from {before:.1f}% to {after:.1f}%"
        if compared.loss <= LIMIT:
            cause = f"answers change enough to cost about {loss:.1f} points"
        raise InputError(
            f"in int8, model {model.row['id']}'s {cause}. The limit is {LIMIT:g} points, so "
            "nothing was written: leave out --int8, or pick another model"
        )
    tested = _compare(model, content, version.content, test, [*measures(model), "acc"])
    files, threads = (content, version.content), model.run.settings.latency_threads
    timed = [(formats.onnx_runner(file, threads), model.shape) for file in files]
    latency, int8_latency = stopwatch.latencies(timed, CAREFUL_SECONDS)
    return version.content, {
        "difference": compared.difference,
        "int8_layers": f"{version.layers} of {version.of}",
        **compared.columns(""),
        **tested.columns("test_"),
        "latency": latency,
        "int8_latency": int8_latency,
    }


def _compare(model: Model, exact: bytes, int8: bytes, split: Split, names: list[str]) -> Comparison:
    runs = formats.onnx_runner(exact), formats.onnx_runner(int8)
    labels, regrets, differences = [], [], []
    for (chunk,) in chunks(split, [model]):
        for pixels in model.passes(chunk):
            before, after = (run(pixels) for run in runs)
            labels.append([model.classifier.labels(before), model.classifier.labels(after)])
            regrets.append(before.max(1) - before[np.arange(len(after)), after.argmax(1)])
            differences.append(np.abs(before - after).max())
    old, new = (outcomes(model, split, each) for each in np.concatenate(labels, 1))
    pairs = {name: (old.score(name), new.score(name)) for name in names}
    return Comparison(
        {name: (a, b) for name, (a, b) in pairs.items() if a is not None and b is not None},
        100 * float(np.concatenate(regrets).mean()),
        float(np.max(differences)),
    )
