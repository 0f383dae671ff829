"""Trains and scores a space's networks on one device. This is all that a worker needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mosearch.budget import clock
from mosearch.budget.plan import STATISTICS_IMAGES, Pace
from mosearch.data import Dataset, Split
from mosearch.learn import supernet
from mosearch.learn.batches import Batches, Normalise
from mosearch.learn.device import wait_for
from mosearch.learn.layers import Memory, memory, trace
from mosearch.learn.loop import Diverged, OnStep, train
from mosearch.learn.scoring import Alarm, Score, outputs, recompute_statistics, score, summarise
from mosearch.learn.stack import Stack, stack_loss
from mosearch.learn.weights import Weights, load_matching, snapshot
from mosearch.objectives import Metrics
from mosearch.recipe import Recipe
from mosearch.space import Genome, NetworkSpace, Preprocessing

TIMED_SECONDS = 0.2  # of steps, for a first idea of the pace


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
    statistics: int = 0  # images behind BN's statistics, if not the usual number
    seconds: float | None = None  # train for this long, whatever steps that makes


@dataclass(frozen=True)
class Outcome:
    metrics: Metrics
    seconds: float
    error: str | None = None
    steps: int = 0
    weights: Weights | None = None  # a final task's own; with a parent, in the parent's shape
    score: Score | None = None  # a final task's
    image_seconds: float = 0.0  # that scoring took


class Trainer:
    """`base` is the supernet's weights. A stack holds up to `stack` genomes."""

    def __init__(
        self,
        space: NetworkSpace,
        data: Dataset,
        device: torch.device,
        base: Weights | None = None,
        alarm: Alarm | None = None,
        stack: int = 1,
        compiles: bool = False,
    ) -> None:
        self.space, self.data, self.device, self.base, self.alarm = space, data, device, base, alarm
        self.stack, self.compiles = stack, compiles
        self.normalise = Normalise(data.mean, data.std)
        self.memory = self._memory(space.largest or space.at_level(1))
        self.training, self.validation = map(self.batches, (data.train, data.validation))

    def preprocessing(self, genome: Genome) -> Preprocessing:
        own = Preprocessing(self.data.shape, self.data.mean, self.data.std)
        return self.space.preprocessing(genome) or own

    def batches(self, split: Split) -> Batches:
        return Batches(split, self.normalise, self.device, self.memory.peak)

    def _memory(self, genome: Genome) -> Memory:
        shape = self.preprocessing(genome).shape
        return memory(trace(self.space.build(genome), shape), shape)

    def pace(self, genome: Genome, flops: float, recipe: Recipe) -> Pace:
        """Time a step and a pass, after a first of each has compiled their kernels."""
        network, times = self.space.accelerate(self.network(genome)), []
        count = min(recipe.batch, len(self.validation))

        def mark(*_: int) -> None:
            wait_for(self.device)
            times.append(clock.now())

        slow = replace(recipe, rate=1e-6)
        train(network, self.training, slow, 2, 0, on_step=mark)
        if times[1] - times[0] < TIMED_SECONDS / 3:
            train(network, self.training, slow, 4, 0, on_step=mark)
        step = min(later - earlier for earlier, later in pairwise(times))
        for _ in range(2):
            list(outputs(network, self.validation, count))
            mark()
        return Pace(flops, max(step, 1e-6), max(times[-1] - times[-2], 1e-6) / count)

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
        **how: Any,
    ) -> tuple[Weights, int]:
        """Train the largest network, alone or as a supernet: its weights, and the steps taken."""
        assert self.space.largest is not None
        network = self.space.accelerate(self.network(self.space.largest, seed, start))
        loss = supernet.sandwich_loss(network, self.space, recipe, seed) if shared else None
        steps = train(network, self.training, recipe, steps, seed, loss=loss, **how)
        return snapshot(network), steps

    def evaluate(
        self, task: Task, checkpoint: Path | None = None, on_step: OnStep = None
    ) -> Outcome:
        started, steps = clock.now(), task.steps
        network = self.space.accelerate(self._prepared(task))

        def validate() -> float:
            return score(network, self.validation, task.images).metrics["acc"]

        try:
            if steps:
                steps = train(
                    network,
                    self.training,
                    task.recipe,
                    steps,
                    task.seed,
                    seconds=task.seconds,
                    checkpoint=checkpoint,
                    validate=validate if task.recipe.keep_best else None,
                    on_step=on_step,
                )
            statistics = task.statistics or STATISTICS_IMAGES[task.final]
            recompute_statistics(network, self.training, statistics)
            weights = snapshot(network) if task.final or task.parent else None
            if task.final:
                network = self.network(task.genome, start=weights)
            trained = clock.now()
            found = score(network, self.validation, task.images, exact=task.final, alarm=self.alarm)
        except Diverged as error:
            return Outcome({}, clock.now() - started, f"diverged: {error}", steps)
        if weights and task.parent and not task.final:
            weights = supernet.merged(weights, self.space, task.genome, task.parent)
        ended, kept = clock.now(), found if task.final else None
        image = (ended - trained) / task.images
        return Outcome(found.metrics, ended - started, None, steps, weights, kept, image)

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
        started, first = clock.now(), tasks[0]
        # A compiled stack is kept full, so that its shapes never change and it compiles once.
        members = [*tasks, *[first] * (self.stack - len(tasks) if self.compiles else 0)]
        stack = Stack(self.space, [(t.genome, snapshot(self._prepared(t))) for t in members])
        stack.to(self.device)
        if first.steps:
            mode = "reduce-overhead" if self.device.type == "cuda" else None  # CUDA graphs
            forward = torch.compile(stack, mode=mode) if self.compiles else stack
            loss = stack_loss(forward, self.training, first.recipe, [t.seed for t in members])
            train(stack, self.training, first.recipe, first.steps, first.seed, loss=loss)
        recompute_statistics(stack, self.training, first.statistics or STATISTICS_IMAGES[0])
        logits = torch.cat(list(outputs(stack, self.validation, first.images))).unbind(1)
        scores = [summarise([each], self.data.validation, self.alarm) for each in logits]
        seconds = (clock.now() - started) / len(tasks)
        return [Outcome(each.metrics, seconds, None, first.steps) for each in scores[: len(tasks)]]

    def _prepared(self, task: Task) -> nn.Module:
        network = self.network(task.genome, task.seed, task.start)
        if task.inherits:
            supernet.inherit(network, self.space, task.genome, task.parent or self.base or {})
        return network
