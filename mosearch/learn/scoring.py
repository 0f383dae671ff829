"""A network's accuracy, and the BN statistics that it needs first."""

import math
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mosearch.learn.batches import Batches
from mosearch.learn.device import fast_precision
from mosearch.learn.loop import Diverged
from mosearch.objectives import Metrics

# Factors on the scores. A part of the shared weights may be right and yet too timid.
SHARPNESS = [2 ** (third / 3) for third in range(-3, 7)]


@dataclass(frozen=True)
class Score:
    """A likelihood is the true class's geometric mean probability, at the best sharpness."""

    metrics: Metrics  # loss, acc and likelihood, and the last two with `balanced_` before them
    confusion: list[list[int]]  # [true, predicted, count], without the zeros


@torch.no_grad()
def recompute_statistics(network: nn.Module, batches: Batches, images: int) -> None:
    """Set each BN's statistics to the mean over some training images, as validation sees them."""
    norms = {m: m.momentum for m in network.modules() if isinstance(m, _BatchNorm)}
    if not norms:
        return
    network.eval()
    for norm in norms:
        norm.train().reset_running_stats()
    count = min(images, len(batches))
    for number, positions in enumerate(
        np.array_split(np.arange(count), max(1, count // batches.pass_size)), 1
    ):
        for norm in norms:
            norm.momentum = 1 / number
        with fast_precision(batches.device):
            network(batches.normalise(batches.pixels(positions)))
    for norm, momentum in norms.items():
        norm.eval().momentum = momentum


def score(
    network: nn.Module, batches: Batches, images: int | None = None, *, exact: bool = False
) -> Score:
    """Score the first images of a split: in float32 if `exact`, as a deployed model would run."""
    return judged(outputs(network, batches, images, exact=exact), batches)


@torch.no_grad()
def outputs(
    network: nn.Module, batches: Batches, images: int | None = None, *, exact: bool = False
) -> Tensor:
    network.eval()
    with nullcontext() if exact else fast_precision(batches.device):
        return torch.cat([network(x) for x in batches.plain(images)]).float()


def judged(scores: Tensor, batches: Batches) -> Score:
    labels = batches.labels[: len(scores)]
    loss = F.cross_entropy(scores, labels).item()
    if not math.isfinite(loss):
        raise Diverged(f"the validation loss was {loss}")
    truth, predicted = labels.cpu().numpy(), scores.argmax(1).cpu().numpy()
    sharpened = [F.cross_entropy(scores * s, labels, reduction="none") for s in SHARPNESS]
    losses, weights = torch.stack(sharpened).cpu().numpy(), 1 / np.bincount(truth)[truth]
    metrics = {"loss": loss}
    for prefix, each in ("", None), ("balanced_", weights):
        least = np.average(losses, 1, each).min()
        metrics[f"{prefix}acc"] = 100 * np.average(truth == predicted, weights=each)
        metrics[f"{prefix}likelihood"] = 100 * math.exp(-least)
    rounded = {name: round(float(value), 4) for name, value in metrics.items()}
    pairs, counts = np.unique(truth * scores.shape[1] + predicted, return_counts=True)
    return Score(rounded, np.column_stack([*np.divmod(pairs, scores.shape[1]), counts]).tolist())
