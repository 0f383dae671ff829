import math
import subprocess
import sys

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from toy_spaces import Bits, Networks, problem_for, search

from mosearch.errors import InputError
from mosearch.evolve.problem import FAILED, SearchProblem
from mosearch.evolve.settings import ALGORITHMS
from mosearch.objectives import Objectives

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def test_a_stock_pymoo_algorithm_drives_the_problem():
    space = Networks()
    problem = problem_for(space, ("flops",), {"flops": 4e6}, fails=lambda genome: genome[0] == 1)
    result = minimize(problem, NSGA2(pop_size=16), ("n_gen", 6), seed=0)
    scored = [genome for batch in problem.batches for genome in batch]
    assert scored == list(problem.scores)
    assert problem.rejected and None in problem.scores.values()
    assert all(space.repair(g) == g and space.truth(g)["flops"] <= 4e6 for g in scored)
    front = [problem.scores[genome] for genome in problem.genomes(result.X)]
    assert pytest.approx(problem.objectives.points(front)) == result.F


def test_nan_is_a_violation_and_never_an_objective():
    def costs(genome):
        return {"flops": math.nan if genome == (0,) else 10.0 * genome[0]}

    def score(genomes):
        return [{"acc": math.nan if g == (1,) else 90.0} | costs(g) for g in genomes]

    problem = SearchProblem(Bits((4,)), Objectives(limits={"flops": 20}), score, costs)
    F, G = problem.evaluate(np.arange(4)[:, None])
    assert np.isfinite(F).all()
    assert G[:, 0].tolist() == [FAILED, FAILED, 0, 0.5]
    assert list(problem.scores) == [(1,), (2,)]


@every_algorithm
@pytest.mark.parametrize(("evaluations", "costs"), [(1, ()), (33, ()), (47, ("flops",))])
def test_the_cap_is_exact_and_nothing_is_paid_for_twice(algorithm, evaluations, costs):
    problem = search(problem_for(Networks(), costs), algorithm, evaluations)
    assert sum(map(len, problem.batches)) == len(problem.scores) == evaluations
    assert problem.history[-1]["evaluations"] == evaluations
    assert not problem.counted


@every_algorithm
def test_generations_follow_the_initial_population(algorithm):
    problem = search(problem_for(Bits()), algorithm, generations=3, population=7)
    assert len(problem.history) == 4
    assert problem.history[0]["evaluations"] == 7
    assert all(row["best"] > row["mean"] > row["worst"] for row in problem.history)
    assert len(search(problem_for(Bits()), algorithm, generations=0).scores) == 20


@every_algorithm
def test_the_seed_alone_decides_the_search(algorithm):
    def order(seed):
        np.random.seed(None)
        problem = problem_for(Networks(), ("flops",), {"params": 8e3})
        return list(search(problem, algorithm, 30, seed=seed).scores)

    assert order(1) == order(1) != order(2)


@every_algorithm
@pytest.mark.parametrize("sizes", [(1,), (2,), (3, 3, 2, 3)])
def test_a_small_space_is_exhausted(algorithm, sizes):
    problem = search(problem_for(Bits(sizes), ("flops",)), algorithm, 1000)
    assert len(problem.scores) == math.prod(sizes)


@every_algorithm
def test_a_search_in_which_everything_fails_ends(algorithm):
    problem = search(problem_for(Bits(), ("flops",), fails=lambda genome: True), algorithm, 50)
    assert list(problem.scores.values()) == [None] * 50
    assert problem.history == []


@every_algorithm
@pytest.mark.parametrize(("limit", "found"), [(1, [(0,) * 30]), (0.5, [])])
def test_tight_limits_fall_back_on_the_starts_and_end(algorithm, limit, found):
    problem = search(problem_for(Bits(), limits={"flops": limit}), algorithm, 50)
    assert list(problem.scores) == found
    assert len(problem.counted) == len(set(problem.counted)) < 1000


def test_a_stalled_ga_still_spends_its_budget():
    assert len(search(problem_for(Bits()), "ga", 60, p_c=0, p_m=0).scores) == 60


def test_only_an_elitist_ga_keeps_its_best():
    def falls(elitist):
        history = search(problem_for(Bits()), "ga", None, 25, pb_m=0.3, elitist=elitist).history
        return (np.diff([row["best"] for row in history]) < 0).any()

    assert falls(elitist=False)
    assert not falls(elitist=True)


@pytest.mark.parametrize("algorithm", ["ga", "nsga2"])
def test_evolution_beats_random_search(algorithm):
    evolved, sampled = (search(problem_for(Bits()), a, 250) for a in (algorithm, "random"))
    assert evolved.history[-1]["mean"] > max(row["best"] for row in sampled.history)


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="did you mean 'nsga2'"):
        search(problem_for(Bits()), "nsga", 10)
    with pytest.raises(InputError, match="evaluations or of generations"):
        search(problem_for(Bits()), "ga")


def test_searching_a_table_imports_no_torch():
    modules = "mosearch.evolve.tuning, mosearch.evolve.surrogate, mosearch.spaces.table"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
