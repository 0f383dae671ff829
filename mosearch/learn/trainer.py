"""Trains and scores a space's networks on one device. This is all that a worker needs."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from mosearch.data import Dataset
from mosearch.learn import sharing
from mosearch.learn.batches import Batches, Normalise
from mosearch.learn.loop import Diverged, train
from mosearch.learn.scoring import recompute_statistics, score
from mosearch.learn.weights import Weights, load_matching, snapshot
from mosearch.objectives import Metrics
from mosearch.recipe import Recipe
from mosearch.space import Genome, NetworkSpace

STATISTICS_IMAGES = 256, 1024  # behind BN's statistics: for a proxy score, and for a model

OnStep = Callable[[int], None] | None


@dataclass(frozen=True)
class Task:
    """Train one genome's network for `steps`, and score it on `images` of validation data."""

    genome: Genome
    recipe: Recipe
    steps: int
    images: int
    seed: int
    inherits: bool = False  # from `parent` if there is one, or else from the trainer's base
    parent: Weights | None = field(default=None, repr=False)  # in the largest network's shape
    start: Weights | None = field(default=None, repr=False)  # in its own shape
    final: bool = False  # score it as it will be deployed, and return its weights


@dataclass(frozen=True)
class Outcome:
    metrics: Metrics
    seconds: float
    error: str | None = None
    weights: Weights | None = None  # a final task's own; with a parent, in the parent's shape


class Trainer:
    def __init__(
        self, space: NetworkSpace, data: Dataset, device: torch.device, base: Weights | None = None
    ) -> None:
        self.space, self.data, self.device = space, data, device
        self.normalise = Normalise(data.mean, data.std)
        self.training = Batches(data.train, self.normalise, device)
        self.validation = Batches(data.validation, self.normalise, device)
        self.base = base

    def network(
        self, genome: Genome, seed: int = 0, start: Mapping[str, torch.Tensor] | None = None
    ) -> nn.Module:
        """The compact network on the device: `start` where it fits, and random elsewhere."""
        torch.manual_seed(seed)
        network = self.space.build(genome)
        load_matching(network, start or {})
        return network.to(self.device)

    def train_base(
        self,
        recipe: Recipe,
        steps: int,
        seed: int,
        *,
        shared: bool,
        start: Weights | None = None,
        checkpoint: Path | None = None,
        on_step: OnStep = None,
    ) -> Weights:
        """Train the largest network: alone, or so that its weights serve every genome."""
        assert self.space.largest is not None
        network = self.space.accelerate(self.network(self.space.largest, seed, start))
        loss = sharing.sandwich_loss(network, self.space, recipe, seed) if shared else None
        train(
            network,
            self.training,
            recipe,
            steps,
            seed,
            loss=loss,
            checkpoint=checkpoint,
            on_step=on_step,
        )
        return snapshot(network)

    def evaluate(
        self, task: Task, checkpoint: Path | None = None, on_step: OnStep = None
    ) -> Outcome:
        started = time.perf_counter()
        network = self.space.accelerate(self.network(task.genome, task.seed, task.start))
        if task.inherits:
            sharing.inherit(network, self.space, task.genome, task.parent or self.base or {})

        def judge() -> float:
            return score(network, self.validation, task.images).metrics["acc"]

        try:
            if task.steps:
                train(
                    network,
                    self.training,
                    task.recipe,
                    task.steps,
                    task.seed,
                    checkpoint=checkpoint,
                    judge=judge if task.recipe.keep_best else None,
                    on_step=on_step,
                )
            recompute_statistics(network, self.training, STATISTICS_IMAGES[task.final])
            weights = snapshot(network) if task.final or task.parent else None
            if task.final:
                network = self.network(task.genome, start=weights)
            metrics = score(network, self.validation, task.images, exact=task.final).metrics
        except Diverged as error:
            return Outcome({}, time.perf_counter() - started, f"diverged: {error}")
        if weights and task.parent and not task.final:
            weights = sharing.handed_back(weights, self.space, task.genome, task.parent)
        return Outcome(metrics, time.perf_counter() - started, weights=weights)
