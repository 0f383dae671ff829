"""What searches of tables and of networks have in common: the GA, its tuning, and the front."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from mosearch import pareto
from mosearch.config import Settings
from mosearch.errors import InputError, unknown
from mosearch.evolve.algorithms import run_search
from mosearch.evolve.problem import SearchProblem
from mosearch.evolve.settings import TUNABLE, GaSettings
from mosearch.files import write_atomically
from mosearch.objectives import Metrics, Objectives, show
from mosearch.reporting.console import Monitor
from mosearch.runs import Run, Trial
from mosearch.space import Genome, Space
from mosearch.spec import SearchSpec

TUNING_EVALUATIONS = 100

History = list[dict[str, float]]


def resolve_search(
    command: str, s: Settings, objectives: Objectives, ga: Mapping[str, Any], surrogate: bool
) -> SearchSpec:
    """`ga` has the space's own rates; `surrogate` says whether that is the default with a cost."""
    plain = "nsga2" if objectives.costs else "ga"
    if command == "tune":
        if s.algorithm not in (None, plain) or s.generations is not None or s.budget:
            raise InputError(
                f"tune runs {plain} for a number of --evaluations: leave out --algorithm, "
                "--generations and --budget"
            )
        for name in set(s.tuned) - set(TUNABLE):
            raise unknown("setting to tune", name, TUNABLE)
    if s.algorithm == "ga" and objectives.costs:
        raise InputError("the papers' GA has one objective: use --algorithm nsga2 or surrogate")
    default = "surrogate" if surrogate and objectives.counted and command != "tune" else plain
    rates = replace(GaSettings(**ga), **s.model_dump(include={*TUNABLE}, exclude_none=True))
    return SearchSpec(objectives, s.algorithm or default, rates, s.seed)


def default_evaluations(command: str, s: Settings, usual: int) -> int | None:
    if command == "tune":
        usual = TUNING_EVALUATIONS
    return s.evaluations or (usual if s.generations is None else None)


def make_problem(
    spec: SearchSpec,
    space: Space,
    trials: Callable[[list[Genome]], list[Trial]],
    costs: Callable[[Genome], Metrics],
    **how: Any,
) -> SearchProblem:
    def score(genomes: list[Genome]) -> list[Metrics | None]:
        return [None if trial.error else trial.metrics for trial in trials(genomes)]

    problem = SearchProblem(space, spec.objectives, score, costs, **how)
    if spec.start:
        problem.score([space.parse(spec.start)])
    return problem


def search(run: Run, problem: SearchProblem) -> History:
    spec, counts = run.search_spec, (run.plan.evaluations, run.settings.generations)
    return run_search(
        problem,
        spec.algorithm,
        spec.ga,
        evaluations=counts[0],
        generations=counts[1],
        seed=spec.seed,
    )


def tune(run: Run, problem: Callable[[], SearchProblem], monitor: Monitor) -> dict[str, Any]:
    from mosearch.evolve.study_plots import plot_study
    from mosearch.evolve.tuning import tune_rates

    s, spec = run.settings, run.search_spec
    tuned = tune_rates(
        problem,
        spec.ga,
        study_file=run.study_file,
        tuned=s.tuned,
        trials=s.trials,
        evaluations=run.plan.evaluations or 0,
        seeds=s.seeds,
        seed=spec.seed,
        on_trial=lambda done: monitor.show("tune", done / s.trials),
    )
    plot_study(run.study_file, run.picture_file)
    lines = [
        f"# {tuned.verdict}",
        f'algorithm = "{spec.algorithm}"',
        f"objectives = {list(spec.objectives.names)}",
        *(f"{name} = {value}" for name, value in tuned.best.items()),
    ]
    write_atomically(run.best_settings_file, "\n".join([*lines, ""]).encode())
    return asdict(tuned)


def front(trials: list[Trial], objectives: Objectives) -> list[Trial]:
    """The non-dominated trials within the limits, cheapest first. A lower loss settles ties."""
    kept = allowed(trials, objectives)
    chosen = [kept[i] for i in pareto.front(objectives.points(t.metrics for t in kept))]
    return sorted(chosen, key=lambda t: [t.metrics[cost] for cost in objectives.costs])


def allowed(trials: list[Trial], objectives: Objectives) -> list[Trial]:
    sound = [t for t in trials if not t.error]
    kept = [t for t in sound if not objectives.excess(t.metrics)]
    if not kept:
        failure = next((t.error for t in trials if t.error), None)
        raise InputError(
            f"every candidate failed ({failure}): start again with a lower --set rate=..."
            if failure and not sound
            else "no candidate kept within the limits: start again with a looser --limit"
        )
    return sorted(kept, key=lambda trial: trial.metrics.get("loss", 0))


def near_best(trials: list[Trial], objectives: Objectives, share: float) -> list[Trial]:
    """Those with at least a share of the best one's accuracy."""
    measure = objectives.quality.replace("specificity", "balanced_acc")
    floor = share * max(trial.metrics[measure] for trial in trials)
    return [trial for trial in trials if trial.metrics[measure] >= floor]


def refuse_limit(cost: str, limit: float, smallest: float) -> InputError:
    return InputError(
        f"no network has {cost} within {show(cost, limit)}: the smallest reachable is "
        f"{show(cost, smallest)} ({smallest:.10g}). Raise --limit"
    )
