"""A network with all that stands between it and a user: scaling, calibration and the decision."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mosearch.learn.batches import Normalise
from mosearch.thresholds import decide

INPUT, OUTPUT, LABEL = "pixels", "probabilities", "label"
TOLERANCE = 1e-3  # in probability, between an exported file and its source

Runner = Callable[[np.ndarray], np.ndarray]  # from pixels to probabilities
FileRunner = Callable[[np.ndarray], list[np.ndarray]]  # from pixels to each of a file's outputs


@dataclass(frozen=True)
class OperatingPoint:
    """An image is flagged when 1 − P(normal) reaches the threshold."""

    normal: int
    threshold: float


class Classifier(nn.Module):
    """From bytes, N×H×W×C, to each class's calibrated probability."""

    def __init__(
        self,
        normalise: Normalise,
        network: nn.Module,
        shape: tuple[int, ...],
        temperature: float = 1.0,
        operating_point: OperatingPoint | None = None,
    ) -> None:
        super().__init__()
        self.normalise, self.network, self.shape = normalise, network, shape
        self.temperature, self.operating_point = temperature, operating_point
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        logits = self.network(self.normalise(pixels))
        return (logits if self.temperature == 1 else logits / self.temperature).softmax(1)

    def labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Each image's class index: the likeliest, or the operating point's decision."""
        if point := self.operating_point:
            return decide(probabilities, point.normal, point.threshold)
        return probabilities.argmax(1)

    @property
    def output_names(self) -> list[str]:
        return [OUTPUT, LABEL] if self.operating_point else [OUTPUT]

    def exportable(self) -> nn.Module:
        """The module that gives a file's outputs."""
        return _Deciding(self, self.operating_point) if self.operating_point else self

    def example(self, count: int) -> Tensor:
        return torch.zeros(
            count, *self.shape, dtype=torch.uint8, device=self.normalise.scale.device
        )


class _Deciding(nn.Module):
    """`Classifier.labels` as a second output, in operators that every runtime has."""

    is_normal: Tensor

    def __init__(self, classifier: Classifier, point: OperatingPoint) -> None:
        super().__init__()
        self.classifier, self.point = classifier, point
        with torch.no_grad():
            is_normal = torch.zeros_like(classifier(classifier.example(1)))
        is_normal[0, point.normal] = 1
        self.register_buffer("is_normal", is_normal)
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        probabilities, normal = self.classifier(pixels), self.point.normal
        passes = (1 - probabilities[:, normal : normal + 1] < self.point.threshold).float()
        # The normal class moves above all the others, or below.
        scores = probabilities + (4 * passes - 2) * self.is_normal
        return probabilities, scores.argmax(1, keepdim=True).reshape(-1)  # OpenCV needs keepdim


def torch_runner(module: Callable[[Tensor], Tensor], device: torch.device | str = "cpu") -> Runner:
    @torch.inference_mode()
    def run(pixels: np.ndarray) -> np.ndarray:
        return module(torch.from_numpy(pixels).to(device)).cpu().numpy()

    return run


def difference(exported: FileRunner, classifier: Classifier) -> float:
    """A file's largest error in probability, on one image and on two; 1 for a wrong decision."""
    source, images, errors = torch_runner(classifier), _probes(classifier.shape), []
    for pixels in np.array_split(images, 3):
        (probabilities, *labels), expected = exported(pixels), source(pixels)
        if probabilities.shape != expected.shape:
            return 1.0
        errors.append(np.abs(probabilities - expected).max())
        errors += [not np.array_equal(x, classifier.labels(probabilities)) for x in labels]
    return float(np.max(errors))


def _probes(shape: tuple[int, ...]) -> np.ndarray:
    """Five random images, from noise to coarse blocks."""
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(5, *shape), dtype=np.uint8)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.stack([image[rows >> n, columns >> n] for n, image in enumerate(noise)])
