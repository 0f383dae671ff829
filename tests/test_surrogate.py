import tracemalloc

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from threadpoolctl import threadpool_limits
from toy_spaces import Bits, Networks, problem_for, search

from mosearch import pareto
from mosearch.evolve.forecast import Forecast
from mosearch.evolve.gaussian import GaussianProcess

SEEDS = range(2)


def true_points(problem):
    """Without the noise, which a search could otherwise win by luck."""
    return problem.objectives.points(map(problem.space.truth, problem.scores))


@pytest.mark.parametrize("costs", [("flops",), ("flops", "params")])
def test_beats_nsga2_and_random_search_that_have_twice_the_evaluations(costs):
    class NoStarts(Networks):
        def starts(self):
            return []

    budgets = {"surrogate": 80, "nsga2": 160, "random": 160}
    found = {
        name: [true_points(search(problem_for(NoStarts(), costs), name, n, seed=s)) for s in SEEDS]
        for name, n in budgets.items()
    }
    every = np.vstack([points for runs in found.values() for points in runs])
    best = every[pareto.front(every)]
    ours, *rivals = (np.mean([pareto.hypervolume(p, best) for p in r]) for r in found.values())
    assert ours > max(rivals)


def test_one_objective_under_a_limit_learns_the_cost():
    def run(algorithm, seed):
        problem = problem_for(Networks(), limits={"flops": 1.5e6})
        return search(problem, algorithm, 80, seed=seed)

    seeds = range(10)  # one run's best error varies by as much as the searches differ
    ours, *rivals = ([run(a, seed) for seed in seeds] for a in ("surrogate", "nsga2", "random"))
    for problem in ours:
        assert len(problem.scores) == 80
        assert len(problem.counted) <= 2 * 80
        assert max(metrics["flops"] for metrics in problem.scores.values()) <= 1.5e6
    errors = [np.mean([true_points(p).min() for p in runs]) for runs in (ours, *rivals)]
    assert errors[0] < min(errors[1:])


def test_beats_the_ga_on_162_bits():
    ours, ga = (search(problem_for(Bits((2,) * 162)), a, 80) for a in ("surrogate", "ga"))
    assert true_points(ours).min() < true_points(ga).min()


def test_the_guide_is_modelled_in_place_of_the_objective():
    problem = problem_for(Bits((2,) * 20))
    problem.scores = {(n, *[0] * 19): {"acc": 50 + n, "likelihood": 50 - n} for n in range(2)}
    for modelled, best in (problem.objectives, 1), (problem.objectives.by_likelihood(), 0):
        problem.modelled, forecast = modelled, Forecast(problem, np.random.default_rng(0))
        forecast.learn()
        assert forecast.best[0][0] == best


def test_the_models_memory_is_linear_in_the_genes():
    problem = problem_for(Bits((2,) * 5000))
    tracemalloc.start()
    Forecast(problem, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 4000  # bytes


def test_steers_away_from_failures():
    problem = search(problem_for(Bits(), fails=lambda genome: genome[3] == 1), "surrogate", 60)
    assert list(problem.scores.values())[20:].count(None) < 10


def test_the_blas_thread_count_changes_nothing():
    def order(threads):
        with threadpool_limits(threads):
            return list(search(problem_for(Networks(), ("flops",)), "surrogate", 40).scores)

    assert order(1) == order(2)


def test_the_model_finds_the_features_that_matter():
    rng = np.random.default_rng(0)
    U, model = rng.random((160, 8)), GaussianProcess([(i,) for i in range(8)])
    y = np.sin(5 * U[:, 0]) + U[:, 1]
    model.fit(U[:60], y[:60], 60)
    mean, variance = model.predict(U[60:])
    assert np.std(mean - y[60:]) < 0.15 * np.std(y)
    assert model.covariance(U[60:]).diagonal() == pytest.approx(variance)

    def loss(theta):
        return model._loss(theta, U[:60], y[:60])

    theta = rng.normal(size=model._theta.shape)
    numeric = approx_fprime(theta, lambda theta: loss(theta)[0], 1e-6)
    assert loss(theta)[1] == pytest.approx(numeric, rel=1e-3, abs=1e-3)
