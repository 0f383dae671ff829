"""The stages of a search over networks: base training, search, a second look, final training."""

import math
from dataclasses import asdict, replace

from mosearch import pareto, spaces
from mosearch import plan as planner
from mosearch.data import Split
from mosearch.errors import InputError
from mosearch.learn.loop import Diverged, steps_done
from mosearch.learn.weights import Weights, intact_weights, load_weights, save_weights
from mosearch.objectives import Metrics
from mosearch.pipeline import delivery, pacing, setup
from mosearch.pipeline.costing import Costing
from mosearch.pipeline.evaluations import Evaluations
from mosearch.pipeline.job import History, Job
from mosearch.plan import Pace, Plan
from mosearch.reporting.console import STAGES, Monitor, duration
from mosearch.runs import Row, Run, Trial
from mosearch.space import Genome, NetworkSpace
from mosearch.workers import Pool

REPORT_SECONDS = 2.0
USEFUL = 0.75  # a delivered model has at least this share of the best one's accuracy
PROMISING = 0.55  # and a finalist this share of the best proxy score, which underrates small ones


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
        self.trainer, self.space = costing.trainer, costing.trainer.space
        self.evaluations = Evaluations(run, self.settings, costing, pool)
        self.test, self.pool, self.pace, self.budget = test, pool, pace, budget
        self.plan, self.recipes = Plan(**run.config["plan"]), self.evaluations.recipes
        if not self.settings.preset:
            self.guide = self.objectives.steadied()
        self.validation = len(self.trainer.validation)
        self.base_checkpoint = run.work_file("checkpoint-base")

    def carry_out(self) -> None:
        self.begin()
        self.trainer.base = self._base()
        self.pool.share(self.trainer)
        if self.run.config["command"] == "tune":
            self.tune()
            return
        history = self.search(self.plan.evaluations, self.expected_evaluations)
        self.deliver(self.train_finalists(self._finalists()), history)

    @property
    def expected_evaluations(self) -> int:
        return planner.expected_evaluations(self.plan, self.settings, math.prod(self.space.sizes))

    def remaining(self) -> dict[str, float]:
        """The expected seconds of each stage, less what is already done."""
        plan, s, logged = self.plan, self.settings, [trial.stage for trial in self.run.trials]
        expected = plan.seconds(self.pace, self.expected_evaluations, self.validation)
        based = self.run.work_file("base").exists()
        progress = {
            "base": (
                plan.base_steps if based else steps_done(self.base_checkpoint),
                plan.base_steps,
            ),
            "search": (logged.count("search"), self.expected_evaluations),
            "recheck": (logged.count("recheck"), sum(count for count, _ in plan.rechecks)),
            "final": (logged.count("final"), plan.finalists + 1),
        }
        if self.run.config["command"] == "tune":  # pruning and the shared cache save about half
            expected = {
                "base": expected["base"],
                "tune": expected["search"] * s.trials * s.seeds / 2,
            }
        for stage in progress.keys() & expected.keys():
            done, total = progress[stage]
            expected[stage] *= max(0, 1 - done / max(1, total))
        return {stage: seconds for stage, seconds in expected.items() if seconds}

    def begin(self) -> None:
        """State the plan, and save a picture of what the networks will see."""
        plan, s, say = self.plan, self.settings, self.monitor.say
        self.monitor.expected = expected = self.remaining()
        trained = f"{plan.candidate_steps:,} steps, then " if plan.candidate_steps else ""
        rounds = " then ".join(str(count) for count, _ in plan.rechecks)
        aims, count = ", ".join(self.objectives.names), self.expected_evaluations
        work = {
            "base": f"{plan.base_steps:,} steps of {s.fitness} weights",
            "search": f"{count:,} genomes by {s.algorithm}; {trained}"
            f"a proxy score on {plan.score_images:,} images",
            "recheck": f"the best {rounds}, on all of validation",
            "final": f"{plan.final_steps:,} steps for a typical model",
            "tune": f"{s.trials} trials of {s.seeds} searches of {count} genomes",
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
        s, path, start = self.settings, self.run.work_file("base"), None
        if s.fitness == "scratch":
            return None
        if weights := intact_weights(path):
            return weights
        if s.weights:
            start = setup.adopt_weights(spaces.family(self.run.space), s.weights)[1]
        with self.monitor.stage("base", self.plan.base_steps):
            try:
                weights = self.trainer.train_base(
                    self.recipes.base,
                    self.plan.base_steps,
                    s.seed,
                    shared=s.fitness == "shared",
                    start=start,
                    checkpoint=self.base_checkpoint,
                    on_step=self.monitor.advance,
                )
            except Diverged as error:
                raise InputError(
                    f"base training diverged ({error}): start again with a lower --set rate=..."
                ) from None
        save_weights(path, weights)
        return weights

    def costs(self, genome: Genome) -> Metrics:
        return self.evaluations.costs(genome)

    def scores(self, genomes: list[Genome]) -> list[Trial]:
        steps = dict.fromkeys(genomes, self.plan.candidate_steps)
        trials = self.evaluations.evaluate("search", steps, self.plan.score_images)
        return self.watched(trials, "proxy score")

    def _finalists(self) -> list[Genome]:
        trials = [trial for trial in self.run.trials if trial.stage == "search"]
        if self.plan.rechecks:
            with self.stage("recheck", sum(count for count, _ in self.plan.rechecks)):
                for count, steps in self.plan.rechecks:
                    chosen = dict.fromkeys(self._promising(trials, count), steps)
                    again = self.evaluations.evaluate("recheck", chosen, self.validation)
                    trials = self.watched(again, "proxy score")

        def within_limits(genome: Genome) -> bool:
            """By the careful timing: a candidate may have met a latency limit by luck."""
            return not self.objectives.excess(self.evaluations.costs(genome, careful=True))

        while True:
            genomes = self._promising(trials, self.plan.finalists, PROMISING)
            over = {self.space.format(genome) for genome in genomes if not within_limits(genome)}
            if not over:
                break
            trials = [trial for trial in trials if trial.genome not in over]
        baseline = self.space.baseline
        if baseline and baseline not in genomes and within_limits(baseline):
            genomes.append(baseline)
        return genomes

    def _promising(self, trials: list[Trial], count: int, share: float = 0) -> list[Genome]:
        """Genomes from along the front, of those that score at least a share of the best."""
        useful = self._near_best(self.allowed(trials), share)
        metrics = [trial.metrics for trial in useful]
        # Spaced by accuracy, so that few go where it has levelled off.
        chosen = pareto.spread(self.guide.points(metrics), count, self.objectives.points(metrics))
        return [self.space.parse(useful[i].genome) for i in chosen]

    def _near_best(self, trials: list[Trial], share: float) -> list[Trial]:
        quality = self.objectives.quality
        floor = share * max(trial.metrics[quality] for trial in trials)
        return [trial for trial in trials if trial.metrics[quality] >= floor]

    def train_finalists(self, genomes: list[Genome], start: Weights | None = None) -> list[Trial]:
        relay = bool(self.settings.relay)
        flops = {genome: self.evaluations.costing.counted(genome)["flops"] for genome in genomes}
        if relay:
            genomes = sorted(genomes, key=lambda genome: -flops[genome])
        factors = dict.fromkeys(genomes, 1.0)
        if self.settings.epochs is None and not self.settings.preset:
            ordered = [flops[genome] for genome in genomes]
            factors = dict(zip(genomes, planner.step_factors(ordered, relay), strict=True))
        done = {trial.genome for trial in self.run.trials if trial.stage == "final"}
        left = {g: factor for g, factor in factors.items() if self.space.format(g) not in done}
        if self.budget and left and self.settings.epochs is None:
            self._fit_final(left, self.budget)
        steps = {g: math.ceil(self.plan.final_steps * factor) for g, factor in factors.items()}

        def on_step(step: int) -> None:
            self.monitor.advance(self.done + step / steps[genomes[self.done]])

        # A step's time goes roughly as the root of its FLOPs: small networks use a device poorly.
        work = [max(1, count * flops[genome] ** 0.5) for genome, count in steps.items()]
        with self.stage("final", len(genomes), work):
            if relay:
                trials = self.evaluations.relay(steps, self.validation, on_step)
            else:
                trials = self.evaluations.evaluate("final", steps, self.validation, start, on_step)
            return self.watched(trials, "validation score")

    def _fit_final(self, factors: dict[Genome, float], budget: float) -> None:
        """Only now is it known which networks share the time that is left."""
        pace = pacing.finalists_pace(self.evaluations.costing, factors, self.recipes.final)
        pace, first = pace.shared_by(self.pool.speedup, self.settings), next(iter(factors))
        done = int(steps_done(self.evaluations.checkpoint("final", first, 0)) / factors[first])
        seconds = budget - self.monitor.elapsed - REPORT_SECONDS + done * pace.step
        plan = planner.fit_final(self.plan, self.settings, pace, seconds, len(factors))
        self.replan(replace(plan, final_steps=max(plan.final_steps, done)))

    def deliver(self, finals: list[Trial], history: History) -> None:
        def delivered(trial: Trial, keep: bool) -> Row:
            weights = load_weights(self.evaluations.weights_file(trial))
            return delivery.deliver(self.run, self.trainer, self.test, trial, weights, keep)

        front = self._near_best(self.front(finals), USEFUL)
        rows = {trial.id: delivered(trial, True) for trial in front}
        baseline = None
        for trial in finals:
            if not trial.error and self.space.parse(trial.genome) == self.space.baseline:
                row = rows.get(trial.id) or delivered(trial, False)
                baseline = {"name": self.space.baseline_name} | row
        self.finish(list(rows.values()), baseline, history)
