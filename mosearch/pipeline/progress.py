"""A run's time: what each stage may take, what is stored of it, and what the user is told."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from mosearch.budget import clock
from mosearch.pipeline import sizing
from mosearch.pipeline.assembly import Job
from mosearch.reporting.console import STAGES, duration

SAVE_SECONDS = 5.0  # between records of the budget that is left
ORDER = "base", "search", "recheck", "race", "timing", "final"


class Progress:
    """`closing` is the time that the report will need."""

    def __init__(self, job: Job, closing: float) -> None:
        self.job, self.closing = job, closing
        self.clock, self.monitor = job.context.clock, job.context.monitor
        self.budgeted = self.clock.budget is not None
        self._saved = -math.inf
        self._expected = self._forecast()

    @property
    def left(self) -> float:
        """The seconds that remain for training, scoring and testing."""
        return self.clock.left - self.closing

    def allowance(self, stage: str) -> float:
        return self.job.shares.seconds(stage, self.left) if self.budgeted else math.inf

    def over(self, stage: str) -> bool:
        """Whether a later stage has begun, so that this one can only be replayed."""
        later = ORDER[ORDER.index(stage) + 1 :]
        return any(trial.stage in later for trial in self.job.run.trials)

    def announce(self) -> None:
        job, plan, say = self.job, self.job.run.plan, self.monitor.say
        trained = "training and " * bool(plan.candidate_steps)
        work = {
            "base": f"{job.spec.fitness} weights",
            "search": f"genomes by {job.spec.search.algorithm}, each with {trained}a proxy score",
            "recheck": "the most promising again",
            "final": "the finalists" if plan.finalists else "one network",
            "tune": f"{job.run.settings.trials} trials",
        }
        say(f"Space: {job.trainer.space.description}")
        aims = ", ".join(job.objectives.names)
        say(f"Plan for {aims} on {job.trainer.device}, into {job.run.path}")
        for stage, seconds in self._expected.items():
            say(f"  {STAGES[stage]}: {work[stage]} ({duration(seconds)})")
        say(f"Expected time: {duration(sum(self._expected.values()) + self.closing)}")

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        begun = clock.now()
        self.report(name, 0)
        with self.clock.stage(name):
            yield
        if name in self._expected:
            self.monitor.say(f"{STAGES[name]}: done in {duration(clock.now() - begun)}")

    def report(self, stage: str, share: float, note: str = "") -> None:
        left = self.clock.left
        if not self.budgeted:
            names = [*self._expected]
            later = names[names.index(stage) + 1 :] if stage in names else []
            left = self._expected.get(stage, 0) * (1 - share) + sum(map(self._expected.get, later))  # type: ignore[arg-type]
        elif clock.now() > self._saved + SAVE_SECONDS:
            self._saved = clock.now()
            self.job.run.save_budget(left)
        self.monitor.show(stage, min(1, share), max(0, left), note)

    def _forecast(self) -> dict[str, float]:
        """The seconds of each stage that is still to do."""
        job, s, plan = self.job, self.job.run.settings, self.job.run.plan
        seconds = sizing.forecast(job.spec, plan, job.pace, job.trainer, job.context)
        if job.spec.command == "tune":  # pruning and the shared cache save about half
            seconds = {"base": seconds["base"], "tune": seconds["search"] * s.trials * s.seeds / 2}
        if job.run.work_file("base").exists():
            del seconds["base"]
        todo = {k: v for k, v in seconds.items() if v and (k not in ORDER or not self.over(k))}
        if self.budgeted:
            left = max(0, self.left)
            for stage in todo:
                todo[stage] = left if stage == "final" else job.shares.seconds(stage, left)
                left -= todo[stage]
        return todo
