"""Running finalists on the test split, each at its own input size."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from torch import Tensor, nn

from mosearch.data import Split, scale_for, take_at
from mosearch.learn.batches import Batches, Normalise
from mosearch.learn.layers import memory
from mosearch.learn.scoring import outputs
from mosearch.pipeline.assembly import Job
from mosearch.pipeline.assessment import Assessment, held_images
from mosearch.pipeline.trials import Trials
from mosearch.runs import Trial
from mosearch.weights import intact_weights, load_weights

PART_BYTES = 64 << 20  # of images held at the models' own sizes


class Finalist:
    """A trained network, on its way to being a delivered model."""

    def __init__(self, job: Job, trials: Trials, trial: Trial) -> None:
        self.job, self.trial, self.weights_file = job, trial, trials.weights_file(trial)
        self.genome = job.trainer.space.parse(trial.genome)
        self.preprocessing = job.trainer.preprocessing(self.genome)
        self.shape, validation = self.preprocessing.shape, job.trainer.data.validation
        stored = intact_weights(trials.weights_file(trial, "-logits"))
        passes = [stored["logits"]] if stored else self.logits(validation, len(validation))
        self.assessment = Assessment(passes, validation, job.trainer.alarm)
        self.release()

    @cached_property
    def loaded(self) -> tuple[nn.Module, int]:
        """The network, and the bytes that an image takes at the peak of a pass."""
        network = self.job.trainer.network(self.genome, start=load_weights(self.weights_file))
        peak = memory(network.cpu(), self.shape).peak
        return network.to(self.job.trainer.device), peak

    def release(self) -> None:
        vars(self).pop("loaded", None)

    def batches(self, pixels: np.ndarray) -> Batches:
        rows = np.arange(len(pixels))
        normalise = Normalise(self.preprocessing.mean, self.preprocessing.std)
        trainer = self.job.trainer
        batches = Batches(Split(pixels, rows, rows), normalise, trainer.device, self.loaded[1])
        # Probabilities and gradients take several times the room of the logits.
        batches.pass_size = min(batches.pass_size, held_images(len(trainer.data.classes)))
        return batches

    def logits(self, split: Split, count: int) -> Iterator[Tensor]:
        """Of a split's first images, a pass at a time."""
        for positions in _parts(count, [self.shape, split.pixels.shape[1:]]):
            batches = self.batches(take_at(split, positions, [self.shape])[0])
            yield from outputs(self.loaded[0], batches, exact=True)


def run_test(job: Job, finalists: Sequence[Finalist]) -> None:
    """Models of other sizes than the data's share one reading of the test images."""
    resizing = [finalist for finalist in finalists if finalist.shape != job.trainer.data.shape]
    alone = [[finalist] for finalist in finalists if finalist not in resizing]
    for together in filter(None, [resizing, *alone]):
        _test(job, together)


def _test(job: Job, finalists: Sequence[Finalist]) -> None:
    """On exactly the pixels that `predict` reads, so files are decoded again for other sizes."""
    test, data, maps = job.test, job.trainer.data, job.run.settings.pictures
    shapes = list(dict.fromkeys(finalist.shape for finalist in finalists))
    decoded = len(test.paths) and shapes != [data.shape]
    scale = scale_for(test.paths, data.value_range, job.run.format) if decoded else None
    for positions in _parts(len(test), [*shapes, data.shape]):
        sized = take_at(test, positions, shapes, scale)
        for finalist in finalists:
            batches = finalist.batches(sized[shapes.index(finalist.shape)])
            finalist.assessment.test(finalist.loaded[0], batches, maps)
    for finalist in finalists:
        finalist.assessment.finish(test)
        finalist.release()


def _parts(count: int, shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
    parts = math.ceil(count * sum(map(math.prod, shapes)) / PART_BYTES)
    return np.array_split(np.arange(count), min(count, parts))
