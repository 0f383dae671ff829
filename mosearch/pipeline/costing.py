"""A genome's costs: counted ones, latency, and the user's own functions of the network."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version

import torch
from torch import nn

from mosearch.errors import InputError
from mosearch.learn import formats
from mosearch.learn.costs import count_flops, count_params
from mosearch.learn.stopwatch import latency
from mosearch.learn.trainer import Trainer
from mosearch.objectives import Metrics, Objectives
from mosearch.space import Genome

Functions = Mapping[str, Callable[[nn.Module], float]]

QUICK_SECONDS, CAREFUL_SECONDS = 0.03, 0.6  # of timing: for a candidate, and for a finalist


class Costing:
    def __init__(
        self, trainer: Trainer, aim: Objectives, runtime: str, functions: Functions
    ) -> None:
        self.trainer, self.aim, self.runtime = trainer, aim, runtime
        self.functions = {name: functions[name] for name in aim.counted if name in functions}
        self.timed = "latency" in aim.counted
        self.counted = cache(self._counted)

    def _counted(self, genome: Genome) -> Metrics:
        """The costs that come out the same every time."""
        network = self.trainer.network(genome)
        height, width, channels = self.trainer.data.shape
        image = torch.zeros(1, channels, height, width, device=self.trainer.device)
        params = count_params(network)
        return {"flops": count_flops(network, image), "params": params}

    def measured(self, genome: Genome, careful: bool = False) -> Metrics:
        """The costs that may not. Call this only while nothing trains."""
        costs = {}
        for name, function in self.functions.items():
            costs[name] = float(function(self.trainer.network(genome).eval()))
            if not math.isfinite(costs[name]):
                raise InputError(
                    f"the objective {name} returned {costs[name]}: return a finite number"
                )
        if self.timed:
            trainer = self.trainer
            classifier = formats.Classifier(
                trainer.normalise, trainer.network(genome), trainer.data.shape
            )
            if self.runtime == "onnx":
                run = formats.onnx_runner(
                    (formats.to_onnx if careful else formats.sketch_onnx)(classifier)
                )
            else:
                run = formats.torch_runner(classifier, trainer.device)
            costs["latency"] = latency(
                run, trainer.data.shape, CAREFUL_SECONDS if careful else QUICK_SECONDS
            )
        return costs

    def all(self, genome: Genome) -> Metrics:
        return self.counted(genome) | self.measured(genome)

    def cheapest(self) -> tuple[Genome, Metrics]:
        """A genome within the limits, or the nearest that changing single genes finds."""
        space = self.trainer.space
        excess = cache(lambda genome: self.aim.excess(self.all(genome)))
        best = space.starts()[0] if space.starts() else space.at_level(0)
        for gene, size in enumerate(space.sizes):
            if not excess(best):
                break
            changed = (space.repair((*best[:gene], c, *best[gene + 1 :])) for c in range(size))
            best = min([best, *changed], key=excess)
        return best, self.all(best)

    def describe_runtime(self) -> str:
        if self.runtime == "onnx":
            return f"ONNX Runtime {version('onnxruntime')} on the CPU"
        return f"PyTorch {torch.__version__} on {self.trainer.device}"
