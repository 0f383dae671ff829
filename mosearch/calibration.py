"""Temperature scaling (Guo et al. 2017), so that a confidence of 90% is right 9 times in 10."""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

BINS = 15
RANGE = 1e-3, 1e3  # of temperatures


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits that makes the labels likeliest."""
    logits = logits - logits.max(1, keepdims=True)
    # As in Platt scaling, targets stop short of 1: no mistake in few images is not certainty.
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * logits[np.arange(len(labels)), labels].mean() + doubt * logits.mean()

    def loss(log_temperature: float) -> float:
        sharpness = math.exp(-log_temperature)
        return float(logsumexp(logits * sharpness, axis=1).mean() - target * sharpness)

    best = minimize_scalar(loss, bounds=np.log(RANGE), options={"xatol": 1e-3})
    return float(f"{math.exp(best.x):.4g}")


def reliability(confidence: np.ndarray, right: np.ndarray, bins: int = BINS) -> np.ndarray:
    """A row for each band of confidence that has images: their count, confidence and accuracy."""
    band = np.minimum(confidence * bins, bins - 1).astype(int)
    images, stated, achieved = (np.bincount(band, each) for each in (None, confidence, right))
    used = images > 0
    return np.column_stack([images[used], *(s[used] / images[used] for s in (stated, achieved))])


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error, in percent: how far confidence is from accuracy."""
    images, stated, achieved = reliability(confidence, right).T
    return 100 * float(np.average(abs(stated - achieved), weights=images))
