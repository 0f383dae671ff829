"""Gaussian process regression that learns how much each feature matters."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from mosearch.evolve.features import sparse_rows

# Priors on the logarithms of the Matérn, linear and noise variances, for targets of variance 1.
VARIANCES = np.log([0.65, 0.2, 0.02])
VARIANCES_SPREAD = np.array([1.0, 1.5, 2.0])
REACH = 2.0  # the prior's squared distance, in length scales, between two typical genomes
GROUP_SPREAD = 0.5  # of the logarithm of a group's weight
REFIT = 1.15  # the growth in observations after which the weights are fitted again
STEPS = 25  # of L-BFGS in a refit, which starts from the last one


class GaussianProcess:
    """A Matérn 5/2 plus a linear kernel, on weighted features.

    A feature's weight is the product of the weights of its groups, so evidence about one feature
    carries over to those like it. That lets a hundred observations fit a hundred weights.
    """

    def __init__(self, kinds: Sequence[tuple[Hashable, ...]], bias: float = 0.0) -> None:
        """Far from the data, predictions are `bias` standard deviations above the mean."""
        self._bias = bias
        groups = dict.fromkeys(group for kind in kinds for group in kind)
        places = {group: place for place, group in enumerate(groups, 1)}  # 0 is every feature's
        members = [dict.fromkeys([0, *map(places.__getitem__, k)], GROUP_SPREAD) for k in kinds]
        self._groups = sparse_rows(members, len(groups) + 1)
        # In standard deviations of the prior: three variances, then the groups' weights.
        self._theta = np.zeros(3 + self._groups.shape[1])
        self._tuned_at = 0

    def fit(
        self, U: np.ndarray, y: np.ndarray, observations: int, doubt: np.ndarray | float = 0.0
    ) -> None:
        """Learn from features `U` and targets `y`, a subset of `observations` in all.

        `doubt` is the variance of each target's own noise, on top of the noise that all share.
        """
        trust = np.ones(len(y)) / (doubt + 0.01)
        self._centre, mean = np.average(U, axis=0, weights=trust), np.average(y, weights=trust)
        self._scale = max(np.sqrt(np.average((y - mean) ** 2, weights=trust)), 1e-6)
        self._mean = mean + self._bias * self._scale
        self._doubt = np.ones(len(y)) * doubt / self._scale**2
        U, y = U - self._centre, (y - self._mean) / self._scale
        if observations >= REFIT * self._tuned_at:
            self._tuned_at = observations
            self._base = REACH / max(2 * U.var(axis=0).sum(), 1.0)
            self._theta = minimize(
                self._loss,
                self._theta,
                (U, y),
                method="L-BFGS-B",
                jac=True,
                bounds=[(-4, 4)] * len(self._theta),
                options={"maxfun": STEPS, "ftol": 1e-4},
            ).x
        self._variances, self._lengths = self._unpack(self._theta)
        self._V = U * self._lengths
        K = self._kernel(self._V, self._V) + np.diag(self._variances[2] + self._doubt)
        self._whiten = lapack.dtrtri(cholesky(K, lower=True, check_finite=False), lower=True)[0]
        self._white_y = self._whiten @ y

    @property
    def noise(self) -> float:
        """The variance of an observation about the true value."""
        return float(self._variances[2] * self._scale**2)

    def predict(self, U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the true value at each row."""
        V = (U - self._centre) * self._lengths
        white = self._kernel(V, self._V) @ self._whiten.T
        prior = self._variances[0] + self._variances[1] * (V**2).sum(axis=1)
        variance = np.maximum(prior - (white**2).sum(axis=1), 1e-9)
        return self._mean + self._scale * white @ self._white_y, self._scale**2 * variance

    def covariance(self, U: np.ndarray) -> np.ndarray:
        """The joint covariance of the true values at the rows."""
        V = (U - self._centre) * self._lengths
        white = self._kernel(V, self._V) @ self._whiten.T
        return self._scale**2 * (self._kernel(V, V) - white @ white.T)

    def _unpack(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variances = np.exp(VARIANCES + VARIANCES_SPREAD * theta[:3])
        return variances, np.sqrt(self._base * np.exp(self._groups @ theta[3:]))

    def _kernel(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        dots, r = _geometry(A, B)
        return self._variances[0] * (1 + r + r * r / 3) * np.exp(-r) + self._variances[1] * dots

    def _loss(self, theta: np.ndarray, U: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient."""
        (smooth, linear, noise), lengths = self._unpack(theta)
        V = U * lengths
        dots, r = _geometry(V, V)
        decay = smooth * np.exp(-r)
        matern = (1 + r + r * r / 3) * decay
        K = matern + linear * dots + np.diag(noise + self._doubt)
        root, failed = lapack.dpotrf(K, lower=True)
        if failed:
            return 1e10, theta
        whiten = lapack.dtrtri(root, lower=True)[0]
        inverse = whiten.T @ whiten
        alpha = inverse @ y
        by_K = (inverse - np.outer(alpha, alpha)) / 2
        by_variances = np.vdot(by_K, matern), linear * np.vdot(by_K, dots), noise * by_K.trace()
        by_distance = by_K * (-5 / 6) * (1 + r) * decay  # by squared distance
        pairs = (linear * by_K - 2 * by_distance) @ V
        by_weights = 2 * by_distance.sum(axis=1) @ V**2 + (V * pairs).sum(axis=0)
        gradient = np.concatenate([VARIANCES_SPREAD * by_variances, by_weights @ self._groups])
        return (y @ alpha + theta @ theta) / 2 + np.log(root.diagonal()).sum(), gradient + theta


def _geometry(A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between each pair of rows: the dot product, and √5 times the distance."""
    dots = A @ B.T
    squared = (A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - 2 * dots
    return dots, np.sqrt(5 * np.maximum(squared, 0))
