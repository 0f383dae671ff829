"""A search that screens many candidates with learned models for each one that it evaluates."""

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from mosearch import pareto
from mosearch.search import operators
from mosearch.search.cost_model import CostModel
from mosearch.search.features import Features
from mosearch.search.gaussian import GaussianProcess
from mosearch.search.improvement import Improvement, Warp
from mosearch.search.problem import FAILED, SearchProblem
from mosearch.space import Genome

FIRST = 10  # genomes in the first batch
BATCH = 4  # and in later ones, until a twenty-fifth of the evaluations so far is more
MEMORY = 256  # observations in the model of error, whose cost is their cube
PARENTS = 24
ROUNDS, BROOD = 3, 400  # candidates are bred in rounds, each from the most promising so far
SHORTLIST = 160
NOISY = 1.0
SMOOTH = 0.0
EXPLORE = 1.0


class Surrogate:
    """Proposes the batches with the greatest expected hypervolume improvement."""

    def __init__(self, problem: SearchProblem, rng: Generator) -> None:
        self._problem, self._rng = problem, rng
        self._features = Features(problem.space.genes)
        self._costs = CostModel(problem, self._features)
        costs = [("cost", name) for name in problem.objectives.counted]
        self._model = GaussianProcess(self._features.kinds + costs)
        self._ordered = np.array([gene.ordered for gene in problem.space.genes])
        self._blas = ThreadpoolController().select(user_api="blas")
        self._cheapest = np.full(len(costs), np.inf)

    def propose(self) -> list[Genome]:
        """New genomes within the limits. None may be found, though another call may find some."""
        problem = self._problem
        if not problem.feasible(problem.scores):
            return list(filter(problem.admits, self._blind()))
        size = max(BATCH, len(problem.scores) // 25)
        # The order of a threaded sum varies, and one changed bit would derail a replay.
        with self._blas.limit(limits=1):
            parents = self._learn()
            shortlist = self._screen(parents, max(SHORTLIST, 2 * size))
        return self._choose(shortlist, size) if shortlist else []

    def _blind(self) -> list[Genome]:
        """With nothing to learn from: the starts, and steps toward the limits or at random."""
        problem = self._problem
        genomes = problem.space.starts()
        if closest := sorted(problem.rejected, key=problem.violation)[:2] * (not problem.scores):
            genomes = genomes + self._breed(np.array(closest), FIRST)
        new = list(dict.fromkeys(genome for genome in genomes if not problem.seen(genome)))
        more = operators.unseen(problem, max(FIRST - len(new), 2), self._rng)
        return list(dict.fromkeys(new + more))

    def _learn(self) -> np.ndarray:
        """Fit the models to what has been seen, and return the genomes to breed from."""
        problem = self._problem
        good = [genome for genome in problem.scores if not problem.violation(genome)]
        points = problem.objectives.points(problem.feasible(good))
        errors, costs = points[:, 0], self._costs.exact(good)
        best = np.lexsort((self._rng.random(len(good)), pareto.ranks(points)))
        kept = np.union1d(best[: MEMORY // 2], np.arange(len(good))[-MEMORY // 2 :])
        kept = kept if len(good) > MEMORY else best
        self._costs.fit()
        self._warp = warp = Warp(errors)
        self._cost_scale = np.where(costs.std(axis=0) > 1e-9, costs.std(axis=0), 1)
        U = self._inputs(self._features(np.array([good[i] for i in kept])), costs[kept])
        y = warp(errors[kept])
        seen = (*problem.rejected, *problem.scores)
        if failed := [g for g in seen if problem.violation(g) == FAILED][-MEMORY // 4 :]:
            # Counted as the worst yet, failures steer the search away from their kind.
            U = np.vstack([U, self._describe(failed)[0]])
            y = np.append(y, np.full(len(failed), y.max()))
        self._model.fit(U, y, len(good) + len(failed))
        if SMOOTH:
            errors = errors.copy()
            errors[kept] = warp.inverse(
                (1 - SMOOTH) * y[: len(kept)] + SMOOTH * self._model.predict(U[: len(kept)])[0]
            )
        self._improvement = Improvement(
            errors, costs, points.shape[1] - 1, self._cheapest, self._costs.limits, warp, self._rng
        )
        return np.array([good[i] for i in best[: max(PARENTS, len(pareto.front(points)))]])

    def _inputs(self, U: np.ndarray, costs: np.ndarray) -> np.ndarray:
        return np.hstack([U, np.nan_to_num(costs) / self._cost_scale])

    def _describe(self, genomes: list[Genome]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The error model's inputs, and the mean and spread of the costs."""
        U = self._features(np.array(genomes))
        costs, spreads = self._costs.predict(genomes, U)
        return self._inputs(U, costs), costs, spreads

    def _forecast(self, genomes: list[Genome]) -> tuple[np.ndarray, ...]:
        """The error model's inputs, its mean and variance, and the chance of each budget."""
        U, costs, spreads = self._describe(genomes)
        self._cheapest = np.fmin(self._cheapest, np.fmin.reduce(costs))
        return U, *self._model.predict(U), np.nan_to_num(self._improvement.fits(costs, spreads))

    def _gain(self, mean: np.ndarray, variance: np.ndarray, fits: np.ndarray) -> np.ndarray:
        return self._improvement.gain(
            mean, EXPLORE * np.sqrt(variance + NOISY * self._model.noise), fits
        )

    def _screen(self, parents: np.ndarray, count: int) -> list[Genome]:
        """The most promising new genomes that a few rounds of breeding find."""
        gains: dict[Genome, float] = {}
        brood = operators.unseen(self._problem, BROOD // 8, self._rng)
        for _ in range(ROUNDS):
            brood += self._breed(parents, BROOD)
            new = [g for g in dict.fromkeys(brood) if g not in gains and not self._problem.seen(g)]
            if not new:
                break
            gains.update(zip(new, self._gain(*self._forecast(new)[1:]).tolist(), strict=True))
            leaders = sorted(gains, key=gains.__getitem__, reverse=True)[:PARENTS]
            parents, brood = np.array(leaders), []
        return sorted(gains, key=gains.__getitem__, reverse=True)[:count]

    def _breed(self, parents: np.ndarray, count: int) -> list[Genome]:
        rng, sizes = self._rng, self._problem.sizes
        X, mates = parents[rng.integers(len(parents), size=(2, count))]
        X = np.where(rng.random(X.shape) < rng.choice([0, 0, 0.5], (count, 1)), mates, X)
        changes = rng.choice([0, 1, max(2, len(sizes) / 12)], (count, 1))
        return self._problem.genomes(operators.mutated(X, sizes, changes / len(sizes), True, rng))

    def _choose(self, shortlist: list[Genome], size: int) -> list[Genome]:
        """Fill a batch greedily, treating each pick as if it had scored as predicted."""
        with self._blas.limit(limits=1):
            U, mean, _, fits = self._forecast(shortlist)
            covariance = self._model.covariance(U)
        batch: list[Genome] = []
        left = np.ones(len(shortlist), dtype=bool)
        for _ in range(min(len(shortlist), 2 * size)):
            gains = self._gain(mean, np.maximum(covariance.diagonal(), 1e-12), fits)
            pick = int(np.where(left, gains, -np.inf).argmax())
            left[pick] = False
            if self._problem.admits(shortlist[pick]):
                batch.append(shortlist[pick])
                self._improvement.assume(mean[pick], fits[pick])
                column = covariance[pick]
                covariance -= np.outer(column, column / (column[pick] + self._model.noise))
            if len(batch) == size:
                break
        return batch
