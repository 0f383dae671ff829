"""The stages of a search over networks: base training, search, a second look, final training."""

import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from mosearch import pareto, spaces
from mosearch import plan as planner
from mosearch.data import Split
from mosearch.errors import InputError
from mosearch.learn.loop import Diverged
from mosearch.learn.trainer import Task
from mosearch.learn.weights import Weights, load_weights, save_weights
from mosearch.objectives import Metrics
from mosearch.pipeline import delivery, pacing, setup
from mosearch.pipeline.costing import Costing
from mosearch.pipeline.job import History, Job
from mosearch.plan import Pace, Plan
from mosearch.reporting.console import STAGES, Monitor, duration
from mosearch.runs import Run, Trial
from mosearch.space import Genome, NetworkSpace
from mosearch.workers import Pool

REPORT_SECONDS = 2.0
USEFUL = 0.75  # a finalist scores at least this share of the best score


class NetworkJob(Job):
    space: NetworkSpace

    def __init__(
        self,
        run: Run,
        monitor: Monitor,
        costing: Costing,
        test: Split,
        pool: Pool,
        pace: Pace,
        budget: float | None,
    ) -> None:
        super().__init__(run, monitor)
        self.costing, self.trainer, self.space = costing, costing.trainer, costing.trainer.space
        self.test, self.pool, self.pace, self.budget = test, pool, pace, budget
        self.plan, self.recipes = Plan(**run.config["plan"]), setup.Recipes.stored(run)
        self.validation = len(self.trainer.validation)
        self._parents: list[Trial] = []
        self._done = 0

    def carry_out(self) -> None:
        self.begin()
        self.trainer.base = self._base()
        self.pool.share(self.trainer)
        if self.run.config["command"] == "tune":
            self.tune()
            return
        history = self.search(self.plan.evaluations, self.evaluations)
        self.deliver(self.train_finalists(self._finalists()), history)

    @property
    def evaluations(self) -> int:
        return planner.expected_evaluations(self.plan, self.settings, math.prod(self.space.sizes))

    def remaining(self) -> dict[str, float]:
        """The expected seconds of each stage, less what is already done."""
        plan, s = self.plan, self.settings
        expected = plan.seconds(self.pace, self.evaluations, self.validation)
        if self.run.config["command"] == "tune":
            searches = s.trials * s.seeds / 2  # pruning and the shared cache save about half
            expected = {"base": expected["base"], "tune": expected["search"] * searches}
        totals = {
            "search": self.evaluations,
            "recheck": sum(c for c, _ in plan.rechecks),
            "final": plan.finalists + 1,
        }
        for stage in totals.keys() & expected.keys():
            done = sum(trial.stage == stage for trial in self.run.trials)
            expected[stage] *= max(0, 1 - done / max(1, totals[stage]))
        if self.run.work_file("base").exists():
            expected["base"] = 0
        return {stage: seconds for stage, seconds in expected.items() if seconds}

    def begin(self) -> None:
        """State the plan, and save a picture of what the networks will see."""
        plan, s, say = self.plan, self.settings, self.monitor.say
        self.monitor.expected = expected = self.remaining()
        trained = f"{plan.candidate_steps:,} steps, then " if plan.candidate_steps else ""
        rounds = " then ".join(str(count) for count, _ in plan.rechecks)
        aims = ", ".join(self.objectives.names)
        work = {
            "base": f"{plan.base_steps:,} steps of {s.fitness} weights",
            "search": f"{self.evaluations:,} genomes by {s.algorithm}; {trained}"
            f"a proxy score on {plan.score_images:,} images",
            "recheck": f"the best {rounds}, on all of validation",
            "final": f"{plan.final_steps:,} steps for each model",
            "tune": f"{s.trials} trials of {s.seeds} searches of {self.evaluations} genomes",
        }
        say(f"Space: {self.space.description}")
        say(f"Plan for {aims} on {self.trainer.device}, into {self.run.path}")
        for stage, seconds in expected.items():
            say(f"  {STAGES[stage]}: {work[stage]} ({duration(seconds)})")
        say(f"Expected time: {duration(sum(expected.values()) + REPORT_SECONDS)}")
        delivery.save_samples(self.run, self.trainer, self.recipes.final)

    def replan(self, plan: Plan) -> None:
        self.plan = plan
        self.run.update(plan=asdict(plan))

    def _base(self) -> Weights | None:
        s, path = self.settings, self.run.work_file("base")
        if s.fitness == "scratch":
            return None
        if weights := _kept(path):
            return weights
        start = (
            setup.adopt_weights(spaces.family(self.run.space), s.weights)[1] if s.weights else None
        )
        with self.monitor.stage("base", self.plan.base_steps):
            try:
                weights = self.trainer.train_base(
                    self.recipes.base,
                    self.plan.base_steps,
                    s.seed,
                    shared=s.fitness == "shared",
                    start=start,
                    checkpoint=self.run.work_file("base-checkpoint"),
                    on_step=self.monitor.advance,
                )
            except Diverged as error:
                raise InputError(
                    f"base training diverged ({error}): start again with a lower --set rate=..."
                ) from None
        save_weights(path, weights)
        return weights

    def costs(self, genome: Genome) -> Metrics:
        return self.costing.counted(genome) | self._measured(genome)

    def _measured(self, genome: Genome, careful: bool = False) -> Metrics:
        """Measured costs go through the log, so that a replay sees the same values."""
        if not self.costing.timed and not self.costing.functions:
            return {}
        trial = Trial(self.space.format(genome), "cost", steps=int(careful))
        found = self.run.find(trial) or self.run.log(
            replace(trial, metrics=self.costing.measured(genome, careful))
        )
        return found.metrics

    def scores(self, genomes: list[Genome]) -> list[Trial]:
        plan = self.plan
        trials = self._evaluate(
            "search", [self.task(g, plan.candidate_steps, plan.score_images) for g in genomes]
        )
        self._parents += [trial for trial in trials if not trial.error]
        return trials

    def task(self, genome: Genome, steps: int, images: int, final: bool = False) -> Task:
        s = self.settings
        digest = hashlib.sha256(f"{s.seed} {self.space.format(genome)}".encode()).digest()
        inherits = s.fitness != "scratch" and not (final and s.preset)
        recipe = self.recipes.final if final else self.recipes.candidate
        return Task(
            genome, recipe, steps, images, int.from_bytes(digest[:4]), inherits, final=final
        )

    def _with_parent(self, task: Task) -> Task:
        """A child's parent is the nearest genome of earlier generations; on ties, the latest."""
        if self.settings.fitness != "parent" or not task.inherits:
            return task
        genomes = [self.space.parse(trial.genome) for trial in self._parents]
        if not genomes:
            return replace(task, parent=self.trainer.base)
        distances = np.count_nonzero(np.array(genomes[::-1]) != task.genome, axis=1)
        return replace(
            task, parent=load_weights(self.weights_of(self._parents[::-1][distances.argmin()]))
        )

    def weights_of(self, trial: Trial, suffix: str = "") -> Path:
        return self.run.work_file(
            f"{trial.stage}-{hashlib.sha256(trial.genome.encode()).hexdigest()[:16]}{suffix}"
        )

    def _evaluate(self, stage: str, tasks: Sequence[Task]) -> list[Trial]:
        """Answer each task from the log, or else by doing it and logging it, in order."""
        asked = [
            Trial(self.space.format(t.genome), stage, t.steps, t.images, t.seed) for t in tasks
        ]
        known = [self._logged(trial) for trial in asked]
        new = [i for i, trial in enumerate(known) if not trial]
        # Latency is measured now, before anything trains.
        measured = {i: self._measured(tasks[i].genome, stage == "final") for i in new}
        checkpoints = [self.weights_of(asked[i], f"-{asked[i].steps}-checkpoint") for i in new]
        outcomes = self.pool.evaluate(
            [self._with_parent(tasks[i]) for i in new], checkpoints, self._within_task(stage)
        )
        trials = []
        for i, trial in enumerate(known):
            if not trial:
                outcome = next(outcomes)
                if outcome.weights:
                    save_weights(self.weights_of(asked[i]), outcome.weights)
                metrics = outcome.metrics | self.costing.counted(tasks[i].genome) | measured[i]
                trial = replace(
                    asked[i],
                    metrics=metrics,
                    error=outcome.error,
                    seconds=round(outcome.seconds, 4),
                )
                trial = self.run.find(trial) or self.run.log(trial)
                checkpoints[new.index(i)].unlink(missing_ok=True)
            trials.append(trial)
            self.noticed(trial, "validation score" if stage == "final" else "proxy score")
            self._done += 1
            if self.run.config["command"] != "tune":
                self.monitor.advance(self._done)
        return trials

    def _logged(self, trial: Trial) -> Trial | None:
        if trial.stage != "final":
            return self.run.find(trial)
        # A finalist stands whatever steps a new budget gives the rest, but not without its weights.
        finals = (
            t for t in reversed(self.run.trials) if (t.stage, t.genome) == ("final", trial.genome)
        )
        found = next(finals, None)
        return found if found and (found.error or _kept(self.weights_of(found))) else None

    def _within_task(self, stage: str) -> Callable[[int], None] | None:
        steps = self.plan.final_steps
        return (
            (lambda step: self.monitor.advance(self._done + step / steps))
            if stage == "final"
            else None
        )

    def _finalists(self) -> list[Genome]:
        trials = self.run.scored("search") or [t for t in self.run.trials if t.stage == "search"]
        if self.plan.rechecks:
            self._done, self._best = 0, -1.0
            with self.monitor.stage("recheck", sum(count for count, _ in self.plan.rechecks)):
                for count, steps in self.plan.rechecks:
                    tasks = [
                        self.task(g, steps, self.validation) for g in self._promising(trials, count)
                    ]
                    trials = self._evaluate("recheck", tasks)
        genomes, baseline = (
            self._promising(trials, self.plan.finalists, USEFUL),
            self.space.baseline,
        )
        if (
            baseline
            and baseline not in genomes
            and not self.objectives.excess(self.costs(baseline))
        ):
            genomes.append(baseline)
        return genomes

    def _promising(self, trials: list[Trial], count: int, share: float = 0) -> list[Genome]:
        """Genomes from along the front, of those that score at least a share of the best."""
        allowed, quality = self.allowed(trials), self.objectives.quality
        floor = share * max(trial.metrics[quality] for trial in allowed)
        useful = [trial for trial in allowed if trial.metrics[quality] >= floor]
        chosen = pareto.spread(self.objectives.points(t.metrics for t in useful), count)
        return [self.space.parse(useful[i].genome) for i in chosen]

    def train_finalists(self, genomes: list[Genome], start: Weights | None = None) -> list[Trial]:
        done = {trial.genome for trial in self.run.trials if trial.stage == "final"}
        left = [genome for genome in genomes if self.space.format(genome) not in done]
        if self.budget and left:  # only now is it known which networks share the time that is left
            pace = pacing.candidate_pace(self.costing, left, self.recipes.final).shared_by(
                self.pool.speedup
            )
            seconds = self.budget - self.monitor.elapsed - REPORT_SECONDS
            self.replan(planner.fit_final(self.plan, self.settings, pace, seconds, len(left)))
        tasks = [
            replace(self.task(g, self.plan.final_steps, self.validation, final=True), start=start)
            for g in genomes
        ]
        self._done, self._best, self.monitor.note = 0, -1.0, ""
        with self.monitor.stage("final", len(tasks)):
            return self._evaluate("final", tasks)

    def deliver(self, finals: list[Trial], history: History) -> None:
        def delivered(trial: Trial, keep: bool) -> dict:
            weights = load_weights(self.weights_of(trial))
            return delivery.deliver(self.run, self.trainer, self.test, trial, weights, keep)

        rows = [delivered(trial, True) for trial in self.front(finals)]
        baseline = None
        for trial in finals:
            if not trial.error and self.space.parse(trial.genome) == self.space.baseline:
                row = next((r for r in rows if r["id"] == trial.id), None) or delivered(
                    trial, False
                )
                baseline = {"name": self.space.baseline_name} | row
        self.finish(rows, baseline, history)


def _kept(path: Path) -> Weights | None:
    """Weights from the work folder. Lost or damaged ones can be made again."""
    with suppress(InputError):
        return load_weights(path)
    return None
