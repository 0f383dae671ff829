"""The costs of genomes that haven't been counted."""

import numpy as np

from mosearch.evolve.features import Features
from mosearch.evolve.gaussian import GaussianProcess
from mosearch.evolve.problem import SearchProblem
from mosearch.objectives import scaled
from mosearch.space import Genome

MEMORY = 200  # the latest counts, which are the nearest to where the search is now


class CostModel:
    """Scaled costs, a column for each of `objectives.counted`: looked up if free, else learned."""

    def __init__(self, problem: SearchProblem, features: Features) -> None:
        self._problem, self._features = problem, features
        self._names = problem.objectives.counted
        learned = () if problem.free_costs else self._names
        self._models = [GaussianProcess(features.kinds) for _ in learned]
        self._rows: dict[Genome, list[float]] = {}
        limits = problem.objectives.limits
        self.limits = np.array([scaled(name, limits.get(name, np.inf)) for name in self._names])

    def exact(self, genomes: list[Genome]) -> np.ndarray:
        """Counted costs; NaN for a genome that can't be built."""
        if not self._names:
            return np.empty((len(genomes), 0))
        for genome in genomes:
            if genome not in self._rows:
                costs = self._problem.costs(genome)
                self._rows[genome] = [scaled(name, costs[name]) for name in self._names]
        return np.array([self._rows[g] for g in genomes]).reshape(len(genomes), len(self._names))

    def fit(self) -> None:
        """Learn from every cost that has been paid for. At least one must be finite."""
        if not self._models:
            return
        self.exact([*self._problem.known_costs, *(g for g, m in self._problem.scores.items() if m)])
        known = [genome for genome, row in self._rows.items() if np.isfinite(row).all()]
        latest = known[-MEMORY:]
        U = self._features(np.array(latest))
        for model, costs in zip(self._models, self.exact(latest).T, strict=True):
            model.fit(U, costs, len(known))

    def predict(self, genomes: list[Genome], U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and standard deviations, for genomes with features `U`."""
        if not self._models:
            costs = self.exact(genomes)
            return costs, np.zeros_like(costs)
        means, variances = zip(*(model.predict(U) for model in self._models), strict=True)
        noise = [model.noise for model in self._models]
        return np.column_stack(means), np.sqrt(np.column_stack(variances) + noise)
