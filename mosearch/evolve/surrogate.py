"""A search that screens many candidates with learned models for each one that it evaluates."""

import itertools

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from mosearch.evolve import operators
from mosearch.evolve.forecast import Forecast
from mosearch.evolve.improvement import Improvement
from mosearch.evolve.problem import SearchProblem
from mosearch.space import Genome

FIRST = 20  # genomes in the first batch
BATCH = 4  # and in later ones, until a twenty-fifth of the evaluations so far is more
KEPT = (0.6, 0.3)  # in turn, the share of its genes that a first genome over a limit keeps
PARENTS = 24
ROUNDS, BROOD = 3, 400  # candidates are bred in rounds, each from the most promising so far
SHORTLIST = 160
ELSEWHERE = 1e-9  # the worth of a gain outside the band whose turn it is


class Surrogate:
    """Proposes the batches with the greatest expected hypervolume improvement."""

    def __init__(self, problem: SearchProblem, rng: Generator) -> None:
        self._problem, self._rng = problem, rng
        self._forecast = Forecast(problem, rng)
        self._blas = ThreadpoolController().select(user_api="blas")
        self._picks, self._begun = 0, False

    def propose(self) -> list[Genome]:
        """New genomes within the limits. None may be found, though another call may find some."""
        problem = self._problem
        if not self._begun or not problem.feasible(problem.scores):
            self._begun = True
            return self._within_limits(self._blind())
        size = max(BATCH, len(problem.scores) // 25)
        # The order of a threaded sum varies, and one changed bit would derail a replay.
        with self._blas.limit(limits=1):
            improvement = self._forecast.learn()
            shortlist = self._screen(improvement, max(SHORTLIST, 2 * size))
            return self._choose(improvement, shortlist, size) if shortlist else []

    def _blind(self) -> list[Genome]:
        """With nothing to learn from: the starts, and steps toward the limits or at random."""
        problem = self._problem
        genomes = problem.space.starts()
        if problem.rejected and not problem.scores:
            genomes = genomes + self._breed(
                sorted(problem.rejected, key=problem.violation)[:2], FIRST
            )
        new = list(dict.fromkeys(genome for genome in genomes if not problem.seen(genome)))
        count = max(FIRST - len(new), 2)
        drawn = problem.genomes(operators.balanced(problem.sizes, count, self._rng))
        spare = operators.unseen(problem, count, self._rng)  # for any that repair made alike
        every = dict.fromkeys(g for g in new + drawn + spare if not problem.seen(g))
        return list(every)[: len(new) + count]

    def _within_limits(self, genomes: list[Genome]) -> list[Genome]:
        """Each genome that keeps the limits, or else a cross of it with one that does.

        Under a tight limit, a model that began with the few that keep it would stay near them.
        """
        problem = self._problem
        batch = list(filter(problem.admits, genomes))
        if mate := next(iter(problem.scores or batch), None):
            for genome in filter(problem.rejected.__contains__, genomes):
                draws = self._rng.random(len(genome))
                X = np.where(draws < np.array(KEPT)[:, None], genome, mate)
                batch += itertools.islice(filter(problem.admits, problem.genomes(X)), 1)
        return [genome for genome in dict.fromkeys(batch) if genome not in problem.scores]

    def _screen(self, improvement: Improvement, count: int) -> list[Genome]:
        """The most promising new genomes of every band that a few rounds of breeding find."""
        forecast = self._forecast
        parents = forecast.best[: max(PARENTS, forecast.front_size)]
        brood = operators.unseen(self._problem, BROOD // 8, self._rng)
        gains: dict[Genome, np.ndarray] = {}
        leaders: list[Genome] = []
        for _ in range(ROUNDS):
            brood += self._breed(parents, BROOD)
            new = [g for g in dict.fromkeys(brood) if g not in gains and not self._problem.seen(g)]
            if not new:
                break
            U, costs, spreads = forecast.describe(new)
            found = improvement.gains(*forecast.model.predict(U), improvement.fits(costs, spreads))
            gains.update(zip(new, found, strict=True))
            genomes, table = list(gains), np.array(list(gains.values()))
            table = np.column_stack([table.sum(axis=1), table[:, table.any(axis=0)]])
            places = (-table).argsort(axis=0, kind="stable").argsort(axis=0).min(axis=1)
            leaders = [genomes[i] for i in places.argsort(kind="stable")[:count]]
            parents, brood = leaders[:PARENTS], []
        return leaders

    def _breed(self, parents: list[Genome], count: int) -> list[Genome]:
        """Children near their parents: a third are crossed, and most change only a gene or two."""
        rng, sizes = self._rng, self._problem.sizes
        pairs = np.array(parents)[rng.integers(len(parents), size=(2, count))]
        X, mates = pairs[0], pairs[1]
        swapped = rng.random(X.shape) < rng.choice([0, 0, 0.5], (count, 1))
        X = np.where(swapped, mates, X)
        changes = rng.choice([0, 1, max(2, len(sizes) / 12)], (count, 1))
        return self._problem.genomes(operators.mutated(X, sizes, changes / len(sizes), True, rng))

    def _choose(self, improvement: Improvement, shortlist: list[Genome], size: int) -> list[Genome]:
        """Fill a batch greedily, treating each pick as if it had scored as predicted."""
        model = self._forecast.model
        U, costs, spreads = self._forecast.describe(shortlist)
        mean, covariance = model.predict(U)[0], model.covariance(U)
        fits = improvement.fits(costs, spreads)
        batch: list[Genome] = []
        left = np.ones(len(shortlist), dtype=bool)
        for _ in range(min(len(shortlist), 2 * size)):
            # Bands take turns, or one where the model is always too hopeful would get every pick.
            self._picks += 1
            gains = improvement.gains(mean, covariance.diagonal(), fits)
            gain = gains[:, self._picks % improvement.bands] + ELSEWHERE * gains.sum(axis=1)
            pick = int(np.where(left, gain, -np.inf).argmax())
            left[pick] = False
            if self._problem.admits(shortlist[pick]):
                batch.append(shortlist[pick])
                improvement.assume(mean[pick], fits[pick])
                column = covariance[pick]
                covariance -= np.outer(column, column / (column[pick] + model.noise))
            if len(batch) == size:
                break
        return batch
