from itertools import combinations

import numpy as np
import pytest
from pymoo.core.population import Population
from toy_spaces import Bits, Networks, problem_for

from mosearch.evolve import operators

MANY = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def population(points, violations=None):
    points = np.array(points, dtype=float)
    violations = np.zeros(len(points)) if violations is None else np.array(violations)
    return Population.new(F=points, G=violations[:, None])


def wins(pop, size, rng):
    winners = operators.Tournament(size).do(None, pop, MANY, 2, to_pop=False, random_state=rng)
    return np.bincount(winners.ravel(), minlength=len(pop)) / winners.size


@pytest.mark.parametrize("count", [1, 7, 20])
def test_balanced_rows_hold_each_choice_equally_often_and_at_random(count, rng):
    sizes = np.array([2, 5, 1, 5, 30])
    draws = np.array([operators.balanced(sizes, count, {}, rng) for _ in range(600)])
    for gene, size in enumerate(sizes):
        assert all(np.ptp(np.bincount(X[:, gene], minlength=size)) <= 1 for X in draws)
        assert set(draws[:, 0, gene]) == set(range(size))
    assert (draws[..., 1] == draws[..., 3]).mean() == pytest.approx(1 / 5, abs=0.05)


@pytest.mark.parametrize(
    ("size", "count", "expected"),
    [(3, 16, [2, 2, 12]), (9, 12, [1] * 8 + [4]), (5, 2, [0, 0, 0, 1, 1])],
)
def test_balanced_rows_leave_a_usual_choice_just_enough_to_try_the_rest(size, count, expected, rng):
    column = operators.balanced(np.array([size]), count, {0: 1}, rng)[:, 0]
    found = np.bincount(column, minlength=size)
    assert sorted(found) == expected
    assert found[1] == (expected[-1] if count >= size else 0)


def test_balanced_rows_cover_more_pairs_of_choices_than_shuffled_ones(rng):
    def covered(X):
        return np.mean([len(set(zip(a, b, strict=True))) for a, b in combinations(X.T, 2)])

    draws = [operators.balanced(np.full(6, 5), 20, {}, rng) for _ in range(20)]
    assert min(map(covered, draws)) > max(covered(rng.permuted(X, axis=0)) for X in draws)


def test_sampling_is_uniform_over_each_genes_choices(rng):
    X = operators.UniformSampling().do(problem_for(Bits((2, 5, 1))), MANY, random_state=rng)
    for column, size in zip(X.get("X").T, (2, 5, 1), strict=True):
        assert np.bincount(column) / MANY == pytest.approx([1 / size] * size, abs=0.025)


@pytest.mark.parametrize(("p_c", "pb_c"), [(0.2, 0.2), (0.9, 0.5)])
def test_crossover_rates(p_c, pb_c, rng):
    pair = Population.new(X=np.array([[0] * 80, [2] * 80]))
    crossover, problem = operators.SwapCrossover(p_c, pb_c), problem_for(Bits((3,) * 80))
    children = crossover.do(problem, pair, np.tile([0, 1], (MANY, 1)), random_state=rng)
    first, second = children.get("X").reshape(2, MANY, 80)
    assert (first + second == 2).all()
    crossed = first.any(axis=1)
    assert crossed.mean() == pytest.approx(p_c, abs=0.02)
    assert (first[crossed] == 2).mean() == pytest.approx(pb_c, abs=0.01)


@pytest.mark.parametrize("size", [2, 5])
def test_mutation_rates(size, rng):
    pop, problem = Population.new(X=np.zeros((MANY, 162), int)), problem_for(Bits((size,) * 162))
    X = operators.ChoiceMutation(0.8, 0.05).do(problem, pop, random_state=rng).get("X")
    changed = X.any(axis=1)
    assert changed.mean() == pytest.approx(0.8, abs=0.02)
    assert (X[changed] != 0).mean() == pytest.approx(0.05, abs=0.002)
    shares = np.bincount(X[X != 0])[1:] / np.count_nonzero(X)
    assert shares == pytest.approx([1 / (size - 1)] * (size - 1), abs=0.02)


def test_at_least_one_changes_every_mutated_individual(rng):
    pop, problem = Population.new(X=np.zeros((MANY, 16), int)), problem_for(Bits((5, 1) * 8))
    X = operators.ChoiceMutation(0.2, 1 / 16, True).do(problem, pop, random_state=rng).get("X")
    assert X.any(axis=1).mean() == pytest.approx(0.2, abs=0.02)
    assert not X[:, 1::2].any()


def test_repair_rounds_clips_and_applies_the_spaces_own():
    X = np.array([[-3.0, 0.6, 99, *[1.2] * 39]])
    repaired = operators.SpaceRepair().do(problem_for(Networks()), Population.new(X=X)).get("X")
    assert repaired[0, :3].tolist() == [0, 1, 4]
    assert repaired[0, 15:24].tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_every_contestant_counts(size, rng):
    expected = -np.diff(np.linspace(1, 0, 6) ** size)
    assert wins(population(np.arange(5)[:, None]), size, rng) == pytest.approx(expected, abs=0.02)


def test_standing_is_by_violation_then_front_then_crowding():
    points = [[0, 10], [1, 9], [5, 5], [10, 0], [6, 6], [99, 99], [99, 99]]
    pop = population(points, [0, 0, 0, 0, 0, 2, 1])
    assert operators.standing(pop).tolist() == [0, 2, 1, 0, 3, 5, 4]


def test_ties_among_the_infeasible_are_fair_and_seeded():
    pop = population([[1, 1]] * 4, [1] * 4)
    first, again = (wins(pop, 3, np.random.default_rng(1)) for _ in range(2))
    assert first.tolist() == again.tolist()
    assert first == pytest.approx([0.25] * 4, abs=0.02)
