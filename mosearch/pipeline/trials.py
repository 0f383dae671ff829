"""Evaluating genomes through the run's log, so that nothing is paid for twice."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mosearch.learn.loop import OnStep
from mosearch.learn.trainer import Outcome, Task
from mosearch.objectives import Metrics
from mosearch.pipeline.assembly import Job
from mosearch.pipeline.workers import Pool
from mosearch.runs import Trial
from mosearch.space import Genome
from mosearch.weights import intact_weights, load_weights, save_weights


class Trials:
    def __init__(self, job: Job) -> None:
        self.job, self.run, self.space = job, job.run, job.trainer.space
        self._searched: dict[Genome, Trial] = {}

    def costs(self, genome: Genome) -> Metrics:
        """A candidate's costs. Those that vary go through the log, so that a replay sees them."""
        costs, asked = self.job.costs, Trial(self.space.format(genome), "cost")
        if not costs.logged:
            return costs.counted(genome)
        found = self.run.find(asked) or self.run.log(
            replace(asked, metrics=costs.estimated(genome))
        )
        return costs.counted(genome) | found.metrics

    def final_costs(self, genomes: Sequence[Genome]) -> list[Metrics]:
        """Finalists' costs. If one is new, all are timed again, side by side."""
        costs, asked = self.job.costs, [Trial(self.space.format(g), "timing") for g in genomes]
        if costs.logged and not all(map(self.run.find, asked)):
            for trial, metrics in zip(asked, costs.measured(genomes), strict=True):
                self.run.log(replace(trial, metrics=metrics))
        timed = ((self.run.find(trial) or trial).metrics for trial in asked)
        return [costs.counted(g) | metrics for g, metrics in zip(genomes, timed, strict=True)]

    def task(self, genome: Genome, steps: int, images: int, final: bool = False) -> Task:
        job, recipes = self.job, self.job.spec.recipes
        seed = int.from_bytes(_digest(f"{job.spec.search.seed} {self.space.format(genome)}")[:4])
        recipe = recipes.final if final else recipes.candidate
        plan = self.run.plan
        statistics = 0 if final else plan.statistics_images
        task = Task(genome, recipe, steps, images, seed, final=final, statistics=statistics)
        if final and not job.protocol.shortcuts:  # the papers train their winners from scratch
            return task
        earlier = list(self._searched), lambda g: load_weights(self.weights_file(self._searched[g]))
        return job.fitness.task(task, plan, job.trainer.base, earlier)

    def score(
        self,
        stage: str,
        genomes: Sequence[Genome],
        steps: int,
        images: int,
        has_time: Callable[[], bool],
    ) -> Iterator[Trial]:
        """Each genome's trial: from the log, or else carried out, for as long as there is time."""
        tasks = [self.task(genome, steps, images) for genome in genomes]
        new = [task for task in tasks if not self.run.find(self._asked(stage, task))]
        for task in new:  # now, while nothing trains
            if self.job.costs.timed and self.job.context.pool.speedup > 1:
                self.costs(task.genome)
        outcomes = self.carry_out(stage, new, self.job.context.pool, None)
        for task in tasks:
            trial = self.run.find(self._asked(stage, task))
            if not trial and not has_time():
                return
            trial = trial or self.log(stage, task, next(outcomes), self.costs(task.genome))
            if stage == "search" and not trial.error:
                self._searched[task.genome] = trial
            yield trial

    def carry_out(
        self, stage: str, tasks: Sequence[Task], pool: Pool, on_step: OnStep
    ) -> Iterator[Outcome]:
        checkpoints = [self._checkpoint(stage, task) for task in tasks]
        return pool.evaluate(self.job.trainer, tasks, checkpoints, on_step)

    def log(self, stage: str, task: Task, outcome: Outcome, costs: Metrics) -> Trial:
        trial = replace(
            self._asked(stage, task),
            steps=outcome.steps,
            metrics=outcome.metrics | costs,
            error=outcome.error,
            seconds=round(outcome.seconds, 4),
            confusion=outcome.score.confusion if outcome.score else None,
        )
        if outcome.score and outcome.score.logits is not None:
            save_weights(self.weights_file(trial, "-logits"), {"logits": outcome.score.logits})
        if outcome.weights:
            save_weights(self.weights_file(trial), outcome.weights)
        trial = self.run.find(trial) or self.run.log(trial)
        self._checkpoint(stage, task).unlink(missing_ok=True)
        return trial

    def finished(self, stage: str, genome: Genome) -> Trial | None:
        """A finalist stands whatever steps a new budget gives the rest, but not without weights."""
        for trial in reversed(self.run.trials):
            if (trial.stage, trial.genome) == (stage, self.space.format(genome)):
                return trial if trial.error or intact_weights(self.weights_file(trial)) else None
        return None

    def weights_file(self, trial: Trial, suffix: str = "") -> Path:
        return self.run.work_file(f"{trial.stage}-{_digest(trial.genome).hex()[:16]}{suffix}")

    def _checkpoint(self, stage: str, task: Task) -> Path:
        name = _digest(self.space.format(task.genome)).hex()[:16]
        return self.run.work_file(f"checkpoint-{stage if task.final else task.steps}-{name}")

    def _asked(self, stage: str, task: Task) -> Trial:
        return Trial(self.space.format(task.genome), stage, task.steps, task.images, task.seed)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
