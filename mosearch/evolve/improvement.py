"""Expected hypervolume improvement, for any number of objectives and with limits."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr

from mosearch import pareto

BUDGETS = 64  # for each cost objective
BANDS = 5
MARGIN = pareto.REFERENCE - 1
CAUTION = 3  # power of the chance of keeping the limits: a rejection wastes a count of the costs


class Improvement:
    """Hypervolume as an average, over budgets of cost, of the least error within each budget.

    A candidate's gain at one budget is its chance of fitting, times its expected improvement on
    that budget's error. Gains are summed in `bands` of budgets, cheapest first. With no cost
    objective there is one budget: the limits.

    Args:
        warped: The logarithms of the front's errors, less a constant floor.
        costs: The front's scaled costs, a row a genome. The cost objectives come first.
        span: The least and greatest value of each cost objective, in two rows.
        limits: The scaled limit on each cost, or infinity.
        rng: Places the budgets, in a Latin hypercube.
        variance_scale: A factor on every variance. Above 1 it explores more, and below 1 less.
    """

    def __init__(
        self,
        warped: np.ndarray,
        costs: np.ndarray,
        span: np.ndarray,
        limits: np.ndarray,
        rng: Generator,
        variance_scale: float = 1.0,
    ) -> None:
        self._variance_scale = variance_scale
        objectives = span.shape[1]
        count, self.bands = (BUDGETS * objectives, BANDS) if objectives else (1, 1)
        strata = rng.permuted(np.tile(np.arange(count), (objectives, 1)), axis=1).T
        unit = (strata[strata.sum(axis=1).argsort(kind="stable")] + rng.random()) / count
        low, high = span
        # Budgets reach past the front, or the search would never try a costlier genome.
        reach = costs[:, :objectives].max(axis=0)
        high = np.minimum(np.maximum(high, reach + MARGIN * (reach - low)), limits[:objectives])
        self._limits, self._budgets = limits, np.tile(limits, (count, 1))
        self._budgets[:, :objectives] = low + (high - low) * unit
        self._members = np.eye(self.bands)[np.arange(count) * self.bands // count] / count
        worst = np.log(np.exp(warped).max() + MARGIN * np.ptp(np.exp(warped)))
        fits = (costs[:, None] <= self._budgets).all(axis=2)
        self._attained = np.where(fits, warped[:, None], worst).min(axis=0)

    def fits(self, costs: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """For each candidate and budget, the chance that its costs are within it."""
        safe = _below(self._limits, costs, spreads).prod(axis=1, keepdims=True) ** CAUTION
        chance = np.repeat(safe, len(self._budgets), axis=1)
        for budgets, cost, spread in zip(self._budgets.T, costs.T, spreads.T, strict=True):
            chance *= _below(budgets, cost[:, None], spread[:, None])
        return np.nan_to_num(chance)

    def gains(self, mean: np.ndarray, variance: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Each candidate's expected improvement in each band, if its warped error is normal."""
        levels, which = np.unique(self._attained, return_inverse=True)
        mean, spread = (
            mean[:, None],
            np.sqrt(np.maximum(self._variance_scale * variance, 1e-12))[:, None],
        )
        z = (levels - mean) / spread
        gains = np.exp(levels) * ndtr(z) - np.exp(mean + spread**2 / 2) * ndtr(z - spread)
        return (gains[:, which] * fits) @ self._members

    def assume(self, mean: float, fits: np.ndarray) -> None:
        """Count a candidate as observed at its predicted error."""
        self._attained = np.where(fits > 0.5, np.minimum(self._attained, mean), self._attained)


def _below(bound: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The chance of being within a bound. A logistic's tails forgive a model's overconfidence."""
    return expit(1.7 * (bound + 1e-9 - mean) / (spread + 1e-12))
