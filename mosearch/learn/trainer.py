"""Trains and scores a space's networks on one device. This is all that a worker needs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from mosearch.budget import clock
from mosearch.budget.plan import STATISTICS_IMAGES, Pace
from mosearch.data import Dataset, Split
from mosearch.learn import supernet
from mosearch.learn.batches import Batches, Normalise, halved
from mosearch.learn.device import wait_for
from mosearch.learn.freezing import adapt_norms, freeze
from mosearch.learn.layers import Memory, memory
from mosearch.learn.loop import Diverged, OnStep, train
from mosearch.learn.probes import Probes, head_weights
from mosearch.learn.scoring import Alarm, Score, outputs, recompute_statistics, score, summarise
from mosearch.learn.stack import Stack, stack_loss
from mosearch.objectives import Metrics
from mosearch.recipe import Recipe
from mosearch.space import Genome, NetworkSpace, Preprocessing, PretrainedSpace
from mosearch.weights import Weights, load_matching, snapshot

STEP_BYTES = 1200 << 20  # for a training step on the CPU, which keeps a run under 3 GB
HALVED_BYTES = 1 << 30  # of a split of which a copy at half the size is kept
UNNORMED_RATE = 0.1  # for a pretrained network without BN, which large steps would wreck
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
    probe: int = 0  # begin from published weights, with a head fitted to this many images
    blends: bool = False  # and end by blending the head with a new one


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
        self._memory, self._halved = cache(self._traced), cache(halved)
        self.memory = self._memory(space.largest or space.at_level(1))
        self.training, self.validation = (
            Batches(split, self.normalise, device, self.memory.peak)
            for split in (data.train, data.validation)
        )

    def preprocessing(self, genome: Genome) -> Preprocessing:
        own = Preprocessing(self.data.shape, self.data.mean, self.data.std)
        return self.space.preprocessing(genome) or own

    def batches(self, split: Split, genome: Genome | None = None) -> Batches:
        """A split as the data is, or as a genome with its own preprocessing takes it."""
        if not genome or not (own := self.space.preprocessing(genome)):
            return Batches(split, self.normalise, self.device, self.memory.peak)
        peak = self._memory(genome).peak
        if (
            2.4 * own.shape[0] <= self.data.shape[0]
            and len(split) * split.pixels[0].size <= HALVED_BYTES
        ):
            split = self._halved(split)  # for a small network, resizing costs as much as running
        return Batches(split, Normalise(own.mean, own.std), self.device, peak, own.shape[:2])

    def _splits(self, genome: Genome) -> tuple[Batches, Batches]:
        if not self.space.preprocessing(genome):
            return self.training, self.validation
        return self.batches(self.data.train, genome), self.batches(self.data.validation, genome)

    @cached_property
    def probes(self) -> Probes:
        assert isinstance(self.space, PretrainedSpace)
        return Probes(self.space, self.data, self.batches)

    def _traced(self, genome: Genome) -> Memory:
        shape = self.preprocessing(genome).shape
        return memory(self.space.build(genome), shape)

    def pace(self, genome: Genome, flops: float, recipe: Recipe) -> Pace:
        """Time a step and a pass, after a first of each has compiled their kernels."""
        network, times = self.space.accelerate(self.network(genome)), []
        training, validation = self._splits(genome)
        count = min(recipe.batch, len(validation))
        if recipe.frozen is not None:
            freeze(network, recipe.frozen)

        def mark(*_: int) -> None:
            wait_for(self.device)
            times.append(clock.now())

        slow = replace(recipe, rate=1e-6)
        mark()
        for steps in 2, 4:
            with suppress(Diverged):  # which a run's own training will report
                train(network, training, slow, steps, 0, on_step=mark)
            if times[-1] - times[0] > TIMED_SECONDS:
                break
        step = min(later - earlier for earlier, later in pairwise(times))
        for _ in range(2):
            list(outputs(network, validation, count))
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
        started = clock.now()
        try:
            if task.probe:
                outcome = self._from_probe(task, checkpoint, on_step)
            else:
                outcome = self._trained(task, self._prepared(task), checkpoint, on_step)
        except Diverged as error:
            outcome = Outcome({}, 0, f"diverged: {error}", task.steps)
        return replace(outcome, seconds=clock.now() - started)

    def _trained(
        self, task: Task, network: nn.Module, checkpoint: Path | None, on_step: OnStep
    ) -> Outcome:
        network, steps, recipe = self.space.accelerate(network), task.steps, task.recipe
        training, validation = self._splits(task.genome)
        if recipe.frozen is not None:
            recipe = self._for_tuning(task, network, training)

        def validate() -> float:
            return score(network, validation, task.images).metrics["acc"]

        if steps:
            steps = train(
                network,
                training,
                recipe,
                steps,
                task.seed,
                seconds=task.seconds,
                checkpoint=checkpoint,
                validate=validate if recipe.keep_best else None,
                on_step=on_step,
            )
        recompute_statistics(network, training, task.statistics or STATISTICS_IMAGES[task.final])
        if task.blends and steps:
            self.probes.blend(network, task.genome, task.probe, recipe.adjusted)
        weights = snapshot(network) if task.final or task.parent else None
        if task.final:
            network = self.network(task.genome, start=weights)
        begun = clock.now()
        found = score(network, validation, task.images, exact=task.final, alarm=self.alarm)
        image = (clock.now() - begun) / task.images
        if weights and task.parent and not task.final:
            weights = supernet.merged(weights, self.space, task.genome, task.parent)
        return Outcome(found.metrics, 0, None, steps, weights, found if task.final else None, image)

    def _for_tuning(self, task: Task, network: nn.Module, training: Batches) -> Recipe:
        """Ready a pretrained network for training, and give the recipe that suits it."""
        recipe, room = task.recipe, STEP_BYTES // self._memory(task.genome).training
        freeze(network, recipe.frozen or 0)
        if self.device.type == "cpu":
            recipe = replace(recipe, batch=min(recipe.batch, max(2, room)))
        first = np.arange(min(len(training), 2 * recipe.batch))
        adapt_norms(network, training.normalise(training.pixels(first)))
        normed = any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
        return recipe if normed else replace(recipe, rate=recipe.rate * UNNORMED_RATE)

    def _from_probe(self, task: Task, checkpoint: Path | None, on_step: OnStep) -> Outcome:
        """A candidate is its probe. A finalist is fine-tuned from it, if that does better."""
        genome, probes, published = task.genome, self.probes, self.base or {}
        balanced = task.recipe.adjusted
        if task.start and not published:
            network = self.network(genome, task.seed, task.start)
            if "head.linear.weight" not in task.start:
                probe = probes.refit(network, genome, task.probe, balanced)
                load_matching(network, head_weights(probe))
            return self._trained(task, network, checkpoint, on_step)
        probe = probes.fit(genome, published, task.probe, balanced, quick=not task.final)
        validation = self.data.validation
        features = probes.features(genome, published, validation, task.images, not task.final)
        found = summarise([probe(features)], validation, self.alarm)
        if not task.final:
            crossed = summarise([probe.held_out], self.data.train, self.alarm).metrics
            return Outcome({k: round((v + crossed[k]) / 2, 4) for k, v in found.metrics.items()}, 0)
        start = probes.space.pretrained(genome, published) | head_weights(probe)
        network = self.network(genome, task.seed, start)
        untuned = Outcome(found.metrics, 0, None, 0, snapshot(network), found)
        if not task.steps:
            return untuned
        load_matching(network, task.start or head_weights(probe, softened=True))
        with suppress(Diverged):
            tuned = self._trained(task, network, checkpoint, on_step)
            measure = "balanced_likelihood" if balanced else "likelihood"
            if tuned.metrics[measure] >= found.metrics[measure] or not task.blends:
                return tuned
            untuned = replace(untuned, image_seconds=tuned.image_seconds)
        return untuned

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
