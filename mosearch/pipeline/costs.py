"""A genome's costs: counted ones, latency, and the user's own functions of the network."""

import math
from collections.abc import Sequence
from functools import cache

import torch

from mosearch.deploy import latency
from mosearch.deploy.formats import Classifier
from mosearch.errors import InputError
from mosearch.learn.batches import Normalise
from mosearch.learn.costs import count_flops, count_params
from mosearch.learn.device import hardware
from mosearch.learn.layers import Layer, trace
from mosearch.learn.trainer import Trainer
from mosearch.objectives import Metrics, Objectives
from mosearch.pipeline.context import Context
from mosearch.pipeline.evolution import refuse_limit
from mosearch.space import Genome


class Costs:
    def __init__(self, trainer: Trainer, objectives: Objectives, context: Context) -> None:
        self.trainer, self.space, self.objectives = trainer, trainer.space, objectives
        self.functions = {n: f for n, f in context.functions.items() if n in objectives.counted}
        self.timed, self.timer = "latency" in objectives.counted, context.timer
        self._profile = cache(self._profiled)
        self._runner = cache(lambda genome: self.timer.runner(self._classifier(genome)))

    @property
    def logged(self) -> bool:
        """Whether some cost may come out otherwise next time, so that a replay needs its record."""
        return self.timed or bool(self.functions)

    def counted(self, genome: Genome) -> Metrics:
        return self._profile(genome)[0]

    def _profiled(self, genome: Genome) -> tuple[Metrics, list[Layer]]:
        network, shape = self.space.build(genome), self.trainer.preprocessing(genome).shape
        layers, params = trace(network, shape) if self.timed else [], count_params(network)
        flops = count_flops(network, torch.zeros(1, shape[2], *shape[:2]), self.space.modules_only)
        return {"flops": flops, "params": params}, layers

    def estimated(self, genome: Genome) -> Metrics:
        """A candidate's other costs."""
        if not self.timed:
            return self._own(genome)
        kind, layers = str(self.space.labels(genome)), self._profile(genome)[1]
        time = self.timer.estimate(layers, kind, lambda: self._classifier(genome))
        return self._own(genome) | {"latency": time}

    def measured(self, genomes: Sequence[Genome]) -> list[Metrics]:
        """Finalists' other costs, timed side by side. Call this only while nothing trains."""
        if not self.timed:
            return list(map(self._own, genomes))
        times = self.timer.measure(list(map(self._runner, genomes)), latency.CAREFUL_SECONDS)
        return [self._own(g) | {"latency": t} for g, t in zip(genomes, times, strict=True)]

    def excess(self, genome: Genome) -> float:
        return self.objectives.excess(self.counted(genome) | self.estimated(genome))

    def within_limits(self) -> str:
        """A genome that keeps the limits, found by changing single genes of the cheapest."""
        if not self.objectives.limits:
            return ""
        best, excess = self.space.smallest(), cache(self.excess)
        for gene, size in enumerate(self.space.sizes):
            if not excess(best):
                break
            changed = ((*best[:gene], c, *best[gene + 1 :]) for c in range(size))
            best = min([best, *map(self.space.repair, changed)], key=excess)
        costs = self.counted(best) | self.measured([best])[0]
        for name, limit in self.objectives.limits.items():
            if costs[name] > limit:
                raise refuse_limit(name, limit, costs[name])
        return self.space.format(best)

    def hardware(self) -> str:
        return hardware(self.trainer.device) + f"; latency in {self.timer}" * self.timed

    def _own(self, genome: Genome) -> Metrics:
        costs = {}
        for name, function in self.functions.items():
            costs[name] = float(function(self.trainer.network(genome).eval()))
            if not math.isfinite(costs[name]):
                raise InputError(
                    f"the objective {name} returned {costs[name]}: return a finite number"
                )
        return costs

    def _classifier(self, genome: Genome) -> Classifier:
        images = self.trainer.preprocessing(genome)
        normalise = Normalise(images.mean, images.std)
        return Classifier(normalise, self.space.build(genome), images.shape)
