"""Drawing a chart with Matplotlib, for a PNG, SVG or PDF file."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from mosearch.reporting.chart import LINES, Chart, Panel
from mosearch.reporting.palette import ALERT, MUTED
from mosearch.reporting.text import abbreviations, shorten

# Inches. Margins are fixed because a layout engine doubles the time to draw.
LEFT, RIGHT, TOP, BOTTOM, BETWEEN, LEGEND_LINE = 0.8, 0.25, 0.75, 0.62, 0.3, 0.22
PANEL_HEIGHT = 3.5
LOOKS: dict[str, dict[str, Any]] = {
    "trial": {"marker": "o", "ms": 3.6, "mew": 0, "alpha": 0.3, "zorder": 2},
    "low": {"marker": "v", "ms": 4.5, "mew": 0, "alpha": 0.45, "clip_on": False},
    "front": {"marker": "o", "ms": 7.5, "mec": "white", "mew": 1, "zorder": 5},
    "dominated": {"marker": "o", "ms": 6.5, "mfc": "white", "mew": 1.3, "zorder": 4},
    "baseline": {"marker": "D", "ms": 8.5, "mfc": "none", "mew": 1.5, "zorder": 6},
    "knee": {"marker": "o", "ms": 14, "mfc": "none", "mew": 2, "zorder": 6},
    "dot": {"marker": "o", "ms": 4.5, "zorder": 4},
    "line": {"lw": 1.8, "zorder": 3},
    "dashed": {"lw": 1.2, "ls": "--"},
    "dotted": {"lw": 1, "ls": ":"},
    "band": {"lw": 7, "alpha": 0.1},
}
# Many trials are fainter, and become one bitmap in a vector file, which keeps it small.
MANY = 1000
CROWD: dict[str, Any] = {"rasterized": True, "alpha": 0.15, "ms": 2.6}


def draw(chart: Chart, subtitle: str) -> Figure:
    count = len(chart.panels)
    width = max(7.6, 4.6 * count + LEFT)
    figure = Figure(figsize=(width, TOP + PANEL_HEIGHT + BOTTOM))
    row = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    figure.subplots_adjust(left=LEFT / width, right=1 - RIGHT / width, wspace=BETWEEN / 4.6)
    at = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    row[0].annotate(chart.title, xytext=(0, 28), size=12.5, weight="bold", **at)
    row[0].annotate(shorten(subtitle, 95), xytext=(0, 12), color=MUTED, **at)
    row[0].set_yticks(list(chart.y.ticks), chart.y.ticks.values())
    row[0].set(ylim=(chart.y.low, chart.y.high), ylabel=chart.y.label)
    for axes, panel in zip(row, chart.panels, strict=True):
        _draw_panel(axes, panel)
    _add_legend(figure, chart)
    return figure


def _look(kind: str, colour: str) -> dict[str, Any]:
    return {"color": colour, "ls": "-" if kind in LINES else ""} | LOOKS[kind]


def _draw_panel(axes: Axes, panel: Panel) -> None:
    x = panel.x
    axes.set_xscale("log" if x.log else "linear")
    axes.set_xticks(list(x.ticks), x.ticks.values())
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(x.low, x.high), xlabel=x.label)
    for limit, text in panel.limits.items():
        axes.axvline(limit, color=ALERT, ls=(0, (4, 3)), lw=1.1)
        axes.axvspan(limit, x.high, color=ALERT, alpha=0.04, lw=0)
        at: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        axes.annotate(text, (limit, 0.04), (3, 0), rotation=90, size=8.5, color=ALERT, **at)
    for each in panel.series:
        if each.kind == "band":
            axes.fill(*each.points.T, color=each.colour, alpha=0.1, lw=0)
        else:
            crowd = CROWD if each.kind not in LINES and len(each.points) > MANY else {}
            axes.plot(*each.points.T, **_look(each.kind, each.colour) | crowd)


def _add_legend(figure: Figure, chart: Chart) -> None:
    """Make room under the panels, where a legend hides no point."""
    width = figure.get_figwidth()
    short = abbreviations((text for *_, text in chart.legend), 48)
    labels = [short[text] for *_, text in chart.legend]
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
        [Line2D([], [], **_look(kind, colour)) for kind, colour, _ in chart.legend],
        labels,
        loc="lower center",
        ncols=columns,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.5,
    )
