"""A linear probe by ridge regression, with its exact cross-validation over groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

PENALTIES = 0.1, 0.4, 1.6, 6.4  # on features of about unit length
SHARPNESS = 0.5, 0.7, 1.0, 1.4, 2.0, 2.8  # of `usual_sharpness`
SMOOTHING = 0.05  # so that no error in a label counts for too much


@dataclass(frozen=True)
class Probe:
    """Logits are `((features - mean) * scale) @ weight + bias`."""

    mean: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor
    penalty: float
    sharpness: float  # the factor that made its outputs into logits
    held_out: Tensor  # each training image's logits, from a fit without its group

    def __call__(self, features: Tensor) -> Tensor:
        return ((features.float() - self.mean) * self.scale) @ self.weight + self.bias


def usual_sharpness(classes: int) -> float:
    """A factor that turns the output for a sure class into a sure probability."""
    return 2 * math.log(3 * classes)


def fit(
    features: Tensor,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: int,
    balanced: bool,
    penalties: Sequence[float] = PENALTIES,
) -> Probe:
    """The probe whose penalty, and sharpness, give the best likelihood to held-out groups."""
    features, (count, width) = features.float(), features.shape
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(count)
    roots = torch.from_numpy(weights / weights.mean()).float().sqrt()[:, None]
    mean, spread = (roots**2).T @ features / count, features.std(0)
    scale = 1 / (spread + 0.1 * spread.mean() + 1e-6)
    # A column of ones is the intercept, so that a fit without a group has its own.
    design = F.pad((features - mean) * (scale / math.sqrt(width)), (0, 1), value=1) * roots
    truth = torch.tensor(labels)
    targets = (F.one_hot(truth, classes) - 1 / classes) * roots
    dual = width >= count
    gram = design @ design.T if dual else design.T @ design
    factors = [each * usual_sharpness(classes) for each in SHARPNESS]
    found: list[tuple[float, Probe]] = []
    for penalty in penalties:
        factor = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram)))
        if dual:
            weight = design.T @ torch.cholesky_solve(targets, factor)
        else:
            weight = torch.cholesky_solve(design.T @ targets, factor)
        sides = torch.eye(count) * math.sqrt(penalty) if dual else design.T
        half = torch.linalg.solve_triangular(factor, sides, upper=False).T
        held_out = (targets - _held_out(half, dual, targets - design @ weight, groups)) / roots
        losses = (
            F.cross_entropy(held_out * each, truth, reduction="none", label_smoothing=SMOOTHING)
            for each in factors
        )
        loss, sharpness = min(
            zip((float(each @ roots**2) for each in losses), factors, strict=True)
        )
        slopes, bias = weight[:-1] * (sharpness / math.sqrt(width)), weight[-1] * sharpness
        found.append(
            (loss, Probe(mean[0], scale, slopes, bias, penalty, sharpness, held_out * sharpness))
        )
        if loss > min(loss for loss, _ in found):  # it only gets worse from here
            break
    return min(found, key=lambda pair: pair[0])[1]


def _held_out(half: Tensor, dual: bool, residuals: Tensor, groups: np.ndarray) -> Tensor:
    """A group's residuals without it are (I − H)⁻¹ times those with it, on its block of H."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    found = torch.empty_like(residuals)
    for size in np.unique(sizes):
        members = torch.from_numpy(order[starts[sizes == size, None] + np.arange(size)])
        products = half[members] @ half[members].mT
        block = products if dual else torch.eye(size) - products
        found[members] = torch.linalg.solve(block, residuals[members])
    return found
