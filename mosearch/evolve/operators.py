"""The papers' genetic operators, for pymoo, on binary and integer genes alike."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.random import Generator
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.core.population import Population
from pymoo.core.repair import Repair
from pymoo.core.sampling import Sampling
from pymoo.core.selection import Selection
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance

from mosearch import pareto
from mosearch.evolve.problem import SearchProblem
from mosearch.space import Genome

LISTABLE = 100_000  # genomes, in a space small enough to walk through
SHUFFLES = 200  # tried for each gene of a balanced sample


class UniformSampling(Sampling):
    """Every choice of every gene is equally likely: Bernoulli(0.5) for a bit."""

    def _do(
        self, problem: SearchProblem, count: int, *args: Any, random_state: Generator, **kwargs: Any
    ) -> np.ndarray:
        return uniform(problem.sizes, count, random_state)


class SwapCrossover(Crossover):
    """A pair is crossed with chance `p_c`; it then swaps each gene with chance `pb_c`."""

    def __init__(self, p_c: float, pb_c: float) -> None:
        super().__init__(n_parents=2, n_offsprings=2, prob=p_c)  # pymoo applies `prob` to pairs
        self.pb_c = pb_c

    def _do(
        self, problem: Any, X: np.ndarray, *args: Any, random_state: Generator, **kwargs: Any
    ) -> np.ndarray:
        # X is (parent, pair, gene).
        return np.where(random_state.random(X.shape[1:]) < self.pb_c, X[::-1], X)


class ChoiceMutation(Mutation):
    """An individual is mutated with chance `p_m`; each gene then changes with chance `pb_m`.

    A changed gene takes any other choice. With `at_least_one`, a mutated individual in which no
    gene was drawn has one changed at random.
    """

    def __init__(self, p_m: float, pb_m: float, at_least_one: bool = False) -> None:
        super().__init__(prob=p_m)  # pymoo applies `prob` to individuals
        self.pb_m, self.at_least_one = pb_m, at_least_one

    def _do(
        self, problem: Any, X: np.ndarray, *args: Any, random_state: Generator, **kwargs: Any
    ) -> np.ndarray:
        return mutated(X, problem.sizes, self.pb_m, self.at_least_one, random_state)


class SpaceRepair(Repair):
    """Rounds, clips and applies the space's own repair."""

    def _do(self, problem: SearchProblem, X: np.ndarray, **kwargs: Any) -> np.ndarray:
        return np.array(problem.genomes(X))


class Tournament(Selection):
    """Each parent is the best, by `standing`, of `size` individuals drawn with replacement.

    pymoo's own tournament compares only two, whatever its `pressure`.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def _do(
        self,
        problem: Any,
        pop: Population,
        n_select: int,
        n_parents: int,
        *args: Any,
        random_state: Generator,
        **kwargs: Any,
    ) -> np.ndarray:
        # Contestants come in random order, so taking the first of the best breaks ties fairly.
        drawn = random_state.integers(len(pop), size=(n_select, n_parents, self.size))
        winners = standing(pop)[drawn].argmin(axis=2, keepdims=True)
        return np.take_along_axis(drawn, winners, axis=2)[..., 0]


def standing(pop: Population) -> np.ndarray:
    """Each individual's place, 0 the best: by violation, then front, then crowding distance."""
    points, violations = pop.get("F"), pop.get("CV")[:, 0]
    layers, crowding = pareto.ranks(points), np.zeros(len(pop))
    if points.shape[1] > 1:
        for layer in np.unique(layers[violations == 0]):
            members = np.flatnonzero(layers == layer)
            # Copies share a distance; otherwise one of them would look crowded by the other.
            distinct, copies = np.unique(points[members], axis=0, return_inverse=True)
            distances = (
                calc_crowding_distance(distinct) if len(distinct) > 2 else np.full(2, np.inf)
            )
            crowding[members] = distances[copies.ravel()]
    keys = np.column_stack([violations, layers, -crowding])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def uniform(sizes: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    return rng.integers(sizes, size=(count, len(sizes)))


def balanced(sizes: np.ndarray, count: int, usual: dict[int, int], rng: Generator) -> np.ndarray:
    """Random rows in which a gene's choices are equally common, to within one.

    A gene in `usual` instead leaves that choice in only a quarter of the rows, or in as many as
    it takes to try each other choice once.

    Each gene takes the shuffle that least repeats the agreements between rows so far, so that its
    effect can be told from the other genes'.
    """
    X = (np.arange(count)[:, None] + rng.integers(sizes)) % sizes
    for gene, choice in usual.items():
        others = rng.permutation(np.delete(np.arange(sizes[gene]), choice))
        changes = min(count, max(count // 4, len(others)))
        X[:changes, gene], X[changes:, gene] = np.resize(others, changes), choice
    agreements = np.zeros((count, count))
    for column in X.T:
        shuffles = rng.permuted(np.tile(column, (SHUFFLES, 1)), axis=1)
        alike = shuffles[:, :, None] == shuffles[:, None]
        best = (alike * agreements).sum(axis=(1, 2)).argmin()
        column[:] = shuffles[best]
        agreements += alike[best]
    return X


def mutated(
    X: np.ndarray, sizes: np.ndarray, rate: float | np.ndarray, at_least_one: bool, rng: Generator
) -> np.ndarray:
    """The rows with each gene moved to another choice with chance `rate`."""
    free = np.flatnonzero(sizes > 1)
    changed = (rng.random(X.shape) < rate) & (sizes > 1)
    if at_least_one and len(free):
        spared = np.flatnonzero(~changed.any(axis=1))
        changed[spared, rng.choice(free, len(spared))] = True
    return (X + changed * rng.integers(1, np.maximum(sizes, 2), size=X.shape)) % sizes


def children(
    problem: SearchProblem, parents: list[Genome], count: int, rng: Generator
) -> list[Genome]:
    """Genomes near their parents: a third are crossed, and most change only a gene or two."""
    sizes = problem.sizes
    pairs = np.array(parents)[rng.integers(len(parents), size=(2, count))]
    X, mates = pairs[0], pairs[1]
    swapped = rng.random(X.shape) < rng.choice([0, 0, 0.5], (count, 1))
    X = np.where(swapped, mates, X)
    changes = rng.choice([0, 1, max(2, len(sizes) / 12)], (count, 1))
    return problem.genomes(mutated(X, sizes, changes / len(sizes), True, rng))


def unseen(problem: SearchProblem, count: int, rng: Generator) -> list[Genome]:
    """`count` uniform genomes that the problem hasn't seen; fewer as the space runs out."""
    found: dict[Genome, None] = {}
    draws = (problem.genomes(uniform(problem.sizes, count, rng)) for _ in range(200))
    for genome in itertools.chain.from_iterable(draws):
        if not problem.seen(genome):
            found[genome] = None
        if len(found) == count:
            return list(found)
    if not found and math.prod(problem.space.sizes) <= LISTABLE:
        every = rng.permutation(np.argwhere(np.ones(problem.space.sizes)))
        found = dict.fromkeys(g for g in problem.genomes(every) if not problem.seen(g))
    return list(found)[:count]
