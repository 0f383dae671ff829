"""Laying out panels, and choosing their ranges and ticks."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from mosearch.objectives import COSTS, show
from mosearch.reporting.style import MUTED, shorten

# Inches. Margins are fixed because a layout engine doubles the time to draw, and would move the
# points from under the page's hover targets.
LEFT, RIGHT, TOP, BOTTOM, BETWEEN, LEGEND_LINE = 0.8, 0.25, 0.75, 0.62, 0.3, 0.22
PANEL_HEIGHT = 3.5


def panels(count: int, title: str, subtitle: str) -> tuple[Figure, list[Axes]]:
    """A titled row of panels with one y axis."""
    width = max(7.6, 4.6 * count + LEFT)
    figure = Figure(figsize=(width, TOP + PANEL_HEIGHT + BOTTOM))
    grid = figure.subplots(1, count, sharey=True, squeeze=False)
    figure.subplots_adjust(left=LEFT / width, right=1 - RIGHT / width, wspace=BETWEEN / 4.6)
    first = grid[0, 0]
    at = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    first.annotate(shorten(title, 60), xytext=(0, 28), size=12.5, weight="bold", **at)
    first.annotate(shorten(subtitle, 95), xytext=(0, 12), color=MUTED, **at)
    return figure, list(grid[0])


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """Make room under the panels, where a legend hides no point."""
    width = figure.get_figwidth()
    labels = [shorten(text, 48) for _, text in entries]
    lengths = np.array([0.5 + 0.068 * len(text) for text in labels])
    columns = next(
        count
        for count in range(len(labels), 0, -1)
        if sum(part.max() for part in np.array_split(lengths, count)) < width - 0.3 or count == 1
    )
    below = BOTTOM + 0.1 + LEGEND_LINE * math.ceil(len(labels) / columns)
    height = TOP + PANEL_HEIGHT + below
    figure.set_figheight(height)
    figure.subplots_adjust(bottom=below / height, top=1 - TOP / height)
    figure.legend(
        [handle for handle, _ in entries],
        labels,
        loc="lower center",
        ncols=columns,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.5,
    )


def score_range(kept: Sequence[float], others: Sequence[float]) -> tuple[float, float]:
    """A range with all of `kept`, and `others` down to Tukey's fence for outliers."""
    low, high = min(kept), max([*kept, *others])
    if len(others):
        lower, upper = np.percentile(others, [25, 75])
        low = min(low, *(score for score in others if score >= lower - 1.5 * (upper - lower)))
    margin = 0.07 * (high - low) or 1.0
    return low - margin, high + margin


def scale_cost(axes: Axes, cost: str, values: Sequence[float]) -> None:
    """Fit the x axis to the values: by ratio where that makes sense, with ticks such as 10M."""
    low, high = min(values), max(values)
    if low > 0 and cost != "id" and (cost in COSTS or high > 20 * low):
        margin = (high / low) ** 0.06 if high > low else 1.5
        axes.set_xscale("log")
        axes.set_xlim(low / margin, high * margin)
        decades = math.log10(high / low * margin**2)
        steps = (1,) if decades > 3 else (1, 2, 5) if decades > 1.3 else (1, 1.5, 2, 3, 5, 7)
        axes.xaxis.set_major_locator(LogLocator(subs=steps) if decades > 0.6 else MaxNLocator(6))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        margin = 0.05 * (high - low) or 1.0
        axes.set_xlim(low - margin, high + margin)
    # Three digits can't tell the ticks of a narrow range apart.
    if high == low or high - low > 0.06 * abs(high):
        axes.xaxis.set_major_formatter(lambda value, _: show("", value))
