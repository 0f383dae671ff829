"""A network's accuracy, and the BN statistics that it needs first."""

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mosearch.data import Split
from mosearch.learn.batches import Batches
from mosearch.learn.device import fast_precision, release_memory
from mosearch.learn.freezing import trainable
from mosearch.learn.loop import Diverged
from mosearch.objectives import Metrics
from mosearch.thresholds import specificity

# Factors on the scores. A part of the shared weights may be right and yet too timid.
SHARPNESS = [2 ** (third / 3) for third in range(-3, 7)]
KEPT_LOGITS = 5_000_000  # with more, a score keeps only what it needs of each image

Alarm = tuple[int, float]
"""The normal class, and the recall that is needed on the others."""


@dataclass(frozen=True)
class Score:
    """A likelihood is the true class's geometric mean probability, at the best sharpness."""

    metrics: Metrics  # loss, acc and likelihood, and the last two with `balanced_` before them
    confusion: list[list[int]]  # [true, predicted, count], without the zeros
    logits: Tensor | None  # images × classes, on the CPU


@torch.no_grad()
def recompute_statistics(network: nn.Module, batches: Batches, images: int) -> None:
    """Set each BN's statistics to the mean over some training images, as validation sees them."""
    norms = {m: m.momentum for m in network.modules() if isinstance(m, _BatchNorm) and trainable(m)}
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
    network: nn.Module,
    batches: Batches,
    images: int | None = None,
    *,
    exact: bool = False,
    alarm: Alarm | None = None,
) -> Score:
    """Score the first images of a split: in float32 if `exact`, as a deployed model would run."""
    return summarise(outputs(network, batches, images, exact=exact), batches.split, alarm)


def outputs(
    network: nn.Module, batches: Batches, images: int | None = None, *, exact: bool = False
) -> Iterator[Tensor]:
    """The logits, a pass at a time."""
    network.eval()
    for number, x in enumerate(batches.plain(images)):
        if number % 4 == 0:
            release_memory()
        with torch.no_grad(), nullcontext() if exact else fast_precision(batches.device):
            logits = network(x).float()
        yield logits


def summarise(passes: Iterable[Tensor], split: Split, alarm: Alarm | None = None) -> Score:
    """The score of the logits of a split's first images."""
    columns, done, classes = [], 0, 0
    kept: list[Tensor] = []
    for logits in passes:
        logits, classes = logits.cpu(), logits.shape[1]
        labels = torch.tensor(split.labels[done : (done := done + len(logits))])
        sharpened = [F.cross_entropy(logits * s, labels, reduction="none") for s in SHARPNESS]
        normal = logits.log_softmax(1)[:, alarm[0] if alarm else 0]
        columns.append(torch.stack([logits.argmax(1), normal, *sharpened]).numpy())
        kept = [*kept, logits] if done * classes <= KEPT_LOGITS else []
    table, truth = np.concatenate(columns, 1), split.labels[:done]
    predicted, losses = table[0].astype(int), table[2:]
    metrics = {"loss": losses[SHARPNESS.index(1)].mean()}
    if not math.isfinite(metrics["loss"]):
        raise Diverged(f"the validation loss was {metrics['loss']}")
    for prefix, each in ("", None), ("balanced_", 1 / np.bincount(truth)[truth]):
        metrics[f"{prefix}acc"] = 100 * np.average(truth == predicted, weights=each)
        metrics[f"{prefix}likelihood"] = 100 * math.exp(-np.average(losses, 1, each).min())
    if alarm:
        abnormal, groups = -np.expm1(table[1].astype(float)), split.groups[:done]
        metrics["specificity"] = specificity(abnormal, truth != alarm[0], alarm[1], groups)
    pairs, counts = np.unique(truth * classes + predicted, return_counts=True)
    return Score(
        {name: round(float(value), 4) for name, value in metrics.items()},
        np.column_stack([*np.divmod(pairs, classes), counts]).tolist(),
        torch.cat(kept) if kept else None,
    )
