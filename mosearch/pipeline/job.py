"""What searches of tables and of networks have in common: the log, the GA and the tuning."""

import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mosearch import pareto
from mosearch.config import Settings, checked
from mosearch.errors import InputError, unknown
from mosearch.evolve.algorithms import run_search
from mosearch.evolve.problem import SearchProblem
from mosearch.evolve.settings import TUNABLE, GaSettings
from mosearch.files import write_atomically
from mosearch.objectives import Metrics, Objectives, show
from mosearch.reporting.console import Monitor
from mosearch.runs import Run, Trial
from mosearch.space import Genome, Space

LIBRARIES = ("mosearch", "numpy", "optuna", "pymoo", "torch")
TUNING_EVALUATIONS = 100

History = list[dict[str, float]]


class Job:
    """A run being carried out. Starting and resuming are the same: the log answers what it can."""

    space: Space
    free_costs = False

    def __init__(self, run: Run, monitor: Monitor) -> None:
        self.run, self.monitor = run, monitor
        self.settings = checked(Settings, run.config["settings"])
        self.objectives = self.guide = run.objectives
        tuned = {
            f.name: getattr(self.settings, f.name) for f in fields(GaSettings) if f.name in TUNABLE
        }
        self.ga = GaSettings(**run.config["ga"] | tuned)
        self.done, self._best = 0, -1.0  # in this stage

    def carry_out(self) -> None:
        raise NotImplementedError

    def scores(self, genomes: list[Genome]) -> list[Trial]:
        raise NotImplementedError

    def costs(self, genome: Genome) -> Metrics:
        raise NotImplementedError

    def problem(self) -> SearchProblem:
        def score(genomes: list[Genome]) -> list[Metrics | None]:
            return [None if trial.error else trial.metrics for trial in self.scores(genomes)]

        problem = SearchProblem(self.space, self.objectives, score, self.costs, self.free_costs)
        problem.guide = self.guide
        if within := self.run.config.get("within_limits"):
            problem.score([self.space.parse(within)])
        return problem

    def search(self, evaluations: int | None, expected: int) -> History:
        s = self.settings
        with self.stage("search", expected):
            return run_search(
                self.problem(),
                s.algorithm or "",
                self.ga,
                evaluations=evaluations,
                generations=s.generations,
                seed=s.seed,
            )

    def stage(
        self, name: str, total: int, work: Sequence[float] = ()
    ) -> AbstractContextManager[None]:
        self.done, self._best, self.monitor.note = 0, -1.0, ""
        return self.monitor.stage(name, total, work)

    def watched(self, trials: Iterable[Trial], label: str) -> list[Trial]:
        """The trials, with progress and the best score so far on show as they come."""
        seen, quality = [], self.objectives.quality
        for trial in trials:
            seen.append(trial)
            if not trial.error and trial.metrics[quality] > self._best:
                self._best = trial.metrics[quality]
                self.monitor.note = f"best {label} {show(quality, self._best)}"
            self.done += 1
            if self.run.config["command"] != "tune":  # which counts its own trials
                self.monitor.advance(self.done)
        return seen

    def front(self, trials: list[Trial]) -> list[Trial]:
        """The non-dominated trials within the limits, cheapest first. A lower loss settles ties."""
        allowed = self.allowed(trials)
        chosen = [
            allowed[i] for i in pareto.front(self.objectives.points(t.metrics for t in allowed))
        ]
        return sorted(chosen, key=lambda t: [t.metrics[cost] for cost in self.objectives.costs])

    def allowed(self, trials: list[Trial]) -> list[Trial]:
        sound = [t for t in trials if not t.error]
        allowed = [t for t in sound if not self.objectives.excess(t.metrics)]
        if not allowed:
            failure = next((t.error for t in trials if t.error), None)
            raise InputError(
                f"every candidate failed ({failure}): start again with a lower --set rate=..."
                if failure and not sound
                else "no candidate kept within the limits: start again with a looser --limit"
            )
        return sorted(allowed, key=lambda trial: trial.metrics.get("loss", 0))

    def tune(self) -> None:
        from mosearch.evolve.study_plots import plot_study
        from mosearch.evolve.tuning import tune_rates

        s = self.settings
        with self.stage("tune", s.trials):
            tuned = tune_rates(
                self.problem,
                self.ga,
                study_file=self.run.study_file,
                tuned=s.tuned,
                trials=s.trials,
                evaluations=s.evaluations or 0,
                seeds=s.seeds,
                seed=s.seed,
                on_trial=self.monitor.advance,
            )
        plot_study(self.run.study_file, self.run.picture_file)
        lines = [
            f"# {tuned.verdict}",
            f'algorithm = "{s.algorithm}"',
            f"objectives = {list(s.objectives)}",
        ]
        lines += [f"{name} = {value}" for name, value in tuned.best.items()]
        write_atomically(self.run.best_settings_file, "\n".join([*lines, ""]).encode())
        self.finish([], tuned=asdict(tuned))

    def finish(
        self,
        front: list[dict[str, Any]],
        baseline: dict[str, Any] | None = None,
        generations: History | None = None,
        **more: Any,
    ) -> None:
        staged = self.monitor.seconds
        seconds = {"set-up and delivery": self.monitor.elapsed - sum(staged.values())} | staged
        rounded = {name: round(value, 2) for name, value in seconds.items()}
        self.run.finish(
            front, baseline=baseline, generations=generations or [], seconds=rounded, **more
        )


def with_algorithm(
    settings: Settings, aim: Objectives, command: str, ga: Mapping[str, Any]
) -> Settings:
    """Settle the objectives, the algorithm and the GA's rates."""
    plain = "nsga2" if aim.costs else "ga"
    if command == "tune":
        if (
            settings.algorithm not in (None, plain)
            or settings.generations is not None
            or settings.budget
        ):
            raise InputError(
                f"tune runs {plain} for a number of --evaluations: leave out --algorithm, "
                "--generations and --budget"
            )
        for name in set(settings.tuned) - set(TUNABLE):
            raise unknown("setting to tune", name, TUNABLE)
        settings = settings.filled(algorithm=plain, evaluations=TUNING_EVALUATIONS)
    if settings.algorithm == "ga" and aim.costs:
        raise InputError("the papers' GA has one objective: use --algorithm nsga2 or surrogate")
    rates = asdict(replace(GaSettings(), **ga))
    algorithm = "surrogate" if aim.counted and not settings.preset else plain
    return settings.changed(objectives=aim.names).filled(
        algorithm=algorithm, **{name: rates[name] for name in TUNABLE}
    )


def refuse_limit(cost: str, limit: float, smallest: float) -> InputError:
    return InputError(
        f"no network has {cost} within {show(cost, limit)}: the smallest reachable is "
        f"{show(cost, smallest)} ({smallest:.10g}). Raise --limit"
    )


def free_folder(out: Path | None, name: str) -> Path:
    """Where a new run goes: `out`, which must be free, or a new folder under runs/."""
    if out is not None:
        Run.check_free(out)
        return out
    stem = f"{Path(name).stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def new_run(
    path: Path,
    command: str,
    settings: Settings,
    ga: Mapping[str, Any],
    copy: str | None,
    **sections: Any,
) -> Run:
    config = {
        "command": command,
        "settings": settings.model_dump(),
        "ga": {name: value for name, value in ga.items() if name not in TUNABLE},
        "versions": {name: version(name) for name in LIBRARIES},
    }
    return Run.create(path, config | sections, Path(copy) if copy else None)
