"""What a search optimises, and the limits that it keeps."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

Metrics = dict[str, float]

QUALITIES = ("acc", "balanced_acc", "specificity")
SPELLINGS = {"false_alarms": "specificity"}  # fewer of one is more of the other
COSTS = ("flops", "params", "latency")
LABELS = {
    "acc": "accuracy (%)",
    "balanced_acc": "balanced accuracy (%)",
    "specificity": "specificity (%)",
    "recall": "recall (%)",
    "flops": "multiply-adds",
    "params": "parameters",
    "latency": "latency (ms)",
}


@dataclass(frozen=True)
class Objectives:
    """One quality in percent, to maximise; then costs, to minimise; and upper limits on costs."""

    quality: str = "acc"
    costs: tuple[str, ...] = ()
    limits: Mapping[str, float] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.quality, *self.costs)

    @property
    def counted(self) -> tuple[str, ...]:
        """The costs that are objectives or have a limit."""
        return tuple(dict.fromkeys((*self.costs, *self.limits)))

    def by_likelihood(self) -> "Objectives":
        """With likelihood for accuracy, which on few images ranks networks with less noise."""
        return replace(self, quality=self.quality.replace("acc", "likelihood"))

    def points(self, rows: Iterable[Mapping[str, float]]) -> np.ndarray:
        """One row to minimise for each set of metrics: the error, then each scaled cost."""
        points = [[100 - m[self.quality], *(scaled(c, m[c]) for c in self.costs)] for m in rows]
        return np.array(points, dtype=float).reshape(-1, len(self.names))

    def excess(self, metrics: Mapping[str, float]) -> float:
        """How far the costs are over their limits, as a summed share of them; 0 if within."""
        return sum(max(0.0, metrics[name] / limit - 1) for name, limit in self.limits.items())


def scaled(cost: str, value: float) -> float:
    """Our own costs matter by ratio, so they are compared by logarithm; a user's are as given."""
    return math.log(max(value, 1e-9)) if cost in COSTS else value


def show(metric: str, value: float) -> str:
    """A metric as people read it: 97.25%, 1.3M, 0.42 ms."""
    if {"acc", "specificity", "recall"} & set(metric.split("_")):
        return f"{value:.2f}%"
    if metric.endswith("latency"):
        return f"{value:.3g} ms"
    for suffix, unit in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if abs(value) >= unit * 0.9995:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:.3g}"
