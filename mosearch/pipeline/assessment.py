"""A finalist's last steps: calibrated and given its threshold on validation data, then tested."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from mosearch import thresholds
from mosearch.calibration import fit_temperature
from mosearch.data import Split
from mosearch.learn.activation_maps import ActivationMaps
from mosearch.learn.batches import Batches
from mosearch.learn.scoring import Alarm, outputs
from mosearch.reporting.outcomes import Outcomes

HELD_LOGITS, FEWEST_HELD = 2_000_000, 500  # numbers at once; but at least so many images


def held_images(classes: int) -> int:
    return max(FEWEST_HELD, HELD_LOGITS // classes)


class Assessment:
    """Made from validation logits, a pass at a time. With an alarm, answers use the threshold."""

    def __init__(self, passes: Iterable[Tensor], validation: Split, alarm: Alarm | None) -> None:
        stream, held, labels = iter(passes), [], validation.labels
        for logits in stream:
            held.append(logits.cpu())
            if sum(map(len, held)) >= held_images(logits.shape[1]):
                break
        first = torch.cat(held)[: held_images(held[0].shape[1])].numpy()
        self.temperature = fit_temperature(first, labels[: len(first)])
        self.normal, self.threshold = alarm[0] if alarm else None, 0.0
        leaders = np.concatenate([self._leaders(logits) for logits in chain(held, stream)])
        if alarm:
            scores, abnormal = leaders[:, 2], labels != self.normal
            self.threshold = thresholds.threshold(scores, abnormal, alarm[1], validation.groups)
        self.outcomes = {"validation": self._outcomes(leaders, validation)}
        self.maps: np.ndarray | None = None  # one for each test image
        self._tested: list[np.ndarray] = []
        self._mapper: ActivationMaps | None = None

    def test(self, network: nn.Module, batches: Batches, maps: bool) -> None:
        """Take the next part of the test split."""
        if maps and not self._mapper:
            self._mapper = ActivationMaps(network, next(batches.plain(1)), self._decide)
        passes = outputs(self._mapper or network, batches, exact=True)
        self._tested += [self._leaders(logits) for logits in passes]

    def finish(self, test: Split) -> None:
        self.outcomes["test"] = self._outcomes(np.concatenate(self._tested), test)
        if self._mapper and self._mapper.maps:
            self.maps = torch.cat(self._mapper.maps).numpy()
        self._tested, self._mapper = [], None

    def _leaders(self, logits: Tensor) -> np.ndarray:
        """A row an image: the likeliest abnormal class, its probability, and 1 − P(normal)."""
        probabilities = softmax(logits.cpu().numpy().astype(float) / self.temperature, axis=1)
        abnormal = np.ones(len(logits))
        if self.normal is not None:
            abnormal -= probabilities[:, self.normal]
            probabilities[:, self.normal] = -1
        return np.column_stack([probabilities.argmax(1), probabilities.max(1), abnormal])

    def _labels(self, leaders: np.ndarray) -> np.ndarray:
        flagged = leaders[:, 2] >= self.threshold
        return np.where(flagged, leaders[:, 0], self.normal or 0).astype(np.int64)

    def _decide(self, logits: Tensor) -> Tensor:
        if self.normal is None:
            return logits.argmax(1)
        return torch.from_numpy(self._labels(self._leaders(logits))).to(logits.device)

    def _outcomes(self, leaders: np.ndarray, split: Split) -> Outcomes:
        predicted, (_, likeliest, abnormal) = self._labels(leaders), leaders.astype(np.float32).T
        confidence = np.where(predicted == self.normal, 1 - abnormal, likeliest)
        scores = None if self.normal is None else abnormal
        return Outcomes(split.labels, predicted, split.groups, self.normal, confidence, scores)
