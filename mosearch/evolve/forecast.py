"""What the evaluations so far say about the genomes that haven't been tried."""

import numpy as np
from numpy.random import Generator

from mosearch import pareto
from mosearch.evolve.cost_model import CostModel
from mosearch.evolve.features import Features
from mosearch.evolve.gaussian import GaussianProcess
from mosearch.evolve.improvement import Improvement
from mosearch.evolve.problem import FAILED, SearchProblem
from mosearch.space import Genome

MEMORY = 256  # observations in the model of error, whose cost is their cube
DOUBT = 0.22  # an observation's extra noise, as a share of its unusual lag behind the front
COST_WEIGHT = 0.55  # of a standardised cost among the features, beside 1 for a gene
PESSIMISM = 0.85  # standard deviations by which an unfamiliar genome is expected to be worse
VARIANCE_SCALE = {
    20: 2.5,
    35: 1.1,
    50: 0.65,
    100: 0.25,
}  # by evaluations, a factor on the model's variance


class Forecast:
    """Models of error and cost. After `learn`, `best` lists the feasible genomes by front."""

    def __init__(self, problem: SearchProblem, rng: Generator) -> None:
        self._problem, self._rng = problem, rng
        self._features = Features(problem.space.genes)
        self._costs = CostModel(problem, self._features)
        kinds = self._features.kinds + [("cost", name) for name in problem.objectives.counted]
        self.model = GaussianProcess(kinds, PESSIMISM)
        self._objectives = len(problem.objectives.costs)
        self._span = np.full((2, self._objectives), np.nan)

    def learn(self) -> Improvement:
        """Fit the models to what has been seen, of which some must be feasible."""
        problem = self._problem
        good = [genome for genome in problem.scores if not problem.violation(genome)]
        points = problem.modelled.points(problem.feasible(good))
        warped, costs, front = _warped(points[:, 0]), self._costs.exact(good), pareto.front(points)
        order = np.lexsort((self._rng.random(len(good)), pareto.ranks(points)))
        self.best, self.front_size = [good[i] for i in order], len(front)
        kept = order
        if len(good) > MEMORY:
            kept = np.union1d(order[: MEMORY // 2], np.arange(len(good))[-MEMORY // 2 :])
        self._costs.fit()
        self._cost_scale = np.where(costs.std(axis=0) > 1e-9, costs.std(axis=0), 1) / COST_WEIGHT
        U = self._inputs(self._features(np.array([good[i] for i in kept])), costs[kept])
        y = warped[kept]
        # Without this doubt, a few broken networks make the model expect cliffs everywhere.
        cheaper = (points[front, 1:] <= points[kept, None, 1:]).all(axis=2)
        behind = y - np.where(cheaper, warped[front], np.inf).min(axis=1)
        doubt = DOUBT * np.maximum(behind - np.median(behind), 0)
        seen = (*problem.rejected, *problem.scores)
        if failed := [g for g in seen if problem.violation(g) == FAILED][-MEMORY // 4 :]:
            # Counted as the worst yet, failures steer the search away from their kind.
            U = np.vstack([U, self.describe(failed)[0]])
            y = np.append(y, np.full(len(failed), y.max()))
            doubt = np.append(doubt, np.zeros(len(failed)))
        self.model.fit(U, y, len(good) + len(failed), doubt**2)
        variance_scale = float(
            np.interp(len(good), list(VARIANCE_SCALE), list(VARIANCE_SCALE.values()))
        )
        return Improvement(
            warped[front], costs[front], self._span, self._costs.limits, self._rng, variance_scale
        )

    def describe(self, genomes: list[Genome]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inputs of the model of error, and the mean and spread of the costs."""
        U = self._features(np.array(genomes))
        costs, spreads = self._costs.predict(genomes, U)
        return self._inputs(U, costs), costs, spreads

    def _inputs(self, U: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The features with the costs beside them, which also widen the known span of costs."""
        values = np.vstack([self._span, costs[:, : self._objectives]])
        self._span = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        return np.hstack([U, np.nan_to_num(costs) / self._cost_scale])


def _warped(errors: np.ndarray) -> np.ndarray:
    """The log of the error above a floor, which spreads out the good and tames the outliers."""
    least = errors.min()
    return np.log(errors - least + max(0.1 * least, 0.25 * (np.median(errors) - least), 1e-3))
