"""The surrogate's first batches, which are chosen before there is anything to model."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from mosearch.evolve import operators
from mosearch.evolve.problem import SearchProblem
from mosearch.space import Genome

FIRST = 20  # genomes to evaluate before modelling
PLAIN = 10  # the most plain genomes, which make the same choice in every categorical gene
VARIED = 12  # the fewest variations on the best of those
KEPT = (0.6, 0.3)  # in turn, the share of its genes that a genome over a limit keeps


def opening(problem: SearchProblem, rng: Generator) -> Iterator[list[Genome]]:
    """Batches within the limits, until one genome is feasible. Score each before the next.

    A random mix of operations is often broken, which hides what its good choices are worth. So
    categorical genes are tried a few at a time, in a plain network that is known to work.
    """
    starts = [genome for genome in problem.space.starts() if not problem.seen(genome)]
    categorical = np.array([gene.categorical for gene in problem.space.genes])
    if categorical.any():
        sizes = problem.sizes
        choices = np.sort(rng.permutation(sizes[categorical].max())[:PLAIN])
        rows = np.where(categorical, choices[:, None] % sizes, sizes // 2)
        plain = problem.genomes(rows)
        yield _within_limits(problem, starts + plain, rng)
        usual = {}
        if sound := [i for i, genome in enumerate(plain) if problem.feasible([genome])]:
            errors = problem.modelled.points(problem.feasible(plain))[:, 0]
            best = rows[sound[errors.argmin()]]
            usual = {gene: best[gene] for gene in np.flatnonzero(categorical).tolist()}
        count = max(FIRST - len(problem.scores), VARIED)
        yield _drawn(problem, [], count, usual, rng)
    else:
        yield _drawn(problem, starts, max(FIRST - len(starts), 2), {}, rng)
    while not problem.feasible(problem.scores):
        nearest = [] if problem.scores else sorted(problem.rejected, key=problem.violation)[:2]
        steps = operators.children(problem, nearest, FIRST, rng) if nearest else []
        steps = [genome for genome in dict.fromkeys(steps) if not problem.seen(genome)]
        yield _drawn(problem, steps, max(FIRST - len(steps), 2), {}, rng)


def _drawn(
    problem: SearchProblem, given: list[Genome], count: int, usual: dict[int, int], rng: Generator
) -> list[Genome]:
    """The given genomes and `count` from a balanced sample, brought within the limits."""
    drawn = problem.genomes(operators.balanced(problem.sizes, count, usual, rng))
    spare = operators.unseen(problem, count, rng)  # for any that repair made alike
    every = dict.fromkeys(g for g in given + drawn + spare if not problem.seen(g))
    return _within_limits(problem, list(every)[: len(given) + count], rng)


def _within_limits(problem: SearchProblem, genomes: list[Genome], rng: Generator) -> list[Genome]:
    """Each genome that keeps the limits, or else a cross of it with one that does.

    Under a tight limit, a model that began with the few that keep it would stay near them.
    """
    batch = list(filter(problem.admits, genomes))
    if mate := next(iter(problem.scores or batch), None):
        for genome in filter(problem.rejected.__contains__, genomes):
            draws = rng.random(len(genome))
            X = np.where(draws < np.array(KEPT)[:, None], genome, mate)
            batch += itertools.islice(filter(problem.admits, problem.genomes(X)), 1)
    return [genome for genome in dict.fromkeys(batch) if genome not in problem.scores]
