"""A genome's costs: counted ones, latency, and the user's own functions of the network."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version

import torch
from torch import nn

from mosearch.deploy import formats
from mosearch.deploy.stopwatch import latency
from mosearch.errors import InputError
from mosearch.learn.batches import Normalise
from mosearch.learn.costs import count_flops, count_params
from mosearch.learn.device import hardware
from mosearch.learn.trainer import Trainer
from mosearch.machine import processor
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
        flops = count_flops(network, image, self.trainer.space.modules_only)
        return {"flops": flops, "params": params}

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
            costs["latency"] = self._latency(genome, careful)
        return costs

    def _latency(self, genome: Genome, careful: bool) -> float:
        data, device = self.trainer.data, self.trainer.device
        network = self.trainer.network(genome).cpu()
        classifier = formats.Classifier(Normalise(data.mean, data.std), network, data.shape)
        if self.runtime == "onnx":
            export = formats.to_onnx if careful else formats.sketch_onnx
            run = formats.onnx_runner(export(classifier))
        else:
            run = formats.torch_runner(classifier.to(device), device)
        return latency(run, data.shape, CAREFUL_SECONDS if careful else QUICK_SECONDS)

    def all(self, genome: Genome) -> Metrics:
        return self.counted(genome) | self.measured(genome)

    def smallest(self) -> Genome:
        """The space's own idea of its cheapest genome."""
        space = self.trainer.space
        return (space.starts() or [space.at_level(0)])[0]

    def cheapest(self) -> tuple[Genome, Metrics]:
        """A genome within the limits, or the nearest that changing single genes finds."""
        space = self.trainer.space
        excess = cache(lambda genome: self.aim.excess(self.all(genome)))
        best = self.smallest()
        for gene, size in enumerate(space.sizes):
            if not excess(best):
                break
            changed = (space.repair((*best[:gene], c, *best[gene + 1 :])) for c in range(size))
            best = min([best, *changed], key=excess)
        return best, self.all(best)

    def hardware(self) -> str:
        """The device, and what latency is measured in."""
        runtime = f"PyTorch {torch.__version__} on {self.trainer.device}"
        if self.runtime == "onnx":
            runtime = f"ONNX Runtime {version('onnxruntime')} on {processor()}"
        return hardware(self.trainer.device) + (f"; latency in {runtime}" if self.timed else "")
