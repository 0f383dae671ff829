"""A chart as data. plots.py draws one into a file, and the page into HTML that fits any screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from mosearch.objectives import COSTS, show

TICKS = 6  # the most that fit across a phone
LINES = ("line", "dashed", "dotted", "band")  # any other kind of series is a mark at each point


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    def percent(self, values: ArrayLike) -> np.ndarray:
        """How far along the axis each value lies."""
        scale = np.log if self.log else np.asarray
        low, high = scale(self.low), scale(self.high)
        return 100 * (scale(np.asarray(values, dtype=float)) - low) / (high - low)


@dataclass(frozen=True)
class Series:
    kind: str
    colour: str
    points: np.ndarray  # a row of x and y for each


@dataclass(frozen=True)
class Panel:
    x: Axis
    series: list[Series]
    limits: dict[float, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    """A row of panels with one y axis. A legend's entry is a kind, a colour and a text."""

    title: str
    y: Axis
    panels: list[Panel]
    legend: list[tuple[str, str, str]]


def series(kind: str, colour: str, points: ArrayLike) -> Series:
    pairs = np.array(points, dtype=float).reshape(-1, 2)
    return Series(kind, colour, pairs[np.isfinite(pairs).all(1)])


def linear_axis(
    label: str, values: Sequence[float], margin: float = 0.06, integer: bool = False
) -> Axis:
    low, high = min(values), max(values)
    room = margin * (high - low) if high > low else 1.0
    low, high = low - room, high + room
    locator = MaxNLocator(TICKS, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=1)
    ticks = [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]
    return Axis(label, low, high, _named(ticks))


def cost_axis(label: str, cost: str, values: Sequence[float]) -> Axis:
    """By ratio where that makes sense, with ticks such as 10M."""
    low, high = min(values), max(values)
    if low <= 0 or cost == "id" or (cost not in COSTS and high <= 20 * low):
        return linear_axis(label, values, integer=cost == "id")
    margin = (high / low) ** 0.06 if high > low else 1.5
    low, high = low / margin, high * margin
    ticks = list(linear_axis("", [low, high], 0).ticks)
    if high > 4 * low:
        for steps in (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,):
            found = LogLocator(subs=steps, numticks=999).tick_values(low, high)
            ticks = [float(tick) for tick in found if low <= tick <= high]
            if len(ticks) <= TICKS:
                break
    return Axis(label, low, high, _named(ticks[:: math.ceil(len(ticks) / TICKS)]), log=True)


def _named(ticks: list[float]) -> dict[float, str]:
    names = {tick: show("", round(tick, 12) + 0.0) for tick in ticks}
    # Three digits can't tell the ticks of a narrow range apart.
    return names if len(set(names.values())) == len(ticks) else {t: f"{t:,.10g}" for t in ticks}
