"""Evaluating genomes through the run's log, so that nothing is paid for twice."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mosearch.config import Settings
from mosearch.learn.sharing import handed_back
from mosearch.learn.trainer import OnStep, Task
from mosearch.learn.weights import Weights, intact_weights, load_weights, save_weights
from mosearch.objectives import Metrics
from mosearch.pipeline.costing import Costing
from mosearch.pipeline.setup import Recipes
from mosearch.runs import Run, Trial
from mosearch.space import Genome
from mosearch.workers import Pool


class Evaluations:
    def __init__(self, run: Run, settings: Settings, costing: Costing, pool: Pool) -> None:
        self.run, self.settings, self.costing, self.pool = run, settings, costing, pool
        self.space, self.recipes = costing.trainer.space, Recipes.stored(run)
        self._parents: dict[Genome, Trial] = {}
        self._here = Pool()
        self._here.share(costing.trainer)

    def costs(self, genome: Genome, careful: bool = False) -> Metrics:
        """Measured costs go through the log too, so that a replay sees the same values."""
        counted = self.costing.counted(genome)
        if not self.costing.timed and not self.costing.functions:
            return counted
        asked = Trial(self.space.format(genome), "cost", steps=int(careful))
        found = self.run.find(asked)
        if not found:
            found = self.run.log(replace(asked, metrics=self.costing.measured(genome, careful)))
        return counted | found.metrics

    def evaluate(
        self,
        stage: str,
        steps: Mapping[Genome, int],
        images: int,
        start: Weights | None = None,
        on_step: OnStep = None,
        relayed: Weights | None = None,
    ) -> Iterator[Trial]:
        """The trial of each genome at its steps: from the log, or else carried out and logged."""
        genomes, final = list(steps), stage == "final"
        asked = {g: self._asked(stage, g, steps[g], images) for g in genomes}
        trials = {g: found for g in genomes if (found := self._logged(asked[g]))}
        new = [genome for genome in genomes if genome not in trials]
        if self.costing.timed:  # now, while nothing trains
            for genome in new:
                self.costs(genome, final)
        tasks = [self._task(genome, asked[genome], start, relayed) for genome in new]
        checkpoints = [self.checkpoint(stage, genome, steps[genome]) for genome in new]
        # A relay has one task at a time, so a worker would only give it fewer cores.
        outcomes = (self._here if relayed else self.pool).evaluate(tasks, checkpoints, on_step)
        for genome in genomes:
            if genome not in trials:
                outcome = next(outcomes)
                if outcome.weights:
                    save_weights(self.weights_file(asked[genome]), outcome.weights)
                trial = replace(
                    asked[genome],
                    metrics=outcome.metrics | self.costs(genome, final),
                    error=outcome.error,
                    seconds=round(outcome.seconds, 4),
                    confusion=outcome.confusion,
                )
                trials[genome] = self.run.find(trial) or self.run.log(trial)
                self.checkpoint(stage, genome, steps[genome]).unlink(missing_ok=True)
            if stage == "search" and not trials[genome].error:
                self._parents[genome] = trials[genome]
            yield trials[genome]

    def relay(self, steps: Mapping[Genome, int], images: int, on_step: OnStep) -> Iterator[Trial]:
        """Finalists in turn. Each puts its weights back among the shared ones for the next."""
        shared = self.costing.trainer.base
        assert shared
        for genome, count in steps.items():
            (trial,) = self.evaluate("final", {genome: count}, images, None, on_step, shared)
            if not trial.error:
                own = load_weights(self.weights_file(trial))
                shared = handed_back(own, self.space, genome, shared)
            yield trial

    def weights_file(self, trial: Trial) -> Path:
        return self.run.work_file(f"{trial.stage}-{_digest(trial.genome).hex()[:16]}")

    def checkpoint(self, stage: str, genome: Genome, steps: int) -> Path:
        """A finalist keeps its checkpoint when a new budget changes its steps."""
        name = _digest(self.space.format(genome)).hex()[:16]
        return self.run.work_file(f"checkpoint-{stage if stage == 'final' else steps}-{name}")

    def _asked(self, stage: str, genome: Genome, steps: int, images: int) -> Trial:
        text = self.space.format(genome)
        seed = int.from_bytes(_digest(f"{self.settings.seed} {text}")[:4])
        return Trial(text, stage, steps, images, seed)

    def _logged(self, asked: Trial) -> Trial | None:
        if asked.stage != "final":
            return self.run.find(asked)
        # A finalist stands whatever steps a new budget gives the rest, but not without its weights.
        for trial in reversed(self.run.trials):
            if (trial.stage, trial.genome) == ("final", asked.genome):
                return trial if trial.error or intact_weights(self.weights_file(trial)) else None
        return None

    def _task(
        self, genome: Genome, asked: Trial, start: Weights | None, relayed: Weights | None
    ) -> Task:
        s, final = self.settings, asked.stage == "final"
        inherits = s.fitness != "scratch" and not (final and s.preset)
        parent = self._parent(genome) if inherits and s.fitness == "parent" else relayed
        recipe = self.recipes.final if final else self.recipes.candidate
        return Task(
            genome, recipe, asked.steps, asked.images, asked.seed, inherits, parent, start, final
        )

    def _parent(self, genome: Genome) -> Weights | None:
        """The weights of the nearest genome of earlier generations; on ties, of the latest."""
        if not self._parents:
            return self.costing.trainer.base
        earlier = list(reversed(self._parents))
        nearest = earlier[np.count_nonzero(np.array(earlier) != genome, axis=1).argmin()]
        return load_weights(self.weights_file(self._parents[nearest]))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
