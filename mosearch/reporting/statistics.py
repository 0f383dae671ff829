"""Confidence intervals that count groups of related images."""

import math

import numpy as np
from scipy.special import stdtrit

Z = 1.959964  # standard deviations that hold 95% of a normal distribution


def weights(strata: np.ndarray) -> np.ndarray:
    """Each image's weight in a mean that counts every stratum alike. They sum to 1."""
    _, index, counts = np.unique(strata, return_inverse=True, return_counts=True)
    return 1 / (len(counts) * counts[index])


def share_interval(hits: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> tuple[float, float]:
    """The 95% Wilson interval, in percent, of the strata's mean share of hits.

    It uses an effective number of images (Korn and Graubard 1998), which a rare stratum makes
    small, and so do groups whose images hit or miss together.
    """
    if not len(hits):
        return 0.0, 100.0
    weight = weights(strata)
    share = min(1.0, float(weight @ hits))
    size = 1 / (weight @ weight)  # Kish's size
    # That assumes equal shares, and is too hopeful when the rare strata are hard.
    within = (np.bincount(strata, hits) / np.maximum(1, np.bincount(strata)))[strata]
    if (variance := weight**2 @ (within * (1 - within))) > 0:
        size = min(size, share * (1 - share) / variance)
    size /= _design_effect(weight, hits - share, groups)
    centre = share * size + Z**2 / 2
    margin = Z * math.sqrt(share * (1 - share) * size + Z**2 / 4)
    low, high = np.clip(100 * np.array([centre - margin, centre + margin]) / (size + Z**2), 0, 100)
    return float(low), float(high)


def paired_margin(changes: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> float:
    """Half the 95% interval, in points, of two models' difference on the same images.

    `changes` is 1 where only the first is right, −1 where only the second is, and otherwise 0.
    """
    weight = weights(strata)
    residuals = changes - weight @ changes
    # Half an image each way (Agresti and Min 2005): a few disagreements prove nothing.
    variance = weight**2 @ residuals**2 + (weight**2).mean()
    return 100 * Z * math.sqrt(variance * _design_effect(weight, residuals, groups))


def _design_effect(weight: np.ndarray, residuals: np.ndarray, groups: np.ndarray) -> float:
    """How many times the variance of independent images these groups have."""
    names, index = np.unique(groups, return_inverse=True)
    if len(names) == len(groups):
        return 1.0
    alone = weight**2 @ residuals**2
    together = (np.bincount(index, weight * residuals) ** 2).sum()
    most = (np.bincount(index, weight) ** 2).sum() / (weight @ weight)
    # With few mistakes to judge by, a group's images are taken to be right or wrong together.
    prior = (weight**2).mean()
    effect = max(1.0, (together + prior * most) / (alone + prior))
    # Few groups also give a poor estimate of that variance.
    few, many = stdtrit([max(1, len(names) - 1), len(groups) - 1], 0.975)
    return float(effect * (few / many) ** 2)
