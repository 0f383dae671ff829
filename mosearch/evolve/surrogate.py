"""A search that screens many candidates with learned models for each one that it evaluates."""

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from mosearch.evolve import operators
from mosearch.evolve.forecast import Forecast
from mosearch.evolve.improvement import Improvement
from mosearch.evolve.opening import opening
from mosearch.evolve.problem import SearchProblem
from mosearch.space import Genome

BATCH = 4  # genomes, until a twenty-fifth of the evaluations so far is more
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
        self._opening, self._picks = opening(problem, rng), 0

    def propose(self) -> list[Genome]:
        """New genomes within the limits. None may be found, though another call may find some."""
        if (batch := next(self._opening, None)) is not None:
            return batch
        size = max(BATCH, len(self._problem.scores) // 25)
        # The order of a threaded sum varies, and one changed bit would derail a replay.
        with self._blas.limit(limits=1):
            improvement = self._forecast.learn()
            shortlist = self._screen(improvement, max(SHORTLIST, 2 * size))
            return self._choose(improvement, shortlist, size) if shortlist else []

    def _screen(self, improvement: Improvement, count: int) -> list[Genome]:
        """The most promising new genomes of every band that a few rounds of breeding find."""
        forecast = self._forecast
        parents = forecast.best[: max(PARENTS, forecast.front_size)]
        brood = operators.unseen(self._problem, BROOD // 8, self._rng)
        gains: dict[Genome, np.ndarray] = {}
        leaders: list[Genome] = []
        for _ in range(ROUNDS):
            brood += operators.children(self._problem, parents, BROOD, self._rng)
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
