"""Latency: measured side by side for finalists, and summed over layers for candidates."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version

import torch

from mosearch.deploy import formats, stopwatch
from mosearch.learn.layers import Layer
from mosearch.machine import cores, processor

QUICK_SECONDS, CAREFUL_SECONDS = 0.04, 0.25  # of timing a network: for an estimate, for a model
# A layer's relative time, in dense multiply-adds: for each depthwise one, each output, each call.
DEPTHWISE, OUTPUT, CALL, START = 4, 4, 15_000, 400_000
FAMILIAR = 4  # a measurement stands for networks within this factor of its own sum


class Timer:
    """Times classifiers in one runtime, with a stated number of threads."""

    def __init__(self, runtime: str, threads: int, device: torch.device) -> None:
        self.runtime, self.threads, self.device = runtime, min(threads, cores()), device
        self._measured: dict[Hashable, dict[float, float]] = {}  # by kind, then by sum of layers

    def __str__(self) -> str:
        runtime = f"PyTorch {torch.__version__} on {self.device}"
        if self.runtime == "onnx":
            runtime = f"ONNX Runtime {version('onnxruntime')} on {processor()}"
        return f"{runtime}, with {self.threads} thread{'s' * (self.threads > 1)}"

    def runner(self, classifier: formats.Classifier) -> stopwatch.Timed:
        if self.runtime == "onnx":
            run = formats.onnx_runner(formats.sketch_onnx(classifier), self.threads)
        else:
            run = formats.torch_runner(classifier.to(self.device), self.device)
        return run, classifier.shape

    def measure(self, runners: Sequence[stopwatch.Timed], seconds: float) -> list[float]:
        with _torch_threads(self.threads):
            return stopwatch.latencies(runners, seconds)

    def estimate(
        self, layers: Sequence[Layer], kind: Hashable, build: Callable[[], formats.Classifier]
    ) -> float:
        """The sum of a network's layers, at the rate measured on the nearest of its kind."""
        total = START + sum(
            layer.products * (DEPTHWISE if layer.depthwise else 1) + layer.outputs * OUTPUT + CALL
            for layer in layers
            if layer.products or not layer.in_place
        )
        known = self._measured.setdefault(kind, {})
        if not any(1 / FAMILIAR < total / other < FAMILIAR for other in known):
            (known[total],) = self.measure([self.runner(build())], QUICK_SECONDS)
        weights = {other: 1 / (1e-9 + math.log(total / other) ** 2) for other in known}
        rate = sum(w * known[other] / other for other, w in weights.items()) / sum(weights.values())
        return float(f"{rate * total:.4g}")


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
