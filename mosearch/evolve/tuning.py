"""Tune a GA's settings with Optuna: each trial is a whole search, repeated over a few seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from scipy import stats

from mosearch import pareto
from mosearch.errors import InputError, unknown
from mosearch.evolve.algorithms import run_search
from mosearch.evolve.problem import SearchProblem
from mosearch.evolve.settings import GaSettings
from mosearch.evolve.study import Study

FRESH_SEEDS = 8
CONFIDENCE = 0.95
RANGES: dict[str, BaseDistribution] = {
    "p_c": FloatDistribution(0, 1),
    "pb_c": FloatDistribution(0.05, 0.5),  # swapping more than half mirrors swapping fewer
    "p_m": FloatDistribution(0.05, 1),
    "pb_m": FloatDistribution(0.005, 0.5, log=True),
    "population": IntDistribution(4, 50, log=True),
    "tournament": IntDistribution(1, 8),
}


@dataclass(frozen=True)
class Tuned:
    """The winning settings, and how they and the paper's did on seeds that tuning never used."""

    best: dict[str, float]  # only the tuned settings
    measure: str  # what the scores are
    best_scores: list[float]
    paper_scores: list[float]
    gain: float  # the mean of their differences
    interval: tuple[float, float]  # its 95% confidence interval
    exceeds_noise: bool
    verdict: str


def tune_rates(
    make_problem: Callable[[], SearchProblem],
    ga: GaSettings,
    *,
    study_file: Path,
    tuned: Sequence[str],
    trials: int,
    evaluations: int,
    seeds: int,
    seed: int,
    on_trial: Callable[[int], None],
) -> Tuned:
    """Run or resume a study, then test its winner against `ga` on fresh seeds.

    Args:
        make_problem: Gives a fresh problem. A cache behind its `score` is shared by all trials.
        ga: The paper's settings: the first trial, and the source of those not tuned.
        study_file: The SQLite file. Only one process may use it at a time.
        tuned: Which of `RANGES` to tune.
        trials: The study's total, pruned trials included.
        evaluations: The budget of each search.
        seeds: Searches in a trial. A trial that trails the median is pruned before the rest.
        seed: Seeds the sampler and the searches.
        on_trial: Called with the number of finished trials, at the start and after each.
    """
    for name in tuned:
        if name not in RANGES:
            raise unknown("setting to tune", name, RANGES)
    if not tuned or min(trials, evaluations, seeds) < 1:
        raise InputError("tuning needs at least one setting, trial, evaluation and seed")
    ranges = {name: _including(RANGES[name], getattr(ga, name)) for name in tuned}
    paper = {name: getattr(ga, name) for name in tuned}
    # Every trial has the same seeds: differences are then the settings', and the cache is shared.
    streams = np.random.SeedSequence(seed).generate_state(seeds + FRESH_SEEDS + trials).tolist()
    common, fresh = streams[:seeds], streams[seeds : seeds + FRESH_SEEDS]
    judge = _Judge(make_problem, ga, evaluations, common)
    study = Study(study_file)
    study.stored.set_user_attr("measure", judge.measure)
    on_trial(len(study))
    for number in range(len(study), trials):
        params = study.suggest(ranges, streams[seeds + FRESH_SEEDS + number]) if number else paper
        scores: list[float] = []
        means: list[float] = []
        for search_seed in common:
            if means and study.trails(means):
                break
            scores.append(judge(params, search_seed))
            means.append(float(np.mean(scores)))
        study.add(params, ranges, means, pruned=len(means) < seeds)
        on_trial(number + 1)
    best = study.best()
    scores, control = ([judge(params, s) for s in fresh] for params in (best, paper))
    return _compare(best, best == paper, judge.measure, scores, control)


class _Judge:
    """Scores a search by its best quality, or by hypervolume against one fixed reference."""

    def __init__(
        self,
        make_problem: Callable[[], SearchProblem],
        ga: GaSettings,
        evaluations: int,
        seeds: list[int],
    ) -> None:
        self._make_problem, self._ga, self._evaluations = make_problem, ga, evaluations
        found = np.vstack([self._search({}, seed) for seed in seeds])
        if not len(found):
            raise InputError("the search found no genome that works within the limits: loosen them")
        # The reference is what the paper's rates find, which a resumed study finds again.
        front = found[pareto.front(found)]
        self._reference = front if len(front) > 1 else found
        single = found.shape[1] == 1
        self.measure = "best accuracy (%)" if single else "hypervolume (% of reference)"

    def __call__(self, params: dict[str, float], seed: int) -> float:
        points, reference = self._search(params, seed), self._reference
        if points.shape[1] == 1:
            return float(100 - points.min(initial=100))
        return (
            100 * pareto.hypervolume(points, reference) / pareto.hypervolume(reference, reference)
        )

    def _search(self, params: dict, seed: int) -> np.ndarray:
        problem = self._make_problem()
        algorithm, ga = "nsga2" if problem.objectives.costs else "ga", replace(self._ga, **params)
        run_search(
            problem, algorithm, ga, evaluations=self._evaluations, generations=None, seed=seed
        )
        return problem.objectives.points(problem.feasible(problem.scores))


def _including(values: BaseDistribution, value: float) -> BaseDistribution:
    """The range, widened if the starting value is outside it."""
    assert isinstance(values, FloatDistribution | IntDistribution)
    low, high = min(values.low, value), max(values.high, value)
    return type(values)(low, high, log=values.log and low > 0)  # type: ignore[arg-type]


def margin(differences: np.ndarray) -> float:
    """Half the width of the t interval about the differences' mean."""
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, len(differences) - 1) * stats.sem(differences))


def _compare(
    best: dict[str, float], same: bool, measure: str, scores: list[float], control: list[float]
) -> Tuned:
    """A paired t interval, since a seed gives both sides the same first population."""
    differences = np.subtract(scores, control)
    gain, count = float(differences.mean()), len(differences)
    low, high = gain - margin(differences), gain + margin(differences)
    finding = "which is within the noise"
    if low > 0 or high < 0:
        finding = "a gain that exceeds the noise" if low > 0 else "so the paper's rates are better"
    verdict = (
        f"On {count} fresh seeds the tuned settings change {measure} by {gain:+.2f} "
        f"({CONFIDENCE:.0%} interval {low:+.2f} to {high:+.2f}), {finding}."
    )
    if same:
        verdict = "No trial beat the paper's rates, so they are the winner."
    return Tuned(best, measure, scores, control, gain, (low, high), low > 0, verdict)
