"""Run a search: the papers' GAs, NSGA-II, the surrogate or random sampling."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from pymoo.core.mating import Mating
from pymoo.core.population import Population

from mosearch.errors import InputError, unknown
from mosearch.evolve import operators
from mosearch.evolve.problem import OutOfTime, SearchProblem
from mosearch.evolve.settings import ALGORITHMS, GaSettings
from mosearch.space import Genome

PATIENCE = 20  # generations without an evaluation, after which a search has stalled


def run_search(
    problem: SearchProblem,
    algorithm: str,
    ga: GaSettings,
    *,
    evaluations: int | None,
    generations: int | None,
    seed: int,
) -> list[dict[str, float]]:
    """Search until either budget is spent, or nothing new within the limits can be found.

    The results are in `problem.scores`. The same seed and answers give the same search.

    Args:
        problem: What to search.
        algorithm: `ga`, `nsga2`, `surrogate` or `random`.
        ga: The GA's settings. `surrogate` and `random` use only `population`, as the number of
            evaluations in a generation.
        evaluations: The most genomes to score.
        generations: The most generations after the initial one.
        seed: Seeds every random choice.

    Returns:
        For each generation with a feasible genome: the `evaluations` so far, and the `best`,
        `mean` and `worst` quality of its feasible genomes, in percent.
    """
    if algorithm not in ALGORITHMS:
        raise unknown("algorithm", algorithm, ALGORITHMS)
    if evaluations is None and generations is None:
        raise InputError("a search needs a number of evaluations or of generations")
    rng = np.random.default_rng(seed)
    if algorithm == "surrogate":
        populations = _guided(problem, ga.population, evaluations, rng)
    elif algorithm == "random":
        populations = _sampled(problem, ga.population, evaluations, rng)
    else:
        populations = _evolved(problem, ga, algorithm == "nsga2", evaluations, not generations, rng)
    history: list[dict[str, float]] = []

    def record(genomes: list[Genome]) -> None:
        if values := [m[problem.objectives.quality] for m in problem.feasible(genomes)]:
            best, mean, worst = max(values), sum(values) / len(values), min(values)
            done = len(problem.scores)
            history.append({"evaluations": done, "best": best, "mean": mean, "worst": worst})

    try:
        for genomes in itertools.islice(
            populations, None if generations is None else generations + 1
        ):
            record(genomes)
            if evaluations is not None and len(problem.scores) >= evaluations:
                break
    except OutOfTime:
        record(list(problem.scores)[int(history[-1]["evaluations"]) if history else 0 :])
    return history


def _first(problem: SearchProblem, genomes: list[Genome], cap: int | None) -> list[Genome]:
    """The scored first generation, with the space's starts in it if the limits admit no other."""
    if not any(map(problem.admits, genomes)):
        starts = list(filter(problem.admits, problem.space.starts()))
        genomes = [*starts, *genomes][: len(genomes)]
    problem.score(genomes, cap)
    return genomes


def _sampled(
    problem: SearchProblem, size: int, cap: int | None, rng: Generator
) -> Iterator[list[Genome]]:
    yield _first(problem, operators.unseen(problem, size, rng), cap)
    idle = 0
    while idle < PATIENCE and (genomes := operators.unseen(problem, size, rng)):
        problem.score(genomes, cap)
        idle = 0 if any(genome in problem.scores for genome in genomes) else idle + 1
        yield genomes


def _guided(
    problem: SearchProblem, size: int, cap: int | None, rng: Generator
) -> Iterator[list[Genome]]:
    from mosearch.evolve.surrogate import Surrogate

    surrogate = Surrogate(problem, rng)
    waiting: list[Genome] = []
    idle = 0
    for start in itertools.count(len(problem.scores), size):
        end = start + size if cap is None else min(cap, start + size)
        while len(problem.scores) < end and idle < PATIENCE:
            # A batch that crosses the end of a generation is finished in the next.
            waiting = [g for g in waiting if not problem.seen(g)] or surrogate.propose()
            idle = 0 if waiting else idle + 1
            problem.score(waiting, end)
        yield list(problem.scores)[start:]
        if idle == PATIENCE:
            return


def _evolved(
    problem: SearchProblem,
    ga: GaSettings,
    nsga2: bool,
    cap: int | None,
    restart: bool,
    rng: Generator,
) -> Iterator[list[Genome]]:
    """With `restart`, a stalled population takes in new genomes, so that the budget is spent."""
    mating = Mating(
        operators.Tournament(ga.tournament),
        operators.SwapCrossover(ga.p_c, ga.pb_c),
        operators.ChoiceMutation(ga.p_m, ga.pb_m, ga.at_least_one),
    )
    sample = operators.UniformSampling().do(problem, ga.population, random_state=rng)
    genomes = _first(problem, problem.genomes(sample.get("X")), cap)
    idle = 0
    while True:
        yield genomes
        parents = _population(problem, genomes)
        if restart and idle >= PATIENCE:
            offspring = operators.unseen(problem, ga.population, rng)
            if not offspring or idle == 2 * PATIENCE:
                return
        else:
            bred = mating.do(problem, parents, ga.population, random_state=rng)
            offspring = problem.genomes(bred.get("X"))
        before = len(problem.scores)
        problem.score(offspring, cap)
        idle = 0 if len(problem.scores) > before else idle + 1
        offspring = list(filter(problem.seen, offspring))  # the cap may have cut the rest off
        if nsga2 or ga.elitist:
            pool = list(dict.fromkeys(genomes + offspring)) if nsga2 else genomes + offspring
            places = operators.standing(_population(problem, pool))
            order = np.lexsort((rng.random(len(pool)), places))
            genomes = [pool[i] for i in order[: ga.population]]
        else:
            genomes = offspring


def _population(problem: SearchProblem, genomes: list[Genome]) -> Population:
    X = np.array(genomes)
    F, G = problem.evaluate(X, return_values_of=["F", "G"])
    return Population.new(X=X, F=F, G=G)
