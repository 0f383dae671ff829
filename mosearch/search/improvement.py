"""Expected hypervolume improvement, for any number of objectives and with limits."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from mosearch import pareto

BUDGETS = 64
LEVELS = 40
MARGIN = 0.1
FLOOR = 0.2
TOP = 0.25


class Warp:
    """Errors on a logarithmic scale, which spreads out the good ones and tames the outliers."""

    def __init__(self, errors: np.ndarray) -> None:
        least = errors.min()
        self._floor = least - max(FLOOR * least, TOP * (np.median(errors) - least), 1e-3)

    def __call__(self, errors: np.ndarray) -> np.ndarray:
        return np.log(errors - self._floor)

    def inverse(self, warped: np.ndarray) -> np.ndarray:
        return np.exp(warped) + self._floor


class Improvement:
    """Hypervolume as an average, over budgets of cost, of the least error within each budget.

    A candidate's gain at one budget is its chance of fitting, times its expected improvement on
    that budget's error. With no cost objective there is one budget: the limits.
    """

    def __init__(
        self,
        errors: np.ndarray,
        costs: np.ndarray,
        objectives: int,
        cheapest: np.ndarray,
        limits: np.ndarray,
        warp: Warp,
        rng: Generator,
    ) -> None:
        """The first `objectives` columns of the feasible `costs` are objectives."""
        front = pareto.front(np.column_stack([errors, costs[:, :objectives]]))
        errors, costs = errors[front], costs[front]
        low = np.minimum(cheapest, costs.min(axis=0))[:objectives]
        high = costs.max(axis=0)[:objectives]
        high = np.minimum(high + MARGIN * (high - low) + 1e-6, limits[:objectives])
        count = BUDGETS * objectives or 1
        strata = rng.permuted(np.tile(np.arange(count), (objectives, 1)), axis=1).T
        self._budgets = np.tile(limits, (count, 1))
        self._budgets[:, :objectives] = low + (high - low) * (strata + rng.random()) / count
        warped = warp(errors)
        worst = warp(errors.max() + MARGIN * np.ptp(errors))
        fits = (costs[:, None] <= self._budgets).all(axis=2)
        self._attained = np.where(fits, warped[:, None], worst).min(axis=0)
        self._levels = np.linspace(warped.min() - 1, worst + 1e-6, LEVELS)
        self._warp = warp

    def fits(self, costs: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """For each candidate and budget, the chance that its costs are within it."""
        chance = np.ones((len(costs), len(self._budgets)))
        for budgets, cost, spread in zip(self._budgets.T, costs.T, spreads.T, strict=True):
            chance *= below(budgets, cost[:, None], spread[:, None])
        return chance

    def gain(self, mean: np.ndarray, spread: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """The expected improvement of candidates whose warped errors are normal."""
        from scipy.special import ndtr

        levels, which = np.unique(self._attained, return_inverse=True)
        z = (levels - mean[:, None]) / spread[:, None]
        # The expected improvement of a log-normal variable.
        typical = np.exp(mean + spread**2 / 2)[:, None]
        gains = np.exp(levels) * ndtr(z) - typical * ndtr(z - spread[:, None])
        return (gains[:, which] * fits).mean(axis=1)

    def assume(self, mean: float, fits: np.ndarray) -> None:
        """Count a candidate as observed at its predicted error."""
        self._attained = np.where(fits > 0.5, np.minimum(self._attained, mean), self._attained)


def below(bound: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The chance of being within a bound. A logistic's tails forgive a model's overconfidence."""
    return expit(1.7 * (bound + 1e-9 - mean) / (spread + 1e-12))
