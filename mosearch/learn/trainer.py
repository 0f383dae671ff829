"""Trains and scores a space's networks on one device. This is all that a worker needs."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from mosearch.data import Dataset
from mosearch.learn import sharing
from mosearch.learn.batches import Batches, Normalise
from mosearch.learn.loop import Diverged, train
from mosearch.learn.scoring import judged, outputs, recompute_statistics, score
from mosearch.learn.stack import Stack, stack_loss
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
    confusion: list[list[int]] | None = None  # a final task's


class Trainer:
    def __init__(
        self, space: NetworkSpace, data: Dataset, device: torch.device, base: Weights | None = None
    ) -> None:
        self.space, self.data, self.device = space, data, device
        self.normalise = Normalise(data.mean, data.std)
        self.training = Batches(data.train, self.normalise, device)
        self.validation = Batches(data.validation, self.normalise, device)
        self.base = base
        self.stack, self.compiles = 1, False  # the most genomes in a pass; whether it is compiled

    def network(
        self, genome: Genome, seed: int = 0, start: Mapping[str, torch.Tensor] | None = None
    ) -> nn.Module:
        """The compact network on the device: `start` where it fits, and random elsewhere."""
        torch.manual_seed(seed)
        network = self.space.build(genome)
        if start:
            load_matching(network, start)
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
        network = self.space.accelerate(self._prepared(task))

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
            scored = score(network, self.validation, task.images, exact=task.final)
        except Diverged as error:
            return Outcome({}, time.perf_counter() - started, f"diverged: {error}")
        if weights and task.parent and not task.final:
            weights = sharing.handed_back(weights, self.space, task.genome, task.parent)
        confusion = scored.confusion if task.final else None
        return Outcome(scored.metrics, time.perf_counter() - started, None, weights, confusion)

    def groups(self, tasks: Sequence[Task]) -> list[Sequence[Task]]:
        """The tasks of one stage, in runs that can be stacked."""
        alone = not self.space.maskable or any(
            t.final or t.parent or t.recipe.keep_best for t in tasks
        )
        size = 1 if alone else self.stack
        return [tasks[start : start + size] for start in range(0, len(tasks), size)]

    def evaluate_group(
        self, tasks: Sequence[Task], checkpoint: Path | None = None, on_step: OnStep = None
    ) -> list[Outcome]:
        """Evaluate tasks as one stack: in halves if memory runs out, or if one of them diverges."""
        if len(tasks) == 1:
            return [self.evaluate(tasks[0], checkpoint, on_step)]
        if len(tasks) <= self.stack:
            try:
                return self._evaluate_stack(tasks)
            except torch.OutOfMemoryError:
                self.stack = (len(tasks) + 1) // 2
            except Diverged:
                pass
        half = (len(tasks) + 1) // 2
        return self.evaluate_group(tasks[:half]) + self.evaluate_group(tasks[half:])

    def _evaluate_stack(self, tasks: Sequence[Task]) -> list[Outcome]:
        started, first = time.perf_counter(), tasks[0]
        # A compiled stack is kept full, so that its shapes never change and it compiles once.
        members = [*tasks, *[first] * (self.stack - len(tasks) if self.compiles else 0)]
        stack = Stack(self.space, [(t.genome, snapshot(self._prepared(t))) for t in members])
        stack.to(self.device)
        if first.steps:
            mode = "reduce-overhead" if self.device.type == "cuda" else None  # CUDA graphs
            forward = torch.compile(stack, mode=mode) if self.compiles else stack
            loss = stack_loss(forward, self.training, first.recipe, [t.seed for t in members])
            train(stack, self.training, first.recipe, first.steps, first.seed, loss=loss)
        recompute_statistics(stack, self.training, STATISTICS_IMAGES[0])
        scores = outputs(stack, self.validation, first.images).unbind(1)[: len(tasks)]
        metrics = [judged(each, self.validation).metrics for each in scores]
        return [Outcome(each, (time.perf_counter() - started) / len(tasks)) for each in metrics]

    def _prepared(self, task: Task) -> nn.Module:
        network = self.network(task.genome, task.seed, task.start)
        if task.inherits:
            sharing.inherit(network, self.space, task.genome, task.parent or self.base or {})
        return network
